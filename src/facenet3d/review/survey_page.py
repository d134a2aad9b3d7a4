"""The blinded plane survey (thesis §6.3), and its tables."""

import asyncio
from contextlib import suppress
from functools import partial

import numpy as np
from nicegui import ui

from facenet3d.cohort import corrected
from facenet3d.cohort.edit_log import ConflictError
from facenet3d.core.errors import UsageError
from facenet3d.core.result import Plane
from facenet3d.report.pages import figure
from facenet3d.review.blobs import shown_mesh
from facenet3d.review.layout import frame, telling_errors
from facenet3d.review.viewer import Picture, Viewer, face_picture, plane_numbers
from facenet3d.review.workspace import Entry, Workspace
from facenet3d.studies import survey

_INSTRUCTIONS = (
    "Judge each plane by the forehead, eyes, ears, mouth corners and chin, not by the nose, lips or skull. "
    "Rank the planes from 1, the best; equal planes may share a rank. Then rate each."
)


def _planes(workspace: Workspace, entry: Entry) -> dict[str, list[float]]:
    """They are worked out again until someone has answered, and are then frozen, so that all raters see the same."""
    record = workspace.folder.record(entry.name)
    values, store = (
        corrected.work_on(workspace.folder, record),
        workspace.folder.edit_log("survey_planes", record["sha256"]),
    )
    stored = store.values()
    if not workspace.folder.edit_log("survey", record["sha256"]).values() and stored.get("corrections") != [values]:
        method = record["settings"]["midplane"].get("name", "robust")
        planes = survey.survey_planes(workspace.remeasurer(record, values), values, method)
        with suppress(ConflictError):  # Another tab was faster.
            store.put("planes", planes, stored.get("planes"))
            store.put("corrections", [values], stored.get("corrections"))
    return store.values()["planes"]


def survey_raters(workspace: Workspace) -> list[str]:
    paths = (workspace.folder.path / "workspace/survey").glob("*.json")
    return sorted({rater for path in paths for rater in workspace.folder.edit_log("survey", path.stem).values()})


