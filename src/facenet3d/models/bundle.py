"""The model bundle: a folder of safetensors and JSON. Loading one runs none of its content."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor, nn

from facenet3d.core import anatomy
from facenet3d.core.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.models.metadata import BundleMetadata
from facenet3d.models.template import TEMPLATE_VERSION, Template

SHIPPED = Path(str(files("facenet3d.checkpoints")))
_METADATA, HEAD_BASIS, _PIN = "bundle.json", "heads.safetensors", "version.json"
#: Every bundle has these.
PARTS = ("finder", "landmarker", "template", "ranker")
# Tensors with more numbers than this are stored in half precision, which halves the bundle.
_LARGE = 25_000

#: Among the sizes of a user's own network, the digests of its class's name and of its other arguments.
CLASS_DIGEST, TEXT_DIGEST = "#class", "#text"
#: Arguments of a constructor: numbers, and lists of them.
Sizes = dict[str, Any]
Network = TypeVar("Network", bound=nn.Module)


def parts_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.safetensors") if path.name != HEAD_BASIS)


def copy_parts(source: Path, target: Path, parts: Iterable[str]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for part in parts:
        write_atomically(target / f"{part}.safetensors", _file(source, part).read_bytes())


def copy_bundle(source: Path, target: Path) -> None:
    copy_parts(source, target, parts_in(source))
    save_metadata(target, load_metadata(source))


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


def save_part(
    folder: Path, part: str, tensors: dict[str, Tensor], note: str | None = None, sizes: Sizes | None = None
) -> None:
    stored = {
        k: (v.half() if v.is_floating_point() and v.numel() > _LARGE else v).contiguous() for k, v in tensors.items()
    }
    header = ({"note": note} if note else {}) | ({"sizes": json.dumps(sizes)} if sizes else {})
    write_atomically(folder / f"{part}.safetensors", save(stored, header or None))


def has_part(folder: Path, part: str) -> bool:
    return _file(folder, part).exists()


def load_part(folder: Path, part: str) -> dict[str, Tensor]:
    # From bytes, so that no file stays mapped: Windows could not replace it.
    return {k: v.float() if v.is_floating_point() else v for k, v in load(_file(folder, part).read_bytes()).items()}


def _header(folder: Path, part: str) -> dict[str, str]:
    with safe_open(_file(folder, part), "pt") as file:
        return file.metadata() or {}


def part_note(folder: Path, part: str) -> str:
    return _header(folder, part)["note"]


def is_numbers(value: object) -> bool:
    return all(map(is_numbers, value)) if isinstance(value, list | tuple) else isinstance(value, int | float)


def part_sizes(folder: Path, part: str) -> Sizes:
    """The arguments that the part's network was built with. Empty if they were its usual ones."""
    sizes = json.loads(_header(folder, part).get("sizes", "{}"))
    if not all(map(is_numbers, sizes.values())):
        raise ValueError(f"the sizes of its {part} are not plain numbers")
    return sizes


@contextmanager
def refusing_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        raise UsageError(f"{folder} is not a usable model bundle: {error}") from error


def load_metadata(folder: Path) -> BundleMetadata:
    return BundleMetadata.from_bytes((folder / _METADATA).read_bytes())


def save_metadata(folder: Path, metadata: BundleMetadata) -> None:
    write_atomically(folder / _METADATA, metadata.to_bytes())


def load_network(folder: Path, part: str, make: Callable[..., Network]) -> Network:
    """`make` is the caller's choice of class. The bundle gives only its sizes and weights."""
    network = make(**{key: size for key, size in part_sizes(folder, part).items() if not key.startswith("#")})
    network.load_state_dict(load_part(folder, part))
    return network.eval()


@dataclass(frozen=True)
class Bundle:
    """What every method needs of a bundle. Its networks are loaded for the stages that ask for them."""

    folder: Path
    template: Template
    metadata: BundleMetadata
    #: A digest of the content.
    version: str
    template_version: int | str = TEMPLATE_VERSION

    @property
    def landmark_names(self) -> tuple[str, ...]:
        """The usual landmarks, then a site's own."""
        return (
            *anatomy.LANDMARKS,
            *(name for name, each in self.metadata.definitions.items() if each.vertex is not None),
        )

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Bundle":
        with refusing_damage(folder):
            metadata = load_metadata(folder)
            for part in PARTS:
                part_sizes(folder, part)  # A file that is cut short fails here.
            template = Template(**{name: values.to(device) for name, values in load_part(folder, "template").items()})
            return cls(folder, template, metadata, digest(folder, PARTS, metadata.to_bytes()))
