"""Several runs, each in a numbered folder, and their summary."""

import os
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob

from facenet3d.core.errors import ScanError, UsageError
from facenet3d.experiments.runs import WITHHELD, command_module, run, without_paths
from facenet3d.experiments.summary import SweepRun, log_summary, write_summary
from facenet3d.formats.edited import write_report
from facenet3d.settings.call import CONFIGS, Call, choices_in
from facenet3d.settings.overrides import TEXT_KEYS, key_of, quoted

_LONGEST_ATTRIBUTE = 60


def _choices(word: str, config_dir: Path | None) -> list[str]:
    (override,) = OverridesParser.create().parse_overrides([word := quoted(word, sweep=True)])
    if not override.is_sweep_override():
        return [word]
    if not override.is_discrete_sweep():
        raise UsageError(f"{word!r} is no list of values: write them with commas, or as range(start,stop,step)")
    if isinstance(pattern := override.value(), Glob):
        values = pattern.filter(choices_in(CONFIGS, key_of(word)) + choices_in(config_dir, key_of(word)))
    else:
        values = list(override.sweep_string_iterator())
    if not values:
        raise UsageError(f"{word!r} gives no value")
    return [f"{word.partition('=')[0]}={value}" for value in values]


def expanded(call: Call) -> list[Call]:
    """A call for each combination of the values that the overrides list, and that the experiment's file does."""
    chosen = tuple(
        word for word in call.overrides if key_of(word) == "experiment" and len(_choices(word, call.config_dir)) == 1
    )
    listed = replace(call, overrides=chosen).sweep_parameters
    words = [*(f"{key}={values}" for key, values in listed.items() if key_of(key) not in call.typed), *call.overrides]
    return [replace(call, overrides=each) for each in product(*(_choices(word, call.config_dir) for word in words))]


def _labels(calls: Sequence[Call]) -> list[dict[str, str]]:
    """For each call, its values of the settings in which the calls differ."""
    every = [
        {key_of(word): word.partition("=")[2].strip("'") for word in call.overrides}
        | {group: _shown(given) for group, given in call.objects.items()}
        for call in calls
    ]
    keys = [
        key
        for key in dict.fromkeys(key for each in every for key in each)
        if len({each.get(key) for each in every}) > 1
    ]
    return [{key: each[key] for key in keys if key in each} for each in every]


def _shown(given: object) -> str:
    """An object with its plain attributes, unless they may hold a path."""
    name, own = getattr(given, "__name__", type(given).__name__), getattr(given, "__dict__", {})
    plain = [
        f"{key}={value!r}"
        for key, value in own.items()
        if key[0] != "_" and key != "training" and isinstance(value, int | float | str | tuple | list)
    ]
    shown = [each for each in plain if len(each) <= _LONGEST_ATTRIBUTE and without_paths(each) == each]
    return f"{name}({', '.join(shown)})" if shown else name


def _reason(error: Exception, call: Call) -> str:
    """Without the call's paths."""
    words = str(error) if isinstance(error, UsageError | ScanError | OSError) else f"{type(error).__name__}: {error}"
    texts = [(key_of(word), word.partition("=")[2].strip("'")) for word in call.overrides if key_of(word) in TEXT_KEYS]
    for key, text in sorted([*texts, ("config_dir", str(call.config_dir or ""))], key=lambda each: -len(each[1])):
        words = words.replace(text, f"({key})") if without_paths(text) != text else words
    return words


def _failed(entry: SweepRun, error: Exception, call: Call) -> SweepRun:
    if not isinstance(error, UsageError | ScanError | OSError):
        traceback.print_exception(error)
    print(f"facenet3d: run {entry.number} failed: {error}", file=sys.stderr)
    return replace(entry, reason=_reason(error, call), is_refused=isinstance(error, UsageError))


def _note_overrides(settings: Any, label: Mapping[str, str]) -> None:
    """A path or name stands there only if it tells the runs apart."""
    lines = [f"{group}={_shown(given)}" for group, given in settings.call.objects.items()]
    for key, _, value in (word.partition("=") for word in settings.call.overrides):
        is_shown = key_of(key) in label or without_paths(value, key_of(key)) == value
        lines.append(f"{key}={value if is_shown else WITHHELD}")
    write_report(settings.out, settings.call.command, "overrides.txt", "\n".join(lines).encode())


def run_sweep(calls: Sequence[Call]) -> tuple[list[SweepRun], list[dict[str, Any]]]:
    """Every call is checked before any runs. One that is refused or fails has a row, and the others go on."""
    module, planned, refusals = command_module(calls[0].command), {}, []
    entries = [SweepRun(number, label) for number, label in enumerate(_labels(calls))]
    for number, call in enumerate(calls):
        try:
            settings = module.settings_of(call)
        except UsageError as error:
            refusals.append((number, error))
        else:
            is_swept = "out" in entries[number].label
            planned[number] = settings if is_swept else replace(settings, out=settings.out / str(number))
    if not planned:
        raise refusals[0][1]
    for number, refusal in refusals:
        entries[number] = _failed(entries[number], refusal, calls[number])
    out = Path(os.path.commonpath([each.out.absolute().parent for each in planned.values()]))

    for number, settings in planned.items():
        label = entries[number].label
        print(
            f"\nRun {number} of 0 to {len(calls) - 1}:", *(f"{key}={value}" for key, value in label.items()), flush=True
        )
        try:
            _note_overrides(settings, label)
            entries[number] = replace(entries[number], outcome=run(settings, in_sweep=True))
        except Exception as error:  # A user's own stage may raise anything.
            entries[number] = _failed(entries[number], error, calls[number])
        rows = write_summary(out, calls[0].command, [entry for entry in entries if entry.outcome or entry.reason])
    log_summary(
        out,
        next(iter(planned.values())).tracker,
        rows,
        {number: each.call.tracked for number, each in planned.items()},
        entries,
    )
    print(f"\nThe runs side by side: {out / 'summary.csv'} and {(out / 'summary.html').as_uri()}")
    return entries, rows


def sweep(command: str, runs: Sequence[Mapping[str, object]], **settings: object) -> list[dict[str, Any]]:
    """Runs `"evaluate"` or `"train"` with `settings`, once with each of `runs` added, and gives the summary's rows.

    For example: `sweep("evaluate", [{}, {"midplane": MyPlane()}], experiment="simulated", scans=50, out="planes")`.
    """
    if not runs:
        raise UsageError("a sweep needs at least one run")
    return run_sweep([Call.of_keywords(command, {**settings, **each}) for each in runs])[1]
