"""`hookmatrix watch` counts the calls of hooks in generated programs as the reference does."""

from support.watching_generated import check_counts


def test_the_counts_agree_with_the_reference_on_torch(tmp_path):
    check_counts("torch", tmp_path, count=100)
