"""`facenet3d landmarks`: the landmarks of a file or of an output folder, in another format."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from facenet3d.core.errors import UsageError
from facenet3d.formats.landmarks.files import ORDER_FILE, landmark_bytes, named_points, read_specimens
from facenet3d.formats.landmarks.morphometric import tps_bytes
from facenet3d.formats.landmarks.spreadsheets import wide_table_bytes
from facenet3d.formats.scans import MESH_SUFFIXES
from facenet3d.studies.own_folder import OwnFolder

Specimens = Mapping[str, Mapping[str, np.ndarray | None]]


def write_landmarks(
    out: OwnFolder, below: str, kind: str, specimens: Specimens, spaces: Mapping[str, str] | None = None
) -> None:
    """Every specimen gets the same points in the same order."""
    order = list(dict.fromkeys(name for points in specimens.values() for name in points))
    whole = {scan: {name: points.get(name) for name in order} for scan, points in specimens.items()}
    if kind == "wide.csv":
        out.write(f"{below}landmarks.csv", wide_table_bytes(whole))
    elif kind == "tps":
        out.write(f"{below}landmarks.tps", tps_bytes((scan, points.values()) for scan, points in whole.items()))
    else:
        for scan, points in whole.items():
            out.write(f"{below}{scan}.{kind}", landmark_bytes(kind, points, (spaces or {}).get(scan, "LPS")))
            if kind == "pts" and "/" in scan:
                out.write(f"{below}{scan.rpartition('/')[0]}/{ORDER_FILE}", "\n".join(order).encode())
    if kind in ("tps", "pts"):
        out.write(below + ORDER_FILE, "\n".join(order).encode())


def _file_name(specimen: str) -> str:
    """A name from inside a file must not lead out of the folder."""
    stem = specimen[:-4] if specimen.lower().endswith(MESH_SUFFIXES) else specimen
    return "/".join(
        part if part.strip(". ") else "_"
        for part in re.sub(r'[<>:"|?*\x00-\x1f]', "_", stem).replace("\\", "/").split("/")
    )


def _of_file(path: Path, order: Sequence[str], space: str) -> Specimens:
    found, specimens, taken = read_specimens(path), {}, set()
    stem = re.sub(r"(?i)(\.landmarks|\.mrk|_picked_points)$", "", path.stem)
    for number, each in enumerate(found, 1):
        name = _file_name(each.name or (stem if len(found) == 1 else f"{stem}_{number}"))
        if name.casefold() in taken:
            print(f"{path} holds {name!r} more than once, so face {number} gets its number as a suffix")
            name += f"-{number}"
        taken.add(name.casefold())
        specimens[name] = named_points(path, each, space, order)
    return specimens


def _of_results(path: Path) -> tuple[Specimens, dict[str, str]]:
    from facenet3d.cohort.corrected import current_records
    from facenet3d.cohort.folder import OutputFolder
    from facenet3d.cohort.records import result_of
    from facenet3d.report.pages import shown_status

    folder = OutputFolder.existing(path)
    found = []
    with folder.reading():
        for record in current_records(folder):
            if (status := shown_status(record)) in ("failed", "excluded"):
                print(f"{record['scan']!r} is left out: {status}", file=sys.stderr)
            else:
                found.append((record["scan"], result_of(record).landmarks, record["space"]))
    return {name: points for name, points, _ in found}, {name: space for name, _, space in found}


def export_landmarks(source: Path, kind: str, out: Path, order: Sequence[str], space: str) -> None:
    if source.is_dir():
        specimens, spaces = _of_results(source)
    else:
        spaces = dict.fromkeys(specimens := _of_file(source, order, space), space)
    if not any(specimens.values()):
        raise UsageError(f"{source} holds no landmarks")
    write_landmarks(OwnFolder(out, f"landmarks {kind} {source.resolve()}"), "", kind, specimens, spaces)
    print(f"The landmarks of {len(specimens)} face{'s' * (len(specimens) != 1)} are in {out}")
