"""The reference against the hook suite's own cases, and each trigger against the cases of its entry."""

import fnmatch
import json
import os
import runpy
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import pytest

from hookmatrix_cell.programs import cases
from hookmatrix_cell.programs.dialects import DIALECTS
from hookmatrix_cell.programs.reference.prediction import predict
from hookmatrix_cell.protocol.frameworks import EAGER, FRAMEWORKS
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


def unmarked(function):
    return function


@pytest.fixture(scope="module")
def found_programs():
    """The program of each case that a hunt found, by the case's id."""
    programs = {}
    # This pytest does not know the suite's marks, and they do not matter here.
    marks = types.SimpleNamespace(compiled_too=unmarked, in_every_mode=unmarked, needs_no_hook=unmarked)
    marks.only_on = marks.not_in = marks.needs = lambda *names: unmarked
    with (
        mock.patch.dict(sys.modules, {"hookmatrix_cell.marks": marks}),
        mock.patch.object(cases, "expect_program", lambda fw, program: programs.update({fw.id: program})),
    ):
        for path in (SUITE / "found").glob("test_*.py"):
            for name, function in runpy.run_path(path).items():
                if name.startswith("test_"):
                    function(types.SimpleNamespace(id=name.removeprefix("test_"), adapter=mock.Mock()))
    return programs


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


def traits_of(case, framework, mode, on_the_reference, found_programs):
    if case in found_programs:
        return predict(found_programs[case], DIALECTS[framework](mode, "cpu").setting).traits
    like = EAGER
    if DIALECTS[framework](mode, "cpu").setting.compiles:
        like = "export" if mode in FRAMEWORKS[framework].saved else "aot_eager"
    return on_the_reference.get(f"{case}@{like}", {}).get("traits", ())


@pytest.mark.parametrize("framework", DIALECTS)
def test_each_trigger_matches_a_case_of_its_own_entry(framework, on_the_reference, found_programs):
    files = [expectations.read(path) for path in SUITE.rglob(f"expectations/{framework}.toml")]
    entries = [entry for file in files for entry in file.entries if entry.triggers]
    unmatched = []
    for entry in entries:
        for mode in entry.scope.modes or [EAGER]:
            hooks = [
                set(traits)
                for case in entry.scope.cases or entry.scope.features
                for traits in traits_of(case, framework, mode, on_the_reference, found_programs)
            ]
            for trigger in entry.triggers:
                # The control of an option only looks it up, and registers no hook.
                if f"{trigger}_option" in entry.scope.features:
                    continue
                if not any(set(trigger.split()) <= traits for traits in hooks):
                    unmatched.append(f"{entry.scope.origin}: {trigger} in {mode}")

    assert entries
    assert unmatched == []


def test_each_found_case_has_an_entry_with_a_trigger(found_programs):
    files = [expectations.read(path) for path in (SUITE / "found/expectations").glob("*.toml")]
    steered = {case for file in files for entry in file.entries if entry.triggers for case in entry.scope.cases}

    assert found_programs
    assert steered == set(found_programs)
