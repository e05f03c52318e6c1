"""Time whole jobs beside implicit and similaripy, on the same files and cores. Needs the `bench` extra.

    python benchmarks/run.py ML_1M_FOLDER [--only PART ...] [--sets NAME ...] [--work FOLDER]

Run it on an idle machine. A job takes turns with its peer: three times, or a short one up to seven.
"""

import argparse
import os
import shutil
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import median

import neighbours
from judging import NDCG, judge
from timing import HERE, RECDUCK, best, in_turns, process, ratings_csv, time_and_peak

THREADS = os.cpu_count()


class Bench:
    def __init__(self, ml_1m: Path, work: Path, sets: list[str]) -> None:
        self.work, self.sets, self.csv = work, sets, partial(ratings_csv, work=work, ml_1m=ml_1m)
        self.ours, self.theirs, self.db = work / "ours.csv", work / "theirs.csv", work / "default.duckdb"

    def peer(self, kind: str, source: Path) -> tuple[float, float]:
        return time_and_peak(sys.executable, HERE / "peers.py", kind, source, self.theirs, THREADS)

    def path(self, source: Path, *more: str) -> list[tuple[float, float]]:
        """The three commands that a user runs."""
        self.db.unlink(missing_ok=True)
        steps = [time_and_peak(*RECDUCK, "load", source, "--db", self.db, *more)]
        for command in (["fit"], ["recommend", "--all", "--output", self.ours]):
            steps.append(time_and_peak(*RECDUCK, *command, "--db", self.db, *more))
        said = zip(("load", "fit", "recommend --all"), steps, strict=True)
        print(f"  {source.name}: " + "; ".join(f"{name} {took:.1f} s, {peak:.2f} GB" for name, (took, peak) in said))
        return steps

    def compiling(self) -> None:
        command = [*RECDUCK, "evaluate", "--model", "auto", "--data", HERE.parent / "data" / "sample"]
        with tempfile.TemporaryDirectory() as empty:
            run = partial(process, *command, env={**os.environ, "NUMBA_CACHE_DIR": empty})
            print(f"The first fit: {best(run, 1) - best(run, 1):.1f} s more, to compile the kernel")

    def default(self) -> None:
        """The newest 1% of the dense set is a day: it is held out to judge the lists by, and then appended."""
        past, day = self.work / "past.csv", self.work / "day.csv"
        with self.csv("dense").open() as whole, past.open("w") as older, day.open("w") as newer:
            newer.write(header := whole.readline())
            older.write(header)
            older.writelines(whole.readlines(int(self.csv("dense").stat().st_size * 0.99)))
            shutil.copyfileobj(whole, newer)
        shares = []
        for _ in range(3):  # the ratio strays too far for one round to settle it
            steps, (theirs, peak) = self.path(past), self.peer("als", past)
            ours = sum(took for took, _ in steps)
            print(f"The default path: {ours:.1f} s; ALS {theirs:.1f} s, {peak:.2f} GB; {ours / theirs:.2f} of its time")
            took, _ = time_and_peak(*RECDUCK, "load", day, "--append", "--db", self.db)
            print(f"Appending the day: {took:.1f} s, {took / steps[0][0]:.2f} of the load")
            shares.append((ours / theirs, took / steps[0][0]))
        of_als, of_load = map(median, zip(*shares, strict=True))
        print(f"Medians: {of_als:.2f} of ALS's time; appending, {of_load:.2f} of the load")
        for who, lists in (("recduck", self.ours), ("ALS", self.theirs)):
            print(f"  nDCG@10 on the next day, {who}: {judge(NDCG, past, day, lists):.4f}")

    def knn(self) -> None:
        for name in self.sets:
            command = ["recommend", "--all", "--data", self.csv(name), "--model", "item-cf:k=80", "--output", self.ours]
            jobs = [partial(time_and_peak, *RECDUCK, *command), partial(self.peer, "knn", self.csv(name))]
            (ours, our_peak), (theirs, their_peak) = in_turns(jobs)
            print(
                f"item-cf, {name}: {ours:.1f} s, {our_peak:.2f} GB; implicit's kNN {theirs:.1f} s, {their_peak:.2f} GB;"
                f" {ours / theirs:.2f} of its time"
            )

    def neighbours(self) -> None:
        for name in self.sets:
            rows, columns = ("user_id", "item_id") if name == "ml-1m" else ("item_id", "user_id")
            matrix, answers, times = neighbours.read_matrix(str(self.csv(name)), rows, columns), {}, {}
            neighbours.by_recduck(matrix[:9], THREADS)  # loads the compiled kernel
            for who, run in neighbours.contestants(matrix, THREADS).items():
                times[who] = best(lambda: answers.update({who: run()}), 5, 3)  # noqa: B023
            neighbours.check_agreement(answers, matrix.shape[0])
            ours = times.pop("recduck")
            peers = "; ".join(f"{who} {took:.2f} s, {took / ours:.1f} times as long" for who, took in times.items())
            print(f"Top 80 {rows[:4]} neighbours, {name}: recduck {ours:.2f} s; {peers}")

    def growth(self) -> None:
        small, large = (
            sum(took for took, _ in self.path(self.csv(name), "--memory-limit", "8GB")) for name in ("10m", "100m")
        )
        print(f"100 million rows: {large:.0f} s, {large / small:.1f} times as long as 10 million")


def main() -> None:
    parts, sets = ["compiling", "knn", "default", "neighbours", "growth"], ["ml-1m", "dense", "sparse"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ml_1m", type=Path, help="the MovieLens 1M folder")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets, help="for knn and neighbours")
    parser.add_argument("--work", type=Path, default=HERE / "data", help="where to keep about 8 GB of files")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    process(*RECDUCK, "evaluate", "--data", HERE.parent / "data" / "sample")  # compiles the kernel
    bench = Bench(given.ml_1m, given.work, given.sets)
    for part in given.only:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
