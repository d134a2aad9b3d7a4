"""Each example runs, and does what it says."""

import re
import runpy
import sys
from pathlib import Path

import pytest
import trimesh

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def numbers_of(tmp_path, monkeypatch, capsys):
    def run(name, *arguments, pattern=r"(-?[\d.]+) mm"):
        script = EXAMPLES / f"{name}.py"
        assert len(script.read_text().splitlines()) < 60
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [str(each) for each in (script, *arguments)])
        runpy.run_path(str(script), run_name="__main__")
        return [float(each) for each in re.findall(pattern, capsys.readouterr().out, re.MULTILINE)]

    return run


def test_a_plane_method(numbers_of, infant_folder):
    default, own = numbers_of("own_plane", infant_folder / "left_cleft.ply")
    assert own != default and own == pytest.approx(default, abs=1.5)


def test_a_network(numbers_of, tmp_path):
    (error_mm,) = numbers_of("own_network", "run")
    assert 5 < error_mm < 100 and (tmp_path / "run/curves.png").exists() and not (tmp_path / "run/wandb").exists()


def test_a_ranker(numbers_of, infant_folder):
    scans = (infant_folder / f"{name}.ply" for name in ("control", "right_cleft", "left_cleft"))
    mild, middle, worst = numbers_of("own_ranker", *scans, pattern=r"^ *(\d+) ")
    assert 0 <= mild < middle < worst <= 100


def test_gradient_descent_makes_a_face_symmetric(numbers_of, infant_folder, results, tmp_path):
    first, *_, last = numbers_of("symmetric_mesh", infant_folder / "left_cleft.ply", "even.ply")
    assert first == pytest.approx(results["left_cleft"].measures["pd_mm"], abs=0.06) and last < first / 3
    assert len(trimesh.load_mesh(tmp_path / "even.ply").faces) > 1000


def test_a_plain_loop_learns(numbers_of):
    first, _, last = numbers_of("plain_loop")
    assert last < 0.8 * first


def test_the_api_reference_is_what_the_docstrings_say():
    script = runpy.run_path(str(EXAMPLES.with_name("docs") / "make_api.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "run make api"
