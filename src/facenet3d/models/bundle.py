"""The model bundle: a folder of safetensors and JSON. Loading one runs none of its content."""

import hashlib
import json
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from facenet3d.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.models.finder import FaceFinder
from facenet3d.models.landmarker import Landmarker
from facenet3d.models.ranknet import RankNet
from facenet3d.models.template import Template

FORMAT_VERSION = 1
PARTS = ("finder", "landmarker", "template", "ranker")
FILES = ("bundle.json", *(f"{part}.safetensors" for part in PARTS))
SHIPPED = Path(str(files("facenet3d.checkpoints")))

Network = TypeVar("Network", bound=nn.Module)


def save_part(folder: Path, part: str, tensors: dict[str, Tensor]) -> None:
    """Large tensors are stored in half precision, which halves the bundle."""
    small = {
        k: (v.half() if v.is_floating_point() and v.numel() > 25_000 else v).contiguous()
        for k, v in tensors.items()
    }
    write_atomically(folder / f"{part}.safetensors", save(small))


def save_facts(folder: Path, severity_source: str, uncertainty_factor: float) -> None:
    facts = {
        "format_version": FORMAT_VERSION,
        "severity_source": severity_source,
        "uncertainty_factor": uncertainty_factor,
    }
    write_atomically(folder / "bundle.json", (json.dumps(facts, indent=1) + "\n").encode())


def load_network(folder: Path, part: str, network: Network) -> Network:
    network.load_state_dict(load_file(folder / f"{part}.safetensors"))
    return network.eval()


@dataclass(frozen=True)
class Bundle:
    finder: FaceFinder
    landmarker: Landmarker
    template: Template
    ranker: RankNet
    severity_source: str
    #: From the landmark network's spread to the radius that holds the truth 9 times in 10.
    uncertainty_factor: float
    #: A digest of the files.
    version: str

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Bundle":
        try:
            facts = json.loads((folder / "bundle.json").read_text(encoding="utf-8"))
            if facts["format_version"] != FORMAT_VERSION:
                raise ValueError(
                    f"its format is version {facts['format_version']}, and this release reads {FORMAT_VERSION}"
                )
            stored = load_file(folder / "template.safetensors")
            weights = b"".join((folder / name).read_bytes() for name in FILES[1:])
            return cls(
                load_network(folder, "finder", FaceFinder()).to(device),
                load_network(folder, "landmarker", Landmarker()).to(device),
                Template(
                    **{k: (v.float() if v.is_floating_point() else v).to(device) for k, v in stored.items()}
                ),
                load_network(folder, "ranker", RankNet()).to(device),
                str(facts["severity_source"]),
                float(facts["uncertainty_factor"]),
                hashlib.sha256(weights + json.dumps(facts).encode()).hexdigest()[:12],
            )
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise UsageError(f"{folder} is not a usable model bundle: {error}") from error
