"""The `facenet3d` command: a module a subcommand. Each imports what it needs, so that `--help` answers at once."""

import argparse
import sys
from collections.abc import Sequence

from facenet3d.cli import analyze, compare, demo, evaluate, landmarks, morphometrics, review, simulate, train
from facenet3d.core.errors import ScanError, UsageError


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # It takes as long to import as all the rest of `--help`.

        print("facenet3d", version("facenet3d"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "facenet3d", description="Landmarks, asymmetry and cleft severity from 3D face scans."
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    for module in (analyze, review, compare, morphometrics, landmarks, demo, simulate, train, evaluate):
        name, summary = module.__name__.rpartition(".")[2], module.SUMMARY
        added = commands.add_parser(
            name, help=summary, description=summary, formatter_class=argparse.RawTextHelpFormatter
        )
        module.add_arguments(added)
        added.set_defaults(run=module.run)
    return parser


def _run(argv: list[str]) -> int:
    parser = _parser()
    # Paths and settings may stand on either side of the options.
    arguments, rest = parser.parse_known_args(argv)
    if unknown := [word for word in rest if word.startswith("-") or "words" not in arguments]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    arguments.words = [*getattr(arguments, "words", []), *rest]
    return arguments.run(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except (UsageError, ScanError, OSError) as error:
        print(f"facenet3d: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("facenet3d: stopped; what was finished is kept", file=sys.stderr)
        return 130
