"""The adapters' code for cards, in the CPU cells."""

import pytest

from support import ROOT


@pytest.mark.parametrize("framework", ["torch", "paddle", "mindspore", "jittor"])
def test_each_adapter_selects_a_stand_in_of_every_device(docked, framework):
    cell = f"{framework}_cpu"
    docked.matrix(**{cell: {"env": {"FRAMEWORK": framework}}})

    docked.run("run", cell, "--suite", ROOT / "tests/inputs/suites/devices")

    assert set(docked.outcomes().values()) == {"pass"}
