"""PLY, STL and GLB, read by trimesh once their own claims have been checked."""

import io
import json
import struct
from collections import Counter

import numpy as np

from facenet3d.core.errors import ScanError
from facenet3d.formats.limits import check_counts
from facenet3d.formats.numerals import with_plain_nans
from facenet3d.formats.ply import plain_ply
from facenet3d.formats.textures import trimesh_colours

_STL_HEADER_BYTES, _STL_ROW_BYTES = 84, 50
#: For each of glTF's small integer types, the value that stands for 1.
_NORMALIZED_ONE = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}


def binary_stl_triangles(start: bytes) -> int | None:
    """How many the header claims, if within the limit; None for a text file."""
    if start.lstrip(b"\xef\xbb\xbf \t\r\n")[:5].lower() == b"solid" and b"\0" not in start[80:]:
        return None
    if b"\0" not in start and start.isascii():
        raise ScanError("it holds no mesh: it is neither kind of STL")
    check_counts(triangles=(count := int.from_bytes(start[80:_STL_HEADER_BYTES], "little")))
    return count


def _plain_stl(content: bytes) -> bytes:
    """Without bytes after a binary file's last triangle, or a name in another encoding than a text file's."""
    if (count := binary_stl_triangles(content[:1024])) is None:
        if b"endsolid" not in content[-1024:].lower():
            raise ScanError("the STL file is cut short")
        return with_plain_nans(content.decode("ascii", "ignore").encode())
    if len(content) < (size := _STL_HEADER_BYTES + _STL_ROW_BYTES * count):
        raise ScanError("the STL file is cut short")
    return content[:size]


def _scaled_by_nodes(scene: dict) -> bool:
    """trimesh reads `normalized` positions as whole numbers, so each such mesh gets a node that scales them."""
    nodes, count = scene.get("nodes", []), len(scene.get("nodes", []))
    for node in [node for node in nodes if "mesh" in node]:
        positions = [
            scene["accessors"][part["attributes"]["POSITION"]] for part in scene["meshes"][node["mesh"]]["primitives"]
        ]
        ones = {_NORMALIZED_ONE[each["componentType"]] if each.get("normalized") else 1 for each in positions}
        if len(ones) > 1 or any("sparse" in each for each in positions):
            raise ScanError("the GLB file's positions are sparse, or quantised in several ways: export it unquantised")
        if ones - {1}:
            node.setdefault("children", []).append(len(nodes))
            nodes.append({"mesh": node.pop("mesh"), "scale": [1 / ones.pop()] * 3})
    return len(nodes) > count


def _plain_glb(content: bytes) -> bytes:
    if not content.startswith(b"glTF"):
        raise ScanError("it holds no mesh: it does not start as a GLB file does")
    if len(content) < int.from_bytes(content[8:12], "little"):
        raise ScanError("the GLB file is cut short")
    scene = json.loads(content[20 : (data_start := 20 + int.from_bytes(content[12:16], "little"))])
    if any(name.endswith("_compression") for name in scene.get("extensionsRequired", ())):
        raise ScanError("the GLB file is compressed (Draco or meshopt): export it without compression")
    counts = [int(accessor["count"]) for accessor in scene.get("accessors", ())]
    vertices = corners = 0
    for mesh, uses in Counter(node["mesh"] for node in scene.get("nodes", ()) if "mesh" in node).items():
        for part in scene["meshes"][mesh]["primitives"]:
            vertices += uses * counts[part["attributes"]["POSITION"]]
            corners += uses * counts[part.get("indices", part["attributes"]["POSITION"])]
    check_counts(vertices, corners // 3)
    if sum(counts) > len(content):
        raise ScanError("the GLB file claims more data than it holds")
    if not _scaled_by_nodes(scene):
        return content
    text, data = json.dumps(scene).encode(), content[data_start:]
    text += b" " * (-len(text) % 4)
    return content[:8] + struct.pack("<2I", 20 + len(text) + len(data), len(text)) + b"JSON" + text + data


def read_container(suffix: str, content: bytes, colour: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Vertices, triangles and, if asked for, colours."""
    import trimesh

    try:
        content = {".ply": plain_ply, ".stl": _plain_stl, ".glb": _plain_glb}[suffix](content)
        # Given bytes and no folder, trimesh cannot follow a reference to another file.
        scene = trimesh.load_scene(io.BytesIO(content), suffix[1:], process=False, skip_materials=not colour)
        placed = [(scene.geometry[name], matrix) for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry)]
        vertices, faces = trimesh.util.append_faces(
            [trimesh.transform_points(part.vertices, matrix) for part, matrix in placed],
            [getattr(part, "faces", np.zeros((0, 3), int)) for part, _ in placed],
        )
        colours = np.concatenate([trimesh_colours(part) for part, _ in placed]) if colour and placed else None
        return np.reshape(vertices, (-1, 3)), np.reshape(faces, (-1, 3)), colours
    except (ScanError, MemoryError):
        raise
    except Exception as error:  # Its parsers raise whatever the damage happens to cause.
        raise ScanError(f"the file is damaged, cut short, or an unusual kind of {suffix}") from error
