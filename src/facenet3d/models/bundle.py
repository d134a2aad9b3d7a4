"""The model bundle: a folder of safetensors and JSON. Loading one runs none of its content."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor, nn

from facenet3d import anatomy
from facenet3d.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.models.facts import Facts
from facenet3d.models.finder import FaceFinder
from facenet3d.models.landmarker import Landmarker
from facenet3d.models.ranker import Ranker
from facenet3d.models.ranknet import MonotoneRankNet
from facenet3d.models.template import TEMPLATE_VERSION, Template

SHIPPED = Path(str(files("facenet3d.checkpoints")))
_FACTS, _HEAD_BASIS = "bundle.json", "heads.safetensors"
_PARTS = ("finder", "landmarker", "template", "ranker")
# Tensors with more numbers than this are stored in half precision, which halves the bundle.
_LARGE = 25_000

Network = TypeVar("Network", bound=nn.Module)


def copy_bundle(source: Path, target: Path, *, replace: bool) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in (source / _FACTS, *source.glob("*.safetensors")):
        if path.name != _HEAD_BASIS and (replace or not (target / path.name).exists()):
            shutil.copyfile(path, target / path.name)


def _file(folder: Path, part: str) -> Path:
    """Every bundle has `_PARTS`. A variant's part that it lacks is the shipped one."""
    path = folder / f"{part}.safetensors"
    return path if part in _PARTS or path.exists() else SHIPPED / path.name


def digest(folder: Path, parts: tuple[str, ...], more: bytes = b"") -> str:
    return hashlib.sha256(b"".join(_file(folder, part).read_bytes() for part in parts) + more).hexdigest()[:12]


def save_part(folder: Path, part: str, tensors: dict[str, Tensor], note: str | None = None) -> None:
    stored = {
        k: (v.half() if v.is_floating_point() and v.numel() > _LARGE else v).contiguous() for k, v in tensors.items()
    }
    write_atomically(folder / f"{part}.safetensors", save(stored, {"note": note} if note else None))


def load_part(folder: Path, part: str) -> dict[str, Tensor]:
    # From bytes, so that no file stays mapped: Windows could not replace it.
    return {k: v.float() if v.is_floating_point() else v for k, v in load(_file(folder, part).read_bytes()).items()}


def part_note(folder: Path, part: str) -> str:
    with safe_open(_file(folder, part), "pt") as file:
        return file.metadata()["note"]


@contextmanager
def refusing_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        raise UsageError(f"{folder} is not a usable model bundle: {error}") from error


def save_facts(folder: Path, facts: Facts) -> None:
    write_atomically(folder / _FACTS, facts.to_bytes())


def load_network(folder: Path, part: str, network: Network) -> Network:
    network.load_state_dict(load_part(folder, part))
    return network.eval()


@dataclass(frozen=True)
class Bundle:
    finder: FaceFinder
    landmarker: Landmarker
    template: Template
    ranker: Ranker
    facts: Facts
    #: A digest of the content.
    version: str
    template_version: int | str = TEMPLATE_VERSION

    @property
    def landmark_names(self) -> tuple[str, ...]:
        """The usual landmarks, then a site's own."""
        return (
            *anatomy.LANDMARKS,
            *(name for name, each in self.facts.definitions.items() if each.vertex is not None),
        )

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Bundle":
        with refusing_damage(folder):
            facts = Facts.from_bytes((folder / _FACTS).read_bytes())
            return cls(
                load_network(folder, "finder", FaceFinder()).to(device),
                load_network(folder, "landmarker", Landmarker()).to(device),
                Template(**{name: values.to(device) for name, values in load_part(folder, "template").items()}),
                load_network(folder, "ranker", MonotoneRankNet()).to(device),
                facts,
                digest(folder, _PARTS, facts.to_bytes()),
            )
