"""By default no command connects to anything, and a wandb run holds nothing of the user's machine."""

import socket
import sys
from pathlib import Path

from shapes import cohort, everything_in

from facenet3d import Pipeline

ROOT = Path(__file__).parents[1]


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


def test_the_commands_on_results_and_the_thesiss_system_stay_offline(watched, out):
    (watched.folder / "pairs.csv").write_text("subject,before,after\na,left1,control0\n")
    for words in (
        ["compare", out, "--pairs", "pairs.csv", "--out", "compared"],
        ["morphometrics", out, "--out", "shapes"],
        ["landmarks", out, "--to", "tps", "--out", "tps"],
        ["analyze", out / "scans/left1/face.ply", "--out", "thesis", "preset=thesis"],
        ["evaluate", "experiment=figure_8_8", "scans=1", "preset=default"],
        ["train", "experiment=ranking", f"results={out}", "manifest=ranks.csv", "ranker=svr"],
    ):
        (watched.folder / "ranks.csv").write_text(
            "scan,rank\n" + "".join(f"{n},{k}\n" for k, n in enumerate(cohort(out), 1))
        )
        assert (done := watched.run("-m", "facenet3d", *words)).returncode == 0, done.stderr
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
    assert b"validation/close_up_error_mm" in sent and b"train_loss/landmark_position" in sent
    secrets = ["patient_smith", watched.folder.name, str(ROOT), sys.prefix, "train.py"]
    secrets += [host] if len(host := socket.gethostname()) > 5 else []  # A short name occurs by chance.
    assert [secret for secret in secrets if secret.encode() in sent] == []
    written = everything_in(watched.folder / "patient_smith")
    assert b"learning_rate" in written and [secret for secret in secrets if secret.encode() in written] == []
