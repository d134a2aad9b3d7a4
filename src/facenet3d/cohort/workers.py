"""A pool of processes that outlives the crash of any of them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import TypeVar

import torch

from facenet3d.core.devices import keep_freed_memory

Item = TypeVar("Item")
Made = TypeVar("Made")


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    keep_freed_memory()


def _pool(count: int) -> ProcessPoolExecutor:
    # Neither CUDA nor OpenMP survives a fork, and Windows has none.
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start)


def _alone(make: Callable[[Item], Made], items: list[Item], crashed: Callable[[Item], Made]) -> Iterator[Made]:
    """One at a time, which tells which of the items a crash is due to."""
    while items:
        with _pool(1) as pool:
            try:
                while items:
                    yield pool.submit(make, items[-1]).result()
                    items.pop()
            except BrokenProcessPool:
                yield crashed(items.pop())


def in_workers(
    make: Callable[[Item], Made], items: Iterable[Item], count: int, crashed: Callable[[Item], Made], ahead: int = 0
) -> Iterator[Made]:
    """`map(make, items)` in any order, with two items a worker under way, or `ahead` if that is more."""
    remaining, pool, running = iter(items), _pool(count), dict[Future[Made], Item]()
    try:
        while True:
            suspects = []
            for item in islice(remaining, max(2 * count, ahead) - len(running)):
                try:
                    running[pool.submit(make, item)] = item
                except BrokenProcessPool:
                    suspects.append(item)
            if not (running or suspects):
                return
            done = wait(running, return_when=FIRST_COMPLETED).done
            if suspects or any(isinstance(each.exception(), BrokenProcessPool) for each in done):
                done = wait(running).done
            for future in done:
                item = running.pop(future)
                if isinstance(future.exception(), BrokenProcessPool):
                    suspects.append(item)
                else:
                    yield future.result()
            if suspects:
                pool.shutdown()
                yield from _alone(make, suspects, crashed)
                pool = _pool(count)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
