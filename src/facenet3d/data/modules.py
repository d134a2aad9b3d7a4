"""What every DataModule here shares: stored examples, from which each step draws a batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

import numpy as np
from lightning.pytorch import LightningDataModule
from numpy.random import Generator
from torch.utils.data import DataLoader, Dataset, Sampler

from facenet3d.data.landmark_batches import LandmarkBatches
from facenet3d.data.shards import Batch


class Batches(Protocol):
    """How a network's batches come from stored examples."""

    def draw(self, rng: Generator, shards: Sequence[Batch], size: int) -> Batch:
        """For training, with augmentation."""

    def validation(self, shards: Sequence[Batch]) -> list[Batch]:
        """Always the same."""


class ScanExamples(Dataset[Batch]):
    """An item is one scan's tensors before augmentation. For the networks they are its five depth views and a cloud."""

    def __init__(self, shards: Sequence[Batch]) -> None:
        self.shards = shards
        self._starts = np.cumsum([0, *(len(next(iter(shard.values()))) for shard in shards)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: int) -> Batch:
        index = range(len(self))[index]
        shard = int(np.searchsorted(self._starts, index, "right")) - 1
        return {key: values[index - self._starts[shard]] for key, values in self.shards[shard].items()}


@dataclass(frozen=True)
class _DrawnBatches(Dataset[Batch]):
    batches: Batches
    shards: Sequence[Batch]
    size: int
    seed: int
    rank: int

    def __getitem__(self, place: tuple[int, int]) -> Batch:
        return self.batches.draw(np.random.default_rng([self.seed, *place, self.rank]), self.shards, self.size)


@dataclass(frozen=True)
class _EpochSteps(Sampler[tuple[int, int]]):
    steps: int
    epoch: Callable[[], int]

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[tuple[int, int]]:
        epoch = self.epoch()
        yield from ((epoch, step) for step in range(self.steps))


class ScanDataModule(LightningDataModule):
    """A subclass defines `load`. The loaders give `batches`, by default those of the landmark network.

    A batch depends only on `seed`, epoch and step, so a run that resumes goes on as if it had never stopped. Without a
    Trainer, each pass over a training loader is the next epoch. Several processes each get a share of `batch_size`.
    """

    #: After `setup()`, like the next.
    train_set: ScanExamples
    validation_set: ScanExamples
    #: Whether pictures of its validation scans show nobody, and so may go to a tracker.
    is_simulated = False

    def __init__(
        self,
        batches: Batches | None = None,
        batch_size: int = 32,
        steps_per_epoch: int = 500,
        seed: int = 0,
        workers: int = 0,
    ) -> None:
        super().__init__()
        self.batches, self.seed, self.workers = batches or LandmarkBatches(), seed, workers
        self.batch_size, self.steps_per_epoch = batch_size, steps_per_epoch

    def load(self) -> tuple[Sequence[Batch], Sequence[Batch]]:
        """The training and the validation examples, each stacked in one or more shards."""
        raise NotImplementedError

    def setup(self, stage: str | None = None) -> None:
        """Makes `train_set` and `validation_set`, once."""
        if not hasattr(self, "train_set"):
            self.train_set, self.validation_set = map(ScanExamples, self.load())

    def train_dataloader(self) -> DataLoader:
        self.setup()
        trainer, passes = self.trainer, count()
        rank, ranks = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        drawn = _DrawnBatches(self.batches, self.train_set.shards, -(-self.batch_size // ranks), self.seed, rank)
        steps = _EpochSteps(self.steps_per_epoch, lambda: trainer.current_epoch if trainer else next(passes))
        return DataLoader(drawn, None, sampler=steps, num_workers=self.workers)

    def val_dataloader(self) -> DataLoader:
        self.setup()
        return DataLoader(self.batches.validation(self.validation_set.shards), None)  # type: ignore[arg-type]


class StoredDataModule(ScanDataModule):
    """Of examples that are made already."""

    def __init__(self, training: Sequence[Batch], validation: Sequence[Batch], **loading: Any) -> None:
        super().__init__(**loading)
        self.train_set, self.validation_set = ScanExamples(training), ScanExamples(validation)
