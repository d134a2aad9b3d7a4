# Section 6.1: eq. 5.3 on the user's landmarks of eyes and chin.
_target_: facenet3d.stages.midplane.mlandmark.ManualLandmarkPlane
singles: [gn]
pairs: [en, ex]
