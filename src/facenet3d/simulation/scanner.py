"""Turns a perfect head into what a stereo scanner gives: blurred, noisy, unevenly cut and incomplete."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d import anatomy
from facenet3d.anatomy import Part
from facenet3d.geometry.closest import dot
from facenet3d.geometry.filters import close_pits, gaussian_blur, masked_blur, smoothstep
from facenet3d.geometry.mesh import compact, sum_by, take, vertex_normals
from facenet3d.geometry.rendering import look_up, splat
from facenet3d.geometry.topology import merge_vertices
from facenet3d.geometry.transforms import frame_from_axes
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

IMAGE_SIZE = 288

# The directions from the head to the cameras.
_FACE_RIG = [(-1, -0.3, 0.8), (1, -0.3, 0.8), (0, 0.1, 1)]
_RIGS = (
    ([*_FACE_RIG, (-1, 0.3, -0.6), (1, 0.3, -0.6), (0, 1, 0), (0, -0.7, 1)], 0.5),
    (_FACE_RIG, 0.38),
    ([(-0.3, -0.2, 1), (0.3, 0, 1)], 0.12),
)


def _grain(rng: Generator, sigma_px: float) -> Float[Tensor, "H W"]:
    field = gaussian_blur(normal(rng, IMAGE_SIZE, IMAGE_SIZE), sigma_px)
    return field / field.std()


def _hair(rng: Generator, canonical: Tensor, parts: Tensor, age_years: float) -> tuple[Tensor, Tensor]:
    """Hair, brows and beard: their thickness in canonical mm, and where hair hides the skin."""
    x, y, z = canonical.unbind(-1)
    thickness, hidden = torch.zeros_like(x), torch.zeros_like(x, dtype=torch.bool)
    grown = age_years > 1.5
    if rng.random() < (0.8 if grown else 0.35):
        hairline = rng.uniform(68, 108) - 55 * smoothstep(z, -45, -100) - 85 * smoothstep(z, -125, -165)
        cover = smoothstep(y - hairline + 5 * _grain(rng, 6), 0, 18) * (parts != Part.EAR)
        if grown and rng.random() < 0.35:
            long = smoothstep(z, rng.uniform(-85, -65), -115) * smoothstep(y, -rng.uniform(40, 140), -20)
            cover, hidden = torch.maximum(cover, long), (long > 0.3) & (parts == Part.EAR)
        lumps = (
            1 + 0.2 * smooth_field(rng, canonical, 70)[..., 0] + rng.uniform(0.01, 0.06) * _grain(rng, 1.5)
        )
        thickness += cover * lumps * (rng.uniform(4, 22) if grown else rng.uniform(1, 6))
        hidden |= thickness > 3
    if age_years > 12:
        brow = bump(
            torch.stack([x.abs(), y + 0.012 * (x.abs() - 35) ** 2, z], -1),
            vector([32, 56, -25]),
            vector([14, 3.5, 99]),
        )
        thickness += brow * rng.uniform(0, 1.8) * (1 + 0.4 * _grain(rng, 1))
    if age_years > 18 and rng.random() < 0.25:
        lips = bump(canonical, vector([0, -33, -15]), vector([20, 7, 99]))
        beard = smoothstep(y - 0.012 * x**2, -11, -20) * smoothstep(z, -105, -80) * smoothstep(y, -110, -85)
        beard *= smoothstep(lips, 0.75, 0.3) * smoothstep(x.abs(), rng.choice([38, 120]), 25)
        length = log_uniform(rng, 1, 6) * (1 + smoothstep(y, -45, -75))
        thickness += beard * (length * (1 + 0.15 * _grain(rng, 4)) + rng.uniform(0.1, 0.6) * _grain(rng, 1.3))
    return thickness, hidden


def reconstruct(
    rng: Generator, image: RangeImage, canonical: Tensor, parts: Tensor, size: float, age_years: float
) -> Piece:
    """The head's sheet with hair, and with the detail lost that stereo matching loses."""
    canonical, parts = take(canonical, image.vertex), take(parts, image.vertex)
    folded = torch.cat([canonical[..., :1].abs(), canonical[..., 1:]], -1)
    eyes = gaussian_blur(smoothstep(bump(folded, vector([31, 39, -33]), vector([14, 8, 14])), 0.2, 0.6), 2)
    nostrils = gaussian_blur(smoothstep(bump(folded, vector([8, -3, -14]), vector([6, 6, 9])), 0.2, 0.6), 2)

    radius = image.radius
    filled = close_pits(radius, int(rng.integers(1, 5)))
    radius = torch.maximum(radius, filled - size * log_uniform(rng, 2, 16))
    radius = radius.lerp(
        filled, (eyes * rng.uniform(0, 1) ** 2 + nostrils * rng.uniform(0, 0.9)).clamp_max(1)
    )
    radius = masked_blur(radius, image.hit, log_uniform(rng, 0.4, 1.5))
    soft = masked_blur(radius, image.hit, rng.uniform(1.2, 3.2))
    radius = radius.lerp(soft, eyes * rng.uniform(0, 1.1)).lerp(soft, (rng.random() < 0.12) * 0.9)

    thickness, hidden = _hair(rng, canonical, parts, age_years)
    over_ears = gaussian_blur((hidden & (parts == Part.EAR)).float(), 4).mul(2).clamp_max(1)
    radius = radius.lerp(masked_blur(radius, image.hit, 7), over_ears)
    noise = log_uniform(rng, 0.01, 0.14) * _grain(rng, rng.uniform(0.7, 2)) + rng.uniform(0, 0.12) * _grain(
        rng, 5
    )
    noise += eyes * log_uniform(rng, 0.05, 0.7) * _grain(rng, rng.uniform(1.2, 3.5))
    image = replace(image, radius=radius + size * gaussian_blur(thickness, 0.8) + noise)
    return Piece(image.points().flatten(0, 1), image.faces(), parts.masked_fill(hidden, Part.SCALP).flatten())