class SurveyPage:
    """No method's name reaches the browser."""

    def __init__(self, workspace: Workspace, rater: str) -> None:
        self.workspace, self.rater, self.busy = workspace, rater, asyncio.Lock()
        usable = (e for e in list(workspace.entries.values()) if e.status != "failed" and e.decision != "excluded")
        self.entries = sorted({entry.sha256: entry for entry in usable if entry.sha256}.items())
        self.place = next((k for k, (sha256, _) in enumerate(self.entries) if not self._saved(sha256)), 0)
        self.methods: list[str] = []
        frame("Plane survey")
        with ui.column().classes("page !gap-2"):
            with ui.element().classes("grid grid-cols-3 grid-rows-2 gap-2 w-full grow min-h-0"):
                with ui.column().classes("panel !p-2 !gap-1 no-wrap min-h-0"):
                    self.plain = Viewer("survey")
                    with ui.row().classes("items-center h-10 no-wrap"):
                        self.plain.view_buttons("front", "right", "left", "below")
                self.cells = [self._cell("ABCDE"[k]) for k in range(survey.SHOWN)]
            with ui.row().classes("items-center w-full no-wrap"):
                ui.label(_INSTRUCTIONS).classes("quiet grow")
                self.position = ui.label().classes("whitespace-nowrap")
                ui.button("Previous", on_click=partial(self.go, -1)).props("outline no-caps")
                ui.button("Skip", on_click=partial(self.go, 1)).props("outline no-caps")
                ui.button("Save and next", on_click=self.save).props("no-caps no-wrap")

    def _cell(self, letter: str) -> tuple[ui.column, Viewer, ui.toggle, ui.select]:
        with ui.column().classes("panel !p-2 !gap-1 no-wrap min-h-0").props(f"data-plane={letter}") as cell:
            viewer = Viewer("survey")
            with ui.row().classes("items-center w-full no-wrap gap-2"):
                ui.label(letter).classes("heading")
                ui.label("Rank").classes("quiet")
                rank = (
                    ui.toggle(list(range(1, survey.SHOWN + 1)))
                    .props("unelevated dense padding='4px 10px'")
                    .classes("border")
                )
                ratings = {k: f"{k} {words}" for k, words in enumerate(survey.RATINGS, 1)}
                return (
                    cell,
                    viewer,
                    rank,
                    ui.select(ratings, label="Rating").props("dense outlined options-dense").classes("grow"),
                )

    def _saved(self, sha256: str) -> dict | None:
        return self.workspace.folder.edit_log("survey", sha256).values().get(self.rater)

    def _pictures(self, sha256: str, entry: Entry) -> tuple[Picture, dict[str, Picture]]:
        record = self.workspace.folder.record(entry.name)
        self.planes = _planes(self.workspace, entry)
        base = self.workspace.remeasurer(record, corrected.work_on(self.workspace.folder, record))
        plain = face_picture(str(self.place), self.workspace.blobs.mesh(shown_mesh(base.surfaces.face)), base.surfaces)
        # The view starts a little askew, so that it does not favour the plane that the face frame comes from.
        plain["askew"] = np.random.default_rng(int(sha256[:8], 16)).uniform(-1, 1, 3).tolist()
        pictures = {}
        for method in survey.blinded_order(self.rater, sha256, list(self.planes)):
            plane = base.midplane(Plane(np.array(self.planes[method][:3]), self.planes[method][3]))
            pictures[method] = plain | {"plane": plane_numbers(plane.normal[0], float(plane.offset) * base.width)}
        return plain, pictures

    async def go(self, steps: int) -> None:
        if not self.entries:
            self.position.text = "No scan has a face to rate."
            return
        async with self.busy:
            self.place, self.methods = (self.place + steps) % len(self.entries), []
            sha256, entry = self.entries[self.place]
            plain, pictures, self.seen = None, dict[str, Picture](), self._saved(sha256)
            with telling_errors():
                plain, pictures = await self.workspace.compute(self._pictures, sha256, entry)
            self.plain.show(plain)
            self.methods = list(pictures)
            for (cell, viewer, rank, rating), method in zip(
                self.cells, [*pictures, *[""] * survey.SHOWN], strict=False
            ):
                cell.visible, answer = bool(method), (self.seen or {}).get(method, {})
                viewer.show(pictures.get(method))
                rank.value, rating.value = answer.get("rank"), answer.get("rating")
            self.position.text = f"{self.rater}: scan {self.place + 1} of {len(self.entries)}" + ", saved" * bool(
                self.seen
            )
            self.workspace.in_background(_planes, self.workspace, self.entries[(self.place + 1) % len(self.entries)][1])

    async def save(self) -> None:
        if self.busy.locked() or not self.methods:
            return
        answer = {
            m: {"rank": rank.value, "rating": rating.value}
            for m, (_, _, rank, rating) in zip(self.methods, self.cells, strict=False)
        }
        if any(None in each.values() for each in answer.values()):
            ui.notify("Rank and rate every plane first, or skip this scan.", type="warning")
            return
        sha256, saved = self.entries[self.place][0], False
        with telling_errors():
            if self.workspace.folder.edit_log("survey_planes", sha256).values()["planes"] != self.planes:
                raise UsageError(
                    "This scan was corrected meanwhile, so its planes have changed. Please rate the new ones."
                )
            self.workspace.folder.edit_log("survey", sha256).put(self.rater, answer, self.seen)
            self.workspace.changed()
            saved = True
        if saved and self.place + 1 == len(self.entries):
            ui.notify("That was the last scan. Thank you.")
        await self.go(int(saved and self.place + 1 < len(self.entries)))


async def results_page(workspace: Workspace) -> None:
    frame("Survey results")
    with ui.column().classes("p-4 w-full"):
        try:
            tables, excluded = await workspace.survey_tables()
        except (UsageError, OSError) as error:
            ui.label(f"The tables cannot be brought up to date: {error}.")
            return
        ui.label(
            "These tables and their answers are also in the output folder, under workspace/survey_tables."
            if tables
            else "Nobody has answered the survey yet."
        ).classes("quiet")
        if excluded:
            ui.label(f"The answers on {excluded} excluded scan{'s' * (excluded != 1)} are left out.")
        with ui.element().classes("grid grid-cols-2 gap-4 w-full items-start"):
            for title, table in tables.values():
                names = list(dict.fromkeys(name for row in table for name in row))
                rows = [
                    {
                        n: figure(v, 3 if n.startswith("p,") else 2) if isinstance(v, float) else v
                        for n, v in row.items()
                    }
                    for row in table
                ]
                columns = [
                    {"name": n, "label": n, "field": n, "align": "right" if k else "left"} for k, n in enumerate(names)
                ]
                ui.table(rows=rows, columns=columns, row_key=next(iter(names), ""), title=title).props(
                    'flat bordered dense no-data-label="No two raters have rated such planes."'
                )
