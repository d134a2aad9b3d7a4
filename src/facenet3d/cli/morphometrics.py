"""`facenet3d morphometrics`."""

from argparse import ArgumentParser, Namespace

from facenet3d.cli.arguments import add_out, add_results

SUMMARY = "mean face, principal components and z-scores"


def add_arguments(parser: ArgumentParser) -> None:
    add_results(parser)
    add_out(parser)
    parser.add_argument("--controls", metavar="GROUP", help="the manifest's group to take z-scores against")
    parser.add_argument("--keep-size", action="store_true", help="do not scale the faces to one size")


def run(arguments: Namespace) -> int:
    from facenet3d.studies.morphometrics import write_morphometrics

    write_morphometrics(arguments.folder, arguments.out, arguments.controls, arguments.keep_size)
    return 0
