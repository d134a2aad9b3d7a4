"""`facenet3d compare`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from facenet3d.cli.arguments import add_out, add_results

SUMMARY = "compare scans before and after surgery"


def add_arguments(parser: ArgumentParser) -> None:
    add_results(parser)
    add_out(parser)
    parser.add_argument(
        "--pairs", type=Path, required=True, metavar="FILE", help="a table of subject, before and after"
    )


def run(arguments: Namespace) -> int:
    from facenet3d.studies.comparison import compare

    return compare(arguments.folder, arguments.pairs, arguments.out)
