"""Heads from ICT-FaceKit, for real adult variation. The user supplies the files; see docs/training.md."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.mesh import compact
from facenet3d.geometry.neighbours import neighbour_search
from facenet3d.geometry.transforms import mirror, procrustes
from facenet3d.geometry.warps import spline_weights
from facenet3d.simulation.heads import ADULT, EXPRESSIONS, HeadModel, shipped_basis
from facenet3d.simulation.noise import vector

_NECK_BASE_MM = -125.0
#: The spread of the identity modes at each of the basis's ages. They are adult-sized.
_IDENTITY_SD = (0.4, 0.48, 0.75, 1.0, 1.0)
#: Model-labelled midline and right-side vertices of the points that the landmark file lacks.
_VERTICES = {"g": 2015, "md": 979, "c": 4557, "pg": 964, "nt": 4577, "nm": 4610, "nl": 4580, "sti": 5517}
#: Medial and upward moves in mm. ICT's points follow a photo convention that draws the lips fuller and the
#: eyes narrower than Farkas does; these bring their ratios toward those of manually landmarked adults.
_TO_FARKAS_MM = {"en": (1.0, 0), "ch": (0.7, 0), "ls": (0, -0.8), "cph": (0.8, -0.8), "li": (0, 2.3)}


def _points(vertices: Tensor, labelled: dict[str, dict]) -> Float[Tensor, "K 3"]:
    def point(name: str) -> Tensor:
        if name.endswith("_l"):
            return mirror(point(name[:-1] + "r"))
        name = name.replace("cpl", "cph")
        kind = name.partition("_")[0]
        vertex = _VERTICES[kind] if kind in _VERTICES else labelled[name]["vertex"]
        return vertices[vertex] + vector([*_TO_FARKAS_MM.get(kind, (0, 0)), 0])

    return torch.stack([point(name) for name in anatomy.ON_SKIN])


def _spread_out(points: Float[Tensor, "N 3"], count: int) -> list[int]:
    """Farthest-point sampling of mirror pairs."""
    chosen: list[int] = []
    distance = points[:, 2] + 1e3  # starts at the nose tip
    while len(chosen) < count:
        farthest = points[distance.argmax()]
        for target in (farthest, mirror(farthest)):
            gap = (points - target).norm(dim=1)
            chosen.append(int(gap.argmin()))
            distance = torch.minimum(distance, gap)
    return chosen


@cache
def ict_heads(folder: Path) -> HeadModel:
    """ICT-FaceKit's adults, made younger and older by the growth of the shipped heads."""
    kit, basis = np.load(folder / "ict_facekit.npz"), shipped_basis()
    labelled = json.loads((folder / "ict_landmarks.json").read_text(encoding="utf-8"))["landmarks"]
    points = _points(vector(kit["vertices"]), labelled)
    shift = (basis["points"] - points)[anatomy.STABLE].mean(0)
    neutral, points = vector(kit["vertices"]) + shift, points + shift
    faces = torch.from_numpy(kit["triangles"]).long()
    kept, faces = compact(faces[(neutral[faces, 1] > _NECK_BASE_MM).all(1)], len(neutral))
    neutral = neutral[kept]

    own, shipped = points[: len(anatomy.STANDARD)], basis["points"][: len(anatomy.STANDARD)]
    canonical = spline_weights(neutral, own) @ shipped
    nearest = neighbour_search(basis["neutral"][None])(canonical[None], 1)[0, :, 0]
    at_landmarks = torch.cdist(shipped, basis["neutral"]).argmin(1).tolist()
    controls = sorted({*at_landmarks, *_spread_out(basis["neutral"], 120)})
    growth = basis["shapes"].float()[:, :6].mean(1)[:, controls]
    sizes = procrustes(growth[ADULT], growth).scale[:, None, None]
    shapes = spline_weights(canonical, growth[ADULT]) @ growth + sizes**2 * (neutral - canonical)
    names = list(kit["expression_names"])
    actions = vector([[float(name.startswith(action)) for name in names] for action in EXPRESSIONS])
    ict = {
        "faces": faces,
        "shapes": shapes[:, None],
        "identity": vector(kit["identity_modes"])[:, kept],
        "expressions": torch.tensordot(actions, vector(kit["expression_modes"])[:, kept], 1),
        "points": spline_weights(points, own) @ shipped,
    }
    return HeadModel.refined(ict, _IDENTITY_SD, canonical, basis["ear"][nearest])
