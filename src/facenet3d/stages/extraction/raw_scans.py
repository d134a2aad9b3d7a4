"""What the thesis takes for granted in a raw scan: millimetres, and triangles that face outward."""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.closest import dot
from facenet3d.geometry.mesh import MeshBatch, area_vectors, sum_by, take
from facenet3d.geometry.topology import orient
from facenet3d.stages.extraction.cropping import Crop

#: The root of a scan's area: a newborn's face alone, and a bust with a blanket. The second bounds the region
#: models' time and memory.
SMALLEST_SCAN_MM, LARGEST_SCAN_MM = 75.0, 1200.0


def scan_side(meshes: MeshBatch) -> Float[Tensor, " B"]:
    """The root of the area."""
    return sum_by(meshes.areas(), meshes.face_owner, meshes.size).sqrt()


def mm_per_file_unit(side_in_file_units: Float[Tensor, " B"]) -> Float[Tensor, " B"]:
    """The power of ten that gives the scan a possible size. Where two do, a millimetre or a metre wins."""
    power = (SMALLEST_SCAN_MM / side_in_file_units).log10().ceil()
    larger_fits = side_in_file_units * 10 ** (power + 1) < LARGEST_SCAN_MM
    return 10 ** (power + (larger_fits & (power % 3 == 2)))


def turned_outward(meshes: MeshBatch) -> Crop:
    """Outward is away from the middle of the scan, for most of a surface."""
    corners = meshes.corners()
    vectors = area_vectors(corners)
    area, owner = vectors.norm(dim=1, keepdim=True), meshes.face_owner
    total = sum_by(area, owner, meshes.size).clamp_min(1e-12)
    away = corners[:, 0] - take(sum_by(corners[:, 0] * area, owner, meshes.size) / total, owner)
    mean_area = total[:, 0] / torch.bincount(owner, minlength=meshes.size)
    _, flip = orient(meshes.faces, dot(vectors, normalize(away, dim=1)) / take(mean_area, owner))
    turned = replace(meshes, faces=torch.where(flip[:, None], meshes.faces.flip(1), meshes.faces))
    return Crop(turned, (sum_by(area * flip[:, None], owner, meshes.size) / total)[:, 0])
