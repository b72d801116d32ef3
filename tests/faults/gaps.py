"""Take things away from the real torch, and require that no hook is blamed for them.

Run it with an interpreter that has torch, NumPy and pytest.
"""

import argparse
import collections
import contextlib
import io
import multiprocessing
import os
import random
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
import torch
import torch._dynamo  # each run is a fork of this process, and would import it again

HERE = Path(__file__).resolve().parent
SUITE = HERE.parent / "hooks"
SOURCE = HERE.parents[1] / "src"
DISCLAIMED = r"encoder|decoder|func_|vmap|adam|lbfgs|-export\]|\[export\]|split_layer|split_weight"
ON_RANKS = r"test_distributed"
FORWARD_HOOK = r"test_forward_hook_replaces_the_output\[(eager|export)\]"


class Recorder:
    """A pytest plugin that chooses cases, and keeps their verdicts and, if asked, their operators."""

    def __init__(self, choose, *, traces):
        self.choose = choose
        self.traces = traces
        self.verdicts = {}
        self.operators = {}

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        chosen = self.choose([item.nodeid for item in items])
        items[:] = [item for item in items if item.nodeid in chosen]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        if not self.traces:
            return (yield)
        profile = torch.autograd.profiler.profile()
        try:
            with profile:
                return (yield)
        finally:
            self.operators[item.nodeid] = {event.name for event in profile.function_events}

    def pytest_runtest_logreport(self, report):
        if hasattr(report, "hookmatrix_verdict"):
            self.verdicts[report.nodeid] = report.hookmatrix_verdict


def _run_here(arguments, choose, traces):
    recorder = Recorder(choose, traces=traces)
    arguments = [str(SUITE), "-p", "lacking", "-p", "no:cacheprovider", "--framework=torch", "--tb=no", *arguments]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = pytest.main(arguments, plugins=[recorder])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise RuntimeError(f"pytest ended with {status!r}:\n{output.getvalue()}")
    return recorder.verdicts, recorder.operators


def run(arguments, choose, *, traces=False):
    """The verdicts and the operators of the chosen cases, from a process of their own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_run_here, arguments, choose, traces).result()


class Sample:
    """The cases that match. With a size, that many of them, and no two from one test function."""

    def __init__(self, pattern, leave_out=r"\0", size=None, seed=0):
        self.pattern, self.leave_out, self.size, self.seed = pattern, leave_out, size, seed

    def __call__(self, nodeids):
        cases = [case for case in nodeids if re.search(self.pattern, case) and not re.search(self.leave_out, case)]
        if self.size is None:
            return set(cases)
        rng = random.Random(self.seed)
        rng.shuffle(cases)
        one_each = sorted({case.partition("[")[0]: case for case in cases}.values())
        return set(rng.sample(one_each, min(self.size, len(one_each))))


def check(title, verdicts, *, allowed, needed):
    """Print a line, and return whether every outcome is allowed and each needed one occurs."""
    counts = collections.Counter(verdict.outcome.value for verdict in verdicts.values())
    right = counts.keys() <= allowed and needed <= counts.keys()
    tally = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    print(f"{'ok   ' if right else 'WRONG'} {title}: {tally}", flush=True)
    for nodeid, verdict in verdicts.items():
        if verdict.outcome.value not in allowed:
            print(f"        {nodeid}: {verdict.outcome.value}: {verdict.reason[:200]!r}")
    return right


GREEN = {"pass", "differs", "unsupported", "skipped"}
NO_BLAME = GREEN | {"error"}


def without_nested_tensors(options):
    arguments = ["--lacks=torch._nested_tensor_from_mask", "--mode=eager"]
    verdicts, _ = run(arguments, Sample("encoder_stack"))
    yield check("no torch._nested_tensor_from_mask", verdicts, allowed=NO_BLAME, needed={"error", "pass"})


def as_a_910b(options):
    arguments = ["--device=npu", "--as-910b", "--mode=eager", "--mode=export"]
    leave_out = r"\0" if options.ranks else ON_RANKS
    verdicts, _ = run(arguments, Sample(f"{DISCLAIMED}|{FORWARD_HOOK}", leave_out))
    yield check("a stand-in for the 910B", verdicts, allowed=GREEN, needed={"pass", "unsupported"})

    verdicts, _ = run([*arguments, "--drops=register_forward_hook"], Sample(FORWARD_HOOK))
    outcomes = {"fail", "unsupported"}
    yield check("the same, and it drops forward hooks", verdicts, allowed=outcomes, needed=outcomes)


def dropping_load_hooks(options):
    """Some of these cases raise with a lost hook just as they do with none. That is no gap."""
    arguments = ["--mode=eager", *(f"--drops=register_load_state_dict_{side}_hook" for side in ("pre", "post"))]
    verdicts, _ = run(arguments, Sample("test_state_dict"))
    yield check("load hooks are dropped", verdicts, allowed={"pass", "differs", "fail"}, needed={"fail"})


def without_random_operators(options):
    # These start other processes or a profiler, so their operators cannot be listed.
    sample = Sample("", f"{ON_RANKS}|test_compilers|profiling|crash|stale", options.cases, options.seed)
    _, operators_of = run(["--mode=eager"], sample, traces=True)
    used = sorted(name for name in set().union(*operators_of.values()) if _kernels(name))
    chosen = options.operator or random.Random(options.seed).sample(used, min(options.operators, len(used)))
    print(f"{len(operators_of)} cases use {len(used)} operators", flush=True)
    errors = {}
    for name in chosen:
        cases = [nodeid for nodeid, operators in operators_of.items() if name in operators]
        arguments = ["--mode=eager", *(f"--lacks-operator={kernel}" for kernel in _kernels(name))]
        verdicts, _ = run(arguments, frozenset(cases).intersection)
        yield check(f"no {name}", verdicts, allowed=NO_BLAME, needed=set())
        errors |= {nodeid: verdict for nodeid, verdict in verdicts.items() if verdict.outcome.value == "error"}
    # A case may end as recorded before it misses the operator, but not all of them can.
    yield check("the cases that missed an operator", errors, allowed={"error"}, needed={"error"})


def _kernels(event):
    """The overloads of an operator that each device must write for itself. torch derives the others."""
    namespace, _, name = event.partition("::")
    if namespace != "aten" or not hasattr(torch.ops.aten, name):
        return []
    overloads = [
        f"{name}.{overload}".removesuffix(".default") for overload in getattr(torch.ops.aten, name).overloads()
    ]
    registered = [overload for overload in overloads if torch._C._dispatch_has_kernel(f"aten::{overload}")]
    return [each for each in registered if torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{each}", "CPU")]


def main():
    checks = {
        "nested": without_nested_tensors,
        "910b": as_a_910b,
        "dropped": dropping_load_hooks,
        "operators": without_random_operators,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", type=int, default=2, help="how many to take away, one at a time")
    parser.add_argument("--operator", action="append", help="take this one away instead, such as aten::sum")
    parser.add_argument("--cases", type=int, default=40, help="how many cases to choose the operators from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ranks", action="store_true", help="on the 910B's stand-in, run cases on two ranks too")
    parser.add_argument("--only", choices=checks, action="append")
    options = parser.parse_args()

    sys.path.insert(1, str(SOURCE))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    results = [right for name in options.only or checks for right in checks[name](options)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
