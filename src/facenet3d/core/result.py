"""What the analysis of one scan gives."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from pytorch3d.structures import Meshes

PLANE_COLUMNS = ("plane_nx", "plane_ny", "plane_nz", "plane_d")
#: The four grids, each with the power of length in its unit.
GRIDS = {"rd_mm": 1, "ad_deg": 0, "cd_per_mm2": -2, "ed": 0}
NOTICE = "Research tool. The shipped models have not been validated on real infants or real clefts."


class Plane(NamedTuple):
    """normal · p = d, with the unit normal toward the subject's left."""

    normal: np.ndarray
    d: float


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray
    faces: np.ndarray

    def to_pytorch3d(self) -> "Meshes":
        """A batch of one; `pytorch3d.structures.join_meshes_as_batch` joins several."""
        import torch
        from pytorch3d.structures import Meshes

        return Meshes([torch.from_numpy(self.vertices).float()], [torch.from_numpy(self.faces)])


@dataclass(frozen=True)
class Surfaces:
    """In the face frame: mm, or face widths if the scan's unit is unknown."""

    face: Mesh
    registered: Mesh
    on_surface: np.ndarray  # for each vertex of `registered`, like the next
    asymmetry: np.ndarray  # the distance from its mirror image to the scan; NaN off the scan
    face_width: float


class CleftFinding:
    """A cleft's type and side, as a result finds them or labels state them."""

    cleft_type: str | None
    cleft_side: str | None

    def has_cleft(self, side: str) -> bool:
        """Whether one is named on the `right` or the `left`."""
        return self.cleft_type == "bilateral" or self.cleft_side == side


@dataclass(frozen=True)
class Result(CleftFinding):
    """Landmarks and plane are in the scan's own frame and units. What could not be measured is None."""

    #: ok, review or failed.
    status: str
    reason: str
    model_version: str
    measures: dict[str, float | None]
    #: For each calibrated measure with a value, and for severity: the range that holds the truth 9 times in 10.
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    sha256: str | None = None
    mm_per_unit: float | None = None
    landmarks: dict[str, np.ndarray | None] = field(default_factory=dict)
    uncertainty_mm: dict[str, float | None] = field(default_factory=dict)
    #: measured, inferred, corrected or absent.
    states: dict[str, str] = field(default_factory=dict)
    plane: Plane | None = None
    #: rd_mm, ad_deg, cd_per_mm2 and ed: rows from the top, columns from the plane; NaN in an empty patch.
    grid: dict[str, np.ndarray] = field(default_factory=dict)
    cleft_type: str | None = None
    cleft_side: str | None = None
    severity: float | None = None
    severity_source: str | None = None
    #: 4 by 4.
    face_from_scan: np.ndarray | None = None
    surfaces: Surfaces | None = field(default=None, repr=False)
    #: The numbers behind `status`.
    quality: dict[str, float] = field(default_factory=dict)
    repairs: dict[str, float] = field(default_factory=dict)
    space: str = "LPS"
    #: In the unit of the face frame.
    face_width: float | None = None
    template_version: int | str | None = None
    #: The ranker's features beyond the grid.
    rank_summary: np.ndarray | None = field(default=None, repr=False)
    #: It failed for a cause outside the file, such as a lack of memory.
    worth_retrying: bool = False

    def in_face_frame(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 3) of the scan's frame, in the frame of `surfaces`."""
        if self.face_from_scan is None:
            raise ValueError("a failed result has no face frame")
        return points @ self.face_from_scan[:3, :3].T + self.face_from_scan[:3, 3]

    def in_scan_frame(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `in_face_frame`."""
        origin = self.in_face_frame(np.zeros(3))
        return (points - origin) @ np.linalg.inv(self.face_from_scan[:3, :3]).T  # type: ignore[index]

    @property
    def face_landmarks(self) -> dict[str, np.ndarray]:
        """The landmarks that are not absent, in the face frame."""
        return {name: self.in_face_frame(point) for name, point in self.landmarks.items() if point is not None}
