"""A known deformity on a real face: does the pipeline see it, or does its prior hide it?

The nose is pushed sideways and the lip is grooved on the other side. None of the simulator's code is used.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from facenet3d.core.result import Result
from facenet3d.data.cases import Case, fine_crop
from facenet3d.evaluation.scores import Row
from facenet3d.evaluation.summary import mean_of
from facenet3d.formats.scans import Scan, scan_from_arrays
from facenet3d.pipeline.pipeline import Pipeline

# In face widths: the push fades over the first, and the groove has the second as its half width.
_PUSH_SIGMA, _GROOVE_SIGMA = 0.16, 0.018
_GROOVE_DEPTH_MM = 3.0
#: From this push on, the side must be named.
NAMED_FROM_MM = 4.0
MEANS = ("share_seen", "plane_shift_mm", "severity_rose")


def deformed(result: Result, push_mm: float) -> Scan:
    """The result's crop with the nose tip moved by `push_mm` toward the subject's left."""
    assert result.surfaces is not None
    crop, width = fine_crop(result), result.surfaces.face_width
    vertices, faces = crop.vertices, crop.faces
    points = result.face_landmarks
    x, y, z = vertices.T
    push = np.exp(-0.5 * ((vertices - points["prn"]) ** 2).sum(1) / (_PUSH_SIGMA * width) ** 2)
    middle, half = (points["sn"][1] + points["sto"][1]) / 2, (points["sn"][1] - points["sto"][1]) / 2
    across = (x - 1.1 * points["cph_r" if push_mm > 0 else "cph_l"][0]) / (_GROOVE_SIGMA * width)
    groove = np.exp(-0.5 * across**2 - ((y - middle) / (1.1 * half)) ** 6) * (z > points["ch_r"][2] - 0.1 * width)
    shift = np.stack([push_mm * push, 0 * x, -_GROOVE_DEPTH_MM * groove * (push_mm != 0)], 1)
    return scan_from_arrays(vertices + shift, faces)


def push_rows(pipeline: Pipeline, case: Case, pushes_mm: Sequence[float]) -> Iterator[Row]:
    (original,) = pipeline([case.scan])
    if original.status != "ok":
        return
    (before,) = pipeline([deformed(original, 0)])
    for sign in (-1, 1):
        last = before
        for push_mm, after in zip(
            pushes_mm, pipeline(deformed(original, sign * each) for each in pushes_mm), strict=True
        ):
            tip = before.landmarks["prn"]
            old, new = (result.measures["dp_mm"] for result in (before, after))
            assert before.plane and after.plane and tip is not None and old is not None and new is not None
            yield {
                "scan": case.name,
                "subject": case.subject,
                "mesh_digest": f"{case.mesh_digest}{sign * push_mm:+g}",
                "push_mm": sign * push_mm,
                "status": after.status,
                "share_seen": (new - old) / (sign * push_mm),
                "plane_shift_mm": abs(
                    (after.plane.normal - before.plane.normal) @ tip - after.plane.d + before.plane.d
                ),
                "severity": after.severity,
                "severity_rose": (after.severity or 0) > (last.severity or 0),
                "side_named": after.cleft_side == ("right" if sign > 0 else "left"),
            }
            last = after


def summarise_pushes(rows: Sequence[Row]) -> dict[str, float]:
    figures = {
        "share_seen": mean_of(rows, "share_seen"),
        "least_share_seen": min((row["share_seen"] for row in rows), default=None),
        "most_share_seen": max((row["share_seen"] for row in rows), default=None),
        "plane_shift_mm": mean_of(rows, "plane_shift_mm"),
        "largest_plane_shift_mm": max((row["plane_shift_mm"] for row in rows), default=None),
        "severity_rose": mean_of(rows, "severity_rose"),
        "side_named_from_4_mm": mean_of([row for row in rows if abs(row["push_mm"]) >= NAMED_FROM_MM], "side_named"),
    }
    return {"pushes": len(rows)} | {name: value for name, value in figures.items() if value is not None}
