"""The blinded plane survey of thesis §6.3: the planes that are shown, and tables 6.4 to 6.7 from the answers."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import torch
from scipy import stats

from facenet3d.cohort import corrected
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.written_tables import written_tables
from facenet3d.core import anatomy
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.tables import rows_bytes
from facenet3d.pipeline.corrections import Corrections, Remeasurer
from facenet3d.pipeline.order import Stages
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.stages.extraction.cropping import Crop
from facenet3d.stages.faces import CroppedFaces
from facenet3d.stages.inputs import Annotated, Known
from facenet3d.stages.midplane.alandmark import LandmarkPlane
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.needs import ScansRejected
from facenet3d.studies.estimates import friedman_p

#: Table 6.3.
RATINGS = ("Absolute match", "Probably", "Very close", "Slightly off", "Moderately off", "Severely off", "Unacceptable")
#: A scan shows the first five that it has a plane for: of these, the one that it was analysed with, and a spare.
METHODS, SPARE, SHOWN = ("direct", "mlandmark", "mirror", "alandmark", "learning"), "learning2011", 5
#: Table 6.7 takes the planes that are farther than this from the reference.
FAR_DEG = 6.0
_GROUPS = {"All": None, "Unilateral": "unilateral", "Bilateral": "bilateral", "Control": "none"}
_TABLES = "workspace/survey_tables"
_OF_THE_PLANE = [anatomy.POINTS[k] for k in anatomy.indices(" ".join(LandmarkPlane.singles + LandmarkPlane.pairs))]
Table = list[dict[str, Any]]


@cache
def _thesis_stages(midplane: str) -> Stages:
    return Pipeline.load(device="cpu", landmarks="deformable", midplane=midplane).stages


def _placed(base: Remeasurer, given: Corrections) -> Known:
    """What someone has placed in review. One landmark that bears on the plane vouches for the others."""
    is_manual = not given.landmarks.keys().isdisjoint(_OF_THE_PLANE)
    points = {name: point for name, point in (base.result.landmarks | given.landmarks).items() if point is not None}
    landmarks = {name: base.result.in_face_frame(point) for name, point in points.items() if is_manual}
    plane = base.midplane(given.plane)
    in_face = given.plane and (plane.normal[0].numpy(), float(plane.offset) * base.width)
    return Known.of(Annotated(None, landmarks, in_face), np.zeros(3), base.width)


@torch.inference_mode()
def survey_planes(base: Remeasurer, values: corrected.Values, own_method: str) -> dict[str, list[float]]:
    """Each plane in the scan's frame. The two manual ones are there if someone has placed them in review."""
    known = _placed(base, corrected.corrections_of(values))
    _, located = _thesis_stages(METHODS[0]).locate(CroppedFaces(Crop(base.surface.meshes, torch.zeros(1)), known))

    def plane_of(method: str) -> Midplane | None:
        if method not in (*METHODS, SPARE):
            return base.midplane(None)
        with suppress(ScansRejected):
            return None if (stages := _thesis_stages(method)).reading.missing_labels(known) else stages.plane(located)
        return None

    planes: dict[str, list[float]] = {}
    for method in dict.fromkeys([*METHODS, own_method, SPARE]):
        if len(planes) < SHOWN and (plane := plane_of(method)):
            normal, d = base.plane_in_scan(plane)
            planes[method] = [*normal.tolist(), d]
    return planes


def _methods_in(rows: Table) -> list[str]:
    found = {row["method"] for row in rows}
    return [method for method in (*METHODS, *sorted(found - {*METHODS, SPARE}), SPARE) if method in found]


def blinded_order(rater: str, sha256: str, methods: list[str]) -> list[str]:
    """Another for each rater and scan, and the same whenever they come back to it."""
    return sorted(methods, key=lambda method: hashlib.sha256(f"{rater}/{sha256}/{method}".encode()).digest())


