"""`facenet3d analyze`: files in, an output folder out. The same call again does only what has changed."""

import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from tqdm import tqdm

from facenet3d.batching import ahead
from facenet3d.cohort.corrected import current_records
from facenet3d.cohort.discovery import find_scans
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.jobs import Finished, Job, inputs_digest
from facenet3d.cohort.local import run_locally
from facenet3d.cohort.manifest import Row, read_manifest, take_rows, with_manifest
from facenet3d.cohort.naming import PseudonymRegister, Register
from facenet3d.cohort.on_ray import run_on_ray
from facenet3d.cohort.records import Record
from facenet3d.cohort.scan_files import FACE, MARKUPS, PAGES, REGISTERED, record_files
from facenet3d.cohort.summaries import write_summaries
from facenet3d.errors import UsageError
from facenet3d.formats.scans import file_digest
from facenet3d.pipeline import Pipeline

_NAMES_SHOWN = 5
_HASHERS = 4
#: Counted beside the statuses: the scans that needed no analysis.
UNCHANGED = "unchanged"


class _Run:
    def __init__(self, pipeline: Pipeline, folder: OutputFolder, register: Register) -> None:
        self.pipeline, self.folder, self.register, self.counts = pipeline, folder, register, Counter[str]()

    def _still_holds(self, record: Record, job: Job) -> bool:
        if not record or record["inputs"] != job.inputs or record["worth_retrying"]:
            return False
        needed = () if record["status"] == "failed" else (*PAGES, MARKUPS, FACE, REGISTERED, *record["pictures"])
        has_meshes = record["has_meshes"] and all((self.folder.folder_of(job.name) / name).exists() for name in needed)
        # Size and time of change can stay the same when a file is replaced, so it is read.
        return (has_meshes or self.pipeline.settings.tables_only) and record["sha256"] == (file_digest(job.path) or "")

    def _planned(self, scan: tuple[str, Path, Row]) -> tuple[Job, Record | None]:
        name, path, row = scan
        record = self.folder.record(shown := self.register.shown(name))
        earlier = (record["sha256"], record["manifest"]) if record else (None, {})
        job = Job(shown, path, self.register.shown_source(name), row, inputs_digest(self.pipeline, path), earlier)
        return job, record if self._still_holds(record, job) else None

    def pending(self, scans: list[tuple[str, Path, Row]]) -> list[Job]:
        """The scans to analyse. The others only get their new manifest row and place."""
        pending = []
        with ThreadPoolExecutor(_HASHERS) as hashers:
            for job, record in ahead(hashers, self._planned, scans, 4 * _HASHERS):
                if not record:
                    pending.append(job)
                    continue
                updated = with_manifest(record | {"source": job.source}, record["manifest"] | job.manifest)
                if updated != record:
                    self.folder.write(job.name, record_files(updated), whole=False)
                self.counts.update([updated["status"], UNCHANGED])
        return pending

    def keep(self, done: Finished) -> None:
        """A passing failure, such as a lost connection to the file, does not take the place of that file's result."""
        reason, earlier = done.reason, done.worth_retrying and self.folder.record(done.job.name)
        if earlier and earlier["status"] != "failed" and file_digest(done.job.path) in (None, earlier["sha256"]):
            reason += "; its earlier result is kept"
        else:
            self.folder.write(done.job.name, done.files)
        self.counts[done.status] += 1
        if done.status != "ok":
            tqdm.write(f"{done.job.name!r}: {done.status}: {reason}", sys.stderr)

    def summarise(self) -> None:
        sources = {self.register.shown(name): source for name, source in self.register.sources.items()}
        write_summaries(self.folder, current_records(self.folder, sources.__getitem__))


def analyze_cohort(
    pipeline: Pipeline, paths: Sequence[Path], out: Path, manifest_path: Path | None = None, key: Path | None = None
) -> Counter[str]:
    """Adds the scans below `paths` to `out`, and counts them by status. With `key`, the output has pseudonyms."""
    scans, folder = find_scans(paths), OutputFolder(out)
    manifest = read_manifest(manifest_path) if manifest_path else {}
    with folder.locked():
        register = PseudonymRegister(out, key) if key else Register(out)
        if register.has_pseudonyms and not key:
            raise UsageError(f"{out} has pseudonyms: name its key with --pseudonym-key")
        names = register.assign(
            [(scan.path, scan.name) for scan in scans], lambda name: folder.record(name).get("sha256") or ""
        )
        rows = [register.shown_row(row) for row in take_rows(manifest, scans, names, register.sources)]
        register.save()
        if manifest:
            print(
                f"{len(manifest)} manifest rows name no scan of this run: {list(manifest)[:_NAMES_SHOWN]}",
                file=sys.stderr,
            )

        run = _Run(pipeline, folder, register)
        try:
            if pending := run.pending(list(zip(names, (scan.path for scan in scans), rows, strict=True))):
                execute = run_on_ray if pipeline.settings.executor == "ray" else run_locally
                with closing(execute(pipeline, pending)) as results:  # type: ignore[type-var]
                    for done in tqdm(results, "analysing", len(pending), unit="scan"):
                        with pipeline.clock("writing"):
                            run.keep(done)
        except BaseException:
            with suppress(OSError):  # On a full disk the tables stay as they were.
                run.summarise()
            raise
        with pipeline.clock("writing"):
            run.summarise()
    return run.counts
