"""The findings in plain English, written by rule from the measures and their intervals."""

from collections.abc import Iterator, Mapping
from typing import Any

Record = Mapping[str, Any]
# Below these a difference is not worth a sentence, however sure it is.
_LEAST_MM, _LEAST_DEG, _LEAST_RATIO = 0.5, 2.0, 0.1
_DEVIATIONS = {
    "dp_mm": "The nose tip",
    "subnasale_deviation_mm": "The base of the columella",
    "dorsum_deviation_mm": "The dorsum",
}
_RATIOS = {
    "nostril_width": ("nostril", "wide"),
    "nostril_height": ("nostril", "high"),
    "lateral_lip_height": ("side of the lip", "high"),
}


def _range(record: Record, name: str, unit: str = "", digits: int = 1) -> str:
    """Of the size, for an interval that does not hold 0."""
    if name not in record["intervals"]:
        return ""
    low, high = sorted(map(abs, record["intervals"][name]))
    return f" (90% interval {low:.{digits}f} to {high:.{digits}f}{unit})"


def _differs(record: Record, name: str, neutral: float, least: float) -> bool:
    value = record["measures"][name]
    low, high = record["intervals"].get(name, (value, value))
    return abs(value - neutral) >= least and not low <= neutral <= high


def _side(value: float) -> str:
    return "left" if value > 0 else "right"


def _cleft(record: Record) -> str:
    kind = {
        "none": "No cleft of the lip was found.",
        "undetermined": "Whether the lip has a cleft could not be determined.",
        "unilateral": f"The lip has a cleft, or the repair of one, on the {record['cleft_side']}.",
        "bilateral": "The lip has a cleft, or the repair of one, on both sides.",
    }[record["cleft_type"]]
    if record["measures"]["cleft_width_mm"] and _differs(record, "cleft_width_mm", 0, _LEAST_MM):
        together = ", both sides together" * (record["cleft_type"] == "bilateral")
        width, interval = record["measures"]["cleft_width_mm"], _range(record, "cleft_width_mm", " mm")
        kind += f" The peaks of Cupid's bow are {width:.1f} mm apart across it{together}{interval}."
    return kind


def _nose(record: Record) -> Iterator[str]:
    for name, part in _DEVIATIONS.items():
        if (value := record["measures"][name]) is None:
            continue
        if _differs(record, name, 0, _LEAST_MM):
            yield f"{part} lies {abs(value):.1f} mm to the {_side(value)} of the midline{_range(record, name, ' mm')}."
        else:
            most = max(map(abs, record["intervals"].get(name, [value])))
            yield f"{part} lies within {most:.1f} mm of the midline, with no clear deviation."
    if (lean := record["measures"][name := "columellar_angle_deg"]) is not None and _differs(
        record, name, 0, _LEAST_DEG
    ):
        yield f"The top of the columella leans {abs(lean):.0f}° to the {_side(lean)}{_range(record, name, '°', 0)}."


def _ratios(record: Record) -> Iterator[str]:
    side, other = ("right", "left") if record["cleft_side"] == "right" else ("left", "right")
    for stem, (part, adjective) in _RATIOS.items():
        if (ratio := record["measures"][name := f"{stem}_ratio"]) is not None and _differs(
            record, name, 1, _LEAST_RATIO
        ):
            interval = _range(record, name, digits=2)
            yield f"The {side} {part} is {ratio:.2f} times as {adjective} as the {other}{interval}."


def severity_origin(source: str | None) -> str:
    if source == "simulated":
        return (
            "The severity model learnt from simulated faces in a simulated order. No surgeon's judgement went into it."
        )
    return f"The severity model learnt from this order: {source}." if source else "There is no severity for this scan."


def findings_in_words(record: Record) -> list[str]:
    if record["status"] == "failed":
        return [f"The scan could not be analysed: {record['reason']}."]
    sentences = [_cleft(record), *_nose(record), *_ratios(record)]
    if (pd := record["measures"]["pd_mm"]) is not None:
        interval = _range(record, "pd_mm", " mm")
        sentences.append(f"Nose and upper lip differ from their mirror image by {pd:.1f} mm on average{interval}.")
    if (severity := record["severity"]) is not None:
        interval = _range(record, "severity", digits=0)
        sentences.append(f"Severity is {severity:.0f} of 100{interval}: its place in the model's reference cohort.")
    return sentences
