"""The crop of thesis chapter 9: a standard box, then clean-up of clothes and hands.

The thesis cleans up by normals and hue. Here the landmark network labels the wide views instead, which
needs no colour.
"""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.closest import dot
from facenet3d.geometry.filters import dilate
from facenet3d.geometry.mesh import MeshBatch, sum_by, take
from facenet3d.geometry.rendering import look_up
from facenet3d.geometry.topology import connected_components, orient
from facenet3d.stages.landmarks.prediction import FusedPrediction
from facenet3d.stages.landmarks.views import WIDE_VIEWS

# The box on the unit face. It holds an infant's forehead and ears; its floor rises along the jaw.
_HALF_WIDTH, _TOP, _BACK, _FRONT = 1.4, 1.75, -1.65, 0.7
_BELOW_CHIN, _JAW_START, _JAW_SLOPE = 0.16, -0.5, 0.4
# A view's say on a vertex halves at this distance behind the surface that it shows.
_HIDDEN_BY = 0.06
# What no view shows goes, unless it is within the face: nostrils, mouth, cleft, and a chin behind a collar.
_UNSEEN_VOTE, _INSIDE_FACE_VOTE = -0.3, 1.5
# The ball that holds an ear, from the tragion.
_EAR_OUT, _EAR_BACK, _EAR_RADIUS = 0.06, 0.18, 0.38
# A loose piece stays if it is this large, or if the views are this sure of it.
LARGE_PIECE_AREA, _SURE_VOTE = 0.4, 5.0


@dataclass(frozen=True)
class Crop:
    """The faces without clothes and hands."""

    #: Their triangles face outward.
    meshes: MeshBatch
    #: Of the area, whose triangles faced inward.
    turned_share: Float[Tensor, " B"]


def inside_box(meshes: MeshBatch, chin_height: Float[Tensor, " B"]) -> Bool[Tensor, " V"]:
    x, y, z = meshes.vertices.unbind(1)
    floor = take(chin_height, meshes.vertex_owner) - _BELOW_CHIN + _JAW_SLOPE * (_JAW_START - z).clamp_min(0)
    return (x.abs() < _HALF_WIDTH) & (y > floor) & (y < _TOP) & (z > _BACK) & (z < _FRONT)


def _votes(meshes: MeshBatch, landmarks: FusedPrediction) -> tuple[Float[Tensor, " V"], Float[Tensor, "V 3"]]:
    """For each vertex, the logit that it is head, and the direction from which the views see it."""
    x, y, z = meshes.vertices.unbind(1)
    above_chin = y - take(landmarks.points[:, anatomy.index("gn"), 1], meshes.vertex_owner)
    inside_face = (x.abs() < 0.3 + above_chin) & (above_chin > -0.03) & (y < 0.4) & (z > -0.6)
    vote = torch.where(inside_face, _INSIDE_FACE_VOTE, _UNSEEN_VOTE)
    toward = torch.zeros_like(meshes.vertices)
    for number, view in enumerate(WIDE_VIEWS):
        camera = view.from_unit_face(meshes.device)
        points = camera(meshes.vertices)
        depth, head = landmarks.depth[:, number], landmarks.head[:, number].clamp(-8, 8)
        # A vertex on an outline may fall just beside the pixels that show it, so the nearest around count too.
        behind, behind_rim, label, label_rim = (
            look_up(image, points, meshes.vertex_owner) for image in (depth, dilate(depth, 2), head, dilate(head))
        )
        behind, behind_rim = (behind - points[:, 2]).abs(), (behind_rim - points[:, 2]).abs()
        on_rim = behind > behind_rim + 2 * _HIDDEN_BY / view.radius
        say = 1 / (1 + (behind_rim.where(on_rim, behind) * (view.radius / _HIDDEN_BY)).square())
        vote += say * label_rim.where(on_rim, label)
        toward += say[:, None] * camera.rotation[2]
    return vote, toward


def _on_ears(meshes: MeshBatch, landmarks: FusedPrediction, vote: Float[Tensor, " V"]) -> Bool[Tensor, " V"]:
    """Where an ear is, on a surface that is mostly head: a fold or a hand may hide it from every view."""
    a, b, c = meshes.faces.unbind(1)
    piece = connected_components(torch.cat([a, a]), torch.cat([b, c]), len(vote))
    ears = landmarks.points[:, anatomy.indices("t")] + vote.new_tensor(
        [[-_EAR_OUT, 0, -_EAR_BACK], [_EAR_OUT, 0, -_EAR_BACK]]
    )
    offset = meshes.vertices - take(ears.flatten(0, 1), 2 * meshes.vertex_owner + (meshes.vertices[:, 0] > 0))
    return (dot(offset, offset) < _EAR_RADIUS**2) & take(sum_by(vote - _SURE_VOTE, piece, len(vote)) > 0, piece)


def crop_face(meshes: MeshBatch, landmarks: FusedPrediction) -> Crop:
    """`meshes` are on the landmarks' unit face."""
    meshes, _ = meshes.select(meshes.all_corners(inside_box(meshes, landmarks.points[:, anatomy.index("gn"), 1])))
    vote, toward = _votes(meshes, landmarks)
    vote = vote.where(~_on_ears(meshes, landmarks, vote), vote.clamp_min(_SURE_VOTE))
    meshes, kept = meshes.select(take(vote, meshes.faces).sum(1) > 0)
    corner = take(kept, meshes.faces[:, 0])

    vectors, area = meshes.area_rows.T, meshes.areas()
    piece, flip = orient(meshes.faces, dot(vectors, take(toward, corner)) / area.clamp_min(1e-12))
    piece_area, piece_vote = take(sum_by(torch.stack([area, area * take(vote, corner)], 1), piece, len(piece)), piece).T
    keep = (piece_area > LARGE_PIECE_AREA) | (piece_vote > _SURE_VOTE * piece_area)

    turned, whole = sum_by(torch.stack([area * flip, area], 1) * keep[:, None], meshes.face_owner, meshes.size).unbind(
        1
    )
    meshes = replace(meshes, faces=torch.where(flip[:, None], meshes.faces.flip(1), meshes.faces))
    return Crop(meshes.select(keep)[0], turned / whole.clamp_min(1e-9))
