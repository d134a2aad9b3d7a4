"""How a face's surface changed between two scans, apart from pose and growth."""

from dataclasses import dataclass

import numpy as np
import torch

from facenet3d.core.result import Result
from facenet3d.geometry.mesh import vertex_normals
from facenet3d.geometry.transforms import procrustes
from facenet3d.models.template import Template

# In face widths: unoperated skin that misses by this counts half. Hair, a cap or a closed eye miss by more.
_TYPICAL_MISS = 0.02
_LEAST_SHARED = 0.2


@dataclass(frozen=True)
class SurfaceChange:
    """For each vertex of the later scan's template, in its face frame and mm; NaN where either scan lacks it."""

    shift: np.ndarray
    outward: np.ndarray
    growth: float  # the later face's size over the earlier's
    #: The shift of the landmark `prn`, and how far the unoperated skin is apart along its normal.
    tip_shift: np.ndarray | None
    residual_mm: float


def surface_change(before: Result, after: Result, template: Template) -> SurfaceChange | None:
    """The earlier face is scaled and laid on the later by forehead, eyes, outer cheeks and chin."""
    assert before.surfaces and after.surfaces
    old, new = (torch.from_numpy(each.registered.vertices) for each in (before.surfaces, after.surfaces))
    both = torch.from_numpy(before.surfaces.on_surface & after.surfaces.on_surface)
    unoperated = (template.plane_weight * template.vertex_area).double()
    if (weights := unoperated * both).sum() < _LEAST_SHARED * unoperated.sum():
        return None
    for _ in range(4):
        grown = procrustes(old, new, weights)
        weights = (
            unoperated
            * both
            / (1 + (new - grown(old)).square().sum(1) / (_TYPICAL_MISS * after.surfaces.face_width) ** 2)
        )
    shift = new - grown(old)
    outward = (shift * vertex_normals(new, template.faces)).sum(1)
    tips = [each.face_landmarks.get("prn") for each in (before, after)]
    return SurfaceChange(
        shift.where(both[:, None], torch.nan).numpy(),
        outward.where(both, torch.nan).numpy(),
        float(grown.scale),
        None if tips[0] is None or tips[1] is None else tips[1] - grown(torch.from_numpy(tips[0])[None])[0].numpy(),
        float((outward.abs() * unoperated * both).sum() / (unoperated * both).sum()),
    )
