"""The 17 initial landmarks of thesis §4.2.1, by rules of geometry on a face that looks forward.

The rules run on depth images of the unit face, so the 30° of a sharp edge always spans the same distance.
"""

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.core import anatomy
from facenet3d.geometry.closest import dot
from facenet3d.geometry.filters import close_pits, dilate, masked_blur
from facenet3d.geometry.mesh import MeshBatch, gather_rows
from facenet3d.geometry.rendering import BACKGROUND, pixel_centres, rasterize
from facenet3d.stages.landmarks.views import View

#: The landmarks that are also the network's, and the supraaurale and postaurale of each ear.
ON_FACE, ON_EARS = anatomy.indices("prn se sn al ac ch en ex"), ("sa_r", "pa_r", "sa_l", "pa_l")
_FRONT, _SIZE = View((0, -0.15, 0), 0.9, 0.7, ""), 144
_SIDES = [View((0, 0.1, -1.1), 0.7, 2.0, "", left_deg=turn) for turn in (-90, 90)]
_SIDE_SIZE = 64
# Lengths are in face widths.
_TIP_CAP = 0.004
# An ear stands out from the head by this much, over at least this area; its width is under twice the reach.
_EAR_RELIEF, _EAR_AREA, _EAR_REACH_PX = 0.05, 0.04, 10
_EAR_DEPTH, _EAR_LENGTH = 0.14, 0.5
# The middle of an eye, and where the search for it ends without an ear.
_EYE_MIDDLE, _EYE_REACH = 0.38, 0.62
# Where a blurred scan has no edge of 30° in a region, this share of the region's sharpest counts as sharp.
_SHARPEST = 0.7


class _Image:
    """The pixels of a view, in a row, as points of the unit face."""

    def __init__(self, meshes: MeshBatch, view: View, size: int) -> None:
        camera = view.from_unit_face(meshes.device)
        depth = rasterize(camera.move(meshes), size, view.near / view.radius).depth
        self.hit = depth > BACKGROUND
        self.depth = masked_blur(depth, self.hit, 0.6).where(self.hit, BACKGROUND)
        flat = pixel_centres(size, meshes.device).expand(meshes.size, -1, -1, -1)
        self.grid = camera.inverse()(torch.cat([flat, self.depth[..., None]], -1).flatten(1, 2)).view(-1, size, size, 3)
        self.points, self.seen = self.grid.flatten(1, 2), self.hit.flatten(1)

    def at_most(self, values: Tensor, region: Tensor) -> tuple[Float[Tensor, "B 3"], Bool[Tensor, " B"]]:
        """The point of the region where `values` is largest, and whether the region holds any."""
        top, pixel = values.where(region & self.seen, -torch.inf).max(1)
        return gather_rows(self.points, pixel), top > -torch.inf

    def normals_and_creases(self) -> tuple[Float[Tensor, "B N 3"], Float[Tensor, "B N"]]:
        """The angle is that between the normals on either side of a pixel, where the surface is hollow."""
        down, across = torch.gradient(self.grid, dim=(1, 2))
        normals = normalize(torch.linalg.cross(down, across), dim=-1)
        creases = torch.zeros_like(self.depth)
        for step in ((0, 1), (1, 0), (1, 1), (1, -1)):
            back = (-step[0], -step[1])
            before, after = normals.roll(step, (1, 2)), normals.roll(back, (1, 2))
            hollow = dot(after - before, self.grid.roll(back, (1, 2)) - self.grid.roll(step, (1, 2))) < 0
            creases = creases.maximum(dot(before, after).clamp(-1, 1).acos().rad2deg() * hollow)
        return normals.flatten(1, 2), creases.flatten(1)


