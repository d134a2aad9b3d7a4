"""A folder for what a study writes."""

from pathlib import Path

from facenet3d.errors import UsageError

_MARK = ".facenet3d-written"


class OwnFolder:
    """Empty, or written by the same kind of study before; that one's files then go, so that none is left stale."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, mark = path, path / _MARK
        earlier = mark.read_text(encoding="utf-8").split("\0") if mark.is_file() else [None]
        if earlier[0] != kind and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise UsageError(f"{path} is not empty: choose another --out")
        for file in (path / name for name in earlier[1:] if name):
            if file.resolve().is_relative_to(path.resolve()):
                file.unlink(missing_ok=True)
        path.mkdir(parents=True, exist_ok=True)
        mark.write_text(kind, encoding="utf-8")

    def write(self, name: str, content: bytes) -> None:
        with (self.path / _MARK).open("a", encoding="utf-8") as mark:
            mark.write("\0" + name)
        (file := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
