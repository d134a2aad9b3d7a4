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
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, pad

from facenet3d.core import anatomy
from facenet3d.core.devices import Replayed
from facenet3d.core.errors import UsageError
from facenet3d.core.ranges import NotNegative, Positive, Whole
from facenet3d.geometry.closest import Surface, dot
from facenet3d.geometry.mesh import area_vectors, gather_rows
from facenet3d.geometry.warps import gaussian_weights
from facenet3d.models.template import Template
from facenet3d.stages.registration.matching import Matches, match
from facenet3d.stages.registration.modes import fit_modes, shared_normals
from facenet3d.stages.registration.protocol import Registration

# Lengths are on the unit face.
_WARP_SIGMA = 0.12
_MOMENTUM, _STEP = 0.8, 0.9
_ON_SURFACE = 0.012
_UNFOLDING_ROUNDS, _FOLDED_COSINE = 5, 0.5
# The model's residual counts about this far from the nose: beyond are hair and beard, which no mode makes.
_MID_FACE = 0.3


@dataclass(frozen=True)
class Level:
    """Of Allen's registration."""

    stiffness: Positive
    #: How far a match may be off, in face widths.
    tolerance: Positive
    steps: Whole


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
        folded = (face_agreement(vertices, template.faces, surroundings) < _FOLDED_COSINE).to(vertices.dtype)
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
        velocity = velocity.mul_(_MOMENTUM).sub_(rough.addcmul(pull @ spread_out, homogeneous), alpha=_STEP)
        affine = affine + velocity
    return affine


@dataclass(frozen=True)
class AllenRegistration:
    """`registration=allen`: the fit of the template's modes, a warp to the landmarks, then Allen's energy."""

    #: Coarse to fine.
    levels: tuple[Level, ...] = (Level(2.0, 0.05, 12), Level(0.5, 0.03, 8), Level(0.15, 0.02, 8))
    #: Each level takes this many times its steps. With 0 only the modes and the warp are left.
    step_factor: NotNegative = 1.0
    #: How many of the template's modes are fitted, the largest first; None is all.
    modes: Whole | None = None
    marker_weight: NotNegative = 0.5

    def __call__(
        self, template: Template, surface: Surface, points: Float[Tensor, "B K 3"], spread: Float[Tensor, "B K"]
    ) -> Registration:
        if (self.modes or 0) > len(template.modes):
            raise UsageError(f"registration.modes is {self.modes}, but the template has {len(template.modes)}")
        fit = fit_modes(template, surface, points, spread, self.modes)
        # The modes understate an unusual nose or lip. A smooth warp takes out what is left at the sure landmarks.
        sure = 1 / (1 + (spread / 0.03).square().square())
        miss = (points - fit.points) * sure[..., None]
        rest = fit.vertices + gaussian_weights(fit.vertices, fit.points, _WARP_SIGMA, 0.1) @ miss

        gap, marked = torch.cdist(points.double(), rest.double()).min(2)
        marker = torch.zeros_like(rest[..., 0]).scatter_add_(1, marked, self.marker_weight * sure * (gap < 0.03))
        first = match(surface, rest, shared_normals(rest, template.faces))
        vertices = _unfold(self._deformed(template, surface, rest, first, marker[..., None]), template)

        normals = shared_normals(vertices, template.faces)
        last = match(surface, vertices, normals, 2)
        on_surface = last.covered & (last.height.abs() < _ON_SURFACE)
        from_nose = template.vertices - template.vertices.new_tensor(anatomy.UNIT_NOSE_TIP)
        area = first.covered * template.vertex_area * (dot(from_nose, from_nose) / (-2 * _MID_FACE**2)).exp()
        residual = (area * first.height.abs().clamp_max(0.05)).sum(1) / area.sum(1).clamp_min(1e-9)
        carried = fit.points + gather_rows(vertices - fit.vertices, template.point_vertices.expand(len(vertices), -1))
        return Registration(vertices, normals, on_surface, last.points, residual, carried)

    def _deformed(
        self, template: Template, surface: Surface, rest: Tensor, matches: Matches, marker: Float[Tensor, "B T 1"]
    ) -> Float[Tensor, "B T 3"]:
        homogeneous = pad(rest, (0, 1), value=1.0).repeat_interleave(3, -1)
        spread_out = torch.eye(3, dtype=rest.dtype, device=rest.device).repeat(1, 4)
        affine, vertices = torch.zeros_like(homogeneous), rest
        for level in self.levels:
            if not (steps := round(self.step_factor * level.steps)):
                continue
            if vertices is not rest:
                matches = match(surface, vertices, shared_normals(vertices, template.faces))
            stiffness = level.stiffness * template.degree[:, None]
            weights = matches.weights(level.tolerance)[..., None] / stiffness, marker / stiffness
            wanted, neighbours = matches.points - rest, template.neighbour_lists
            affine = descend(affine, homogeneous, wanted, matches.normals, *weights, spread_out, *neighbours, steps)
            vertices = rest + _shift(affine, homogeneous, spread_out)
        return vertices
