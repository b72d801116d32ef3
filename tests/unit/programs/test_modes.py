"""Which of a framework's modes a hunt searches."""

from types import SimpleNamespace

import pytest

from hookmatrix_cell.programs import plugin
from hookmatrix_cell.programs.dialects import SYNTAXES


def modes_to_search(monkeypatch, asked):
    monkeypatch.setattr(plugin.options, "framework_of", lambda config: SimpleNamespace(modes=("eager", "fused")))
    config = SimpleNamespace(option=SimpleNamespace(hookmatrix_mode=asked))
    return plugin._modes_to_search(config, SimpleNamespace(syntax=lambda mode: SYNTAXES["jittor"](mode, "cpu")))


def test_a_mode_that_is_for_cases_only_is_left_out(monkeypatch):
    assert modes_to_search(monkeypatch, []) == ["eager"]


def test_asking_for_it_is_refused(monkeypatch):
    with pytest.raises(pytest.UsageError, match="cannot search fused mode; choose among eager"):
        modes_to_search(monkeypatch, ["fused"])
