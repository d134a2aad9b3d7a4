"""`facenet3d analyze`: files in, an output folder out."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from facenet3d.cohort.discovery import find_scans
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.manifest import checked_against, read_manifest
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
        if unused := sorted(manifest.keys() - set(names)):
            print(
                f"{len(unused)} manifest rows name no scan of this run: {unused[:_NAMES_SHOWN]}",
                file=sys.stderr,
            )
        results = pipeline.stream(scan.path for scan in scans)
        try:
            for name, result in zip(tqdm(names, "analysing", unit="scan"), results, strict=True):
                with pipeline.clock("writing"):
                    # A run without a row for this scan keeps the row that an earlier run had.
                    row = manifest[name] if name in manifest else (folder.record(name) or {}).get("manifest", {})
                    result = checked_against(result, row)
                    folder.write_scan(name, result, row, settings.config, settings.tables_only)
                counts[result.status] += 1
                if result.status != "ok":
                    tqdm.write(f"{name!r}: {result.status}: {result.reason}", sys.stderr)
        finally:
            with pipeline.clock("writing"):
                folder.write_summaries()
    return counts
