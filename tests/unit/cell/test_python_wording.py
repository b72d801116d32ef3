"""An entry matches names, not Python's own wording. Where an error has no name to match, the wording must hold here."""

import collections
import pickle
import re

import pytest

from hookmatrix_cell.verdicts import expectations
from support import ROOT


def weight_norm():
    def _weight_norm_compat_hook():
        pass

    return _weight_norm_compat_hook


def recurse():
    recurse()


def grow_while_iterating():
    hooks = collections.OrderedDict(a=1, b=2)
    for name in hooks:
        hooks[name * 2] = 0


NAMES = {
    "pickle": pickle,
    "weight_norm": weight_norm,
    "recurse": recurse,
    "grow_while_iterating": grow_while_iterating,
    "nothing": None,
    "pair": (1, 2),
    "empty": [],
}


@pytest.fixture(scope="module")
def entries():
    files = (ROOT / "tests/hooks/expectations").glob("*.toml")
    return [entry for path in files for entry in expectations.read(path).entries if entry.message]


@pytest.mark.parametrize(
    "statement",
    [
        "pickle.dumps(weight_norm())",
        "recurse()",
        "grow_while_iterating()",
        "nothing[0]",
        "nothing + 1.0",
        "pair[0] = 1",
        "pair + 1.0",
        "empty + 1.0",
        "empty[0]",
        "empty['a']",
        "recurse(**pair)",
        "(lambda kwargs: 0)()",
        "(lambda one: 0)(1, 2, 3)",
    ],
)
def test_this_python_words_the_error_as_an_entry_records_it(entries, statement):
    with pytest.raises((TypeError, LookupError, RuntimeError, AttributeError, pickle.PicklingError)) as raised:
        exec(statement, dict(NAMES))

    patterns = [entry.message for entry in entries if entry.exception == raised.typename]
    assert [pattern for pattern in patterns if re.search(pattern, str(raised.value))]
