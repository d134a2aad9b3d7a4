"""The device, its arithmetic, and what makes CUDA fast."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from facenet3d.core.errors import UsageError


@dataclass(frozen=True)
class Tuning:
    """The `cuda` settings."""

    half_precision: bool = False
    graphs: bool = False


_TUNING: ContextVar[Tuning | None] = ContextVar("tuning", default=None)
_MOST_GRAPHS = 16
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def usable_cores() -> int:
    """Within this process's affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def keep_freed_memory() -> None:
    """For a process of our own. glibc gives each large tensor back to the system, and faults in the next anew."""
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_MMAP_THRESHOLD, 2**25), (_M_TRIM_THRESHOLD, 2**29)):
            ctypes.CDLL(None).mallopt(option, size)


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or not (number or "0").isdecimal():
        raise UsageError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise UsageError(f"device={name} was asked for, but torch sees {torch.cuda.device_count()} CUDA devices")
    return torch.device(name)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Through pinned memory, so that the host does not wait for the copy."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@contextmanager
def arithmetic(device: torch.device, tuning: Tuning | None = None) -> Iterator[None]:
    """Plain float32, whatever the caller has set: TF32 or autocast would move the landmarks."""
    backends: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    precisions, dtype = [backend.fp32_precision for backend in backends], torch.get_default_dtype()
    token = _TUNING.set(tuning if device.type == "cuda" else None)
    try:
        torch.set_default_dtype(torch.float32)
        for backend in backends:
            backend.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False), torch.cuda.device(device if device.type == "cuda" else -1):
            yield
    finally:
        _TUNING.reset(token)
        torch.set_default_dtype(dtype)
        for backend, precision in zip(backends, precisions, strict=True):
            backend.fp32_precision = precision


def network_precision(device: torch.device) -> torch.autocast:
    """For a network's convolutions alone. Its input channels and its read-out stay in float32."""
    tuning = _TUNING.get()
    return torch.autocast(device.type, torch.float16, enabled=bool(tuning and tuning.half_precision))


class Replayed:
    """A function from tensors and numbers to one tensor, as a CUDA graph for each shape that it meets.

    The function may neither wait for the device nor copy from the host.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list, Tensor]] = {}

    def _captured(self, arguments: tuple) -> tuple[torch.cuda.CUDAGraph, list, Tensor]:
        fixed = [each.clone() if isinstance(each, Tensor) else each for each in arguments]
        # A first run on a side stream lets libraries set themselves up, which a capture cannot hold.
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            self.function(*fixed)
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            output = self.function(*fixed)
        return graph, fixed, output

    def __call__(self, *arguments: Tensor | float) -> Tensor:
        key = tuple((each.shape, each.device) if isinstance(each, Tensor) else each for each in arguments)
        tuning = _TUNING.get()
        if not (tuning and tuning.graphs and (key in self._graphs or len(self._graphs) < _MOST_GRAPHS)):
            return self.function(*arguments)
        if key not in self._graphs:
            self._graphs[key] = self._captured(arguments)
        graph, fixed, output = self._graphs[key]
        for place, each in zip(fixed, arguments, strict=True):
            if isinstance(place, Tensor):
                place.copy_(each)  # type: ignore[arg-type]
        graph.replay()
        return output.clone()
