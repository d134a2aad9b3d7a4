"""Pictures of one result. Each shows the subject as if facing them, and marks their right and left."""

import io
from functools import cache

import numpy as np
import torch
from PIL import Image, ImageChops, ImageDraw, ImageFont

from facenet3d.core.anatomy import STANDARD
from facenet3d.core.result import Mesh, Result, Surfaces
from facenet3d.geometry.mesh import MeshBatch, take
from facenet3d.geometry.rendering import Raster, pixel_coordinates, rasterize
from facenet3d.geometry.topology import half_edges
from facenet3d.geometry.transforms import Similarity
from facenet3d.models.layers import surface_channels
from facenet3d.stages.landmarks.views import View

#: File name and caption of each picture.
PICTURES = {
    "landmarks.jpg": "Landmarks. A ring is inferred, since the scan has no skin there; a blue one was corrected.",
    "crop.jpg": "The crop, from the subject's left, with the mid-facial plane's trace.",
    "plane.jpg": "The mid-facial plane from below, with the line along the columella to the nose tip.",
    "asymmetry.jpg": "Distance from each point's mirror image to the scan. Grey is not on the scan.",
}
_SIZE = 400
_FRONT = View((0, -0.25, 0), 0.95, 8, "")
_OBLIQUE = View((0, 0.2, -0.5), 1.5, 8, "", left_deg=40)
_BELOW = View((0, -0.2, 0), 0.85, 8, "", below_deg=40)
_WHOLE = View((0, 0.0, 0), 1.2, 8, "")
_BACKGROUND, _SKIN, _OFF_SCAN = (24, 30, 40), (232, 222, 212), (120, 120, 120)
_LANDMARK, _PLANE, _INK = (213, 62, 0), (0, 114, 200), (10, 30, 70)
# Pale to dark, so that the scale also reads in grey and with any colour vision.
_SCALE = np.array([(245, 245, 235), (253, 212, 100), (236, 120, 40), (160, 40, 90), (50, 15, 90)])
_SCALE_MM = 6
_SIGNED_SCALE = np.array([(20, 70, 150), (110, 170, 220), (245, 245, 240), (240, 150, 100), (160, 25, 35)])
_PALETTES = [
    np.stack([np.interp(np.arange(255), np.linspace(0, 254, len(scale)), each) for each in scale.T], 1)
    for scale in (_SCALE, _SIGNED_SCALE)
]


SCALE_CSS = f"linear-gradient(90deg, {', '.join(f'rgb({r} {g} {b})' for r, g, b in _SCALE)})"
_PORTRAIT, _PORTRAIT_SIZE = View((0, -0.2, 0), 0.68, 8, "", below_deg=8), 256


def scale_colours(shares: np.ndarray, signed: bool = False) -> np.ndarray:
    """Red, green and blue for values from 0 to 1; grey for NaN."""
    return np.vstack([_PALETTES[signed], _OFF_SCAN]).astype(np.float32)[
        np.nan_to_num(shares.clip(0, 1) * 254, nan=255).astype(int)
    ]


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


class _Picture:
    def __init__(self, mesh: Mesh, face_width: float, view: View, size: int = _SIZE) -> None:
        unit = Similarity(torch.eye(3), torch.tensor(1 / face_width), torch.zeros(3))
        self.camera, self.size = view.from_unit_face(torch.device("cpu")) @ unit, size
        vertices, faces = self.camera(torch.from_numpy(mesh.vertices).float()), torch.from_numpy(mesh.faces)
        (ax, bx, cx), (ay, by, cy) = (take(axis.contiguous(), faces).unbind(1) for axis in vertices.T[:2])
        # The mesh faces outward, so what faces away is hidden, or is the inside of the head.
        self.facing = ((bx - ax) * (cy - ay) > (by - ay) * (cx - ax)).nonzero()[:, 0]
        self.raster: Raster = rasterize(MeshBatch.pack([vertices], [take(faces, self.facing)]), size)

    def paint(
        self, face_colours: np.ndarray | None = None, relief: float = 0.75, sides: bool = True
    ) -> ImageDraw.ImageDraw:
        mask, x, y = (each[0] for each in surface_channels(self.raster.depth, 2 / self.size))
        light = (0.12 * -x + 0.2 * y + 0.88 * (1 - (x * x + y * y) / 4).clamp_min(0).sqrt()).clamp(0, 1)
        self.image = Image.new("RGB", (self.size, self.size), _BACKGROUND)
        if face_colours is None:
            colours = Image.new("RGB", self.image.size, _SKIN)
        else:
            shown = np.vstack([face_colours[self.facing], _BACKGROUND]).astype(np.uint8)
            colours = Image.fromarray(shown.take(self.raster.faces[0].numpy(), 0))
        shade = Image.fromarray((255 * (1 - relief + relief * light)).byte().numpy()).convert("RGB")
        self.image.paste(ImageChops.multiply(colours, shade), mask=Image.fromarray(mask.bool().numpy()))
        draw = ImageDraw.Draw(self.image)
        for letter, across in (("R", 16), ("L", self.size - 16)) if sides else ():
            draw.text((across, 18), letter, "white", _font(22), "mm", stroke_width=2, stroke_fill=_BACKGROUND)
        return draw

    def pixels(self, points: np.ndarray) -> list[tuple[float, float]]:
        column, row = pixel_coordinates(self.camera(torch.from_numpy(points).float()), self.size)
        return list(zip(column.tolist(), row.tolist(), strict=True))

    def jpeg(self) -> bytes:
        self.image.save(content := io.BytesIO(), "JPEG", quality=90, subsampling=0)
        return content.getvalue()


