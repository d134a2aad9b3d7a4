"""Training a ranker on a user's own order of their own scans, from the features that their results hold."""

import copy
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from facenet3d.cohort.corrected import current_records
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.pseudonyms import rater_in
from facenet3d.cohort.records import Record, result_of
from facenet3d.errors import UsageError
from facenet3d.formats.edited import write_report
from facenet3d.formats.tables import Names, folded, numbers, read_table, rows_bytes
from facenet3d.models import bundle
from facenet3d.models.ranker import Ranker
from facenet3d.ranking.features import features_of
from facenet3d.ranking.rankers import FOLDS, GRID_RANKERS, cross_validated
from facenet3d.studies.estimates import correlation_estimate, kendall, spearman
from facenet3d.training.run import Run

_FEWEST_SUBJECTS = 2 * FOLDS


def _from_table(records: list[Record], path: Path) -> tuple[list[float | None], list[str]]:
    rows, names = read_table(path, ["scan", "rank"], ["subject"]), Names(record["scan"] for record in records)
    given = {}
    for row, rank in zip(rows, numbers(path, [row["rank"] for row in rows], whole=True), strict=True):
        name = names.meant_by(row["scan"]) or names.meant_by(row["scan"].rpartition(".")[0])
        if rank is not None and (name is None or name in given):
            raise UsageError(f"{path} ranks {row['scan']!r} {'twice' if name else 'but the results hold no such scan'}")
        given[name] = rank, row.get("subject", "")
    ranks, subjects = zip(*(given.get(record["scan"], (None, "")) for record in records), strict=True)
    return list(ranks), list(subjects)


def _from_workspace(
    folder: OutputFolder, records: list[Record], rater: str | None
) -> tuple[list[float | None], str] | None:
    orders = {name: order for name, order in folder.rankings.values().items() if order}
    rater = rater and rater_in(folder, rater.strip(), list(orders))
    if (rater and rater not in orders) or (not rater and len(orders) > 1):
        choices = " or ".join(f'"rater={name}"' for name in orders)
        raise UsageError(f"name whose ranking with {choices}" if orders else "the workspace holds no ranking yet")
    if not orders:
        return None
    rater = rater or next(iter(orders))
    place = {sha256: float(k + 1) for k, sha256 in enumerate(orders[rater])}
    return [place.get(record["sha256"]) for record in records], rater


def _ranked(run: Run) -> tuple[list[tuple[str, str, float, Tensor]], str]:
    """Name, subject, rank and features of each ranked scan, and where the order comes from."""
    if not run.settings["results"]:
        raise UsageError("this needs results=DIR, an output folder of facenet3d analyze")
    folder, manifest, rater = (
        OutputFolder.existing(Path(run.settings["results"])),
        run.settings["manifest"],
        run.settings["rater"],
    )
    with folder.reading():
        records = list(current_records(folder))
    subjects, source = [""] * len(records), "a table's ranking"
    if manifest and rater:
        raise UsageError("name the order with manifest=FILE or with rater=NAME, not both")
    if manifest:
        ranks, subjects = _from_table(records, Path(manifest))
    elif saved := _from_workspace(folder, records, rater and str(rater)):
        ranks, source = saved[0], f"{saved[1]}'s ranking"
    else:
        ranks = numbers(
            folder.path / "cohort.csv", [record["manifest"].get("rank", "") for record in records], whole=True
        )

    scans, versions, first_with = [], defaultdict(list), dict[str, str]()
    for record, rank, subject in zip(records, ranks, subjects, strict=True):
        if rank is None:
            continue
        if record.get("workspace_decision") == "excluded":
            print(f"{record['scan']!r} is left out: it is excluded.")
            continue
        if (features := features_of(result_of(record))) is None:
            print(f"{record['scan']!r} is left out: it has no features. Unless it failed, analyse it again.")
            continue
        if (first := first_with.setdefault(record["sha256"], record["scan"])) != record["scan"]:
            print(f"{record['scan']!r} is left out: its file is a copy of {first!r}.")
            continue
        subject = folded(subject or record["manifest"].get("subject", "")) or record["scan"]
        scans.append((record["scan"], subject, rank, features))
        versions[record["model_version"]].append(record["scan"])
    if len({subject for _, subject, _, _ in scans}) < _FEWEST_SUBJECTS or len({rank for _, _, rank, _ in scans}) < 2:
        raise UsageError(
            f"a ranker needs {_FEWEST_SUBJECTS} ranked subjects: rank them in facenet3d review, or give manifest=FILE"
        )
    if len(versions) > 1:
        raise UsageError(
            "the ranked scans were analysed with different models or settings: analyse them all with one, or exclude "
            + ", ".join(repr(name) for names in sorted(versions.values(), key=len)[:-1] for name in names)
        )
    return scans, f"{source} of {len(scans)} scans"


def own_ranking(run: Run) -> None:
    scans, source = _ranked(run)
    names, subjects, ranks, rows = zip(*scans, strict=True)
    features, severity, name = torch.stack(rows), -torch.tensor(ranks), run.analysis.method.ranker
    # Going on from a ranker that has seen these scans would flatter the cross-validation.
    unseen = bundle.Bundle.load(bundle.SHIPPED, torch.device("cpu")).ranker

    def fitted(some: Tensor, order: Tensor) -> Ranker:
        ranker = (
            GRID_RANKERS[name](run.settings["selected_features"]) if name in GRID_RANKERS else copy.deepcopy(unseen)
        )
        ranker.fit(some, order)
        return ranker

    held_out = cross_validated(fitted, features, severity, subjects)
    figures = {each.__name__: correlation_estimate(each, held_out, severity, subjects) for each in (spearman, kendall)}
    state = fitted(features, severity).state_dict()
    if name in GRID_RANKERS:
        bundle.save_part(run.model, f"ranker_{name}", state, source)
    else:
        bundle.save_part(run.model, "ranker", state)
        bundle.save_facts(run.model, replace(bundle.load_facts(run.model), severity_source=source))

    table = [
        {"scan": n, "rank": rank, "held_out_severity": each}
        for n, rank, each in zip(names, ranks, held_out.tolist(), strict=True)
    ]
    write_report(run.out, "train", "cross_validation.csv", rows_bytes(table))
    write_report(run.out, "train", "figures.json", json.dumps(figures, indent=1).encode())
    print(f"From {source}, in {FOLDS}-fold cross-validation by subject, with 95% intervals:")
    run.report(
        "ranking",
        {
            f"{key}{'' if end == 'value' else '_' + end}": each[end]
            for key, each in figures.items()
            for end in ("value", "low", "high")
            if each[end] is not None
        },
    )
