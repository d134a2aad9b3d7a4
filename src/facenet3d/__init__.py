"""Landmarks, mid-facial plane, asymmetry and cleft severity from raw 3D face scans."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from facenet3d.errors import UsageError
    from facenet3d.inputs import Annotated
    from facenet3d.pipeline import Pipeline, analyze
    from facenet3d.result import Result

__all__ = ["Annotated", "Pipeline", "Result", "UsageError", "analyze"]
_HOMES = {
    "Annotated": "inputs",
    "Pipeline": "pipeline",
    "analyze": "pipeline",
    "Result": "result",
    "UsageError": "errors",
}


def __getattr__(name: str) -> object:
    """Loads torch at first use, so that `facenet3d --help` answers at once."""
    if name not in _HOMES:
        raise AttributeError(f"module 'facenet3d' has no attribute {name!r}")
    return getattr(import_module(f"facenet3d.{_HOMES[name]}"), name)
