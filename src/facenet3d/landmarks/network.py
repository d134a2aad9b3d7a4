"""Landmarks from the network's sightings in several views."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d import anatomy
from facenet3d.devices import network_precision
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.rendering import rasterize
from facenet3d.geometry.transforms import Similarity
from facenet3d.landmarks.pose import unit_face_from
from facenet3d.landmarks.views import VIEW_SIZE, VIEWS, View
from facenet3d.models.landmarker import Landmarker

# Each pose comes from the last one's landmarks, so the result forgets how the finder's pose was off.
_POSE_PASSES = 2
#: Above this probability a side has a cleft.
CLEFT_PROBABILITY = 0.6


@dataclass(frozen=True)
class Landmarks:
    """On the unit face."""

    points: Float[Tensor, "B K 3"]
    spread: Float[Tensor, "B K"]  # in proportion to the expected error
    on_scan: Float[Tensor, "B K"]  # probabilities, like the next
    cleft: Float[Tensor, "B 2"]  # right, left; NaN, like the next, where the method cannot tell
    cleft_extent: Float[Tensor, "B 2"]

    @property
    def has_cleft(self) -> Bool[Tensor, "B 2"]:
        return self.cleft > CLEFT_PROBABILITY


@dataclass(frozen=True)
class Sighted(Landmarks):
    """The network's landmarks, with the C views that it saw."""

    unit_from_scan: Similarity
    depth: Float[Tensor, "B C H W"]
    head: Float[Tensor, "B C h w"]


def _sight(network: Landmarker, meshes: MeshBatch, pose: Similarity, views: tuple[View, ...]) -> Sighted:
    """Looks at each view and its mirror image, and weighs the answers by their stated precision."""
    device = meshes.device
    cameras = [view.from_unit_face(device) for view in views]
    rasters = [
        rasterize((camera @ pose).move(meshes), VIEW_SIZE, v.near / v.radius)
        for v, camera in zip(views, cameras, strict=True)
    ]
    depth = torch.stack([raster.depth for raster in rasters], 1)
    with network_precision(device):
        seen = network(torch.stack([depth, depth.flip(-1)], 1).flatten(0, 2))

    def both(values: Tensor, partner: list[int]) -> Tensor:
        """(B, 2, C, ...) with the mirror image's right and left put back."""
        plain, mirrored = values.unflatten(0, (meshes.size, 2, len(views))).unbind(1)
        return torch.stack([plain, mirrored[:, :, partner]], 1)

    flip = depth.new_tensor([[1, 1, 1], [-1, 1, 1]])[:, None, None]
    in_view = both(seen.points, anatomy.MIRRORED) * flip
    points = torch.stack([camera.inverse()(in_view[:, :, c]) for c, camera in enumerate(cameras)], 2)
    places = torch.stack([view.places(device) for view in views])
    radius = depth.new_tensor([view.radius for view in views])
    sigma = both(seen.sigma, anatomy.MIRRORED) * radius[:, None, None]
    # From mean distances to standard deviations along one axis, as for a normal distribution.
    across, along = (places / (sigma[..., 0] / 1.25).square(), places / (sigma[..., 1] * 1.25).square())

    axis = torch.stack([camera.rotation[2] for camera in cameras])[:, None]
    outer = axis[..., None] * axis[..., None, :]
    precision = across[..., None, None] * (torch.eye(3, device=device) - outer) + along[..., None, None] * outer
    covariance = torch.linalg.inv_ex(precision.sum((1, 2))).inverse
    fused = (covariance @ (precision @ points[..., None]).sum((1, 2)))[..., 0]

    share = across / across.sum((1, 2), keepdim=True)
    disagreement = (share * (points - fused[:, None, None]).square().sum(-1)).sum((1, 2))
    spread = (covariance.diagonal(dim1=-1, dim2=-2).sum(-1) / share.square().sum((1, 2)) + disagreement).sqrt()
    lip_share = share[..., anatomy.indices("lip")]
    plain, mirrored = seen.head.unflatten(0, (meshes.size, 2, len(views))).unbind(1)
    return Sighted(
        fused,
        spread,
        (share * both(seen.on_scan, anatomy.MIRRORED)).sum((1, 2)).sigmoid(),
        (lip_share * both(seen.cleft, [1, 0])).sum((1, 2)).sigmoid(),
        (lip_share * both(seen.cleft_extent, [1, 0])).sum((1, 2)).clamp_min(0),
        pose,
        depth,
        (plain + mirrored.flip(-1)) / 2,
    )


def locate_landmarks(network: Landmarker, meshes: MeshBatch, rough_pose: Similarity) -> Sighted:
    pose = rough_pose
    for _ in range(_POSE_PASSES):
        pose = unit_face_from(_sight(network, meshes, pose, VIEWS[:1]).points) @ pose
    return _sight(network, meshes, pose, VIEWS)
