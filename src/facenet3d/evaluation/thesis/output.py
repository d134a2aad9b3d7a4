"""A study's tables as CSV, Markdown, figures and wandb tables. None of them names a scan."""

from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from facenet3d.evaluation.thesis.study import SECONDS, Made, Study
from facenet3d.formats.edited import write_report
from facenet3d.studies.estimates import COLUMNS, Table
from facenet3d.tracking import tracked_run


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


def write_study(study: Study, made: Made, data: str) -> None:
    out, tables = Path(study.config["out"]), [each for each in made if isinstance(each, Table)]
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

    if not find_spec("wandb"):
        print("They were not logged to wandb, which comes with the [train] extra.")
        return
    with tracked_run(study.config["study"], out, study.config["wandb"], {"seed": study.config["seed"]}) as run:
        import wandb

        logged = {}
        for table in tables:
            logged[table.name] = wandb.Table(
                list(COLUMNS), [[cell.get(key) for key in COLUMNS] for cell in table.cells]
            )
            # Unless it is bound, wandb makes it an artifact, whose manifest holds a path in the user's home folder.
            logged[table.name].bind_to_run(run, table.name, run.step)
        run.log(logged)
