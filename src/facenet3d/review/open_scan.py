"""One scan as one tab has it: its saved corrections, and its result with them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from facenet3d.cohort import corrected
from facenet3d.cohort.edit_log import EditLog, values_of
from facenet3d.cohort.records import Record
from facenet3d.core.errors import ScanError
from facenet3d.core.result import Mesh, Result
from facenet3d.formats.scans import ScanFile
from facenet3d.geometry.transforms import frame_from_axes
from facenet3d.pipeline.corrections import Remeasurer
from facenet3d.review.workspace import Entry, Workspace
from facenet3d.stages.midplane.plane import Midplane

# The points that are clicked must span a face: the shortest side of their triangle over the longest.
_NARROWEST_TRIANGLE = 0.2
# It scales the plane's slider on a face of unknown unit.
_USUAL_WIDTH_MM = 70.0


@dataclass(frozen=True)
class OpenScan:
    entry: Entry
    automatic: Record
    edit_log: EditLog | None
    steps: list[dict[str, Any]]
    #: None where there is no face to show; `problem` then says why.
    base: Remeasurer | None
    result: Result | None
    shown: Record
    problem: str = ""

    @classmethod
    def of(cls, workspace: Workspace, entry: Entry) -> "OpenScan":
        record = workspace.folder.record(entry.name)
        if not record:
            raise ScanError(f"the result of {entry.name!r} is gone or damaged: analyse it again")
        edit_log = workspace.folder.edit_log("corrections", record["sha256"]) if record["sha256"] else None
        steps = edit_log.steps() if edit_log else []
        values = values_of(steps)
        if record["status"] == "failed" and corrected.ANCHORS not in values:
            return cls(entry, record, edit_log, steps, None, None, record)
        try:
            base = workspace.remeasurer(record, values)
        except ScanError as error:
            return cls(entry, record, edit_log, steps, None, None, record, str(error))
        result = base(corrected.corrections_of(values))
        shown = (
            corrected.corrected_record(record, result, values, base) if values.keys() - {corrected.DECISION} else record
        )
        return cls(entry, record, edit_log, steps, base, result, shown)

    @property
    def values(self) -> corrected.Values:
        return values_of(self.steps)

    def put(self, key: str, value: Any) -> None:
        if not self.edit_log:
            raise ScanError("the file could not be read, so nothing can be noted of it")
        # What was corrected or decided on one face does not hold for another.
        self.edit_log.put(key, value, self.values.get(key), afresh=key == corrected.ANCHORS)

    def listed(self) -> Entry:
        """Its entry, before the tables are next written."""
        return replace(
            self.entry,
            status=self.shown["status"],
            reason=self.shown["reason"],
            severity=self.shown["severity"],
            cleft=self.shown["cleft_side"] or self.shown["cleft_type"] or "",
            decision=self.values.get(corrected.DECISION),
            corrections=self.shown.get("workspace_corrections", ""),
        )

    @property
    def _width_mm(self) -> float:
        assert self.base
        return self.base.width if self.base.result.mm_per_unit else _USUAL_WIDTH_MM

    def plane_controls(self) -> tuple[float, float, float]:
        """Against the automatic plane: the shift at the origin, and the turn and the tilt in degrees."""
        assert self.base and self.result
        plane = self.base.midplane(self.result.plane)
        x, y, z = plane.normal[0].tolist()
        return float(plane.offset) * self._width_mm, -np.degrees(np.arctan2(z, x)), -np.degrees(np.arcsin(y))

    def plane_from_controls(self, shift: float, turn_deg: float, tilt_deg: float) -> Midplane:
        """A positive value takes the plane to the subject's left: all of it, its front, and its top."""
        assert self.base
        turn, tilt = np.radians([turn_deg, tilt_deg])
        normal = [np.cos(turn) * np.cos(tilt), -np.sin(tilt), -np.sin(turn) * np.cos(tilt)]
        return Midplane(torch.tensor([normal]).float(), torch.tensor([shift / self._width_mm]).float())


@dataclass(frozen=True)
class WholeScan:
    """A scan in a frame that suits the viewer: about its middle, with the face forward if one was found."""

    mesh: Mesh
    centre: np.ndarray
    axes: np.ndarray
    radius: float

    @classmethod
    def of(cls, workspace: Workspace, scan: OpenScan) -> "WholeScan":
        read = ScanFile.open(corrected.whole_scan(workspace.folder, scan.automatic, scan.automatic["source"])).parse()
        mesh = Mesh(read.vertices, read.faces)
        centre = np.median(mesh.vertices, 0)
        if frame := scan.automatic["face_from_scan"]:
            axes = frame_from_axes(torch.tensor(frame[2][:3]).double(), torch.tensor(frame[1][:3]).double()).numpy()
        else:
            axes = np.eye(3)
        vertices = (mesh.vertices - centre) @ axes.T
        return cls(Mesh(vertices, mesh.faces), centre, axes, float(np.quantile(np.linalg.norm(vertices, axis=1), 0.98)))

    def anchors(self, clicks: list[list[float]]) -> list[list[float]]:
        points = np.array(clicks)
        sides = np.linalg.norm(points - np.roll(points, 1, 0), axis=1)
        if (
            np.linalg.norm(np.cross(points[1] - points[0], points[2] - points[0]))
            <= _NARROWEST_TRIANGLE * sides.max() ** 2
        ):
            raise ScanError(
                "those three points are nearly on one line: click the two outer eye corners and the nose tip"
            )
        return (points @ self.axes + self.centre).tolist()
