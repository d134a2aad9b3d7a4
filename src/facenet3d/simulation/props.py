"""What a scanner sees besides the head: clothes, hands, glasses, tubes and teeth. All in the face frame."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from facenet3d.core import anatomy
from facenet3d.core.anatomy import Part
from facenet3d.geometry.transforms import frame_from_axes
from facenet3d.simulation.noise import log_uniform, normal, random_turn, smooth_field, vector
from facenet3d.simulation.range_image import grid_faces


@dataclass(frozen=True)
class Piece:
    """A mesh that knows what each vertex lies on."""

    vertices: Float[Tensor, "V 3"]
    faces: Int[Tensor, "F 3"]
    parts: Int[Tensor, " V"]

    @classmethod
    def from_grid(cls, grid: Float[Tensor, "rows columns 3"], part: Part) -> "Piece":
        vertices = grid.flatten(0, 1)
        return cls(vertices, grid_faces(*grid.shape[:2]), torch.full((len(vertices),), part))

    @classmethod
    def join(cls, pieces: list["Piece"]) -> "Piece":
        starts = np.cumsum([0, *(len(piece.vertices) for piece in pieces)]).tolist()
        faces = torch.cat([piece.faces + start for piece, start in zip(pieces, starts, strict=False)])
        return cls(torch.cat([p.vertices for p in pieces]), faces, torch.cat([p.parts for p in pieces]))


def _ellipsoid(radii: Tensor, rows: int, boxiness: float = 1.0) -> Float[Tensor, "rows columns 3"]:
    down, around = torch.meshgrid(
        torch.linspace(0, np.pi, rows), torch.linspace(-np.pi, np.pi, 2 * rows), indexing="ij"
    )
    unit = torch.stack([down.sin() * around.sin(), down.cos(), down.sin() * around.cos()], -1)
    return radii * normalize(unit, p=2 * boxiness, dim=-1)


def _tube(path: Float[Tensor, "N 3"], radius: Tensor | float, sides: int = 9) -> Float[Tensor, "N sides 3"]:
    frames = frame_from_axes(torch.gradient(path, dim=0)[0], vector([0.31, 0.52, 0.8]).expand_as(path))
    around = torch.linspace(0, -2 * np.pi, sides)[:, None]
    ring = frames[:, None, 0] * around.cos() + frames[:, None, 1] * around.sin()
    return path[:, None] + ring * torch.as_tensor(radius).view(-1, 1, 1)


def _folds(rng: Generator, points: Tensor, depth_mm: float) -> Tensor:
    stretched = points @ random_turn(rng, 40) * vector([1, 0.35, 1])
    ridges = smooth_field(rng, stretched, rng.uniform(35, 90)).abs() - 0.8
    return depth_mm * (ridges + 0.3 * smooth_field(rng, points, 20))


def clothes(rng: Generator, points: Float[Tensor, "K 3"], size: float) -> Piece:
    """Shoulders and chest with a collar. An infant has no neck: its chin rests on them."""
    chin, ears = points[anatomy.index("gn")], points[anatomy.indices("t")].mean(0)
    neck_mm = rng.uniform(-12, 10) if size < 0.8 else rng.uniform(-5, 45) * size
    radii = size * vector([rng.uniform(160, 225), rng.uniform(130, 190), rng.uniform(95, 125)])
    torso = _ellipsoid(radii, 44, rng.uniform(1.0, 1.5))[: rng.integers(15, 28)]
    torso = torso + normalize(torso, dim=-1) * _folds(rng, torso, rng.uniform(0, 4))
    torso[..., 1] -= radii[1]
    pieces = [torso]
    if rng.random() < 0.7:
        around = torch.linspace(-np.pi, np.pi, 48)
        width, thickness = size * rng.uniform(58, 80), size * rng.uniform(4, 15)
        ring = torch.stack([width * around.sin(), -20 * size * around.cos() - 8, width * around.cos()], 1)
        collar = _tube(ring, thickness)
        pieces.append(collar + 2 * smooth_field(rng, collar, 45, 3))
    turn = random_turn(rng, vector([7, 16, 6]))
    neck = vector([0, chin[1] - neck_mm, ears[2] + size * rng.uniform(-12, 12)])
    column = (ears - size * vector([0, 45, 0])).lerp(neck - vector([0, 40, 0]), torch.linspace(0, 1, 24)[:, None])
    skin = Piece.from_grid(_tube(column, size * rng.uniform(48, 58), 48), Part.NECK)
    return Piece.join([skin, *(Piece.from_grid(each @ turn.T + neck, Part.CLOTHING) for each in pieces)])


def blanket(rng: Generator, points: Float[Tensor, "K 3"], size: float) -> Piece:
    """A sheet, seat or parent behind the head, up to eight faces wide."""
    steps = torch.linspace(-1, 1, 56) * size * log_uniform(rng, 130, 600)
    x, y = torch.meshgrid(steps, -steps * rng.uniform(0.7, 1.3), indexing="xy")
    sheet = torch.stack([x, y, rng.uniform(-0.1, 0.35) * (x**2 / steps[-1])], -1)
    sheet[..., 2:] += _folds(rng, sheet, rng.uniform(1, 9)) + 10 * smooth_field(rng, sheet, 250)
    behind = points[anatomy.indices("t")].mean(0) + size * vector([*rng.normal([0, -60], 50), -rng.uniform(65, 130)])
    return Piece.from_grid(sheet @ random_turn(rng, 8).T + behind, Part.CLOTHING)


def hand(rng: Generator, touch: Tensor, outward: Tensor, toward_wrist: Tensor, scale: float) -> Piece:
    """A hand that lies on a surface with its middle fingertip at `touch`."""
    steps = torch.linspace(0, 1, 14)
    taper = (steps * 9).clamp(0.02, 1).sqrt() * (0.85 + 0.2 * steps)
    grids = [_ellipsoid(vector([43, 55, 15]), 12, 1.3) + vector([0, 115, 10])]
    for across, shorter in ((-30, 18), (-10, 3), (10, 0), (30, 8), (48, 62)):
        spread, curl = rng.uniform(0, 0.4), rng.uniform(-4, 14)
        x = across * (1 + spread * (1 - steps))
        path = torch.stack([x, shorter + 85 * steps * (1 - shorter / 200), 8 + curl * (3 * steps).sin()], 1)
        grids.append(_tube(path, 9 * taper))
    forearm = vector([0, 150, 10]) + steps[:, None] * vector([rng.normal(0, 30), rng.uniform(20, 170), 10])
    grids.append(_tube(forearm, 25 + 9 * steps, 16))
    axes = frame_from_axes(outward, toward_wrist)
    return Piece.join([Piece.from_grid(scale * grid @ axes + touch, Part.HAND) for grid in grids])


def holding_hand(rng: Generator, points: Float[Tensor, "K 3"], size: float) -> Piece:
    """A parent's hand beside the neck, on the chest or behind an ear."""
    side = rng.choice([-1, 1])
    ear, chin = points[anatomy.index("t_l" if side > 0 else "t_r")], points[anatomy.index("gn")]
    touch = ear.lerp(chin, rng.uniform(-0.2, 0.7)) + size * vector(
        [side * rng.uniform(12, 35), -rng.uniform(25, 60), -12]
    )
    outward = vector([side, 0, rng.uniform(0, 0.8)]) + 0.2 * normal(rng, 3)
    return hand(rng, touch, outward, vector([0, -1, -0.5]) + 0.4 * normal(rng, 3), rng.uniform(0.85, 1.05))


