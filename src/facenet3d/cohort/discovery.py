"""Finding the scan files below the paths that a user gives."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from facenet3d.cohort.scan_files import MESHES, RECORD
from facenet3d.core.errors import UsageError
from facenet3d.formats.scans import LEGACY_SUFFIXES, MESH_SUFFIXES, UNREAD_SUFFIXES
from facenet3d.formats.truth import OUTPUT_INDEX

#: Where an output folder keeps its models. A template among them is no scan.
MODELS = "models"
_PACKED = (".drc", ".wrz", *(f"{suffix}.gz" for suffix in MESH_SUFFIXES + LEGACY_SUFFIXES))


@dataclass(frozen=True)
class ScanPath:
    path: Path  # absolute
    name: str  # below the folder given, without the last extension


def _unreadable(error: OSError) -> None:
    raise UsageError(f"the folder {error.filename} cannot be read: {error.strerror}")


def _below(folder: Path) -> Iterator[Path]:
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=_unreadable, followlinks=True):
        visited.add(Path(parent).resolve())
        searched = set(folders) - ({MODELS} if OUTPUT_INDEX in files else set())
        folders[:] = sorted(name for name in searched if Path(parent, name).resolve() not in visited)
        # `._` files are macOS's notes on other files, and the meshes of an output folder are results.
        results = MESHES if RECORD in files else ()
        paths = [Path(parent, name) for name in sorted(files) if not name.startswith("._") and name not in results]
        # A scan in a format that comes later here is left out if it has been exported to an earlier one.
        exported = set[str]()
        for endings in (MESH_SUFFIXES, LEGACY_SUFFIXES, UNREAD_SUFFIXES + _PACKED):
            listed = [path for path in paths if path.name.lower().endswith(endings) and path.suffix]
            yield from (path for path in listed if path.stem not in exported)
            exported |= {name for path in listed for name in (path.stem, path.name)}


def find_scans(paths: Sequence[Path]) -> list[ScanPath]:
    """Each file once, in a fixed order."""
    found: dict[Path, str] = {}
    for given in paths:
        if not given.exists():
            raise UsageError(f"{given} does not exist")
        folder, files = (given, _below(given)) if given.is_dir() else (given.parent, iter([given]))
        for path in files:
            relative = path.relative_to(folder)
            found.setdefault(path.parent.resolve() / path.name, "/".join([*relative.parts[:-1], path.stem]))
    if not found:
        raise UsageError(
            f"no {', '.join(MESH_SUFFIXES + LEGACY_SUFFIXES)} files were found in {', '.join(map(str, paths))}"
        )
    return [ScanPath(path, name) for path, name in found.items()]
