"""What people enter in the workspace. It is kept under `DIR/workspace`, which no analysis writes to."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from facenet3d.core.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.documents import document_bytes, read_document

_PATIENCE_S = 10


class ConflictError(UsageError):
    def __init__(self) -> None:
        super().__init__("This was changed in another tab or window, so yours was not saved. That one is now shown.")


@dataclass(frozen=True)
class EditLog:
    """Values by key, as the steps that set them. A step is refused if the value is not the one that its author saw."""

    path: Path
    keeps_history: bool = True

    def steps(self) -> list[dict[str, Any]]:
        return read_document(self.path).get("steps", [])

    def values(self) -> dict[str, Any]:
        return values_of(self.steps())

    def _locked(self) -> FileLock:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path.with_name(".lock"), timeout=_PATIENCE_S)

    def put(self, key: str, value: Any, seen: Any, afresh: bool = False) -> None:
        """None takes the key away. A step `afresh` takes all others away, until it is undone."""
        with self._locked():
            steps = self.steps()
            if values_of(steps).get(key) != seen:
                raise ConflictError
            steps = [step for step in steps if self.keeps_history or step["key"] != key]
            steps.append({"key": key, "value": value, "time": datetime.now(UTC).isoformat(), "afresh": afresh})
            write_atomically(self.path, document_bytes({"steps": steps}, 1), durable=True)

    def undo(self, seen: list[dict[str, Any]]) -> None:
        with self._locked():
            if self.steps() != seen:
                raise ConflictError
            write_atomically(self.path, document_bytes({"steps": seen[:-1]}, 1), durable=True)


def values_of(steps: list[dict[str, Any]]) -> dict[str, Any]:
    start = max((k for k, step in enumerate(steps) if step.get("afresh")), default=0)
    latest = {step["key"]: step["value"] for step in steps[start:]}
    return {key: value for key, value in latest.items() if value is not None}
