"""Heads from birth to old age, with expressions, in the face frame.

Every vertex has a *canonical* position: its place on the neutral adult, in mm from the nose tip.
Clefts, hair and parts are laid out there, so that they fit any head.
"""

from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.random import Generator
from safetensors.torch import load
from scipy import sparse
from torch import Tensor

from facenet3d.core.anatomy import Part
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.filters import smoothstep
from facenet3d.geometry.mesh import MeshBatch, area_vectors, sum_by, take
from facenet3d.geometry.transforms import mirror, procrustes
from facenet3d.simulation.noise import bump, normal, smooth_field, vector
from facenet3d.simulation.refinement import refine

#: The ages at which the basis holds shapes, and the position of the neutral adult among them.
AGES_YEARS = (0.0, 1.0, 6.0, 25.0, 80.0)
ADULT = 3

#: For each mood, the largest weight of each facial action.
MOODS: dict[str, dict[str, float]] = {
    "calm": {"jawOpen": 0.08, "mouthSmile": 0.15, "mouthPress": 0.3, "eyeSquint": 0.4, "eyeWide": 0.3},
    "asleep": {"jawOpen": 0.12, "mouthFrown": 0.2, "browDown": 0.2},
    "smile": {
        "mouthSmile": 1.1,
        "mouthUpperUp": 0.5,
        "mouthLowerDown": 0.4,
        "jawOpen": 0.15,
        "eyeSquint": 0.8,
    },
    "pout": {
        "mouthPucker": 0.5,
        "mouthFunnel": 0.3,
        "cheekPuff": 0.4,
        "browInnerUp": 0.6,
        "mouthRollLower": 0.4,
    },
    "cry": {"jawOpen": 0.5, "mouthStretch": 0.7, "mouthFrown": 0.5, "noseSneer": 0.5, "browDown": 0.7},
}
EXPRESSIONS = ("eyeBlink", *sorted({action for mood in MOODS.values() for action in mood}))

# Smooth warps beyond the shape targets: wavelength, symmetric and asymmetric amplitude, in canonical mm.
_WARPS_MM = ((170.0, 1.8, 0.55), (65.0, 0.7, 0.22), (25.0, 0.22, 0.08))


def face_outline(canonical: Float[Tensor, "... 3"]) -> Float[Tensor, "..."]:
    """Below 1 on the face: from the hairline to under the chin, and back to just before the ears."""
    _, y, z = canonical.unbind(-1)
    height = torch.where(y > 15, (y - 15) / 88, (15 - y) / 99)
    return height.abs() ** 2.6 + (z.clamp_max(0) / -96) ** 2.6


def _longest_edge_mm(canonical: Tensor) -> Tensor:
    lip = bump(canonical.abs(), vector([7, 17, 14]), vector([7, 15, 9])) * (canonical[:, 1] < 0)
    return torch.where(lip > 0.5, 1.2, torch.where(face_outline(canonical) < 1, 3.6, 9.0))


@dataclass(frozen=True)
class Attachment:
    """Points that move with a mesh: three vertices and their weights for each."""

    corners: Int[Tensor, "N 3"]
    weights: Float[Tensor, "N 3"]

    @classmethod
    def nearest(cls, points: Tensor, vertices: Tensor, faces: Tensor) -> "Attachment":
        found = Surface(MeshBatch.pack([vertices], [faces]), 300_000).closest(points[None], 12)
        return cls(faces[found.faces[0]], found.barycentric[0])

    def on(self, values: Float[Tensor, "V C"]) -> Float[Tensor, "N C"]:
        return (take(values, self.corners) * self.weights[..., None]).sum(1)


