"""The rules for the causes of the libraries' known failures. No framework is imported."""

import pytest

from hookmatrix_cell.verdicts.expectations import read
from support import ROOT


@pytest.fixture(params=["torch", "paddle"])
def file(request):
    return read(ROOT / f"tests/libraries/expectations/{request.param}.toml")


def test_every_entry_has_a_cause_and_every_cause_an_entry(file):
    assert {entry.cause for entry in file.entries} == set(file.causes)


def test_a_cause_has_a_script_or_repeats_one_of_the_hook_suite(file):
    of_suite = read(ROOT / f"tests/hooks/expectations/{file.framework}.toml").causes

    for name, cause in file.causes.items():
        if name in of_suite:
            assert (cause.summary, cause.script) == (of_suite[name].summary, None), name
            assert of_suite[name].script, name
        else:
            assert ("--workaround" in cause.script) == bool(cause.workaround), name
