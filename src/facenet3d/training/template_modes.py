"""Learning the template's mean and modes from simulated heads."""

import torch
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.filters import relax, smoothstep
from facenet3d.geometry.topology import unique_edges
from facenet3d.geometry.transforms import mirror
from facenet3d.models.template import Template
from facenet3d.simulation.heads import shipped_basis, shipped_heads
from facenet3d.simulation.noise import bump, normal, random_turn, vector
from facenet3d.simulation.scans import simulate_head
from facenet3d.simulation.subjects import Population, draw_subject, generator
from facenet3d.simulation.template_mesh import template_head
from facenet3d.stages.landmarks.pose import unit_face_from

_POPULATION = Population(cleft_infants=0.3, other_infants=0.15, older_clefts=0.15, bent_noses=0.2)


def _regions(canonical: Tensor) -> tuple[Tensor, Tensor]:
    x, y, _ = canonical.unbind(1)
    centre = ((x / 46).square() + ((y + 14) / 42).square()).sqrt()
    bridge = bump(canonical, vector([0, 25, -15]), vector([11, 16, 99]))
    plane = smoothstep(centre, 0.95, 1.15) * smoothstep(bridge, 0.5, 0.2) * (1 - 0.7 * smoothstep(y, 65, 90))
    return plane, ((x.abs() < 22) & (y > -26) & (y < 25)).float()


def learn_template(heads: int, modes: int, seed: int) -> Template:
    """Principal components over the shipped heads alone, so that the template holds no one's scan."""
    model, basis = shipped_heads(), shipped_basis()
    assert model.template is not None
    smooth, faces = basis["template_vertices"], basis["template_faces"].long()
    edges, attached = unique_edges(faces)[0], model.template.on(template_head(model))
    shapes = []
    for number in range(heads):
        rng = generator("train", seed, number)
        head = simulate_head(rng, draw_subject(rng, _POPULATION))
        vertices, points, size = head.vertices, head.points, head.size
        # The template is smoother than a head, and must stay so at lids, nostrils and lips.
        sheet = size * smooth + relax(model.template.on(vertices) - size * attached, edges, 4)
        shape = unit_face_from(points)(torch.cat([sheet, points]))
        # The modes also take up the error of a pose that comes from found landmarks.
        shapes.append(shape @ random_turn(rng, 0.8) * (1 + 0.01 * normal(rng)) + 0.005 * normal(rng, 3))
    stacked = torch.stack(shapes)

    partner = torch.cdist(mirror(smooth).double(), smooth.double()).argmin(1)
    partner = torch.cat([partner, len(smooth) + torch.tensor(anatomy.MIRRORED[: len(anatomy.ON_SKIN)])])
    stacked = torch.cat([stacked, mirror(stacked[:, partner])])
    mean = stacked.mean(0)
    deviations = (stacked - mean).flatten(1)
    strongest = torch.linalg.eigh(deviations @ deviations.T).eigenvectors.flip(1)[:, :modes]
    components = (strongest.T @ deviations / len(stacked) ** 0.5).unflatten(1, (-1, 3))
    count = len(smooth)
    regions = _regions(relax(model.template.on(model.canonical), edges, 4))
    return Template(mean[:count], faces, components[:, :count], mean[count:], components[:, count:], *regions)