def _draw_plane(draw: ImageDraw.ImageDraw) -> None:
    draw.line([(_SIZE // 2 - 1, 0), (_SIZE // 2 - 1, _SIZE)], _PLANE, 2)


def _draw_points(
    draw: ImageDraw.ImageDraw, picture: _Picture, points: dict[str, np.ndarray], states: dict[str, str]
) -> None:
    for name, centre in zip(points, picture.pixels(np.reshape(list(points.values()), (-1, 3))), strict=True):
        draw.circle(
            centre,
            2.6 if name in STANDARD else 1.6,
            {"measured": _LANDMARK, "corrected": _PLANE}.get(states[name]),
            _LANDMARK,
        )


def _landmarks(result: Result, face: Mesh, width: float, points: dict[str, np.ndarray]) -> bytes:
    picture = _Picture(face, width, _FRONT)
    draw = picture.paint()
    draw.line([(_SIZE // 2, 0), (_SIZE // 2, _SIZE)], _PLANE)
    _draw_points(draw, picture, points, result.states)
    for name, point in points.items():
        ((x, y),) = picture.pixels(point[None])
        # Crowded pairs are named on one side each.
        if name in STANDARD and name not in ("al_r", "ac_l", "cph_l", "sbal_r", "ls"):
            anchor, x = ("rm", x - 5) if name.endswith("_r") else ("lm", x + 5)
            draw.text((x, y), name.partition("_")[0], _INK, _font(11), anchor)
    return picture.jpeg()


def _crop(result: Result, face: Mesh, width: float, points: dict[str, np.ndarray], surfaces: Surfaces) -> bytes:
    picture = _Picture(face, width, _OBLIQUE)
    draw = picture.paint()
    edges = half_edges(torch.from_numpy(surfaces.registered.faces)).numpy()
    ends = surfaces.registered.vertices[edges[surfaces.on_surface[edges].all(1)]]
    start, end = ends[(ends[:, 0, 0] < 0) & (ends[:, 1, 0] > 0)].transpose(1, 0, 2)
    for centre in picture.pixels(start + (end - start) * start[:, :1] / (start - end)[:, :1]):
        draw.circle(centre, 1, _PLANE)
    _draw_points(draw, picture, {name: p for name, p in points.items() if not name.endswith("_r")}, result.states)
    return picture.jpeg()


def _plane(result: Result, face: Mesh, width: float, points: dict[str, np.ndarray]) -> bytes:
    picture = _Picture(face, width, _BELOW)
    draw = picture.paint()
    _draw_plane(draw)
    if points.keys() >= {"sn", "c", "prn"}:
        draw.line(picture.pixels(np.stack([points["sn"], points["c"], points["prn"]])), _LANDMARK, 2)
    nose = {
        name: p
        for name, p in points.items()
        if name.partition("_")[0] in ("prn", "sn", "c", "ac", "sbal", "nt", "nm", "nl")
    }
    _draw_points(draw, picture, nose, result.states)
    return picture.jpeg()


@torch.inference_mode()
def map_picture(
    mesh: Mesh, face_width: float, values: np.ndarray, top: float, unit: str, signed: bool = False
) -> bytes:
    """A value at each vertex, on a scale up to `top` that starts at 0, or if `signed` as far below."""
    picture, share = _Picture(mesh, face_width, _WHOLE), values[mesh.faces].mean(1) / top
    colours = scale_colours((share + 1) / 2 if signed else share, signed)
    draw = picture.paint(colours, 0.55)
    bar = Image.fromarray(scale_colours(np.linspace(1, 0, 120), signed)[:, None].astype(np.uint8)).resize((10, 120))
    picture.image.paste(bar, (8, _SIZE - 132))
    for label, row in zip(
        (f"{top:g} {unit}", *(f"{each:g}" for each in ((0, -top) if signed else (top / 2, 0)))),
        (132, 72, 12),
        strict=True,
    ):
        draw.text((22, _SIZE - row), label, "white", _font(12), "lm", stroke_width=1, stroke_fill=_BACKGROUND)
    return picture.jpeg()


@torch.inference_mode()
def portrait(result: Result) -> bytes:
    """Nose and lip with nothing drawn on them. Whoever shows it marks right and left, since it may be mirrored."""
    assert result.surfaces is not None
    picture = _Picture(result.surfaces.face, result.surfaces.face_width, _PORTRAIT, _PORTRAIT_SIZE)
    picture.paint(sides=False)
    return picture.jpeg()


@torch.inference_mode()
def draw_pictures(result: Result) -> dict[str, bytes]:
    """The JPEG of each of `PICTURES`."""
    assert result.surfaces is not None
    face, width, points = result.surfaces.face, result.surfaces.face_width, result.face_landmarks
    scale = (_SCALE_MM, "mm") if result.mm_per_unit else (0.08, "face widths")
    pictures = [
        _landmarks(result, face, width, points),
        _crop(result, face, width, points, result.surfaces),
        _plane(result, face, width, points),
        map_picture(result.surfaces.registered, width, result.surfaces.asymmetry, *scale),
    ]
    return dict(zip(PICTURES, pictures, strict=True))
