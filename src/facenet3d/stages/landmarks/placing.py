"""From the network's points to the landmarks that users get."""

from dataclasses import replace

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.transforms import Similarity
from facenet3d.models.metadata import Definition
from facenet3d.stages.landmarks.apex import apex_x
from facenet3d.stages.landmarks.records import Landmarks

# On the unit face. A landmark is put on the surface if that is within this distance plus its spread.
_SNAP = 0.025
# The height of the cap that counts as the nose's tip. A higher one understates a bend; a lower one follows facets.
_TIP_CAP = 0.003
# Half the width of the upright strip in which the scan's edge is looked for, and the share of the samples that is used.
_STRIP, _EDGE_STRIDE = 0.06, 8


def snapped(landmarks: Landmarks, surface: Surface) -> Landmarks:
    """The landmarks on the scan. One with no surface near it is not on the scan, whatever the network says."""
    found = surface.project(landmarks.points, 12)
    on_scan = landmarks.on_scan * ((found - landmarks.points).norm(dim=-1) < _SNAP + landmarks.spread)
    return replace(
        landmarks,
        points=torch.where(on_scan[..., None] > 0.5, found, landmarks.points),
        on_scan=on_scan,
    )


def beyond_edge(landmarks: Landmarks, surface: Surface, face_from_unit: Similarity) -> Bool[Tensor, "B K"]:
    """The landmarks that are off the scan and not in a hole of it: seen from the front, it ends above or below them."""
    skin = face_from_unit(surface.sample.points[:, ::_EDGE_STRIDE])[:, None]
    points = face_from_unit(landmarks.points)[:, :, None]
    in_strip, above = (skin[..., 0] - points[..., 0]).abs() < _STRIP, skin[..., 1] > points[..., 1]
    return (landmarks.on_scan <= 0.5) & ~((in_strip & above).any(2) & (in_strip & ~above).any(2))


def at_apex(landmarks: Landmarks, in_face_frame: MeshBatch, face_from_unit: Similarity) -> Landmarks:
    """The nose tip sideways at the apex."""
    points, tip = face_from_unit(landmarks.points), anatomy.index("prn")
    apex = apex_x(in_face_frame, points[:, tip], torch.ones_like(face_from_unit.scale), _TIP_CAP)
    points[:, tip, 0] = apex.where(landmarks.on_scan[:, tip] > 0.5, points[:, tip, 0])
    return replace(landmarks, points=face_from_unit.inverse()(points))


def with_whole_bows(landmarks: Landmarks) -> Landmarks:
    """On a side without a cleft there is one peak of Cupid's bow, not two."""
    points, spread, on_scan = landmarks.points.clone(), landmarks.spread.clone(), landmarks.on_scan.clone()
    medial, lateral, whole = anatomy.indices("cph"), anatomy.indices("cpl"), ~landmarks.has_cleft
    points[:, lateral] = points[:, medial].where(whole[..., None], points[:, lateral])
    for values in (spread, on_scan):
        values[:, lateral] = values[:, medial].where(whole, values[:, lateral])
    return replace(landmarks, points=points, spread=spread, on_scan=on_scan)


def for_site(
    landmarks: Landmarks,
    definitions: dict[str, Definition],
    registered: Float[Tensor, "B T 3"],
    on_surface: Tensor,
    face_from_unit: Similarity,
) -> Landmarks:
    """`anatomy.LANDMARKS` as a site defines them, and then its own, carried over by the template (§4.2.2)."""
    usual = slice(len(anatomy.LANDMARKS))
    own = {name: each.vertex for name, each in definitions.items() if each.vertex is not None}
    vertices = torch.tensor(list(own.values()), dtype=torch.long, device=registered.device)
    offsets = [definitions[name].offset if name in definitions else (0, 0, 0) for name in (*anatomy.LANDMARKS, *own)]
    typical_spread = landmarks.spread.median(1, keepdim=True).values.expand(-1, len(own))
    return replace(
        landmarks,
        points=torch.cat([landmarks.points[:, usual], registered[:, vertices]], 1)
        + registered.new_tensor(offsets) @ face_from_unit.rotation,
        spread=torch.cat([landmarks.spread[:, usual], typical_spread], 1),
        on_scan=torch.cat([landmarks.on_scan[:, usual], on_surface[:, vertices].float()], 1),
    )
