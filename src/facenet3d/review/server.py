"""`facenet3d review`: the addresses, and the server on loopback."""

import secrets
import signal
import socket
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path

import torch
import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse, Response
from nicegui import app, ui

from facenet3d.cohort.folder import CORRECTED
from facenet3d.cohort.kept_models import pipeline_of
from facenet3d.cohort.pseudonyms import rater_in
from facenet3d.core.devices import keep_freed_memory
from facenet3d.core.errors import ScanError, UsageError
from facenet3d.report.pages import record_pages
from facenet3d.report.pictures import PICTURES
from facenet3d.review.cohort_page import cohort_page
from facenet3d.review.guard import HOST, Guard
from facenet3d.review.layout import ask_rater, frame
from facenet3d.review.ranking_page import RankingPage
from facenet3d.review.scan_page import ScanPage
from facenet3d.review.survey_page import SurveyPage, results_page, survey_raters
from facenet3d.review.workspace import Entry, Workspace

# Faces stay out of the browser's cache on disk.
_PRIVATE = {"Cache-Control": "no-store"}
_PATIENCE_S = 120


def _entry(workspace: Workspace, number: int) -> Entry:
    if number not in workspace.entries:
        raise HTTPException(404)
    return workspace.entries[number]


def _add_pages(workspace: Workspace) -> None:
    @ui.page("/", response_timeout=_PATIENCE_S)
    async def cohort() -> None:
        await workspace.catch_up()
        cohort_page(workspace)

    @ui.page("/scan/{number}", response_timeout=_PATIENCE_S)
    async def scan(number: int) -> None:
        await workspace.catch_up()
        await ScanPage(workspace, _entry(workspace, number).number).go(0)

    @ui.page("/ranking", response_timeout=_PATIENCE_S)
    async def ranking(rater: str = "") -> None:
        if rater:
            await workspace.catch_up()
            await RankingPage(
                workspace, rater_in(workspace.folder, rater, list(workspace.folder.rankings.values()))
            ).choose()
        else:
            frame("Ranking")
            ask_rater(
                "/ranking",
                list(workspace.folder.rankings.values()),
                "You put the scans in order of severity. That order can train a ranker.",
            )

    @ui.page("/survey", response_timeout=_PATIENCE_S)
    async def survey(rater: str = "") -> None:
        if rater:
            await workspace.catch_up()
            await SurveyPage(workspace, rater_in(workspace.folder, rater, survey_raters(workspace))).go(0)
        else:
            frame("Plane survey")
            ask_rater(
                "/survey",
                survey_raters(workspace),
                "You rank and rate five mid-facial planes for each scan, blind to their methods.",
            )

    @ui.page("/survey/results", response_timeout=_PATIENCE_S)
    async def results() -> None:
        await results_page(workspace)


def _add_files(workspace: Workspace) -> None:
    """No address holds a path: a scan is a number, and its files are a fixed few."""

    @app.get("/blob/{key}")
    def blob(key: str) -> Response:
        if (content := workspace.blobs.get(key)) is None:
            raise HTTPException(404)
        return Response(content, headers=_PRIVATE, media_type="application/octet-stream")

    @app.get("/portrait/{number}")
    async def picture(number: int) -> Response:
        try:
            return Response(
                await workspace.portrait(_entry(workspace, number)), headers=_PRIVATE, media_type="image/jpeg"
            )
        except ScanError as error:
            raise HTTPException(404, str(error)) from error

    @app.get("/report/{number}/{name}")
    async def report(number: int, name: str) -> Response:
        entry = _entry(workspace, number)
        if name == "report.html":
            try:
                pages = record_pages(await workspace.refreshed(entry))
            except UsageError as error:
                return Response(f"The report cannot be brought up to date: {error}.", 503, media_type="text/plain")
            return Response(pages.get(name, pages["index.html"]), headers=_PRIVATE, media_type="text/html")
        path = workspace.folder.folder_of(entry.name, *[CORRECTED] * bool(entry.corrections)) / name
        if name not in PICTURES or not path.is_file() or not workspace.folder.holds(path):
            raise HTTPException(404)
        return FileResponse(path, headers=_PRIVATE)


def serve(folder: Path, port: int, open_browser: bool, config_dir: Path | None) -> None:
    # One scan's operations are too small to share out, and the browser needs a core.
    torch.set_num_threads(1)
    keep_freed_memory()
    workspace = Workspace(folder, config_dir)
    if first := next((entry for entry in workspace.by_need() if entry.status != "failed"), None):
        pipeline_of(workspace.folder, workspace.folder.record(first.name))
        with suppress(ScanError):
            workspace.result(first)
    _add_pages(workspace)
    _add_files(workspace)
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"port {port} cannot be used: {error}") from error
    port, token, site = listener.getsockname()[1], secrets.token_urlsafe(24), FastAPI(openapi_url=None)
    ui.run_with(site, title="facenet3d", reconnect_timeout=30, gzip_middleware_factory=None, show_welcome_message=False)

    address = f"http://{HOST}:{port}/?token={token}"
    print(
        f"The workspace is at {address}\nIt answers only this machine. Ctrl-C ends it; all work is saved at once.",
        flush=True,
    )
    if open_browser:
        webbrowser.open(address)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if hasattr(signal, "SIGHUP"):  # The terminal is closed.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        config = uvicorn.Config(
            Guard(site, token, port), log_level="warning", proxy_headers=False, timeout_graceful_shutdown=1
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    finally:
        workspace.close()
