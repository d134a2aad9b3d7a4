"""The geometric operations as differentiable functions of the vertices.

Each takes a `MeshBatch` or a PyTorch3D `Meshes`, in float32 or float64 and on any device, and answers in the meshes'
own frames and unit. Triangles must face outward. `landmarks` are by name, each (B, 3) or (3,), or else a list
with each mesh's. So results' will do: their `landmarks` for the scans, and `face_landmarks` for the crops.
Which triangle is closest, and which patch holds a point, is chosen anew at each call and has no gradient.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.core.result import GRIDS
from facenet3d.geometry.closest import EXACT_CANDIDATES, Closest, TriangleSurface
from facenet3d.geometry.curvature import curvatures
from facenet3d.geometry.mesh import MeshBatch, area_vectors, sum_by, take, vertex_areas, vertex_normals
from facenet3d.geometry.sampling import sample_triangles
from facenet3d.geometry.topology import one_rings
from facenet3d.geometry.transforms import Similarity
from facenet3d.geometry.windows import tapered, window_sums
from facenet3d.models.bundle import SHIPPED, Bundle
from facenet3d.stages.landmarks.pose import unit_face_from
from facenet3d.stages.landmarks.protocol import markers_of
from facenet3d.stages.measures.asymmetry import COARSE_STRIDE, GridAsymmetry, WeightedPoints
from facenet3d.stages.measures.catalogue import needed_landmarks
from facenet3d.stages.measures.protocol import Asymmetry
from facenet3d.stages.midplane.mirror import MirrorPlane
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.midplane.robust import RobustPlane, skin_points
from facenet3d.stages.regions import operators, signatures
from facenet3d.stages.registration.allen import AllenRegistration
from facenet3d.stages.registration.protocol import Registration, RegistrationMethod

__all__ = [  # noqa: RUF022 (The reference lists them in this order.)
    "MeshBatch", "curvature", "Curvature", "soft_histograms", "closest_points", "Closest",
    "register", "midplane", "mirror_plane", "asymmetry",
]  # fmt: skip

Named = Mapping[str, Any] | Sequence[Mapping[str, Any]]
# In face widths: the error that given landmarks are taken to have, about a rater's.
_SPREAD = 0.015
# Curvatures below this, for each mm, are as good as flat.
_FLAT = 1e-3
# In square face widths: the area for each sample of the whole surface, and of nose and lip, as in the pipeline.
_SURFACE_UNIT, _GRID_UNIT = 1.5e-4, 2e-5
_MIRRORED_TRIANGLES = 4000
# In face widths: landmarks or a plane as far as this from the face belong to another frame.
_ELSEWHERE = 0.25


@dataclass(frozen=True)
class Curvature:
    """At each packed vertex. As in Besl and Jain, the mean curvature is negative at a peak."""

    mean: Float[Tensor, " V"]
    gaussian: Float[Tensor, " V"]


def curvature(meshes: Any) -> Curvature:
    """From the shape operator that best takes each vertex's edges to the changes of the normal along them."""
    meshes = MeshBatch.of(meshes)
    normals, rings = vertex_normals(meshes.vertices, meshes.faces), one_rings(meshes.faces, len(meshes.vertices))
    mean, gaussian = curvatures(meshes.vertices[None], normals[None], rings[None])
    return Curvature(mean[0], gaussian[0])


def soft_histograms(
    meshes: Any, radii_mm: Sequence[float] = signatures.HISTOGRAM_RADII_MM, bins: int = signatures.BINS
) -> Float[Tensor, "V radii 2 bins"]:
    """Thesis §5.2 for meshes in mm: about each packed vertex, the histograms of shape index and of curvedness.

    Each sums to 1. A neighbour counts by its area, less toward the radius, and is shared among the nearest bins.
    """
    meshes = MeshBatch.of(meshes)
    found, (low, high) = curvature(meshes), meshes.vertices.new_tensor(signatures.CURVEDNESS_PER_MM).log()
    shape, size = (each(found.mean, found.gaussian, _FLAT) for each in (operators.shape_index, operators.curvedness))
    places = bins * torch.stack([shape, (size.log() - low) / (high - low)], 1)
    shares = (-2 * (places[..., None] - 0.5 - torch.arange(bins, device=meshes.device)).square()).softmax(-1)
    values = shares.flatten(1) * vertex_areas(meshes.vertices, meshes.faces)[:, None]
    # Padding a small mesh to a large one's size would cost more than the loop.
    counts = torch.bincount(meshes.vertex_owner, minlength=meshes.size).tolist()
    clouds = zip(meshes.vertices[None].split(counts, 1), values[None].split(counts, 1), strict=True)
    sums = torch.cat([window_sums(*cloud, radii_mm, tapered)[0] for cloud in clouds]).unflatten(-1, (2, bins))
    return sums / sums.sum(-1, keepdim=True).clamp_min(1e-12)


