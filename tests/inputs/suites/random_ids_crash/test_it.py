import os
import uuid

import pytest


@pytest.mark.parametrize("x", [uuid.uuid4().hex])
def test_a(x):
    os.abort()


def test_b():
    pass
