"""Cases on two ranks, in real processes."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CASES = """
    def note(fw):
        with open("pids", "a") as pids:
            print(os.getpid(), file=pids)

    @on_two_ranks
    def test_before(fw):
        note(fw)
        fw.expect("sum", fw.adapter.sum_over_ranks(fw.tensor([fw.rank + 1])), [3])

    @on_two_ranks
    def test_case(fw):
        note(fw)
        if fw.rank == {rank}:
            {action}
        fw.expect("sum", fw.adapter.sum_over_ranks(fw.tensor([1])), [2])

    @on_two_ranks
    def test_after(fw):
        note(fw)
        fw.expect("sum", fw.adapter.sum_over_ranks(fw.tensor([fw.rank + 1])), [3])
"""


def pids(suite):
    path = suite.pytester.path / "pids"
    return {int(line) for line in path.read_text().split()} if path.exists() else set()


def is_running(pid):
    try:
        os.kill(pid, 0)
        return "zombie" not in Path(f"/proc/{pid}/status").read_text() if sys.platform == "linux" else True
    except (ProcessLookupError, FileNotFoundError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    ("rank", "action", "outcome", "reason"),
    [
        (0, 'fw.expect("value", 2, 1)', "fail", "rank 0: value: expected 1, observed 2"),
        (1, 'fw.expect("value", 2, 1)', "fail", "rank 1: value: expected 1, observed 2"),
        (1, "os.kill(os.getpid(), signal.SIGKILL)", "crash", "the process died of SIGKILL"),
        (0, "os._exit(0)", "crash", "the process died of exit 0"),
        (1, "time.sleep(600)", "timeout", "did not end within 8 s"),
        (1, 'raise KeyError("boom")', "fail", "raised KeyError: 'boom'"),
    ],
)
def test_trouble_on_one_rank_costs_one_case_and_leaves_no_process(suite, rank, action, outcome, reason):
    suite.cases(CASES.format(rank=rank, action=action))

    result = suite.run("--rank-timeout=8")
    assert list(result.outcomes.values()) == ["pass", outcome, "pass"]
    assert reason in result.cases["case", "eager"]["reason"]
    assert pids(suite)
    assert not any(map(is_running, pids(suite)))


def test_cases_share_one_pair_of_processes(suite):
    suite.cases(CASES.format(rank=0, action="pass"))

    assert set(suite.run().outcomes.values()) == {"pass"}
    assert len(pids(suite) - {os.getpid()}) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
def test_hung_ranks_end_with_a_killed_pytest(suite):
    suite.cases(CASES.format(rank=0, action="time.sleep(600)"))
    command = [sys.executable, "-m", "pytest", "--framework=torch", "-k", "test_case"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}

    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        started = wait_until(lambda: len(pids(suite)) == 2)
        process.kill()
    assert started
    assert wait_until(lambda: not any(map(is_running, pids(suite))))


@pytest.mark.parametrize("leased", [None, "1"])
def test_one_card_skips_with_that_reason(suite, monkeypatch, leased):
    if leased:
        monkeypatch.setenv("HOOKMATRIX_CARD_COUNT", leased)
        suite.adapter("Toy.card_count = lambda self: 8")
    suite.cases(CASES.format(rank=0, action="pass"))

    case = suite.only("--device=cuda", "-k", "test_case")
    assert case["outcome"] == "skipped"
    assert case["reason"].startswith("not run: two ranks need two cards")


def test_ranks_that_cannot_meet_are_the_cause(suite):
    suite.adapter("Toy.sum_over_ranks = lambda self, tensor: tensor")
    suite.cases(CASES.format(rank=0, action="pass"))

    assert {(case["outcome"], case["failed_control"]) for case in suite.run().cases.values()} == {("error", "ranks")}
