"""`facenet3d analyze`: files in, an output folder out. The same call again does only what has changed."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from tqdm import tqdm

from facenet3d.cohort.changed_files import compare_files, note_missing_files, tell_of
from facenet3d.cohort.corrected import current_records
from facenet3d.cohort.discovery import find_scans
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.jobs import Finished, Job, inputs_digest
from facenet3d.cohort.kept_models import keep_model, own_model
from facenet3d.cohort.manifest import Row, read_manifest, take_rows, with_manifest
from facenet3d.cohort.naming import Register
from facenet3d.cohort.pseudonyms import PseudonymRegister
from facenet3d.cohort.records import Record
from facenet3d.cohort.scan_files import FACE, MARKUPS, PAGES, REGISTERED, record_files
from facenet3d.cohort.summaries import write_summaries
from facenet3d.core.errors import UsageError
from facenet3d.formats.scans import file_digest
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.report.pages import shown_status

#: Counted beside the statuses: the scans that needed no analysis.
UNCHANGED = "unchanged"


class _Run:
    def __init__(self, pipeline: Pipeline, folder: OutputFolder, register: Register) -> None:
        self.pipeline, self.folder, self.register, self.counts = pipeline, folder, register, Counter[str]()
        #: The scans that are counted by what the tables say of them.
        self._counted: set[str] = set()

    def _still_holds(self, record: Record, job: Job, digest: str | None) -> bool:
        if not record or record["inputs"] != job.inputs or record["worth_retrying"]:
            return False
        needed = () if record["status"] == "failed" else (*PAGES, MARKUPS, FACE, REGISTERED, *record["pictures"])
        has_meshes = record["has_meshes"] and all((self.folder.folder_of(job.name) / name).exists() for name in needed)
        return (has_meshes or self.pipeline.settings.tables_only) and record["sha256"] == (digest or "")

    def pending(self, rows: dict[str, Row], digests: dict[str, str | None]) -> list[Job]:
        """The scans to analyse. The others only get their new manifest row and place."""
        pending, redone, lost = list[Job](), list[str](), list[str]()
        for name, row in rows.items():
            path, shown = Path(self.register.sources[name]), self.register.shown(name)
            record = self.folder.record_or_stand_in(shown) if name in digests else {}
            if record and digests[name] and record["sha256"] not in (None, digests[name]):
                record = {}  # It stands in for the result that was set aside.
            row = self.register.cleaned(record.get("manifest", {})) | row
            job = Job(shown, path, self.register.shown_source(name), row, inputs_digest(self.pipeline, path))
            self._counted.add(shown)
            if self._still_holds(record, job, digests.get(name)):
                present = {key: value for key, value in record.items() if key != "file_gone"}
                if (updated := with_manifest(present | {"source": job.source}, row)) != record:
                    self.folder.write(shown, record_files(updated), whole=False)
                self.counts[UNCHANGED] += 1
                continue
            pending.append(job)
            if record and record["inputs"] != job.inputs:
                (redone if record["settings"] else lost).append(shown)
        tell_of(redone, "Analysed again, since their results are of other settings, another model or another release")
        tell_of(lost, "Analysed again, since their results were damaged or missing")
        return pending

    def keep(self, done: Finished) -> None:
        """A passing failure, such as a lost connection to the file, does not take the place of that file's result."""
        reason, earlier = done.reason, done.worth_retrying and self.folder.record(done.job.name)
        if earlier and earlier["status"] != "failed" and file_digest(done.job.path) in (None, earlier["sha256"]):
            reason += "; its earlier result is kept"
            self._counted.remove(done.job.name)
            self.counts[done.status] += 1
        else:
            self.folder.write(done.job.name, done.files)
        if done.status != "ok":
            tqdm.write(f"{done.job.name!r}: {done.status}: {reason}", sys.stderr)

    def _noting(self, records: Iterator[Record]) -> Iterator[Record]:
        first_with, copies, lost, of_other_models = dict[str, str](), [], [], []
        for record in records:
            if (name := record["scan"]) in self._counted:
                self.counts[shown_status(record)] += 1
            if not record["settings"]:
                lost.append(name)
            elif record["status"] != "failed" and (first := first_with.setdefault(record["sha256"], name)) != name:
                copies.append(f"{name} = {first}")
            if record["severity"] is not None and record["model_version"] != self.pipeline.bundle.version:
                of_other_models.append(name)
            yield record
        tell_of(of_other_models, "Of another model than this run's, so their severities do not compare with the others")
        tell_of(copies, "Copies of one file, each with a row of its own")
        tell_of(lost, "Listed as failed until they are analysed again, since their results are damaged or missing")

    def summarise(self) -> None:
        sources = {self.register.shown(name): source for name, source in self.register.sources.items()}
        write_summaries(self.folder, self._noting(current_records(self.folder, sources.__getitem__)))


def analyze_cohort(
    pipeline: Pipeline, paths: Sequence[Path], out: Path, manifest_path: Path | None = None, key: Path | None = None
) -> Counter[str]:
    """Adds the scans below `paths` to `out`, and counts them by status. With `key`, the output has pseudonyms."""
    scans, folder = find_scans(paths), OutputFolder(out, pipeline.settings.config_dir)
    execute = pipeline.settings.variants["executor"].build()
    manifest = read_manifest(manifest_path) if manifest_path else {}
    with folder.locked():
        register = PseudonymRegister(folder, key) if key else Register(folder)
        if register.has_pseudonyms and not key:
            raise UsageError(f"{out} has pseudonyms: name its key with --pseudonym-key")
        names = register.assign(
            [(scan.path, scan.name) for scan in scans], lambda name: folder.record_or_stand_in(name).get("sha256") or ""
        )
        rows = register.shown_rows(dict(zip(names, take_rows(manifest, scans, names, register.sources), strict=True)))
        tell_of(list(map(register.shown, register.renamed)), "Their files were renamed, and they keep their names")
        tell_of(list(manifest), f"{len(manifest)} manifest rows name no scan of this run")
        digests = compare_files(folder, register, names)
        note_missing_files(folder, register, names, paths)
        register.save(own_model(pipeline))
        keep_model(folder, pipeline)

        run = _Run(pipeline, folder, register)
        try:
            if pending := run.pending(rows, digests):
                with closing(execute(pipeline, pending)) as results:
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
