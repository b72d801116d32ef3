"""Plant each fault that needs two features, and require a hunt to turn it into a script within a minute.

The script must exit with 1 under the fault and with 0 without it. Run this with an interpreter that has the
framework, NumPy and pytest.
"""

import argparse
import fnmatch
import itertools
import os
import sys
import time
from pathlib import Path
from unittest import mock

CHECKOUT = Path(__file__).resolve().parents[2]
FOLDERS = [
    str(CHECKOUT / name) for name in ("src", "tests/faults", "tests/hunt_campaign", "tests/hunt_campaign/startup")
]
sys.path[1:1] = FOLDERS

import catalogue  # noqa: E402
import planted  # noqa: E402

from hookmatrix_cell.hunt import triage  # noqa: E402
from hookmatrix_cell.hunt.search import Search  # noqa: E402
from hookmatrix_cell.hunt.searches import Hunt  # noqa: E402
from hookmatrix_cell.programs.scripts import LONGEST_SCRIPT  # noqa: E402
from hookmatrix_cell.protocol.hunt import HuntJob, Standing  # noqa: E402
from hookmatrix_cell.protocol.stack import Stack  # noqa: E402
from hookmatrix_cell.verdicts import expectations  # noqa: E402

SECONDS = 60
LEAST_SHARE = 0.9


def first_finding(hunt, fault):
    """Hunt under the fault until the first finding. Gives it, or None, and the number of programs that ran."""
    run, replay = hunt.worker.run, triage.run_script
    variables = {"HOOKMATRIX_CAMPAIGN_FAULT": f"{hunt.framework} {fault.name}", "PYTHONPATH": os.pathsep.join(FOLDERS)}

    def run_planted(texts, syntax):
        planting = f"import planted; planted.plant({hunt.framework!r}, {fault.name!r})\n"
        return run([planting + text for text in texts], syntax)

    def replay_planted(*arguments):
        with mock.patch.dict(os.environ, variables):
            return replay(*arguments)

    found = []
    deadline = time.monotonic() + SECONDS
    search = Search(hunt.runner(fault.modes[0]), triage.Triage(hunt.runner("eager"), hunt.framework), hunt.job.seed)
    with mock.patch.object(hunt.worker, "run", run_planted), mock.patch.object(triage, "run_script", replay_planted):
        report = search.run(
            itertools.count(),
            is_done=lambda *_: found or time.monotonic() > deadline,
            on_finding=lambda finding: finding.standing is Standing.NEW and found.append(finding),
            on_progress=lambda _: None,
        )
    hunt.worker.restart()
    return next(iter(found), None), report.ran


def is_turned_into_a_script(hunt, fault):
    started = time.monotonic()
    finding, programs = first_finding(hunt, fault)
    seconds = time.monotonic() - started
    effort = f"{programs} programs, {seconds:.0f} s"
    if finding is None:
        print(f"MISSED    {fault.name}: {effort}", flush=True)
        return False
    # The hunt has already seen the script exit with 1 under the fault.
    status, _ = triage.run_script(finding.script, SECONDS)
    lines = len(finding.script.splitlines())
    is_good = status == 0 and seconds <= SECONDS and lines <= LONGEST_SCRIPT
    print(f"{'found' if is_good else 'FLAWED':9} {fault.name}: {effort}, {lines} lines, {status} without", flush=True)
    if not is_good:
        print(finding.script)
    return is_good


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--framework", required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("faults", nargs="*", default=["*"], metavar="FAULT", help="names or globs (default: all)")
    options = parser.parse_args()

    faults = []
    for fault in catalogue.group("combined", options.framework):
        if any(fnmatch.fnmatch(fault.name, pattern) for pattern in options.faults):
            reason = planted.why_beyond_the_grammar(fault)
            if reason:
                print(f"beyond    {fault.name}: it needs {reason}")
            else:
                faults.append(fault)
    if not faults:
        parser.error("no fault that the grammar can express has such a name")

    paths = sorted((CHECKOUT / "tests/hooks").rglob(f"expectations/{options.framework}.toml"))
    layers = [expectations.read(path) for path in paths]
    hunt = Hunt(job=HuntJob(seed=options.seed), stack=Stack(framework=options.framework), layers=layers)
    try:
        found = sum(is_turned_into_a_script(hunt, fault) for fault in faults)
    finally:
        hunt.close()
    print(f"{found} of {len(faults)} faults became a script")
    return 0 if found >= LEAST_SHARE * len(faults) else 1


if __name__ == "__main__":
    sys.exit(main())
