"""Feeding a device: batches that fit its memory, and work that runs a bounded way ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import TypeVar

import torch

Item = TypeVar("Item")
Made = TypeVar("Made")
_MOST_CUDA_SCANS = 64
# What a batch holds at its peak, with room to spare: the views and samples of each scan, and its mesh.
_BYTES_PER_SCAN, _BYTES_PER_VERTEX = 250_000_000, 2_000
_SHARE_OF_FREE_MEMORY = 0.7


@dataclass
class BatchSizer:
    scans: int
    memory_bytes: float

    @classmethod
    def of(cls, device: torch.device, stated: int | None) -> "BatchSizer":
        """On CPU a scan at a time is fastest, since it stays in the cache."""
        if stated or device.type == "cpu":
            return cls(stated or 1, torch.inf)
        return cls(_MOST_CUDA_SCANS, _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0])

    def halve(self, too_many: int) -> None:
        """After a batch ran out of memory."""
        self.scans = min(self.scans, max(1, too_many // 2))

    def batches(self, items: Iterable[Item], vertices: Callable[[Item], int]) -> Iterator[list[Item]]:
        batch, held = list[Item](), 0
        for item in items:
            needed = _BYTES_PER_SCAN + _BYTES_PER_VERTEX * vertices(item)
            if batch and held + needed > self.memory_bytes:
                yield batch
                batch, held = [], 0
            batch.append(item)
            held += needed
            if len(batch) >= self.scans:
                yield batch
                batch, held = [], 0
        if batch:
            yield batch


def ahead(executor: Executor, make: Callable[[Item], Made], items: Iterable[Item], count: int) -> Iterator[Made]:
    """`map(make, items)`, with at most `count` more under way than were taken."""
    waiting: deque[Future[Made]] = deque()
    for item in items:
        waiting.append(executor.submit(make, item))
        if len(waiting) > count:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
