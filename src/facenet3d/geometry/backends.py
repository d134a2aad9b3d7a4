"""Which library searches neighbours and rasterises. Nothing else has more than one form."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module

_BACKEND = ContextVar("backend", default="torch")


def check_backend(name: str) -> str | None:
    """What is in the way of using it, if anything."""
    if name == "pytorch3d":
        try:
            import_module("pytorch3d.ops")
        except ImportError as error:
            return (
                "backend=pytorch3d needs PyTorch3D, built from its source for the installed torch "
                f"({error}). The default, backend=torch, gives the same results without it"
            )
    return None


def uses_pytorch3d() -> bool:
    return _BACKEND.get() == "pytorch3d"


@contextmanager
def using_backend(name: str) -> Iterator[None]:
    token = _BACKEND.set(name)
    try:
        yield
    finally:
        _BACKEND.reset(token)
