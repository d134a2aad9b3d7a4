"""The model bundle: a folder of safetensors and JSON. Loading one runs none of its content."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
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
_FACTS, _HEAD_BASIS, _PIN = "bundle.json", "heads.safetensors", "version.json"
#: Every bundle has these.
PARTS = ("finder", "landmarker", "template", "ranker")
# Tensors with more numbers than this are stored in half precision, which halves the bundle.
_LARGE = 25_000

Network = TypeVar("Network", bound=nn.Module)


def parts_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.safetensors") if path.name != _HEAD_BASIS)


def copy_parts(source: Path, target: Path, parts: Iterable[str]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for part in parts:
        write_atomically(target / f"{part}.safetensors", _file(source, part).read_bytes())


def copy_bundle(source: Path, target: Path) -> None:
    copy_parts(source, target, parts_in(source))
    save_facts(target, load_facts(source))


def is_shipped(folder: Path, part: str) -> bool:
    """Whether the bundle's part is the shipped bundle's."""
    return _file(SHIPPED, part).exists() and _file(folder, part).read_bytes() == _file(SHIPPED, part).read_bytes()


def pin_version(folder: Path, choices: object, version: str) -> None:
    """A copy of a bundle answers to the original's version under these `choices`, though a name in it may differ."""
    write_atomically(folder / _PIN, json.dumps({"choices": choices, "version": version}).encode())


def pinned_version(folder: Path, choices: object) -> str | None:
    with refusing_damage(folder):
        pin = json.loads((folder / _PIN).read_bytes()) if (folder / _PIN).exists() else None
        return str(pin["version"]) if pin and pin["choices"] == choices else None


def _file(folder: Path, part: str) -> Path:
    """A variant's part that a bundle lacks is the shipped one."""
    path = folder / f"{part}.safetensors"
    return path if part in PARTS or path.exists() else SHIPPED / path.name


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


def load_facts(folder: Path) -> Facts:
    return Facts.from_bytes((folder / _FACTS).read_bytes())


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
            facts = load_facts(folder)
            return cls(
                load_network(folder, "finder", FaceFinder()).to(device),
                load_network(folder, "landmarker", Landmarker()).to(device),
                Template(**{name: values.to(device) for name, values in load_part(folder, "template").items()}),
                load_network(folder, "ranker", MonotoneRankNet()).to(device),
                facts,
                digest(folder, PARTS, facts.to_bytes()),
            )

    def with_earlier_ranker(self, version: str) -> "Bundle | None":
        """What it takes to measure a result of a model that was shipped before again. It cannot analyse as that did."""
        for folder in (SHIPPED / "earlier").iterdir():
            if folder.name == version:
                ranker = load_network(folder, "ranker", MonotoneRankNet())
                return replace(self, ranker=ranker, facts=load_facts(folder), version=version)
        return None
