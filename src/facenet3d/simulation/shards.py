"""Examples made from a seeded cohort, kept on disk in shards so that they are made once."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from facenet3d.simulation.scans import SIMULATOR_VERSION, SimulatedScan, simulate_scan
from facenet3d.simulation.subjects import Population, draw_subject, generator

_SCANS_PER_SHARD = 100

#: Turns a scan into tensors of fixed shapes, or into None if the scan is of no use.
Example = Callable[[Generator, SimulatedScan], dict[str, Tensor] | None]


class _Shard(dict[str, Tensor]):
    """Another process maps the file again instead of getting a copy."""

    def __init__(self, path: Path) -> None:
        super().__init__(load_file(path))
        self._path = path

    def __reduce__(self) -> tuple:
        return type(self), (self._path,)


def joined(shards: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {key: torch.cat([shard[key] for shard in shards]) for key in shards[0]}


@dataclass(frozen=True)
class Shards:
    """The examples of one kind, from the first `scans` scans of a cohort."""

    folder: Path
    kind: str
    example: Example
    population: Population
    split: str
    seed: int
    scans: int

    def __len__(self) -> int:
        return -(-self.scans // _SCANS_PER_SHARD)

    def __getitem__(self, shard: int) -> Path:
        numbers = range(shard * _SCANS_PER_SHARD, min(self.scans, (shard + 1) * _SCANS_PER_SHARD))
        with_ict = self.population.ict_folder is not None
        recipe = (SIMULATOR_VERSION, replace(self.population, ict_folder=None), with_ict, self.seed, numbers)
        path = (
            self.folder
            / f"{self.kind}-{self.split}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}.safetensors"
        )
        if not path.exists():
            generators = (generator(self.split, self.seed, number) for number in numbers)
            made = (self.example(rng, simulate_scan(rng, draw_subject(rng, self.population))) for rng in generators)
            examples = [each for each in made if each is not None]
            partial = path.with_suffix(".partial")
            save_file({key: torch.stack([each[key] for each in examples]) for key in examples[0]}, partial)
            partial.replace(path)
        return path

    def load(self, workers: int) -> list[dict[str, Tensor]]:
        """Makes the shards that are missing, and maps them all into memory."""
        self.folder.mkdir(parents=True, exist_ok=True)
        paths: DataLoader[Path] = DataLoader(self, None, num_workers=workers)  # type: ignore[arg-type]
        return [_Shard(path) for path in tqdm(paths, f"{self.kind} {self.split} data", unit="shard")]
