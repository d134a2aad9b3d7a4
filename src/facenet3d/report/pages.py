"""The HTML pages. They open from disk, load nothing from elsewhere, and escape all text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from facenet3d.measures.catalogue import FARKAS, SURGICAL, THESIS
from facenet3d.report.pictures import PICTURES
from facenet3d.result import NOTICE

#: The cohort table's headings for the thesis's descriptors.
_HEADINGS = dict(zip(THESIS, ("PD, mm", "RD, mm", "AD, °", "Alpha, °", "Tip, mm", "Beta, °"), strict=True))
_GROUPS = {"Asymmetry": THESIS, "Cleft measures": SURGICAL, "Farkas distances and angles": FARKAS}

_PAGES = Environment(
    loader=PackageLoader("facenet3d.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_PAGES.globals.update(notice=NOTICE, headings=_HEADINGS, groups=_GROUPS, measures=THESIS, pictures=PICTURES)
_PAGES.filters["figure"] = lambda value, digits=1: "" if value is None else f"{value:z.{digits}f}"


def _render(page: str, **content: object) -> bytes:
    return _PAGES.get_template(page).render(**content).encode(errors="backslashreplace")


def scan_page(record: Mapping[str, Any]) -> bytes:
    return _render("scan.html", r=record, root="../" * (record["scan"].count("/") + 2))


def cohort_page(records: Sequence[Mapping[str, Any]], manifest_columns: Sequence[str]) -> bytes:
    counts, versions = Counter(r["status"] for r in records), sorted({r["model_version"] for r in records})
    return _render("cohort.html", records=records, counts=counts, versions=versions, extra=manifest_columns)


def agreement_page(rows: Sequence[Mapping[str, Any]], statuses: Sequence[str]) -> bytes:
    return _render("agreement.html", rows=rows, counts=Counter(statuses))
