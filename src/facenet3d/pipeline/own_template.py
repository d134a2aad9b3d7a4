"""A user's own template and landmark set (thesis §4.2.2)."""

import hashlib
from dataclasses import replace

import numpy as np
import torch

from facenet3d.core import anatomy
from facenet3d.core.errors import UsageError
from facenet3d.core.result import Result
from facenet3d.formats.scans import Scan
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch, take, vertex_normals
from facenet3d.geometry.topology import orient
from facenet3d.models.bundle import Bundle
from facenet3d.models.metadata import Definition
from facenet3d.models.template import Template

MOST_TEMPLATE_VERTICES = 60_000
# In face widths: a label farther from the mesh is in another frame or unit.
_ASTRAY = 0.1


def with_own_template(
    bundle: Bundle, mesh: Scan, labels: dict[str, np.ndarray], result: Result, by_network: bool
) -> Bundle:
    """`result` is the mesh's own analysis. It lends the mesh our template's modes and regions, point by point.

    Landmarks `by_network` do not come from the template, so a label with one of our names becomes an offset to ours.
    """
    assert result.surfaces is not None
    ours, width, device = bundle.template, result.surfaces.face_width, bundle.template.vertices.device

    def unit(points: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(points / width).float().to(device)

    vertices, faces = unit(result.in_face_frame(mesh.vertices)), torch.from_numpy(mesh.faces).to(device)
    sheet = unit(result.surfaces.registered.vertices)
    beneath = Surface(MeshBatch.pack([sheet], [ours.faces]), 100_000).closest(vertices[None], 4)
    agreement = (vertex_normals(vertices, faces) * beneath.normals[0]).sum(1) * (beneath.distances[0] < _ASTRAY)
    faces = torch.where(orient(faces, take(agreement, faces[:, 0]))[1][:, None], faces.flip(1), faces)

    def lent(values: torch.Tensor) -> torch.Tensor:
        return torch.einsum("vc...,vc->v...", take(values, take(ours.faces, beneath.faces[0])), beneath.barycentric[0])

    points = sheet[ours.point_vertices]
    given, definitions = {name: unit(result.in_face_frame(point)) for name, point in labels.items()}, {}
    found = {name: unit(point) for name, point in result.face_landmarks.items()}
    # A site's own landmarks are tied to our template's vertices, so they end with it.
    offsets = {name: each for name, each in bundle.metadata.definitions.items() if each.vertex is None}
    for name, point in (given | found if by_network else found | given).items():
        if name in anatomy.ON_SKIN:
            points[anatomy.index(name)] = point
    for name, point in given.items():
        distance, vertex = (vertices - point).norm(dim=1).min(0)
        if distance > _ASTRAY:
            raise UsageError(f"the template's landmark {name!r} is not on the template: check its frame and unit")
        if name not in anatomy.LANDMARKS:
            x, y, z = (point - vertices[vertex]).tolist()
            definitions[name] = Definition((x, y, z), int(vertex))
        elif by_network and name in found:
            earlier = point.new_tensor(offsets[name].offset if name in offsets else (0, 0, 0))
            x, y, z = (earlier + point - found[name]).tolist()
            definitions[name] = Definition((x, y, z), None)

    within = beneath.distances[0] < _ASTRAY
    modes = lent(ours.modes.transpose(0, 1)).transpose(0, 1).contiguous()
    template = Template(
        vertices,
        faces,
        modes,
        points,
        ours.point_modes,
        lent(ours.plane_weight) * within,
        lent(ours.nose_and_lip) * within,
    )
    topology = hashlib.sha256(mesh.faces.tobytes()).hexdigest()[:12]
    content = (
        mesh.vertices.tobytes() + repr((bundle.version, topology, {n: p.tolist() for n, p in labels.items()})).encode()
    )
    return replace(
        bundle,
        template=template,
        metadata=replace(bundle.metadata, definitions=offsets | definitions),
        version=hashlib.sha256(content).hexdigest()[:12],
        template_version=topology,
    )
