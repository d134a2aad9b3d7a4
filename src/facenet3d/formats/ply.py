"""Writing binary PLY."""

from collections.abc import Mapping

import numpy as np


def ply_bytes(
    vertices: np.ndarray, faces: np.ndarray, comment: str, flags: Mapping[str, np.ndarray] | None = None
) -> bytes:
    """`flags` are further vertex properties, one byte each."""
    flags = flags or {}
    vertex_rows = np.empty(len(vertices), [("xyz", "<f4", 3), *((name, "u1") for name in flags)])
    for name, values in {"xyz": vertices, **flags}.items():
        vertex_rows[name] = values
    face_rows = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    face_rows["count"], face_rows["corners"] = 3, faces
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {comment}",
        f"element vertex {len(vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {name}" for name in flags),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    return "\n".join(header).encode() + vertex_rows.tobytes() + face_rows.tobytes()
