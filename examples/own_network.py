"""A landmark network of your own. It needs only a backbone: the heat maps and the read-out are inherited.

python examples/own_network.py OUT
facenet3d train --config-dir examples experiment=landmarker architecture=dilated budget=tiny out=OUT
"""

import sys

from torch import Tensor, nn

import facenet3d
from facenet3d.models import Landmarker


class DilatedLandmarker(Landmarker):
    def __init__(self, width: int = 32) -> None:
        super().__init__(width)
        layers: list[nn.Module] = [nn.Conv2d(4, width, 4, stride=4)]
        for dilation in (1, 2, 4, 8):
            layers += [nn.Conv2d(width, width, 3, 1, dilation, dilation), nn.BatchNorm2d(width), nn.ReLU()]
        self.layers = nn.Sequential(*layers)

    def backbone(self, images: Tensor) -> Tensor:
        return self.layers(images)  # from (B, 4, 128, 128) to (B, width, 32, 32)


if __name__ == "__main__":
    # Without budget="tiny" this takes hours, and gives a network that finds landmarks.
    figures = facenet3d.train(
        experiment="landmarker",
        architecture=DilatedLandmarker(),
        optimizer="adamw",
        logger="csv",
        budget="tiny",
        out=sys.argv[1],
    )
    print(f"After four steps the landmarks are {figures['landmarker_landmark_error_mm']:.0f} mm off")
    pipeline = facenet3d.Pipeline.load(architecture=DilatedLandmarker(), model=f"{sys.argv[1]}/model")
    print("Its model_version is", pipeline.bundle.version)
