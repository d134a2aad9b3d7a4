"""Which library searches neighbours and rasterises. Nothing else has more than one form."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Backend:
    """Our own: neighbours by KD-tree on CPU and by a fused kernel on CUDA, and a z-buffer in torch."""

    #: What another back end has in the place of `neighbours.neighbour_search` and `rendering.rasterize`.
    neighbour_search: Callable | None = None
    rasterize: Callable | None = None


_BACKEND = ContextVar("backend", default=Backend())  # noqa: B039


def current_backend() -> Backend:
    return _BACKEND.get()


@contextmanager
def using_backend(backend: Backend) -> Iterator[None]:
    token = _BACKEND.set(backend)
    try:
        yield
    finally:
        _BACKEND.reset(token)
