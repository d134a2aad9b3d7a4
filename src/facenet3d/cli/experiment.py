"""What `train` and `evaluate` share: Hydra's way to call a run, or a sweep."""

from argparse import ArgumentParser, Namespace

from facenet3d.cli.arguments import add_settings
from facenet3d.core.errors import UsageError

_STATUS = "exit status: 0 when all went well, 1 when a run of a sweep failed, 2 for a wrong setting"


def add_experiment_arguments(parser: ArgumentParser, settings: str) -> None:
    add_settings(parser, f"{settings}\n\n--cfg job lists every setting.\n{_STATUS}")
    parser.add_argument("--multirun", "-m", action="store_true", help="a run for each combination of key=a,b,...")
    parser.add_argument("--cfg", "-c", choices=["job"], help="print the settings, and run nothing")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, which always resolves interpolations")


def run_experiment(arguments: Namespace) -> int:
    from omegaconf import OmegaConf

    from facenet3d.experiments.runs import run_call
    from facenet3d.experiments.sweeps import expanded, run_sweep
    from facenet3d.settings.call import Call

    if stray := [word for word in arguments.words if "=" not in word and not word.startswith("~")]:
        raise UsageError(
            f'{stray[0]!r} is no setting of the form key=value. A value with a space needs quotes: "rater=A B"'
        )
    call = Call(arguments.command, tuple(arguments.words), arguments.config_dir)
    if arguments.cfg:
        print(OmegaConf.to_yaml(call.values), end="")
    elif arguments.multirun or call.sweep_parameters:
        runs, _ = run_sweep(expanded(call))
        return max(2 if run.is_refused else int(not run.outcome) for run in runs)
    else:
        run_call(call)
    return 0
