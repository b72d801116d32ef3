"""How tests/faults/quick_choice.py spends its time, and whether the lists that it wrote still fit the suite."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.plugin import quick

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[3]
SUITE = ROOT / "tests/hooks"
choice = runpy.run_path(str(ROOT / "tests/faults/quick_choice.py"))
Case, Measured = choice["Case"], choice["Measured"]


def choose(cases, catchers=()):
    """With 10 seconds to spend."""
    by_key = {(case.id, case.mode): case for case in cases}
    measured = Measured(by_key, seconds=10 / choice["SHARE_OF_TIME"], overhead=0)
    return choice["choose"](measured, [(case.id, case.mode) for case in catchers])


def test_catchers_every_mode_and_the_ranks_are_chosen_whatever_they_cost():
    catcher = Case("eager", "catcher", "one", 50)
    needed = [catcher, Case("trace", "cheaper", "one", 50), Case("eager", "on_ranks", "distributed", 50)]

    assert choose([*needed, Case("trace", "dearer", "one", 60), Case("eager", "other", "one", 50)], [catcher]) == {
        *needed
    }


def test_the_rest_of_the_time_goes_to_variety():
    first = Case("trace", "crossed[a]", "one", 1)
    alike = [Case("trace", f"crossed[{letter}]", "one", 4) for letter in "bcd"]
    unlike = [Case("trace", "other[e]", "two", 4), Case("trace", "third[f]", "three", 4)]

    assert choose([first, *alike, *unlike]) == {first, *unlike}


def test_the_plugin_reads_what_is_written(tmp_path):
    ids = {"plain", "crossed[a-b]", "crossed[it's c]"}
    path = tmp_path / "list.txt"
    path.write_text(choice["text_of"]([Case("eager", each, "one", 1) for each in ids]))

    assert quick.read_list(path) == {"eager": ids}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_list_names_only_cases_of_the_suite_and_reaches_every_mode(framework):
    listed = quick.read_list(quick.list_path(SUITE, framework))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--framework",
        framework,
        "--device=cuda",
        "--quick",
        "--collect-only",
        "-q",
    ]

    lines = subprocess.check_output(command, cwd=SUITE, text=True).splitlines()

    collected = {line.partition("::test_")[2] for line in lines}
    names = {
        f"{case[:-1]}-{mode}]" if "[" in case else f"{case}[{mode}]" for mode, cases in listed.items() for case in cases
    }
    assert not names - collected, "choose the cases again, with tests/faults/run.py --choose-quick"
    for mode in FRAMEWORKS[framework].modes:
        if not mode.is_slow and (not mode.devices or "cuda" in mode.devices):
            assert any(name.endswith((f"[{mode.name}]", f"-{mode.name}]")) for name in collected), mode.name
