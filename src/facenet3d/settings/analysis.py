"""The settings of an analysis: the structured config of `analyze.yaml`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from facenet3d.core.devices import Tuning
from facenet3d.core.errors import UsageError
from facenet3d.core.ranges import CountOrAuto, Range, one_of
from facenet3d.core.units import MM_PER_UNIT
from facenet3d.formats.scans import file_digest
from facenet3d.settings.call import STAGES, Call, default_choice
from facenet3d.settings.structured import parameters_of, structured
from facenet3d.settings.variants import Variant

GROUPS = (*STAGES, "backend", "executor")
#: All that a `Pipeline` itself goes by.
PIPELINE_KEYS = (*STAGES, "preset", "backend", "device", "units", "model", "template_mesh", "batch_size", "cuda")
_UNITS = Range(
    f"auto, {', '.join(MM_PER_UNIT)} or the millimetres in one unit",
    lambda units: units in ("auto", *MM_PER_UNIT) if isinstance(units, str) else 0 < units < math.inf,
)


class Method(NamedTuple):
    """The names that go into a `model_version`. Its text is part of that digest, and so stays as it is."""

    extraction: str
    regions: str
    landmarks: str
    midplane: str
    ranker: str


@dataclass(frozen=True)
class Settings:
    device: str
    units: Annotated[int | float | str, _UNITS]
    model: Path | None
    template_mesh: Path | None
    outputs: Annotated[str, one_of(("all", "tables"))]
    batch_size: CountOrAuto
    cuda: Tuning
    #: By group. `architecture` is there only if one was chosen.
    variants: Mapping[str, Variant]
    config_dir: Path | None

    @classmethod
    def of(cls, call: Call, values: Mapping[str, Any] | None = None) -> "Settings":
        """`values` are the call's that concern the analysis, if it has others too."""
        plain = dict(call.values if values is None else values)
        configs = {group: plain.pop(group, None) for group in GROUPS}
        if missing := [group for group in GROUPS if configs[group] is None and default_choice(group)]:
            raise UsageError(f"the setting {missing[0]} is missing")
        variants = {
            group: Variant.of(call, group, config)
            for group, config in configs.items()
            if config is not None or group in call.objects
        }
        return structured(cls, plain, variants=variants, config_dir=call.config_dir)

    @classmethod
    def compose(cls, overrides: Sequence[str] = (), config_dir: Path | None = None) -> "Settings":
        return cls.of(Call("analyze", tuple(overrides), config_dir))

    @classmethod
    def keys(cls) -> set[str]:
        return {*parameters_of(cls), *GROUPS} - {"variants", "config_dir"}

    @classmethod
    def split(cls, call: Call, command_settings: type) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values of a call of `train` or `evaluate`: those for its own structured config, and the analysis's."""
        call.refuse_missing()
        values = call.own_values(parameters_of(command_settings).keys() | cls.keys())
        analysis = {key: values.pop(key) for key in cls.keys() & values.keys()}
        return values, analysis

    @classmethod
    def restored(cls, recorded: Mapping[str, Any], config_dir: Path | None) -> "Settings":
        """Those of a `result.json` of any release, for the CPU."""
        usual = _on_cpu()
        variants = {g: Variant.restored(g, recorded[g], config_dir) for g in STAGES if recorded.get(g)}
        plain = {key: recorded.get(key, getattr(usual, key)) for key in cls.keys() - set(GROUPS)} | {"device": "cpu"}
        return structured(cls, plain, variants={**usual.variants, **variants}, config_dir=config_dir)

    def record(self, private: bool = False) -> dict[str, Any]:
        """For `result.json`."""
        paths = {key: (path := getattr(self, key)) and str(path.absolute()) for key in ("model", "template_mesh")}
        plain = {key: getattr(self, key) for key in ("device", "units", "outputs", "batch_size")}
        variants = {group: variant.record(private) for group, variant in self.variants.items()}
        return variants | plain | paths | {"cuda": asdict(self.cuda)}

    def choosing(self, **names: str) -> "Settings":
        """With other variants, by group. One that it has already keeps its parameters."""
        chosen = {
            group: Variant.named(group, name, self.config_dir)
            for group, name in names.items()
            if self.variants[group].name != name
        }
        return replace(self, variants={**self.variants, **chosen})

    def with_defaults(self, *groups: str) -> "Settings":
        """In these groups, or else in those of `Method`."""
        return self.choosing(**{group: str(default_choice(group)) for group in groups or Method._fields})

    def with_usual(self, *groups: str) -> "Settings":
        """With the default variant in these groups, and its usual parameters."""
        return replace(self, variants={**self.variants, **{group: _on_cpu().variants[group] for group in groups}})

    def as_shipped(self) -> "Settings":
        """The default method, on this device and with this bundle."""
        return replace(self.with_usual(*filter(default_choice, STAGES)), template_mesh=None)

    @property
    def mm_per_unit(self) -> float | None:
        """None leaves it to the face's size."""
        return MM_PER_UNIT.get(self.units) if isinstance(self.units, str) else float(self.units)

    @property
    def tables_only(self) -> bool:
        return self.outputs == "tables"

    @property
    def method(self) -> Method:
        return Method(*(self.variants[group].name for group in Method._fields))

    @property
    def has_default_method(self) -> bool:
        return all(self.variants[group].is_default for group in Method._fields)

    @property
    def fingerprints(self) -> dict[str, str]:
        """Of the stages that are not as shipped."""
        return {g: digest for g in STAGES if g in self.variants and (digest := self.variants[g].fingerprint)}

    @property
    def model_choices(self) -> dict[str, object]:
        """All but the bundle that a `model_version` depends on."""
        template = file_digest(self.template_mesh) if self.template_mesh else None
        changes = {"fingerprints": self.fingerprints} if self.fingerprints else {}
        return {**self.method._asdict(), "template_mesh": template, **changes}


@cache
def _on_cpu() -> Settings:
    return Settings.compose(["device=cpu"])
