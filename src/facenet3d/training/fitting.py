"""One network's Trainer, from the config groups. A stopped run resumes as if it had never stopped."""

import logging
import time
import warnings
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch import nn

from facenet3d.core.errors import UsageError
from facenet3d.core.fingerprints import fingerprint
from facenet3d.data.modules import ScanDataModule
from facenet3d.data.shards import Batch
from facenet3d.evaluation.outcome import Outcome
from facenet3d.settings import targets
from facenet3d.training.local_processes import strategy_for
from facenet3d.training.loggers import MetricsTable, PrivateWandbLogger
from facenet3d.training.module import NetworkModule
from facenet3d.training.settings import Schedule, TrainingSettings

_CHECKPOINT = "last.ckpt"
_MOST_STEPS_UNLOGGED, _LOGS_PER_EPOCH = 50, 10


class _Recipe(Callback):
    def __init__(self, recipe: str) -> None:
        self.recipe = recipe

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["recipe"] = self.recipe
        checkpoint.pop("callbacks", None)  # Their state is the checkpoint's own path.


class _Pictures(Callback):
    """Only for simulated scans: a picture of any other face identifies its owner."""

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Batch, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        for logger in trainer.loggers:
            is_tracked = isinstance(logger, PrivateWandbLogger) and logger.queue
            if is_tracked and not batch_idx and (picture := pl_module.picture(batch)):
                logger.log_metrics({"examples": picture}, trainer.global_step - 1)


def _given(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if value is not None}


@dataclass(frozen=True)
class Fitting:
    settings: TrainingSettings
    device: torch.device
    #: Of the network's folder in `out`.
    name: str
    schedule: Schedule
    devices: int = 1

    def _module(self, kind: type[NetworkModule], network: nn.Module) -> NetworkModule:
        rates = {"lr": self.schedule.learning_rate, "weight_decay": self.schedule.weight_decay}
        optimizer = targets.factory(_given(self.settings.optimizer), "optimizer", **rates)
        targets.made(optimizer, "optimizer", network.named_parameters())
        scheduler = self.settings.scheduler and targets.factory(self.settings.scheduler, "scheduler")
        return kind(network, optimizer, scheduler or None)

    def _trainer(self, data: ScanDataModule, recipe: str, loggers: list, strategy: Any) -> Trainer:
        folder, first = self.settings.out / self.name, self.device.index
        make = targets.factory(
            _given(self.settings.trainer),
            "trainer",
            max_epochs=self.schedule.epochs,
            precision=self.schedule.precision,
            log_every_n_steps=min(_MOST_STEPS_UNLOGGED, -(-self.schedule.steps_per_epoch // _LOGS_PER_EPOCH)),
        )
        saving = ModelCheckpoint(
            folder, _CHECKPOINT.removesuffix(".ckpt"), enable_version_counter=False, save_on_train_epoch_end=True
        )
        callbacks = [saving, _Recipe(recipe), *[_Pictures()] * data.is_simulated, *make.keywords.pop("callbacks", ())]
        ours = {
            "accelerator": self.device.type,
            "devices": self.devices if first is None else list(range(first, first + self.devices)),
            "strategy": strategy,
            "use_distributed_sampler": False,
            "logger": loggers,
            "default_root_dir": folder,
        }
        if taken := ours.keys() & make.keywords.keys():
            raise UsageError(f"trainer.{taken.pop()} follows from device=, devices=, logger= and out=: set those")
        bar = [TQDMProgressBar()] * make.keywords.get("enable_progress_bar", True)
        try:
            return targets.made(make, "trainer", callbacks=callbacks + bar, **ours)
        except MisconfigurationException as error:
            raise UsageError(f"trainer cannot be used: {error}") from error

    def fit(self, kind: type[NetworkModule], network: nn.Module, data: ScanDataModule, inputs: object) -> Outcome:
        """Trains `network` in place. `inputs` stands for its data and the weights that it starts from."""
        settings, module = self.settings, self._module(kind, network)
        shapes = {name: tuple(values.shape) for name, values in network.state_dict().items()}
        groups = settings.optimizer, settings.scheduler, settings.trainer
        recipe = fingerprint(self.schedule, settings.seed, groups, type(network), shapes, inputs)
        checkpoint = settings.out / self.name / _CHECKPOINT
        if checkpoint.exists() and torch.load(checkpoint, "cpu", weights_only=True)["recipe"] != recipe:
            raise UsageError(
                "the output folder holds a run with other settings or code: repeat that, or name another `out`"
            )

        table = MetricsTable(settings.out, self.name)
        logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", "Checkpoint directory .* exists|Be aware that|.*LeafSpec")
            tracker = settings.logger and targets.build(
                settings.logger, "logger", name=self.name, save_dir=settings.out
            )
            loggers = [table, *[tracker] * bool(tracker)]
            trainer = self._trainer(data, recipe, loggers, stack.enter_context(strategy_for(self.devices)))
            if isinstance(tracker, PrivateWandbLogger):
                stack.enter_context(tracker.running(settings.wandb, settings.call.tracked))
            stack.callback(table.write)
            print(f"Training {self.name}" + ", from its checkpoint" * checkpoint.exists(), flush=True)
            trainer.fit(module, data, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
        if not all(values.isfinite().all() for values in network.state_dict().values()):
            raise UsageError(f"the training of {self.name} diverged: lower its learning rate, with another `out`")
        outcome = self._validated(module.to(self.device).eval(), data)
        network.cpu()
        return outcome

    @torch.no_grad()
    def _validated(self, module: NetworkModule, data: ScanDataModule) -> Outcome:
        """The finished network's errors on each validation scan."""
        values, whole, start = (
            defaultdict[int, dict](lambda: defaultdict(list)),
            dict[str, float](),
            time.perf_counter(),
        )
        prefix = self.name.partition("-")[0]
        for batch in data.val_dataloader():
            batch = {key: each.to(self.device) for key, each in batch.items()}
            whole |= {f"{prefix}_{name}": value for name, value in module.figures(batch).items()}
            for name, errors in module.errors(batch).items():
                for scan, error in zip(batch["scan"].tolist(), errors.tolist(), strict=True):
                    values[scan][f"{prefix}_{name}"] += [error] * (error == error)
        rows = [
            {"mesh_digest": str(scan), "subject": str(scan)}
            | {name: sum(each) / len(each) for name, each in found.items() if each}
            for scan, found in values.items()
        ]
        seconds = (time.perf_counter() - start) / len(rows) if rows else None
        return Outcome.of_means(rows, whole, seconds)