def covering_hand(rng: Generator, points: Float[Tensor, "K 3"], size: float) -> Piece:
    """Fingers over the mouth, the nose or a cheek."""
    touch = points[rng.choice(anatomy.indices("sn ls sto ch al"))] + size * vector([*rng.normal(0, 8, 2), 6])
    toward_wrist = vector([rng.normal(0, 0.9), -1, 0])
    return hand(rng, touch, vector([0, 0, 1]) + 0.15 * normal(rng, 3), toward_wrist, rng.choice([0.45, 0.9]))


def glasses(rng: Generator, points: Float[Tensor, "K 3"], size: float) -> Piece:
    bridge = points[anatomy.index("se")] + size * vector([0, rng.uniform(-4, 2), rng.uniform(3, 8)])
    around, steps = torch.linspace(0, 2 * np.pi, 48), torch.linspace(0, 1, 24)[:, None]
    width, height, radius = size * rng.uniform(23, 28), size * rng.uniform(12, 22), rng.uniform(0.9, 2.8)
    outline = normalize(torch.stack([around.cos(), around.sin(), 0 * around], 1), p=rng.uniform(2, 5), dim=1)
    lenses, with_lenses = [], rng.random() < 0.25
    paths, wrap = [bridge + size * (2 * steps - 1) * vector([9, 0, 0])], rng.uniform(0.001, 0.003)
    for side, ear in zip((-1, 1), points[anatomy.indices("t")], strict=True):
        rim = outline * vector([width, height, 0]) + vector([side * (width + 8 * size), -0.35 * height, 0])
        rim[:, 2] -= wrap * rim[:, 0] ** 2
        lenses.append(bridge + rim.mean(0).lerp(rim, steps[::3, :, None] * 1.09))
        hinge = bridge + rim[(side * rim[:, 0]).argmax()] + vector([side * 3, 0.4 * height, 0])
        paths += [bridge + rim, hinge.lerp(ear + size * vector([side * 7, 20, -12]), steps)]
    grids = [_tube(path, radius, 7) for path in paths] + lenses * with_lenses
    return Piece.join([Piece.from_grid(grid, Part.GLASSES) for grid in grids])


