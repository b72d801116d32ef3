"""Inject faults into real runs at random moments: `python -m campaign [--faults N] [--seed N] [--jobs N]`.

It needs the engine of .ci/testbed, and exits with 1 after a false green, a lost case or a leftover.
"""

import argparse
import collections
import itertools
import os
import random
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from campaign.trial import Bench, Plan, run_trial


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first trial, to repeat one")
    parser.add_argument("--jobs", type=int, default=2, help="trials at once")
    options = parser.parse_args()
    if "HOOKMATRIX_TEST_ENGINE" not in os.environ:
        sys.exit('the campaign needs a container engine: eval "$(.ci/testbed start)"')

    injected = []
    failures = 0
    with tempfile.TemporaryDirectory(prefix="campaign-") as folder:
        bench = Bench.set_up(Path(folder))
        number = options.first
        with ProcessPoolExecutor(options.jobs) as pool:
            # A run can end before its fault finds a target. Further trials make up for those.
            while len(injected) < options.faults:
                numbers = range(number, number + options.faults - len(injected))
                plans = [Plan.draw(random.Random(f"{options.seed}-{each}")) for each in numbers]
                trials = pool.map(run_trial, itertools.repeat(bench), plans, numbers)
                for each, plan, trial in zip(numbers, plans, trials, strict=True):
                    print(f"{each}: {plan}: {trial}", flush=True)
                    failures += bool(trial.problems)
                    if trial.injected:
                        injected.append((plan, trial))
                number = numbers.stop
    summarise(injected)
    print(f"{len(injected)} faults; {failures} trials with a false green, a lost case or a leftover")
    return int(failures > 0)


def summarise(injected):
    for name in ("call", "engine", "moment", "fault"):
        counts = collections.Counter(getattr(plan, name) for plan, _ in injected)
        print(f"by {name}: {dict(sorted(counts.items()))}")
    print(f"finished cases checked: {sum(trial.finished for _, trial in injected)}")
    stops = [(plan, trial) for plan, trial in injected if "SIG" in plan.fault and "KILL" not in plan.fault]
    prompt = [trial.gone_after for plan, trial in stops if "engine" not in plan.fault]
    for what, seconds in (("exit", [trial.exit_after for _, trial in stops]), ("nothing left", prompt)):
        if seconds:
            print(f"seconds from a signal to {what}: median {statistics.median(seconds):.1f}, most {max(seconds):.1f}")


sys.exit(main())
