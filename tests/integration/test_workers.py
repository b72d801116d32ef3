NEEDS_TWO_WORKERS = """
    import os, pathlib, time
    import pytest

    @pytest.mark.parametrize("number", range(120))
    def test_beside_another_worker(number):
        (pathlib.Path.home() / f"worker-{os.getpid()}").touch()
        while len(list(pathlib.Path.home().glob("worker-*"))) < 2:
            time.sleep(0.05)
"""
SELECTION = ("--", "--mode", "eager", "-k", "beside_another_worker or two_hooks_both_run")


def test_two_workers_share_a_cell_in_a_container(docked):
    docked.write("cases/test_sharing.py", NEEDS_TWO_WORKERS)
    docked.matrix(paddle_cpu={"extra_cases": "cases", "limits": {"cell_timeout": "120"}})

    docked.run("run", "paddle_cpu", "--workers=2", *SELECTION)

    outcomes = docked.outcomes("paddle_cpu")
    assert [outcomes[f"test_beside_another_worker[{number}]"] for number in range(120)] == ["pass"] * 120