def closest_points(meshes: Any, points: Float[Tensor, "B M 3"]) -> Closest:
    """The closest place on each mesh's triangles to each of its points, with gradients to the points too.

    It tries the triangles of the 12 nearest points of a dense sample, which misses the best only among slivers.
    """
    meshes = MeshBatch.of(meshes)
    if (points := _like(points, meshes)).ndim != 3 or (len(points), points.shape[2]) != (meshes.size, 3):
        raise ValueError(f"the points must have the shape ({meshes.size}, M, 3), not {tuple(points.shape)}")
    area = sum_by(meshes.areas().detach(), meshes.face_owner, meshes.size)
    unit_area = area / torch.bincount(meshes.face_owner, minlength=meshes.size) / EXACT_CANDIDATES * 2
    found = TriangleSurface(meshes, unit_area.clamp_max(area / 100)).closest(points, EXACT_CANDIDATES)
    return replace(found, distances=(found.points - points).norm(dim=-1))  # whose gradient is finite at 0


@cache
def _shipped_bundle() -> Bundle:
    with torch.inference_mode(False):
        return Bundle.load(SHIPPED, torch.device("cpu"))


def _like(values: Any, meshes: MeshBatch) -> Tensor:
    return torch.as_tensor(values, dtype=meshes.vertices.dtype, device=meshes.device)


def _stacked(values: Sequence[Any], meshes: MeshBatch) -> Tensor:
    if len(values) != meshes.size:
        raise ValueError(f"a list must have one entry for each of the {meshes.size} meshes, not {len(values)}")
    return torch.stack([_like(each, meshes) for each in values])


def _surface(meshes: MeshBatch) -> TriangleSurface:
    """Of faces that are about 1 wide."""
    return TriangleSurface(meshes, meshes.vertices.new_full((meshes.size,), _SURFACE_UNIT))


def _moved_plane(plane: Midplane, transform: Similarity) -> Midplane:
    normal = (transform.rotation @ plane.normal[..., None])[..., 0]
    foot = transform((plane.normal * plane.offset[:, None])[:, None])[:, 0]
    return Midplane(normal, (normal * foot).sum(1), plane.support)


class _UnitFaces:
    """Meshes and their landmarks on the unit face, where the stages work."""

    def __init__(self, meshes: Any, landmarks: Named, needed: set[str]) -> None:
        meshes = MeshBatch.of(meshes)
        if not isinstance(landmarks, Mapping):
            shared = [name for name in landmarks[0] if all(each.get(name) is not None for each in landmarks)]
            landmarks = {name: _stacked([each[name] for each in landmarks], meshes) for name in shared}
        names = [name for name in anatomy.ON_SKIN if landmarks.get(name) is not None]
        stable = [anatomy.POINTS[k] for k in anatomy.STABLE]
        if missing := sorted(needed - set(names)):
            raise ValueError(f"the landmarks lack {', '.join(missing)}")
        if len(set(stable) & set(names)) < 4:
            raise ValueError(f"the landmarks must hold at least four of {', '.join(stable)}, which give the pose")
        given = torch.stack([_like(landmarks[name], meshes).expand(meshes.size, 3) for name in names], 1)
        if not given.isfinite().all():
            raise ValueError("a landmark is not finite: leave it out, or give None")
        self.template = _shipped_bundle().template.to(meshes.vertices)
        points, self.spread = markers_of(self.template, dict(zip(names, given.unbind(1), strict=True)), _SPREAD)
        self.unit_from_mesh = unit_face_from(points, (self.spread == _SPREAD)[:, anatomy.STABLE])
        self.points = self.unit_from_mesh(points).where((self.spread == _SPREAD)[..., None], self.template.points)
        self.surface = _surface(self.unit_from_mesh.move(meshes))
        found = self.surface.closest(self.points)
        if (found.distances.median(1).values > _ELSEWHERE).any():
            raise ValueError("the landmarks are not on the mesh: a result's crop goes with its face_landmarks")
        if (found.normals[..., 2].mean(1) < 0).any():
            raise ValueError("the triangles face inward, or the landmarks' right and left are swapped")

    def registered(self, method: RegistrationMethod | None = None) -> Registration:
        return (method or AllenRegistration())(self.template, self.surface, self.points, self.spread)

    def plane(self) -> Midplane:
        skin = skin_points(self.template, self.registered())
        return RobustPlane().fit(self.surface, skin, self.points, self.spread, torch.ones_like(self.spread))


