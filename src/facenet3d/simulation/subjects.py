"""Who is scanned: seeded draws from a population."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from facenet3d.core.errors import UsageError
from facenet3d.core.ranges import Share
from facenet3d.simulation.clefts import Cleft, Form
from facenet3d.simulation.noise import log_uniform

#: Every split has its own stream of random numbers, so no seed puts a test scan into training.
SPLITS = ("train", "validation", "test", "user", "calibration")
INFANT_YEARS = 1.0
MISHAPS = ("hand", "pacifier", "tube", "tape", "hole", "cut")


@dataclass(frozen=True)
class Shares:
    """Of a cohort. The defaults are the test split's: half are infants with a cleft."""

    cleft_infants: Share = 0.5
    other_infants: Share = 0.15
    older_clefts: Share = 0.0
    #: Noses pushed far aside with no cleft to explain it, so that the networks learn to look and not to assume.
    bent_noses: Share = 0.0
    #: Scans spoilt by one of `MISHAPS`.
    mishaps: Share = 0.0
    #: Clefts in a `Form` of their own, half of them caught by a close-range scanner.
    unusual_clefts: Share = 0.0
    #: Heads drawn from ICT-FaceKit, if that is given, instead of the shipped basis.
    ict_share: Share = 0.0


@dataclass(frozen=True)
class Population(Shares):
    """Whom the simulator draws: the shares of `configs/population`, and a folder with ICT-FaceKit if there is one."""

    ict_folder: Path | None = None

    @classmethod
    def of(cls, shares: Shares, ict_folder: Path | None) -> "Population":
        if ict_folder and not (ict_folder / "ict_facekit.npz").is_file():
            raise UsageError(f"{ict_folder} holds no ict_facekit.npz")
        return cls(**asdict(shares), ict_folder=ict_folder)


@dataclass(frozen=True)
class Subject:
    age_years: float
    cleft: Cleft
    mood: str = "calm"
    nose_deviation_mm: float = 0.0
    glasses: bool = False
    mishap: str | None = None
    ict_folder: Path | None = None
    #: Scanned from close by, with sharp edges and small triangles.
    close_range: bool = False


def generator(split: str, seed: int, number: int) -> Generator:
    return np.random.default_rng([SPLITS.index(split), seed, number])


def draw_cleft(rng: Generator, repaired_share: float) -> Cleft:
    severity, repaired = 0.1 + 0.9 * rng.beta(1.9, 1.2), bool(rng.random() < repaired_share)
    kind = rng.choice(["left", "right", "bilateral"], p=[0.48, 0.32, 0.2])
    other = max(0.15, severity * rng.uniform(0.6, 1)) if kind == "bilateral" else 0.0
    if kind == "left" or (kind == "bilateral" and rng.random() < 0.5):
        return Cleft(other, severity, repaired)
    return Cleft(severity, other, repaired)


def draw_subject(rng: Generator, population: Population) -> Subject:
    group = rng.random()
    if group < population.cleft_infants + population.other_infants:
        age = INFANT_YEARS * rng.beta(1.6, 2.6)
        cleft = draw_cleft(rng, 0.5 if age > 0.4 else 0) if group < population.cleft_infants else Cleft()
        mood = rng.choice(["calm", "asleep", "cry", "smile", "pout"], p=[0.5, 0.2, 0.15, 0.08, 0.07])
    else:
        age = log_uniform(rng, INFANT_YEARS, 18) if rng.random() < 0.35 else 18 + 55 * rng.beta(1, 2)
        cleft = draw_cleft(rng, 0.6) if rng.random() < population.older_clefts else Cleft()
        mood = rng.choice(["calm", "asleep", "cry", "smile", "pout"], p=[0.55, 0.13, 0.03, 0.23, 0.06])
    deviation = rng.normal(0, 3.5 if rng.random() < population.bent_noses else 0.6)
    ict = population.ict_folder if rng.random() < population.ict_share else None
    glasses = age > 4 and rng.random() < 0.14
    mishap = str(rng.choice(MISHAPS)) if rng.random() < population.mishaps else None
    # Nothing is drawn for a population without unusual clefts, so the test split stays as it is.
    if population.unusual_clefts and rng.random() < population.unusual_clefts:
        cleft = replace(cleft, form=Form.draw(rng))
        return Subject(age, cleft, str(mood), deviation, glasses, mishap, ict, rng.random() < 0.5)
    return Subject(age, cleft, str(mood), deviation, glasses, mishap, ict)
