"""`backend=pytorch3d`."""

from importlib import import_module

from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.backends import Backend
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.neighbours import Search
from facenet3d.geometry.rendering import BACKGROUND, Raster


def _search(points: Float[Tensor, "B N 3"]) -> Search:
    from pytorch3d.ops import knn_points

    return lambda queries, k: knn_points(queries.float(), points.float(), K=k).idx


def _rasterize(meshes: MeshBatch, size: int, near: float) -> Raster:
    """Its +x is to the left and its depth grows away from the viewer.

    It drops a triangle that reaches depth 0, so the cut is at 1.
    """
    from pytorch3d.renderer.mesh import rasterize_meshes
    from pytorch3d.structures import Meshes

    flipped = meshes.with_vertices(
        meshes.vertices * meshes.vertices.new_tensor([-1, 1, -1]) + meshes.vertices.new_tensor([0, 0, near + 1])
    )
    vertices, faces = map(list, zip(*flipped.unpack(), strict=True))
    # Its fast path on CUDA drops triangles from a bin that is full, so there are no bins.
    face, distance, *_ = rasterize_meshes(
        Meshes(vertices, faces), size, faces_per_pixel=1, bin_size=0, z_clip_value=1.0
    )
    depth = near + 1 - distance[..., 0]
    hit = (face[..., 0] >= 0) & (depth > BACKGROUND)
    return Raster(depth.where(hit, BACKGROUND), face[..., 0].where(hit, -1))


class PyTorch3DBackend(Backend):
    """PyTorch3D's `knn_points` and `rasterize_meshes`."""

    def __init__(self) -> None:
        try:
            import_module("pytorch3d.ops")
        except ImportError as error:
            raise ValueError(
                f"it needs PyTorch3D, built from its source for the installed torch ({error}). "
                "The default, backend=torch, gives the same results without it"
            ) from error
        self.neighbour_search, self.rasterize = _search, _rasterize
