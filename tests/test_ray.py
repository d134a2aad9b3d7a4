"""`executor=ray` on a real local Ray."""

import psutil
import pytest
from shapes import assert_same_landmarks, cohort, started, wait_for_results

pytest.importorskip("ray")
JOINING = """
import subprocess, sys
from facenet3d.cohort.on_ray import ray_instance
with ray_instance(None, 1) as cluster:
    address = "executor.address=" + cluster.address_info["gcs_address"]
    command = [sys.executable, "-m", "facenet3d", "analyze", *sys.argv[1:], "executor=ray", address]
    sys.exit(subprocess.run(command).returncode)
"""


def test_two_workers_of_which_one_is_killed_give_the_local_results_and_reach_nobody(clinic, tmp_path, watched):
    out, environment = tmp_path / "out", watched.environment | {"LOOPBACK": "1"}
    with started(clinic / "scans", "executor=ray", "executor.workers=2", out=out, environment=environment) as run:
        wait_for_results(run, out, 1)
        family = psutil.Process(run.pid).children(recursive=True)
        workers = [each for each in family if "ray::MapWorker" in " ".join(each.cmdline())]
        listening = {
            c.laddr.ip.removeprefix("::ffff:")
            for each in family
            for c in each.net_connections()
            if c.status == "LISTEN"
        }
        assert len(workers) == 2 and listening == {"127.0.0.1"}
        workers[0].kill()
        assert run.wait() == 1, run.stdout.read()
    assert {name for name, row in cohort(out).items() if row["status"] == "failed"} == {"junk"}
    assert_same_landmarks(out, clinic / "out")
    assert watched.attempts() == []


def test_it_joins_a_cluster_by_its_address(clinic, watched):
    watched.environment["LOOPBACK"] = "1"
    done = watched.run("-c", JOINING, clinic / "scans/left1.ply", "--out", "out")
    assert done.returncode == 0, done.stderr
    assert cohort(watched.folder / "out")["left1"]["cleft_side"] == "left" and watched.attempts() == []
