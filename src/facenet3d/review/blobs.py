"""Arrays on their way to the browser, at addresses that name nothing."""

import secrets
from collections import OrderedDict

import numpy as np
import torch

from facenet3d.core.result import Mesh
from facenet3d.geometry.coarsening import coarsened

_MOST_BYTES = 2**28
_MOST_FACES = 300_000


class Blobs:
    """The latest are kept."""

    def __init__(self) -> None:
        self._held: OrderedDict[str, bytes] = OrderedDict()

    def put(self, content: bytes) -> str:
        self._held[key := secrets.token_hex(12)] = content
        while len(self._held) > 1 and sum(map(len, list(self._held.values()))) > _MOST_BYTES:
            self._held.popitem(last=False)
        return f"/blob/{key}"

    def get(self, key: str) -> bytes | None:
        return self._held.get(key)

    def holds(self, address: str) -> bool:
        return address.rpartition("/")[2] in self._held

    def mesh(self, mesh: Mesh) -> str:
        """The vertex count, the vertices in float32, and the triangles in uint32."""
        parts = np.array([len(mesh.vertices)], "<u4"), mesh.vertices.astype("<f4"), mesh.faces.astype("<u4")
        return self.put(b"".join(part.tobytes() for part in parts))


def shown_mesh(mesh: Mesh) -> Mesh:
    """No finer than a browser turns smoothly."""
    vertices, faces = coarsened(torch.from_numpy(mesh.vertices), torch.from_numpy(mesh.faces), _MOST_FACES)
    return Mesh(vertices.numpy(), faces.numpy())
