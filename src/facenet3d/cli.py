"""The `facenet3d` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from facenet3d.errors import ScanError, UsageError

_OVERRIDE = re.compile(r"[+~]{0,2}[A-Za-z_][\w.@]*=")
_SETTINGS = """settings, as key=value:
  device=auto|cpu|cuda       auto is CUDA where there is one
  units=auto|mm|cm|m|in|N    auto goes by the face's size; N is the millimetres in one unit
  outputs=all|tables         tables leaves out meshes and pictures
  model=DIR                  a bundle of your own, which later runs keep; null is the shipped one
  executor=local|ray         with executor.workers=N, and for Ray executor.address=HOST:PORT
  preset=thesis              the thesis's own system; or stage by stage:
    extraction=network|thesis  regions=histograms|hamming  landmarks=network|geometric|deformable
    midplane=robust|mirror|alandmark|learning|learning2011|mlandmark|direct
    ranker=monotone|linear|svr|ranknet|rankboost

exit status: 0 when no scan failed, 1 when some did, 2 for a wrong call"""
_LANDMARK_KINDS = ("landmarks.csv", "wide.csv", "mrk.json", "fcsv", "pp", "tps", "pts")


def _analyze(paths: list[Path], out: Path, manifest: Path | None, overrides: list[str], key: Path | None = None) -> int:
    from facenet3d.cohort.folder import OutputFolder
    from facenet3d.cohort.kept_models import with_last_model
    from facenet3d.cohort.runner import UNCHANGED, analyze_cohort
    from facenet3d.devices import keep_freed_memory
    from facenet3d.pipeline import Pipeline
    from facenet3d.report.pages import status_counts
    from facenet3d.settings import Settings

    keep_freed_memory()
    settings = Settings.compose(with_last_model(OutputFolder(out), overrides))
    counts = analyze_cohort(Pipeline.of(settings), paths, out, manifest, key)
    unchanged = f" ({counts[UNCHANGED]} unchanged since an earlier run)" if counts[UNCHANGED] else ""
    print(", ".join(f"{count} {status}" for status, count in status_counts(counts).items()) + unchanged)
    print(f"Report: {(out / 'index.html').resolve().as_uri()}")
    return 1 if counts["failed"] else 0


def _analyze_command(arguments: argparse.Namespace) -> int:
    # A file's name may look like a setting.
    overrides = [word for word in arguments.words if _OVERRIDE.match(word) and not Path(word).exists()]
    if not (paths := [Path(word) for word in arguments.words if word not in overrides]):
        raise UsageError("name at least one scan file or folder")
    return _analyze(paths, arguments.out, arguments.manifest, overrides, arguments.pseudonym_key)


def _demo_command(arguments: argparse.Namespace) -> int:
    from facenet3d.simulation.export import MANIFEST, demo_scans, write_cohort

    raw = arguments.out / "simulated"
    write_cohort(raw, demo_scans())
    return _analyze([raw], arguments.out, raw / MANIFEST, arguments.words)


def _review_command(arguments: argparse.Namespace) -> int:
    from facenet3d.review.server import serve

    serve(arguments.folder, arguments.port, not arguments.no_browser)
    return 0


def _compare_command(arguments: argparse.Namespace) -> int:
    from facenet3d.studies.comparison import compare

    return compare(arguments.folder, arguments.pairs, arguments.out)


def _morphometrics_command(arguments: argparse.Namespace) -> int:
    from facenet3d.studies.morphometrics import write_morphometrics

    write_morphometrics(arguments.folder, arguments.out, arguments.controls, arguments.keep_size)
    return 0


def _landmarks_command(arguments: argparse.Namespace) -> int:
    from facenet3d.studies.landmark_export import export_landmarks

    order = [name for name in (arguments.order or "").split(",") if name]
    export_landmarks(arguments.source, arguments.to, arguments.out, order, arguments.space)
    return 0


def _simulate_command(arguments: argparse.Namespace) -> int:
    from facenet3d.settings import compose_config
    from facenet3d.simulation.export import write_cohort
    from facenet3d.simulation.scans import draw_scan
    from facenet3d.simulation.subjects import Population

    config = compose_config("simulate", arguments.words)
    count, seed, population = (
        config["scans"],
        config["seed"],
        Population.of(config["population"], config["ict"]),
    )
    if not (isinstance(count, int) and count > 0 and isinstance(seed, int) and seed >= 0):
        raise UsageError("scans must be a whole number above 0, and seed a whole number from 0")
    write_cohort(
        arguments.out,
        ((f"seed{seed}_{n:05}", draw_scan(population, "user", seed, n)) for n in range(count)),
        count,
    )
    return 0


def _experiment(config: str, task: Callable[[dict[str, Any]], None], words: Sequence[str]) -> int:
    from facenet3d.experiments import run_experiment

    run_experiment(config, task, words, _refuse)
    return 0


def _refuse(error: Exception) -> int:
    print(f"facenet3d: {error}", file=sys.stderr)
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "facenet3d", description="Landmarks, asymmetry and cleft severity from 3D face scans."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, run: Callable, summary: str, words: str, epilog: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=epilog,
            formatter_class=argparse.RawTextHelpFormatter,
        )
        added.add_argument("words", nargs="*", metavar=words)
        added.set_defaults(run=run)
        return added

    analyze = command(
        "analyze", _analyze_command, "analyse scan files, or folders of them", "PATH|key=value", _SETTINGS
    )
    analyze.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="where results go; a later run adds to it"
    )
    analyze.add_argument("--manifest", type=Path, metavar="FILE", help="a CSV or xlsx table with a scan column")
    analyze.add_argument(
        "--pseudonym-key", type=Path, metavar="FILE", help="write pseudonyms in place of names, and their key to FILE"
    )

    def on_results(name: str, run: Callable, summary: str, writes: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument("folder", type=Path, metavar="DIR", help="an output folder of analyze")
        if writes:
            added.add_argument("--out", type=Path, required=True, metavar="OUT")
        added.set_defaults(run=run)
        return added

    review = on_results("review", _review_command, "check, correct, rank and rate scans in the browser", writes=False)
    review.add_argument("--port", type=int, default=0, help="default: any free one")
    review.add_argument("--no-browser", action="store_true", help="only print the address")
    compare = on_results("compare", _compare_command, "compare scans before and after surgery")
    compare.add_argument(
        "--pairs", type=Path, required=True, metavar="FILE", help="a table of subject, before and after"
    )
    shapes = on_results("morphometrics", _morphometrics_command, "mean face, principal components and z-scores")
    shapes.add_argument("--controls", metavar="GROUP", help="the manifest's group to take z-scores against")
    shapes.add_argument("--keep-size", action="store_true", help="do not scale the faces to one size")

    summary = "write landmarks in another format"
    landmarks = commands.add_parser("landmarks", help=summary, description=summary)
    landmarks.add_argument("source", type=Path, help="a landmark file, or an output folder of analyze")
    landmarks.add_argument("--to", choices=_LANDMARK_KINDS, required=True)
    landmarks.add_argument("--out", type=Path, required=True, metavar="OUT")
    landmarks.add_argument("--order", metavar="NAME,...", help="the names of a file's unnamed points")
    landmarks.add_argument("--space", choices=("LPS", "RAS"), default="LPS", help="that of the file's mesh in Slicer")
    landmarks.set_defaults(run=_landmarks_command)
    demo = command("demo", _demo_command, "simulate four raw infant scans and analyse them", "key=value", _SETTINGS)
    demo.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    settings = "settings, as key=value: scans=20 seed=0 population=clinic|varied|ranking ict=DIR"
    simulate = command(
        "simulate", _simulate_command, "write a seeded cohort of simulated raw scans", "key=value", settings
    )
    simulate.add_argument("--out", type=Path, required=True, metavar="DIR")
    commands.add_parser("train", help="train models: experiment=NAME [key=value ...]")
    commands.add_parser("evaluate", help="measure accuracy: experiment=NAME [key=value ...]")
    return parser


def _run(argv: list[str]) -> int:
    if argv[:1] == ["train"]:
        try:
            from facenet3d.training.main import train
        except ModuleNotFoundError as error:
            raise UsageError(f"training needs {error.name}: install facenet3d with its [train] extra") from error
        return _experiment("train", train, argv[1:])
    if argv[:1] == ["evaluate"]:
        from facenet3d.evaluation.main import evaluate

        return _experiment("evaluate", evaluate, argv[1:])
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
        return _refuse(error)
    except KeyboardInterrupt:
        print("facenet3d: stopped; what was finished is kept", file=sys.stderr)
        return 130