def register(meshes: Any, landmarks: Named, method: RegistrationMethod | None = None) -> Registration:
    """The shipped template on each face, by `method` or else by `AllenRegistration()`."""
    faces = _UnitFaces(meshes, landmarks, set())
    found, back = faces.registered(method), faces.unit_from_mesh.inverse()
    places = {name: back(getattr(found, name)) for name in ("vertices", "scan_points", "points")}
    return replace(
        found, **places, normals=found.normals @ back.rotation.mT, model_residual=found.model_residual * back.scale
    )


def midplane(meshes: Any, landmarks: Named) -> Midplane:
    """The default plane, on which nose and lips have no say. Its normal points to the subject's left."""
    faces = _UnitFaces(meshes, landmarks, set())
    return _moved_plane(faces.plane(), faces.unit_from_mesh.inverse())


def mirror_plane(meshes: Any, steps: int = MirrorPlane.steps) -> Midplane:
    """The plane of the mirror method, which needs no landmarks. It must start within about 30° of x = 0."""
    meshes = MeshBatch.of(meshes)
    counts = torch.bincount(meshes.vertex_owner, minlength=meshes.size)
    centre = sum_by(meshes.vertices, meshes.vertex_owner, meshes.size) / counts[:, None]
    squares = (meshes.vertices - take(centre, meshes.vertex_owner)).square().sum(1)
    radius = (sum_by(squares, meshes.vertex_owner, meshes.size) / counts).sqrt()
    unit_from_mesh = Similarity.looking_at(centre, _like(torch.eye(3), meshes).expand(meshes.size, 3, 3), radius)
    surface, counts = _surface(unit_from_mesh.move(meshes)), torch.bincount(meshes.face_owner, minlength=meshes.size)
    # Triangles by their number and not by their area, which would choose others as the vertices move.
    shares = torch.arange(_MIRRORED_TRIANGLES, device=meshes.device).double() / _MIRRORED_TRIANGLES
    corners = take(surface.meshes.corners(), (shares * counts[:, None]).long() + (counts.cumsum(0) - counts)[:, None])
    area = area_vectors(corners).norm(dim=-1)
    plane = MirrorPlane(steps=steps).of_points(corners.mean(2), area / area.mean(1, keepdim=True), surface)
    return _moved_plane(plane, unit_from_mesh.inverse())


class _SmoothAsymmetry(GridAsymmetry):
    def samples(self, meshes: MeshBatch) -> tuple[WeightedPoints, WeightedPoints]:
        unit_area = meshes.vertices.new_full((meshes.size,), _GRID_UNIT)
        fine, coarse = (WeightedPoints.of(meshes, *sample_triangles(meshes, k * unit_area)) for k in (1, COARSE_STRIDE))
        return fine, coarse


def asymmetry(meshes: Any, landmarks: Named, plane: Midplane | tuple | list[tuple] | None = None) -> Asymmetry:
    """PD, RD, AD and the grid, about `plane` or else about `midplane`. A result's plane will do, or a list.

    The landmarks `se`, `sto`, `ac` and `ch` bound the areas. ED counts sharp edges, and so has no gradient.
    """
    faces = _UnitFaces(meshes, landmarks, needed_landmarks("pd_mm"))
    if plane is None:
        on_unit_face = faces.plane()
    else:
        batch, given = faces.surface.meshes, (plane.normal, plane.offset) if isinstance(plane, Midplane) else plane
        if isinstance(given[0], tuple) and len(given[0]) == 2:
            given = tuple(_stacked(each, batch) for each in zip(*given, strict=True))
        normal, offset = _like(given[0], batch).expand(batch.size, 3), _like(given[1], batch).expand(batch.size)
        length = normal.norm(dim=1)
        moved = _moved_plane(Midplane(normal / length[:, None], offset / length), faces.unit_from_mesh)
        on_unit_face = Midplane.through(moved.normal * moved.offset[:, None], moved.normal)
        if (on_unit_face.offset.abs() > _ELSEWHERE).any() or (on_unit_face.normal[:, 0] < 0.5).any():
            raise ValueError("the plane is far from the face's middle: on a result's crop it is ([1, 0, 0], 0)")
    to_face, width = on_unit_face.face_frame(), 1 / faces.unit_from_mesh.scale
    found = _SmoothAsymmetry()(faces.surface, to_face, to_face(faces.points))
    units = torch.stack([width**power for power in GRIDS.values()], 1)[..., None, None]
    grid = (found.grid.nan_to_num() * units).where(found.grid.isfinite(), torch.nan)
    return Asymmetry(grid, found.pd * width, found.rd * width, found.ad_deg)
