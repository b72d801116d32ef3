import pytest

from support.project import HOOKMATRIX, NOX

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


@pytest.mark.parametrize(("program", "command"), [(HOOKMATRIX, "run"), (NOX, "-s")], ids=["hookmatrix", "nox"])
def test_a_cell_takes_over_the_worker_of_one_that_has_ended(docked, program, command):
    docked.write("cases/test_sharing.py", NEEDS_TWO_WORKERS)
    docked.matrix(paddle_cpu={"extra_cases": "cases", "limits": {"cell_timeout": "120"}})

    docked.run(command, "paddle_cpu", "torch_cpu", "-j2", *SELECTION, program=program)

    outcomes = docked.outcomes("paddle_cpu")
    assert [outcomes[f"test_beside_another_worker[{number}]"] for number in range(120)] == ["pass"] * 120
