"""Each hot stage beside its fastest peer, on one core, in one run.

popengine goes through its public functions, with reading and writing. A peer gets its input in memory, in the
order and precision that suit it best, and keeps its output there. The two take turns, the best time of each
counts, and their answers must agree.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import dask
from threadpoolctl import threadpool_limits

import popengine as pe
from benchmarks import races
from benchmarks.awkward import awkward_races
from benchmarks.measuring import print_machine, print_row, timed
from benchmarks.whole_job import race_whole_job

JOBS = ["densities", "forest", "network", "pairs", "awkward", "whole"]


def report(race: races.Race, repeats: int) -> None:
    race.ours()  # compiles, if the cache is cold
    ours, theirs = zip(*[(timed(race.ours), timed(race.theirs)) for _ in range(repeats)], strict=True)
    if not race.agree(ours[0][1], theirs[0][1]):
        raise SystemExit(f"{race.job}: the answers differ")
    own, peer = (min(seconds for seconds, _ in runs) / race.rows * 1e6 for runs in (ours, theirs))
    print_row(race.job, f"{race.rows:,}", f"{own:.3g}", race.peer, f"{peer:.3g}", f"{peer / own:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)}; by default all")
    parser.add_argument("--repeats", type=int, default=3, help="of all but pair counts, whose peer is slow")
    parser.add_argument("--box-size", type=float, default=800, help="of the whole job, in Mpc")
    parser.add_argument("--data", type=Path, help="the real data, for EAGLE's positions")
    arguments = parser.parse_args()
    jobs = arguments.jobs or JOBS
    print_machine("scipy", "scikit-learn", "Corrfunc")
    print_row("Job", "Rows", "popengine, µs a row", "Peer", "Peer, µs a row", "Ratio", header=True)
    with tempfile.TemporaryDirectory() as folder:
        new_path = (Path(folder, f"{number}.zarr") for number in itertools.count()).__next__
        halos = pe.synthetic_box(new_path(), box_size=225, seed=11)
        large = pe.synthetic_box(new_path(), box_size=400, seed=12)
        stages = {
            "densities": lambda: [races.density_race("densities, 4 radii", halos, new_path)],
            "forest": lambda: races.forest_races(halos, new_path),
            "network": lambda: races.network_races(large, new_path),
            "pairs": lambda: races.wp_races(large),
            "awkward": lambda: awkward_races(halos, new_path, arguments.data),
        }
        with dask.config.set(scheduler="synchronous"), threadpool_limits(1):
            for job in filter(stages.get, jobs):
                for race in stages[job]():
                    report(race, 1 if job in ("pairs", "awkward") else arguments.repeats)
        if "whole" in jobs:
            race_whole_job(arguments.box_size, new_path)


if __name__ == "__main__":
    main()
