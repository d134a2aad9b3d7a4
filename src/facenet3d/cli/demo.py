"""`facenet3d demo`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from facenet3d.cli.analyze import analyze_into
from facenet3d.cli.arguments import SETTINGS, add_settings

SUMMARY = "simulate four raw infant scans and analyse them"


def add_arguments(parser: ArgumentParser) -> None:
    add_settings(parser, SETTINGS)
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")


def run(arguments: Namespace) -> int:
    from facenet3d.simulation.export import MANIFEST, demo_scans, write_cohort

    raw = arguments.out / "simulated"
    write_cohort(raw, demo_scans())
    return analyze_into(arguments.out, [raw], arguments.words, arguments.config_dir, raw / MANIFEST)
