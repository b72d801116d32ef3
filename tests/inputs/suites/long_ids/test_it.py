import pytest


@pytest.mark.parametrize("x", range(900), ids=lambda n: f"{n}-" + "x" * 10_000)
def test_a(x):
    pass
