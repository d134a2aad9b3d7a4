"""By default no command connects to anything, and a wandb run holds nothing of the user's machine."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from facenet3d import Pipeline

ROOT = Path(__file__).parents[1]
# Runs in every Python process, and notes each attempt to reach a network address.
WATCHER = """
import os, sys

def watch(event, args):
    to_an_address = event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple)
    if to_an_address or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        with open(os.environ["ATTEMPTS"], "a") as log:
            print(event, args, file=log)
        raise OSError("the test forbids this")

sys.addaudithook(watch)
"""


class Watched:
    """Python is watched from inside. wandb's own program is not Python, so its server and proxy are a local trap."""

    def __init__(self, folder, trap):
        self.folder, self.trap = folder, trap
        (folder / "sitecustomize.py").write_text(WATCHER)
        address = f"http://127.0.0.1:{trap.getsockname()[1]}"
        self.environment = {
            key: value for key, value in os.environ.items() if not key.upper().startswith(("WANDB", "NO_PROXY"))
        }
        self.environment |= dict.fromkeys(
            ("WANDB_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), address
        )
        self.environment |= {"PYTHONPATH": str(folder), "ATTEMPTS": str(folder / "attempts"), "WANDB_API_KEY": "0" * 40}

    def run(self, *words):
        return subprocess.run(
            [sys.executable, *words], cwd=self.folder, env=self.environment, capture_output=True, text=True
        )

    def attempts(self):
        found = log.read_text().splitlines() if (log := self.folder / "attempts").exists() else []
        try:
            self.trap.accept()[0].close()
        except BlockingIOError:
            return found
        return [*found, "trap"]


@pytest.fixture
def watched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        trap.setblocking(False)
        yield Watched(tmp_path, trap)


def test_both_watchers_notice_a_connection(watched):
    watched.run("-c", f"import socket; socket.socket().connect({watched.trap.getsockname()})")
    socket.create_connection(watched.trap.getsockname()).close()
    assert [each.split()[0] for each in watched.attempts()] == ["socket.connect", "trap"]


def test_analysis_simulation_and_evaluation_stay_offline(watched):
    for words in (
        ["-m", "facenet3d", "simulate", "--out", "scans", "scans=1"],
        ["-m", "facenet3d", "analyze", "scans", "--out", "out"],
        ["-m", "facenet3d", "demo"],
        [ROOT / "evaluate.py", "experiment=smoke", "scans=1"],
    ):
        assert (done := watched.run(*words)).returncode == 0, done.stderr
    assert watched.attempts() == []


def test_training_stays_offline_and_its_wandb_runs_name_nothing(watched, infants):
    done = watched.run(ROOT / "train.py", "experiment=smoke", "out=patient_smith", "cache=patient_smith/cache")
    assert done.returncode == 0, done.stderr
    assert watched.attempts() == []
    assert Pipeline.load(model=watched.folder / "patient_smith/model")([infants["control"][0]])[0].status == "ok"

    runs = list(watched.folder.glob("patient_smith/wandb/offline-run-*"))
    assert len(runs) == 3 and all(list(run.glob("files/media/images/*.png")) for run in runs)
    # `wandb sync` sends the .wandb file and everything under files/.
    sent = b"".join(
        path.read_bytes() for run in runs for path in [*run.glob("*.wandb"), *run.glob("files/**/*")] if path.is_file()
    )
    assert b"validation/view_3_mm" in sent and b"loss/position" in sent
    secrets = ["patient_smith", watched.folder.name, str(ROOT), sys.prefix, "train.py"]
    secrets += [host] if len(host := socket.gethostname()) > 5 else []  # A short name occurs by chance.
    assert [secret for secret in secrets if secret.encode() in sent] == []
