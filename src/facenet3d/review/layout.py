"""What every page shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from urllib.parse import quote

from nicegui import ui

from facenet3d.core.errors import ScanError, UsageError
from facenet3d.core.result import NOTICE

_PAGES = {"Review": "/", "Ranking": "/ranking", "Plane survey": "/survey", "Survey results": "/survey/results"}
_STYLE = files("facenet3d.review").joinpath("style.css").read_text(encoding="utf-8")
_LONGEST_NAME = 60


def frame(current: str) -> None:
    ui.add_css(_STYLE)
    ui.colors(primary="#0b5cad")
    ui.page_title(f"{current} · facenet3d")
    with ui.header().classes("items-center py-0 h-[52px] gap-6 bg-slate-800"):
        ui.label("facenet3d").classes("text-lg font-semibold")
        for title, address in _PAGES.items():
            ui.link(title, address).classes(
                "text-white " + ("font-semibold underline-offset-8" if title == current else "no-underline opacity-80")
            )
    with ui.footer().classes("py-0 h-[30px] items-center bg-amber-100 text-slate-800"):
        ui.label(NOTICE)


def status_badge(status: str) -> ui.label:
    return ui.label(status).classes(f"status {status}")


@contextmanager
def telling_errors() -> Iterator[None]:
    try:
        yield
    except (UsageError, ScanError, OSError) as error:
        words = (
            f"That was not done, since the folder cannot be used: {error.strerror}"
            if isinstance(error, OSError)
            else str(error)
        )
        ui.notify(words, type="warning", multi_line=True, timeout=8000)


def ask_rater(address: str, known: list[str], purpose: str) -> None:
    """Each rater's work is kept under their name."""

    def start(name: str) -> None:
        if name.strip():
            ui.navigate.to(f"{address}?rater={quote(name.strip()[:_LONGEST_NAME], safe='')}")

    with ui.column().classes("panel mx-auto mt-16 w-[30rem] p-6"):
        ui.label("Who is rating?").classes("heading")
        ui.label(purpose)
        with ui.row().classes("items-center w-full"):
            name = ui.input("Your name or initials").props("autofocus").classes("grow")
            name.on("keydown.enter", lambda: start(name.value))
            ui.button("Start", on_click=lambda: start(name.value)).props("no-caps")
        with ui.row():
            for rater in known:
                ui.button(f"Go on as {rater}", on_click=lambda rater=rater: start(rater)).props("outline no-caps")
