"""`facenet3d review`, used in headless Chromium as a clinician would."""

import json
import re
import shlex
import shutil
import signal
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from browsing import CHROMIUM, centre_of, chromium, drag, served
from playwright.sync_api import expect
from shapes import RELEASED, analyze, cohort, rows

from facenet3d import Annotated
from facenet3d.cli import main
from facenet3d.cohort.folder import OutputFolder
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.models import bundle
from facenet3d.pipeline.corrections import Corrections, Remeasurer
from facenet3d.review.open_scan import OpenScan, WholeScan
from facenet3d.review.workspace import Workspace

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # Without a GPU, putting a page together through the emulated one takes most of the time.
    with chromium("--disable-gpu-compositing") as running:
        yield running


@pytest.fixture
def tabs(browser):
    """Opens tabs, and at the end checks that none had an error or asked anything of another machine."""
    context, problems = browser.new_context(viewport={"width": 1300, "height": 820}), []
    context.on("weberror", lambda error: problems.append(str(error.error)))
    context.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1:", "data:", "file:")) or problems.append(request.url),
    )

    def tab(address, path=""):
        page = context.new_page()
        page.goto(address.replace("/?", f"/{path}{'&' if '?' in path else '?'}") if path else address)
        return page

    yield tab
    context.close()
    assert problems == []


def opened(tabs, address, name):
    page = tabs(address)
    page.get_by_placeholder("Filter").fill(name)
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("cell", name=name, exact=True).click()
    page.wait_for_selector("[data-shown]")
    return page


def measure(page, name):
    return page.locator(f"[data-measure={name}]")


def move(page, landmark, pixels):
    x, y = centre_of(page.locator(f".mark[data-name={landmark}]"))
    drag(page, (x, y), (x + pixels, y))


def changing(page, name, action):
    """The measure's value once the action has changed it."""
    before = measure(page, name).inner_text()
    action()
    expect(measure(page, name)).not_to_have_text(before)
    page.wait_for_timeout(300)
    return float(measure(page, name).inner_text())


def test_corrections_show_at_once_and_outlast_a_kill_and_a_new_analysis(tabs, out, clinic):
    automatic = (out / "scans/control1/result.json").read_bytes()
    with served(out, end=signal.SIGKILL) as address:
        assert tabs(address).locator("tbody tr").first.inner_text().startswith("junk")
        page = opened(tabs, address, "control1")
        start = float(measure(page, "dp_mm").inner_text())
        moved = changing(page, "dp_mm", lambda: move(page, "prn", 16))
        assert 2 < moved - start < 5
        changing(page, "subnasale_deviation_mm", lambda: move(page, "sn", -14))
        changing(page, "subnasale_deviation_mm", lambda: page.keyboard.press("Control+z"))

        page.get_by_text("Place the plane by hand").click()
        page.wait_for_timeout(500)
        x, y = centre_of(page.get_by_role("slider").first)
        with_plane = changing(page, "dp_mm", lambda: page.mouse.click(x + 25, y))
        assert -3 < with_plane - moved < -1
        page.get_by_role("button", name="Accept").click()
        for layer in ("Grid", "No map", "Grid: radius difference"):
            page.get_by_text(layer, exact=True).click()
        expect(page.get_by_text("6 mm or more")).to_be_visible()
        page.keyboard.press("ArrowLeft")
        expect(page.locator(".heading")).not_to_have_text("control1")
        page.keyboard.press("ArrowRight")
        expect(page.locator(".heading")).to_have_text("control1")

    with served(out) as address:
        page = opened(tabs, address, "control1")
        expect(measure(page, "dp_mm")).to_have_text(f"{with_plane:z.1f}")
        report = tabs(address, page.get_by_role("link", name="Report").get_attribute("href")[1:])
        expect(report.get_by_text("corrected by hand: plane, prn")).to_be_visible()
        assert report.locator("img").first.evaluate("image => image.naturalWidth") == 400
        assert report.pdf(format="Letter").count(b"/Type /Page\n") == 1
    assert (out / "scans/control1/result.json").read_bytes() == automatic

    for rerun in ([], ["ranker=svr", "outputs=tables"]):
        assert analyze(clinic / "scans/control1.ply", *rerun, out=out) == 0
        row, states = (
            cohort(out)["control1"],
            {r["landmark"]: r["state"] for r in rows(out / "landmarks.csv") if r["scan"] == "control1"},
        )
        assert float(row["dp_mm"]) == pytest.approx(with_plane, abs=0.06) and row["severity"]
        assert (row["workspace_decision"], row["workspace_corrections"]) == ("accepted", "plane, prn")
        assert (states["prn"], states["sn"]) == ("corrected", "measured")


