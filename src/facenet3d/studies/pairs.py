"""The table of pairs for `facenet3d compare`, and which of its pairs count in the statistics."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from facenet3d.cohort.corrected import current_record, is_usable
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.manifest import age_days, recorded_side
from facenet3d.cohort.records import Record
from facenet3d.core.errors import UsageError
from facenet3d.formats.scans import MESH_SUFFIXES
from facenet3d.formats.tables import Names, folded, read_table


@dataclass(frozen=True)
class Pair:
    subject: str
    before: Record
    after: Record
    #: Why it is left out of the statistics.
    faults: list[str] = field(default_factory=list)

    @property
    def cleft_side(self) -> str | None:
        """Of a unilateral cleft. A repair may hide it, so the earlier scan has the first say."""
        for record in (self.before, self.after):
            recorded = recorded_side(record["manifest"]) if record["cleft_type"] == "undetermined" else None
            if (found := recorded or record["cleft_side"] or record["cleft_type"]) in ("left", "right", "bilateral"):
                return None if found == "bilateral" else found
        return None

    def doubts(self) -> Iterator[str]:
        """Signs that the scans are of two children."""
        subjects = {folded(each["manifest"].get("subject", "")) for each in (self.before, self.after)}
        if len(subjects - {""}) > 1:
            yield "the manifest gives the two scans different subjects"
        if {self.before["cleft_side"], self.after["cleft_side"]} == {"left", "right"}:
            yield "the cleft is on different sides in the two scans"

    def own_faults(self) -> Iterator[str]:
        for when, record in (("before", self.before), ("after", self.after)):
            if not is_usable(record):
                reason = f" ({record['reason']})" if record["reason"] else ""
                yield f"{when}: {record.get('workspace_decision') or record['status']}{reason}"
        if self.before["sha256"] == self.after["sha256"] and self.before["sha256"]:
            yield "before and after are the same scan, or copies of one file"
        earlier, later = (age_days(each["manifest"]) for each in (self.before, self.after))
        if earlier is not None and later is not None and later < earlier:
            yield f"the ages run backward, from {earlier:g} to {later:g} days"


def _with_faults(pairs: list[Pair]) -> list[Pair]:
    """A file is known by its content, so that its copies are one scan."""
    counted, owners = dict[frozenset[str], int](), dict[str, tuple[str, int]]()
    for number, pair in enumerate(pairs, 1):
        pair.faults.extend(pair.own_faults())
        files = frozenset((pair.before["sha256"], pair.after["sha256"]))
        others = [owners[file][1] for file in files & owners.keys() if owners[file][0] != pair.subject]
        if files in counted:
            pair.faults.append(f"it has the same scans as pair {counted[files]}, or copies of them")
        elif others:
            pair.faults.append(f"one of its scans, or a copy of it, is another subject's in pair {min(others)}")
        if not pair.faults:
            counted[files] = number
            owners |= dict.fromkeys(files, (pair.subject, number))
    return pairs


def read_pairs(folder: OutputFolder, path: Path) -> list[Pair]:
    rows, names = read_table(path, ["subject", "before", "after"]), Names(folder.names())
    if not rows:
        raise UsageError(f"{path} lists no pair")
    if not all(row["subject"] for row in rows):
        raise UsageError(f"{path} has a row without a subject")
    spellings: dict[str, str] = {}

    def record(cell: str) -> Record:
        stem = cell[:-4] if cell.lower().endswith(MESH_SUFFIXES) else cell
        if not (name := names.meant_by(cell) or names.meant_by(stem)) or not (found := current_record(folder, name)):
            raise UsageError(f"{path} names the scan {cell!r}, which is not in {folder.path / 'cohort.csv'}")
        return found

    def pair(number: int, row: dict[str, str]) -> Pair:
        before, after = record(row["before"]), record(row["after"])
        # A folder with pseudonyms keeps them here too.
        shown = before["manifest"].get("subject", f"pair{number}") if hides_names else row["subject"]
        return Pair(spellings.setdefault(folded(row["subject"]), shown), before, after)

    with folder.reading():
        hides_names = folder.has_pseudonyms()
        return _with_faults([pair(number, row) for number, row in enumerate(rows, 1)])
