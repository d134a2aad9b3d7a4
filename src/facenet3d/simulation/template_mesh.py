"""The template's triangles: one symmetric, evenly cut sheet over a child's face, finer at nose and lips."""

from dataclasses import replace

import torch
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.filters import close_pits, masked_blur, relax
from facenet3d.geometry.mesh import MeshBatch, compact, sum_by, take
from facenet3d.geometry.neighbours import neighbour_search
from facenet3d.geometry.sampling import sample_surface
from facenet3d.geometry.topology import merge_vertices, orient, unique_edges
from facenet3d.geometry.transforms import mirror
from facenet3d.simulation.heads import Attachment, HeadModel, face_outline
from facenet3d.simulation.noise import bump, vector
from facenet3d.simulation.range_image import ORIGIN_MM, RangeImage

_AGE_YEARS = 3.0
_VERTICES_PER_SIDE = 3500
_IMAGE_SIZE = 1200
_LLOYD_STEPS = 40


def template_head(model: HeadModel) -> Tensor:
    """The vertices of the head that the template is laid over."""
    return model.fine(model.mean_shapes(_AGE_YEARS)[:6].mean(0))


def build_template_mesh(model: HeadModel) -> dict[str, Tensor]:
    """Vertices at the centres of even patches of the left half, joined where three patches meet."""
    head = template_head(model)
    nose = model.points.on(head)[anatomy.index("prn")] * vector([0, 1, 1])
    image = RangeImage.capture(head, model.faces, nose + 0.75 * ORIGIN_MM, _IMAGE_SIZE)
    canonical = masked_blur(take(model.canonical, image.vertex).movedim(-1, 0), image.hit, 8).movedim(0, -1)
    left = torch.arange(_IMAGE_SIZE) >= _IMAGE_SIZE // 2
    radius = masked_blur(close_pits(image.radius, 14), image.hit, 6)
    image = replace(image, radius=radius, hit=image.hit & left & (face_outline(canonical) < 1))
    used, faces = compact(image.faces(), _IMAGE_SIZE**2)
    sheet, canonical = image.points().flatten(0, 1)[used], canonical.flatten(0, 1)[used]
    on_midline = used % _IMAGE_SIZE == _IMAGE_SIZE // 2

    mesh = MeshBatch.pack([sheet], [faces])
    density = 1 + 4 * bump(canonical, vector([0, -15, -12]), vector([22, 24, 30]))
    density += 1.2 * bump(canonical, vector([30, 38, -32]), vector([16, 10, 30]))
    centres = sample_surface(mesh, _VERTICES_PER_SIDE, density[faces[:, 0]]).points[0]
    dense = sample_surface(mesh, 60 * _VERTICES_PER_SIDE, density[faces[:, 0]])
    weight = dense.interpolate(mesh, density[:, None])[0]
    for _ in range(_LLOYD_STEPS):
        search = neighbour_search(centres[None])
        patch = search(dense.points, 1).flatten()
        mass = sum_by(weight, patch, len(centres))
        centres = torch.where(mass > 0, sum_by(dense.points[0] * weight, patch, len(centres)) / mass, centres)
        centres[search(sheet[None, on_midline], 1).flatten(), 0] = 0
    patch = neighbour_search(centres[None])(sheet[None], 1).flatten()
    centres[patch[on_midline], 0] = 0
    half = merge_vertices(faces, patch)
    half = torch.where(orient(half, torch.ones(len(half)))[1][:, None], half.flip(1), half)

    partner = torch.arange(len(centres)) + len(centres) * (centres[:, 0] != 0)
    used, faces = compact(torch.cat([half, partner[half].flip(1)]), 2 * len(centres))
    vertices = torch.cat([centres, mirror(centres)])[used]
    vertices = relax(vertices, unique_edges(faces)[0], 2)
    attachment = Attachment.nearest(vertices, head, model.faces)
    return {
        "template_vertices": vertices,
        "template_faces": faces.int(),
        "template_corners": attachment.corners.int(),
        "template_weights": attachment.weights,
    }
