"""The JSON files that facenet3d stores, each with its format's version."""

import json
from pathlib import Path
from typing import Any

from facenet3d.core.errors import UsageError

FORMAT_VERSION = 1


class DamagedError(UsageError):
    """The file is not what was written."""


def read_document(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
        newer = content["format_version"] > FORMAT_VERSION
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, LookupError, TypeError) as error:
        raise DamagedError(f"{path} is damaged: {error}") from error
    if newer:
        raise UsageError(f"{path} was written by a newer facenet3d: upgrade to use it")
    return content


def document_bytes(content: dict[str, Any], indent: int | None = None) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION} | content, indent=indent).encode()
