"""Examples made from a seeded cohort, kept on disk in shards so that they are made once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from numpy.random import Generator
from safetensors.torch import load_file, save
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from facenet3d.core.errors import UsageError
from facenet3d.core.fingerprints import code_digest, fingerprint
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.scans import file_digest
from facenet3d.models.bundle import HEAD_BASIS, SHIPPED
from facenet3d.simulation.scans import SimulatedScan, simulate_scan
from facenet3d.simulation.subjects import Population, draw_subject, generator

_SCANS_PER_SHARD = 100

Batch = dict[str, Tensor]
#: Turns a scan into tensors of fixed shapes, or into None if the scan is of no use.
Example = Callable[[Generator, SimulatedScan], dict[str, Tensor] | None]


class _Shard(dict[str, Tensor]):
    """Another process maps the file again instead of getting a copy."""

    def __init__(self, path: Path) -> None:
        super().__init__(load_file(path))
        self._path = path

    def __reduce__(self) -> tuple:
        return type(self), (self._path,)


def joined(shards: Sequence[Batch]) -> Batch:
    return {key: torch.cat([shard[key] for shard in shards]) for key in shards[0]}


def scan_number(points: Tensor) -> Tensor:
    """Tells a scan from any other by its landmarks, without a name."""
    return torch.tensor(int(fingerprint(points)[:15], 16))


def stacked(examples: Sequence[Batch]) -> Batch:
    return {key: torch.stack([each[key] for each in examples]) for key in examples[0]}


@dataclass(frozen=True)
class Shards:
    """The examples that a function makes of the first `scans` scans of a cohort."""

    folder: Path
    example: Example
    population: Population
    split: str
    seed: int
    scans: int

    @cached_property
    def key(self) -> str:
        """Of all that shapes the examples: the code that makes them, what it is given, and the heads."""
        function = getattr(self.example, "func", self.example)
        code = [code_digest(module) for module in (__name__, function.__module__)]
        ict = self.population.ict_folder
        heads = [file_digest(path) for path in (SHIPPED / HEAD_BASIS, *(sorted(ict.glob("ict_*")) if ict else ()))]
        return fingerprint(code, self.example, heads, replace(self.population, ict_folder=None), self.split, self.seed)

    def __len__(self) -> int:
        return -(-self.scans // _SCANS_PER_SHARD)

    def _examples(self, numbers: range) -> Iterator[Batch]:
        for number in numbers:
            rng = generator(self.split, self.seed, number)
            scan = simulate_scan(rng, draw_subject(rng, self.population))
            if (example := self.example(rng, scan)) is not None:
                yield example | {"scan": scan_number(scan.points)}

    def __getitem__(self, shard: int) -> Path:
        numbers = range(shard * _SCANS_PER_SHARD, min(self.scans, (shard + 1) * _SCANS_PER_SHARD))
        path = self.folder / f"{self.split}-{self.key}-{numbers.start}-{numbers.stop}.safetensors"
        if not path.exists():
            if not (examples := list(self._examples(numbers))):
                raise UsageError("the bundle's networks find a face in none of the simulated scans: train them longer")
            write_atomically(path, save(stacked(examples)))
        return path

    def load(self, workers: int) -> list[Batch]:
        """Makes the shards that are missing, and maps them all into memory."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # Its seed would otherwise come from the caller's random numbers.
        paths: DataLoader[Path] = DataLoader(self, None, num_workers=workers, generator=torch.Generator())  # type: ignore[arg-type]
        return [_Shard(path) for path in tqdm(paths, f"{self.split} examples", unit="shard")]
