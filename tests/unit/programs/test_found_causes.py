"""The causes of what hunts have found. Those that the suite's own file describes are only repeated."""

import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.hunt.scripts import LONGEST_SCRIPT
from hookmatrix_cell.verdicts import expectations
from support import ROOT

SUITE = ROOT / "tests/hooks"


@pytest.fixture(scope="module", params=FRAMEWORKS)
def layers(request):
    return [expectations.read(folder / f"expectations/{request.param}.toml") for folder in (SUITE, SUITE / "found")]


def test_a_repeated_cause_keeps_its_summary(layers):
    own, found = layers

    for name in own.causes.keys() & found.causes.keys():
        assert found.causes[name].summary == own.causes[name].summary


def test_silent_and_crashing_causes_have_a_short_script(layers):
    _, found = layers

    for entry in found.entries:
        if entry.kind in {"silent", "crashes"}:
            script = expectations.cause_record(layers, entry.cause)["script"]
            assert len(script.splitlines()) <= LONGEST_SCRIPT
