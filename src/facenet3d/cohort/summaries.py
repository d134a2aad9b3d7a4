"""The tables and the cohort page, written a scan at a time so that their size does not matter."""

import json
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from facenet3d.cohort import records
from facenet3d.cohort.folder import SUMMARIES, TABLES, OutputFolder
from facenet3d.cohort.written_tables import COHORT_TABLE, LastCohortTable, written_tables
from facenet3d.formats.atomic import replacing
from facenet3d.formats.edited import WrittenFiles
from facenet3d.formats.tables import TableWriter
from facenet3d.report.pages import CohortPage


def _with_added_columns(
    folder: OutputFolder, written: WrittenFiles, rows: Iterable[dict[str, Any]], of_manifest: list[str]
) -> tuple[list[str], Iterable[dict[str, Any]]]:
    """The columns that someone has added to the cohort table, and the new rows with their cells."""
    added, is_edited = list[str](), not written.is_as_written(COHORT_TABLE)
    if written.notes.get("added_columns") or is_edited:
        last = LastCohortTable(folder.path, folder.names())
        added = [name for name in last.other_columns if name not in written.notes.get("manifest_columns", of_manifest)]
        if last.problem and is_edited:
            print(f"{last.problem}. To mend that, save its copy in edited/ over it as 'CSV UTF-8'.", file=sys.stderr)
        if COHORT_TABLE not in written.digests and (added or last.problem):
            written.keep_copy(COHORT_TABLE)
        rows = (row | {c: cell for c, cell in last.cells(row, added).items() if not row.get(c)} for row in rows)
    written.notes |= {"added_columns": added, "manifest_columns": [name for name in of_manifest if name not in added]}
    return added, rows


def write_summaries(folder: OutputFolder, every: Iterable[records.Record]) -> None:
    """Under the folder's lock."""
    cohort, landmarks, measures, index = (replacing(folder.path / name, text=True) for name in SUMMARIES)
    with (
        (written := written_tables(folder.path)).replacing(TABLES),
        cohort as cohort_file,
        landmarks as landmark_file,
        measures as measure_file,
        index as index_file,
        tempfile.TemporaryFile("w+", dir=folder.path) as spool,
    ):
        landmark_table, measure_table = (
            TableWriter(landmark_file, records.LANDMARK_COLUMNS),
            TableWriter(measure_file, records.MEASURE_COLUMNS),
        )
        page, extra, worked_on = CohortPage(), dict[str, None](), False
        # The cohort table's columns are known only at the end, so its rows wait on disk.
        for record in every:
            landmark_table.write(records.landmark_rows(record))
            measure_table.write(records.measure_rows(record))
            print(json.dumps([records.cohort_row(record), page.counted(record)]), file=spool)
            extra |= dict.fromkeys(record["manifest"])
            worked_on |= not record.keys().isdisjoint(records.WORKSPACE_COLUMNS)

        def spooled(part: int) -> Iterator:
            spool.seek(0)
            return (json.loads(line)[part] for line in spool)

        added, rows = _with_added_columns(folder, written, spooled(0), list(extra))
        columns = dict.fromkeys([*records.COHORT_COLUMNS, *extra, *added, *records.WORKSPACE_COLUMNS * worked_on])
        TableWriter(cohort_file, list(columns)).write(rows)
        index_file.writelines(page.chunks(spooled(1), list(extra)))
