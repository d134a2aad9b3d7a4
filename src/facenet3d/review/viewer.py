"""The 3D view, and the scenes that it is given."""

from typing import Any

import numpy as np
from nicegui import ui
from nicegui.elements.scene import Scene  # noqa: F401  Importing it publishes three.js as `nicegui-scene`.

from facenet3d.core.result import Surfaces

Picture = dict[str, Any]


class Viewer(ui.element, component="viewer.js"):
    """Viewers of one group turn together. It emits `chosen` for a landmark, and `picked` for a point of the surface."""

    def __init__(self, group: str = "") -> None:
        super().__init__()
        self._props["group"] = group

    def show(self, picture: Picture | None) -> None:
        self._props["scene"] = picture
        self.update()

    def view_buttons(self, *views: str) -> None:
        with ui.button_group().props("outline"):
            for view in views:
                ui.button(view, on_click=lambda view=view: self.run_method("look", view)).props(
                    "outline dense no-caps"
                ).classes("px-3 capitalize")


def face_picture(key: str, mesh: str, surfaces: Surfaces, close: bool = False) -> Picture:
    """`key` comes back with every click, so that none is taken for another scan's."""
    centre, radius = ((0, -0.15, 0), 0.62) if close else ((0, -0.12, -0.15), 1.0)  # in face widths
    return {
        "id": key,
        "mesh": mesh,
        "width": surfaces.face_width,
        "centre": centre,
        "radius": radius,
        "sides": 1.15 * radius * surfaces.face_width,
    }


def plane_numbers(normal: Any, offset: float) -> list[float]:
    return [*np.asarray(normal, float).tolist(), float(offset)]
