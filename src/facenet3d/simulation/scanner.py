"""Turns a perfect head into what a stereo scanner gives: blurred, noisy, unevenly cut and incomplete."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.core import anatomy
from facenet3d.core.anatomy import Part
from facenet3d.geometry.closest import dot
from facenet3d.geometry.coarsening import merged_by_cell
from facenet3d.geometry.filters import close_pits, gaussian_blur, masked_blur, smoothstep
from facenet3d.geometry.mesh import compact, take, vertex_normals
from facenet3d.geometry.rendering import look_up, splat
from facenet3d.geometry.transforms import frame_from_axes
from facenet3d.simulation import coverings
from facenet3d.simulation.coverings import grain
from facenet3d.simulation.noise import (
    any_rotation,
    bump,
    log_uniform,
    normal,
    random_turn,
    smooth_field,
    vector,
)
from facenet3d.simulation.props import Piece
from facenet3d.simulation.range_image import RangeImage
from facenet3d.simulation.subjects import Subject

# The directions from the head to the cameras.
_FACE_RIG = [(-1, -0.3, 0.8), (1, -0.3, 0.8), (0, 0.1, 1)]
_RIGS = (
    ([*_FACE_RIG, (-1, 0.3, -0.6), (1, 0.3, -0.6), (0, 1, 0), (0, -0.7, 1)], 0.5),
    (_FACE_RIG, 0.38),
    ([(-0.3, -0.2, 1), (0.3, 0, 1)], 0.12),
)


def _blurred(rng: Generator, image: RangeImage, canonical: Tensor, size: float) -> Float[Tensor, "H W"]:
    """The radius less the detail that stereo matching loses, above all in eyes and nostrils, and with its noise."""
    folded = torch.cat([canonical[..., :1].abs(), canonical[..., 1:]], -1)
    eyes, nostrils = (
        gaussian_blur(smoothstep(bump(folded, vector(centre), vector(radii)), 0.2, 0.6), 2)
        for centre, radii in (([31, 39, -33], [14, 8, 14]), ([8, -3, -14], [6, 6, 9]))
    )
    filled = close_pits(image.radius, int(rng.integers(1, 5)))
    radius = torch.maximum(image.radius, filled - size * log_uniform(rng, 2, 16))
    radius = radius.lerp(filled, (eyes * rng.random() ** 2 + nostrils * rng.uniform(0, 0.9)).clamp_max(1))
    radius = masked_blur(radius, image.hit, log_uniform(rng, 0.4, 1.5))
    soft = masked_blur(radius, image.hit, rng.uniform(1.2, 3.2))
    radius = radius.lerp(soft, eyes * rng.uniform(0, 1.1)).lerp(soft, (rng.random() < 0.12) * 0.9)

    cheap_scanner = 3 if size > 0.8 and rng.random() < 0.1 else 1
    noise = log_uniform(rng, 0.01, 0.14) * grain(rng, radius, rng.uniform(0.7, 2))
    noise += rng.uniform(0, 0.12) * grain(rng, radius, 5)
    in_eyes = eyes * log_uniform(rng, 0.05, 0.7) * grain(rng, radius, rng.uniform(1.2, 3.5))
    return radius + cheap_scanner * noise + in_eyes


def reconstruct(
    rng: Generator, image: RangeImage, canonical: Tensor, parts: Tensor, size: float, subject: Subject
) -> Piece:
    """The head's sheet as a scanner gives it, with hair and whatever else lies on the skin."""
    canonical, parts = take(canonical, image.vertex), take(parts, image.vertex)
    radius, age = _blurred(rng, image, canonical, size), subject.age_years
    if subject.close_range:
        radius = radius.lerp(image.radius, rng.uniform(0.6, 1) * smoothstep(canonical[..., 1], 5, -5))
    thickness, skin = torch.zeros_like(radius), parts == Part.FACE
    for make, chance in (
        (coverings.brows, age > 12),
        (coverings.beard, 0.27 * (age > 18)),
        (coverings.creases, 0.7 if subject.mood in ("smile", "cry") or age > 35 else 0.15),
    ):
        if rng.random() < chance:
            thickness += make(rng, canonical) * (parts <= Part.NECK)
    if rng.random() < (0.8 if age > 1.5 else 0.35):
        hair, hidden = coverings.hair(rng, canonical, parts, age > 1.5)
        over_ears = gaussian_blur((hidden & (parts == Part.EAR)).float(), 4).mul(2).clamp_max(1)
        radius = radius.lerp(masked_blur(radius, image.hit, 7), over_ears)
        thickness, parts = thickness + hair, parts.masked_fill(hidden, Part.SCALP)
    if subject.mishap == "tape":
        strip = coverings.tape(rng, canonical) & skin
        bridged = masked_blur(close_pits(radius, 10), image.hit, 2) + rng.uniform(0.5, 1.2)
        radius, parts = (
            radius.lerp(bridged, gaussian_blur(strip.float(), 0.8)),
            parts.masked_fill(strip, Part.HAND),
        )
    image = replace(image, radius=radius + size * gaussian_blur(thickness, 0.8))
    return Piece(image.points().flatten(0, 1), image.faces(), parts.flatten())


