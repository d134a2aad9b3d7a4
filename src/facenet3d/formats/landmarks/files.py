"""Reading and writing landmarks in any of the formats."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np

from facenet3d.core.errors import UsageError
from facenet3d.formats.landmarks import meshlab, morphometric, slicer, spreadsheets
from facenet3d.formats.landmarks.names import Points, Specimen, usual_name
from facenet3d.formats.tables import WORKBOOK_SUFFIXES, read_text

#: Beside a file whose points have no names: their names, one a line, in order.
ORDER_FILE = "landmark_order.txt"
_TEXT_READERS = {
    ".json": slicer.read_markups,
    ".fcsv": slicer.read_fcsv,
    ".pp": meshlab.read_picked_points,
    ".tps": morphometric.read_tps,
    ".pts": morphometric.read_pts,
}
#: What programs call a point that nobody has named: 1, F-1, F_2-14, S003, LM5, Point 7.
_NUMBERED = re.compile(r"(?i)(|f|f_\d+|s|p|lm|point|landmark)[-_ ]?\d*")
#: Slicer numbers a point after its list. Such names stand unless an order is stated.
_IN_A_LIST = re.compile(r".+-\d+")
#: Programs and people mark a point that was not placed by such a number in all three coordinates.
_NOT_PLACED = re.compile(r"-1|-?99+(\.9+)?")


def read_specimens(path: Path) -> list[Specimen]:
    if (suffix := path.suffix.lower()) in (".csv", ".tsv", *WORKBOOK_SUFFIXES):
        return spreadsheets.read_landmark_table(path)
    if suffix not in _TEXT_READERS:
        raise UsageError(f"{path} is not a landmark file: it ends in none of .csv, .xlsx, {', '.join(_TEXT_READERS)}")
    text = read_text(path)
    try:
        return _TEXT_READERS[suffix](text)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, ParseError) as error:
        raise UsageError(f"{path} is not a usable {suffix} file: {error}") from error


def stated_order(folder: Path) -> list[str]:
    path = folder / ORDER_FILE
    return [name.strip() for name in re.split("[\n,;]", read_text(path)) if name.strip()] if path.exists() else []


def named_points(path: Path, specimen: Specimen, space: str, order: Sequence[str] = ()) -> Points:
    """The placed points, in the numbers of a mesh that Slicer takes to be in `space`."""
    names = [str(name or "") for name, _ in specimen.points]
    numbered = all(map(_NUMBERED.fullmatch, names))
    if names and (numbered or all(map(_IN_A_LIST.fullmatch, names))):
        order = order or stated_order(path.parent)
        if numbered and not order:
            raise UsageError(f"{path} does not name its points: list their names in order in a {ORDER_FILE} beside it")
        order = order or names
        if len(order) != len(names):
            raise UsageError(f"{path} has {len(names)} points, but the stated order names {len(order)}")
        names = list(order)
    # One landmark may be the origin of a frame. Several are the empty places of a form.
    zero_is_empty = [position for _, position in specimen.points].count([0, 0, 0]) > 1
    scale = specimen.scale * np.array([1, 1, 1] if specimen.space in (None, space) else [-1, -1, 1])
    points: Points = {}
    for name, (_, position) in zip(map(usual_name, names), specimen.points, strict=True):
        if position is None:
            continue
        if not (np.shape(position) == (3,) and all(isinstance(x, int | float) and abs(x) < 1e30 for x in position)):
            raise UsageError(f"{path}: the position of {name!r} is not three numbers")
        if len(set(position)) == 1 and (
            _NOT_PLACED.fullmatch(f"{position[0]:.7g}") or (zero_is_empty and not position[0])
        ):
            continue
        if name in points or not name:
            raise UsageError(f"{path} has {f'two points named {name!r}' if name else 'a point without a name'}")
        points[name] = scale * position
    return points


def read_landmarks(path: Path, space: str) -> Points:
    """Of a file that holds one face."""
    if len(specimens := read_specimens(path)) > 1:
        raise UsageError(f"{path} holds {len(specimens)} faces: name it landmarks{path.suffix} to label a whole folder")
    return named_points(path, specimens[0], space) if specimens else {}


def landmark_bytes(kind: str, points: Mapping[str, np.ndarray | None], space: str) -> bytes:
    """One face's file, whose name ends in `kind`."""
    return {
        "landmarks.csv": lambda: spreadsheets.landmark_table_bytes(points),
        "mrk.json": lambda: slicer.markups_bytes(points, space),
        "fcsv": lambda: slicer.fcsv_bytes(points, space),
        "pp": lambda: meshlab.picked_points_bytes(points),
        "pts": lambda: morphometric.pts_bytes(points),
    }[kind]()
