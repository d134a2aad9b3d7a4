"""From the stages' batched tensors on the unit face to one `Result` for each scan, in the user's terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from facenet3d.core import anatomy, units
from facenet3d.core.result import GRIDS, Mesh, Plane, Result, Surfaces
from facenet3d.models.bundle import Bundle
from facenet3d.pipeline import checks
from facenet3d.pipeline.order import Analysis
from facenet3d.stages.inputs import CentredScan
from facenet3d.stages.measures.catalogue import MEASURES, ON_SURFACE, needed_landmarks
from facenet3d.stages.measures.measuring import Measured
from facenet3d.stages.ranking.features import GRID_FEATURES

_SEVERITY_LIMITS = (0.0, 100.0)
#: A scan's edge would pass for the lip's border. So each point of that needs the scan to reach these.
_LIP_BORDER = {"ls": {"sto"}} | {
    f"{name}_{side}": {"sto", f"ac_{side}"} for name in ("cph", "cpl") for side in anatomy.SIDES
}
SEVERITY_NEEDS = needed_landmarks("pd_mm") | needed_landmarks("beta_deg")


def _host(values: Tensor) -> np.ndarray:
    return values.cpu().double().numpy()


def _rows(columns: dict[str, Tensor]) -> list[dict[str, float]]:
    """Values (B,) by name, as one dictionary for each scan, in one transfer from the device."""
    table = torch.stack([each.double() for each in columns.values()], 1).tolist()
    return [dict(zip(columns, row, strict=True)) for row in table]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _states(names: Sequence[str], on_scan: np.ndarray, spread: np.ndarray, beyond_edge: set[str]) -> dict[str, str]:
    def state(k: int, name: str) -> str:
        if beyond_edge & _LIP_BORDER.get(name, set()):
            return "absent"
        if on_scan[k] > 0.5:
            return "measured"
        return "absent" if name in ("t_r", "t_l", *beyond_edge) or spread[k] > checks.ABSENT_SPREAD else "inferred"

    return {name: state(k, name) for k, name in enumerate(names)}


@dataclass(frozen=True)
class Figures:
    """One scan's share of a `Measured`, on the host."""

    values: dict[str, float]
    spreads: dict[str, float]
    grid: np.ndarray
    rank_summary: np.ndarray

    @classmethod
    def of(cls, measured: Measured) -> list["Figures"]:
        summaries = _host(measured.rank_features[:, GRID_FEATURES:])
        return list(map(cls, _rows(measured.values), _rows(measured.spreads), _host(measured.grid), summaries))

    def fields(
        self, bundle: Bundle, reported: set[str], known: set[str], width_mm: float, cleft_type: str | None
    ) -> dict[str, Any]:
        """The fields of a `Result`. A measure is None without its landmarks, and a length without a unit.

        Areas and severity need only that their landmarks are `known`, not that the method reports them.
        """
        measures: dict[str, float | None] = {}
        intervals = {}
        for name, value in self.values.items():
            needs = needed_landmarks(name) if name in MEASURES else SEVERITY_NEEDS
            placed = reported if name in MEASURES and name not in ON_SURFACE else known
            unit = width_mm if name.endswith("_mm") else 1
            lacks_type = cleft_type == "undetermined" and name in MEASURES and MEASURES[name].uses_cleft_type
            measures[name] = found = _finite(value * unit) if needs <= placed and not lacks_type else None
            half = bundle.metadata.calibration.get(name, 1) * self.spreads[name] * unit
            if found is not None and math.isfinite(half):
                lowest, highest = MEASURES[name].limits if name in MEASURES else _SEVERITY_LIMITS
                intervals[name] = (max(found - half, lowest), min(found + half, highest))
        severity = measures.pop("severity")
        return {
            "measures": measures,
            "intervals": intervals,
            "grid": {
                name: each * width_mm**power for (name, power), each in zip(GRIDS.items(), self.grid, strict=True)
            },
            "severity": severity,
            "severity_source": None if severity is None else bundle.metadata.severity_source,
            "rank_summary": self.rank_summary,
        }


