# Section 6.1: the whole crop is registered to its mirror image.
_target_: facenet3d.stages.midplane.mirror.MirrorPlane
points: 2000
steps: 20
