"""Giving a red case its script."""

from __future__ import annotations

import pytest

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.plugin import collection
from hookmatrix_cell.protocol.outcomes import Kind, Verdict
from hookmatrix_cell.protocol.stack import Stack


def script_for(item: pytest.Function, mode: str, verdict: Verdict, stack: Stack) -> str | None:
    """A script that shows how the case departed, and needs only the framework. None if there can be none."""
    # These need NumPy, which a suite that does not use `fw` may lack.
    from hookmatrix_cell.case_scripts.writing import script_of_case
    from hookmatrix_cell.programs.scripts import Symptom

    if verdict.kind is None or verdict.observation is None or verdict.failed_control:
        return None
    if stack.adapter or collection.runs_on_ranks(item) or not _has_no_other_fixture(item):
        return None

    wrong = verdict.observation.get("observed")
    if wrong:
        label = next(iter(wrong))
        symptom = Symptom(kind="wrong", label=label, expected=verdict.expected[label], observed=wrong[label])
    elif verdict.kind is Kind.RAISES:
        exception, _, message = verdict.observed["(raised)"].partition(": ")
        symptom = Symptom.of_error(exception, message)
    else:
        symptom = Symptom(kind="crashes", message=f"the process dies of {verdict.observation.get('signal')}")

    parameters = {name: value for name, value in item.callspec.params.items() if name != collection.FIXTURE}
    return script_of_case(
        item.obj,
        parameters,
        loading.syntax_of(stack, mode),
        symptom,
        last_good_check=verdict.observation.get("after"),
        versions=loading.versions_in_words(stack),
    )


def _has_no_other_fixture(item: pytest.Function) -> bool:
    """What a fixture does would be missing from the script. pytest has no public way to list a test's fixtures."""
    definitions = [each for same_name in item._fixtureinfo.name2fixturedefs.values() for each in same_name]
    # pytest makes a fixture of its own for each parameter.
    return all(each.func.__module__ in (__package__, "_pytest.python") for each in definitions)
