"""The usual spellings of landmark names, and the record that every reader gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facenet3d.core import anatomy

Points = dict[str, np.ndarray]
_SIDES = {"r": "r", "right": "r", "rt": "r", "dx": "r", "l": "l", "left": "l", "lt": "l", "sin": "l"}
_WORDS = {
    "n": "nasion",
    "se": "sellion",
    "prn": "pronasale nosetip",
    "sn": "subnasale",
    "ls": "labialesuperius labralesuperius",
    "sto": "stomion",
    "li": "labialeinferius labraleinferius",
    "sl": "sublabiale",
    "gn": "gnathion",
    "g": "glabella",
    "pg": "pogonion",
    "en": "endocanthion entocanthion",
    "ex": "exocanthion ectocanthion",
    "al": "alare",
    "ac": "alarcurvature alarcurvaturepoint",
    "sbal": "subalare",
    "cph": "cristaphiltri christaphiltri cp",
    "ch": "cheilion chelion",
    "t": "tragion",
    "sa": "superaurale supraaurale",
    "pa": "postaurale",
}
_SHORT = {word: short for short, words in _WORDS.items() for word in words.split()}
_KNOWN = {*anatomy.LANDMARKS, "sa_r", "sa_l", "pa_r", "pa_l"}


@dataclass(frozen=True)
class Specimen:
    """One face's points as a file lists them. A point may lack its name, its position, or both."""

    name: str
    points: Sequence[tuple[str | None, Sequence[float] | None]]
    space: str | None = None  # RAS or LPS, where the format says
    scale: float = 1.0  # from the file's numbers to the mesh's


def usual_name(name: str) -> str:
    """`EN.R`, `enR`, `r_en` and `Endocanthion (right)` are `en_r`. Another name is only put in lower case."""
    words = re.findall(r"[^\W_]+", name.lower())
    joined = "".join(words)
    readings = [(joined, "")]
    for word, side in _SIDES.items():
        readings += [(joined.removesuffix(word), f"_{side}")] * joined.endswith(word)
        readings += [(joined.removeprefix(word), f"_{side}")] * (
            words[:1] == [word] or (len(word) > 3 and joined.startswith(word))
        )
    usual = (_SHORT.get(stem, stem) + side for stem, side in readings)
    return next((each for each in usual if each in _KNOWN), re.sub(r"[.\s-]+", "_", name.strip().lower()))
