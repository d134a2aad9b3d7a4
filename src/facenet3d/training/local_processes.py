"""Training in several processes of this machine, with no port open to another and no tracker of their own."""

import multiprocessing
import os
import socket
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any

import torch.distributed
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import rank_zero_only
from PIL.Image import Image


class _WithoutPort(LightningEnvironment):
    @property
    def main_port(self) -> int:
        return 0


class LoopbackDDP(DDPStrategy):
    """The processes meet through a file, since torch's own meeting point listens on every interface.

    They are spawned to run the loop alone. Plain DDP would run the whole command again in each.
    """

    def __init__(self, meeting_file: Path) -> None:
        super().__init__(start_method="spawn", cluster_environment=_WithoutPort())
        self.meeting_file = meeting_file

    def setup_distributed(self) -> None:
        loopback = next((name for _, name in socket.if_nameindex() if name.startswith("lo")), "lo")
        os.environ |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), loopback)
        self.set_world_ranks()
        torch.distributed.init_process_group(
            self._get_process_group_backend(),
            store=torch.distributed.FileStore(str(self.meeting_file), self.world_size),
            rank=self.global_rank,
            world_size=self.world_size,
        )
        super().setup_distributed()


@contextmanager
def strategy_for(devices: int) -> Iterator[LoopbackDDP | str]:
    with tempfile.TemporaryDirectory() as folder:
        yield LoopbackDDP(Path(folder, "meeting")) if devices > 1 else "auto"


class RelayLogger(Logger):
    """Hands figures and pictures to the first process. In any other, wandb would start a run with its own defaults."""

    def __init__(self, queue: SimpleQueue) -> None:
        super().__init__()
        self.queue = queue

    @property
    def name(self) -> str:
        return "wandb"

    @property
    def version(self) -> int:
        return 0

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float | Image], step: int | None = None) -> None:
        self.queue.put({**metrics, "trainer/global_step": step})

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run was given its settings when it began."""


@contextmanager
def relayed_to(run: Any) -> Iterator[RelayLogger]:
    import wandb

    queue = multiprocessing.get_context("spawn").SimpleQueue()

    def log(entry: dict[str, Any]) -> None:
        run.log({key: [wandb.Image(each)] if isinstance(each, Image) else each for key, each in entry.items()})

    run.define_metric("*", step_metric="trainer/global_step")
    # The reader only passes entries on, so an error of wandb's cannot fill the pipe and stall the training.
    with ThreadPoolExecutor(1) as writer, ThreadPoolExecutor(1) as reader:
        logged = reader.submit(lambda: [writer.submit(log, entry) for entry in iter(queue.get, None)])
        try:
            yield RelayLogger(queue)
        finally:
            queue.put(None)
        for each in logged.result():
            each.result()
