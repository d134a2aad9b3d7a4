# Section 6.1: the user's plane.
_target_: facenet3d.stages.midplane.direct.DirectPlane
