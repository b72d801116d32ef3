import re
import subprocess

import pytest
from markdown_it import MarkdownIt

from hookmatrix.reports.markdown import summary
from hookmatrix.results.model import Definition, Earlier, Results, Status
from support.results import case, cell

HOSTILE = [
    "<img src=x onerror=alert(1)> <!--",
    "a | b\n| c |\n\n# title",
    "```\n<script>x</script>\n````\n~~~",
    "[x](javascript:alert(1)) ![y](https://example.invalid/y) **b** _i_ `c` &amp;",
    "'; echo no; '$(echo no) \\",
    "-x",
]


def written(*cells, **fields):
    return b"".join(summary(Results(merged=True, cells=list(cells), **fields), "printf '%s\\0'")).decode()


def parsed(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)


def texts(text):
    return ["".join(part.content for part in token.children) for token in parsed(text) if token.type == "inline"]


def fences(text, language):
    return [token.content for token in parsed(text) if token.type == "fence" and token.info == language]


def arguments(command):
    return subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout.decode().split("\0")[:-1]


def test_green_run_says_what_did_not_run():
    text = written(
        cell("torch_npu", status=Status.NOT_RUN, reason="no such device"),
        cell("torch_cpu", case("a"), framework_version="2.13.0", modes_not_run=["trace"], timings={"tests": 3}),
        earlier=[Earlier(id="paddle_cpu", status=Status.FAILED, stale=True)],
    )
    assert texts(text) == [
        "✅ hookmatrix: All as expected",
        *("Cell", "Status", "Version", "Cases", "Time"),
        *("torch_cpu", "passed", "2.13.0", "1 pass; modes not run: trace", "tests 3.0s"),
        *("torch_npu", "not-run", "", "no such device", ""),
        "Not counted, from earlier runs:",
        "Cell paddle_cpu (failed, stale)",
    ]


def test_an_extra_mode_that_an_argument_left_out_is_named():
    definition = Definition(hash="1", extra_modes=["fused"])

    text = written(cell("paddle_cpu", case("a"), partial=True, pytest_args=["--mode", "eager"], definition=definition))

    assert "1 pass; modes not run: sot, ast, saved, fused" in texts(text)


def test_failure_has_its_values_and_a_command():
    text = written(cell("torch_cpu", case("a"), case("b", "fail", summary="It fires.", expected=[1], observed=[])))
    assert texts(text)[0] == "❌ hookmatrix: 1 of 1 cell did not pass"
    assert texts(text)[-2:] == ["torch_cpu: fail: b@eager", "Requires: It fires."]
    assert fences(text, "text") == ["expected: [1]\nobserved: []\n"]
    assert list(map(arguments, fences(text, "sh"))) == [["--cell", "torch_cpu", "--case", "b@eager"]]


@pytest.mark.parametrize("status", [Status.ERROR, Status.MISSING])
def test_cell_that_did_not_finish_is_red_although_its_cases_passed(status):
    text = written(cell("torch_cpu", case("a"), status=status, reason="it was killed"))
    assert text.startswith("## ❌")
    assert fences(text, "text") == ["it was killed\n"]


def test_another_tools_failure_has_no_command():
    text = written(cell("unit", case("C::t", "fail", None, reason="boom"), framework=""))
    assert (fences(text, "text"), fences(text, "sh")) == (["boom\n"], [])


@pytest.mark.parametrize("hostile", HOSTILE)
def test_text_stays_text(hostile):
    def report(text):
        failure = case(text, "fail", summary=text, reason=text)
        earlier = [Earlier(id=text, status=Status.PASSED)]
        return written(cell(text, failure, framework="x", framework_version=text, reason=text), earlier=earlier)

    def shape(text):
        return [(token.type, [part.type for part in token.children or ()]) for token in parsed(text)]

    text = report(hostile)
    assert shape(text) == shape(report("plain"))
    assert f"Requires: {hostile}" in texts(text)
    assert fences(text, "text") == [f"{hostile}\n"] * 2
    words = [["--cell", hostile], ["--case", f"{hostile}@eager"]]
    wanted = ["=".join(pair) for pair in words] if hostile.startswith("-") else [*words[0], *words[1]]
    assert arguments(fences(text, "sh")[0]) == wanted


def test_huge_run_is_cut_and_says_by_how_much():
    long = "<界>" * 5000
    failures = [case(f"c{n}", "fail", summary=long, reason=long, expected=long, observed=long) for n in range(20)]
    text = written(*(cell(f"torch_cpu-{n}", *failures, reason=long, framework_version=long) for n in range(300)))
    assert len(text.encode()) < 500_000
    left_out = int(re.search(r"Left out: (\d+) of 6000 failures", text)[1])
    assert left_out + len(fences(text, "sh")) == 6000 > left_out
    assert re.search(r"Left out: \d+ of 300 cells\.", text)


def test_cell_with_many_failures_does_not_crowd_out_another():
    many = cell("torch_cpu", *(case(f"c{n}", "fail") for n in range(500)))
    assert "paddle_cpu: crash: only@eager" in texts(written(many, cell("paddle_cpu", case("only", "crash"))))