def answers(folder: OutputFolder) -> tuple[Table, int]:
    """A row for each rater, scan and method; and how many answered scans are left out, since they are excluded."""
    rows, seen, excluded = [], set(), 0
    for name in folder.names():
        record = folder.record_or_stand_in(name)
        if not record or not record["sha256"] or record["sha256"] in seen:
            continue
        seen.add(record["sha256"])
        if given := folder.edit_log("survey", record["sha256"]).values():
            work = corrected.work_on(folder, record)
            if work.get(corrected.DECISION) == "excluded":
                excluded += 1
                continue
            planes = folder.edit_log("survey_planes", record["sha256"]).values()["planes"]
            reference = next(planes[method] for method in ("direct", "robust", *planes) if method in planes)
            cleft = work.get(corrected.CLEFT, [record["cleft_type"]])[0]
            for rater, scores in given.items():
                for method, score in scores.items():
                    angle = np.degrees(np.arccos(min(1, abs(np.dot(planes[method][:3], reference[:3])))))
                    rows.append(
                        {
                            "rater": rater,
                            "scan": name,
                            "cleft_type": cleft,
                            "method": method,
                            **score,
                            "angle_deg": float(angle),
                        }
                    )
    return rows, excluded


def _means(rows: Table, score: str) -> Iterator[dict[str, Any]]:
    for group, cleft in _GROUPS.items():
        if some := [row for row in rows if cleft in (None, row["cleft_type"])]:
            each = {method: [row[score] for row in some if row["method"] == method] for method in _methods_in(rows)}
            yield {"Scans": f"{group} ({len({row['scan'] for row in some})})"} | {
                m: float(np.mean(v)) for m, v in each.items() if v
            }


def _friedman(rows: Table) -> Iterator[dict[str, Any]]:
    """A block is a scan, with the mean over its raters: ratings of one scan are not independent."""
    scans: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        scans[row["scan"]][row["method"]].append((row["rank"], row["rating"]))
    used = _methods_in(rows)
    common = tuple(method for method in used if all(method in scan for scan in scans.values()))
    for methods in dict.fromkeys([common, *combinations(used, 2)]):
        blocks = np.array(
            [[np.mean(scan[m], 0) for m in methods] for scan in scans.values() if set(methods) <= scan.keys()]
        )
        if len(methods) > 1 and len(blocks):
            yield {
                "Methods": ", ".join(methods),
                "Scans": len(blocks),
                "p, ranks": friedman_p(blocks[..., 0]),
                "p, ratings": friedman_p(blocks[..., 1]),
            }


def _reliability(rows: Table) -> Iterator[dict[str, Any]]:
    ratings: dict[str, dict[tuple, int]] = defaultdict(dict)
    for row in rows:
        ratings[row["rater"]][row["scan"], row["method"]] = row["rating"]
    for one, other in combinations(sorted(ratings), 2):
        pairs = np.array(
            [(rating, ratings[other][key]) for key, rating in ratings[one].items() if key in ratings[other]]
        )
        pearson = float(stats.pearsonr(*pairs.T).statistic) if len(pairs) > 2 and pairs.std(0).all() else None
        yield {"Raters": f"{one} and {other}", "Planes": len(pairs), "Pearson": pearson}


def survey_tables(rows: Table) -> dict[str, tuple[str, Table]]:
    """By file name, each with its title."""
    far = [row for row in rows if row["angle_deg"] > FAR_DEG]
    return {
        "table_6_4": ("Table 6.4: mean rank, 1 is best", list(_means(rows, "rank"))),
        "table_6_5": ("Table 6.5: mean rating, 1 is best", list(_means(rows, "rating"))),
        "table_6_6": ("Table 6.6: agreement between raters' ratings", list(_reliability(rows))),
        "table_6_7": (f"Table 6.7: the same for planes over {FAR_DEG:g}° from the reference", list(_reliability(far))),
        "friedman": ("Friedman tests, not adjusted for their number", list(_friedman(rows))),
    }


def write_survey_tables(folder: OutputFolder) -> tuple[dict[str, tuple[str, Table]], int]:
    """Under the folder's lock. Gives the tables, and how many scans are left out of them."""
    rows, excluded = answers(folder) if (folder.path / "workspace/survey").is_dir() else ([], 0)
    if not (rows or excluded):
        return {}, 0
    tables, written = survey_tables(rows), written_tables(folder.path)
    (folder.path / _TABLES).mkdir(exist_ok=True)
    contents = {f"{_TABLES}/answers.csv": rows} | {
        f"{_TABLES}/{name}.csv": table for name, (_, table) in tables.items()
    }
    with written.replacing(contents):
        for name, table in contents.items():
            write_atomically(folder.path / name, rows_bytes(table))
    return tables, excluded