def keep_vertices(piece: Piece, keep: Tensor) -> Piece:
    a, b, c = take(keep, piece.faces).unbind(1)
    used, faces = compact(take(piece.faces, (a & b & c).nonzero()[:, 0]), len(keep))
    return Piece(take(piece.vertices, used), faces, take(piece.parts, used))


def remesh(rng: Generator, piece: Piece, edge_mm: float) -> Piece:
    """Uneven triangles of about `edge_mm`: the vertices in each cell of a bent lattice become one."""
    used, faces = compact(piece.faces, len(piece.vertices))
    vertices, parts = take(piece.vertices, used), take(piece.parts, used)
    bent = vertices @ any_rotation(rng) / edge_mm + 0.35 * smooth_field(rng, vertices, 7 * edge_mm, 3)
    x, y, z = (bent.floor().long() + 2**19).unbind(1)
    cells, group = ((x << 40) + (y << 20) + z).unique(return_inverse=True)
    centres = sum_by(vertices, group, len(cells)) / torch.bincount(group)[:, None]
    parts = parts.new_zeros(len(cells)).scatter_reduce_(0, group, parts, "amax")
    return Piece(centres, merge_vertices(faces, group), parts)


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


def damage(rng: Generator, scene: Piece, size: float) -> Piece:
    """Holes in hair, clothes and shiny eyes, and spikes."""
    rough = (scene.parts == Part.SCALP) | (scene.parts == Part.CLOTHING)
    patches = smooth_field(rng, scene.vertices, rng.uniform(25, 90))[:, 0]
    keep = ~(rough & (patches > rng.uniform(0.7, 3.5)))
    for _ in range(rng.poisson(0.7)):
        offset = scene.vertices - scene.vertices[rng.integers(len(keep))]
        keep &= dot(offset, offset) > (size * rng.uniform(2, 7)) ** 2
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
