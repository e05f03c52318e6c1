"""What the benchmarks share: timers for calls and for whole processes, and the files that they read."""

import compileall
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import synthetic

import recduck

HERE = Path(__file__).parent
RECDUCK = [sys.executable, str(HERE.parent / "cli.py")]
# A child's peak memory counts its parent's at the fork, so each is started from a small process that reports it.
_PEAK = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
_PEAK += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"

compileall.compile_dir(Path(recduck.__file__).parent, quiet=1)  # as pip does for any install that is not editable
sys.stdout.reconfigure(line_buffering=True)


def timed(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def best(work: Callable[[], object], most: int = 9, seconds: float = 6) -> float:
    times: list[float] = []
    while len(times) < most and sum(times) < seconds:
        times.append(timed(work))
    return min(times)


def process(*command: object, **options: object) -> str:
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def time_and_peak(*command: object) -> tuple[float, float]:
    """In seconds and gigabytes."""
    start = time.perf_counter()
    peak = int(process(sys.executable, "-c", _PEAK, *command))
    return time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def in_turns(jobs: list[Callable[[], tuple[float, float]]], seconds: float = 30) -> list[tuple[float, float]]:
    """Each job's median time and highest peak, over 3 rounds, or as many up to 7 as start within so many seconds."""
    rounds = [[job() for job in jobs] for _ in range(3)]
    while len(rounds) < 7 and sum(took for each in rounds for took, _ in each) < seconds:
        rounds.append([job() for job in jobs])
    return [(median(took for took, _ in runs), max(peak for _, peak in runs)) for runs in zip(*rounds, strict=True)]


def ratings_csv(name: str, work: Path, ml_1m: Path) -> Path:
    """MovieLens 1M, or a synthetic set. It is written once."""
    path = work / f"{name}.csv"
    if not path.exists() and name == "ml-1m":
        path.write_text("user_id,item_id,rating,timestamp\n" + (ml_1m / "ratings.dat").read_text().replace("::", ","))
    elif not path.exists():
        synthetic.write(name, path)
    return path
