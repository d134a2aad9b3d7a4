"""The device and its arithmetic."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from facenet3d.errors import UsageError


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


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """Plain float32, whatever the caller has set: TF32 or autocast would move the landmarks."""
    backends: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    precisions, dtype = [backend.fp32_precision for backend in backends], torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float32)
        for backend in backends:
            backend.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.set_default_dtype(dtype)
        for backend, precision in zip(backends, precisions, strict=True):
            backend.fp32_precision = precision
