"""From the stages' batched tensors on the unit face to one `Result` for each scan, in the user's terms."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from facenet3d import checks, units
from facenet3d.extraction.finding import Found
from facenet3d.formats.scans import Scan
from facenet3d.measures.catalogue import MEASURES, THESIS, needed_landmarks
from facenet3d.models.bundle import Bundle
from facenet3d.result import Mesh, Plane, Result, Surfaces
from facenet3d.stages import Analysis

_SIGNED = ("alpha_deg", "dp_mm", "subnasale_deviation_mm", "dorsum_deviation_mm", "columellar_angle_deg")


@dataclass(frozen=True)
class Centred:
    """A scan moved to the origin and scaled, so that float32 holds it wherever and however large it was."""

    scan: Scan
    centre: np.ndarray
    radius: float

    @classmethod
    def of(cls, scan: Scan) -> "Centred":
        some = scan.vertices[:: 1 + len(scan.vertices) // 2000]
        centre = np.median(some, 0)
        return cls(scan, centre, float(np.median(np.abs(some - centre).max(1))) or 1.0)

    @property
    def vertices(self) -> Tensor:
        return torch.from_numpy(((self.scan.vertices - self.centre) / self.radius).clip(-1e6, 1e6).astype(np.float32))


def _host(values: Tensor) -> np.ndarray:
    return values.cpu().double().numpy()


def _rows(columns: dict[str, Tensor]) -> list[dict[str, float]]:
    """Values (B,) by name, as one dictionary for each scan, in one transfer from the device."""
    table = torch.stack([each.double() for each in columns.values()], 1).tolist()
    return [dict(zip(columns, row, strict=True)) for row in table]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _state(name: str, on_scan: float, spread: float) -> str:
    if on_scan > 0.5:
        return "measured"
    return "absent" if name in ("t_r", "t_l") or spread > checks.ABSENT_SPREAD else "inferred"


@dataclass(frozen=True)
class _Findings:
    """One scan's share of an `Analysis`, on the host."""

    centred: Centred
    arrays: dict[str, np.ndarray]
    measures: dict[str, float]
    spreads: dict[str, float]
    quality: dict[str, float]
    crop: Mesh

    def _measures(self, bundle: Bundle, placed: set[str], width_mm: float) -> tuple[dict, dict]:
        """Values and intervals. A measure is None without its landmarks, and a length without a unit."""
        values: dict[str, float | None] = {}
        intervals = {}
        for name, value in self.measures.items():
            needs = needed_landmarks(name) if name in MEASURES else set().union(*map(needed_landmarks, THESIS))
            unit = width_mm if name.endswith("_mm") else 1
            values[name] = found = _finite(value * unit) if needs <= placed else None
            half = bundle.facts.calibration.get(name, 1) * self.spreads[name] * unit
            if found is not None and math.isfinite(half):
                lowest, highest = -math.inf if name in _SIGNED else 0, 100 if name == "severity" else math.inf
                intervals[name] = (max(found - half, lowest), min(found + half, highest))
        return values, intervals

    def result(self, bundle: Bundle, template_faces: np.ndarray, stated_mm_per_unit: float | None) -> Result:
        arrays, scan = self.arrays, self.centred.scan
        width = self.centred.radius / float(arrays["scale"])
        mm_per_unit = stated_mm_per_unit or units.guess_mm_per_unit(width)
        width_mm = width * mm_per_unit if mm_per_unit else math.nan
        drawn_width = width_mm if mm_per_unit else 1.0

        u, _, vh = np.linalg.svd(arrays["rotation"])  # exactly a rotation again, after float32
        rotation = u @ vh
        origin = self.centred.centre - width * arrays["translation"] @ rotation
        face_from_scan = np.eye(4)
        face_from_scan[:3] = drawn_width / width * np.column_stack([rotation, -rotation @ origin])

        names, points, spread = (
            bundle.landmark_names,
            origin + width * arrays["points"] @ rotation,
            arrays["spread"],
        )
        states = {name: _state(name, arrays["on_scan"][k], spread[k]) for k, name in enumerate(names)}
        placed = {name: k for k, name in enumerate(names) if states[name] != "absent"}
        radii = {
            name: _finite(bundle.facts.calibration.get(name, 1) * width_mm * spread[k]) for name, k in placed.items()
        }
        measures, intervals = self._measures(bundle, set(placed), width_mm)
        severity = measures.pop("severity")
        grid = arrays["grid"] * np.array([width_mm, 1, width_mm**-2, 1])[:, None, None]

        if not all(np.isfinite(arrays[name]).all() for name in ("points", "registered", "translation")):
            raise ValueError("its geometry gave numbers that are not finite")
        concerns = checks.concerns(self.quality) + checks.size_concerns(width, mm_per_unit, stated_mm_per_unit is None)
        if severity is None:
            concerns.append("the nose and lip could not be measured")
        cleft_type, cleft_side = checks.cleft_finding(self.quality["cleft_right"], self.quality["cleft_left"])
        repairs = {
            "share_turned_outward": round(float(arrays["turned"]), 3),
            "scaled_to_mm_by": mm_per_unit != 1 and mm_per_unit,
        }
        return Result(
            status="review" if concerns else "ok",
            reason="; ".join(concerns),
            model_version=bundle.version,
            measures=measures,
            intervals=intervals,
            mm_per_unit=mm_per_unit,
            landmarks=dict.fromkeys(names) | {name: points[k] for name, k in placed.items()},
            uncertainty_mm=dict.fromkeys(names) | radii,
            states=states,
            plane=Plane(rotation[0], float(rotation[0] @ origin)),
            grid=dict(zip(("rd_mm", "ad_deg", "cd_per_mm2", "ed"), grid, strict=True)),
            cleft_type=cleft_type,
            cleft_side=cleft_side,
            severity=severity,
            severity_source=None if severity is None else bundle.facts.severity_source,
            face_from_scan=face_from_scan,
            surfaces=Surfaces(
                Mesh(self.crop.vertices * drawn_width, self.crop.faces),
                Mesh(arrays["registered"] * drawn_width, template_faces),
                arrays["on_surface"] > 0,
                arrays["asymmetry"] * drawn_width,
                drawn_width,
            ),
            quality=self.quality,
            repairs=scan.repairs | {name: value for name, value in repairs.items() if value},
            space=scan.space,
        )


