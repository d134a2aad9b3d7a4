"""The Lightning loop that every network trains in. A stopped run resumes as if it had never stopped."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from numpy.random import Generator
from PIL.Image import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader

from facenet3d.errors import UsageError
from facenet3d.training.local_processes import RelayLogger, relayed_to, strategy_for

Batch = dict[str, Tensor]
_WARM_UP_SHARE, _DECAY_SHARE = 0.01, 0.6


@dataclass(frozen=True)
class Schedule:
    epochs: int
    steps_per_epoch: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    precision: str


class Lesson(Protocol):
    """What a network is to learn."""

    def batch(self, rng: Generator, size: int) -> Batch: ...

    def losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        """The terms whose sum is minimised."""

    def validate(self, network: nn.Module, device: torch.device) -> tuple[dict[str, float], Image | None]:
        """Errors on the validation split, and a picture of examples."""


@dataclass(frozen=True)
class _Epoch:
    lesson: Lesson
    schedule: Schedule
    seed: int
    number: int
    rank: int
    ranks: int

    def __len__(self) -> int:
        return self.schedule.steps_per_epoch

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, self.number, step, self.rank])
        return self.lesson.batch(rng, -(-self.schedule.batch_size // self.ranks))


class _Learner(LightningModule):
    def __init__(
        self, network: nn.Module, lesson: Lesson, schedule: Schedule, seed: int, workers: int, recipe: str
    ) -> None:
        super().__init__()
        self.network, self.lesson, self.schedule = network, lesson, schedule
        self.seed, self.workers, self.recipe = seed, workers, recipe
        self.automatic_optimization = False

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        """Muon for convolution kernels, which it trains in far fewer steps, and Adam for the rest."""
        named = list(self.network.named_parameters())
        kernels = [parameter for name, parameter in named if name.endswith("kernel")]
        adam = torch.optim.Adam([parameter for name, parameter in named if not name.endswith("kernel")], fused=True)
        if not kernels:
            return [adam]
        return [
            adam,
            torch.optim.Muon(kernels, weight_decay=self.schedule.weight_decay, adjust_lr_fn="match_rms_adamw"),
        ]

    def train_dataloader(self) -> DataLoader:
        epoch = _Epoch(
            self.lesson, self.schedule, self.seed, self.current_epoch, self.global_rank, self.trainer.world_size
        )
        return DataLoader(epoch, None, num_workers=self.workers)  # type: ignore[arg-type]

    def training_step(self, batch: Batch, step: int) -> None:
        done = (self.current_epoch + (step + 0.5) / self.schedule.steps_per_epoch) / self.schedule.epochs
        rate = self.schedule.learning_rate * min(done / _WARM_UP_SHARE, 1, (1 - done) / _DECAY_SHARE)
        losses = self.lesson.losses(self.network, batch)
        self.network.zero_grad()
        self.manual_backward(torch.stack(list(losses.values())).sum())
        nn.utils.clip_grad_norm_(self.network.parameters(), 5.0)
        optimizers = self.optimizers()
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        self.log_dict({f"loss/{name}": value for name, value in losses.items()}, batch_size=1)

    def on_train_epoch_end(self) -> None:
        if self.global_rank:
            return
        with torch.no_grad():
            errors, picture = self.lesson.validate(self.network.eval(), self.device)
        self.network.train()
        self.log_dict({f"validation/{name}": value for name, value in errors.items()}, rank_zero_only=True)
        print(
            f"epoch {self.current_epoch + 1}/{self.schedule.epochs}:",
            *(f"{k} {v:.3f}" for k, v in errors.items()),
            flush=True,
        )
        assert isinstance(self.logger, RelayLogger)
        if picture:
            self.logger.log_metrics({"examples": picture}, self.trainer.fit_loop.epoch_loop.total_batch_idx)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["recipe"] = self.recipe
        checkpoint.pop("callbacks", None)  # Their state is the checkpoint's own path.

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["recipe"] != self.recipe:
            raise UsageError("the output folder holds a run with other settings: repeat those, or name another `out`")


def fit(
    network: nn.Module,
    lesson: Lesson,
    schedule: Schedule,
    *,
    folder: Path,
    run: Any,
    device: torch.device,
    devices: int,
    seed: int,
    workers: int,
    data_recipe: str,
) -> None:
    """Trains `network` in place, from the checkpoint in `folder` if there is one."""
    latest = folder / "latest.ckpt"
    learner = _Learner(network.train(), lesson, schedule, seed, workers, repr((schedule, seed, data_recipe)))
    with strategy_for(devices) as strategy, relayed_to(run) as logger:
        trainer = Trainer(
            accelerator=device.type,
            devices=devices if device.index is None else list(range(device.index, device.index + devices)),
            strategy=strategy,
            use_distributed_sampler=False,
            precision=schedule.precision,  # type: ignore[arg-type]
            max_epochs=schedule.epochs,
            reload_dataloaders_every_n_epochs=1,
            logger=logger,
            log_every_n_steps=min(50, schedule.steps_per_epoch),
            callbacks=[
                ModelCheckpoint(folder, latest.stem, enable_version_counter=False, save_on_train_epoch_end=True)
            ],
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(learner, ckpt_path=latest if latest.exists() else None, weights_only=True)
    network.cpu().eval()
