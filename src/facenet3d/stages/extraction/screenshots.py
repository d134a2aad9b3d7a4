"""Thesis §9.3.3 and §9.3.4: 2D landmarks on a frontal screenshot, lifted to the mesh, and Procrustes alignment."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.geometry.filters import close_pits
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.rendering import BACKGROUND, look_up, rasterize
from facenet3d.geometry.transforms import Similarity, procrustes
from facenet3d.models.screenshot import SCREENSHOT_SIZE, ScreenshotNet, shaded
from facenet3d.stages.landmarks.views import VIEW_SIZE, VIEWS

# In face widths. A lifted point that misses the mean shape by more has hit a hole, a hand or a spike.
_OUTLIER = 0.06


@dataclass(frozen=True)
class Detected:
    unit_from_scan: Similarity
    score: Float[Tensor, " B"]  # a logit
    chin_height: Float[Tensor, " B"]  # on the unit face


def _detect(network: ScreenshotNet, meshes: MeshBatch, pose: Similarity) -> Detected:
    view, zoom = VIEWS[0], VIEW_SIZE / SCREENSHOT_SIZE
    camera = view.from_unit_face(meshes.device).scaled(pose.scale.new_tensor(zoom))
    depth = rasterize((camera @ pose).move(meshes), SCREENSHOT_SIZE, zoom * view.near / view.radius).depth
    score, flat = network(shaded(depth, 2 / SCREENSHOT_SIZE))

    owner = torch.arange(meshes.size, device=meshes.device).repeat_interleave(flat.shape[1])
    under = look_up(depth.where(depth > BACKGROUND, close_pits(depth, 3)), flat.flatten(0, 1), owner).view(
        meshes.size, -1
    )
    mean, on_mesh = network.mean_shape, under > BACKGROUND
    lifted = camera.inverse()(torch.cat([flat, under.where(on_mesh, camera(mean)[:, 2])[..., None]], 2))
    # The chin's point is on the outline, where it has no depth of its own.
    weights = say = (on_mesh + 0.01) * (torch.arange(len(mean), device=meshes.device) < len(mean) - 1)
    for _ in range(3):
        aligned = procrustes(mean, lifted, weights).inverse()
        weights = say / (1 + (aligned(lifted) - mean).square().sum(-1) / _OUTLIER**2)
    return Detected(aligned @ pose, score, aligned(lifted)[:, -1, 1])


def detect_face(
    network: ScreenshotNet, meshes: MeshBatch, poses: Similarity, usable: Bool[Tensor, "B C"], further: int
) -> Detected:
    """Takes a screenshot in each of the poses (B, C), and goes on from the one that is most like a face."""
    tries = [_detect(network, meshes, poses[:, c]) for c in range(usable.shape[1])]
    best = torch.stack([each.score for each in tries], 1).where(usable, -torch.inf).argmax(1)
    pose = Similarity.stack([each.unit_from_scan for each in tries], 1)[
        torch.arange(meshes.size, device=best.device), best
    ]
    for _ in range(further):
        detected = _detect(network, meshes, pose)
        pose = detected.unit_from_scan
    return detected
