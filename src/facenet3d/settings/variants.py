"""The variant of a stage that a call has chosen: a config that builds it, or the user's own object."""

import json
import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn
from zlib import crc32

import torch

from facenet3d.core.errors import ScanError, UsageError
from facenet3d.core.fingerprints import fingerprint, is_library_code
from facenet3d.models.bundle import CLASS_DIGEST, TEXT_DIGEST, is_numbers
from facenet3d.settings import targets
from facenet3d.settings.call import CONFIGS, Call, choices_in, default_choice, shipped_config

#: Their parameters are chosen in training, and a bundle holds them with the weights.
LEARNT = ("regions", "ranker", "architecture")


@dataclass(frozen=True)
class Unavailable:
    """Stands for a user's own stage that made a stored result, and whose config is not at hand. It cannot run."""

    choice: str
    calibrated_as = ""

    def refuse(self, *_: object) -> NoReturn:
        raise ScanError(
            f"it was analysed with {self.choice}, which is not at hand or has changed: "
            "name its folder with --config-dir, or analyse the scan again"
        )

    __call__ = find = crop = severity = refuse


@dataclass(frozen=True)
class Variant:
    group: str
    name: str
    config: Mapping[str, Any]
    config_dir: Path | None = None
    #: An object that stands in the place of the config.
    given: Any = None
    #: Of all that sets it apart from a shipped config, the user's code included; None if nothing does.
    fingerprint: str | None = None
    #: The parameters that the call itself has set.
    overridden: tuple[str, ...] = ()

    @classmethod
    def of(cls, call: Call, group: str, config: Any) -> "Variant":
        if (given := call.objects.get(group)) is not None:
            if isinstance(given, type):
                raise TypeError(f"{group} takes an object, such as {given.__name__}(), and not its class")
            name = getattr(given, "__name__", type(given).__name__)
            # A function may have the name of a shipped variant, and must not get that one's calibration.
            name += "()" * (name in choices_in(CONFIGS, group))
            return cls(group, name, {}, given=given, fingerprint=fingerprint(given))
        overridden = tuple(key.split(".")[1] for key in call.typed if key.startswith(f"{group}."))
        overridden = tuple(key for key in overridden if key in (config or ()))  # Others are training's.
        return cls(
            group, call.choices.get(group) or group, config, call.config_dir, overridden=overridden
        )._identified()

    @classmethod
    def named(cls, group: str, name: str, config_dir: Path | None) -> "Variant":
        if name in choices_in(CONFIGS, group):
            return cls(group, name, shipped_config(f"{group}/{name}"))
        call = Call("analyze", (f"{group}={name}",), config_dir)
        return cls.of(call, group, call.values.get(group))

    @classmethod
    def restored(cls, group: str, recorded: Mapping[str, Any], config_dir: Path | None) -> "Variant":
        """From a `result.json`, which may be anyone's. So the code comes from our configs or the user's alone."""
        name, digest = str(recorded.get("name") or default_choice(group)), recorded.get("fingerprint")
        missing = cls(group, name, {}, given=Unavailable(f"{group}={name}"), fingerprint=digest)
        if name not in (shipped := choices_in(CONFIGS, group)) + choices_in(config_dir, group):
            return missing
        stored = {
            key: value
            for key, value in recorded.items()
            if key not in ("name", "fingerprint") and not key.startswith("_") and not targets.names_code(value)
        }
        variant = cls.named(group, name, config_dir)
        variant = replace(variant, config={**variant.config, **stored}, fingerprint=digest)
        return variant if name in shipped or variant._identified().fingerprint == digest else missing

    @property
    def usual_config(self) -> Mapping[str, Any]:
        """The shipped one of its name, if there is one."""
        is_shipped = self.name in choices_in(CONFIGS, self.group)
        return shipped_config(f"{self.group}/{self.name}") if is_shipped else {}

    @property
    def is_default(self) -> bool:
        return self.name == default_choice(self.group)

    def _identified(self) -> "Variant":
        if self.config and self.config == self.usual_config:
            return self
        built, target = self.build(), self.config[targets.TARGET]
        is_own = self.usual_config.get(targets.TARGET, target) != target
        named = replace(self, name=target.rpartition(".")[2]) if is_own else self
        if self.group in LEARNT and is_library_code(target):
            return replace(named, fingerprint=None)
        return replace(named, fingerprint=fingerprint(sorted(self.config.items()), built))

    def _add_to_path(self) -> None:
        for folder in map(str, (self.config_dir, Path.cwd()) if self.config_dir else ()):
            if folder not in sys.path:
                sys.path.append(folder)

    def factory(self, **defaults: Any) -> Callable[..., Any]:
        """Makes a new one at each call."""
        if self.given is not None:
            return lambda **_: deepcopy(self.given)
        self._add_to_path()
        return targets.factory(self.config, self.group, **defaults)

    def build(self) -> Any:
        """Random weights are the same each time, and the caller's random numbers go on as if it had drawn none."""
        if self.given is not None:
            return deepcopy(self.given) if isinstance(self.given, torch.nn.Module) else self.given
        self._add_to_path()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            return targets.build(self.config, self.group)

    @property
    def parameters(self) -> dict[str, Any]:
        return {k: v for k, v in self.config.items() if not k.startswith("_") and not targets.names_code(v)}

    @property
    def sizes(self) -> dict[str, Any]:
        """What a bundle keeps of the parameters. Text may name code or a path, so of that it keeps only a digest."""
        return {key: value for key, value in self.parameters.items() if is_numbers(value)} | self.digests()

    @property
    def text(self) -> dict[str, Any]:
        """The parameters that are not numbers."""
        return {k: v for k, v in sorted(self.config.items()) if not k.startswith("_") and not is_numbers(v)}

    def digests(self) -> dict[str, int]:
        """By which a bundle knows a user's own class and its text parameters again."""
        if not self.fingerprint or is_library_code((kind := type(self.build())).__module__):
            return {}
        named = {CLASS_DIGEST: kind.__name__} | ({TEXT_DIGEST: self.text} if self.given is None else {})
        return {key: crc32(json.dumps(value, sort_keys=True).encode()) for key, value in named.items()}

    def record(self, private: bool) -> dict[str, Any]:
        """It names no code. A `private` one also lacks the text of a user's own config, which may be a path."""

        def has_text(value: object) -> bool:
            inner = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
            return isinstance(value, str) or any(map(has_text, inner))

        shown = {k: v for k, v in self.parameters.items() if not (private and not self.usual_config and has_text(v))}
        return shown | {"name": self.name} | ({"fingerprint": self.fingerprint} if self.fingerprint else {})

    def refuse_other_sizes(self, trained_with: Mapping[str, Any]) -> None:
        known, own = {**self.usual_config, **trained_with}, self.digests()
        if known.get(CLASS_DIGEST, own.get(CLASS_DIGEST)) != own.get(CLASS_DIGEST):
            raise UsageError(f"the bundle's {self.group} was trained as another class than that of {self.name}")
        if TEXT_DIGEST in own and known.get(TEXT_DIGEST, own[TEXT_DIGEST]) != own[TEXT_DIGEST]:
            keys = " or ".join(f"{self.group}.{key}" for key in self.text) or "a parameter that is left out now"
            raise UsageError(f"the bundle was trained with another value of {keys}: give those of its training run")
        for key in (key for key in self.overridden if known.get(key, self.config[key]) != self.config[key]):
            raise UsageError(
                f"{self.group}.{key} is chosen in training, and this bundle's is {known[key]}: leave it out"
            )