def test_two_tabs_do_not_overwrite_each_other(tabs, out):
    with served(out, end=signal.SIGHUP) as address:
        one, two = (opened(tabs, address, "control2") for _ in range(2))
        tip = changing(one, "dp_mm", lambda: move(one, "prn", 16))
        move(two, "prn", -16)
        expect(two.get_by_text("changed in another tab")).to_be_visible()
        expect(measure(two, "dp_mm")).to_have_text(f"{tip:.1f}")
        changing(one, "subnasale_deviation_mm", lambda: move(one, "sn", 14))
        changing(two, "dorsum_deviation_mm", lambda: move(two, "md", 14))
        one.get_by_role("button", name="Undo").click()
        expect(one.get_by_text("changed in another tab")).to_be_visible()
    assert cohort(out)["control2"]["workspace_corrections"] == "md, prn, sn"


def test_three_clicks_rescue_a_failed_scan(tabs, results, tmp_path, monkeypatch):
    face, at = results["left_cleft"].surfaces.face, results["left_cleft"].face_landmarks
    (scan := tmp_path / "lost.ply").write_bytes(ply_bytes(face.vertices, face.faces, ""))
    monkeypatch.setattr("facenet3d.stages.extraction.network.NO_FACE_SCORE", 99)
    out = tmp_path / "out"
    assert analyze(scan, out=out) == 1
    scan.unlink()
    centre = np.median(face.vertices, 0)
    radius = 1.05 * np.quantile(np.linalg.norm(face.vertices - centre, axis=1), 0.98)
    with served(out) as address:
        page = opened(tabs, address, "lost")
        canvas = page.locator("canvas")
        for name, hint in (("ex_r", "right eye"), ("ex_l", "left eye"), ("prn", "tip of the nose")):
            expect(page.get_by_text(hint)).to_be_visible()
            x, y = (at[name] - centre)[:2] * [1, -1] / radius * canvas.bounding_box()["height"] / 2 + centre_of(canvas)
            page.mouse.click(x + 4, y - 4)
        expect(page.locator(".status")).to_have_text("ok")
    row = cohort(out)["lost"]
    assert (row["status"], row["cleft_side"], row["workspace_corrections"]) == ("ok", "left", "face")
    assert float(row["dp_mm"]) == pytest.approx(results["left_cleft"].measures["dp_mm"], abs=0.2)


def test_a_rescue_from_the_scans_own_file_starts_afresh_and_can_be_undone(clinic, tmp_path):
    analyze(clinic / "scans/left1.ply", "outputs=tables", out=tmp_path)
    workspace = Workspace(tmp_path)

    def scan():
        return OpenScan.of(workspace, workspace.entries[0])

    first, whole = scan().result, WholeScan.of(workspace, scan())
    scan().put("landmark prn", (first.landmarks["prn"] + 200).tolist())
    scan().put("decision", "accepted")
    clicks = [(first.landmarks[name] - whole.centre) @ whole.axes.T for name in ("ex_r", "ex_l", "prn")]
    scan().put("anchors", whole.anchors(clicks))
    assert list(scan().values) == ["anchors"]
    assert scan().result.measures["dp_mm"] == pytest.approx(first.measures["dp_mm"], abs=0.2)
    scan().edit_log.undo(scan().steps)
    assert list(scan().values) == ["landmark prn", "decision"]


