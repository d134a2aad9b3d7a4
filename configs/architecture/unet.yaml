# The shipped landmark network.
_target_: facenet3d.models.UNetLandmarker
widths: [64, 96, 128, 160]  # the channels of each level
blocks: [1, 2, 2, 1]
