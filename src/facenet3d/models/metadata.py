"""`bundle.json`: what a bundle knows besides its weights."""

import json
from dataclasses import asdict, dataclass, field

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Definition:
    """Where a site puts a landmark: off the network's point of that name, or off a vertex of the template."""

    offset: tuple[float, float, float]  # in face widths, in the face frame
    vertex: int | None = None


@dataclass(frozen=True)
class BundleMetadata:
    severity_source: str = "simulated"
    #: For each landmark and measure, from its raw spread to the bound that holds 9 times in 10.
    calibration: dict[str, float] = field(default_factory=dict)
    #: Set by fine-tuning.
    definitions: dict[str, Definition] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        return (json.dumps({"format_version": FORMAT_VERSION} | asdict(self), indent=1) + "\n").encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> "BundleMetadata":
        stored = json.loads(content)
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"its format is version {stored['format_version']}, and this release reads {FORMAT_VERSION}"
            )
        definitions = {}
        for name, each in stored["definitions"].items():
            x, y, z = map(float, each["offset"])
            definitions[name] = Definition((x, y, z), None if each["vertex"] is None else int(each["vertex"]))
        return cls(
            str(stored["severity_source"]),
            {name: float(factor) for name, factor in stored["calibration"].items()},
            definitions,
        )
