import json

import pytest
from lxml import html

from hookmatrix.reports.folder import write_merged
from hookmatrix.results.model import Results, Status
from support.results import case, cell


def written(folder, *cells):
    write_merged(folder, Results(merged=True, cells=list(cells)))
    return html.parse(folder / "index.html").getroot()


@pytest.mark.parametrize("text", ["</script><b>", "<!--<script>", "\\</SCRIPT >", "{{script}} {{results}} \\1"])
def test_page_holds_the_results_as_data(tmp_path, text):
    page = written(tmp_path, cell(text, case(text, "fail", traceback=text), framework="x", timings={text: 1}))
    judgement, results, _ = (script.text for script in page.iter("script"))
    assert "<" not in judgement + results
    assert json.loads(results) == json.loads((tmp_path / "results.json").read_bytes())
    assert json.loads(judgement)["cells"][0]["times"] == [[text, 1, "1.0s"]]


@pytest.mark.parametrize(
    ("status", "verdict", "conclusion"),
    [
        (Status.PASSED, "good", "All as expected"),
        (Status.MISSING, "bad", "1 of 1 cell did not pass"),
        (Status.NOT_RUN, "bad", "No cell ran"),
    ],
)
def test_conclusion_needs_no_script(tmp_path, status, verdict, conclusion):
    title = written(tmp_path, cell("torch_cpu", case("a"), status=status)).find(".//h1")
    assert (title.get("class"), title.text) == (verdict, conclusion)
    assert conclusion in (tmp_path / "summary.md").read_text(encoding="utf-8")
