"""One run of `evaluate` or `train`."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from omegaconf import OmegaConf

from facenet3d.core.errors import UsageError
from facenet3d.evaluation.outcome import Outcome
from facenet3d.formats.edited import write_report
from facenet3d.settings.call import Call
from facenet3d.settings.overrides import TEXT_KEYS

WITHHELD = "(withheld)"
_MODULES = {"evaluate": "facenet3d.evaluation.main", "train": "facenet3d.training.main"}


def command_module(command: str) -> ModuleType:
    """With `settings_of(call)`, which refuses what is wrong before any work, and `run(settings, in_sweep)`."""
    if command not in _MODULES:
        raise UsageError(f"the command must be {' or '.join(map(repr, _MODULES))}, not {command!r}")
    try:
        return import_module(_MODULES[command])
    except ModuleNotFoundError as error:
        raise UsageError(f"training needs {error.name}: install facenet3d with its [train] extra") from error


def without_paths(value: Any, key: str = "") -> Any:
    """Any text with a slash may be one."""
    if isinstance(value, Mapping):
        return {name: without_paths(each, f"{key}.{name}".lstrip(".")) for name, each in value.items()}
    if isinstance(value, list):
        return [without_paths(each, key) for each in value]
    is_private = isinstance(value, str) and value != "auto" and (key in TEXT_KEYS or bool({"/", "\\"} & set(value)))
    return WITHHELD if is_private else value


def run(settings: Any, in_sweep: bool = False) -> Outcome:
    call: Call = settings.call
    outcome = command_module(call.command).run(settings, in_sweep)
    objects = {group: {"object": settings.analysis.variants[group].name} for group in call.objects}
    shown = without_paths(call.own_values({*vars(settings), *settings.analysis.keys()}) | objects)
    write_report(settings.out, call.command, "settings.yaml", OmegaConf.to_yaml(shown).encode())
    return outcome


def run_call(call: Call) -> dict[str, float]:
    return dict(run(command_module(call.command).settings_of(call)).figures)


def evaluate(**settings: object) -> dict[str, float]:
    """`facenet3d evaluate` with keywords, as in `evaluate(experiment="simulated", scans=50, midplane=MyPlane())`.

    It writes to `out`, and gives the figures. A dotted key is a dictionary, as in `registration={"modes": 10}`.
    """
    return run_call(Call.of_keywords("evaluate", settings))


def train(**settings: object) -> dict[str, float]:
    """`facenet3d train` with keywords, like `evaluate`. It gives the figures on the validation scans."""
    return run_call(Call.of_keywords("train", settings))
