"""Finding the face in a scan of any pose, unit and clutter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.core import anatomy
from facenet3d.geometry.clusters import largest_clusters
from facenet3d.geometry.filters import dilate
from facenet3d.geometry.mesh import MeshBatch, gather_rows, take
from facenet3d.geometry.rendering import BACKGROUND, look_up, splat
from facenet3d.geometry.sampling import sample_surface
from facenet3d.geometry.transforms import Similarity, frame_from_axes
from facenet3d.models.finder import PATCH_SIZE, USUAL_FACE_PX, FaceFinder
from facenet3d.stages.extraction.protocol import FoundFaces

#: Picture sizes, and the stride through the points that still fills each. Between them the finder
#: sees faces from as wide as the scan to a twentieth of it.
_SIZES = ((24, 8), (56, 3), (144, 1))
_CLUSTERS, _CLUSTER_POINTS = 3, 320
# Pieces farther apart than this share of the root of the area are framed apart, if they hold enough of it.
_CLUSTER_GAP, _SMALLEST_CLUSTER = 0.2, 0.006
# In face widths: no nose tip is this far behind what surrounds it.
_HOLE_DEPTH = 0.5
_GOLDEN = (1 + 5**0.5) / 2
_ICOSAHEDRON = [p for a in (-1, 1) for b in (-_GOLDEN, _GOLDEN) for p in ((0, a, b), (a, b, 0), (b, 0, a))]


@dataclass(frozen=True)
class _Candidates:
    """N places in each scan where a face may be, in the scan's frame."""

    score: Float[Tensor, "B N"]  # a logit
    nose: Float[Tensor, "B N 3"]
    size: Float[Tensor, "B N"]
    axes: Float[Tensor, "B N 3 3"]

    def map(self, change: Callable[[Tensor], Tensor]) -> "_Candidates":
        return _Candidates(*map(change, vars(self).values()))

    def pose(self, radius: float) -> Similarity:
        """Views centred on the nose tips, `radius` unit faces wide."""
        return Similarity.looking_at(self.nose, self.axes, self.size * radius)

    def best(self, count: int) -> "_Candidates":
        """The highest scores, best first, that are not a better candidate over again."""
        high = self.map(partial(gather_rows, index=self.score.topk(min(6 * count, self.score.shape[1])).indices))
        near = (high.nose[:, :, None] - high.nose[:, None]).norm(dim=-1) < 0.4 * high.size[:, None]
        axes = high.axes.flatten(2)
        repeats = (near & (axes @ axes.mT > 2.5)).tril(-1).any(2)  # a trace of 2.5 is a turn of 41°
        return high.map(partial(gather_rows, index=(high.score - 100 * repeats).topk(count).indices))


def _look(finder: FaceFinder, points: Float[Tensor, "B N 3"], views: Similarity, size: int) -> _Candidates:
    """The best cell of each of the views (B, C)."""
    depth = torch.stack([splat(views[:, c](points), size) for c in range(views.scale.shape[1])], 1).flatten(0, 1)
    found = finder(depth)
    score, cell = found.score.max(1)
    nose, log_size, forward, up = (gather_rows(x, cell) for x in (found.nose, found.log_size, found.forward, found.up))
    # Where the scan has a hole for a nose, the face around it gives the depth.
    at, around = (
        look_up(dilate(depth, reach), nose, torch.arange(len(depth), device=depth.device)) for reach in (1, 4)
    )
    nose_depth = at.where(at > around - _HOLE_DEPTH * log_size.exp(), around)
    score = score.where(nose_depth > BACKGROUND, score.clamp_max(-10))

    shape = views.scale.shape
    nose = torch.cat([nose, nose_depth[:, None]], 1).view(*shape, 1, 3)
    axes = frame_from_axes(forward, up).view(*shape, 3, 3) @ views.rotation
    return _Candidates(
        score.view(shape), views.inverse()(nose)[:, :, 0], log_size.exp().view(shape) / views.scale, axes
    )


