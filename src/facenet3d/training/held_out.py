"""A new bundle on the labelled scans that it did not learn from."""

from dataclasses import replace

import numpy as np

from facenet3d.data.labelled import LabelledDataModule
from facenet3d.data.site_labels import Labelled, analysed
from facenet3d.evaluation.outcome import Outcome
from facenet3d.evaluation.scores import score_cases
from facenet3d.formats.edited import write_report
from facenet3d.formats.tables import rows_bytes
from facenet3d.models import bundle
from facenet3d.training.calibration import raw, recalibrated
from facenet3d.training.run import Run


def error_table(before: list[Labelled], after: list[Labelled]) -> list[dict[str, object]]:
    """For each landmark and for all: the mean error, and the part of it that is the same on every scan."""

    def figures(scans: list[Labelled], name: str) -> tuple[float | None, float | None]:
        misses = np.array([scan.residuals[name] * scan.width for scan in scans if name in scan.residuals])
        return (
            (float(np.linalg.norm(misses, axis=1).mean()), float(np.linalg.norm(misses.mean(0))))
            if len(misses)
            else (None, None)
        )

    columns = ("error_before_mm", "bias_before_mm", "error_after_mm", "bias_after_mm")
    names = dict.fromkeys(name for scan in after for name in scan.residuals)
    table = {name: (*figures(before, name), *figures(after, name)) for name in names}
    shared = np.array([row for row in table.values() if None not in row], float).reshape(-1, len(columns))
    overall = {"mean": tuple(shared.mean(0).tolist())} if len(shared) else {}
    return [{"landmark": name} | dict(zip(columns, row, strict=True)) for name, row in (overall | table).items()]


def calibrate_on_held_out(run: Run, data: LabelledDataModule) -> None:
    """Also prints and writes each landmark's error, with the bundle that the run started from and with the new one."""
    tests, new = data.held_out_cases, raw(run.pipeline(run.model, run.default_method))
    rows, metadata = score_cases(new, tests), bundle.load_metadata(run.model)
    bundle.save_metadata(run.model, replace(metadata, calibration=recalibrated(metadata.calibration, rows)))
    errors = [
        {key: row[key] for key in ("mesh_digest", "subject")} | {"held_out_landmark_mm": row.get("landmark_mm")}
        for row in rows
    ]
    run.outcome |= Outcome.of_means(errors)

    results = zip(tests, new(case.scan for case in tests), strict=True)
    after = [Labelled(case, result) for case, result in results if result.mm_per_unit]
    print(
        f"After learning from {len(data.scans)} scans, it finds a face in {len(after)} of {len(tests)} held-out ones."
    )
    if table := error_table(analysed(run.pipeline(run.start, run.default_method), tests), after):
        write_report(run.out, "train", "errors.csv", rows_bytes(table))
        print(*(f"{column:>16}" for column in table[0]))
        for row in table:
            print(*(f"{cell:16.2f}" if isinstance(cell, float) else f"{cell or '':>16}" for cell in row.values()))
