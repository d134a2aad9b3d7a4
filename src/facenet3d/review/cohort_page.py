"""The cohort, sorted by need for review."""

from collections import Counter

from nicegui import ui
from nicegui.events import GenericEventArguments

from facenet3d.report.pages import status_counts
from facenet3d.review.layout import frame
from facenet3d.review.workspace import Workspace

_COLUMNS = {
    "name": "Scan",
    "shown_status": "Status",
    "reason": "Why",
    "cleft": "Cleft",
    "severity": "Severity",
    "corrections": "Corrected",
}
_ROWS, _LOOK_EVERY_S = 50, 2.0


def cohort_page(workspace: Workspace) -> None:
    frame("Review")
    entries, listed_at = workspace.by_need(), workspace.tables_time

    @ui.refreshable
    def overview() -> None:
        counts = Counter(entry.shown_status for entry in entries)
        ui.label(f"{len(entries)} scan{'s' * (len(entries) != 1)}").classes("heading")
        for status, count in status_counts(counts, ("failed", "review", "ok")).items():
            ui.label(f"{count} {status}").classes(f"status {status}")
        ui.label("Those that most need a look come first.").classes("quiet")
        if len({entry.model_version for entry in entries if entry.severity is not None}) > 1:
            ui.label("These severities are of different models, and do not compare.").classes("status review")

    async def follow_the_folder() -> None:
        nonlocal entries, listed_at
        await workspace.catch_up()
        if listed_at != workspace.tables_time:
            entries, listed_at = workspace.by_need(), workspace.tables_time
            overview.refresh()
            show(table.pagination)

    def show(pagination: dict) -> None:
        """One page at a time, so that the cohort's size does not matter."""
        column, found = pagination.get("sortBy"), [entry for entry in entries if entry.matches(search.value or "")]
        if column in _COLUMNS:
            found.sort(
                key=lambda e: (
                    getattr(e, column) is not None,
                    getattr(e, column) or type(0 if column == "severity" else "")(),
                ),
                reverse=pagination["descending"],
            )
        start = (pagination["page"] - 1) * _ROWS
        table.rows = [
            {"number": e.number}
            | {name: getattr(e, name) for name in _COLUMNS}
            | {"severity": None if e.severity is None else round(e.severity)}
            for e in found[start : start + _ROWS]
        ]
        table.pagination = pagination | {"rowsNumber": len(found)}

    def open_row(event: GenericEventArguments) -> None:
        ui.navigate.to(f"/scan/{event.args[1]['number']}")

    with ui.column().classes("page"):
        with ui.row().classes("items-center w-full"):
            overview()
            ui.space()
            search: ui.input = ui.input(
                placeholder="Filter", on_change=lambda: show(table.pagination | {"page": 1})
            ).props("dense outlined clearable")
            if entries:
                ui.button("Start reviewing", on_click=lambda: ui.navigate.to(f"/scan/{entries[0].number}")).props(
                    "no-caps"
                )
        columns = [
            {"name": name, "label": label, "field": name, "align": "left", "sortable": True}
            for name, label in _COLUMNS.items()
        ]
        table: ui.table = ui.table(
            rows=[], columns=columns, row_key="number", pagination={"page": 1, "rowsPerPage": _ROWS, "rowsNumber": 0}
        )
        table.props(f'flat bordered dense wrap-cells :rows-per-page-options="[{_ROWS}]"').classes(
            "w-full min-h-0 cursor-pointer"
        )
        table.add_slot(
            "body-cell-shown_status",
            """<q-td :props="props"><span :class="'status ' + props.value">{{ props.value }}</span></q-td>""",
        )
        table.on("request", lambda event: show(event.args["pagination"]))
        table.on("rowClick", open_row, [[], ["number"], None])
    show(table.pagination)
    ui.timer(_LOOK_EVERY_S, follow_the_folder)
