"""Template registration after Allen, Curless and Popović 2003 (thesis §4.2.2).

Every vertex v has an affine map A. Preconditioned gradient descent with momentum minimises eq. 4.5,

    E = Σ w (n · (A v - p))²  +  stiffness Σ |A - A'|²  +  Σ m |A v - marker|²,

over vertices with their closest scan points p, over edges, and over the vertices at the landmarks.
The stiffness falls from level to level. It starts from the fit of the template's modes.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, pad

from facenet3d import anatomy
from facenet3d.geometry.closest import Surface, dot
from facenet3d.geometry.mesh import area_vectors, gather_rows
from facenet3d.geometry.warps import gaussian_weights
from facenet3d.models.template import Template
from facenet3d.registration.matching import match
from facenet3d.registration.modes import fit_modes, shared_normals

# Lengths are on the unit face.
_WARP_SIGMA = 0.12
_MARKER_WEIGHT = 0.5
_MOMENTUM, _STEP = 0.8, 0.9
_ON_SURFACE = 0.012
_UNFOLDING_ROUNDS, _FOLDED_COSINE = 5, 0.5
# Strangeness counts about this far from the nose: beyond are hair and beard, which no mode makes.
_MID_FACE = 0.3


@dataclass(frozen=True)
class Level:
    stiffness: float
    tolerance: float  # how far a match may be off
    steps: int


@dataclass(frozen=True)
class Registration:
    vertices: Float[Tensor, "B T 3"]
    normals: Float[Tensor, "B T 3"]
    on_surface: Bool[Tensor, "B T"]
    scan_points: Float[Tensor, "B T 3"]  # each vertex's closest
    #: How far the middle of the face is from the nearest face that the modes can make, on average where it covers it.
    strangeness: Float[Tensor, " B"]
    points: Float[Tensor, "B K 3"]  # the template's landmarks, carried along


class _NeighbourMean:
    """The mean over each vertex's neighbours, for values (B, T, C)."""

    def __init__(self, template: Template) -> None:
        start, end = torch.cat([template.edges, template.edges.flip(1)]).T
        self.neighbours = end[start.argsort(stable=True)]
        self.degree = torch.zeros_like(template.vertices[:, 0]).index_add_(0, start, torch.ones_like(start).float())
        self.offsets = (self.degree.cumsum(0) - self.degree).long()

    def __call__(self, values: Tensor) -> Tensor:
        means = embedding_bag(self.neighbours, values.transpose(0, 1).flatten(1), self.offsets, mode="mean")
        return means.unflatten(1, (len(values), -1)).transpose(0, 1)


def face_agreement(vertices: Float[Tensor, "B T 3"], faces: Tensor, normals: Tensor) -> Float[Tensor, "B F"]:
    """The cosine between each triangle's normal and the mean of `normals` at its corners."""
    corners = faces.expand(len(vertices), -1, -1)
    own = normalize(area_vectors(gather_rows(vertices, corners)), dim=-1)
    return dot(own, normalize(gather_rows(normals, corners).sum(2), dim=-1))


def _unfold(vertices: Tensor, template: Template, mean: _NeighbourMean) -> Tensor:
    """Smooths the mesh wherever a triangle faces against its surroundings, and nowhere else."""
    for _ in range(_UNFOLDING_ROUNDS):
        surroundings = mean(mean(shared_normals(vertices, template.faces)))
        folded = (face_agreement(vertices, template.faces, surroundings) < _FOLDED_COSINE).float()
        touched = torch.zeros_like(vertices[..., 0])
        for corner in template.faces.T:
            touched.index_add_(1, corner, folded)
        loose = (3 * mean(touched[..., None])).clamp_max(0.7)
        for _ in range(3):
            vertices = vertices.lerp(mean(vertices), loose)
    return vertices


def register(
    template: Template,
    surface: Surface,
    points: Float[Tensor, "B K 3"],
    spread: Float[Tensor, "B K"],
    levels: tuple[Level, ...],
) -> Registration:
    fit = fit_modes(template, surface, points, spread)
    # The modes understate an unusual nose or lip. A smooth warp takes out what is left at the sure landmarks.
    sure = 1 / (1 + (spread / 0.03).square().square())
    miss = (points - fit.points) * sure[..., None]
    rest = fit.vertices + gaussian_weights(fit.vertices, fit.points, _WARP_SIGMA, 0.1) @ miss

    gap, marked = torch.cdist(points.double(), rest.double()).min(2)
    marker = torch.zeros_like(rest[..., 0]).scatter_add_(1, marked, _MARKER_WEIGHT * sure * (gap < 0.03))[..., None]
    mean = _NeighbourMean(template)
    # An affine map is the identity plus a 4 by 3 matrix, kept flat: column 3 i + j takes coordinate i to j.
    homogeneous = pad(rest, (0, 1), value=1.0).repeat_interleave(3, -1)
    length = dot(rest, rest)[..., None] + 1
    spread_out = torch.eye(3, device=rest.device).repeat(1, 4)

    def shift(affine: Tensor) -> Tensor:
        return (affine * homogeneous) @ spread_out.T

    affine, vertices, first = torch.zeros_like(homogeneous), rest, None
    for level in levels:
        matches = match(surface, vertices, shared_normals(vertices, template.faces))
        first = first or matches
        weight = matches.weights(level.tolerance)[..., None]
        stiffness = level.stiffness * mean.degree[:, None]
        # The preconditioner is the Hessian's 4 by 4 block at each vertex, inverted by Sherman-Morrison.
        damping = (weight + marker) / (stiffness + (weight + marker) * length)
        wanted, velocity = matches.points - rest, torch.zeros_like(affine)
        for _ in range(level.steps):
            moved = shift(affine)
            pull = weight * dot(moved - wanted, matches.normals)[..., None] * matches.normals + marker * moved
            gradient = affine - mean(affine) + (pull / stiffness) @ spread_out * homogeneous
            gradient = gradient - (damping * shift(gradient)) @ spread_out * homogeneous
            velocity = _MOMENTUM * velocity - _STEP * gradient
            affine = affine + velocity
        vertices = rest + shift(affine)

    assert first is not None
    vertices = _unfold(vertices, template, mean)
    normals = shared_normals(vertices, template.faces)
    last = match(surface, vertices, normals, 2)
    on_surface = last.covered & (last.height.abs() < _ON_SURFACE)
    from_nose = template.vertices - template.vertices.new_tensor(anatomy.UNIT_NOSE_TIP)
    area = first.covered * template.vertex_area * (dot(from_nose, from_nose) / (-2 * _MID_FACE**2)).exp()
    strangeness = (area * first.height.abs().clamp_max(0.05)).sum(1) / area.sum(1).clamp_min(1e-9)
    carried = fit.points + gather_rows(vertices - fit.vertices, template.point_vertices.expand(len(vertices), -1))
    return Registration(vertices, normals, on_surface, last.points, strangeness, carried)
