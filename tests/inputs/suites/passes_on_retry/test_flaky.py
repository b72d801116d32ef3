import pytest

tries = []


@pytest.mark.flaky(reruns=2)
def test_passes_on_the_second_try():
    tries.append(1)
    assert len(tries) == 2


def test_plain():
    pass
