"""The blinded plane survey of thesis §6.3: the planes that are shown, and tables 6.4 to 6.7 from the answers."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import torch
from scipy import stats

from facenet3d import anatomy
from facenet3d.cohort import corrected
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.written_tables import written_tables
from facenet3d.corrections import Remeasurer
from facenet3d.extraction.cropping import Crop
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.tables import rows_bytes
from facenet3d.geometry.transforms import Similarity
from facenet3d.midplane import learning
from facenet3d.midplane.fitting import PLANE_PAIRS, PLANE_SINGLES, landmark_plane
from facenet3d.midplane.mirror import mirror_plane
from facenet3d.pipeline import Pipeline
from facenet3d.stages.extract import Extracted
from facenet3d.stages.locate import locate
from facenet3d.studies.estimates import friedman_p

#: Table 6.3.
RATINGS = ("Absolute match", "Probably", "Very close", "Slightly off", "Moderately off", "Severely off", "Unacceptable")
#: A scan shows the first five of these that it has a plane for.
METHODS, SHOWN = ("direct", "mlandmark", "mirror", "alandmark", "learning", "robust", "learning2011"), 5
#: Table 6.7 takes the planes that are farther than this from the reference.
FAR_DEG = 6.0
_GROUPS = {"All": None, "Unilateral": "unilateral", "Bilateral": "bilateral", "Control": "none"}
_TABLES = "workspace/survey_tables"
Table = list[dict[str, Any]]


@cache
def _thesis_pipeline(midplane: str) -> Pipeline:
    return Pipeline.load(device="cpu", landmarks="deformable", midplane=midplane)


@torch.inference_mode()
def survey_planes(base: Remeasurer, values: corrected.Values, own_method: str) -> dict[str, list[float]]:
    """Each plane in the scan's frame. The two manual ones are there if someone has placed them in review."""
    given, meshes, pipeline = corrected.corrections_of(values), base.surface.meshes, _thesis_pipeline("learning")
    points = base.result.landmarks | given.landmarks
    unit = [
        np.full(3, np.nan) if (p := points.get(name)) is None else base.result.in_face_frame(p)
        for name in anatomy.LANDMARKS
    ]
    is_manual = any(anatomy.POINTS[k] in given.landmarks for k in PLANE_PAIRS + PLANE_SINGLES)
    extracted = Extracted(Similarity.identity(1, meshes.device), Crop(meshes, torch.zeros(1)), None, {})
    makers = {
        "direct": lambda: given.plane and base.midplane(given.plane),
        "mlandmark": lambda: is_manual and landmark_plane(base.unit(np.array([unit]))),
        "mirror": lambda: mirror_plane(base.surface),
        "alandmark": lambda: landmark_plane(locate(pipeline.models, pipeline.settings, extracted).landmarks.points),
        "learning": lambda: learning.learned_plane(
            pipeline.models.detectors["histograms"], meshes, learning.THESIS_MODELS
        ),
        "robust": lambda: own_method == "robust" and base.midplane(None),
        "learning2011": lambda: learning.learned_plane(
            _thesis_pipeline("learning2011").models.detectors["hamming"], meshes, learning.MODELS_2011
        ),
    }
    planes: dict[str, list[float]] = {}
    for method in METHODS:
        if len(planes) < SHOWN and (plane := makers[method]()) and plane.offset.isfinite():
            normal, d = base.plane_in_scan(plane)
            planes[method] = [*normal.tolist(), d]
    return planes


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
        if given := folder.ledger("survey", record["sha256"]).values():
            work = corrected.work_on(folder, record)
            if work.get(corrected.DECISION) == "excluded":
                excluded += 1
                continue
            planes = folder.ledger("survey_planes", record["sha256"]).values()["planes"]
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
            each = {method: [row[score] for row in some if row["method"] == method] for method in METHODS}
            yield {"Scans": f"{group} ({len({row['scan'] for row in some})})"} | {
                m: float(np.mean(v)) for m, v in each.items() if v
            }


def _friedman(rows: Table) -> Iterator[dict[str, Any]]:
    """A block is a scan, with the mean over its raters: ratings of one scan are not independent."""
    scans: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        scans[row["scan"]][row["method"]].append((row["rank"], row["rating"]))
    used = [method for method in METHODS if any(method in scan for scan in scans.values())]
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
