"""Which of a framework's modes a hunt searches."""

import pytest

from hookmatrix_cell.hunt import plugin


def modes_to_search(pytester, *arguments):
    return plugin._modes_to_search(pytester.parseconfig("-p", plugin.__name__, "--framework=jittor", *arguments))


def test_a_mode_that_is_for_cases_only_is_left_out(pytester):
    assert modes_to_search(pytester) == ["eager"]


def test_asking_for_it_is_refused(pytester):
    with pytest.raises(pytest.UsageError, match="cannot search fused mode; choose among eager"):
        modes_to_search(pytester, "--mode=fused")
