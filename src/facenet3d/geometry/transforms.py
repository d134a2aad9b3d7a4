"""Rotations, similarity transforms and Procrustes alignment."""

from dataclasses import dataclass, fields

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.mesh import MeshBatch, take

_MANY_POINTS = 1000


def rotation_from_vector(vector: Float[Tensor, "... 3"]) -> Float[Tensor, "... 3 3"]:
    """Rodrigues' formula: the turn about `vector` by its length in radians."""
    angle = vector.norm(dim=-1)[..., None, None]
    x, y, z = vector.unbind(-1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))
    identity = torch.eye(3, dtype=vector.dtype, device=vector.device)
    half = torch.sinc(angle / (2 * torch.pi))
    return identity + torch.sinc(angle / torch.pi) * cross + half.square() / 2 * (cross @ cross)


def frame_from_axes(z: Float[Tensor, "... 3"], y: Float[Tensor, "... 3"]) -> Float[Tensor, "... 3 3"]:
    """The rotation whose rows are a right-handed frame with this z axis and a y axis nearest to `y`."""
    z = normalize(z, dim=-1)
    x = normalize(torch.linalg.cross(y, z), dim=-1)
    return torch.stack([x, torch.linalg.cross(z, x), z], -2)


def mirror(points: Float[Tensor, "... 3"]) -> Float[Tensor, "... 3"]:
    """The reflection in the plane x = 0."""
    return points * points.new_tensor([-1, 1, 1])


def angle_deg(a: Float[Tensor, "... 3"], b: Float[Tensor, "... 3"]) -> Float[Tensor, "..."]:
    """The angle between two vectors, accurate also near 0° and 180°."""
    return torch.atan2(torch.linalg.cross(a, b).norm(dim=-1), (a * b).sum(-1)).rad2deg()


@dataclass(frozen=True)
class Similarity:
    """p ↦ scale · rotation · p + translation. Instances are named `<target>_from_<source>`."""

    rotation: Float[Tensor, "... 3 3"]
    scale: Float[Tensor, "..."]
    translation: Float[Tensor, "... 3"]

    @classmethod
    def looking_at(cls, centre: Tensor, rotation: Tensor, radius: Tensor) -> "Similarity":
        """The transform that turns by `rotation` and takes the ball at `centre` to the unit ball."""
        return cls(rotation, 1 / radius, -(rotation @ centre[..., None])[..., 0] / radius[..., None])

    @classmethod
    def identity(cls, count: int, device: torch.device) -> "Similarity":
        rotation = torch.eye(3, device=device).expand(count, 3, 3)
        return cls(rotation, rotation.new_ones(count), rotation.new_zeros(count, 3))

    @classmethod
    def stack(cls, each: "list[Similarity]", dim: int) -> "Similarity":
        return cls(*(torch.stack([getattr(one, field.name) for one in each], dim) for field in fields(cls)))

    @property
    def matrix(self) -> Float[Tensor, "... 3 3"]:
        return self.rotation * self.scale[..., None, None]

    def __call__(self, points: Float[Tensor, "... N 3"]) -> Float[Tensor, "... N 3"]:
        if points.shape[-2] > _MANY_POINTS:  # On CPU a product is several times faster with the long dimension last.
            return (self.matrix @ points.mT).add_(self.translation[..., None]).mT
        return points @ self.matrix.mT + self.translation[..., None, :]

    def __matmul__(self, first: "Similarity") -> "Similarity":
        translation = self(first.translation[..., None, :])[..., 0, :]
        return Similarity(self.rotation @ first.rotation, self.scale * first.scale, translation)

    def __getitem__(self, key: int | Tensor | tuple | None) -> "Similarity":
        return Similarity(self.rotation[key], self.scale[key], self.translation[key])

    def inverse(self) -> "Similarity":
        return Similarity.looking_at(self.translation, self.rotation.mT, self.scale)

    def scaled(self, factor: Tensor) -> "Similarity":
        """This transform, followed by a scaling about the origin."""
        return Similarity(self.rotation, self.scale * factor, self.translation * factor[..., None])

    def move(self, meshes: MeshBatch) -> MeshBatch:
        """Each mesh moved by its own transform, or all by the one that there is."""
        if self.scale.numel() == 1:
            return meshes.with_vertices(self(meshes.vertices).reshape(-1, 3).contiguous())
        matrix, shift = take(self.matrix, meshes.vertex_owner), take(self.translation, meshes.vertex_owner)
        return meshes.with_vertices((matrix * meshes.vertices[:, None]).sum(-1) + shift)


def procrustes(
    source: Float[Tensor, "... N 3"], target: Float[Tensor, "... N 3"], weights: Tensor | None = None
) -> Similarity:
    """The similarity, never a reflection, that minimises Σ w |T(source) - target|² (Umeyama 1991)."""
    dtype = source.dtype
    source, target = torch.broadcast_tensors(source.double(), target.double())
    share = torch.ones_like(source[..., 0]) if weights is None else weights.double()
    share = (share / share.sum(-1, keepdim=True))[..., None]
    source_mean, target_mean = (share * source).sum(-2), (share * target).sum(-2)
    source, target = source - source_mean[..., None, :], target - target_mean[..., None, :]
    u, singular, vh = torch.linalg.svd((share * target).mT @ source)
    signs = torch.ones_like(singular)
    signs[..., 2] = torch.linalg.det(u @ vh)
    rotation = (u * signs[..., None, :]) @ vh
    scale = (singular * signs).sum(-1) / (share * source.square()).sum((-1, -2))
    translation = target_mean - scale[..., None] * (rotation @ source_mean[..., None])[..., 0]
    return Similarity(rotation.to(dtype), scale.to(dtype), translation.to(dtype))


def generalised_procrustes(shapes: Float[Tensor, "S N 3"], rounds: int = 5) -> Float[Tensor, "N 3"]:
    """The mean to which the shapes align best (Gower 1975), in the first one's pose and size."""
    mean = shapes[0]
    for _ in range(rounds):
        mean = procrustes(shapes, mean)(shapes).mean(0)
        mean = procrustes(mean, shapes[0])(mean)
    return mean