@dataclass(frozen=True)
class _Findings:
    """One scan's share of an `Analysis`, on the host."""

    centred: CentredScan
    arrays: dict[str, np.ndarray]
    figures: Figures
    quality: dict[str, float]
    crop: Mesh

    def result(
        self, bundle: Bundle, names: tuple[str, ...], faces: np.ndarray, stated_mm_per_unit: float | None
    ) -> Result:
        arrays, scan = self.arrays, self.centred.scan
        if not all(np.isfinite(arrays[name]).all() for name in ("points", "registered", "translation")):
            raise ValueError("its geometry gave numbers that are not finite")
        width = self.centred.radius / float(arrays["scale"])
        mm_per_unit = stated_mm_per_unit or units.guess_mm_per_unit(width)
        width_mm = width * mm_per_unit if mm_per_unit else math.nan
        drawn_width = width_mm if mm_per_unit else 1.0

        u, _, vh = np.linalg.svd(arrays["rotation"])  # exactly a rotation again, after float32
        rotation = u @ vh
        origin = self.centred.centre - width * arrays["translation"] @ rotation
        face_from_scan = np.eye(4)
        face_from_scan[:3] = drawn_width / width * np.column_stack([rotation, -rotation @ origin])

        points, spread = origin + width * arrays["points"] @ rotation, arrays["spread"]
        beyond = {name for k, name in enumerate(anatomy.LANDMARKS) if arrays["beyond_edge"][k]}
        own = _states(anatomy.LANDMARKS, arrays["own_on_scan"], arrays["own_spread"], beyond)
        known = {name for name, state in own.items() if state != "absent"}
        has_lip = beyond.isdisjoint({*_LIP_BORDER, "sto", "ac_r", "ac_l"})
        cleft_type, cleft_side = checks.cleft_finding(self.quality if has_lip else {})
        states = _states(names, arrays["on_scan"], spread, beyond)
        if cleft_type == "undetermined":  # Where the lateral peaks lie depends on whether there is a cleft.
            states |= {"cpl_r": "absent", "cpl_l": "absent"}
        placed = {name: k for k, name in enumerate(names) if states[name] != "absent"}
        radii = {n: _finite(bundle.metadata.calibration.get(n, 1) * width_mm * spread[k]) for n, k in placed.items()}
        fields = self.figures.fields(bundle, set(placed), known, width_mm, cleft_type)

        concerns = checks.concerns(self.quality, has_lip) + checks.size_concerns(
            width, mm_per_unit, stated_mm_per_unit is None
        )
        if fields["severity"] is None:
            concerns.append("the nose and lip could not be measured")
        repairs = {
            "share_turned_outward": round(float(arrays["turned"]), 3),
            "scaled_to_mm_by": mm_per_unit != 1 and mm_per_unit,
        }
        return Result(
            status="review" if concerns else "ok",
            reason="; ".join(concerns),
            model_version=bundle.version,
            template_version=bundle.template_version,
            mm_per_unit=mm_per_unit,
            landmarks=dict.fromkeys(names) | {name: points[k] for name, k in placed.items()},
            uncertainty_mm=dict.fromkeys(names) | radii,
            states=states,
            plane=Plane(rotation[0], float(rotation[0] @ origin)),
            cleft_type=cleft_type,
            cleft_side=cleft_side,
            face_from_scan=face_from_scan,
            face_width=drawn_width,
            surfaces=Surfaces(
                Mesh(np.multiply(self.crop.vertices, drawn_width, dtype=float), self.crop.faces),
                Mesh(arrays["registered"] * drawn_width, faces),
                arrays["on_surface"] > 0,
                arrays["asymmetry"] * drawn_width,
                drawn_width,
            ),
            quality=self.quality,
            repairs=scan.repairs | {name: value for name, value in repairs.items() if value},
            space=scan.space,
            **fields,
        )


def results_of(scans: list[CentredScan], analysis: Analysis, bundle: Bundle, mm_per_unit: float | None) -> list[Result]:
    landmarks, to_face = analysis.reported, analysis.face_from_unit
    pose = to_face @ analysis.unit_from_scan
    tensors = {
        "rotation": pose.rotation,
        "scale": pose.scale,
        "translation": pose.translation,
        "points": to_face(landmarks.points),
        "spread": landmarks.spread,
        "on_scan": landmarks.on_scan,
        "own_spread": analysis.landmarks.spread,
        "own_on_scan": analysis.landmarks.on_scan,
        "beyond_edge": analysis.beyond_edge,
        "registered": to_face(analysis.registration.vertices),
        "on_surface": analysis.registration.on_surface,
        "asymmetry": analysis.asymmetry_map,
        "turned": analysis.crop.turned_share,
    }
    arrays = {name: _host(values) for name, values in tensors.items()}
    crops = [
        Mesh(vertices.cpu().numpy(), faces.cpu().numpy())
        for vertices, faces in to_face.move(analysis.crop.meshes).unpack()
    ]
    shares = zip(scans, Figures.of(analysis.measured), _rows(analysis.quality), crops, strict=True)
    faces = bundle.template.faces.cpu().numpy()
    return [
        _Findings(scan, {name: values[b] for name, values in arrays.items()}, figures, quality, crop).result(
            bundle, analysis.names, faces, mm_per_unit
        )
        for b, (scan, figures, quality, crop) in enumerate(shares)
    ]
