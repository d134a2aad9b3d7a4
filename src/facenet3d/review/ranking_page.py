"""Putting scans in order of severity (thesis §7.2 and §7.5)."""

from functools import partial

from nicegui import ui
from nicegui.events import KeyEventArguments, SortableEventArguments

from facenet3d.review.blobs import shown_mesh
from facenet3d.review.layout import frame, telling_errors
from facenet3d.review.viewer import Picture, Viewer, face_picture
from facenet3d.review.workspace import Entry, Workspace

# A person ranks a few dozen scans at a time, so only the next of those that wait are shown.
_WAITING_SHOWN = 60


class RankingPage:
    """The scans wait in an order that owes nothing to the model, and no score or name is shown: the rater is blind."""

    def __init__(self, workspace: Workspace, rater: str) -> None:
        self.workspace, self.rater, self.current = workspace, rater, ""
        rankable = (e for e in list(workspace.entries.values()) if e.status != "failed" and e.decision != "excluded")
        self.entries = {entry.sha256: entry for entry in rankable if entry.sha256}
        self.pictures: dict[str, Picture] = {}
        self.tiles: dict[int, str] = {}
        frame("Ranking")
        with ui.column().classes("page !gap-2"):
            with ui.row().classes("w-full no-wrap h-[42%] shrink-0 gap-2"):
                self.panes = [self._pane(title) for title in ("More severe", "This scan", "Less severe")]
            with ui.row().classes("items-center w-full"):
                self.panes[1][0].view_buttons("front", "right", "left", "below")
                ui.button("More severe", icon="chevron_left", on_click=partial(self.shift, -1)).props(
                    "outline dense no-caps"
                ).classes("px-2")
                ui.button("Less severe", on_click=partial(self.shift, 1)).props(
                    "outline dense no-caps icon-right=chevron_right"
                ).classes("px-2")
                self.summary = ui.label().classes("quiet")
            with ui.row().classes("w-full no-wrap grow min-h-0 items-stretch gap-2"):
                self.ranked = self._list("Your order, the most severe first", "grow", "ranked")
                self.waiting = self._list("Not yet ranked: drag them over", "w-[29rem] shrink-0", "waiting")
        ui.keyboard(self._key, repeating=False, ignore=["input"])
        self._fill()

    def _pane(self, title: str) -> tuple[Viewer, ui.label, str]:
        with ui.column().classes("h-full flex-1 min-w-0 gap-1 no-wrap"):
            caption = ui.label(title).classes("font-semibold")
            return Viewer("neighbours"), caption, title

    def _list(self, title: str, classes: str, name: str) -> ui.row:
        with ui.column().classes(f"panel no-wrap min-w-0 {classes}"):
            ui.label(title).classes("font-semibold")
            row = ui.row().classes(f"{name} w-full grow min-h-0 overflow-y-auto gap-2 content-start")
        row.make_sortable({"forceFallback": True, "fallbackTolerance": 4}, on_end=self._dropped, group="scans")
        return row

    def _tile(self, entry: Entry) -> None:
        assert entry.sha256
        mirrored = entry.cleft == "left"
        with ui.column().classes("tile" + " flipped" * mirrored).props(f"data-scan={entry.number}") as tile:
            ui.element("img").props(f'src="/portrait/{entry.number}" loading=lazy alt=""')
            for letter, side in zip("LR" if mirrored else "RL", ("left-0", "right-0"), strict=True):
                ui.label(letter).classes(f"side {side}")
            if mirrored:
                ui.label("Mirrored").classes("mirrored")
            ui.label().classes("px-2 h-[22px] font-semibold")
        self.tiles[tile.on("click", partial(self.choose, entry.sha256)).id] = entry.sha256

    def _fill(self) -> None:
        """From what is saved."""
        self.saved: list[str] | None = self.workspace.folder.rankings.values().get(self.rater)
        ranked = [each for each in self.saved or [] if each in self.entries]
        self.tiles.clear()
        for row, chosen in ((self.ranked, ranked), (self.waiting, [])):
            with row.clear():
                for sha256 in chosen:
                    self._tile(self.entries[sha256])
        self._label()

    def _of(self, row: ui.row) -> list[str]:
        return [self.tiles[tile.id] for tile in row.default_slot.children]

    def _label(self) -> None:
        unshown = sorted(self.entries.keys() - set(self.tiles.values()))
        with self.waiting:
            for sha256 in unshown[: max(0, _WAITING_SHOWN - len(self._of(self.waiting)))]:
                self._tile(self.entries[sha256])
        for row in (self.ranked, self.waiting):
            for place, tile in enumerate(row.default_slot.children):
                tile.classes(**{"add" if self.tiles[tile.id] == self.current else "remove": "current"})
                tile.default_slot.children[-1].text = f"Rank {place + 1}" if row is self.ranked else ""  # type: ignore[attr-defined]
        done = f"{len(self._of(self.ranked))} of {len(self.entries)}"
        self.summary.text = f"{self.rater}: {done} ranked and saved. Left clefts are shown mirrored."

    def _save(self, order: list[str]) -> None:
        # A ranked scan that is not shown now, since it was replaced or excluded, keeps its place.
        for place, sha256 in enumerate(self.saved or []):
            if sha256 not in self.entries:
                order.insert(place, sha256)
        with telling_errors():
            self.workspace.folder.rankings.put(self.rater, order, self.saved)
            self.saved = order
        if self.saved is not order:
            self._fill()

    async def _dropped(self, event: SortableEventArguments) -> None:
        moved = self.tiles[event.item.id]
        self._save(self._of(self.ranked))
        await self.choose(moved)

    async def shift(self, steps: int) -> None:
        """Swaps the chosen scan with a neighbour; one that waits joins the order at that end."""
        order = self._of(self.ranked)
        if tile := next(
            (
                t
                for row in (self.ranked, self.waiting)
                for t in row.default_slot.children
                if self.tiles[t.id] == self.current
            ),
            None,
        ):
            place = order.index(self.current) + steps if self.current in order else (0 if steps < 0 else len(order))
            tile.move(self.ranked, max(place, 0))
            self._save(self._of(self.ranked))
            await self.choose(self.current)

    async def _key(self, event: KeyEventArguments) -> None:
        if event.action.keydown and (event.key.arrow_left or event.key.arrow_right):
            await self.shift(1 if event.key.arrow_right else -1)

    def _picture(self, sha256: str) -> Picture:
        if sha256 not in self.pictures or not self.workspace.blobs.holds(self.pictures[sha256]["mesh"]):
            entry, surfaces = self.entries[sha256], self.workspace.result(self.entries[sha256]).surfaces
            assert surfaces is not None
            picture = face_picture(
                str(entry.number), self.workspace.blobs.mesh(shown_mesh(surfaces.face)), surfaces, close=True
            )
            self.pictures[sha256] = picture | {"mirrored": entry.cleft == "left"}
        return self.pictures[sha256]

    async def choose(self, sha256: str | None = None) -> None:
        order = self._of(self.ranked)
        self.current = chosen = sha256 or next(iter(order[1:] or order or self._of(self.waiting)), "")
        self._label()
        place = order.index(chosen) if chosen in order else None
        three = [None, chosen, None] if place is None else [None, *order, None][place : place + 3]
        for (viewer, caption, title), each in zip(self.panes, three, strict=True):
            picture = None
            with telling_errors():
                picture = await self.workspace.compute(self._picture, each) if each else None
            if self.current == chosen:
                viewer.show(picture)
                caption.text = title + (f": rank {order.index(each) + 1}" if each in order else "")
