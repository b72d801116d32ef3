import gc

import pytest

pytest_plugins = ["hookmatrix_cell.plugin"]


@pytest.fixture
def short_collections():
    """Let gc.collect() look only at what the case makes. A look at a whole framework takes half a second."""
    gc.freeze()
    yield
    gc.unfreeze()
