"""`facenet3d analyze`."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from facenet3d.cli.arguments import SETTINGS, add_out, add_settings
from facenet3d.core.errors import UsageError

SUMMARY = "analyse scan files, or folders of them"
_OVERRIDE = re.compile(r"[+~]{0,2}[A-Za-z_][\w.@]*=")


def analyze_into(
    out: Path,
    paths: list[Path],
    overrides: list[str],
    config_dir: Path | None,
    manifest: Path | None,
    key: Path | None = None,
) -> int:
    from facenet3d.cohort.folder import OutputFolder
    from facenet3d.cohort.kept_models import with_last_model
    from facenet3d.cohort.runner import UNCHANGED, analyze_cohort
    from facenet3d.core.devices import keep_freed_memory
    from facenet3d.pipeline.pipeline import Pipeline
    from facenet3d.report.pages import status_counts
    from facenet3d.settings.analysis import Settings

    keep_freed_memory()
    settings = Settings.compose(with_last_model(OutputFolder(out), overrides), config_dir)
    counts = analyze_cohort(Pipeline.of(settings).checked(), paths, out, manifest, key)
    unchanged = f" ({counts[UNCHANGED]} unchanged since an earlier run)" if counts[UNCHANGED] else ""
    print(", ".join(f"{count} {status}" for status, count in status_counts(counts).items()) + unchanged)
    print(f"Report: {(out / 'index.html').resolve().as_uri()}")
    return 1 if counts["failed"] else 0


def add_arguments(parser: ArgumentParser) -> None:
    add_settings(parser, SETTINGS, "PATH|key=value")
    add_out(parser, "DIR", "where results go; a later run adds to it")
    parser.add_argument("--manifest", type=Path, metavar="FILE", help="a CSV or xlsx table with a scan column")
    parser.add_argument(
        "--pseudonym-key", type=Path, metavar="FILE", help="write pseudonyms in place of names, and their key to FILE"
    )


def run(arguments: Namespace) -> int:
    # A file's name may look like a setting.
    overrides = [word for word in arguments.words if _OVERRIDE.match(word) and not Path(word).exists()]
    if not (paths := [Path(word) for word in arguments.words if word not in overrides]):
        raise UsageError("name at least one scan file or folder")
    return analyze_into(
        arguments.out, paths, overrides, arguments.config_dir, arguments.manifest, arguments.pseudonym_key
    )
