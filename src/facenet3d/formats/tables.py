"""Tables in, as spreadsheets save them, and CSV out."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO

from facenet3d.core.errors import UsageError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
MISSING = ("", "na", "n/a", "#n/a", "nan", "unknown", ".", "-")
# A title and notes may stand above the header.
_HEADER_WITHIN = 30
_LARGEST_BYTES = 2**29
Rows = list[list[str]]


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise UsageError(f"{path} is larger than the limit of {_LARGEST_BYTES // 2**20} MB")
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8' or as xlsx") from error
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from error


def _sheets(path: Path) -> list[Rows]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names]
    except (CalamineError, OSError) as error:
        raise UsageError(f"{path} cannot be read as a workbook: {error}") from error
    return [[[f"{c:.15g}" if isinstance(c, float) else str(c).strip() for c in row] for row in rows] for rows in sheets]


def _split(lines: list[str]) -> Rows:
    """By the separator of the first line. A header, unlike the rows below it, has no decimal commas."""
    try:
        separator = (
            csv.Sniffer()
            .sniff(lines[0].replace('"', ""), ";\t," if not re.search("[;\t]", lines[0]) else ";\t")
            .delimiter
        )
    except csv.Error:  # It has one column.
        separator = ","
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]


def read_rows(path: Path, is_header: Callable[[list[str]], bool], errors: str = "strict") -> Rows:
    """The rows that are not blank, as text, from the first that is a header. None is no rows."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        found = [
            next((rows[k:] for k, row in enumerate(rows[:_HEADER_WITHIN]) if is_header(row)), [])
            for rows in _sheets(path)
        ]
        if sum(map(bool, found)) > 1:
            raise UsageError(f"{path} has more than one sheet with such a table: save the one that is meant alone")
        rows = max(found, key=len, default=[])
    else:
        lines = io.StringIO(read_text(path, errors)).readlines()
        try:
            start = next((k for k, line in enumerate(lines[:_HEADER_WITHIN]) if is_header(_split([line])[0])), None)
            rows = [] if start is None else _split([*lines[start:], "\n"])
            if rows and rows[-1]:
                raise csv.Error(f"a quotation mark is never closed, in the row that starts with {rows[-1][0][:20]!r}")
        except csv.Error as error:
            raise UsageError(f"{path} cannot be read: {error}") from error
    return [row for row in rows if any(row)]


def _plain(column: str) -> str:
    return re.sub(r"[-\s()]+", "_", column.lower()).strip("_")


def as_records(path: Path, header: list[str], rows: Rows) -> list[dict[str, str]]:
    if repeated := sorted({name for name in header if name and header.count(name) > 1}):
        raise UsageError(f"{path} has more than one column named {', '.join(repeated)}")
    if long := [row[0] for row in rows if any(row[len(header) :])]:
        raise UsageError(f"{path}: the row that starts with {long[0]!r} has more cells than there are columns")
    return [{name: cell for name, cell in zip(header, row + [""] * len(header), strict=False) if name} for row in rows]


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), errors: str = "strict"
) -> list[dict[str, str]]:
    """The named columns are also known as `Age Days` and the like. `errors` is as in `bytes.decode`."""
    if not (rows := read_rows(path, lambda row: set(required) <= set(map(_plain, row)), errors)):
        raise UsageError(f"{path} has no column named {', '.join(required)}" + ", in one row" * (len(required) > 1))
    return as_records(
        path, [_plain(name) if _plain(name) in (*required, *optional) else name for name in rows[0]], rows[1:]
    )


def numbers(path: Path, cells: Sequence[str], whole: bool = False) -> list[float | None]:
    """With decimal points or decimal commas; None where a cell is empty. `whole` numbers may have thousands."""
    commas, points = ([cell for cell in cells if mark in cell] for mark in ",.")
    if commas and points:
        raise UsageError(
            f"{path} has both {commas[0]!r} and {points[0]!r}: use one decimal mark, and none for thousands"
        )
    if whole and (
        unsure := [cell for cell in cells if re.fullmatch(r"[1-9]\d{0,2}[,.](?!000)\d{3}|[1-9]\d{0,2},000", cell)]
    ):
        raise UsageError(f"{path}: {unsure[0]!r} could have thousands or decimals: write it without a separator")
    cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in cells]
    if wrong := [
        cell for cell in cells if cell.lower() not in MISSING and not _NUMBER.fullmatch(cell.replace(",", "."))
    ]:
        raise UsageError(f"{path}: {wrong[0]!r} is not a number")
    return [None if cell.lower() in MISSING else float(cell.replace(",", ".")) for cell in cells]


def folded(name: str) -> str:
    """Equal for two spellings of a name that differ in letter case, or in how their accents are encoded."""
    return unicodedata.normalize("NFC", name.casefold())


def unguarded(cell: str) -> str:
    """Without the apostrophe that `TableWriter` puts before text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _loosely(name: str) -> str:
    name = unguarded(folded(name)).replace("\\", "/")
    return str(int(name)) if name.isdecimal() and len(name) < 30 else name


class Names:
    """Finds the name that a table's cell means, however it is `folded`. A spreadsheet also drops leading zeros."""

    def __init__(self, names: Iterable[str]) -> None:
        self._alike = defaultdict(list)
        for name in names:
            self._alike[_loosely(name)].append(name)

    def meant_by(self, cell: str) -> str | None:
        alike = self._alike.get(_loosely(cell), [])
        if cell not in alike and len(alike) > 1:
            raise UsageError(f"{cell!r} could mean {alike[0]!r} or {alike[1]!r}: write it in full, in a column of text")
        return cell if cell in alike else next(iter(alike), None)


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(value.replace(",", ".")):
        return "'" + value
    return value


class TableWriter:
    """None, or no entry, is an empty cell."""

    def __init__(self, file: IO[str], columns: Sequence[str]) -> None:
        self._writer, self._columns = csv.writer(file), columns
        self._writer.writerow(map(_cell, columns))

    def write(self, rows: Iterable[Mapping[str, object]]) -> None:
        self._writer.writerows([_cell(row.get(column)) for column in self._columns] for row in rows)


def table_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    TableWriter(text := io.StringIO(), columns).write(rows)
    return text.getvalue().encode(errors="backslashreplace")


def rows_bytes(rows: Sequence[Mapping[str, object]]) -> bytes:
    """With every column that any row has."""
    return table_bytes(list(dict.fromkeys(column for row in rows for column in row)), rows)
