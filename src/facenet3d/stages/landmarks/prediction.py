"""Landmarks from the network's predictions in several views."""

from dataclasses import dataclass
from typing import Annotated

import torch
from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.core import anatomy
from facenet3d.core.devices import network_precision
from facenet3d.core.ranges import Range, Whole, one_of
from facenet3d.geometry.closest import dot
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.rendering import rasterize
from facenet3d.geometry.transforms import Similarity
from facenet3d.stages.landmarks.pose import unit_face_from
from facenet3d.stages.landmarks.records import Landmarks
from facenet3d.stages.landmarks.views import VIEW_SIZE, VIEWS, View

# On the unit face: no view reaches farther from the face than this.
_HEAD_RADIUS = 3.0
_ViewNames = Annotated[
    tuple[Annotated[str, one_of([view.name for view in VIEWS])], ...],
    Range(f"a list that holds {VIEWS[0].name}, which alone shows every point", lambda names: VIEWS[0].name in names),
]


@dataclass(frozen=True)
class FusedPrediction(Landmarks):
    """The network's landmarks, with the C views that it saw."""

    unit_from_scan: Similarity
    #: The part of the scans that the views reach, in the scans' frames.
    meshes: MeshBatch
    depth: Float[Tensor, "B C H W"]
    #: The logit that a pixel shows head, and not clothes or hands.
    head: Float[Tensor, "B C h w"]


def _fuse(
    network: nn.Module, meshes: MeshBatch, pose: Similarity, views: tuple[View, ...], predictor: "Predictor"
) -> FusedPrediction:
    """Looks at each view, and weighs the answers by their stated precision."""
    device = meshes.device
    cameras = [view.from_unit_face(device) for view in views]
    rasters = [
        rasterize((camera @ pose).move(meshes), VIEW_SIZE, v.near / v.radius)
        for v, camera in zip(views, cameras, strict=True)
    ]
    depth = torch.stack([raster.depth for raster in rasters], 1)
    copies = 1 + predictor.mirrored
    with network_precision(device):
        seen = network(torch.stack([depth, depth.flip(-1)][:copies], 1).flatten(0, 2))

    def apart(values: Tensor) -> tuple[Tensor, ...]:
        return values.unflatten(0, (meshes.size, copies, len(views))).unbind(1)

    def both(values: Tensor, partner: list[int]) -> Tensor:
        """(B, copies, C, ...) with the mirror image's right and left put back."""
        plain, *mirrored = apart(values)
        return torch.stack([plain, *(each[:, :, partner] for each in mirrored)], 1)

    flip = depth.new_tensor([[1, 1, 1], [-1, 1, 1]][:copies])[:, None, None]
    in_view = both(seen.points, anatomy.MIRRORED) * flip
    points = torch.stack([camera.inverse()(in_view[:, :, c]) for c, camera in enumerate(cameras)], 2)
    places = torch.stack([view.places(device) & (view.name in predictor.views) for view in views])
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
    plain, *mirrored = apart(seen.head)
    return FusedPrediction(
        fused,
        spread,
        (share * both(seen.on_scan, anatomy.MIRRORED)).sum((1, 2)).sigmoid(),
        (lip_share * both(seen.cleft, [1, 0])).sum((1, 2)).sigmoid(),
        (lip_share * both(seen.cleft_extent, [1, 0])).sum((1, 2)).clamp_min(0),
        pose,
        meshes,
        depth,
        sum((each.flip(-1) for each in mirrored), plain) / copies,
    )


@dataclass(frozen=True)
class Predictor:
    """How the landmark network is asked. The views are whole_face, right_side, left_side, close_up and from_below."""

    #: The views that have a say in the landmarks. The others are still looked at, for the crop and the checks.
    views: _ViewNames = tuple(view.name for view in VIEWS)
    #: Whether it also sees each view's mirror image.
    mirrored: bool = True
    #: Each pose comes from the last one's landmarks, so the result forgets how the first pose was off.
    pose_passes: Whole = 2

    def predict(self, network: nn.Module, meshes: MeshBatch, pose: Similarity) -> FusedPrediction:
        vertices = pose.move(meshes).vertices
        meshes = meshes.select(~meshes.all_corners(dot(vertices, vertices) > _HEAD_RADIUS**2))[0]
        for _ in range(self.pose_passes):
            pose = unit_face_from(_fuse(network, meshes, pose, VIEWS[:1], self).points) @ pose
        return _fuse(network, meshes, pose, VIEWS, self)