def test_a_correction_gives_no_measure_of_what_the_scan_lacks(pipeline, results):
    face, at = results["control"].surfaces.face, results["control"].face_landmarks
    upper = face.faces[(face.vertices[:, 1] > at["prn"][1] + 2)[face.faces].all(1)]
    (result,) = pipeline(
        [Annotated(scan_from_arrays(face.vertices, upper), anchors=[at["ex_r"], at["ex_l"], at["prn"]])]
    )
    corrected = Remeasurer(result, pipeline.stages)(Corrections({"en_r": result.landmarks["en_r"] + 1}))
    assert result.severity is None and corrected.severity is None
    assert [value is None for value in corrected.measures.values()] == [
        value is None for value in result.measures.values()
    ]


def test_the_planes_slider_is_in_about_millimetres_on_a_face_of_unknown_unit(results, tmp_path):
    face = results["control"].surfaces.face
    (tmp_path / "large.ply").write_bytes(ply_bytes(3 * face.vertices, face.faces, ""))
    analyze(tmp_path / "large.ply", out=tmp_path / "out")
    scan = OpenScan.of(workspace := Workspace(tmp_path / "out"), workspace.entries[0])
    moved = scan.base.plane_in_scan(scan.plane_from_controls(2, 0, 0))
    assert scan.result.mm_per_unit is None and moved.d - scan.result.plane.d == pytest.approx(3 * 2, rel=0.2)


def test_an_order_is_dragged_together_and_kept(tabs, out):
    number = {name: k for k, name in enumerate(sorted(cohort(out)))}

    def order(page):
        return [int(each.get_attribute("data-scan")) for each in page.locator(".ranked .tile").all()]

    def rank(page, name, count):
        (tile := page.locator(f"[data-scan='{number[name]}']")).scroll_into_view_if_needed()
        box = page.locator(".ranked").bounding_box()
        drag(page, centre_of(tile), (box["x"] + box["width"] - 20, box["y"] + box["height"] - 20))
        expect(page.get_by_text(f"{count} of 10 ranked")).to_be_visible()

    with served(out, end=signal.SIGKILL) as address:
        page = tabs(address, "ranking")
        page.get_by_label("Your name").fill("A <b>")
        page.get_by_role("button", name="Start").click()
        page.wait_for_selector("[data-shown]")
        stale = tabs(address, "ranking?rater=A%20%3Cb%3E")
        for count, name in enumerate(("right1", "control0", "left1"), 1):
            rank(page, name, count)
        page.get_by_role("button", name="More severe").click()
        expect(page.locator(".viewer .mirrored")).to_have_count(1)
        expect(page.locator(f".viewer[data-shown='{number['control0']}'] .mark.side")).to_have_count(2)

        # The faces turn together: R moves in the view that is not dragged.
        sides = page.locator(".viewer").first.locator(".mark[data-name=R]")
        before, (x, y) = centre_of(sides), centre_of(page.locator("canvas").last)
        drag(page, (x, y), (x + 25, y))
        assert centre_of(sides)[0] > before[0] + 8
        rank(stale, "both", 3)
        expect(stale.get_by_text("changed in another tab")).to_be_visible()
    with served(out) as address:
        page = tabs(address, "ranking")
        page.get_by_role("button", name="Go on as A <b>").click()
        expect(page.get_by_text("3 of 10 ranked")).to_be_visible()
        assert order(page) == [number[name] for name in ("right1", "left1", "control0")]


