"""Finding the face in a scan of any pose, unit and clutter."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d import anatomy
from facenet3d.geometry.clusters import largest_clusters
from facenet3d.geometry.filters import dilate
from facenet3d.geometry.mesh import MeshBatch, gather_rows, take
from facenet3d.geometry.rendering import BACKGROUND, look_up, splat
from facenet3d.geometry.sampling import sample_surface
from facenet3d.geometry.transforms import Similarity, frame_from_axes
from facenet3d.models.finder import PATCH_SIZE, USUAL_FACE_PX, FaceFinder

#: Points over the whole scan, and then about the candidates.
_POINTS, _CLOSE_POINTS = 60_000, 20_000
#: Picture sizes, and the stride through the points that still fills each. Between them the finder
#: sees faces from as wide as the scan to a twentieth of it.
_SIZES = ((24, 8), (56, 3), (144, 1))
#: How many candidates get each further look, upright and at the usual size.
_LOOKS = (10, 5, 3)
_CLUSTERS, _CLUSTER_POINTS = 3, 320
# Pieces farther apart than this share of the root of the area are framed apart, if they hold enough of it.
_CLUSTER_GAP, _SMALLEST_CLUSTER = 0.2, 0.006
# In face widths: no nose tip is this far behind what surrounds it.
_HOLE_DEPTH = 0.5
_GOLDEN = (1 + 5**0.5) / 2
_ICOSAHEDRON = [p for a in (-1, 1) for b in (-_GOLDEN, _GOLDEN) for p in ((0, a, b), (a, b, 0), (b, 0, a))]


@dataclass(frozen=True)
class Found:
    unit_from_scan: Similarity
    score: Float[Tensor, " B"]  # a logit
    second_score: Float[Tensor, " B"]  # of the best face elsewhere in the scan


@dataclass(frozen=True)
class _Candidates:
    """The rows of a table: score, nose tip (3), size, and the axes of the face (9), in the scan's frame."""

    table: Float[Tensor, "B N 14"]

    @property
    def score(self) -> Tensor:
        return self.table[..., 0]

    def pose(self, radius: float) -> Similarity:
        """Views centred on the nose tips, `radius` unit faces wide."""
        return Similarity.looking_at(
            self.table[..., 1:4], self.table[..., 5:].unflatten(-1, (3, 3)), self.table[..., 4] * radius
        )

    def best(self, count: int) -> "_Candidates":
        """The highest scores, best first, that are not a better candidate over again."""
        table = gather_rows(self.table, self.score.topk(min(6 * count, self.score.shape[1])).indices)
        nose, size, axes = table[..., 1:4], table[..., 4], table[..., 5:]
        near = (nose[:, :, None] - nose[:, None]).norm(dim=-1) < 0.4 * size[:, None]
        repeats = (near & (axes @ axes.mT > 2.5)).tril(-1).any(2)  # a trace of 2.5 is a turn of 41°
        return _Candidates(gather_rows(table, (table[..., 0] - 100 * repeats).topk(count).indices))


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
    columns = [
        score.view(*shape, 1),
        views.inverse()(nose)[:, :, 0],
        (log_size.exp().view(shape) / views.scale)[..., None],
    ]
    return _Candidates(torch.cat([*columns, axes.flatten(2)], -1))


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


def _survey(finder: FaceFinder, meshes: MeshBatch) -> _Candidates:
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
        meshes, _POINTS, _denser_near(meshes, centre, 2 * radius, counts / share.clamp_min(1e-3))
    ).points

    scan, cluster = counts.nonzero().unbind(1)
    toward = normalize(points.new_tensor(_ICOSAHEDRON), dim=1)
    axes = frame_from_axes(toward, points.new_tensor([0.3, 1, 0.1]).expand_as(toward)).expand(len(scan), -1, -1, -1)
    views = Similarity.looking_at(
        centre[scan, cluster, None], axes, radius[scan, cluster, None].expand(-1, len(toward))
    )
    seen = torch.cat([_look(finder, take(points[:, ::stride], scan), views, size).table for size, stride in _SIZES], 1)
    # A piece that is not there repeats the first, with no score.
    table = take(seen, (cluster == 0).nonzero()[:, 0])[:, None].repeat(1, _CLUSTERS, 1, 1)
    table[..., 0] = -50
    table[scan, cluster] = seen
    return _Candidates(table.flatten(1, 2))


def find_face(finder: FaceFinder, meshes: MeshBatch) -> Found:
    candidates = _survey(finder, meshes).best(_LOOKS[0])
    nose, size = candidates.table[..., 1:4], candidates.table[..., 4]
    gains = (candidates.score.sigmoid() + 0.05) / size.square()
    points = sample_surface(meshes, _CLOSE_POINTS, _denser_near(meshes, nose, 2 * size, gains)).points
    for count in _LOOKS:
        candidates = _look(finder, points, candidates.best(count).pose(PATCH_SIZE / 2 / USUAL_FACE_PX), PATCH_SIZE)
    pose = candidates.best(1).pose(1)[:, 0]
    elsewhere = pose(candidates.table[..., 1:4]).norm(dim=2) > 1
    unit_from_scan = Similarity(pose.rotation, pose.scale, pose.translation + nose.new_tensor(anatomy.UNIT_NOSE_TIP))
    return Found(unit_from_scan, candidates.score.amax(1), candidates.score.masked_fill(~elsewhere, -50).amax(1))
