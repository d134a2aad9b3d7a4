# Section 6.1: eq. 5.3 on the automatic landmarks of eyes and chin.
_target_: facenet3d.stages.midplane.alandmark.LandmarkPlane
singles: [gn]
pairs: [en, ex]
