"""Time spent in each stage."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """`with clock("stage"):` adds the wall time inside to `clock.seconds["stage"]`.

    It does not wait for a GPU, so there only the sum over stages is exact.
    """

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.scans = 0

    def reset(self) -> None:
        self.seconds.clear()
        self.scans = 0

    @property
    def seconds_per_scan(self) -> float | None:
        return sum(self.seconds.values()) / self.scans if self.scans else None

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - start
