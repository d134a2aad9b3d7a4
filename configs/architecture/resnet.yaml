# The landmark network on torchvision's ResNet.
_target_: facenet3d.models.ResNetLandmarker
layers: [2, 2, 2, 2]  # ResNet-18
