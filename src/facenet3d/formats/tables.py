"""CSV tables in and out."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from facenet3d.errors import UsageError

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[dict[str, str]]:
    """The rows that are not blank, as text. The named columns are also known as `Age Days` and the like."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        # Spreadsheets separate with commas, semicolons or tabs, by locale. Column names hold none of them.
        separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        lines = [[cell.strip() for cell in line] for line in csv.reader(io.StringIO(text), delimiter=separator)]
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
    except (OSError, csv.Error) as error:
        raise UsageError(f"{path} cannot be read: {error}") from error
    header, *rows = [line for line in lines if any(line)] or [[]]
    known = {*required, *optional}
    header = [plain if (plain := name.lower().replace(" ", "_")) in known else name for name in header]
    if missing := [name for name in required if name not in header]:
        raise UsageError(f"{path} has no column named {', '.join(missing)}")
    if repeated := sorted({name for name in header if name and header.count(name) > 1}):
        raise UsageError(f"{path} has more than one column named {', '.join(repeated)}")
    if long := [row[0] for row in rows if any(row[len(header) :])]:
        raise UsageError(f"{path}: the row that starts with {long[0]!r} has more cells than there are columns")
    return [{name: cell for name, cell in zip(header, row + [""] * len(header), strict=False) if name} for row in rows]


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def table_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """None, or no entry, is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")
