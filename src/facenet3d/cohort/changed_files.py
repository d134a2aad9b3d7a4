"""What has become of the files that an output folder knows: each may have been replaced, or be gone."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from facenet3d.cohort.corrected import DECISION, work_on
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.manifest import with_manifest
from facenet3d.cohort.naming import Register
from facenet3d.cohort.scan_files import record_files
from facenet3d.core.batching import ahead
from facenet3d.formats.scans import file_digest

_HASHERS = 4
_NAMES_SHOWN = 5


def tell_of(names: Sequence[str], words: str) -> None:
    if names:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        print(f"{words}: {', '.join(map(repr, names[:_NAMES_SHOWN]))}{more}", file=sys.stderr)


def compare_files(folder: OutputFolder, register: Register, names: Sequence[str]) -> dict[str, str | None]:
    """The digest of each file that the folder knows. A result that is of other content is set aside.

    Size and time of change can stay the same when a file is replaced, so each is read.
    """

    def digests(name: str) -> tuple[str, str | None, str | None]:
        record = folder.record_or_stand_in(register.shown(name))
        return name, record.get("sha256"), file_digest(Path(register.sources[name])) if record else None

    found, listed = {}, set(folder.names())
    names = [
        name for name in names if register.shown(name) in listed or folder.folder_of(register.shown(name)).exists()
    ]
    with ThreadPoolExecutor(_HASHERS) as hashers:
        for name, earlier, digest in ahead(hashers, digests, names, 4 * _HASHERS):
            if earlier and digest and earlier != digest:
                place = folder.set_aside(shown := register.shown(name), earlier)
                register.note_replacement(name)
                renamed = f" The new one is {register.shown(name)!r}." * (register.shown(name) != shown)
                print(
                    f"{shown!r}: another file has taken its place. The earlier result is now in {place}.{renamed}",
                    file=sys.stderr,
                )
            found[name] = digest
    return found


def note_missing_files(
    folder: OutputFolder, register: Register, names: Sequence[str], searched: Sequence[Path]
) -> None:
    """Of the scans that are not among `names`. A file outside the `searched` folders may be on a disk that is away."""
    folders, marked, elsewhere, forgotten = [path.resolve() for path in searched if path.is_dir()], [], [], []
    for name in sorted(register.sources.keys() - set(names)):
        source, shown = Path(register.sources[name]), register.shown(name)
        # Unlike Path.exists, this takes a folder that may not be read for one that is away.
        if os.path.exists(source) or not (record := folder.record_or_stand_in(shown)):  # noqa: PTH110
            continue
        if not any(map(Path.is_file, folder.folder_of(shown).glob("*"))):
            folder.remove_corrected(shown)
            register.forget(name)
            forgotten.append(shown)
        elif record["settings"] and any(map(source.is_relative_to, folders)):
            if not record.get("file_gone"):
                folder.write(
                    shown, record_files(with_manifest(record | {"file_gone": True}, record["manifest"])), whole=False
                )
            if DECISION not in work_on(folder, record):
                marked.append(shown)
        else:
            elsewhere.append(shown)
    tell_of(marked, "Marked for review, since their files are no longer in the folder of scans")
    tell_of(elsewhere, "Kept as they are, though their files are not where they were")
    tell_of(forgotten, "Taken out of the tables, since both their files and their results were deleted")
