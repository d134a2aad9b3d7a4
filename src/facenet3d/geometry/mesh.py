"""A batch of unequal triangle meshes, packed into two tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize


def tensor_of(values: Any) -> Tensor:
    """A tensor stays where it is: `torch.as_tensor` would move it to the caller's default device."""
    return values if isinstance(values, Tensor) else torch.as_tensor(values)


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]` by `index_select`, which is several times faster on CPU."""
    rows = values.flatten(1) if values.ndim > 2 and values.is_contiguous() else values
    return rows.index_select(0, index.reshape(-1)).reshape(index.shape + values.shape[1:])


def gather_rows(values: Tensor, index: Tensor) -> Tensor:
    """`values[b, index[b]]` for every b."""
    starts = torch.arange(len(values), device=index.device) * values.shape[1]
    return take(values.flatten(0, 1), index + starts.view(-1, *[1] * (index.ndim - 1)))


def sum_by(values: Tensor, group: Int[Tensor, " N"], count: int) -> Tensor:
    """Sums of the rows of `values` in each of `count` groups."""
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, group, values)


def area_vectors(corners: Float[Tensor, "... 3 3"]) -> Float[Tensor, "... 3"]:
    """Each triangle's normal, with the triangle's area as its length."""
    a, b, c = corners.unbind(-2)
    return torch.linalg.cross(b - a, c - a) / 2


def vertex_normals(vertices: Float[Tensor, "V ... 3"], faces: Int[Tensor, "F 3"]) -> Float[Tensor, "V ... 3"]:
    """Area-weighted unit normals. Middle dimensions hold meshes that share `faces`."""
    vectors = area_vectors(take(vertices, faces).movedim(1, -2))
    normals = torch.zeros_like(vertices)
    for corner in faces.unbind(1):
        normals.index_add_(0, corner, vectors)
    return normalize(normals, dim=-1)


def vertex_areas(vertices: Float[Tensor, "V 3"], faces: Int[Tensor, "F 3"]) -> Float[Tensor, " V"]:
    """A third of each triangle's area goes to each of its corners."""
    thirds = area_vectors(take(vertices, faces)).norm(dim=1) / 3
    return sum_by(torch.stack([thirds] * 3, 1).flatten(), faces.flatten(), len(vertices))


def compact(faces: Int[Tensor, "F 3"], vertex_count: int) -> tuple[Int[Tensor, " U"], Int[Tensor, "F 3"]]:
    """The vertices that `faces` use, and `faces` renumbered to them."""
    used = faces.new_zeros(vertex_count).index_fill_(0, faces.flatten(), 1)
    return used.nonzero()[:, 0], take(used.cumsum(0) - 1, faces)


@dataclass(frozen=True)
class MeshBatch:
    """B meshes. `faces` index the packed `vertices`; the owners say which mesh each row belongs to."""

    vertices: Float[Tensor, "V 3"]
    faces: Int[Tensor, "F 3"]
    vertex_owner: Int[Tensor, " V"]
    face_owner: Int[Tensor, " F"]
    size: int

    @classmethod
    def pack(cls, vertices: Sequence[Tensor], faces: Sequence[Tensor]) -> Self:
        """From each mesh's vertices (V, 3) and faces (F, 3)."""
        vertices, faces = list(map(tensor_of, vertices)), [tensor_of(each).long() for each in faces]
        if len(vertices) != len(faces) or any(each.ndim != 2 for each in (*vertices, *faces)):
            raise ValueError("pack takes two lists of the same length: of vertices (V, 3) and of faces (F, 3)")
        starts = accumulate((len(each) for each in vertices), initial=0)

        def owners(parts: Sequence[Tensor]) -> Tensor:
            return torch.cat([faces[0].new_full((len(part),), b) for b, part in enumerate(parts)])

        packed_faces = torch.cat([each + start for each, start in zip(faces, starts, strict=False)])
        return cls(torch.cat(list(vertices)), packed_faces, owners(vertices), owners(faces), len(vertices))

    @classmethod
    def of(cls, meshes: Any) -> "MeshBatch":
        """From a `MeshBatch` or a PyTorch3D `Meshes`. Gradients reach the vertices that those were made of."""
        if isinstance(meshes, MeshBatch):
            is_inside = ((meshes.faces >= 0) & (meshes.faces < len(meshes.vertices))).all()
            if not is_inside or (take(meshes.vertex_owner, meshes.faces) != meshes.face_owner[:, None]).any():
                raise ValueError("a face has a vertex number that its mesh lacks")
            return meshes
        if not hasattr(meshes, "verts_list"):
            raise TypeError(
                f"meshes are a PyTorch3D Meshes or a MeshBatch.pack([vertices], [faces]), not a {type(meshes).__name__}"
            )
        return cls.pack(meshes.verts_list(), meshes.faces_list())

    def unpack(self) -> list[tuple[Tensor, Tensor]]:
        """Each mesh's own vertices and faces."""
        vertex_counts = torch.bincount(self.vertex_owner, minlength=self.size).tolist()
        face_counts = torch.bincount(self.face_owner, minlength=self.size).tolist()
        starts = accumulate(vertex_counts, initial=0)
        parts = zip(self.vertices.split(vertex_counts), self.faces.split(face_counts), starts, strict=False)
        return [(vertices, faces - start) for vertices, faces, start in parts]

    @property
    def device(self) -> torch.device:
        return self.vertices.device

    def corners(self) -> Float[Tensor, "F 3 3"]:
        return take(self.vertices, self.faces)

    @cached_property
    def corner_rows(self) -> Float[Tensor, "axis corner F"]:
        """The corners with the faces last, in which order arithmetic on CPU is several times faster."""
        corners = self.faces.T.contiguous()
        return torch.stack([take(axis, corners) for axis in self.vertices.T.contiguous()])

    @cached_property
    def area_rows(self) -> Float[Tensor, "axis F"]:
        """`area_vectors`, with the faces last."""
        (ux, vx), (uy, vy), (uz, vz) = (axis[1:] - axis[0] for axis in self.corner_rows)
        return torch.stack([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx]).mul_(0.5)

    def areas(self) -> Float[Tensor, " F"]:
        x, y, z = self.area_rows
        return (x * x + y * y + z * z).sqrt_()

    def with_vertices(self, vertices: Float[Tensor, "V 3"]) -> Self:
        """The same triangles between other packed vertices."""
        return replace(self, vertices=vertices)

    def all_corners(self, flag: Tensor) -> Tensor:
        """For each face, whether the vertex flag holds at all three corners."""
        a, b, c = take(flag, self.faces).unbind(1)
        return a & b & c

    def select(self, keep: Tensor) -> tuple[Self, Int[Tensor, " U"]]:
        """The meshes of the kept faces alone, and the old number of each vertex that is left."""
        kept = keep.nonzero()[:, 0]
        used, faces = compact(take(self.faces, kept), len(self.vertices))
        owners = take(self.vertex_owner, used), take(self.face_owner, kept)
        return type(self)(take(self.vertices, used), faces, *owners, self.size), used
