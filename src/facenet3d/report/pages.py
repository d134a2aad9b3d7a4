"""The HTML pages. They open from disk, load nothing from elsewhere, and escape all text."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from facenet3d.core.result import NOTICE
from facenet3d.report.pictures import PICTURES
from facenet3d.report.sentences import findings_in_words, severity_origin
from facenet3d.stages.measures.catalogue import FARKAS, MEASURES, SURGICAL, THESIS

#: Short names of the measures that a glance should take in.
HEADINGS = {name: measure.heading for name, measure in MEASURES.items() if measure.heading}
#: With the surgeons' measures before the thesis's, but the nose tip's deviation first.
KEY_MEASURES = {name: title for name in ("dp_mm", *SURGICAL, *MEASURES) if (title := MEASURES[name].title)}
_GROUPS = {"Asymmetry": THESIS, "Cleft measures": SURGICAL, "Farkas distances and angles": FARKAS}
_THUMBNAILS = [name for name in PICTURES if name != "crop.jpg"]
_ROWS_PER_PAGE = 100


def figure(value: float | None, digits: int = 1) -> str:
    return "" if value is None else f"{value:z.{digits}f}"


def shown_status(record: Mapping[str, Any]) -> str:
    """The status, or what someone has decided. Accepting does not give a failed scan a result."""
    decision = record.get("workspace_decision")
    return decision if decision and (decision, record["status"]) != ("accepted", "failed") else record["status"]


def status_counts(counts: Counter[str], always: Sequence[str] = ("ok", "review", "failed")) -> dict[str, int]:
    """What a summary lists: the automatic statuses, then each decision that someone has made."""
    return {status: counts[status] for status in (*always, *filter(counts.get, ("accepted", "excluded")))}


def page_mark(record: Mapping[str, Any]) -> str:
    """A line in a scan's pages, which tells whether they still show the work on it."""
    state = json.dumps([shown_status(record), record["reason"], bool(record.get("superseded"))])
    return f'<meta name="state" content="{hashlib.sha256(state.encode()).hexdigest()[:12]}">'


def digits_of(measure: str) -> int:
    return 0 if measure == "severity" else 2 if measure.endswith("ratio") else 1


_PAGES = Environment(
    loader=PackageLoader("facenet3d.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)
_PAGES.globals.update(
    notice=NOTICE,
    headings=HEADINGS,
    groups=_GROUPS,
    measures={name: MEASURES[name] for name in HEADINGS},
    pictures=PICTURES,
    digits_of=digits_of,
    shown_status=shown_status,
    status_counts=status_counts,
    page_mark=page_mark,
)
_PAGES.filters["figure"] = figure


def render(page: str, **content: object) -> bytes:
    return _PAGES.get_template(page).render(**content).encode(errors="backslashreplace")


def record_pages(record: Mapping[str, Any]) -> dict[str, bytes]:
    """Every figure of a scan, and unless it failed, the one-page report."""
    root = "../" * (record["scan"].count("/") + 2)
    pages = {"index.html": render("scan.html", r=record, root=root)}
    if record["status"] != "failed":
        words, origin = findings_in_words(record), severity_origin(record["severity_source"])
        pages["report.html"] = render(
            "report.html", r=record, root=root, words=words, origin=origin, key_measures=KEY_MEASURES
        )
    return pages


class CohortPage:
    """Its first rows are HTML. All rows are data, from which its script shows a hundred at a time."""

    def __init__(self) -> None:
        self.counts, self.versions = Counter[str](), set[str]()

    def counted(self, record: Mapping[str, Any]) -> list:
        """The record's row, less the manifest's cells."""
        self.counts[status := shown_status(record)] += 1
        if record["status"] != "failed":
            self.versions.add(record["model_version"])
        work = [f"corrected: {record['workspace_corrections']}"] if "stamp" in record else []
        return [
            [int("stamp" in record), int(bool(record["pictures"])), "; ".join(filter(None, [record["reason"], *work]))],
            [record["scan"], status, f"{record['cleft_type'] or ''} {record['cleft_side'] or ''}".strip()],
            [figure(record["severity"], 0), *(figure(record["measures"][name]) for name in HEADINGS)],
            record["manifest"],
        ]

    def chunks(self, rows: Iterable[list], manifest_columns: Sequence[str]) -> Iterator[str]:
        flat = (
            [*flags, *words, *figures, *(manifest.get(c, "") for c in manifest_columns)]
            for flags, words, figures, manifest in rows
        )
        first = list(islice(flat, _ROWS_PER_PAGE))
        return _PAGES.get_template("cohort.html").generate(
            first=first,
            rows=chain(first, flat),
            per_page=_ROWS_PER_PAGE,
            counts=self.counts,
            versions=sorted(self.versions),
            extra=manifest_columns,
            thumbnails=_THUMBNAILS,
            quote=quote,
        )


def agreement_page(rows: Sequence[Mapping[str, Any]], statuses: Sequence[str], left_out: Mapping[str, str]) -> bytes:
    return render("agreement.html", rows=rows, counts=Counter(statuses), left_out=left_out)