@dataclass(frozen=True)
class HeadModel:
    """A coarse linear shape model, and a fine mesh that follows it."""

    shapes: Float[Tensor, "age kind U 3"]
    identity: Float[Tensor, "M U 3"]
    identity_sd: tuple[float, ...]  # at each of AGES_YEARS
    expressions: Float[Tensor, "X U 3"]
    face_area: Float[Tensor, " U"]
    refinement: sparse.csr_array
    faces: Int[Tensor, "F 3"]
    canonical: Float[Tensor, "V 3"]
    parts: Int[Tensor, " V"]
    jaw: Float[Tensor, " V"]  # 1 where a vertex moves with the lower jaw
    points: Attachment
    template: Attachment | None = None

    @classmethod
    def refined(
        cls, basis: dict[str, Tensor], identity_sd: tuple[float, ...], canonical: Tensor, ear: Tensor
    ) -> "HeadModel":
        coarse_faces = basis["faces"].long()
        refinement, faces = refine(canonical, coarse_faces, _longest_edge_mm)
        areas = area_vectors(canonical[coarse_faces]).norm(dim=1).repeat_interleave(3)
        face_area = sum_by(areas, coarse_faces.flatten(), len(canonical)) * (face_outline(canonical) < 1)
        expressions = basis["expressions"].float()
        opening = expressions[EXPRESSIONS.index("jawOpen")].norm(dim=1)
        canonical, ear, opening = (vector(refinement @ x.float().numpy()) for x in (canonical, ear, opening))

        _, y, z = canonical.unbind(1)
        parts = torch.where(y < -75 - 0.75 * (z + 50), Part.NECK, Part.SCALP)
        parts = torch.where(ear > 0.5, Part.EAR, torch.where(face_outline(canonical) < 1, Part.FACE, parts))
        jaw = smoothstep(opening / opening.max(), 0.15, 0.55)
        points = Attachment.nearest(basis["points"], canonical, faces)
        shapes, identity = basis["shapes"].float(), basis["identity"].float()
        return cls(
            shapes,
            identity,
            identity_sd,
            expressions,
            face_area,
            refinement,
            faces,
            canonical,
            parts,
            jaw,
            points,
        )

    @classmethod
    def from_basis(cls, basis: dict[str, Tensor]) -> "HeadModel":
        return cls.refined(basis, (0.08, 0.1, 0.14, 0.17, 0.17), basis["neutral"], basis["ear"])

    def fine(self, coarse: Float[Tensor, "U 3"]) -> Float[Tensor, "V 3"]:
        return vector(self.refinement @ coarse.numpy())

    def mean_shapes(self, age_years: float) -> Float[Tensor, "kind U 3"]:
        place = float(np.interp(age_years, AGES_YEARS, range(len(AGES_YEARS))))
        lower = min(int(place), len(AGES_YEARS) - 2)
        return self.shapes[lower].lerp(self.shapes[lower + 1], place - lower)

    def sample(self, rng: Generator, age_years: float, mood: str) -> tuple[Float[Tensor, "V 3"], float]:
        """The fine vertices of a random head, and its size as a share of the neutral adult's."""
        shapes = self.mean_shapes(age_years)
        kinds = shapes[:6]
        head = torch.tensordot(vector(rng.dirichlet([0.4] * len(kinds))), kinds, 1)
        if len(shapes) > 6:
            head = head + rng.uniform(-0.4, 0.6) * (shapes[6] - shapes[7])
        mean = kinds.mean(0)
        size = float(procrustes(self.shapes[ADULT, :6].mean(0), mean, self.face_area).scale)

        spread = float(np.interp(age_years, AGES_YEARS, self.identity_sd))
        head = head + torch.tensordot(normal(rng, len(self.identity)) * spread, self.identity, 1)
        for wavelength, symmetric, asymmetric in _WARPS_MM:
            field = smooth_field(rng, torch.stack([mean, mirror(mean)]), wavelength * size, 6)
            even, odd = field[0, :, :3] + mirror(field[1, :, :3]), field[0, :, 3:] - mirror(field[1, :, 3:])
            head = head + size * (symmetric * even + asymmetric * odd) / 2**0.5
        # The true plane is that of the symmetric face which this one fits best.
        fit = procrustes(head, mean, self.face_area)
        head = fit(head) / fit.scale

        limits = MOODS[mood]
        strength = rng.uniform(0.4, 1)
        weights = vector([limits.get(name, 0) * strength * rng.uniform(0.2, 1) ** 0.7 for name in EXPRESSIONS])
        if mood == "calm":
            weights *= vector(rng.random(len(weights)) < 0.4)
        closed = mood == "asleep" or (mood == "cry" and rng.random() < 0.6)
        weights[0] = rng.uniform(0.85, 1) if closed else rng.uniform(0, 0.3)
        lopsided = 1 + rng.normal(0, 0.08) * (mean[:, :1] / (20 * size)).tanh()
        head = head + torch.tensordot(weights * size * (0.9 if size < 0.8 else 1), self.expressions, 1) * lopsided
        growth = rng.normal(1, 0.035)
        return self.fine(head * growth * vector(rng.normal([1, 1.015, 1], 0.025))), size * growth


@cache
def shipped_basis() -> dict[str, Tensor]:
    return load((files("facenet3d.checkpoints") / "heads.safetensors").read_bytes())


@cache
def shipped_heads() -> HeadModel:
    """The heads of the `anny` package, which carry the template's vertices."""
    basis = shipped_basis()
    template = Attachment(basis["template_corners"].long(), basis["template_weights"])
    return replace(HeadModel.from_basis(basis), template=template)
