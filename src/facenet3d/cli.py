"""The `facenet3d` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from facenet3d.errors import UsageError

_OVERRIDE = re.compile(r"[+~]{0,2}[A-Za-z_][\w.@]*=")
_SETTINGS = """settings, as key=value:
  device=auto|cpu|cuda       auto is CUDA where there is one
  units=auto|mm|cm|m|in|N    auto goes by the face's size; N is the millimetres in one unit
  outputs=all|tables         tables leaves out meshes and pictures
  model=DIR                  a bundle other than the shipped one

exit status: 0 when no scan failed, 1 when some did, 2 for a wrong call"""


def _analyze(paths: list[Path], out: Path, manifest: Path | None, overrides: list[str]) -> int:
    from facenet3d.cohort.runner import analyze_cohort
    from facenet3d.pipeline import Pipeline
    from facenet3d.settings import Settings

    counts = analyze_cohort(Pipeline.of(Settings.compose(overrides)), paths, out, manifest)
    print(", ".join(f"{counts[status]} {status}" for status in ("ok", "review", "failed")))
    print(f"Report: {(out / 'index.html').resolve().as_uri()}")
    return 1 if counts["failed"] else 0


def _analyze_command(arguments: argparse.Namespace) -> int:
    # A file's name may look like a setting.
    overrides = [word for word in arguments.words if _OVERRIDE.match(word) and not Path(word).exists()]
    if not (paths := [Path(word) for word in arguments.words if word not in overrides]):
        raise UsageError("name at least one scan file or folder")
    return _analyze(paths, arguments.out, arguments.manifest, overrides)


def _demo_command(arguments: argparse.Namespace) -> int:
    from facenet3d.simulation.export import MANIFEST, demo_scans, write_cohort

    raw = arguments.out / "simulated"
    write_cohort(raw, demo_scans())
    return _analyze([raw], arguments.out, raw / MANIFEST, arguments.words)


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
    """Runs `task` as a Hydra application, which gives it `--multirun`, `--cfg` and `--help`."""
    import hydra
    from omegaconf import DictConfig, OmegaConf

    from facenet3d.settings import quoted

    def application(settings: DictConfig) -> None:
        try:
            if missing := OmegaConf.missing_keys(settings):
                raise UsageError(
                    f"this experiment needs {', '.join(sorted(missing))}=..., or is not one for `{config}`"
                )
            plain: Any = OmegaConf.to_container(settings, resolve=True)
            task(plain)
        except UsageError as error:  # Hydra would print it as a traceback.
            sys.exit(_refuse(error))

    # In a sweep, commas in a path's place list several paths.
    sys.argv[1:] = words if {"-m", "--multirun"} & set(words) else map(quoted, words)
    hydra.main("pkg://facenet3d.configs", config, "1.3")(application)()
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
    analyze.add_argument("--manifest", type=Path, metavar="FILE", help="a CSV table with a scan column")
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
    if unknown := [word for word in rest if word.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    arguments.words += rest
    return arguments.run(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except (UsageError, OSError) as error:
        return _refuse(error)
    except KeyboardInterrupt:
        print("facenet3d: stopped; what was finished is kept", file=sys.stderr)
        return 130