def test_two_raters_answer_the_blinded_survey_and_get_its_tables(tabs, clinic, tmp_path):
    analyze(clinic / "scans/left1.ply", clinic / "scans/control0.ply", out=(out := tmp_path / "out"))
    folder = OutputFolder(out)
    record = folder.record("left1")
    folder.edit_log("corrections", record["sha256"]).put(
        "plane", [*record["plane"]["normal"], record["plane"]["d"] + 1], None
    )

    def answer(page, scan):
        expect(page.get_by_text(f"scan {scan} of 2")).to_be_visible()
        assert not any(word in page.content() for word in ("alandmark", "learning", "robust"))
        for k, letter in enumerate("ABCDE", 1):
            cell = page.locator(f"[data-plane={letter}]")
            cell.get_by_role("button", name=str(k)).click()
            cell.get_by_role("combobox").click()
            page.get_by_role("option").nth(k).click()
            expect(page.get_by_role("option")).to_have_count(0)
        page.get_by_role("button", name="Save and next").click()

    with served(out, end=signal.SIGKILL) as address:
        page = tabs(address, "survey?rater=A")
        page.wait_for_selector("[data-shown]")
        page.get_by_role("button", name="Save and next").click()
        expect(page.get_by_text("Rank and rate every plane")).to_be_visible()
        answer(page, 1)
        expect(page.get_by_text("scan 2 of 2")).to_be_visible()
    with served(out) as address:
        for rater, scan in (("A", 2), ("B", 1)):
            answer(page := tabs(address, f"survey?rater={rater}"), scan)
            expect(page.get_by_text("scan 2 of 2" + ", saved" * (rater == "A"))).to_be_visible()
            page.close()
        expect(tabs(address, "survey/results").get_by_text("Friedman tests")).to_be_visible()
    answers = rows(out / "workspace/survey_tables/answers.csv")
    assert len(answers) == 15 and all(int(each["rating"]) == int(each["rank"]) + 1 for each in answers)
    assert len({tuple(a["method"] for a in answers[k : k + 5]) for k in (0, 5, 10)}) == 3
    assert {a["scan"] for a in answers if a["method"] == "direct"} == {"left1"}
    assert rows(out / "workspace/survey_tables/table_6_6.csv")[0]["Planes"] == "5"


def test_the_server_needs_its_token_serves_only_its_folder_and_reaches_nobody(out, watched):
    (secret := out.parent / "secret.jpg").write_text("secret")
    (link := out / "scans/both/plane.jpg").unlink()
    link.symlink_to(secret)
    with served(out, watched.environment | {"LOOPBACK": "1"}) as address:
        parts = urlsplit(address)

        def get(path, **headers):
            (connection := HTTPConnection(parts.netloc)).request("GET", path, headers=headers)
            return connection.getresponse()

        cookie = get(f"/?{parts.query}").headers["set-cookie"].split(";")[0]
        assert get("/", Cookie=cookie).status == get("/report/0/crop.jpg", Cookie=cookie).status == 200
        for path in ("/", "/?token=wrong", "/report/0/crop.jpg", "/_nicegui_ws/socket.io/?EIO=4&transport=polling"):
            assert get(path).status == 403
        assert (
            get("/", Cookie=cookie, Host="other.example").status
            == get("/", Cookie=cookie, Origin="http://localhost:1").status
            == 403
        )
        for path in ("/report/0/plane.jpg", "/report/0/..%2F..%2F..%2Fsecret.jpg", "/report/0/result.json", "/scan/99"):
            assert get(path, Cookie=cookie).status == 404
        # It holds the port on one address alone, or this would be refused.
        socket.create_server(("127.0.0.2", parts.port)).close()
    assert watched.attempts() == []


def test_a_result_of_release_0_1_opens_and_takes_a_correction(tabs, infant_folder, tmp_path):
    analyze(infant_folder / "left_cleft.ply", out=tmp_path / "new")
    out = shutil.copytree(RELEASED, tmp_path / "out")
    for name in ("face.ply", "registered.ply"):
        shutil.copy(tmp_path / "new/scans/left_cleft" / name, out / "scans/left_cleft")
    with served(out) as address:
        page = opened(tabs, address, "left_cleft")
        expect(measure(page, "severity")).to_have_text(f"{float(cohort(RELEASED)['left_cleft']['severity']):.0f}")
        changing(page, "dp_mm", lambda: move(page, "prn", -16))
    row = cohort(out)["left_cleft"]
    assert 89 < float(row["severity"]) < 97 and row["model_version"] == "363881bae95f"
    assert row["reason"] == cohort(RELEASED)["left_cleft"]["reason"]
    assert json.loads((out / "corrected/left_cleft/result.json").read_text())["manifest"]["subject"] == "007"


def test_the_cohort_page_sorts_and_filters_from_disk(tabs, clinic):
    page = tabs((clinic / "out/index.html").as_uri())
    page.get_by_role("button", name="Severity").click()
    names = page.locator("tbody td:first-child").all_inner_texts()
    assert names[0] in ("both", "left1") and names[-1] == "junk"
    page.get_by_label("Filter").fill("unilateral right")
    expect(page.get_by_text("1 to 2 of 2")).to_be_visible()
    page.get_by_role("link", name="right1", exact=True).click()
    expect(page.get_by_role("heading", name="right1")).to_be_visible()


