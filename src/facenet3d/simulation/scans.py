"""One simulated raw scan with its ground truth."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from numpy.random import Generator
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.core.anatomy import Part
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch, take
from facenet3d.geometry.transforms import Similarity
from facenet3d.simulation import props, scanner
from facenet3d.simulation.clefts import cleft_deformation, deviation_shift
from facenet3d.simulation.heads import HeadModel, shipped_heads
from facenet3d.simulation.ict import ict_heads
from facenet3d.simulation.noise import any_rotation, log_uniform, normal, vector
from facenet3d.simulation.props import Piece
from facenet3d.simulation.range_image import ORIGIN_MM, RangeImage
from facenet3d.simulation.subjects import Population, Subject, draw_subject, generator
from facenet3d.stages.landmarks.apex import apex_x

#: Changes whenever a seed gives other scans than before. Figures compare only within one version.
SIMULATOR_VERSION = 1
# A landmark farther than this from the scanned skin is not on the scan.
_ON_SCAN_MM = 3.0
_CANONICAL_FACE_WIDTH_MM = 91.0
_IMAGE_SIZE = 288
_TIP_CAP = 0.008


@dataclass(frozen=True)
class Head:
    """A subject before scanning."""

    model: HeadModel
    vertices: Float[Tensor, "V 3"]
    points: Float[Tensor, "K 3"]
    cleft_floor: Float[Tensor, " V"]  # from 0 at a cleft's margin to 1 at its bottom
    size: float  # as a share of the neutral adult's


@dataclass(frozen=True)
class SimulatedScan:
    """Everything is in the face frame, so the true plane is x = 0; `scan_from_face` gives the raw pose."""

    subject: Subject
    mesh: Piece
    points: Float[Tensor, "K 3"]
    on_scan: Bool[Tensor, " K"]
    correspondence: Float[Tensor, "T 3"] | None  # where the template's vertices belong
    scan_from_face: Similarity

    @property
    def cleft_extent(self) -> tuple[float, float]:
        return self.subject.cleft.visible


def simulate_head(rng: Generator, subject: Subject) -> Head:
    model = ict_heads(subject.ict_folder) if subject.ict_folder else shipped_heads()
    vertices, size = model.sample(rng, subject.age_years, subject.mood)
    cleft = cleft_deformation(rng, model, subject.cleft)
    vertices = vertices + size * (cleft.shift + deviation_shift(rng, model, subject.nose_deviation_mm))
    points = model.points.on(vertices)
    for name, vertex in cleft.lateral_peaks.items():
        points[anatomy.index(name)] = vertices[vertex]
    tip = points[anatomy.indices("prn")]
    width = vector([size * _CANONICAL_FACE_WIDTH_MM])
    points[anatomy.index("prn"), 0] = apex_x(MeshBatch.pack([vertices], [model.faces]), tip, width, _TIP_CAP)
    return Head(model, vertices, points, cleft.floor, size)


def _scan_head(rng: Generator, subject: Subject, head: Head) -> Piece:
    model, points, size = head.model, head.points, head.size
    pieces, loose = [Piece(head.vertices, model.faces, model.parts)], list[Piece]()
    whole_lip = subject.cleft.type == "none" or subject.cleft.repaired
    if whole_lip and rng.random() < (0.9 if subject.age_years > 1 else 0.3):
        pieces.append(props.teeth(rng, points, size))
    # Scanners either web a thin thing to the skin or catch it as loose strands.
    for make, worn in ((props.glasses, subject.glasses), (props.feeding_tube, subject.mishap == "tube")):
        if worn:
            (pieces if rng.random() < 0.65 else loose).append(make(rng, points, size))
    if subject.mishap == "pacifier":
        pieces.append(props.pacifier(rng, points, size))
    whole = Piece.join(pieces)
    added = len(whole.vertices) - len(head.vertices)
    canonical = torch.cat([model.canonical, vector([0, -33, -15]).expand(added, 3)])
    origin = points[anatomy.index("prn")] * vector([0, 1, 1]) + size * (ORIGIN_MM + 4 * normal(rng, 3))
    image = RangeImage.capture(whole.vertices, whole.faces, origin, _IMAGE_SIZE)
    sheet = scanner.reconstruct(rng, image, canonical, whole.parts, size, subject)
    if subject.cleft.type != "none" and rng.random() < 0.35:  # The cameras saw nothing inside the cleft.
        on_floor = take(torch.nn.functional.pad(head.cleft_floor, (0, added)), image.vertex.flatten())
        sheet = scanner.keep_vertices(sheet, (on_floor < rng.uniform(0.45, 0.8)) | (sheet.parts == Part.HAND))
    edge_mm = log_uniform(rng, 0.9, 2.2) if rng.random() < 0.75 else size * log_uniform(rng, 2.2, 5.2)
    return Piece.join([scanner.remesh(rng, sheet, 0.7 * size if subject.close_range else edge_mm), *loose])


def _placed_on_scan(scene: Piece, points: Float[Tensor, "K 3"], size: float) -> tuple[Tensor, Tensor]:
    """Like a person's, the true landmarks lie on the scan wherever the scan has skin for them."""
    mesh = MeshBatch.pack([scene.vertices], [scene.faces])
    near = mesh.all_corners((torch.cdist(scene.vertices, points).amin(1) < 12 * size) & (scene.parts <= Part.EAR))
    if not near.any():
        return points, torch.zeros(len(points), dtype=torch.bool)
    found = Surface(mesh.select(near)[0], 8000).closest(points[None], 8)
    on_scan = found.distances[0] < _ON_SCAN_MM * size
    return torch.where(on_scan[:, None], found.points[0], points), on_scan


def simulate_scan(rng: Generator, subject: Subject) -> SimulatedScan:
    head = simulate_head(rng, subject)
    points, size = head.points, head.size
    pieces = [_scan_head(rng, subject, head)]
    infant, trimmed = size < 0.8, rng.random() < 0.25
    for make, chance in (
        (props.clothes, 0.85 * (not trimmed)),
        (props.blanket, (0.4 if infant else 0.12) * (not trimmed)),
        (props.holding_hand, 0.35 * infant * (not trimmed)),
        (props.holding_hand, 0.15 * infant * (not trimmed)),
        (props.covering_hand, subject.mishap == "hand"),
    ):
        if rng.random() < chance:
            pieces.append(make(rng, points, size))
    scene = Piece.join(pieces)
    scene = scanner.keep_vertices(scene, scanner.seen_by_cameras(rng, scene, size))
    scene = scanner.damage(rng, scene, points, size, 0.5 if subject.glasses else 0.06)
    if trimmed:
        scene = scanner.trim(rng, scene, points, size)
    if subject.mishap in ("hole", "cut"):
        scene = scanner.spoil(rng, scene, points, size, subject.mishap)

    points, on_scan = _placed_on_scan(scene, points, size)
    lips = (points[anatomy.indices("cph")] + points[anatomy.indices("sbal")]) / 2
    return SimulatedScan(
        subject,
        scene,
        torch.cat([points, lips]),
        torch.cat([on_scan, on_scan[anatomy.indices("cph")] | on_scan[anatomy.indices("cpl")]]),
        head.model.template.on(head.vertices) if head.model.template else None,
        Similarity(any_rotation(rng), torch.tensor(1.0), 200 * normal(rng, 3)),
    )


def draw_scan(population: Population, split: str, seed: int, number: int) -> SimulatedScan:
    """Scan `number` of a seeded cohort; it does not depend on the cohort's length."""
    rng = generator(split, seed, number)
    return simulate_scan(rng, draw_subject(rng, population))
