"""Time and peak memory by mesh size, cohort size, variant and interface. Each run is a process of its own."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

TARGETS = "--help in 0.3 s; a cold start in 5 s; two cores 1.7 times one; the thesis's system in 5 s a scan"
VARIANTS = """preset=thesis extraction=thesis landmarks=geometric landmarks=deformable midplane=mirror
midplane=alandmark midplane=learning midplane=learning2011 ranker=rankboost"""
THROUGH_PYTHON = """
import json, sys, time, facenet3d
pipeline = facenet3d.Pipeline.load(device="cpu", **dict(each.split("=") for each in sys.argv[2:]))
paths = sorted(__import__("pathlib").Path(sys.argv[1]).glob("*.obj"))
pipeline(paths[:1])
pipeline.clock.seconds.clear()
pipeline(paths)
print(json.dumps({stage: round(1000 * seconds / len(paths)) for stage, seconds in pipeline.clock.seconds.items()}))
"""


def run(*words: object, cores: int = 1) -> tuple[float, float, str]:
    """Seconds, the peak gigabytes of it and its children together, and what it printed."""
    me = psutil.Process()
    me.cpu_affinity((every := me.cpu_affinity())[-cores:])
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        [sys.executable, *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        me.cpu_affinity(every)
        while True:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
                if process.wait(0.1):
                    sys.exit(f"This failed: {words}")
                return time.perf_counter() - start, peak / 1e9, process.stdout.read().strip()


def command(scans: Path, *words: str, cores: int = 1, again: bool = False) -> str:
    out = scans.with_name(f"{scans.name}-out{cores}{''.join(words)}")
    seconds, gigabytes, _ = run("-m", "facenet3d", "analyze", scans, "--out", out, "device=cpu", *words, cores=cores)
    return f"{seconds:.1f} s, {gigabytes:.2f} GB" + (f"; again: {command(scans, *words, cores=cores)}" if again else "")


def through_python(scans: Path, *words: str) -> str:
    _, gigabytes, printed = run("-c", THROUGH_PYTHON, scans, *words)
    return f"{sum((stages := json.loads(printed)).values())} ms a scan, {gigabytes:.2f} GB; {stages}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vertices", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--scans", type=int, nargs="*", default=[1, 100, 1000], help="of 50,000 vertices")
    parser.add_argument("--variants", nargs="*", default=VARIANTS.split())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:

        def scans(vertices: int, count: int) -> Path:
            if not (folder := Path(temporary, f"{vertices}x{count}")).exists():
                folder.mkdir()
                run(Path(__file__).with_name("inputs.py"), folder, vertices, count)
            return folder

        print(f"Targets: {TARGETS}\n--help: {run('-m', 'facenet3d', '--help')[0]:.2f} s", flush=True)
        for vertices in options.vertices:
            megabytes = sum(path.stat().st_size for path in scans(vertices, 2).iterdir()) / 2e6
            print(f"{vertices:,} vertices, {megabytes:.1f} MB, in Python: {through_python(scans(vertices, 2))}")
            print(f"{vertices:,} vertices, the command on one scan: {command(scans(vertices, 1))}", flush=True)
        for variant in options.variants:
            print(f"{variant}, 50,000 vertices, in Python: {through_python(scans(50_000, 8), variant)}", flush=True)
        for count in options.scans:
            for cores in (1, 2) if count < 1000 else (2,):
                print(
                    f"{count:,} scans, {cores} cores: {command(scans(50_000, count), cores=cores, again=cores == 2)}",
                    flush=True,
                )
            if count == 100:
                taken = command(scans(50_000, count), "outputs=tables", cores=2)
                print(f"{count:,} scans, 2 cores, tables only: {taken}", flush=True)


if __name__ == "__main__":
    main()
