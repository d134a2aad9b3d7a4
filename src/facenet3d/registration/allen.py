"""Template registration after Allen, Curless and Popović 2003 (thesis §4.2.2).

Every vertex v has an affine map A. Preconditioned gradient descent with momentum minimises eq. 4.5,

    E = Σ w (n · (A v - p))²  +  stiffness Σ |A - A'|²  +  Σ m |A v - v|²,

over vertices with their closest scan points p, over edges, and over the vertices at the landmarks.
The stiffness falls from level to level.

It starts from the fit of the template's modes, warped to the sure markers. So the last term holds the marked vertices
where that warp has put them, and its weight m stays. In the thesis it pulls them to the markers, and fades.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, pad

from facenet3d import anatomy
from facenet3d.devices import Replayed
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


def _neighbour_mean(values: Float[Tensor, "B T C"], neighbours: Tensor, offsets: Tensor) -> Float[Tensor, "B T C"]:
    means = embedding_bag(neighbours, values.transpose(0, 1).flatten(1), offsets, mode="mean")
    return means.unflatten(1, (len(values), -1)).transpose(0, 1)


def face_agreement(vertices: Float[Tensor, "B T 3"], faces: Tensor, normals: Tensor) -> Float[Tensor, "B F"]:
    """The cosine between each triangle's normal and the mean of `normals` at its corners."""
    corners = faces.expand(len(vertices), -1, -1)
    own = normalize(area_vectors(gather_rows(vertices, corners)), dim=-1)
    return dot(own, normalize(gather_rows(normals, corners).sum(2), dim=-1))


def _unfold(vertices: Tensor, template: Template) -> Tensor:
    """Smooths the mesh wherever a triangle faces against its surroundings, and nowhere else."""

    def mean(values: Tensor) -> Tensor:
        return _neighbour_mean(values, *template.neighbour_lists)

    for _ in range(_UNFOLDING_ROUNDS):
        surroundings = mean(mean(shared_normals(vertices, template.faces)))
        folded = (face_agreement(vertices, template.faces, surroundings) < _FOLDED_COSINE).float()
        # On CPU it costs nothing to look, and most faces need no round or one.
        if vertices.device.type == "cpu" and not folded.numpy().any():
            break
        touched = torch.zeros_like(vertices[..., 0])
        for corner in template.faces.T:
            touched.index_add_(1, corner, folded)
        loose = (3 * mean(touched[..., None])).clamp_max(0.7)
        for _ in range(3):
            vertices = vertices.lerp(mean(vertices), loose)
    return vertices


def _shift(affine: Float[Tensor, "B T 12"], homogeneous: Float[Tensor, "B T 12"], spread_out: Tensor) -> Tensor:
    """An affine map is the identity plus a 4 by 3 matrix, kept flat: column 3 i + j takes coordinate i to j."""
    return (affine * homogeneous) @ spread_out.T


@Replayed
def descend(
    affine: Float[Tensor, "B T 12"],
    homogeneous: Float[Tensor, "B T 12"],
    wanted: Float[Tensor, "B T 3"],
    normals: Float[Tensor, "B T 3"],
    weight: Float[Tensor, "B T 1"],
    marker: Float[Tensor, "B T 1"],
    spread_out: Float[Tensor, "3 12"],
    neighbours: Tensor,
    offsets: Tensor,
    steps: int,
) -> Float[Tensor, "B T 12"]:
    """One level's steps. `weight` and `marker` are over the stiffness at each vertex."""
    # The preconditioner is the Hessian's 4 by 4 block at each vertex, inverted by Sherman-Morrison.
    length = homogeneous.square().sum(-1, keepdim=True) / 3
    undamped = 1 / (1 + (weight + marker) * length)
    pulling, height = weight * undamped * normals, dot(wanted, normals)[..., None]
    marking, damping = (
        (marker * undamped).expand_as(normals).contiguous(),
        ((weight + marker) * undamped).expand_as(normals).contiguous(),
    )
    velocity, summing = torch.zeros_like(affine), torch.ones_like(spread_out[:, :3])
    for _ in range(steps):
        moved, rough = _shift(affine, homogeneous, spread_out), affine - _neighbour_mean(affine, neighbours, offsets)
        pull = (
            ((moved * normals) @ summing - height) * pulling
            + marking * moved
            - damping * _shift(rough, homogeneous, spread_out)
        )
        velocity = velocity.mul_(_MOMENTUM).sub_(rough.addcmul_(pull @ spread_out, homogeneous), alpha=_STEP)
        affine = affine + velocity
    return affine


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
    homogeneous = pad(rest, (0, 1), value=1.0).repeat_interleave(3, -1)
    spread_out = torch.eye(3, device=rest.device).repeat(1, 4)
    affine, vertices, first = torch.zeros_like(homogeneous), rest, None
    for level in levels:
        matches = match(surface, vertices, shared_normals(vertices, template.faces))
        first, stiffness = first or matches, level.stiffness * template.degree[:, None]
        weights = matches.weights(level.tolerance)[..., None] / stiffness, marker / stiffness
        affine = descend(
            affine,
            homogeneous,
            matches.points - rest,
            matches.normals,
            *weights,
            spread_out,
            *template.neighbour_lists,
            level.steps,
        )
        vertices = rest + _shift(affine, homogeneous, spread_out)
    assert first is not None
    vertices = _unfold(vertices, template)
    normals = shared_normals(vertices, template.faces)
    last = match(surface, vertices, normals, 2)
    on_surface = last.covered & (last.height.abs() < _ON_SURFACE)
    from_nose = template.vertices - template.vertices.new_tensor(anatomy.UNIT_NOSE_TIP)
    area = first.covered * template.vertex_area * (dot(from_nose, from_nose) / (-2 * _MID_FACE**2)).exp()
    strangeness = (area * first.height.abs().clamp_max(0.05)).sum(1) / area.sum(1).clamp_min(1e-9)
    carried = fit.points + gather_rows(vertices - fit.vertices, template.point_vertices.expand(len(vertices), -1))
    return Registration(vertices, normals, on_surface, last.points, strangeness, carried)
