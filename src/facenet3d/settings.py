"""The settings of an analysis. Hydra composes them here, and the stages see only this record."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from facenet3d.devices import Tuning
from facenet3d.errors import UsageError
from facenet3d.formats.scans import file_digest
from facenet3d.overrides import quoted
from facenet3d.registration.allen import Level
from facenet3d.units import MM_PER_UNIT

# For a template of the user's own, whose plane is always the robust one.
_MIRROR_TOLERANCES = (0.08, 0.04, 0.03)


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


def _count(name: str, value: Any) -> int | None:
    if value != "auto" and not (isinstance(value, int) and value > 0):
        raise UsageError(f"{name} must be auto or a positive whole number, not {value!r}")
    return None if value == "auto" else value


def _variant(config: dict[str, Any], group: str) -> str:
    name = config[group]["name"]
    if not files("facenet3d.configs").joinpath(group, f"{name}.yaml").is_file():
        raise UsageError(f"there is no {group} named {name!r}")
    return name


@dataclass(frozen=True)
class Method:
    """The variant of each stage."""

    extraction: str = "network"
    regions: str = "histograms"
    landmarks: str = "network"
    midplane: str = "robust"
    ranker: str = "monotone"

    @property
    def detectors(self) -> list[str]:
        """The region detectors that it needs."""
        chosen = [self.regions] if self.extraction == "thesis" or self.midplane == "learning" else []
        return sorted({*chosen, *(["hamming"] if self.midplane == "learning2011" else [])})

    @property
    def parts(self) -> tuple[str, ...]:
        """The files of a bundle that it needs beyond the default method's."""
        needed = {
            "screenshot": self.extraction == "thesis",
            "radii": self.landmarks != "network",
            f"ranker_{self.ranker}": self.ranker != "monotone",
        }
        return (*(f"regions_{name}" for name in self.detectors), *(part for part, used in needed.items() if used))

    @property
    def uses_colour(self) -> bool:
        return self.extraction == "thesis"

    @property
    def uses_labels(self) -> bool:
        return self.midplane in ("mlandmark", "direct")


@dataclass(frozen=True)
class Settings:
    device: str
    model: Path | None
    mm_per_unit: float | None  # None: from the face's size
    tables_only: bool
    batch_size: int | None  # None: by device
    registration: tuple[Level, ...]
    mirror_tolerances: tuple[float, ...]
    method: Method
    template_mesh: Path | None
    backend: str
    tuning: Tuning
    executor: str
    workers: int | None  # None: by cores and memory
    ray_address: str | None
    #: The composed config, for the record.
    config: dict[str, Any]

    @property
    def model_choices(self) -> dict[str, str | None]:
        """All but the bundle that a `model_version` depends on."""
        return asdict(self.method) | {"template_mesh": file_digest(self.template_mesh) if self.template_mesh else None}

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Settings":
        if config["outputs"] not in ("all", "tables"):
            raise UsageError(f"outputs must be all or tables, not {config['outputs']!r}")
        try:
            levels = tuple(
                Level(float(x["stiffness"]), float(x["tolerance"]), int(x["steps"]))
                for x in config["registration"]["levels"]
            )
            tolerances = tuple(float(each) for each in config["midplane"].get("tolerances", _MIRROR_TOLERANCES))
            if not (levels and tolerances):
                raise ValueError("a list is empty")
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"the registration or midplane settings are wrong: {error}") from error
        return cls(
            str(config["device"]),
            Path(config["model"]) if config["model"] else None,
            _mm_per_unit(config["units"]),
            config["outputs"] == "tables",
            _count("batch_size", config["batch_size"]),
            levels,
            tolerances,
            Method(*(_variant(config, field.name) for field in fields(Method))),
            Path(config["template_mesh"]) if config["template_mesh"] else None,
            _variant(config, "backend"),
            Tuning(bool(config["cuda"]["half_precision"]), bool(config["cuda"]["graphs"])),
            _variant(config, "executor"),
            _count("executor.workers", config["executor"]["workers"]),
            config["executor"].get("address"),
            config,
        )

    @classmethod
    def compose(cls, overrides: Sequence[str] = ()) -> "Settings":
        return cls.of(compose_config("analyze", overrides))
