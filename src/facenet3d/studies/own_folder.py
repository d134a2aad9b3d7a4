"""A folder for what a study writes."""

import hashlib
from pathlib import Path

from facenet3d.core.errors import UsageError
from facenet3d.formats.atomic import write_atomically

_MARK = ".facenet3d-written"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class OwnFolder:
    """Empty, or as the same kind of study left it; that one's files then go, so that none is left stale."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, mark, kind = path, path / _MARK, _digest(kind.encode(errors="replace"))
        earlier, *entries = mark.read_text(encoding="utf-8").split("\0") if mark.is_file() else [""]
        if earlier != kind and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise UsageError(f"{path} is not empty: choose another --out")
        written = {path / name: digest for name, digest in zip(entries[::2], entries[1::2], strict=False)}
        files = [file for file in written if file.is_file() and file.resolve().is_relative_to(path.resolve())]
        if edited := [file for file in files if _digest(file.read_bytes()) != written[file]]:
            raise UsageError(f"{edited[0]} has been changed since it was written: move it, or choose another --out")
        for file in files:
            file.unlink()
        path.mkdir(parents=True, exist_ok=True)
        mark.write_text(kind, encoding="utf-8")

    def write(self, name: str, content: bytes) -> None:
        with (self.path / _MARK).open("a", encoding="utf-8") as mark:
            mark.write(f"\0{name}\0{_digest(content)}")
        (file := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)
