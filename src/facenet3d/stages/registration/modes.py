"""The coarse fit: the template's modes, to landmarks and surface."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.closest import Surface, dot
from facenet3d.geometry.mesh import vertex_normals
from facenet3d.models.template import Template
from facenet3d.stages.registration.matching import match, solve_damped

_EVERY = 6
#: For each round, on the unit face: how far a match may be off.
_TOLERANCES = (0.08, 0.05, 0.035, 0.025, 0.02)
# Neighbouring matches share their errors, so each counts as if it were this much less sure.
_CORRELATION = 0.9
# How far a point of the modes may miss its landmark, beyond the landmark's own error.
_POINT_SLACK = 0.005


@dataclass(frozen=True)
class ModeFit:
    vertices: Float[Tensor, "B T 3"]
    points: Float[Tensor, "B K 3"]


def shared_normals(vertices: Float[Tensor, "B T 3"], faces: Tensor) -> Float[Tensor, "B T 3"]:
    return vertex_normals(vertices.transpose(0, 1), faces).transpose(0, 1)


def fit_modes(
    template: Template,
    surface: Surface,
    points: Float[Tensor, "B K 3"],
    spread: Float[Tensor, "B K"],
    count: int | None = None,
) -> ModeFit:
    """The most probable weights of the first `count` modes under a normal prior, by iterated closest points."""
    template = replace(template, modes=template.modes[:count], point_modes=template.point_modes[:count])
    point_weight = 1 / (_POINT_SLACK**2 + spread.square() / 3)
    weighted = (template.point_modes * point_weight[:, None, :, None]).flatten(2)
    point_system = weighted @ template.point_modes.flatten(1).T
    point_target = (weighted @ (points - template.points).flatten(1)[..., None])[..., 0]
    weights = solve_damped(point_system, 1, point_target)

    def shape() -> Tensor:
        return template.vertices + torch.tensordot(weights, template.modes, 1)

    mean, modes = template.vertices[::_EVERY], template.modes[:, ::_EVERY].permute(1, 2, 0).contiguous()
    normals = shared_normals(shape(), template.faces)[:, ::_EVERY]
    for tolerance in _TOLERANCES:
        matches = match(surface, mean + torch.einsum("ncm,bm->bnc", modes, weights), normals)
        rows = torch.einsum("bnc,ncm->bnm", matches.normals, modes)
        weighted = rows.mT * (matches.weights(tolerance) / (_CORRELATION * tolerance) ** 2)[:, None]
        target = (weighted @ dot(matches.points - mean, matches.normals)[..., None])[..., 0]
        weights = solve_damped(point_system + weighted @ rows, 1, point_target + target)
    return ModeFit(shape(), template.points + torch.tensordot(weights, template.point_modes, 1))
