"""A command's config as the user has asked for it, composed by Hydra."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from facenet3d.core.errors import UsageError
from facenet3d.models.bundle import is_numbers
from facenet3d.settings.overrides import as_overrides, as_text, key_of, quoted
from facenet3d.settings.structured import no_such_setting

CONFIGS = Path(str(files("facenet3d.configs")))
#: The groups that a call in Python may give an object for.
STAGES = ("extraction", "regions", "landmarks", "registration", "midplane", "measures", "ranker", "architecture")
#: In `train`, these stand beside a variant's own parameters in `ranker` and `regions`.
TRAINING_KEYS = ("data", "schedule", "warm_start")
# These choose whole sets of settings, of which a run need not use all.
_SETS = ("experiment", "preset", "budget")
_MISSING = "???"


def choices_in(folder: Path | None, group: str) -> list[str]:
    paths = (folder / group).rglob("*.yaml") if folder else ()
    return sorted(path.relative_to(Path(folder or "", group)).with_suffix("").as_posix() for path in paths)


@cache
def shipped_config(name: str) -> dict[str, Any]:
    return OmegaConf.to_container(OmegaConf.load(CONFIGS / f"{name}.yaml"))  # type: ignore[return-value]


def leaves(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By their dotted keys."""
    found: dict[str, Any] = {}
    for key, value in values.items():
        found |= leaves(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return found


def is_within(key: str, groups: Collection[str]) -> bool:
    return any(f"{key}.".startswith(f"{group}.") for group in groups)


@contextmanager
def _own_hydra() -> Iterator[None]:
    """The caller may be a Hydra application itself."""
    callers = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        with initialize_config_module("facenet3d.configs", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = callers


def _search_path(folder: Path) -> str:
    if not folder.is_dir():
        raise UsageError(f"the config folder {folder} does not exist")
    for path in CONFIGS.glob("*/*.yaml"):
        if (own := folder / path.relative_to(CONFIGS)).exists() and not own.samefile(path):
            raise UsageError(f"{own} has the name of a config of facenet3d, which Hydra would take instead: rename it")
    return f"hydra.searchpath=[{as_text('', f'file://{folder}')}]"


@dataclass(frozen=True)
class Call:
    command: str
    overrides: tuple[str, ...] = ()
    #: A folder with the user's own configs.
    config_dir: Path | None = None
    #: Stages that were given as objects, by group.
    objects: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def of_keywords(cls, command: str, keywords: Mapping[str, Any]) -> "Call":
        plain = dict(keywords)
        folder: str | os.PathLike | None = plain.pop("config_dir", None)
        objects = {key: plain.pop(key) for key in STAGES if not isinstance(plain.get(key), str | Mapping | None)}
        for key, value in plain.items():
            group, _, parameter = key_of(key).partition(".")
            if group in objects and parameter.partition(".")[0] not in TRAINING_KEYS:
                raise UsageError(f"{key} would have no effect on the object that is given for {group}")
            if key not in STAGES and (callable(value) or hasattr(value, "severity")):
                raise no_such_setting(key, STAGES)
        return cls(command, tuple(as_overrides(plain)), Path(folder).resolve() if folder else None, objects)

    @cached_property
    def _composed(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if hydras := [key for key in self.typed if is_within(key, ["hydra"]) or key.startswith("hydra/")]:
            raise UsageError(f"{hydras[0]} is not used: a run writes to out=, and a sweep runs in this process")
        words = [*map(quoted, self.overrides), *([_search_path(self.config_dir)] if self.config_dir else [])]
        try:
            with _own_hydra():
                config = compose(self.command, words, return_hydra_config=True)
                HydraConfig.instance().set_config(config)
                own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
                values: Any = OmegaConf.to_container(own, resolve=True)
                return values, OmegaConf.to_container(config.hydra)  # type: ignore[return-value]
        except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
            raise self._refusal(str(error)) from error

    def _refusal(self, words: str) -> UsageError:
        if unknown := re.match(r"Could not override '([\w.]+)'\.\s+To append", words):
            known = replace(self, overrides=tuple(each for each in self.overrides if key_of(each) != unknown[1]))
            return no_such_setting(unknown[1], [key for key in leaves(known.values) if not key.endswith("_")])
        words = re.sub(r"\s*\n\s*", " ", words.split("Config search path")[0].strip())
        hint = ". A config of your own needs --config-dir" * ("Could not find" in words and not self.config_dir)
        return UsageError(words + hint)

    @property
    def values(self) -> dict[str, Any]:
        return self._composed[0]

    @property
    def choices(self) -> dict[str, str | None]:
        """The config that each group has."""
        return {key: name for key, name in self._composed[1]["runtime"]["choices"].items() if "/" not in key}

    @property
    def sweep_parameters(self) -> dict[str, str]:
        """`hydra.sweeper.params`, by which an experiment's file makes a sweep."""
        return self._composed[1]["sweeper"].get("params") or {}

    @property
    def typed(self) -> list[str]:
        return [key_of(each) for each in self.overrides]

    @property
    def tracked(self) -> dict[str, Any]:
        """What a tracker may know: the numbers and the names of the configs. Other text could be a path or a name."""
        numbers = {key: value for key, value in leaves(self.values).items() if is_numbers(value)}
        configs = {group: name for group, name in self.choices.items() if name and "@" not in group}
        return numbers | configs | {group: type(given).__name__ for group, given in self.objects.items()}

    @cached_property
    def changed(self) -> list[str]:
        """The keys whose values are the user's, and not those of a shipped experiment, preset or budget."""
        sets = [f"{key}={name}" for key in _SETS if (name := self.choices.get(key)) in choices_in(CONFIGS, key)]
        own, usual = leaves(self.values), leaves(Call(self.command, tuple(sets)).values)
        keys = [key for key, value in own.items() if key not in usual or usual[key] != value]
        preset = ["preset"] * ("preset" in self.typed and self.choices["preset"] != default_choice("preset"))
        return [*(key.removesuffix("._target_") for key in keys), *self.objects, *preset]

    def has_changed(self, group: str) -> bool:
        return any(is_within(key, [group]) for key in self.changed)

    def refuse_missing(self) -> None:
        if missing := [key for key, value in leaves(self.values).items() if value == _MISSING]:
            raise UsageError(f"this experiment needs {', '.join(missing)}=..., or is not one for `{self.command}`")

    def refuse_unused(self, used: Collection[str], by: str, unused: Collection[str] = ()) -> None:
        """A key is used if it is within one of `used`, and not within a longer one of `unused`."""

        def depth(key: str, groups: Collection[str]) -> int:
            return max((len(group) for group in groups if is_within(key, [group])), default=0)

        if idle := [key for key in self.changed if depth(key, used) <= depth(key, unused)]:
            named = next((key for key in self.typed if any(is_within(each, [key]) for each in idle)), idle[0])
            raise UsageError(f"{named} would have no effect on {by}: leave it out")
        if not self.values.get("ict") and (shares := [key for key in self.typed if key.endswith(".ict_share")]):
            raise UsageError(f"{shares[0]} would have no effect without ict=FOLDER")

    def own_values(self, keys: Collection[str]) -> dict[str, Any]:
        """Without what a shipped experiment that serves both commands sets for the other."""
        return {key: value for key, value in self.values.items() if key in keys or self.has_changed(key)}


def default_choice(group: str) -> str | None:
    return next(each[group] for each in shipped_config("analyze")["defaults"] if group in each)
