"""`facenet3d review`."""

from argparse import ArgumentParser, Namespace

from facenet3d.cli.arguments import add_config_dir, add_results

SUMMARY = "check, correct, rank and rate scans in the browser"


def add_arguments(parser: ArgumentParser) -> None:
    add_results(parser)
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    add_config_dir(parser)


def run(arguments: Namespace) -> int:
    from facenet3d.review.server import serve

    serve(arguments.folder, arguments.port, not arguments.no_browser, arguments.config_dir)
    return 0
