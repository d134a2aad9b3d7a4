"""Writing a file so that it is never seen half written."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path, text: bool = False, private: bool = False) -> Iterator[IO]:
    """A file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident():x}-{path.name[-60:]}.partial")
    try:
        partial.touch(0o600 if private else 0o666)
        with (
            partial.open("w", encoding="utf-8", errors="backslashreplace", newline="")
            if text
            else partial.open("wb") as file
        ):
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, private: bool = False, durable: bool = False) -> None:
    """Only its owner reads a `private` file. That and a `durable` one are flushed to outlast a power cut."""
    with replacing(path, private=private) as file:
        file.write(content)
        if private or durable:
            file.flush()
            os.fsync(file.fileno())
