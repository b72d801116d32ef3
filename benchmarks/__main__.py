import argparse
import tempfile
from pathlib import Path

from benchmarks import builds, cells, host, hunt, large_results, quick, watch, workers

BENCHMARKS = {
    each.__name__: each
    for each in (
        *(host.listing, host.merge, cells.repro, cells.cell, cells.jittor, cells.matrix),
        *(builds.cold_image, builds.first_command, builds.same_install, builds.restored_caches),
        *(workers.workers, workers.scaling),
        *(quick.quick, quick.quick_faults, large_results.large_results, watch.watch),
        *(hunt.hunt_rate, hunt.hunt_memory, hunt.hunt_against_hypothesis),
    )
}

parser = argparse.ArgumentParser("nox -s bench --")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
parser.add_argument("--pairs", type=int, default=5, help="how many pairs to take the median of (default: 5)")
options = parser.parse_args()
if unknown := set(options.names) - set(BENCHMARKS):
    parser.error(f"unknown benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")

for name in options.names or BENCHMARKS:
    with tempfile.TemporaryDirectory() as folder:
        for figure in BENCHMARKS[name](Path(folder), options.pairs):
            print(
                f"{figure.work}: {figure.measured} (target {figure.target}: {'met' if figure.met else 'MISSED'})",
                flush=True,
            )
