"""What the LightningModules share."""

from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import LightningModule
from PIL.Image import Image
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from facenet3d.data.shards import Batch
from facenet3d.settings.structured import parameters_of
from facenet3d.training.optimization import MuonWithAdam, Trapezoid

#: What torch's schedulers call the length of the run.
_LENGTHS = ("total_steps", "T_max", "total_iters")


class NetworkModule(LightningModule):
    """Trains `network`. A subclass defines `losses`, and what it can of `errors`, `figures` and `picture`.

    `optimizer` is called with the named parameters, as `partial(torch.optim.AdamW, lr=1e-3)` can be. `scheduler` is
    called with that, and with the number of steps if it takes `total_steps`, `T_max` or `total_iters`. It moves after
    each step, or `ReduceLROnPlateau` after each epoch. It logs `train_loss/*`, `validation/*` and `learning_rate`.
    """

    def __init__(
        self,
        network: nn.Module,
        optimizer: Callable[..., Optimizer] = MuonWithAdam,
        scheduler: Callable[..., Any] | None = Trapezoid,
    ) -> None:
        super().__init__()
        self.network: Any = network.train()
        self.make_optimizer, self.make_scheduler = optimizer, scheduler

    def forward(self, inputs: Tensor) -> Any:
        return self.network(inputs)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The terms whose sum is minimised."""
        raise NotImplementedError

    def errors(self, batch: Batch) -> dict[str, Tensor]:
        """Of each example of a validation batch; NaN where one does not apply."""
        return {}

    def figures(self, batch: Batch) -> dict[str, float]:
        """Of a validation batch as a whole."""
        return {}

    def picture(self, batch: Batch) -> Image | None:
        """Of some examples of a validation batch, with the network's answers."""
        return None

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        losses = self.losses(batch)
        total = torch.stack(list(losses.values())).sum()
        self.log("train_loss/total", total, prog_bar=True)
        self.log_dict({f"train_loss/{name}": value for name, value in losses.items()})
        self.log("learning_rate", self.trainer.optimizers[0].param_groups[0]["lr"])
        return total

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        size = len(next(iter(batch.values())))
        found: dict[str, tuple[Any, int]] = {"loss": (torch.stack(list(self.losses(batch).values())).sum(), size)}
        found |= {name: (value, size) for name, value in self.figures(batch).items()}
        for name, values in self.errors(batch).items():
            if counted := int(values.isfinite().sum()):
                found[name] = values.nanmean(), counted
        for number, (name, (value, counted)) in enumerate(found.items()):
            self.log(f"validation/{name}", value, prog_bar=number == 1, batch_size=counted, sync_dist=True)

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer(self.network.named_parameters())
        if not self.make_scheduler:
            return optimizer
        lengths = parameters_of(self.make_scheduler).keys() - getattr(self.make_scheduler, "keywords", {}).keys()
        steps = self.trainer.estimated_stepping_batches
        scheduler = self.make_scheduler(optimizer, **{name: steps for name in _LENGTHS if name in lengths})
        when = {"monitor": "validation/loss"} if isinstance(scheduler, ReduceLROnPlateau) else {"interval": "step"}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **when}}
