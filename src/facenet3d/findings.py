"""From the stages' batched tensors on the unit face to one `Result` for each scan, in the user's terms."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from facenet3d import anatomy, checks, units
from facenet3d.extraction.finding import Found
from facenet3d.formats.scans import Scan
from facenet3d.measures import nose
from facenet3d.models.bundle import Bundle
from facenet3d.result import Mesh, Plane, Result, Surfaces
from facenet3d.stages import Analysis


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
        return torch.from_numpy(
            ((self.scan.vertices - self.centre) / self.radius).clip(-1e6, 1e6).astype(np.float32)
        )


def _host(values: Tensor) -> np.ndarray:
    return values.cpu().double().numpy()


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _state(name: str, on_scan: float, spread: float) -> str:
    if on_scan > 0.5:
        return "measured"
    return "absent" if name in ("t_r", "t_l") or spread > checks.ABSENT_SPREAD else "inferred"


def results_of(
    scans: list[Centred], found: Found, analysis: Analysis, bundle: Bundle, stated_mm_per_unit: float | None
) -> list[Result]:
    landmarks, asymmetry, to_face = analysis.landmarks, analysis.asymmetry, analysis.face_from_unit
    in_face = to_face(landmarks.points)
    pose = to_face @ landmarks.unit_from_scan
    tensors = {
        "rotation": pose.rotation,
        "scale": pose.scale,
        "translation": pose.translation,
        "points": in_face,
        "spread": landmarks.spread,
        "on_scan": landmarks.on_scan,
        "cleft": landmarks.cleft,
        "lengths": torch.stack([asymmetry.pd, asymmetry.rd, nose.tip_deviation(in_face)], 1),
        "angles": torch.stack([asymmetry.ad_deg, nose.alpha_deg(in_face), nose.beta_deg(in_face)], 1),
        "grid": asymmetry.grid,
        "severity": analysis.severity,
        "registered": to_face(analysis.registration.vertices),
        "on_surface": analysis.registration.on_surface,
        "asymmetry": analysis.asymmetry_map,
        "turned": analysis.crop.turned_share,
    }
    arrays = {name: _host(values) for name, values in tensors.items()}
    figures = {
        name: _host(values) for name, values in checks.quality(found, analysis, bundle.template).items()
    }
    crops, template_faces = to_face.move(analysis.crop.meshes).unpack(), bundle.template.faces.cpu().numpy()
    return [
        _result(
            scan,
            {name: values[b] for name, values in arrays.items()},
            {name: float(values[b]) for name, values in figures.items()},
            Mesh(_host(crops[b][0]), crops[b][1].cpu().numpy()),
            template_faces,
            bundle,
            stated_mm_per_unit,
        )
        for b, scan in enumerate(scans)
    ]


def _result(
    centred: Centred,
    values: dict[str, np.ndarray],
    quality: dict[str, float],
    crop: Mesh,
    template_faces: np.ndarray,
    bundle: Bundle,
    stated_mm_per_unit: float | None,
) -> Result:
    width = centred.radius / float(values["scale"])
    mm_per_unit = stated_mm_per_unit or units.guess_mm_per_unit(width)
    width_mm = width * mm_per_unit if mm_per_unit else math.nan
    drawn_width = width_mm if mm_per_unit else 1.0

    u, _, vh = np.linalg.svd(values["rotation"])  # exactly a rotation again, after float32
    rotation = u @ vh
    origin = centred.centre - width * values["translation"] @ rotation
    face_from_scan = np.eye(4)
    face_from_scan[:3] = drawn_width / width * np.column_stack([rotation, -rotation @ origin])

    names = anatomy.LANDMARKS
    states = {name: _state(name, values["on_scan"][k], values["spread"][k]) for k, name in enumerate(names)}
    placed = {name: k for k, name in enumerate(names) if states[name] != "absent"}
    points, radii = (
        origin + width * values["points"] @ rotation,
        bundle.uncertainty_factor * width_mm * values["spread"],
    )

    (pd, rd, dp), (ad, alpha, beta) = values["lengths"] * width_mm, values["angles"]
    measures = {"pd_mm": pd, "rd_mm": rd, "ad_deg": ad, "alpha_deg": alpha, "dp_mm": dp, "beta_deg": beta}
    for measure, needed in {"alpha_deg": "prn sn ac_r ac_l", "dp_mm": "prn", "beta_deg": "n prn sn"}.items():
        if not placed.keys() >= set(needed.split()):
            measures[measure] = math.nan
    grid = values["grid"] * np.array([width_mm, 1, width_mm**-2, 1])[:, None, None]

    concerns = checks.concerns(quality) + checks.size_concerns(width, mm_per_unit, stated_mm_per_unit is None)
    severity = (
        _finite(float(values["severity"]))
        if np.isfinite([measures["alpha_deg"], measures["beta_deg"]]).all()
        else None
    )
    if severity is None:
        concerns.append("the nose and lip could not be measured")
    cleft_type, cleft_side = checks.cleft_finding(*values["cleft"])
    repairs = {
        "share_turned_outward": round(float(values["turned"]), 3),
        "scaled_to_mm_by": (mm_per_unit or 1) != 1 and mm_per_unit,
    }
    return Result(
        status="review" if concerns else "ok",
        reason="; ".join(concerns),
        model_version=bundle.version,
        mm_per_unit=mm_per_unit,
        landmarks=dict.fromkeys(names) | {name: points[k] for name, k in placed.items()},
        uncertainty_mm=dict.fromkeys(names) | {name: _finite(radii[k]) for name, k in placed.items()},
        states=states,
        plane=Plane(rotation[0], float(rotation[0] @ origin)),
        measures={name: _finite(value) for name, value in measures.items()},
        grid=dict(zip(("rd_mm", "ad_deg", "cd_per_mm2", "ed"), grid, strict=True)),
        cleft_type=cleft_type,
        cleft_side=cleft_side,
        severity=severity,
        severity_source=None if severity is None else bundle.severity_source,
        face_from_scan=face_from_scan,
        surfaces=Surfaces(
            Mesh(crop.vertices * drawn_width, crop.faces),
            Mesh(values["registered"] * drawn_width, template_faces),
            values["on_surface"] > 0,
            values["asymmetry"] * drawn_width,
            drawn_width,
        ),
        quality=quality | {"cleft_right": float(values["cleft"][0]), "cleft_left": float(values["cleft"][1])},
        repairs=centred.scan.repairs | {name: value for name, value in repairs.items() if value},
        space=centred.scan.space,
    )
