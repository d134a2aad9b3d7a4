"""Cleft lip, laid out in canonical coordinates.

A cleft has one latent severity from 0 to 1. Each feature follows it, times a random factor of its own, so
that no single measure gives it away. Lengths are canonical mm; an infant's are about two thirds of them.
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy.random import Generator
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.filters import smoothstep
from facenet3d.geometry.warps import gaussian_weights
from facenet3d.simulation.heads import HeadModel
from facenet3d.simulation.noise import bump, log_uniform, vector

#: From this severity on, a cleft runs through the whole lip into the nostril floor.
COMPLETE = 0.55
#: The share of the nose's deformity that is left after repair.
_LEFT_AFTER_REPAIR = 0.38
_FEATURE_SPREAD = 0.2
_NOSE_FIELD_SIGMA_MM = 10.0
_COLUMELLA_LEAN_MM = 4.2

# A left cleft of severity 1: how far each place moves. Places are landmarks or canonical positions.
_NOSE_SHIFTS_MM: list[tuple[str | tuple[float, float, float], tuple[float, float, float]]] = [
    ("se", (0, 0, 0)),
    ((0, 18, -8), (-2.6, 0, -0.5)),  # dorsum
    ("prn", (-4.9, -0.6, -1.2)),
    ("sn", (-6.5, 0.4, 0.6)),
    ("ls", (-8.0, 3.2, 1.2)),
    ("sto", (-8.0, 3.2, 1.0)),
    ("sbal_r", (-5.5, 0.3, 0.4)),
    ("ac_r", (-4.0, 0.3, 0.2)),
    ((-9, -2, -7), (-4.4, 0.4, 0)),  # the other nostril's dome
    ((9, -2, -7), (-2.0, -2.6, -7.0)),  # the slumped dome
    ("sbal_l", (-0.3, -1.2, -3.4)),
    ("ac_l", (1.0, -1.4, -3.4)),
    ("ch_r", (-0.6, 0, 0)),
    ("ch_l", (-0.6, 0.3, -0.3)),
]


@dataclass(frozen=True)
class Form:
    """How one child's cleft differs from the usual one of its severity. All but the last two are factors."""

    parting: float = 1.0  # of the lip's segments
    lift: float = 1.0
    jut: float = 1.0
    swing: float = 1.0  # of the nose, sideways
    slump: float = 1.0
    lean: float = 1.0
    #: The half width of the lip that never formed, at severity 1.
    missing_mm: float = 0.0
    #: 2 is a rounded groove; more has steeper walls and a flat floor.
    steepness: float = 2.0

    @classmethod
    def draw(cls, rng: Generator) -> "Form":
        parting = rng.random() ** 1.5
        return cls(
            1.2 * parting,
            rng.uniform(0, 1.1),
            rng.uniform(0.1, 1.1),
            rng.uniform(0.85, 1.3),
            rng.uniform(0.7, 1.2),
            rng.uniform(0, 1.2),
            (1 - parting) * rng.uniform(1.5, 4.5),
            log_uniform(rng, 2, 10),
        )


@dataclass(frozen=True)
class Cleft:
    """The latent severity on each side; 0 is no cleft."""

    right: float = 0.0
    left: float = 0.0
    repaired: bool = False
    form: Form = Form()

    @property
    def type(self) -> str:
        return ("none", "unilateral", "bilateral")[int(self.right > 0) + int(self.left > 0)]

    @property
    def side(self) -> str | None:
        return ("left" if self.left else "right") if self.type == "unilateral" else None

    @property
    def visible(self) -> tuple[float, float]:
        """Right and left severity as the face shows them now."""
        share = _LEFT_AFTER_REPAIR if self.repaired else 1.0
        return self.right * share, self.left * share

    @property
    def severity(self) -> float:
        """The true order of faces: the worse side, and a part of the other."""
        return max(self.visible) + 0.3 * min(self.visible)


@dataclass(frozen=True)
class Deformation:
    shift: Float[Tensor, "V 3"]  # in canonical mm
    floor: Float[Tensor, " V"]  # from 0 at a cleft's margin to 1 at its bottom
    lateral_peaks: dict[str, int]  # the vertex of each `cpl` that a gap parts from its `cph`


def _factor(rng: Generator) -> float:
    return float(np.exp(rng.normal(0, _FEATURE_SPREAD)))


def _nose_shift(rng: Generator, canonical: Tensor, points: Tensor, severity: float, form: Form) -> Float[Tensor, "V 3"]:
    places = [points[anatomy.index(at)] if isinstance(at, str) else vector(at) for at, _ in _NOSE_SHIFTS_MM]
    shifts = vector([shift for _, shift in _NOSE_SHIFTS_MM]) * vector([_factor(rng) for _ in range(3)])
    shifts *= vector([form.swing, form.slump, form.slump])
    weights = gaussian_weights(canonical, torch.stack(places), _NOSE_FIELD_SIGMA_MM * rng.uniform(0.9, 1.3), 0.02)
    wobble = sum(bump(canonical, places[i], 9.0)[:, None] * vector(rng.normal(0, 0.9, 3)) for i in (2, 3, 9, 10))
    # The columella leans: its base goes with the lip, farther than its top.
    sn, top = points[anatomy.indices("sn c")]
    base = smoothstep((canonical - top) @ (sn - top) / (sn - top).square().sum(), 0, 1)
    lean = base * bump(canonical, sn, vector([5, 7, 9])) * _COLUMELLA_LEAN_MM * _factor(rng) * form.lean
    return (weights @ shifts + wobble - lean[:, None] * vector([1, 0, 0])) * severity


