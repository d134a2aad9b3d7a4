"""The picture of a run's losses and validation figures."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_PANELS = ("loss", "terms of the training loss", "validation, mm or degrees", "validation")


def _panel_of(column: str) -> int | None:
    if column in ("train_loss/total", "validation/loss"):
        return 0
    if column.startswith("validation/"):
        return 2 if column.endswith(("_mm", "_deg")) else 3
    return 1 if column.startswith("train_loss/") else None


def curves_png(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """A row of panels for each network."""
    networks = list(dict.fromkeys(row["network"] for row in rows))
    figure = Figure((14, 3.2 * len(networks)))
    for network, strip in zip(networks, figure.subfigures(len(networks), squeeze=False)[:, 0], strict=True):
        own = [row for row in rows if row["network"] == network]
        panels = {column: k for row in own for column in row if (k := _panel_of(column)) is not None}
        shown = sorted(set(panels.values()))
        margins = {"left": 0.05, "right": 0.99, "bottom": 0.16, "top": 0.9}
        for panel, axes in zip(
            shown, strip.subplots(1, len(shown), squeeze=False, gridspec_kw=margins)[0], strict=True
        ):
            for column in (column for column, k in panels.items() if k == panel):
                steps, values = zip(*((row["step"], row[column]) for row in own if column in row), strict=True)
                axes.plot(steps, values, ".-", label=column if panel == 0 else column.partition("/")[2])
            axes.set(title=f"{network}: {_PANELS[panel]}", xlabel="step")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.legend(fontsize=8)
    figure.savefig(picture := io.BytesIO(), dpi=90)
    return picture.getvalue()