def results_of(
    scans: list[Centred], found: Found, analysis: Analysis, bundle: Bundle, mm_per_unit: float | None
) -> list[Result]:
    landmarks, to_face = analysis.reported, analysis.face_from_unit
    pose = to_face @ landmarks.unit_from_scan
    tensors = {
        "rotation": pose.rotation,
        "scale": pose.scale,
        "translation": pose.translation,
        "points": to_face(landmarks.points),
        "spread": landmarks.spread,
        "on_scan": landmarks.on_scan,
        "grid": analysis.grid,
        "registered": to_face(analysis.registration.vertices),
        "on_surface": analysis.registration.on_surface,
        "asymmetry": analysis.asymmetry_map,
        "turned": analysis.crop.turned_share,
    }
    arrays = {name: _host(values) for name, values in tensors.items()}
    measures, spreads, quality = map(
        _rows, (analysis.measures, analysis.spreads, checks.quality(found, analysis, bundle.template))
    )
    crops = [
        Mesh(_host(vertices), faces.cpu().numpy()) for vertices, faces in to_face.move(analysis.crop.meshes).unpack()
    ]
    template_faces = bundle.template.faces.cpu().numpy()
    return [
        _Findings(
            scan,
            {name: values[b] for name, values in arrays.items()},
            measures[b],
            spreads[b],
            quality[b],
            crops[b],
        ).result(bundle, template_faces, mm_per_unit)
        for b, scan in enumerate(scans)
    ]
