import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from facenet3d import Pipeline
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.simulation.export import demo_scans, raw_pose, write_cohort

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
