"""The workspace's server and a headless Chromium, for tests and benchmarks."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = """--use-angle=swiftshader --enable-unsafe-swiftshader --disable-quic --no-first-run --disable-sync
--disable-background-networking --disable-component-update"""


@contextmanager
def chromium(*flags):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*FLAGS.split(), *flags])
        yield browser
        browser.close()


@contextmanager
def served(folder, environment=None, end=signal.SIGTERM):
    """The address with its token. The signal `end` ends the server."""
    command = [sys.executable, "-m", "facenet3d", "review", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.send_signal(end)


def centre_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag(page, start, end):
    page.bring_to_front()  # A tab behind another takes a second for each movement.
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=6)
    page.wait_for_timeout(250)  # A list makes room before it takes the drop.
    page.mouse.move(end[0] + 0.01, end[1])
    page.mouse.up()
