"""One simulated raw scan with its ground truth."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from numpy.random import Generator
from torch import Tensor

from facenet3d import anatomy
from facenet3d.anatomy import Part
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch, take
from facenet3d.geometry.transforms import Similarity
from facenet3d.simulation import props, scanner
from facenet3d.simulation.clefts import cleft_shift, deviation_shift
from facenet3d.simulation.heads import HeadModel, ict_heads, shipped_heads
from facenet3d.simulation.noise import any_rotation, log_uniform, normal, vector
from facenet3d.simulation.props import Piece
from facenet3d.simulation.range_image import ORIGIN_MM, RangeImage
from facenet3d.simulation.subjects import Population, Subject, draw_subject, generator

#: Changes whenever a seed gives other scans than before. Figures compare only within one version.
SIMULATOR_VERSION = 1
# A landmark farther than this from the scanned skin is not on the scan.
_ON_SCAN_MM = 3.0


@dataclass(frozen=True)
class SimulatedScan:
    """Everything is in the face frame, so the true plane is x = 0; `scan_from_face` gives the raw pose."""

    subject: Subject
    mesh: Piece
    points: Float[Tensor, "K 3"]
    on_scan: Bool[Tensor, " K"]
    correspondence: Float[Tensor, "T 3"] | None  # where the template's vertices belong
    scan_from_face: Similarity


def simulate_head(rng: Generator, subject: Subject) -> tuple[HeadModel, Tensor, Tensor, float]:
    """The subject before scanning: the model, its vertices, how far each is on a cleft's floor, and size."""
    model = ict_heads(subject.ict_folder) if subject.ict_folder else shipped_heads()
    vertices, size = model.sample(rng, subject.age_years, subject.mood)
    shift, floor = cleft_shift(rng, model, subject.cleft)
    return (
        model,
        vertices + size * (shift + deviation_shift(rng, model, subject.nose_deviation_mm)),
        floor,
        size,
    )


def _scan_head(
    rng: Generator, subject: Subject, model: HeadModel, vertices: Tensor, floor: Tensor, size: float
) -> Piece:
    points = model.points.on(vertices)
    pieces = [Piece(vertices, model.faces, model.parts)]
    whole_lip = subject.cleft.type == "none" or subject.cleft.repaired
    if whole_lip and rng.random() < (0.9 if subject.age_years > 1 else 0.3):
        pieces.append(props.teeth(rng, points, size))
    loose = []
    if subject.glasses:  # Scanners either web the frame to the skin or catch it as loose strands.
        (pieces if rng.random() < 0.6 else loose).append(props.glasses(rng, points, size))
    head = Piece.join(pieces)
    added = len(head.vertices) - len(vertices)
    canonical = torch.cat([model.canonical, vector([0, -33, -15]).expand(added, 3)])
    origin = points[anatomy.index("prn")] * vector([0, 1, 1]) + size * (ORIGIN_MM + 4 * normal(rng, 3))
    image = RangeImage.capture(head.vertices, head.faces, origin, scanner.IMAGE_SIZE)
    sheet = scanner.reconstruct(rng, image, canonical, head.parts, size, subject.age_years)
    if subject.cleft.type != "none" and rng.random() < 0.35:  # The cameras saw nothing inside the cleft.
        on_floor = take(torch.nn.functional.pad(floor, (0, added)), image.vertex.flatten())
        sheet = scanner.keep_vertices(sheet, on_floor < rng.uniform(0.45, 0.8))
    edge_mm = log_uniform(rng, 0.9, 2.2) if rng.random() < 0.75 else size * rng.uniform(2.2, 4.2)
    return Piece.join([scanner.remesh(rng, sheet, edge_mm), *loose])


def simulate_scan(rng: Generator, subject: Subject) -> SimulatedScan:
    model, vertices, floor, size = simulate_head(rng, subject)
    points = model.points.on(vertices)
    pieces = [_scan_head(rng, subject, model, vertices, floor, size)]
    infant, trimmed = size < 0.8, rng.random() < 0.25
    for make, chance in (
        (props.clothes, 0.85 * (not trimmed)),
        (props.blanket, (0.4 if infant else 0.12) * (not trimmed)),
        (props.holding_hand, 0.35 * infant * (not trimmed)),
        (props.holding_hand, 0.15 * infant * (not trimmed)),
        (props.covering_hand, subject.covered),
    ):
        if rng.random() < chance:
            pieces.append(make(rng, points, size))
    scene = Piece.join(pieces)
    scene = scanner.damage(rng, scanner.keep_vertices(scene, scanner.seen_by_cameras(rng, scene, size)), size)
    if trimmed:
        scene = scanner.trim(rng, scene, points, size)

    # Like a person's, the true landmarks lie on the scan wherever the scan has skin for them.
    mesh = MeshBatch.pack([scene.vertices], [scene.faces])
    near = (torch.cdist(scene.vertices, points).amin(1) < 9 * size) & (scene.parts <= Part.EAR)
    found = Surface(mesh.select(mesh.all_corners(near))[0], 6000).closest(points[None], 8)
    on_scan = found.distances[0] < _ON_SCAN_MM * size
    points = torch.where(on_scan[:, None], found.points[0], points)
    lips = (points[anatomy.indices("cph")] + points[anatomy.indices("sbal")]) / 2
    return SimulatedScan(
        subject,
        scene,
        torch.cat([points, lips]),
        torch.cat([on_scan, on_scan[anatomy.indices("cph")]]),
        model.template.on(vertices) if model.template else None,
        Similarity(any_rotation(rng), torch.tensor(1.0), 200 * normal(rng, 3)),
    )


def draw_scan(population: Population, split: str, seed: int, number: int) -> SimulatedScan:
    """Scan `number` of a seeded cohort; it does not depend on the cohort's length."""
    rng = generator(split, seed, number)
    return simulate_scan(rng, draw_subject(rng, population))
