"""`facenet3d analyze`: files in, an output folder out."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from facenet3d.cohort.discovery import find_scans
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.manifest import checked_against, read_manifest, take_rows
from facenet3d.pipeline import Pipeline

_NAMES_SHOWN = 5


def analyze_cohort(
    pipeline: Pipeline, paths: Sequence[Path], out: Path, manifest_path: Path | None = None
) -> Counter[str]:
    """Adds the scans below `paths` to `out`, and counts them by status."""
    scans = find_scans(paths)
    manifest = read_manifest(manifest_path) if manifest_path else {}
    settings = pipeline.settings
    counts: Counter[str] = Counter()
    with OutputFolder.open(out) as folder:
        names = folder.assign_names([(scan.path, scan.name) for scan in scans])
        rows = take_rows(manifest, scans, names)
        if manifest:
            print(
                f"{len(manifest)} manifest rows name no scan of this run: {list(manifest)[:_NAMES_SHOWN]}",
                file=sys.stderr,
            )
        results = pipeline.stream(scan.path for scan in scans)
        try:
            for name, given, result in zip(tqdm(names, "analysing", unit="scan"), rows, results, strict=True):
                with pipeline.clock("writing"):
                    row = folder.earlier_manifest(name, result) | given
                    result = checked_against(result, row)
                    folder.write_scan(name, result, row, settings.config, settings.tables_only)
                counts[result.status] += 1
                if result.status != "ok":
                    tqdm.write(f"{name!r}: {result.status}: {result.reason}", sys.stderr)
        finally:
            with pipeline.clock("writing"):
                folder.write_summaries()
    return counts
