from collections import deque

import pytest

from hookmatrix.run import capacity
from hookmatrix.run.arguments import only_select_cases
from hookmatrix_cell.protocol import machine
from hookmatrix_cell.runner.record import take_portion

DURATIONS = {"torch": 400, "mindspore": 200, "paddle": 190, "jittor": 10}


@pytest.mark.parametrize(
    ("cores", "gigabytes", "jobs", "others", "workers"),
    [
        (2, 24, 1, [], [2, 2, 2, 2]),
        (2, 24, 2, [], [1, 1, 1, 1]),
        (16, 64, 4, [], [7, 4, 3, 1]),
        (16, 64, 6, ["torch_npu", "paddle_npu"], [6, 3, 3, 1]),
        (128, 12, 1, [], [8, 8, 8, 8]),
        (1, 1, 4, [], [1, 1, 1, 1]),
    ],
)
def test_cells_share_one_budget_of_cores_and_memory(monkeypatch, cores, gigabytes, jobs, others, workers):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(machine, "memory", lambda: gigabytes << 30)

    shares = capacity.shares(list(DURATIONS), others, jobs, DURATIONS)

    assert [shares[cell].workers for cell in DURATIONS] == workers
    assert all(shares[cell].workers == 1 for cell in others)


def test_asking_for_few_workers_gives_spare_cores_only_to_a_users_suite(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 16)

    shares = capacity.asked_shares(["hooks"], ["own"], jobs=2, workers=2)

    assert shares == {"hooks": capacity.Share(workers=2, threads=1), "own": capacity.Share(workers=2, threads=4)}


def test_workers_take_neighbouring_cases_in_shrinking_portions():
    on_ranks = list(range(100))
    batches = deque([on_ranks, *([number] for number in range(100, 900))])

    portions = list(iter(lambda: take_portion(batches, workers=2), []))

    assert portions[0] == on_ranks
    assert [number for portion in portions for number in portion] == list(range(900))
    sizes = list(map(len, portions[1:]))
    assert (sizes[0], sizes[-1], sizes) == (50, 1, sorted(sizes, reverse=True))


def test_two_small_batches_go_to_two_workers():
    batches = deque([[0, 1], [2, 3], *([number] for number in range(4, 900))])

    assert [take_portion(batches, workers=2) for _ in range(2)] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("arguments", "divisible"),
    [
        ([], True),
        (["-k", "a or b", "--mode=eager", "--shuffle", "3", "test_order.py", "-vv"], True),
        (["-x"], False),
        (["--junitxml=out.xml"], False),
        (["@arguments.txt"], False),
    ],
)
def test_arguments_that_speak_of_the_whole_run_keep_it_in_one_process(arguments, divisible):
    assert only_select_cases(arguments) is divisible
