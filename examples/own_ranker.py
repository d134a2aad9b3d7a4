"""A ranker of your own: a weighted sum of three features. Fitting it and the 0 to 100 scale are inherited.

python examples/own_ranker.py MILDEST_SCAN ... WORST_SCAN
facenet3d train --config-dir examples experiment=ranker ranker=three_features budget=tiny out=OUT
"""

import sys

import torch
from torch import Tensor, nn

import facenet3d
from facenet3d.stages import Ranker, feature, features_of


class ThreeFeatures(Ranker):
    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(3))

    def forward(self, features: Tensor) -> Tensor:
        chosen = torch.stack([feature(features, name) for name in ("pd", "dp", "wider_lip_gap")], -1)
        return 100 * chosen @ self.weights.softmax(0)  # The features are hundredths of a face width.


if __name__ == "__main__":
    scans = sys.argv[1:]
    features = torch.stack([features_of(result) for result in facenet3d.Pipeline.load()(scans)])
    ranker = ThreeFeatures()
    ranker.fit(features, severity=torch.arange(len(scans)))
    for scan, result in zip(scans, facenet3d.Pipeline.load(ranker=ranker)(scans), strict=True):
        print(f"{result.severity:3.0f} {scan}")