def test_a_running_workspace_follows_an_analysis_and_both_filters_find_whole_words(
    tabs, out, clinic, infant_folder, tmp_path
):
    (manifest := tmp_path / "m.csv").write_text("scan,sex\nleft1,female\nright1,male\nright_cleft,female\n")
    with served(out) as address:
        listed = tabs(address)
        expect(listed.get_by_text("11 scans")).to_be_visible()
        analyze(clinic / "scans", infant_folder / "right_cleft.ply", "--manifest", manifest, out=out)
        expect(listed.get_by_text("12 scans")).to_be_visible()
        analyze(clinic / "scans/left1.ply", "ranker=linear", out=out)
        expect(listed.get_by_text("of different models")).to_be_visible()
        expect(listed.locator("tbody tr", has_text="left1")).to_contain_text(
            f"{float(cohort(out)['left1']['severity']):.0f}"
        )
        for page in (listed, tabs((out / "index.html").as_uri())):
            for words, names in (
                ("Left", {"left1", "left2"}),
                ("male", {"right1"}),
                ("female (", set()),
                ("right fem", {"right_cleft"}),
            ):
                page.get_by_placeholder("Filter").fill(words)
                expect(cells := page.locator("tbody td:first-child")).to_have_count(len(names))
                assert set(cells.all_inner_texts()) == names


def test_the_first_cohort_page_with_two_raters(tabs, tmp_path, monkeypatch, capsys):
    """Its commands as they are printed, but with fewer scans."""
    manual = (Path(__file__).parents[1] / "docs/first-cohort.md").read_text(encoding="utf-8")
    commands = [
        shlex.split(line.replace("scans=24", "scans=8"))[1:]
        for line in manual.splitlines()
        if line.startswith("facenet3d ")
    ]
    simulate, first_analysis, review, train, second_analysis = commands
    raters = ["Zo\u00eb O'Brien", "Garc\u00eda, Jos\u00e9"]
    monkeypatch.chdir(tmp_path)
    assert main(simulate) == main(first_analysis) == 0 and review == ["review", "results"]
    out = tmp_path / "results"
    save = (out / "cohort.csv").read_text(encoding="utf-8").splitlines()
    (out / "cohort.csv").write_text(
        "\n".join([save[0] + ",Notes", *(f"{line},seen" for line in save[1:])]), encoding="utf-8"
    )

    with served(out) as address:
        page = opened(tabs, address, "seed0_00001")
        changing(page, "dp_mm", lambda: move(page, "prn", 8))
        page.get_by_role("button", name="Accept").click()
        expect(page.locator(".status")).to_have_text("accepted")
        for rater, button in zip(raters, ("More severe", "Less severe"), strict=True):
            page = tabs(address, "ranking")
            page.get_by_label("Your name").fill(rater)
            page.get_by_role("button", name="Start").click()
            for count in range(1, 9):
                (tile := page.locator(".waiting .tile").first).click()
                expect(tile).to_have_class(re.compile("current"))
                page.get_by_role("button", name=button).click()
                expect(page.get_by_text(f"{rater}: {count} of 8 ranked")).to_be_visible()
            page.close()

    assert main(train) == 2
    choices = shlex.split(capsys.readouterr().err.splitlines()[-1])
    assert {f"rater={rater}" for rater in raters} <= set(choices)
    for rater in raters:
        assert main([*train, f"rater={rater}"]) == 0
        assert bundle.load_metadata(Path("my_ranker/model")).severity_source == f"{rater}'s ranking of 8 scans"
    assert main(second_analysis) == main(first_analysis) == 0 and "8 unchanged" in capsys.readouterr().out
    assert {(row["severity_source"], row["Notes"]) for row in cohort(out).values()} == {
        (f"{raters[1]}'s ranking of 8 scans", "seen")
    }
    assert [cohort(out)["seed0_00001"][f"workspace_{c}"] for c in ("decision", "corrections")] == ["accepted", "prn"]
