"""The model bundle: a folder of safetensors and JSON. Loading one runs none of its content."""

import hashlib
import shutil
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from facenet3d import anatomy
from facenet3d.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.models.facts import Facts
from facenet3d.models.finder import FaceFinder
from facenet3d.models.landmarker import Landmarker
from facenet3d.models.ranknet import RankNet
from facenet3d.models.template import Template

SHIPPED = Path(str(files("facenet3d.checkpoints")))
_FACTS = "bundle.json"
_PARTS = ("finder", "landmarker", "template", "ranker")
# Tensors with more numbers than this are stored in half precision, which halves the bundle.
_LARGE = 25_000

Network = TypeVar("Network", bound=nn.Module)


def copy_bundle(source: Path, target: Path, *, replace: bool) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in (_FACTS, *(f"{part}.safetensors" for part in _PARTS)):
        if replace or not (target / name).exists():
            shutil.copyfile(source / name, target / name)


def digest(folder: Path, parts: tuple[str, ...], more: bytes = b"") -> str:
    return hashlib.sha256(b"".join((folder / f"{part}.safetensors").read_bytes() for part in parts) + more).hexdigest()[
        :12
    ]


def save_part(folder: Path, part: str, tensors: dict[str, Tensor]) -> None:
    stored = {
        k: (v.half() if v.is_floating_point() and v.numel() > _LARGE else v).contiguous() for k, v in tensors.items()
    }
    write_atomically(folder / f"{part}.safetensors", save(stored))


def save_facts(folder: Path, facts: Facts) -> None:
    write_atomically(folder / _FACTS, facts.to_bytes())


def load_network(folder: Path, part: str, network: Network) -> Network:
    network.load_state_dict(load_file(folder / f"{part}.safetensors"))
    return network.eval()


@dataclass(frozen=True)
class Bundle:
    finder: FaceFinder
    landmarker: Landmarker
    template: Template
    ranker: RankNet
    facts: Facts
    #: A digest of the content.
    version: str

    @property
    def landmark_names(self) -> tuple[str, ...]:
        """The usual landmarks, then a site's own."""
        return (
            *anatomy.LANDMARKS,
            *(name for name, each in self.facts.definitions.items() if each.vertex is not None),
        )

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Bundle":
        try:
            facts = Facts.from_bytes((folder / _FACTS).read_bytes())
            stored = load_file(folder / "template.safetensors")
            return cls(
                load_network(folder, "finder", FaceFinder()).to(device),
                load_network(folder, "landmarker", Landmarker()).to(device),
                Template(**{k: (v.float() if v.is_floating_point() else v).to(device) for k, v in stored.items()}),
                load_network(folder, "ranker", RankNet()).to(device),
                facts,
                digest(folder, _PARTS, facts.to_bytes()),
            )
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            RuntimeError,
            SafetensorError,
        ) as error:
            raise UsageError(f"{folder} is not a usable model bundle: {error}") from error
