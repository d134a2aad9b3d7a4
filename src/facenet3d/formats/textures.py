"""A scan's colour at each vertex, from 0 to 1. Only files in the scan's own folder, or below it, are opened."""

import os
import re
import warnings
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from facenet3d.core.errors import ScanError
from facenet3d.formats.limits import MOST_TEXTURE_PIXELS
from facenet3d.formats.obj import read_obj_appearance

_LARGEST_LIBRARY_BYTES = 2**20
_TEXTURE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "TGA")
# Hue needs no finer picture, and a JPEG decodes several times faster at a fraction of its size.
_ENOUGH_PX = (1024, 1024)
# The options of map_Kd, each with its numbers or its on or off.
_OPTIONS = re.compile(rb"(-[a-z]+(\s+(on|off|[-+.\d]+)(?=\s))+\s+)*")


def _inside(folder: Path, reference: bytes) -> Path | None:
    """The file that a reference means, in any letter case. Of a path that leads elsewhere only the name counts."""
    parts = PureWindowsPath(reference.decode(errors="replace").strip('"')).parts
    for names in (parts, parts[-1:]):
        path = folder
        for name in names:
            entries = sorted(path.iterdir()) if path.is_dir() else []
            alike = [each for each in entries if each.name.casefold() == name.casefold()]
            if not alike:
                break
            path = path / name if path / name in alike else alike[0]
        else:
            # A link may lead out of the folder.
            if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
                return path
    return None


def _texture_files(folder: Path, libraries: list[bytes]) -> dict[bytes, Path | None]:
    """Each material's picture. Its `Kd` is left out: 3dMD writes brass there."""
    files, material = {}, b""
    for library in libraries:
        path = _inside(folder, library)
        for line in path.read_bytes().splitlines() if path and path.stat().st_size < _LARGEST_LIBRARY_BYTES else ():
            match line.lstrip(b"\xef\xbb\xbf").split(None, 1):
                case [keyword, name] if keyword.lower() == b"newmtl":
                    material = name.strip()
                case [keyword, words] if keyword.lower() == b"map_kd":
                    files[material] = _inside(folder, _OPTIONS.sub(b"", words, 1).strip())
    return files


def _too_large() -> ScanError:
    return ScanError(f"its texture has more than the limit of {MOST_TEXTURE_PIXELS:,} pixels")


def _sampled(image: Image.Image, uv: np.ndarray) -> np.ndarray:
    if image.width * image.height > MOST_TEXTURE_PIXELS:
        raise _too_large()
    image.draft("RGB", _ENOUGH_PX)
    pixels = np.asarray(image.convert("RGB"))
    column, row = (np.nan_to_num(uv, posinf=0, neginf=0) % 1 * pixels.shape[1::-1]).astype(int).T
    return np.where(
        np.isfinite(uv).all(1, keepdims=True), pixels[::-1][row % len(pixels), column % pixels.shape[1]] / 255, np.nan
    )


def obj_colours(path: Path, content: bytes, faces: np.ndarray) -> np.ndarray:
    """NaN where there is none. A material or texture file that is missing or damaged gives none."""
    appearance = read_obj_appearance(content)
    colours = appearance.vertex_colours / (255 if (appearance.vertex_colours > 1.5).any() else 1)
    try:
        files = _texture_files(path.parent, appearance.libraries)
        # An OBJ that names no material has the library's only one.
        textures = [files.get(name or next(iter(files), b"")) for name in appearance.materials]
        for texture in dict.fromkeys(filter(None, textures)):
            chosen = np.array([each == texture for each in textures])[appearance.face_material]
            with (
                warnings.catch_warnings(action="ignore"),
                Image.open(os.fspath(texture), formats=_TEXTURE_FORMATS) as image,
            ):
                colours[faces[chosen].ravel()] = _sampled(image, appearance.corner_uv[chosen].reshape(-1, 2))
    except Image.DecompressionBombError:
        raise _too_large() from None
    except OSError:
        pass
    return colours


def trimesh_colours(mesh: Any) -> np.ndarray:
    visual = getattr(mesh, "visual", None)
    if (kind := getattr(visual, "kind", None)) in ("vertex", "face"):
        return np.asarray(visual.vertex_colors)[:, :3] / 255  # type: ignore[union-attr]
    material = getattr(visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if kind == "texture" and image and visual.uv is not None:  # type: ignore[union-attr]
        return _sampled(image, np.asarray(visual.uv))  # type: ignore[union-attr]
    return np.full((len(mesh.vertices), 3), np.nan)
