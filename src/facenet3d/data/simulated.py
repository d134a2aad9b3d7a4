"""Simulated scans for training."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from facenet3d.core.errors import UsageError
from facenet3d.data.examples import network_example
from facenet3d.data.modules import ScanDataModule
from facenet3d.data.shards import Batch, Example, Shards
from facenet3d.settings.call import CONFIGS, choices_in, shipped_config
from facenet3d.simulation.subjects import Population


def _population(given: Population | str) -> Population:
    if isinstance(given, str) and given not in (names := choices_in(CONFIGS, "population")):
        raise UsageError(f"population must be one of {', '.join(names)}, not {given!r}")
    return Population(**shipped_config(f"population/{given}")) if isinstance(given, str) else given


class SimulatedDataModule(ScanDataModule):
    """Scans of the simulator's training and validation splits, made once and kept in `cache`.

    `population` is a name in `configs/population`, and `unusual_scans` more come from `unusual`. `example` turns a scan
    into tensors. The validation scans are the same for every seed. The other arguments are `ScanDataModule`'s.
    """

    is_simulated = True

    def __init__(
        self,
        scans: int = 1000,
        validation_scans: int = 100,
        population: Population | str = "varied",
        unusual_scans: int = 0,
        unusual: Population | str = "unusual",
        cache: str | os.PathLike = "runs/examples",
        example: Example = network_example,
        **loading: Any,
    ) -> None:
        super().__init__(**loading)
        usual = Shards(Path(cache), example, _population(population), "train", self.seed, scans)
        more = replace(usual, population=_population(unusual), seed=self.seed + 1, scans=unusual_scans)
        self.cohorts = [
            usual,
            *[more] * bool(unusual_scans),
            replace(usual, split="validation", seed=0, scans=validation_scans),
        ]

    @property
    def key(self) -> list[tuple[str, int]]:
        return [(cohort.key, cohort.scans) for cohort in self.cohorts]

    def prepare_data(self) -> None:
        self.setup()

    def load(self) -> tuple[Sequence[Batch], Sequence[Batch]]:
        # CUDA does not survive a fork, and any other example may run a network.
        workers = self.workers if self.cohorts[0].example is network_example else 0
        *training, validation = (cohort.load(workers) for cohort in self.cohorts)
        return [shard for cohort in training for shard in cohort], validation
