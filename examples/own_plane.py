"""A plane method of your own: across the outer eye corners, through their middle or the nasion.

python examples/own_plane.py SCAN
facenet3d evaluate -m --config-dir examples scans=20 midplane=robust,eye_line out=planes
"""

import sys
from dataclasses import dataclass

import facenet3d
from facenet3d.stages import LocatedFaces, Midplane, Models


@dataclass
class EyeLinePlane:
    nasion_weight: float = 0.5

    def __call__(self, faces: LocatedFaces, models: Models) -> Midplane:
        right, left, nasion = (faces.landmarks[name] for name in ("ex_r", "ex_l", "n"))  # each (B, 3)
        point = ((right + left) / 2).lerp(nasion, self.nasion_weight)
        return Midplane.through(point, normal=left - right)


if __name__ == "__main__":
    for name, method in (("default", "robust"), ("eye line", EyeLinePlane(nasion_weight=0.3))):
        result = facenet3d.analyze(sys.argv[1], midplane=method)
        print(f"{name} plane: the nose tip is {result.measures['dp_mm']:.2f} mm to the left")
