"""What is known to be true of a scan, and the labelled folder that holds it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from facenet3d.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.landmarks import LANDMARK_SUFFIXES, landmark_table_bytes, read_landmarks
from facenet3d.result import PLANE_COLUMNS, Plane

#: One row a scan, with `scan` and any of these columns.
TRUTH_TABLE = "truth.csv"
TRUTH_COLUMNS = (*PLANE_COLUMNS, "cleft_type", "cleft_side", "severity", "rank")
_DENSE_SUFFIX = ".dense.safetensors"


@dataclass(frozen=True)
class Truth:
    """In the scan's own frame and units."""

    landmarks: dict[str, np.ndarray]
    plane: Plane | None = None
    cleft_type: str | None = None
    cleft_side: str | None = None
    severity: float | None = None
    #: `triangle_centres` with their `triangle_areas` and `triangle_parts`, the template's `correspondence`,
    #: and the `cleft_extent` of each side.
    dense: dict[str, np.ndarray] = field(default_factory=dict)

    def write_beside(self, scan: Path) -> dict[str, object]:
        """Writes the scan's label files, and gives its row of `TRUTH_TABLE`."""
        write_atomically(scan.with_suffix(LANDMARK_SUFFIXES[0]), landmark_table_bytes(self.landmarks))
        write_atomically(scan.with_suffix(_DENSE_SUFFIX), save(self.dense))
        findings = {"cleft_type": self.cleft_type, "cleft_side": self.cleft_side, "severity": self.severity}
        plane = zip(PLANE_COLUMNS, [*self.plane.normal.tolist(), self.plane.d], strict=True) if self.plane else ()
        return {"scan": scan.stem, **findings, **dict(plane)}

    @classmethod
    def read_beside(cls, scan: Path, space: str, row: dict[str, str]) -> "Truth":
        files = [path for suffix in LANDMARK_SUFFIXES if (path := scan.with_suffix(suffix)).exists()]
        try:
            plane = np.array([float(row[name]) for name in PLANE_COLUMNS]) if row.get("plane_nx") else None
            # Rank 1 is the most severe.
            severity = (
                float(row["severity"]) if row.get("severity") else -float(row["rank"]) if row.get("rank") else None
            )
        except (KeyError, ValueError) as error:
            raise UsageError(f"{TRUTH_TABLE}: the row of {row['scan']!r} lacks a number: {error}") from error
        return cls(
            read_landmarks(files[0], space) if files else {},
            None
            if plane is None
            else Plane(plane[:3] / np.linalg.norm(plane[:3]), plane[3] / np.linalg.norm(plane[:3])),
            row.get("cleft_type") or None,
            row.get("cleft_side") or None,
            severity,
            load_file(dense) if (dense := scan.with_suffix(_DENSE_SUFFIX)).exists() else {},
        )
