"""The bundle's part `intervals`: the factors behind the uncertainties of each choice of landmarks and plane.

A measure's factor multiplies the one that it has without them. A ranker's, under its name, stands alone.
"""

import json
from pathlib import Path

import torch

from facenet3d.models.bundle import load_part, part_note, save_part

PART = "intervals"
#: By `variant_key`, and then by the name of a measure or ranker.
Factors = dict[str, dict[str, float]]


def variant_key(landmarks: str, midplane: str) -> str:
    return f"{landmarks}/{midplane}"


def load_factors(folder: Path) -> Factors:
    names = json.loads(part_note(folder, PART))
    return {
        key: {name: round(factor, 3) for name, factor in zip(names, row.tolist(), strict=True) if factor > 0}
        for key, row in load_part(folder, PART).items()
    }


def save_factors(folder: Path, factors: Factors) -> None:
    names = sorted({name for each in factors.values() for name in each})
    rows = {key: torch.tensor([each.get(name, torch.nan) for name in names]) for key, each in factors.items()}
    save_part(folder, PART, rows, json.dumps(names))