def _between(values: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    return (values > low) & (values < high)


def _ear(meshes: MeshBatch, view: View) -> list[tuple[Tensor, Tensor]]:
    """The highest and the hindmost point of what stands out from the side of the head."""
    image = _Image(meshes, view, _SIDE_SIZE)
    # Beyond the scan's rim nothing is known, so the rim itself does not stand out.
    head = dilate(-dilate(-image.depth.where(image.hit, -BACKGROUND), _EAR_REACH_PX).clamp_min(-2), _EAR_REACH_PX)
    relief = ((image.depth - head) * view.radius > _EAR_RELIEF).float()
    x, y, z = image.points.unbind(-1)
    ear = (-close_pits(-close_pits(relief)) > 0).flatten(1) & _between(y, -0.45, 0.55) & _between(z, -1.6, -0.8)
    # The skull behind the ear and hair above it may stand out too, but not as far as the ear's outermost point.
    outermost, _ = image.at_most(x.abs(), ear)
    ear &= (x.abs() > outermost[:, :1].abs() - _EAR_DEPTH) & (
        (image.points - outermost[:, None]).norm(dim=2) < _EAR_LENGTH
    )
    ear &= ear.sum(1, keepdim=True) * (2 * view.radius / _SIDE_SIZE) ** 2 > _EAR_AREA
    return [image.at_most(y + 0.01 * z, ear), image.at_most(-z - 0.01 * y.abs(), ear)]


def geometric_landmarks(
    meshes: MeshBatch, sharp_edge_deg: float
) -> tuple[Float[Tensor, "B 17 3"], Bool[Tensor, "B 17"]]:
    """`ON_FACE` and `ON_EARS` of crops on the unit face, and whether each was found."""
    image = _Image(meshes, _FRONT, _SIZE)
    (x, y, z), (normals, creases) = image.points.unbind(-1), image.normals_and_creases()

    def sharp(region: Tensor) -> Tensor:
        sharpest = (creases * (region & image.seen)).amax(1, keepdim=True)
        return region & (creases >= (_SHARPEST * sharpest).clamp_max(sharp_edge_deg))

    nose = (x.abs() < 0.22) & _between(y, -0.2, 0.08)
    highest, found = image.at_most(z, nose)
    cap = (nose & (z >= highest[:, 2:] - _TIP_CAP))[..., None]
    prn = (image.points * cap).sum(1) / cap.sum(1).clamp_min(1)
    across, up = x - prn[:, :1], y - prn[:, 1:2]

    profile = across.abs() <= _FRONT.radius / _SIZE
    se = image.at_most(-z, profile & _between(up, 0.15, 0.5))
    # Under an infant's nose the profile falls all the way to the lip, so depth counts from a line that leans back.
    sn = image.at_most(0.55 * up - z, profile & _between(up, -0.24, -0.03))
    se_x, se_y, sn_y = se[0][:, :1], se[0][:, 1:2], sn[0][:, 1:2]
    ears = [_ear(meshes, view) for view in _SIDES]

    sided = []
    for side, (_, (pa, has_ear)) in zip((-1, 1), ears, strict=True):
        wing = _between(y, sn_y, prn[:, 1:2] + 0.02) & _between(side * across, 0.08, 0.3)
        mouth = _between(y - sn_y, -0.42, -0.14) & _between(side * x, 0.1, 0.38)
        reach = (0.8 * side * pa[:, :1]).where(has_ear[:, None], _EYE_REACH).clamp(0.5, _EYE_REACH)
        corners = []
        # Each half of the eye has its own sharpest edge: the outer corner's is mostly the softer.
        for start, end, edge in ((0.12, _EYE_MIDDLE, side * se_x), (_EYE_MIDDLE, reach, reach)):
            half = sharp(_between(y - se_y, -0.13, 0.05) & _between(side * (x - se_x), start, end))
            back = z.where(half & image.seen, torch.inf).amin(1, keepdim=True)
            corners.append(image.at_most(-torch.hypot(side * x - edge, z - back), half))
        sided.append(
            [
                image.at_most(side * normals[..., 0], wing),
                image.at_most(side * x, sharp(wing)),
                image.at_most(side * x, sharp(mouth)),
                *corners,
            ]
        )
    rows = [(prn, found), se, sn, *(each for pair in zip(*sided, strict=True) for each in pair), *ears[0], *ears[1]]
    points, found = (torch.stack(column, 1) for column in zip(*rows, strict=True))
    return points * found[..., None], found
