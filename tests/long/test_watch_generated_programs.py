"""`hookmatrix watch` counts the calls of hooks in generated programs as the reference does. The gate has torch."""

import pytest

from support.watching_generated import check_counts


@pytest.mark.parametrize("framework", ["paddle", "mindspore"])
def test_the_counts_agree_with_the_reference(framework, tmp_path):
    check_counts(framework, tmp_path, count=100)
