"""The tables and the cohort page, written a scan at a time so that their size does not matter."""

import json
import tempfile
from collections.abc import Iterable

from facenet3d.cohort import records
from facenet3d.cohort.folder import SUMMARIES, OutputFolder
from facenet3d.formats.atomic import replacing
from facenet3d.formats.tables import TableWriter
from facenet3d.report.pages import CohortPage


def write_summaries(folder: OutputFolder, every: Iterable[records.Record]) -> None:
    """Under the folder's lock."""
    cohort, landmarks, measures, index = (replacing(folder.path / name, text=True) for name in SUMMARIES)
    with (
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

        def spooled(part: int) -> Iterable:
            spool.seek(0)
            return (json.loads(line)[part] for line in spool)

        TableWriter(cohort_file, [*records.COHORT_COLUMNS, *extra, *records.WORKSPACE_COLUMNS * worked_on]).write(
            spooled(0)
        )
        index_file.writelines(page.chunks(spooled(1), list(extra)))
