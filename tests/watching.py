"""Noticing any attempt of a command to reach another machine."""

import os
import subprocess
import sys

# Runs in every Python process, and notes each attempt to reach a network address. LOOPBACK allows this machine.
WATCHER = """
import os, sys

def watch(event, args):
    to_an_address = event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple)
    if to_an_address or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[1][0] if to_an_address else args[0]
        if os.environ.get("LOOPBACK") and host in ("127.0.0.1", "::1", "localhost"):
            return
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
            [sys.executable, *words], cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=240
        )

    def attempts(self):
        found = log.read_text().splitlines() if (log := self.folder / "attempts").exists() else []
        try:
            self.trap.accept()[0].close()
        except BlockingIOError:
            return found
        return [*found, "trap"]
