"""`facenet3d train` and `evaluate` as Hydra applications, which gives them `--multirun`, `--cfg` and `--help`.

Hydra's own record of a run holds paths and names, so it goes to a temporary folder. Ours leaves them out.
"""

import sys
import tempfile
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from facenet3d.errors import ScanError, UsageError
from facenet3d.formats.edited import write_report
from facenet3d.overrides import TEXT_KEYS, key_of, quoted

_WITHHELD = "(withheld)"


def _write_settings(command: str, settings: dict[str, Any]) -> None:
    shown = settings | {key: _WITHHELD for key in TEXT_KEYS if settings.get(key) not in (None, "auto")}
    text = OmegaConf.to_yaml(shown | {"executor": settings["executor"]["name"]})
    write_report(Path(settings["out"]), command, "settings.yaml", text.encode())


def _start_run_of_sweep(settings: dict[str, Any], swept: set[str]) -> None:
    """It gets a numbered folder in `out`, unless that is swept too. A text is noted if it tells the runs apart."""
    if "out" not in swept:
        settings["out"] = str(Path(settings["out"], str(HydraConfig.get().job.num)))
    hidden = {*TEXT_KEYS, "executor.address"} - swept
    lines = [
        f"{key_of(each)}={_WITHHELD}" if key_of(each) in hidden else each for each in HydraConfig.get().overrides.task
    ]
    Path(settings["out"]).mkdir(parents=True, exist_ok=True)
    Path(settings["out"], "overrides.txt").write_text("\n".join(lines), encoding="utf-8")


def run_experiment(
    config: str, task: Callable[[dict[str, Any]], None], words: Sequence[str], refuse: Callable[[Exception], int]
) -> None:
    is_sweep = bool({"-m", "--multirun"} & set(words))
    swept = {key_of(word) for word in words if "," in word}

    def application(composed: DictConfig) -> None:
        try:
            if missing := OmegaConf.missing_keys(composed):
                raise UsageError(
                    f"this experiment needs {', '.join(sorted(missing))}=..., or is not one for `{config}`"
                )
            settings: Any = OmegaConf.to_container(composed, resolve=True)
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                _start_run_of_sweep(settings, swept)
            task(settings)
            _write_settings(config, settings)
        except (UsageError, ScanError, OSError) as error:  # Hydra would print it as a traceback.
            sys.exit(refuse(error))

    sys.argv[1:] = [quoted(word, is_sweep) if "=" in word and not word.startswith("-") else word for word in words]
    if stray := [
        word
        for before, word in pairwise(["", *words])
        if "=" not in word and word[:1] not in "-~" and before[:1] != "-"
    ]:
        raise UsageError(
            f'{stray[0]!r} is no setting of the form key=value. A value with a space needs quotes: "rater=A B"'
        )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        OmegaConf.register_new_resolver("scratch", lambda: scratch, replace=True)
        hydra.main("pkg://facenet3d.configs", config, "1.3")(application)()
