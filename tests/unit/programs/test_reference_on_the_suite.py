"""The reference against the hook suite's own cases, and each trigger against the cases of its entry."""

import fnmatch
import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS, loading
from hookmatrix_cell.protocol.modes import EAGER, Family
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.verdicts import expectations
from support import ROOT

pytestmark = pytest.mark.slow

SUITE = ROOT / "tests/hooks"
NOT_MODELLED = {
    "the reference keeps every hook, for its traits": ["*_is_released*", "hook_on_an_event_lives_until_it_is_removed*"],
    "programs raise only KeyError": ["always_call_hook_runs_when_the_module_raises", "always_call_hook_cannot_hide_*"],
    "programs pass only tensors of one shape": ["*_an_input_that_is_no_tensor", "tensor_hook_on_a_broadcast_value"],
    "programs give an optimiser's step no arguments": ["step_pre_hook_can_replace_*", "step_pre_hook_must_return_*"],
}


@pytest.fixture(scope="module")
def on_the_reference(tmp_path_factory):
    """Each case's outcome and traits, by its label. To the reference, one compiled mode is like another."""
    output = tmp_path_factory.mktemp("reference") / "cases.json"
    variables = {
        "HOOKMATRIX_TEST_REFERENCE_OUTPUT": str(output),
        "PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(Path(__file__).parent)]),
    }
    command = [sys.executable, "-m", "pytest", SUITE, "--collect-only", "-qq", "-p", "reference_adapter"]
    command += ["-p", "no:cacheprovider", "--framework=torch", "--mode=eager", "--mode=aot_eager", "--mode=export"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return json.loads(output.read_text())


def test_the_reference_passes_every_case_that_it_can_run(on_the_reference):
    patterns = [pattern for patterns in NOT_MODELLED.values() for pattern in patterns]
    wrong = {label: result["outcome"] for label, result in on_the_reference.items() if "wrong:" in result["outcome"]}
    unexplained = {
        label: outcome
        for label, outcome in wrong.items()
        if not any(fnmatch.fnmatch(label.partition("@")[0], pattern) for pattern in patterns)
    }

    assert unexplained == {}
    assert sum(result["outcome"] == "pass" for result in on_the_reference.values()) >= 400


@functools.cache
def found_cases():
    """They use the frameworks' own APIs, so the reference cannot run them."""
    text = "".join(path.read_text() for path in SUITE.glob("test_found_in_*.py"))
    return set(re.findall(r"^def test_(\w+)", text, re.MULTILINE))


def entries_for_hunts(framework):
    files = [expectations.read(path) for path in SUITE.rglob(f"expectations/{framework}.toml")]
    return [entry for file in files for entry in file.entries if entry.triggers or entry.signs]


def traits_of(case, framework, mode, on_the_reference):
    like = EAGER
    if loading.syntax_of(Stack(framework=framework), mode).semantics.compiles:
        like = "export" if mode in FRAMEWORKS[framework].modes_in(Family.SAVED) else "aot_eager"
    return on_the_reference.get(f"{case}@{like}", {}).get("traits", ())


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_each_trigger_matches_a_case_of_its_own_entry(framework, on_the_reference):
    entries = [entry for entry in entries_for_hunts(framework) if found_cases().isdisjoint(entry.scope.cases)]
    unmatched = []
    for entry in entries:
        for mode in entry.scope.modes or [EAGER]:
            hooks = [
                set(traits)
                for case in entry.scope.cases or entry.scope.features
                for traits in traits_of(case, framework, mode, on_the_reference)
            ]
            for trigger in entry.triggers:
                # The control of an option only looks it up, and registers no hook.
                if f"{trigger}_option" in entry.scope.features:
                    continue
                if not any(set(trigger.split()) <= traits for traits in hooks):
                    unmatched.append(f"{entry.scope.origin}: {trigger} in {mode}")

    assert entries
    assert unmatched == []


def test_each_found_case_has_an_entry_with_a_trigger_or_a_sign():
    steered = {case for name in FRAMEWORKS for entry in entries_for_hunts(name) for case in entry.scope.cases}

    assert found_cases()
    assert found_cases() - steered == set()