def _denser_near(
    meshes: MeshBatch, centres: Float[Tensor, "B C 3"], radii: Tensor, gains: Tensor
) -> Float[Tensor, " F"]:
    """A sampling density that is each ball's gain inside it, and falls off quickly outside."""
    middles = meshes.corner_rows.sum(1) / 3
    density = torch.zeros_like(middles[0])
    for ball in torch.cat([centres, radii[..., None], gains[..., None]], 2).unbind(1):
        ball = (ball if meshes.size == 1 else take(ball, meshes.face_owner)).T
        x, y, z = (middles - ball[:3]).square_()
        density += ball[4] / ((x + y + z) / ball[3].square()).square_().add_(1)
    return density


def _survey(finder: FaceFinder, meshes: MeshBatch, point_count: int) -> _Candidates:
    """Looks at each separate piece of each scan from twelve sides, at three sizes."""
    few = sample_surface(meshes, _CLUSTER_POINTS)
    members = largest_clusters(few.points, _CLUSTER_GAP * few.area.sqrt(), _CLUSTERS).float()
    share = members.mean(2)
    centre = members @ few.points / members.sum(2, keepdim=True).clamp_min(1)
    radius = ((few.points[:, None] - centre[:, :, None]).norm(dim=3) * members).amax(2)
    radius = radius.maximum(0.55 * (share.clamp_min(_SMALLEST_CLUSTER) * few.area[:, None]).sqrt())
    # Each piece gets as many points as the others, however small. The largest always counts.
    counts = share >= share[:, :1].clamp_max(_SMALLEST_CLUSTER)
    points = sample_surface(
        meshes, point_count, _denser_near(meshes, centre, 2 * radius, counts / share.clamp_min(1e-3))
    ).points

    scan, cluster = counts.nonzero().unbind(1)
    toward = normalize(points.new_tensor(_ICOSAHEDRON), dim=1)
    axes = frame_from_axes(toward, points.new_tensor([0.3, 1, 0.1]).expand_as(toward)).expand(len(scan), -1, -1, -1)
    views = Similarity.looking_at(
        centre[scan, cluster, None], axes, radius[scan, cluster, None].expand(-1, len(toward))
    )
    looks = [vars(_look(finder, take(points[:, ::stride], scan), views, size)).values() for size, stride in _SIZES]
    seen = _Candidates(*(torch.cat(column, 1) for column in zip(*looks, strict=True)))
    # A piece that is not there repeats the first, with no score.
    number = counts.flatten().cumsum(0).view_as(counts) - 1
    every = seen.map(partial(take, index=number.where(counts, number[:, :1])))
    return replace(every, score=every.score.where(counts[..., None], -50)).map(lambda values: values.flatten(1, 2))


def find_face(
    finder: FaceFinder, meshes: MeshBatch, point_count: int, close_point_count: int, looks: Sequence[int]
) -> FoundFaces:
    """With the logits of the face, and of the best one elsewhere in the scan."""
    candidates = _survey(finder, meshes, point_count).best(looks[0])
    gains = (candidates.score.sigmoid() + 0.05) / candidates.size.square()
    density = _denser_near(meshes, candidates.nose, 2 * candidates.size, gains)
    points = sample_surface(meshes, close_point_count, density).points
    for count in looks:
        candidates = _look(finder, points, candidates.best(count).pose(PATCH_SIZE / 2 / USUAL_FACE_PX), PATCH_SIZE)
    pose = candidates.best(1).pose(1)[:, 0]
    elsewhere = candidates.score.where(pose(candidates.nose).norm(dim=2) > 1, -50)
    return FoundFaces(
        replace(pose, translation=pose.translation + points.new_tensor(anatomy.UNIT_NOSE_TIP)),
        {"face_score": candidates.score.amax(1), "second_face_score": elsewhere.amax(1)},
    )