def keep_vertices(piece: Piece, keep: Tensor) -> Piece:
    a, b, c = take(keep, piece.faces).unbind(1)
    used, faces = compact(take(piece.faces, (a & b & c).nonzero()[:, 0]), len(keep))
    return Piece(take(piece.vertices, used), faces, take(piece.parts, used))


def remesh(rng: Generator, piece: Piece, edge_mm: float) -> Piece:
    """Uneven triangles of about `edge_mm`: the vertices in each cell of a bent lattice become one."""
    used, faces = compact(piece.faces, len(piece.vertices))
    vertices, parts = take(piece.vertices, used), take(piece.parts, used)
    bent = vertices @ any_rotation(rng) / edge_mm + 0.35 * smooth_field(rng, vertices, 7 * edge_mm, 3)
    centres, faces, group = merged_by_cell(vertices, faces, bent)
    return Piece(centres, faces, parts.new_zeros(len(centres)).scatter_reduce_(0, group, parts, "amax"))


def seen_by_cameras(rng: Generator, scene: Piece, size: float) -> Tensor:
    """Whether any camera of a random rig sees each vertex."""
    rig = _RIGS[rng.choice(len(_RIGS), p=[share for _, share in _RIGS])][0]
    cameras = normalize(vector(rig), dim=1) @ random_turn(rng, 9).T
    axes = frame_from_axes(cameras, vector([0.05, 1, 0.3]).expand_as(cameras))
    radius_mm = 230 * size
    views = (scene.vertices - size * vector([0, -40, -80])) @ axes.mT / radius_mm
    owner = torch.arange(len(cameras)).repeat_interleave(len(scene.vertices))
    front = look_up(splat(views, 80), views.flatten(0, 1), owner).view(len(cameras), -1)
    facing = cameras @ vertex_normals(scene.vertices, scene.faces).T
    outside = views[..., :2].abs().amax(-1) > 0.98
    unhidden = (front - views[..., 2] < 22 * size / radius_mm) | outside
    # Scanners mesh across the small pits of the face that no camera sees into.
    central = (scene.parts == Part.FACE) & (scene.vertices[:, 0].abs() < 48 * size) & (rng.random() < 0.8)
    return (unhidden & ((facing > rng.uniform(0, 0.3)) | central)).any(0)


def damage(rng: Generator, scene: Piece, points: Float[Tensor, "K 3"], size: float, eye_holes: float) -> Piece:
    """Holes in hair, clothes and shiny eyes, and spikes."""
    rough = (scene.parts == Part.SCALP) | (scene.parts == Part.CLOTHING)
    patches = smooth_field(rng, scene.vertices, rng.uniform(25, 90))[:, 0]
    keep = ~(rough & (patches > rng.uniform(0.7, 3.5)))
    for _ in range(rng.poisson(0.7)):
        offset = scene.vertices - scene.vertices[rng.integers(len(keep))]
        keep &= dot(offset, offset) > (size * rng.uniform(2, 7)) ** 2
    if rng.random() < eye_holes:
        for eye in (points[anatomy.indices("en")] + points[anatomy.indices("ex")]) / 2:
            radii = size * rng.uniform(0.5, 1.5) * vector([11, 6, 12])
            keep &= bump(scene.vertices, eye + 3 * normal(rng, 3), radii) < 0.6 + 0.08 * patches
    vertices = scene.vertices.clone()
    spikes = torch.from_numpy(rng.integers(len(keep), size=rng.choice([0, 0, 6, 40])))
    length = torch.where(scene.parts[spikes] <= Part.EAR, 1.2, 12.0)[:, None]
    vertices[spikes] += length * normal(rng, len(spikes), 3)
    return keep_vertices(replace(scene, vertices=vertices), keep)


def trim(rng: Generator, scene: Piece, points: Float[Tensor, "K 3"], size: float) -> Piece:
    """A scan that someone has already cut down to the face, roughly."""
    brow, chin, ear = points[anatomy.indices("n gn t_l")]
    top, bottom = brow[1] + size * rng.uniform(18, 85), chin[1] - size * rng.uniform(-3, 25)
    x, y, z = (scene.vertices + rng.uniform(0, 3) * smooth_field(rng, scene.vertices, 30, 3)).unbind(1)
    power = rng.uniform(2, 8)
    across = ((x - rng.normal(0, 4)) / (ear[0] * rng.uniform(0.8, 1.5))).abs() ** power
    outline = across + ((2 * y - top - bottom) / (top - bottom)).abs() ** power
    back = np.interp(rng.random(), [0, 1], [0.65, 1.3]) * (ear[2] - brow[2]) + brow[2]
    return keep_vertices(scene, (outline < 1) & (z > back))


def spoil(rng: Generator, scene: Piece, points: Float[Tensor, "K 3"], size: float, mishap: str) -> Piece:
    """A large hole in the face, or a cut straight through it."""
    offset = scene.vertices - points[rng.choice(anatomy.indices("se prn sn sto sl en ex al ch"))]
    offset += size * 6 * normal(rng, 3) + 2 * smooth_field(rng, scene.vertices, 30, 3)
    if mishap == "hole":
        return keep_vertices(scene, offset.norm(dim=1) > size * rng.uniform(8, 30))
    side = offset @ vector([*rng.normal(size=2), 0])
    # The larger part stays.
    return keep_vertices(scene, side * side[scene.parts == Part.FACE].median() > 0)
