"""What is drawn on a face. Everything is in the frame of the mesh that the browser holds: the uncorrected result's."""

import numpy as np
import torch
from scipy.spatial import KDTree

from facenet3d.core import anatomy
from facenet3d.core.result import Mesh, Result
from facenet3d.geometry.mesh import vertex_normals
from facenet3d.geometry.rendering import BACKGROUND, look_up, rasterize
from facenet3d.geometry.transforms import Similarity
from facenet3d.pipeline.corrections import Remeasurer
from facenet3d.report.pictures import scale_colours
from facenet3d.stages.measures.grid import AXIS_Z, PATCHES, Area

#: Each map's title, with the value at the top of its scale and its unit.
MAPS = {
    "Distance to the mirror image": (6.0, "mm"),
    "Grid: radius difference": (6.0, "mm"),
    "Grid: angle difference": (60.0, "°"),
}
_GRIDS = dict(zip(list(MAPS)[1:], ("rd_mm", "ad_deg"), strict=True))
_STEPS_PER_PATCH, _DEPTH_SIZE = 5, 256
# In face widths: a template vertex speaks for the skin this near, and lines float this far above the skin.
_NEAR, _FLOAT = 0.05, 0.004


def points_of(base: Remeasurer, result: Result, selected: str | None, uncertainty: bool, names: bool) -> list[dict]:
    sheet = base.surfaces.registered
    normals = vertex_normals(torch.from_numpy(sheet.vertices), torch.from_numpy(sheet.faces)).numpy()
    placed = {name: base.result.in_face_frame(point) for name, point in result.landmarks.items() if point is not None}
    for side in anatomy.SIDES:  # Without a cleft there, the lateral peak is the medial one.
        if f"cpl_{side}" != selected and np.array_equal(placed.get(f"cpl_{side}", 0), placed.get(f"cph_{side}", 1)):
            del placed[f"cpl_{side}"]
    return [
        {
            "name": name,
            "at": at.tolist(),
            "normal": normals[np.square(sheet.vertices - at).sum(1).argmin()].round(2).tolist(),
            "state": result.states[name],
            "radius": uncertainty * (result.uncertainty_mm[name] or 0),
            "selected": name == selected,
            "labelled": names and name in anatomy.STANDARD,
            "movable": True,
        }
        for name, at in placed.items()
    ]


def _area(base: Remeasurer, result: Result) -> Area:
    known = result.face_landmarks
    return Area.bridge_to_mouth(base.unit(np.array([[known.get(name, np.zeros(3)) for name in anatomy.LANDMARKS]])))


def map_colours(base: Remeasurer, result: Result, mesh: Mesh, title: str) -> bytes:
    """Red, green and blue for each vertex of `mesh`."""
    assert result.surfaces is not None
    if title in _GRIDS:
        patch, inside = _area(base, result).patch(
            base.unit(result.in_face_frame(base.result.in_scan_frame(mesh.vertices)))[None]
        )
        values = np.where(inside[0], result.grid[_GRIDS[title]].ravel()[patch[0] % PATCHES**2], np.nan)
    else:
        distances, nearest = KDTree(base.surfaces.registered.vertices).query(
            mesh.vertices, 3, distance_upper_bound=_NEAR * base.width
        )
        found = np.append(result.surfaces.asymmetry, np.nan)[nearest]
        weights = np.isfinite(found) / (distances + 1e-3)
        with np.errstate(invalid="ignore"):
            values = (np.nan_to_num(found) * weights).sum(1) / weights.sum(1)
    return scale_colours(values / MAPS[title][0]).astype(np.uint8).tobytes()


@torch.inference_mode()
def grid_lines(base: Remeasurer, result: Result) -> list[float]:
    """The ends of short segments along chapter 7's grid, where it lies on the skin."""
    area, to_face = _area(base, result), base.midplane(result.plane).face_frame()
    meshes = to_face.move(base.surface.meshes)
    x, y, z = meshes.vertices.unbind(1)
    unrolled = meshes.with_vertices(torch.stack([torch.atan2(x, z - AXIS_Z), y, torch.hypot(x, z - AXIS_Z)], 1))
    radii = rasterize(
        Similarity.identity(1, x.device).move(unrolled.select(unrolled.all_corners(z > AXIS_Z))[0]), _DEPTH_SIZE
    ).depth

    across = torch.linspace(-1, 1, 2 * PATCHES * _STEPS_PER_PATCH + 1) * area.half_angle[0]
    down = torch.lerp(area.top[0], area.bottom[0], torch.linspace(0, 1, PATCHES * _STEPS_PER_PATCH + 1))
    angle, height = torch.meshgrid(across, down, indexing="ij")
    radius = look_up(
        radii, torch.stack([angle, height], -1).flatten(0, 1), torch.zeros(angle.numel(), dtype=torch.long)
    ).view_as(angle)
    radius = radius.where(radius > BACKGROUND, torch.nan) + _FLOAT
    points = torch.stack([radius * angle.sin(), height, AXIS_Z + radius * angle.cos()], -1)
    lines = points[::_STEPS_PER_PATCH], points[:, ::_STEPS_PER_PATCH].transpose(0, 1)
    segments = torch.cat([torch.stack([each[:, :-1], each[:, 1:]], 2).flatten(0, 1) for each in lines])
    ends = to_face.inverse()(segments[segments.isfinite().all((1, 2))].view(1, -1, 3)) * base.width
    return ends.double().round(decimals=3).flatten().tolist()
