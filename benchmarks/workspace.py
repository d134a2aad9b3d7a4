"""Times the workspace in headless Chromium on a cohort of 1,000, and the cohort page with 100,000 rows."""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from inputs import write_scans

from facenet3d import Pipeline
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.runner import analyze_cohort
from facenet3d.formats.documents import document_bytes
from facenet3d.report.pages import CohortPage

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browsing import centre_of, chromium, served

SCANS, ROWS, TARGET_OPEN_S, TARGET_CORRECTION_S = 1000, 100_000, 1.0, 0.3
# In the page: the seconds from the next release of key or button until the selected element changes.
STOPWATCH = """selector => { window.taken = new Promise(resolve => {
  let start;
  for (const kind of ["pointerup", "keydown"])
    addEventListener(kind, event => start = event.timeStamp, {capture: true, once: true});
  new MutationObserver(() => resolve((performance.now() - start) / 1000)).observe(
    document.querySelector(selector),
    selector == ".viewer" ? {attributeFilter: ["data-shown"]} : {characterData: true, childList: true, subtree: true});
})}"""


def copied_cohort(folder: Path) -> OutputFolder:
    """Eight results, copied under other names and digests."""
    analyze_cohort(Pipeline.load(device="cpu"), write_scans(folder, 50_000, 8), folder / "eight")
    out, names = OutputFolder(folder / "out"), [f"scan{number:04}" for number in range(SCANS)]
    for number, name in enumerate(names):
        place = shutil.copytree(
            folder / f"eight/scans/{number % 8:04}",
            out.folder_of(name),
            copy_function=lambda old, new: Path(new).hardlink_to(old),
        )
        record = json.loads((place / "result.json").read_bytes()) | {"scan": name, "sha256": f"{number:064x}"}
        record["quality"]["landmark_spread"] = 0.01 + number / 1e6
        (place / "result.json").unlink()
        (place / "result.json").write_bytes(document_bytes(record))
    (out.path / "facenet3d.json").write_bytes(document_bytes({"sources": dict.fromkeys(names, "")}))
    return out


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def show(what: str, seconds: list[float]) -> None:
    print(f"{what}: median {np.median(seconds):.2f} s, longest {max(seconds):.2f} s", flush=True)


def time_workspace(page, address: str) -> None:
    def watched(selector: str, action: Callable[[], object]) -> float:
        page.evaluate(STOPWATCH, selector)
        action()
        seconds = page.evaluate("window.taken")
        page.wait_for_timeout(700)
        return seconds

    def move_tip() -> None:
        x, y = centre_of(page.locator(".mark[data-name=prn]"))
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 9, y)
        page.wait_for_timeout(200)
        page.mouse.up()

    show("The list", [timed(lambda: (page.goto(address), page.wait_for_selector("td"))) for _ in range(3)])
    links = (address.split("?")[0] + f"scan/{number}" for number in range(500, 508))
    show(
        "A scan from the list",
        [timed(lambda link=link: (page.goto(link), page.wait_for_selector("[data-shown]"))) for link in links],
    )
    opening, correcting = [], []
    for _ in range(8):
        opening.append(watched(".viewer", lambda: page.keyboard.press("ArrowRight")))
        correcting.append(watched("[data-measure=dp_mm]", move_tip))
    show(f"The next scan (target: {TARGET_OPEN_S})", opening)
    show(f"A correction's measures (target: {TARGET_CORRECTION_S})", correcting)


def time_cohort_page(page, out: OutputFolder) -> None:
    records, report, rng = [out.record(name) for name in out.names()[:8]], CohortPage(), np.random.default_rng(0)
    rows = [
        report.counted(records[k % 8] | {"scan": f"scan{k:06}", "severity": 100 * rng.random()}) for k in range(ROWS)
    ]
    with (path := out.path / "large.html").open("w", encoding="utf-8") as file:
        file.writelines(report.chunks(rows, []))
    show(
        f"The cohort page of {ROWS:,} rows, {path.stat().st_size / 1e6:.0f} MB",
        [timed(lambda: page.goto(path.as_uri()))],
    )
    show("Sorting it", [timed(page.get_by_role("button", name=name).click) for name in ("Severity", "Scan", "PD")])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        out, page = copied_cohort(Path(folder)), browser.new_page(viewport={"width": 1300, "height": 820})
        start = time.perf_counter()
        with served(out.path) as address:
            show("The server's start", [time.perf_counter() - start])
            time_workspace(page, address)
        time_cohort_page(page, out)


if __name__ == "__main__":
    main()
