"""Edges, connected components, consistent winding and vertex merging."""

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from facenet3d.geometry.mesh import take


def half_edges(faces: Int[Tensor, "F 3"]) -> Int[Tensor, "3*F 2"]:
    """The directed edges; row 3 f + i runs from corner i of face f to the next corner."""
    return torch.stack([faces, faces.roll(-1, 1)], -1).flatten(0, 1)


def _edge_keys(halves: Tensor) -> Tensor:
    start, end = halves.unbind(1)
    return (torch.minimum(start, end) << 32) + torch.maximum(start, end)


def unique_edges(faces: Int[Tensor, "F 3"]) -> tuple[Int[Tensor, "E 2"], Int[Tensor, "F 3"]]:
    """The undirected edges, and for each face the numbers of its three."""
    keys, inverse = _edge_keys(half_edges(faces)).unique(return_inverse=True)
    return torch.stack([keys >> 32, keys & 0xFFFFFFFF], 1), inverse.view(-1, 3)


def connected_components(
    first: Int[Tensor, " E"], second: Int[Tensor, " E"], opposed: Bool[Tensor, " E"], count: int
) -> tuple[Int[Tensor, " count"], Bool[Tensor, " count"]]:
    """For each node the lowest node that the links join it to, and whether an odd number of them is `opposed`.

    Hooking and pointer jumping (Shiloach and Vishkin 1982): the rounds grow with log(count). Where links
    between two groups disagree, as around a twist in a surface, the majority decides.
    """
    root, odd = torch.arange(count, device=first.device), opposed.new_zeros(count)
    while len(first):
        high, low = torch.maximum(first, second), torch.minimum(first, second)
        root.scatter_reduce_(0, high, low, "amin")
        votes = (take(root, high) == low) * (2 * opposed - 1)
        odd |= torch.zeros_like(root).scatter_add_(0, high, votes) > 0
        while not torch.equal(jumped := take(root, root), root):
            odd ^= take(odd, root)
            root, odd = take(jumped, jumped), odd ^ take(odd, jumped)
        apart = (take(root, first) != take(root, second)).nonzero()[:, 0]
        first, second = take(first, apart), take(second, apart)
        opposed = take(opposed, apart) ^ take(odd, first) ^ take(odd, second)
        first, second = take(root, first), take(root, second)
    return root, odd


def consistent_winding(faces: Int[Tensor, "F 3"]) -> tuple[Int[Tensor, " F"], Bool[Tensor, " F"]]:
    """Each face's patch, and whether to flip the face so that it agrees with the first of its patch.

    A patch is joined across edges that exactly two faces share.
    """
    halves = half_edges(faces)
    keys, order = _edge_keys(halves).sort()
    same = torch.nn.functional.pad(keys[1:] == keys[:-1], (1, 1))
    shared = (same[1:-1] & ~same[:-2] & ~same[2:]).nonzero()[:, 0]
    one, other = take(order, shared), take(order, shared + 1)
    clash = take(halves[:, 0], one) == take(halves[:, 0], other)
    return connected_components(one // 3, other // 3, clash, len(faces))


def merge_vertices(faces: Int[Tensor, "F 3"], group: Int[Tensor, " V"]) -> Int[Tensor, "G 3"]:
    """The faces between groups of vertices: those with their corners in three groups, each once."""
    a, b, c = take(group, faces).unbind(1)
    merged = take(torch.stack([a, b, c], 1), ((a != b) & (b != c) & (c != a)).nonzero()[:, 0])
    low, high = merged.amin(1), merged.amax(1)
    pair = _edge_keys(torch.stack([low, high], 1)).unique(return_inverse=True)[1]
    keys, inverse = ((pair << 32) + merged.sum(1) - low - high).unique(return_inverse=True)
    position = torch.arange(len(merged), device=faces.device)
    first = torch.full_like(keys, len(merged)).scatter_reduce_(0, inverse, position, "amin")
    return take(merged, first.sort().values)