def feeding_tube(rng: Generator, points: Float[Tensor, "K 3"], size: float) -> Piece:
    """Out of a nostril and back across the cheek."""
    side = str(rng.choice(anatomy.SIDES))
    nostril, base, eye, ear = points[anatomy.indices(f"nt_{side} sbal_{side} ex_{side} t_{side}")]
    out = vector([ear[0].sign(), 0, 0])
    cheek = vector([eye[0], base[1], base[2]]) + size * (8 * out + vector([0, rng.normal(0, 5), rng.uniform(-9, -2)]))
    path = torch.stack(
        [
            nostril.lerp(base, 0.5),
            base + size * vector([0, -7, 7]),
            cheek,
            ear.lerp(cheek, 0.5) + size * 17 * out,
            ear + size * 8 * out,
        ]
    )
    path = interpolate(path.T[None], 40, mode="linear", align_corners=True)[0].T
    return Piece.from_grid(_tube(path + 0.8 * smooth_field(rng, path, 50, 3), rng.uniform(1, 2)), Part.HAND)


def pacifier(rng: Generator, points: Float[Tensor, "K 3"], size: float) -> Piece:
    shield = _ellipsoid(size * vector([rng.uniform(28, 38), rng.uniform(18, 25), 3]), 16)
    shield[..., 2] -= 0.008 / size * shield[..., 0] ** 2
    knob = _ellipsoid(size * vector([13, 11, rng.uniform(8, 18)]), 12) + vector([0, 0, 5])
    mouth = points[anatomy.indices("sto sti")].mean(0) + size * vector([0, -3, rng.uniform(8, 12)])
    return Piece.join([Piece.from_grid(grid + mouth, Part.HAND) for grid in (shield, knob)])


def teeth(rng: Generator, points: Float[Tensor, "K 3"], size: float) -> Piece:
    """The arch of teeth or gums that shows between parted lips."""
    right, left, upper, lower = points[anatomy.indices("ch sto sti")]
    across, down = torch.meshgrid(torch.linspace(-1, 1, 16), torch.linspace(0, 1, 6), indexing="xy")
    middle = (upper + vector([0, 3, 0])).lerp(lower - vector([0, 4, 0]), down[..., None])
    corner = torch.where(across[..., None] < 0, right, left)
    arch = middle + (corner - upper.lerp(lower, 0.5)) * torch.stack([across.abs(), 0.5 * across**2, across**2], -1)
    return Piece.from_grid(arch - vector([0, 0, size * rng.uniform(2.5, 9)]), Part.FACE)
