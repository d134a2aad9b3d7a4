"""The settings of an analysis. Hydra composes them here, and the stages see only this record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from facenet3d.errors import UsageError
from facenet3d.registration.allen import Level
from facenet3d.units import MM_PER_UNIT

_PATH_KEYS = ("model", "out", "ict", "cache", "folder", "manifest")


def quoted(override: str) -> str:
    """The override with its value in quotes if that is a path: spaces, commas and `=` break Hydra's grammar."""
    key, _, value = override.partition("=")
    if key not in _PATH_KEYS or value in ("", "null"):
        return override
    return f"{key}={QuotedString(value, Quote.single).with_quotes()}"


def compose_config(name: str, overrides: Sequence[str]) -> dict[str, Any]:
    """The config `name` with `key=value` overrides, as plain values."""
    # The caller may be a Hydra application itself.
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_module("facenet3d.configs", version_base="1.3"):
            config = compose(name, [quoted(override) for override in overrides])
        plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise UsageError(str(error).split("Config search path")[0].split("To append to your")[0].strip()) from error
    finally:
        GlobalHydra.instance().hydra = callers
    return plain


def _mm_per_unit(units: Any) -> float | None:
    if units == "auto":
        return None
    if isinstance(units, str) and units in MM_PER_UNIT:
        return MM_PER_UNIT[units]
    if type(units) in (int, float) and 0 < units < math.inf:
        return float(units)
    raise UsageError(f"units must be auto, {', '.join(MM_PER_UNIT)} or the millimetres in one unit, not {units!r}")


@dataclass(frozen=True)
class Settings:
    device: str
    model: Path | None
    mm_per_unit: float | None  # None: from the face's size
    tables_only: bool
    batch_size: int | None  # None: by device
    registration: tuple[Level, ...]
    mirror_tolerances: tuple[float, ...]
    #: The composed config, for the record.
    config: dict[str, Any]

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Settings":
        if config["outputs"] not in ("all", "tables"):
            raise UsageError(f"outputs must be all or tables, not {config['outputs']!r}")
        size = config["batch_size"]
        if size != "auto" and not (isinstance(size, int) and size > 0):
            raise UsageError(f"batch_size must be auto or a positive whole number, not {size!r}")
        try:
            levels = tuple(
                Level(float(x["stiffness"]), float(x["tolerance"]), int(x["steps"]))
                for x in config["registration"]["levels"]
            )
            tolerances = tuple(float(each) for each in config["midplane"]["tolerances"])
            if not (levels and tolerances):
                raise ValueError("a list is empty")
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"the registration or midplane settings are wrong: {error}") from error
        return cls(
            str(config["device"]),
            Path(config["model"]) if config["model"] else None,
            _mm_per_unit(config["units"]),
            config["outputs"] == "tables",
            None if size == "auto" else size,
            levels,
            tolerances,
            config,
        )

    @classmethod
    def compose(cls, overrides: Sequence[str] = ()) -> "Settings":
        return cls.of(compose_config("analyze", overrides))
