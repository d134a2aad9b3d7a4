"""A study's tables as CSV, Markdown, figures and wandb tables. None of them names a scan."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from facenet3d.evaluation.outcome import Outcome
from facenet3d.evaluation.thesis.study import SECONDS, Made, Study
from facenet3d.evaluation.tracking import log_to_wandb
from facenet3d.formats.edited import write_report
from facenet3d.studies.estimates import COLUMNS, Table


def _chart(table: Table) -> Figure:
    """Each figure with its interval."""
    cells = [
        cell
        for cell in table.cells
        if SECONDS not in (cell["row"], cell["column"]) and "low" in cell and cell["value"] is not None
    ]
    rows, columns = (list(dict.fromkeys(cell[key] for cell in cells)) for key in ("row", "column"))
    figure = Figure((7.5, 1.8 + len(rows) * (0.12 + 0.09 * len(columns))), layout="constrained")
    panels = figure.subplots(1, 1 if table.one_unit else len(columns) or 1, sharey=True, squeeze=False)[0]
    for k, (column, axes) in enumerate(zip(columns, cycle(panels), strict=False)):
        own = [cell for cell in cells if cell["column"] == column]
        value, low, high = np.array([[cell[key] for key in ("value", "low", "high")] for cell in own], float).T
        heights = [rows.index(cell["row"]) + 0.7 * ((k + 0.5) / len(columns) - 0.5) for cell in own]
        axes.errorbar(
            value,
            heights,
            xerr=np.abs([value - low, high - value]),
            fmt="osD^v<>P"[k % 8],
            markersize=4,
            label=column,
            color=f"C{k}",
        )
        axes.grid(True, axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(rows)), rows)
    panels[0].invert_yaxis()
    figure.suptitle(table.title, fontsize=9)
    if columns:
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def write_study(study: Study, made: Made, data: str) -> Outcome:
    out, tables = study.settings.out, [each for each in made if isinstance(each, Table)]
    figures = {table.name: _chart(table) for table in tables} | dict(
        each for each in made if not isinstance(each, Table)
    )
    out.mkdir(parents=True, exist_ok=True)
    for table in tables:
        write_report(out, "evaluate", f"{table.name}.csv", table.csv())
    for name, figure in figures.items():
        figure.suptitle(f"{figure.get_suptitle()}\nOn {data}".strip(), fontsize=9)
        figure.savefig(out / f"{name}.png", dpi=110)
    text = "\n\n".join(
        [f"On {data}. In brackets are 95% intervals over subjects.", *(table.markdown() for table in tables)]
    )
    write_report(out, "evaluate", "tables.md", f"{text}\n".encode())
    print(f"{text}\n\nThese are in {out}")

    cells = {table.name: [{key: cell.get(key) for key in COLUMNS} for cell in table.cells] for table in tables}
    log_to_wandb(study.settings.study, out, study.settings.tracker, study.settings.call.tracked, {}, cells)
    estimates = {f"{name}: {cell['row']}: {cell['column']}": cell for name, each in cells.items() for cell in each}
    values = {name: cell["value"] for name, cell in estimates.items() if cell["value"] is not None}
    seconds = next(filter(None, (each.clock.seconds_per_scan for each in study.pipelines)), None)
    return Outcome(values, estimates=estimates, seconds_per_scan=seconds, data=data)
