"""Training in several processes of this machine, with no port open to another."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch.distributed
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy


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
