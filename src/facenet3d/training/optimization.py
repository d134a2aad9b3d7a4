"""The default optimiser and schedule of the learning rate."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from facenet3d.core.ranges import NotNegative, Share


class MuonWithAdam(Optimizer):
    """Muon for our convolutions' kernels, which it trains in far fewer steps, and AdamW for the other parameters.

    It takes `named_parameters()`. The weight decay is the kernels', or in a network without any, every parameter's.
    """

    def __init__(
        self, parameters: Iterable[tuple[str, Tensor]], lr: NotNegative = 0.003, weight_decay: NotNegative = 0.0
    ) -> None:
        named = list(parameters)
        kernels, rest = ([each for name, each in named if name.endswith("kernel") == kind] for kind in (True, False))
        self._parts: list[Optimizer] = [
            torch.optim.AdamW(rest, lr, weight_decay=0 if kernels else weight_decay, fused=True)
        ]
        if kernels:
            self._parts.append(torch.optim.Muon(kernels, lr, weight_decay, adjust_lr_fn="match_rms_adamw"))
        super().__init__([part.param_groups[0] for part in self._parts], {})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for part, group in zip(self._parts, self.param_groups, strict=True):
            part.param_groups, part.state = [group], self.state  # Loading a checkpoint replaces both.
            part.step()
        return loss


class Trapezoid(LRScheduler):
    """The rate rises from 0 over the first share of the steps, stays, and falls to 0 over the last share."""

    def __init__(self, optimizer: Optimizer, total_steps: int, warm_up: Share = 0.01, decay: Share = 0.6) -> None:
        self.total_steps, self.warm_up, self.decay = total_steps, warm_up, decay
        super().__init__(optimizer)

    def get_lr(self) -> list[float | Tensor]:
        done = min((self.last_epoch + 0.5) / self.total_steps, 1)
        ramps = [part / share for part, share in ((done, self.warm_up), (1 - done, self.decay)) if share]
        return [rate * min([1, *ramps]) for rate in self.base_lrs]
