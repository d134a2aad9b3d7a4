"""Looking at one scan and correcting it."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from nicegui import ui
from nicegui.events import GenericEventArguments, KeyEventArguments

from facenet3d.cohort import corrected
from facenet3d.core.errors import ScanError
from facenet3d.core.result import Mesh
from facenet3d.report.pictures import SCALE_CSS
from facenet3d.review import overlays
from facenet3d.review.blobs import shown_mesh
from facenet3d.review.findings_panel import FindingsPanel
from facenet3d.review.layout import frame, telling_errors
from facenet3d.review.open_scan import OpenScan, WholeScan
from facenet3d.review.viewer import Picture, Viewer, face_picture, plane_numbers
from facenet3d.review.workspace import Workspace

_ANCHORS = ("the outer corner of the subject's right eye", "the outer corner of the left eye", "the tip of the nose")
_CLEFTS = {
    "none": ["none", None],
    "left": ["unilateral", "left"],
    "right": ["unilateral", "right"],
    "bilateral": ["bilateral", None],
    "undetermined": ["undetermined", None],
}
#: Each slider of the plane, with its range to either side.
_SLIDERS = {"Shift, mm": 10, "Turn, °": 15, "Tilt, °": 15}
_NO_MAP = "No map"


class ScanPage:
    def __init__(self, workspace: Workspace, number: int) -> None:
        self.workspace, self.order = workspace, [entry.number for entry in workspace.by_need()]
        self.place, self.busy = self.order.index(number), asyncio.Lock()
        self.scan: OpenScan | None = None
        #: While the face is being pointed out: the whole scan, and the clicks so far.
        self.whole: WholeScan | None = None
        self.clicks: list[list[float]] = []
        # The mesh that the browser holds: what it is of, its key, its address, and itself.
        self.held: tuple[object, str, str, Mesh] | None = None
        self.setting = False
        frame("Review")
        with ui.row().classes("page"):
            with ui.column().classes("grow min-w-0 gap-2 no-wrap"):
                self._build_view()
            with ui.column().classes("panel w-[27rem] shrink-0 overflow-y-auto no-wrap"):
                self._build_tools()
        ui.keyboard(self._key, repeating=False, ignore=[])

    def _build_view(self) -> None:
        with ui.row().classes("items-center w-full gap-3"):
            ui.button(icon="chevron_left", on_click=partial(self.go, -1)).props(
                'outline dense aria-label="Previous"'
            ).tooltip("Previous (←)")
            self.position = ui.label().classes("quiet")
            ui.button(icon="chevron_right", on_click=partial(self.go, 1)).props(
                'outline dense aria-label="Next"'
            ).tooltip("Next (→)")
            self.show = {
                name: ui.checkbox(name, value=on, on_change=self.draw).props("dense")
                for name, on in (
                    ("Landmarks", True),
                    ("Names", False),
                    ("Uncertainty", True),
                    ("Plane", True),
                    ("Grid", False),
                )
            }
            self.map = (
                ui.select([_NO_MAP, *overlays.MAPS], value=_NO_MAP, on_change=self.draw)
                .props('dense outlined options-dense aria-label="Map"')
                .classes("w-64")
            )
        self.viewer = (
            Viewer().on("picked", self._picked).on("chosen", lambda event: self.landmark.set_value(event.args["name"]))
        )
        with ui.row().classes("items-center w-full no-wrap"):
            self.viewer.view_buttons("front", "right", "left", "below")
            self.hint = ui.label().classes("quiet grow")
            with ui.row().classes("items-center gap-2 no-wrap") as self.legend:
                ui.label("0")
                ui.element().classes("w-40 h-3 border").style(f"background: {SCALE_CSS}")
                self.legend_top = ui.label().classes("whitespace-nowrap")

    def _build_tools(self) -> None:
        self.findings = FindingsPanel()
        with ui.row().classes("items-center gap-2"):
            self.decision = (
                ui.toggle({"accepted": "Accept", "excluded": "Exclude"}, clearable=True)
                .props("no-caps unelevated dense padding='4px 12px'")
                .classes("border")
            )
            self.decision.on_value_change(lambda event: self._entered(corrected.DECISION, event.value))
            self.undo_button = (
                ui.button("Undo", icon="undo", on_click=self.undo).props("outline dense no-caps").classes("px-2")
            )
            self.report = ui.link("Report", new_tab=True)
            self.rescue = (
                ui.button("Point out the face", on_click=self._start_rescue)
                .props("outline dense no-caps")
                .classes("px-2")
            )
        with ui.column().classes("w-full gap-1") as self.tools:
            with ui.row().classes("items-center w-full no-wrap gap-2"):
                self.landmark = (
                    ui.select([], label="Landmark", clearable=True, on_change=self.draw)
                    .props("dense outlined options-dense")
                    .classes("grow")
                )
                self.reset = ui.button(
                    "Reset", on_click=lambda: self.put(corrected.LANDMARK + self.landmark.value, None)
                ).props("flat dense no-caps")
                self.cleft = (
                    ui.select(list(_CLEFTS), label="Cleft").props("dense outlined options-dense").classes("w-36")
                )
                self.cleft.on_value_change(lambda event: self._entered(corrected.CLEFT, _CLEFTS.get(event.value)))
            with ui.expansion("Place the plane by hand").props("dense").classes("w-full border rounded"):
                self.sliders = []
                for label, reach in _SLIDERS.items():
                    with ui.row().classes("items-center w-full no-wrap"):
                        ui.label(label).classes("w-20 shrink-0")
                        slider = ui.slider(min=-reach, max=reach, step=0.1, value=0, on_change=self._preview_plane)
                        self.sliders.append(
                            slider.props(f'dense label selection-color=transparent aria-label="{label}"').on(
                                "change", self._place_plane
                            )
                        )
                ui.button("Back to the automatic plane", on_click=lambda: self.put(corrected.PLANE, None)).props(
                    "flat dense no-caps"
                )
        self.findings.build_measures()

    async def _key(self, event: KeyEventArguments) -> None:
        if not event.action.keydown:
            return
        if event.modifiers.ctrl or event.modifiers.meta:
            if event.key.name == "z":
                await self.undo()
        elif (event.key.arrow_left or event.key.arrow_right) and not await self._slider_has_focus():
            await self.go(1 if event.key.arrow_right else -1)
        elif event.key.escape:
            self.landmark.value = None

    @staticmethod
    async def _slider_has_focus() -> bool:
        return await ui.run_javascript("Boolean(document.activeElement.closest('.q-slider'))", timeout=10)

    async def go(self, steps: int) -> None:
        async with self.busy:
            self.place = min(max(self.place + steps, 0), len(self.order) - 1)
            self.whole, self.clicks, self.scan = None, [], None
            self.setting, self.landmark.value = True, None
            ui.navigate.history.replace(f"/scan/{self.order[self.place]}")
            await self._load()

    async def _load(self) -> None:
        with telling_errors():
            if not (entry := self.workspace.entries.get(self.order[self.place])):
                raise ScanError("This scan has been taken out of the folder.")
            self.scan = scan = await self.workspace.compute(OpenScan.of, self.workspace, entry)
            self.workspace.entries[entry.number] = scan.listed()
            if not (scan.result or self.whole):
                with suppress(ScanError):  # The scan's reason already says why it cannot be read.
                    self.whole, self.clicks = await self.workspace.compute(WholeScan.of, self.workspace, scan), []
            self._fill(scan)
        self.setting = False
        await self.draw()

    def _fill(self, scan: OpenScan) -> None:
        self.setting = True
        self.position.text = f"{self.place + 1} of {len(self.order)}"
        self.findings.show(scan.shown, scan.automatic, scan.values.get(corrected.DECISION))
        self.decision.value = scan.values.get(corrected.DECISION)
        self.undo_button.enabled, self.tools.visible = bool(scan.steps), bool(scan.result)
        self.report.props["href"], self.report.visible = f"/report/{scan.entry.number}/report.html", bool(scan.result)
        self.rescue.visible = bool(scan.result)
        if scan.result:
            self.landmark.set_options({name: f"{name} ({state})" for name, state in scan.result.states.items()})
            self.cleft.value = scan.result.cleft_side or scan.result.cleft_type
            for slider, value in zip(self.sliders, scan.plane_controls(), strict=True):
                slider.value = round(float(value), 1) + 0.0

    async def _change(self, save: Callable[[OpenScan], None]) -> None:
        """Saves first, and then shows what is saved: after a conflict, that is the other tab's work."""
        meant = self.scan and self.scan.entry.number
        async with self.busy:
            if self.scan and self.scan.entry.number == meant:
                with telling_errors():
                    save(self.scan)
                    self.workspace.changed()
                await self._load()

    async def put(self, key: str, value: Any) -> None:
        await self._change(lambda scan: scan.put(key, value))

    def _entered(self, key: str, value: Any) -> Any:
        """A control's value also changes when the page sets it."""
        return None if self.setting else self.put(key, value)

    async def undo(self) -> None:
        self.whole, self.clicks = None, []
        await self._change(lambda scan: scan.edit_log.undo(scan.steps) if scan.edit_log and scan.steps else None)

    def _preview_plane(self) -> None:
        if not self.setting and self.scan and self.scan.base and (picture := self.viewer.props.get("scene")):
            plane = self.scan.plane_from_controls(*(slider.value for slider in self.sliders))
            self.viewer.show(
                dict(picture) | {"plane": plane_numbers(plane.normal[0], float(plane.offset) * self.scan.base.width)}
            )

    async def _place_plane(self, event: GenericEventArguments) -> None:
        values = [event.args if slider is event.sender else slider.value for slider in self.sliders]
        if self.scan and self.scan.base:
            await self.put(
                corrected.PLANE, plane_numbers(*self.scan.base.plane_in_scan(self.scan.plane_from_controls(*values)))
            )

    async def _start_rescue(self) -> None:
        with telling_errors():
            self.whole = None if self.whole else await self.workspace.compute(WholeScan.of, self.workspace, self.scan)
            self.clicks = []
            await self.draw()

    async def _picked(self, event: GenericEventArguments) -> None:
        name, point = event.args["name"] or self.landmark.value, [float(each) for each in event.args["point"]]
        if not (self.scan and self.held and event.args["id"] == self.held[1]):
            return
        if whole := self.whole:
            self.clicks.append(point)
            if len(clicks := self.clicks) < len(_ANCHORS):
                await self.draw()
                return
            self.whole, self.clicks = None, []
            await self._change(lambda scan: scan.put(corrected.ANCHORS, whole.anchors(clicks)))
        elif self.scan.base and self.scan.result and name in self.scan.result.landmarks:
            self.setting, self.landmark.value = True, name if event.args["name"] is None else None
            self.setting = False
            await self.put(corrected.LANDMARK + name, self.scan.base.result.in_scan_frame(np.array(point)).tolist())

    def _hold(self, owner: object, mesh: Mesh) -> tuple[str, str, Mesh]:
        if not self.held or self.held[0] is not owner or not self.workspace.blobs.holds(self.held[2]):
            mesh = shown_mesh(mesh)
            self.held = owner, secrets.token_hex(4), self.workspace.blobs.mesh(mesh), mesh
        return self.held[1:]

    def _picture(self, scan: OpenScan, whole: WholeScan | None) -> Picture | None:
        if whole:
            key, address, _ = self._hold(whole, whole.mesh)
            points = [
                {"name": str(k + 1), "at": at, "state": "anchor", "labelled": True} for k, at in enumerate(self.clicks)
            ]
            return {
                "id": key,
                "mesh": address,
                "width": whole.radius,
                "centre": (0, 0, 0),
                "radius": 1.05,
                "points": points,
            }
        if not (scan.base and scan.result):
            return None
        base, result, show = scan.base, scan.result, {name: box.value for name, box in self.show.items()}
        key, address, mesh = self._hold(base, base.surfaces.face)
        picture = face_picture(key, address, base.surfaces)
        if show["Landmarks"]:
            picture["points"] = overlays.points_of(
                base, result, self.landmark.value, show["Uncertainty"], show["Names"]
            )
        if show["Plane"]:
            plane = base.midplane(result.plane)
            picture["plane"] = plane_numbers(plane.normal[0], float(plane.offset) * base.width)
        if show["Grid"]:
            picture["lines"] = overlays.grid_lines(base, result)
        if self.map.value != _NO_MAP and result.mm_per_unit:
            picture["colours"] = self.workspace.blobs.put(overlays.map_colours(base, result, mesh, self.map.value))
        return picture

    def _hint(self, scan: OpenScan) -> str:
        if self.whole:
            return f"{scan.problem.capitalize()} Turn the face toward you, and click {_ANCHORS[len(self.clicks)]}."
        if not scan.result:
            return scan.problem.capitalize() or "There is no surface to show."
        if self.landmark.value:
            return f"Click where {self.landmark.value} belongs. Esc lets go of it."
        return "Drag a landmark to move it. Its halo holds the true point 9 times in 10."

    async def draw(self) -> None:
        if self.setting:
            return
        if not (scan := self.scan):
            self.viewer.show(None)
            return
        picture = await self.workspace.compute(self._picture, scan, self.whole)
        if scan is self.scan:
            self.viewer.show(picture)
            self.hint.text, self.legend.visible = self._hint(scan), bool(picture and "colours" in picture)
            self.hint.classes(**{"add" if self.whole else "remove": "!text-base font-semibold !text-blue-800"})
            self.legend_top.text = "{:g} {} or more".format(*overlays.MAPS.get(self.map.value, (0, "")))
            self.reset.enabled = f"{corrected.LANDMARK}{self.landmark.value}" in scan.values
            self.rescue.text = "Back to the result" if self.whole else "Point out the face"
