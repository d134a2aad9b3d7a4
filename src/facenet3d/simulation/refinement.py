"""Adaptive subdivision as one sparse linear map, so that it is worked out once for all heads."""

from collections.abc import Callable

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy import sparse
from torch import Tensor

from facenet3d.geometry.topology import unique_edges

_ROUNDS = 4
_SMOOTHING = 0.5


def _split(faces: Tensor, midpoints: Tensor, lengths: Tensor) -> Tensor:
    """Cuts each face at the midpoints (F, 3) of its edges, longest edge first; -1 is no midpoint."""
    for _ in range(3):
        turn = (lengths * (midpoints >= 0)).argmax(1, keepdim=True)
        faces, midpoints, lengths = (x.gather(1, (turn + torch.arange(3)) % 3) for x in (faces, midpoints, lengths))
        cut = midpoints[:, 0] >= 0
        (a, b, c), (m, bc, ca) = faces[cut].T, midpoints[cut].T
        none = torch.full_like(m, -1)
        faces = torch.cat([faces[~cut], torch.stack([a, m, c], 1), torch.stack([m, b, c], 1)])
        midpoints = torch.cat([midpoints[~cut], torch.stack([none, none, ca], 1), torch.stack([none, bc, none], 1)])
        lengths = torch.cat([lengths[~cut], lengths[cut], lengths[cut]])
    return faces


def _mean_over(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    weights = (1 / np.bincount(rows)[rows]).astype(np.float32)
    return sparse.csr_array((weights, (rows, columns)), shape=shape)


def refine(
    vertices: Float[Tensor, "V 3"], faces: Int[Tensor, "F 3"], longest_edge: Callable[[Tensor], Tensor]
) -> tuple[sparse.csr_array, Int[Tensor, "G 3"]]:
    """The map from these vertices to finer ones, with edges below `longest_edge(position)`, and its faces."""
    operator = sparse.eye_array(len(vertices), dtype=np.float32, format="csr")
    for round_ in range(_ROUNDS):
        current = torch.from_numpy(operator @ vertices.numpy())
        edges, face_edges = unique_edges(faces)
        lengths = (current[edges[:, 0]] - current[edges[:, 1]]).norm(dim=1)
        long = lengths > longest_edge(current[edges].mean(1))
        midpoints = torch.where(long, long.cumsum(0) - 1 + len(current), -1)
        faces = _split(faces, midpoints[face_edges], lengths[face_edges])
        added = int(long.sum())
        halves = _mean_over(np.arange(added).repeat(2), edges[long].flatten().numpy(), (added, len(current)))
        operator = sparse.vstack([operator, halves @ operator], format="csr")
        if round_ < 2:  # Rounds off the facets of the coarse mesh.
            edges = unique_edges(faces)[0]
            rows, columns = torch.cat([edges, edges.flip(1)]).T.numpy()
            neighbours = _mean_over(rows, columns, (operator.shape[0],) * 2)
            operator = (1 - _SMOOTHING) * operator + _SMOOTHING * (neighbours @ operator)
    return operator.astype(np.float32), faces
