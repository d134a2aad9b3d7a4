"""Edges, connected components, winding and vertex merging."""

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from facenet3d.geometry.mesh import sum_by, take

_AGREEMENT_ROUNDS = 8


def half_edges(faces: Int[Tensor, "F 3"]) -> Int[Tensor, "3*F 2"]:
    """The directed edges; row 3 f + i runs from corner i of face f to the next corner."""
    return torch.stack([faces, faces.roll(-1, 1)], -1).flatten(0, 1)


def _edge_keys(start: Tensor, end: Tensor) -> Tensor:
    return (torch.minimum(start, end) << 32) + torch.maximum(start, end)


def unique_edges(faces: Int[Tensor, "F 3"]) -> tuple[Int[Tensor, "E 2"], Int[Tensor, "F 3"]]:
    """The undirected edges, and for each face the numbers of its three."""
    keys, inverse = _edge_keys(*half_edges(faces).T).unique(return_inverse=True)
    return torch.stack([keys >> 32, keys & 0xFFFFFFFF], 1), inverse.view(-1, 3)


def one_rings(faces: Int[Tensor, "F 3"], vertex_count: int) -> Int[Tensor, "V k"]:
    """Each vertex's neighbours. A shorter list is filled up with the vertex itself."""
    edges = unique_edges(faces)[0]
    start, end = torch.cat([edges, edges.flip(1)]).T
    (start, order), degree = start.sort(stable=True), torch.bincount(start, minlength=vertex_count)
    rings = torch.arange(vertex_count, device=faces.device)[:, None].repeat(1, int(degree.max()))
    rings[start, torch.arange(len(start), device=faces.device) - take(degree.cumsum(0) - degree, start)] = end[order]
    return rings


def connected_components(first: Int[Tensor, " E"], second: Int[Tensor, " E"], count: int) -> Int[Tensor, " count"]:
    """For each of `count` nodes, the lowest node that the links from `first` to `second` join it to.

    Hooking and pointer jumping: the rounds grow with log(count).
    """
    root = torch.arange(count, device=first.device)
    while len(first):
        root.scatter_reduce_(0, torch.maximum(first, second), torch.minimum(first, second), "amin")
        while not torch.equal(jumped := take(root, root), root):
            root = take(jumped, jumped)
        first, second = take(root, first), take(root, second)
        apart = (first != second).nonzero()[:, 0]
        first, second = take(first, apart), take(second, apart)
    return root


def orient(faces: Int[Tensor, "F 3"], evidence: Float[Tensor, " F"]) -> tuple[Int[Tensor, " F"], Bool[Tensor, " F"]]:
    """Each face's connected piece, and whether to flip the face. `evidence`, about -1 to 1, is for leaving it.

    Faces that already agree are flipped together, by their summed evidence. Where that is weak, they turn to
    agree with their neighbours. Spreading one winding over the mesh instead would flip half of it at a twist.
    """
    start, end = faces.flatten(), faces.roll(-1, 1).flatten()
    keys, order = _edge_keys(start, end).sort()
    same = torch.nn.functional.pad(keys[1:] == keys[:-1], (1, 1))
    shared = (same[1:-1] & ~same[:-2] & ~same[2:]).nonzero()[:, 0]  # by exactly two faces
    one, other = take(order, shared), take(order, shared + 1)
    clash = take(start, one) == take(start, other)
    one, other = one // 3, other // 3
    patch = connected_components(one, other.where(~clash, one), len(faces))

    one, other = take(patch, one), take(patch, other)
    seams = (one != other).nonzero()[:, 0]
    one, other = take(one, seams), take(other, seams)
    leaning = own = sum_by(evidence, patch, len(faces))
    for _ in range(_AGREEMENT_ROUNDS):
        sure = leaning.tanh()
        leaning = (leaning + own.index_add(0, one, -take(sure, other)).index_add_(0, other, -take(sure, one))) / 2
    return take(connected_components(one, other, len(faces)), patch), take(leaning, patch) < 0


def merge_vertices(faces: Int[Tensor, "F 3"], group: Int[Tensor, " V"]) -> Int[Tensor, "G 3"]:
    """The faces between groups of vertices: those with their corners in three groups, each once."""
    a, b, c = take(group, faces).unbind(1)
    merged = take(torch.stack([a, b, c], 1), ((a != b) & (b != c) & (c != a)).nonzero()[:, 0])
    low, high = merged.amin(1), merged.amax(1)
    pair = _edge_keys(low, high).unique(return_inverse=True)[1]
    keys, inverse = ((pair << 32) + merged.sum(1) - low - high).unique(return_inverse=True)
    position = torch.arange(len(merged), device=faces.device)
    first = torch.full_like(keys, len(merged)).scatter_reduce_(0, inverse, position, "amin")
    return take(merged, first.sort().values)
