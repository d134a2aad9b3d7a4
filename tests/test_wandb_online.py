"""With `wandb=online`, against a stand-in for its server on loopback that keeps every byte it is sent."""

import gzip
import json
import shutil
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

PROJECT = {"id": "p", "name": "facenet3d", "entity": {"id": "e", "name": "team"}}


class StandIn(BaseHTTPRequestHandler):
    def answer(self, query, variables):
        upload = f"http://127.0.0.1:{self.server.server_port}/upload"
        if "upsertBucket" in query:
            bucket = {
                "id": "r",
                "name": variables.get("name") or "r",
                "displayName": "r",
                "config": "{}",
                "project": PROJECT,
            }
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if "createRunFiles" in query:
            return {
                "createRunFiles": {
                    "runID": "r",
                    "uploadHeaders": [],
                    "files": [{"name": n, "uploadUrl": upload} for n in variables["files"]],
                }
            }
        if "createArtifactManifest" in query:
            return {
                "createArtifactManifest": {
                    "artifactManifest": {"id": "m", "file": {"id": "f", "uploadUrl": upload, "uploadHeaders": []}}
                }
            }
        if "createArtifactFiles" in query:
            files = [
                {"node": {"uploadUrl": upload, "uploadHeaders": [], "artifact": {"id": "a"}}}
                for _ in variables["input"]["artifactFiles"]
            ]
            return {"createArtifactFiles": {"files": {"edges": files}}}
        if "createArtifact" in query:
            return {
                "createArtifact": {
                    "artifact": {"id": "a", "state": "PENDING", "artifactSequence": {"latestArtifact": None}}
                }
            }
        return {
            "viewer": {"id": "u", "entity": "team", "username": "user", "flags": "{}", "teams": {"edges": []}},
            "project": None,
        }

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.received.append(f"{self.path}{self.headers}".encode() + body)
        asked = json.loads(body) if self.path == "/graphql" else {"query": ""}
        reply = json.dumps({"data": self.answer(asked["query"], asked.get("variables") or {})}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_PUT = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def received(watched):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        watched.environment |= {
            "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "NO_PROXY": "127.0.0.1",
            "LOOPBACK": "1",
        }
        watched.environment |= {f"WANDB_{kind}_DIR": str(watched.folder) for kind in ("DATA", "CACHE", "CONFIG")}
        yield server.received
        server.shutdown()


def test_nothing_that_is_sent_names_a_scan_a_path_or_the_machine(watched, received, clinic):
    (folder := watched.folder / "ward_nine").mkdir()
    for number in range(4):
        for ending in (".ply", ".landmarks.csv"):
            shutil.copy(clinic / f"scans/control{number}{ending}", folder / f"baby_smith{number}{ending}")
    short = "finetune.data.scans=2 finetune.data.validation_scans=1"
    short += " finetune.schedule.epochs=1 finetune.schedule.steps_per_epoch=1"
    for words in (f"train experiment=finetune {short}", "evaluate experiment=table_9_1 preset=default"):
        done = watched.run("-m", "facenet3d", *words.split(), f"folder={folder}", "out=ward_nine_out", "wandb=online")
        assert done.returncode == 0, done.stderr
    sent = b"".join(received)
    assert b"validation/close_up_error_mm" in sent and b"Face detected" in sent
    # The one picture is of the simulated validation scan.
    assert sent.count(b"\x89PNG") == 1 and b"JFIF" not in sent and watched.attempts() == []
    secrets = [
        "ward_nine",
        "baby_smith",
        watched.folder.name,
        sys.prefix,
        *[host for host in [socket.gethostname()] if len(host) > 5],
    ]
    assert [secret for secret in secrets if secret.encode() in sent] == []
