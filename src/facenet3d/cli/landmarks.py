"""`facenet3d landmarks`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from facenet3d.cli.arguments import add_out

SUMMARY = "write landmarks in another format"
_KINDS = ("landmarks.csv", "wide.csv", "mrk.json", "fcsv", "pp", "tps", "pts")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a landmark file, or an output folder of analyze")
    parser.add_argument("--to", choices=_KINDS, required=True)
    add_out(parser)
    parser.add_argument("--order", metavar="NAME,...", help="the names of a file's unnamed points")
    parser.add_argument("--space", choices=("LPS", "RAS"), default="LPS", help="that of the file's mesh in Slicer")


def run(arguments: Namespace) -> int:
    from facenet3d.studies.landmark_export import export_landmarks

    order = [name for name in (arguments.order or "").split(",") if name]
    export_landmarks(arguments.source, arguments.to, arguments.out, order, arguments.space)
    return 0
