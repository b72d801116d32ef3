"""The support page that scripts/generate_docs.py writes."""

import runpy

import pytest

from support import ROOT

SCRIPT = runpy.run_path(str(ROOT / "scripts/generate_docs.py"))


@pytest.mark.parametrize(
    ("ranges", "since", "until"),
    [
        ([">=2.10", ">=2.9,<2.11"], "2.9", ""),
        (["<2.9", ">=2.8,<2.10"], "", "before 2.10"),
        (["==3.1.*"], "3.1", "3.1"),
        ([">3.0,<3.1", ">=3.0.5,<=3.1"], "after 3.0", "3.1"),
        (["", ">=2.10"], "", ""),
    ],
)
def test_since_and_until_span_all_entries_of_a_cause(ranges, since, until):
    assert SCRIPT["since_and_until"](ranges) == (since, until)


def test_a_cause_of_an_older_release_is_listed_with_its_end():
    page = "\n".join(SCRIPT["support"]([])).partition("## paddle")[2].partition("## mindspore")[0]
    assert page.index("| Defects |") < page.index("| Documented |") < page.index("| Unsupported |")
    assert "| before 3.3 |" in page
