"""On the real torch, what a device lacks is never blamed on a hook."""

import shutil

from support import ROOT

# The script starts pytest itself, once for each thing that it takes away.
IN_THE_CELL = """
    import subprocess, sys

    def test_gaps():
        subprocess.run([sys.executable, "checkout/tests/faults/gaps.py"], check=True)
"""


def test_no_case_fails_for_a_missing_operator_and_the_910bs_entries_hold(docked):
    docked.suite(IN_THE_CELL)
    docked.write("suite/pytest.ini", "[pytest]\nnorecursedirs = checkout\n")
    for folder in ("src/hookmatrix_cell", "tests/hooks", "tests/faults"):
        shutil.copytree(ROOT / folder, docked.folder / "suite/checkout" / folder)

    docked.run("run", "torch_cpu")

    assert docked.outcomes() == {"test_gaps": "pass"}
