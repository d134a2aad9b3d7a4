"""Clefts by a second mechanism, which training never sees.

The simulator bends a perfect head with smooth fields and then scans it. Here a finished scan is operated
on: the nose swings as a rigid body about the nasion, and a sharp-edged wedge is cut out of the lip.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.random import Generator

from facenet3d.core.result import Plane, Result
from facenet3d.data.cases import Case, fine_crop
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.formats.truth import Truth
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.simulation.clefts import COMPLETE, Cleft
from facenet3d.simulation.subjects import draw_cleft

# In face widths, at severity 1: the subnasale's swing, the ala's slump, the wedge and the premaxilla's jut.
_SWING, _SLUMP, _WEDGE_WIDTH, _WEDGE_DEPTH, _JUT = 0.105, 0.05, 0.075, 0.13, 0.06
_KEPT_BESIDE_PEAK = 0.012


def _within(points: np.ndarray, start: np.ndarray, end: np.ndarray, full: float, none: float) -> np.ndarray:
    """1 within `full` of the segment, falling along a cosine to 0 at `none`."""
    along = ((points - start) @ (end - start) / np.square(end - start).sum()).clip(0, 1)
    distance = np.linalg.norm(points - start - along[:, None] * (end - start), axis=1)
    return 0.5 + 0.5 * np.cos(np.pi * ((distance - full) / (none - full)).clip(0, 1))


def _operate(
    rng: Generator, points: np.ndarray, at: dict[str, np.ndarray], cleft: Cleft
) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
    """The moved points, which of them the wedges took, and the point at each lateral peak."""

    def varied(length: float) -> float:
        return length * np.exp(rng.normal(0, 0.2))

    x, y, z = points.T
    lip_edge = at["sto"][1] + (at["ch_l"][1] - at["sto"][1]) * np.square((x - at["sto"][0]) / at["ch_l"][0])
    upper = ((y - lip_edge) / 0.01 + 1).clip(0, 1)
    swinging = _within(points, at["md"], at["ls"], 0.08, 0.42) * upper
    moved, taken, peaks = points.copy(), np.zeros(len(points), bool), {}
    for side, sign, severity in (("r", -1, cleft.right), ("l", 1, cleft.left)):
        if not severity:
            continue
        peak, sill = at[f"cph_{side}"], at[f"sbal_{side}"]
        height = (y - at["sto"][1]) / (sill[1] - at["sto"][1])
        apex = 1.15 if severity >= COMPLETE else 0.5 + 0.5 * severity / COMPLETE
        across = sign * (x - peak[0]) - _KEPT_BESIDE_PEAK
        width = varied(_WEDGE_WIDTH) * (0.25 + 0.75 * severity) * (1 - 0.75 * height.clip(0, 2) / apex)
        wedge = (across > 0) & (across < width) & (height < apex) & (upper > 0) & (z > sill[2] - 0.12)
        moved[wedge, 2] -= varied(_WEDGE_DEPTH) * (0.3 + 0.7 * severity)
        taken |= wedge
        # The lateral lip has lost its hold on the middle, and stays behind when that swings.
        swinging *= 1 - (across > width / 2) * ((apex + 0.3 - height) / 0.5).clip(0, 1)
        swinging *= 1 - _within(points, sill, at[f"ac_{side}"], 0.02, 0.14) * (across > 0)
        slump = _within(points, at[f"nt_{side}"], at[f"al_{side}"], 0.02, 0.13) * varied(_SLUMP) * severity
        moved[:, 1:] -= slump[:, None] * [0.4, 1]
        lateral = (across > width + _KEPT_BESIDE_PEAK) & (z > sill[2] - 0.12)
        peaks[f"cpl_{side}"] = int(np.where(lateral, np.hypot(x - peak[0], 3 * (y - peak[1])) - z, np.inf).argmin())
    angle = varied(_SWING) * (cleft.right - cleft.left) / (at["n"][1] - at["sn"][1]) * swinging
    moved[:, 0] += (at["n"][1] - y) * np.sin(angle)
    moved[:, 1] += (x - at["n"][0]) * np.sin(angle)
    moved[:, 2] += (
        varied(_JUT) * min(cleft.right, cleft.left) * _within(points, at["sn"], at["sto"], 0.07, 0.12) * upper
    )
    return moved, taken, peaks


def _carved(rng: Generator, case: Case, result: Result) -> Case:
    assert result.surfaces is not None
    # A simulated scan has exact landmarks. On a real one, the pipeline's own from before the cut stand in.
    exact = "triangle_parts" in case.truth.dense
    known = {n: result.in_face_frame(p) for n, p in case.truth.landmarks.items()} if exact else result.face_landmarks
    at, width, cleft = result.face_landmarks | known, result.surfaces.face_width, draw_cleft(rng, 0)
    crop = fine_crop(result)
    points = np.vstack([list(known.values()), crop.vertices])
    moved, taken, peaks = _operate(rng, points / width, {name: point / width for name, point in at.items()}, cleft)
    moved *= width
    landmarks = {name: moved[k] for k, name in enumerate(known) if not taken[k]} | {
        n: moved[k] for n, k in peaks.items()
    }
    open_gap = taken[len(known) :][crop.faces].any(1) & (rng.random() < 0.5)
    scan = scan_from_arrays(moved[len(known) :], crop.faces[~open_gap])
    plane = None if exact else Plane(np.array([1.0, 0, 0]), 0.0)
    return Case(case.name, scan, Truth(landmarks, plane, cleft.type, cleft.side, cleft.severity)).turned(rng)


def carved_cases(pipeline: Pipeline, unaffected: Iterable[Case], each: int, rng: Generator) -> Iterator[Case]:
    for case in unaffected:
        (result,) = pipeline([case.scan])
        if result.status == "ok":
            yield from (_carved(rng, case, result) for _ in range(each))
