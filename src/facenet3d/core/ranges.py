"""The values that a setting may take. A parameter with one of these annotations is checked when a config builds it."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any


@dataclass(frozen=True)
class Range:
    words: str
    holds: Callable[[Any], bool]


def one_of(choices: Collection[str]) -> Range:
    return Range(f"one of {', '.join(choices)}", lambda value: value in choices)


NOT_EMPTY = Range("a list that is not empty", bool)
Count = Annotated[int, Range("a whole number above 0", lambda value: value > 0)]
Whole = Annotated[int, Range("a whole number from 0", lambda value: value >= 0)]
Positive = Annotated[float, Range("a number above 0", lambda value: 0 < value < math.inf)]
NotNegative = Annotated[float, Range("a number from 0", lambda value: 0 <= value < math.inf)]
Share = Annotated[float, Range("a number from 0 to 1", lambda value: 0 <= value <= 1)]
CountOrAuto = Annotated[
    int | str,
    Range("auto or a positive whole number", lambda value: value == "auto" if isinstance(value, str) else value > 0),
]
