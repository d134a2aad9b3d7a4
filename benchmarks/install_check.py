"""Installs the committed project as a wheel and from git, and uses it from another folder with no compiler.

`python benchmarks/install_check.py SCAN PYTHON...` makes a new environment with each interpreter.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CALLS = (
    "analyze {scan} --out {out}",
    "analyze {scan} --out {out} preset=thesis",
    "evaluate experiment=smoke scans=2 out={out}",
    "train experiment=smoke out={out}",
)


def check(python: str, scan: Path, folder: Path) -> None:
    environment = os.environ | {"CC": "false", "CXX": "false", "PYTHONPATH": ""}

    def run(*words: object) -> str:
        done = subprocess.run(list(map(str, words)), cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{words} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    run(python, "-m", "venv", "environment")
    scripts, from_git = folder / "environment" / ("Scripts" if os.name == "nt" else "bin"), f"git+{ROOT.as_uri()}"
    run(scripts / "pip", "wheel", "--no-deps", from_git)
    for source in (f"{next(folder.glob('*.whl'))}[train]", from_git):
        run(scripts / "pip", "uninstall", "--yes", "facenet3d")
        run(scripts / "pip", "install", "--no-compile", source)
        for call in CALLS:
            with tempfile.TemporaryDirectory() as out:
                run(scripts / "facenet3d", *(word.format(scan=scan, out=out) for word in call.split()))
        version, origin = run(scripts / "python", "--version").strip(), "git" if source == from_git else "a wheel"
        print(f"{version}, from {origin}: every call worked", flush=True)


if __name__ == "__main__":
    for interpreter in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as temporary:
            check(interpreter, Path(sys.argv[1]).resolve(), Path(temporary))
