"""The HTML pages. They open from disk, load nothing from elsewhere, and escape all text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from facenet3d.report.pictures import PICTURES
from facenet3d.result import NOTICE

#: Heading, unit and meaning of each descriptor.
_MEASURES = {
    "pd_mm": ("PD", "mm", "Mean distance from mirrored points to the surface, over nose and upper lip"),
    "rd_mm": ("RD", "mm", "Mean difference in prominence between right and left grid patches"),
    "ad_deg": ("AD", "°", "Mean angle between a patch and its mirrored partner"),
    "alpha_deg": ("Alpha", "°", "Angle prn-sn-ac on the left, less that on the right"),
    "dp_mm": ("Tip", "mm", "Nose tip from the plane; positive is toward the subject's left"),
    "beta_deg": ("Beta", "°", "Tilt of the plane through n, prn and sn from the mid-facial plane"),
}

_PAGES = Environment(
    loader=PackageLoader("facenet3d.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_PAGES.globals.update(notice=NOTICE, measures=_MEASURES, pictures=PICTURES)
_PAGES.filters["figure"] = lambda value, digits=1: "" if value is None else f"{value:z.{digits}f}"


def _render(page: str, **content: object) -> bytes:
    return _PAGES.get_template(page).render(**content).encode(errors="backslashreplace")


def scan_page(record: Mapping[str, Any]) -> bytes:
    return _render("scan.html", r=record, root="../" * (record["scan"].count("/") + 2))


def cohort_page(records: Sequence[Mapping[str, Any]], manifest_columns: Sequence[str]) -> bytes:
    counts, versions = Counter(r["status"] for r in records), sorted({r["model_version"] for r in records})
    return _render("cohort.html", records=records, counts=counts, versions=versions, extra=manifest_columns)
