"""Training a ranker on a user's own order of their own scans, from the features that their results hold."""

import json
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor

from facenet3d.cohort.corrected import current_records
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.pseudonyms import rater_in
from facenet3d.cohort.records import Record, result_of
from facenet3d.core.errors import UsageError
from facenet3d.evaluation.outcome import Outcome
from facenet3d.formats.edited import write_report
from facenet3d.formats.tables import Names, folded, numbers, read_table, rows_bytes
from facenet3d.models import bundle
from facenet3d.stages.ranking.cross_validation import FOLDS, cross_validated
from facenet3d.stages.ranking.features import features_of
from facenet3d.stages.ranking.monotone import MonotoneRankNet
from facenet3d.stages.ranking.protocol import Ranker
from facenet3d.studies.estimates import correlation_estimate, kendall, spearman
from facenet3d.training.ranker_parts import new_ranker, save_ranker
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
    if not run.settings.results:
        raise UsageError("this needs results=DIR, an output folder of facenet3d analyze")
    folder, manifest, rater = (
        OutputFolder.existing(run.settings.results, run.analysis.config_dir),
        run.settings.manifest,
        run.settings.rater,
    )
    with folder.reading():
        records = list(current_records(folder))
    subjects, source = [""] * len(records), "a table's ranking"
    if manifest and rater:
        raise UsageError("name the order with manifest=FILE or with rater=NAME, not both")
    if manifest:
        ranks, subjects = _from_table(records, manifest)
    elif saved := _from_workspace(folder, records, rater):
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
    features, severity, variant = torch.stack(rows), -torch.tensor(ranks), run.analysis.variants["ranker"]

    def fitted(some: Tensor, order: Tensor) -> Ranker:
        if isinstance(ranker := new_ranker(run, variant), MonotoneRankNet):
            # It goes on from the shipped one. One that has seen these scans would flatter the cross-validation.
            ranker = bundle.load_network(bundle.SHIPPED, ranker.part, MonotoneRankNet)
        ranker.fit(some, order)
        return ranker

    held_out = cross_validated(fitted, features, severity, subjects)
    figures = {each.__name__: correlation_estimate(each, held_out, severity, subjects) for each in (spearman, kendall)}
    save_ranker(run, fitted(features, severity), variant, source)

    table = [
        {"scan": n, "rank": rank, "held_out_severity": each}
        for n, rank, each in zip(names, ranks, held_out.tolist(), strict=True)
    ]
    write_report(run.out, "train", "cross_validation.csv", rows_bytes(table))
    write_report(run.out, "train", "figures.json", json.dumps(figures, indent=1).encode())
    print(f"From {source}, in {FOLDS}-fold cross-validation by subject, with 95% intervals:")
    ends = {"value": "", "low": "_low", "high": "_high"}
    flat = {key + ends[end]: x for key, each in figures.items() for end in ends if (x := each[end]) is not None}
    run.report("ranking", flat, compared=False)
    pairs = zip(names, subjects, held_out.tolist(), severity.tolist(), strict=True)
    scored = [
        dict(zip(("mesh_digest", "subject", "held_out_severity", "given_severity"), each, strict=True))
        for each in pairs
    ]
    run.outcome |= Outcome(rows=scored, correlations={"held_out_spearman": ("held_out_severity", "given_severity")})
