"""The face template, on the unit face."""

from dataclasses import dataclass, fields
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor

from facenet3d.geometry.mesh import vertex_areas
from facenet3d.geometry.topology import unique_edges

#: Changes when the triangles do. Registered meshes of one version correspond vertex by vertex.
TEMPLATE_VERSION = 1


@dataclass(frozen=True)
class Template:
    """A mean face and its linear modes, which cover age, identity, expression and clefts."""

    vertices: Float[Tensor, "T 3"]
    faces: Int[Tensor, "F 3"]
    modes: Float[Tensor, "M T 3"]  # each one standard deviation long
    points: Float[Tensor, "K 3"]
    point_modes: Float[Tensor, "M K 3"]
    plane_weight: Float[Tensor, " T"]  # 1 on forehead, eyes, outer cheeks and chin; 0 where a cleft has a say
    nose_and_lip: Float[Tensor, " T"]  # 1 where the measures are taken

    def state_dict(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to(self, like: Tensor) -> "Template":
        """On the device of a tensor, and in its precision."""
        return Template(
            *(each.to(like if each.is_floating_point() else like.device) for each in self.state_dict().values())
        )

    @cached_property
    def edges(self) -> Int[Tensor, "E 2"]:
        return unique_edges(self.faces)[0]

    @cached_property
    def degree(self) -> Float[Tensor, " T"]:
        return torch.bincount(self.edges.flatten(), minlength=len(self.vertices)).float()

    @cached_property
    def neighbour_lists(self) -> tuple[Int[Tensor, " 2*E"], Int[Tensor, " T"]]:
        """Every vertex's neighbours in a row, and where each vertex's start."""
        start, end = torch.cat([self.edges, self.edges.flip(1)]).T
        return end[start.argsort(stable=True)], (self.degree.cumsum(0) - self.degree).long()

    @cached_property
    def point_vertices(self) -> Int[Tensor, " K"]:
        """The vertex nearest to each landmark."""
        return torch.cdist(self.points.double(), self.vertices.double()).argmin(1)

    @cached_property
    def vertex_area(self) -> Float[Tensor, " T"]:
        return vertex_areas(self.vertices, self.faces)
