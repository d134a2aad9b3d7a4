"""What the networks learn from a site's labelled scans."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial import KDTree
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.core.anatomy import Part
from facenet3d.core.errors import UsageError
from facenet3d.data.examples import network_example
from facenet3d.data.shards import Batch, scan_number, stacked
from facenet3d.data.site_labels import Labelled
from facenet3d.simulation.noise import vector
from facenet3d.simulation.props import Piece

_EXAMPLES, _MOST_PER_SCAN = 1500, 24
_SAME_PLACE_MM = 0.01
Offsets = Mapping[str, tuple[float, float, float]]


@dataclass(frozen=True)
class _SiteScan:
    mesh: Piece
    points: Tensor
    on_scan: Tensor
    cleft_extent: tuple[float, float]


def _mesh(scan: Labelled, whole: bool) -> Piece:
    """In the face frame. What the crop leaves out of a `whole` scan counts as clothes."""
    assert scan.result.surfaces is not None
    crop, raw = scan.result.surfaces.face, scan.case.scan
    vertices, faces = (scan.result.in_face_frame(raw.vertices), raw.faces) if whole else (crop.vertices, crop.faces)
    is_head = np.isfinite(KDTree(crop.vertices).query(vertices, distance_upper_bound=_SAME_PLACE_MM)[0])
    return Piece(
        vector(vertices), torch.from_numpy(faces), torch.from_numpy(np.where(is_head, Part.FACE, Part.CLOTHING))
    )


def _site_scan(scan: Labelled, offsets: Offsets, whole: bool) -> _SiteScan:
    """With its labels less their `offsets`. An unlabelled point keeps the network's answer."""
    result, truth = scan.result, scan.case.truth
    found = {name: point / scan.width for name, point in result.face_landmarks.items()}
    labels = {n: p - offsets[n] for n, p in scan.labels.items() if n in offsets}
    at = found | labels
    if "sto" in found:
        at["sti"] = found["sto"] - [0, result.quality["mouth_opening"], 0]
    at |= {
        f"lip_{s}": (at[f"cph_{s}"] + at[f"sbal_{s}"]) / 2
        for s in anatomy.SIDES
        if {f"cph_{s}", f"sbal_{s}"} <= at.keys()
    }
    # A point that nobody knows is put outside every view, where it teaches no position.
    points = vector(np.array([at.get(name, (9.0, 9.0, 9.0)) for name in anatomy.POINTS]) * scan.width)
    on_scan = torch.tensor(
        [name in labels or (name in at and result.states.get(name) != "inferred") for name in anatomy.POINTS]
    )
    finding = truth if truth.cleft_type else result
    right, left = (
        max(result.quality[f"cleft_extent_{side}"], 0.1) * finding.has_cleft(side) for side in ("right", "left")
    )
    return _SiteScan(_mesh(scan, whole), points, on_scan, (right, left))


def site_examples(rng: Generator, scans: list[Labelled], offsets: Offsets, whole: bool, repeats: int = 0) -> Batch:
    """Each scan from several slightly different poses."""
    repeats, examples = repeats or int(np.clip(_EXAMPLES // len(scans), 1, _MOST_PER_SCAN)), []
    for scan in scans:
        if {anatomy.POINTS[k] for k in anatomy.STABLE} <= scan.result.face_landmarks.keys():
            each = _site_scan(scan, offsets, whole)
            examples += [network_example(rng, each) | {"scan": scan_number(each.points)} for _ in range(repeats)]
        else:
            print(f"{scan.case.name!r} is left out: it lacks an eye, the nose or a mouth corner, which give the pose")
    if not examples:
        raise UsageError("too few of the labelled scans show a whole face")
    return stacked(examples)