def _lip_shift(
    rng: Generator, canonical: Tensor, points: Tensor, severity: float, repaired: bool, form: Form
) -> tuple[Float[Tensor, "V 3"], Float[Tensor, " V"], int]:
    """The parting of the lip, how far each vertex is from margin (0) to floor (1), and the lateral peak."""
    x, y, z = canonical.unbind(1)
    sto, sill, peak = (points[anatomy.index(name)] for name in ("sto", "sbal_l", "cph_l"))
    height = (y - sto[1]) / (sill[1] - sto[1])
    below_dome = smoothstep(y - sill[1] + 0.55 * (z - sill[2]).clamp_min(0), 10, 5)

    if repaired:
        reach, half_gap, lift = 2.0, 0.0, rng.uniform(0.0, 2.6) * (0.5 + severity)
        depth, rounding = log_uniform(rng, 1.0, 5.0), rng.uniform(0.9, 2.8)
    else:
        reach = 2.0 if severity >= COMPLETE else 0.25 + 0.8 * severity / COMPLETE * _factor(rng)
        half_gap = (0.3 + 5.2 * severity) * _factor(rng) * form.parting
        lift = (2.0 + 4.0 * severity) * _factor(rng) * form.lift
        depth, rounding = (3.0 + 13 * severity) * _factor(rng), rng.uniform(1.1, 1.8)
    margin = rng.uniform(-1.5, 3.0) if repaired else 1.5 * rounding + rng.uniform(0, 0.8)
    missing = 0 if repaired else form.missing_mm * severity
    margin += missing - 0.9 * rounding * (1 - 2 / form.steepness) * (not repaired)
    across = x - peak[0] - margin - rng.normal(0, 0.7) * (height - 0.5)
    # Above the apex of an incomplete cleft a shallow furrow runs on to the nostril.
    parted = smoothstep(height, reach + 0.15, reach - 0.35) * below_dome
    half_width = rounding * (2 / form.steepness) ** 0.3 + missing * smoothstep(height, 1.6, 0)
    floor = (-0.5 * (across.abs() / half_width) ** (2 if repaired else form.steepness)).clamp_min(-20).exp()
    near = (-across.abs() / 6).exp()
    # The gap widens toward the mouth, and it is mostly the lateral segment that draws back.
    flare = (0.45 + 0.9 * smoothstep(height, 0.8, 0)) * torch.where(across > 0, 1.0, 0.3)
    shift = torch.stack(
        [
            (across / 0.7).tanh() * half_gap * flare * (-across.abs() / (3 + 2 * half_gap)).exp() * parted,
            lift * near * smoothstep(height, 0.9, 0) * below_dome,
            -floor * (depth * parted + rng.uniform(0.4, 1.4) * below_dome) - 0.08 * depth * near * parted,
        ],
        1,
    )
    lateral_peak = (canonical - peak - vector([2 * margin, -0.5, -1.5])).norm(dim=1).argmin()
    return shift, floor * parted * (not repaired), int(lateral_peak)


def _premaxilla_shift(rng: Generator, canonical: Tensor, points: Tensor, severity: float, form: Form) -> Tensor:
    """In a bilateral cleft the prolabium juts out, the columella is short and the nose is flat and wide."""
    prolabium = points[anatomy.indices("sn sto")].mean(0)
    between = smoothstep(canonical[:, 0].abs(), 10, 5) * bump(canonical, prolabium, vector([99, 13, 14]))
    jut = vector([rng.normal(0, 1.2), -1.5, 9.0 * _factor(rng) ** 2 * form.jut])
    tip = bump(canonical, points[anatomy.index("prn")], 9.0)
    return severity * (between[:, None] * jut + tip[:, None] * vector([0, -0.5, -1.5]))


def cleft_deformation(rng: Generator, model: HeadModel, cleft: Cleft) -> Deformation:
    peaks = {}
    shift, floor = torch.zeros_like(model.canonical), torch.zeros_like(model.jaw)
    zone = ((model.canonical - vector([0, -5, -15])).norm(dim=1) < 60).nonzero()[:, 0]
    canonical, points = model.canonical[zone], model.points.on(model.canonical)
    upper = (1 - model.jaw[zone]) * smoothstep(canonical[:, 1] - points[anatomy.index("sto"), 1], -9, -4)
    for sign, severity, visible in zip((-1, 1), (cleft.right, cleft.left), cleft.visible, strict=True):
        if severity > 0:
            flip = vector([sign, 1, 1])
            lip, on_floor, peak = _lip_shift(rng, canonical * flip, points, severity, cleft.repaired, cleft.form)
            share = 0.7 if cleft.type == "bilateral" else 1
            nose = _nose_shift(rng, canonical * flip, points, visible * share, cleft.form)
            shift[zone] += (lip + nose) * flip * upper[:, None]
            floor[zone] += on_floor * upper
            if not cleft.repaired:
                peaks["cpl_l" if sign > 0 else "cpl_r"] = int(zone[peak])
    if cleft.type == "bilateral":
        shift[zone] += _premaxilla_shift(rng, canonical, points, min(cleft.visible), cleft.form) * upper[:, None]
    return Deformation(shift, floor, peaks)


def deviation_shift(rng: Generator, model: HeadModel, sideways_mm: float) -> Float[Tensor, "V 3"]:
    """A nose pushed aside without regard to any cleft, in canonical mm."""
    centre = vector([0, rng.uniform(-10, 4), rng.uniform(-8, 0)])
    push = bump(model.canonical, centre, rng.uniform(8, 20) * vector(rng.uniform(0.85, 1.2, 3)))
    return push[:, None] * vector([1, *rng.normal(0, 0.15, 2)]) * sideways_mm
