import json

import pytest
from lxml import html

from hookmatrix.reports.folder import write_merged
from hookmatrix.results.model import Results, Status
from support.results import case, cell


def written(folder, *cells):
    write_merged(folder, Results(merged=True, cells=list(cells)))
    return html.parse(folder / "index.html").getroot()


@pytest.mark.parametrize("text", ["</script><b>", "<!--<script>", "\\</SCRIPT >", "{{script}} {{shared}} \\1"])
def test_page_holds_the_results_as_data(tmp_path, text):
    page = written(tmp_path, cell(text, case(text, "fail", traceback=text), framework="x", timings={text: 1}))
    overview, shared, details, _ = (script.text for script in page.iter("script"))
    assert "<" not in overview + shared + details
    (only,) = json.loads(overview)["cells"]
    assert only["times"] == [[text, 1, "1.0s"]]
    ((name, _, _, evidence, _, _),) = only["cases"]
    assert json.loads(shared)[name] == text
    assert text in json.loads(details.split("\n")[evidence])


def test_what_cases_share_is_stored_once(tmp_path):
    fields = {"summary": "The one summary.", "reason": "The one reason.", "observed": "The one value."}
    written(tmp_path, cell("torch_cpu", *(case(f"c{n}", "fail", **fields) for n in range(20))))
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert [page.count(text) for text in fields.values()] == [1, 1, 1]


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
