"""What the analysis of one scan gives."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

DESCRIPTORS = ("pd_mm", "rd_mm", "ad_deg", "alpha_deg", "dp_mm", "beta_deg")
NOTICE = "Research tool. The shipped models have not been validated on real infants or real clefts."


class Plane(NamedTuple):
    """normal · p = d, with the unit normal toward the subject's left."""

    normal: np.ndarray
    d: float


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray
    faces: np.ndarray


@dataclass(frozen=True)
class Surfaces:
    """In the face frame: mm, or face widths if the scan's unit is unknown."""

    face: Mesh
    registered: Mesh
    on_surface: np.ndarray  # for each vertex of `registered`, like the next
    asymmetry: np.ndarray  # the distance from its mirror image to the scan
    face_width: float


@dataclass(frozen=True)
class Result:
    """Landmarks and plane are in the scan's own frame and units. What could not be measured is None."""

    status: str  # ok, review or failed
    reason: str
    model_version: str
    sha256: str | None = None
    mm_per_unit: float | None = None
    landmarks: dict[str, np.ndarray | None] = field(default_factory=dict)
    uncertainty_mm: dict[str, float | None] = field(default_factory=dict)
    states: dict[str, str] = field(default_factory=dict)  # measured, inferred or absent
    plane: Plane | None = None
    measures: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(DESCRIPTORS))
    #: rd_mm, ad_deg, cd_per_mm2 and ed: rows from the top, columns from the plane; NaN in an empty patch.
    grid: dict[str, np.ndarray] = field(default_factory=dict)
    cleft_type: str | None = None
    cleft_side: str | None = None
    severity: float | None = None
    severity_source: str | None = None
    face_from_scan: np.ndarray | None = None  # 4 by 4
    surfaces: Surfaces | None = field(default=None, repr=False)
    #: The numbers behind `status`.
    quality: dict[str, float] = field(default_factory=dict)
    repairs: dict[str, float] = field(default_factory=dict)
    space: str = "LPS"
