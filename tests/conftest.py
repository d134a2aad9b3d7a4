import os
import shutil
import socket
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings
from watching import Watched

from facenet3d import Pipeline
from facenet3d.cli import main
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.simulation.clefts import Cleft
from facenet3d.simulation.export import demo_scans, raw_pose, write_cohort
from facenet3d.simulation.scans import simulate_scan
from facenet3d.simulation.subjects import Subject, generator

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def pipeline():
    return Pipeline.load(device="cpu")


@pytest.fixture(scope="session")
def infants():
    """The demo's simulated infants by name, as (scan, truth)."""
    posed = {name: raw_pose(scan) for name, scan in demo_scans()}
    return {name: (scan_from_arrays(mesh.vertices, mesh.faces), truth) for name, (mesh, truth) in posed.items()}


@pytest.fixture(scope="session")
def results(pipeline, infants):
    return dict(zip(infants, pipeline(scan for scan, _ in infants.values()), strict=True))


@pytest.fixture(scope="session")
def infant_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("infants")
    write_cohort(folder, demo_scans())
    return folder


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("FACENET3D_REAL_DATA")):
        pytest.skip("FACENET3D_REAL_DATA does not name the folder of real scans")
    return Path(folder)


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    """A folder with `scans`, ten simulated infants that are labelled, and a junk file; and `out`."""
    root = tmp_path_factory.mktemp("clinic")
    clefts = {f"control{k}": Cleft() for k in range(5)}
    clefts |= {
        "left1": Cleft(left=0.9),
        "left2": Cleft(left=0.5),
        "right1": Cleft(right=0.7),
        "right2": Cleft(right=0.3),
        "both": Cleft(0.7, 0.8),
    }
    scans = [
        (name, simulate_scan(generator("user", 7, k), Subject(0.3, cleft)))
        for k, (name, cleft) in enumerate(clefts.items())
    ]
    write_cohort(root / "scans", scans)
    (root / "scans/junk.obj").write_text("junk")
    groups = "".join(f"{name},{'control' if 'control' in name else 'cleft'},s{name}\n" for name in clefts)
    (root / "groups.csv").write_text("scan,group,subject\n" + groups)
    assert (
        main(
            [
                "analyze",
                str(root / "scans"),
                "--out",
                str(root / "out"),
                "--manifest",
                str(root / "groups.csv"),
                "executor.workers=1",
            ]
        )
        == 1
    )
    return root


@pytest.fixture
def out(clinic, tmp_path):
    """A copy of the clinic's results to work on."""
    return shutil.copytree(clinic / "out", tmp_path / "out")


@pytest.fixture
def watched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        trap.setblocking(False)
        yield Watched(tmp_path, trap)
