import codecs
import json
import random
import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from hookmatrix.cli import main
from hookmatrix.matrix.selection import Chosen
from hookmatrix.reports.junit import junit
from hookmatrix.results.codec import decode, encode
from hookmatrix.results.junit_input import read_junit
from hookmatrix.results.merging import merge
from hookmatrix.results.model import Status, SuiteRecord
from hookmatrix_cell.protocol.outcomes import Outcome
from support.results import case, cell, store

CASES = (
    '<testcase classname="k" name="café" time="1.5"/>'
    '<testcase classname="k" name="b"><failure message="no"/></testcase>'
)
SUITE = f'<testsuite name="s" tests="2" failures="1">{CASES}</testsuite>'
DECLARED = '<?xml version="1.0" encoding="{}"?>\n' + SUITE

# Jenkins's schema, junit-10.xsd, as far as it concerns what is written: each element's children and attributes.
JENKINS = {
    "testsuites": ("testsuite", "name time tests failures errors"),
    "testsuite": ("properties testcase", "name tests failures errors skipped time timestamp"),
    "properties": ("property", ""),
    "property": ("", "name value"),
    "testcase": ("skipped error failure system-out", "name classname time"),
    "system-out": ("", ""),
    **dict.fromkeys(("skipped", "error", "failure"), ("", "type message")),
}


def parsed(data):
    root = etree.fromstring(data)
    for element in root.iter():
        children, attributes = JENKINS[element.tag]
        assert {child.tag for child in element} <= set(children.split())
        assert set(element.attrib) <= set(attributes.split())
        assert re.fullmatch(r"\d+\.\d{3}", element.get("time", "0.000"))
    for suite in (root, *root):
        for attribute, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
            assert int(suite.get(attribute)) == len(list(suite.iter(tag)))
    return root


@pytest.fixture
def merged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def merged(*arguments, code, out="out"):
        assert main(["merge", *map(str, arguments), "--out", out]) == code
        parsed((tmp_path / out / "junit.xml").read_bytes())
        return {cell["id"]: cell for cell in json.loads((tmp_path / out / "results.json").read_bytes())["cells"]}

    return merged


FORMS = {
    "testsuite root": SUITE,
    "testsuites root": f"<testsuites>{SUITE}</testsuites>",
    "nested suites": f'<testsuites><testsuite tests="2"><testsuite>{SUITE}</testsuite></testsuite></testsuites>',
    "no counts": f"<testsuite>{CASES}</testsuite>",
    "wrong counts": f'<testsuite tests="99" failures="0" errors="many">{CASES}</testsuite>',
    "a namespace": SUITE.replace("<testsuite", '<testsuite xmlns="urn:x"'),
    "blank lines first": "\n\n" + DECLARED.format("UTF-8"),
    "a byte-order mark": codecs.BOM_UTF8 + DECLARED.format("UTF-8").encode(),
    "UTF-16": DECLARED.format("UTF-16").encode("utf-16"),
    "UTF-16 said to be UTF-8": DECLARED.format("UTF-8").encode("utf-16"),
    "UTF-8 said to be UTF-16": DECLARED.format("UTF-16"),
    "Latin-1": DECLARED.format("ISO-8859-1").encode("latin-1"),
    "Windows's code page, undeclared": SUITE.encode("cp1252"),
    "GBK": DECLARED.format("GBK").encode("gbk"),
    "a DOCTYPE that is not fetched": '<!DOCTYPE testsuite SYSTEM "file:///no/such.dtd">' + SUITE,
    "a DOCTYPE in the output": SUITE.replace(
        "</testsuite>", '<system-out><![CDATA[<!DOCTYPE a [<!ENTITY b "c">]>]]></system-out></testsuite>'
    ),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_junit_is_read_in_any_form(content):
    result = read_junit(content if isinstance(content, bytes) else content.encode(), "x", "x.xml")
    assert [(c.id, c.outcome, c.duration) for c in result.cases] == [("k::café", "pass", 1.5), ("k::b", "fail", 0)]
    assert result.status is Status.FAILED


TIMES = {"0,25": 0.25, "1,234": 1.234, "1,234.5": 1234.5, "1.234,5": 1234.5, "1 234,5": 1234.5, "1,234,567": 1234567}


@pytest.mark.parametrize(
    ("text", "seconds"), (TIMES | {"1e-3": 0.001, "2s": 2, "": 0, "NaN": 0, "-1": 0, "soon": 0}).items()
)
def test_times_are_read_in_any_locale(text, seconds):
    data = f'<testsuite><testcase name="a" time="{text}"/></testsuite>'.encode()
    assert read_junit(data, "x", "x.xml").cases[0].duration == seconds


@pytest.mark.parametrize("message", ["\x1b[31mno\0", "&#27;[31mno&#x0;"])
def test_escape_and_nul_characters_are_written_out(merged, tmp_path, message):
    (tmp_path / "a.xml").write_text(SUITE.replace('"no"', f'"{message}"').replace("é", "e"))
    assert merged("a.xml", code=1)["a"]["cases"][1]["reason"] == r"\x1b[31mno\x00"


@pytest.mark.parametrize(
    "body",
    [
        '<error message="no start"/><testcase name="a"/>',
        '<testcase name="a" status="failed"/>',
        '<testcase name="a"><skipped/><failure/></testcase>',
    ],
)
def test_a_failure_counts_wherever_a_tool_puts_it(body):
    assert read_junit(f"<testsuite>{body}</testsuite>".encode(), "x", "x.xml").status is Status.FAILED


UNREADABLE = {
    "is empty": "",
    "cut short": SUITE[:-20],
    "holds no test case": "<testsuites/>",
    "declares XML entities": '<!-- a --><!DOCTYPE t [<!ENTITY e SYSTEM "secret.txt">]>'
    + SUITE.replace("/>", ">&e;</testcase>", 1),
    "is not XML": "<testsuite>" * 3000 + CASES + "</testsuite>" * 3000,
}


@pytest.mark.parametrize(("reason", "content"), UNREADABLE.items(), ids=UNREADABLE)
def test_an_unreadable_file_is_its_cells_error_and_the_rest_are_merged(merged, tmp_path, reason, content):
    store(tmp_path / "in", cell("torch_cpu", case("a")))
    (tmp_path / "in/bad.xml").write_text(content)
    cells = merged("in", code=3)
    assert (cells["torch_cpu"]["status"], cells["bad"]["status"]) == ("passed", "error")
    assert reason in cells["bad"]["reason"]


def test_a_damaged_or_doctored_results_file_is_not_green(merged, tmp_path):
    store(tmp_path / "in", cell("torch_cpu", case("a")), cell("paddle_cpu", case("a", "fail"), status=Status.PASSED))
    store(tmp_path / "in", cell("jittor_cpu", case("a"), collected=["a@eager", "b@eager"]))
    path = tmp_path / "in/torch_cpu/results.json"
    path.write_bytes(path.read_bytes()[:-10])
    statuses = {name: cell["status"] for name, cell in merged("in", code=3).items()}
    assert statuses == {"torch_cpu": "error", "paddle_cpu": "failed", "jittor_cpu": "error"}


def test_nothing_is_counted_twice(merged, tmp_path):
    store(tmp_path / "in", cell("torch_cpu", case("a")))
    (tmp_path / "in/other.xml").write_text(SUITE)
    (tmp_path / "in/coverage.xml").write_text("<coverage/>")
    (tmp_path / "link.xml").symlink_to("in/other.xml")
    first = merged("in", "in/other.xml", "link.xml", "in/torch_cpu", code=1, out="in")
    assert {name: len(cell["cases"]) for name, cell in first.items()} == {"other": 2, "torch_cpu": 1}
    assert merged("in", code=1, out="in") == first
    assert merged("in", code=1, out="in/below") == first
    assert merged("in", code=1, out="elsewhere") == first


def test_files_of_one_name_are_told_apart_by_their_folders(merged, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name in (
            "linux/junit.xml",
            "mac/junit.xml",
            "linux/unit/report.xml",
            "mac/unit/report.xml",
            "../../up.xml",
        ):
            archive.writestr(name, SUITE)
    assert set(merged("all.zip", code=1)) == {"linux", "mac", "linux/unit/report", "mac/unit/report", "up"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.zip", "out"]


def test_a_planned_cell_without_a_result_is_missing(merged, tmp_path):
    store(tmp_path / "in", cell("torch_cpu", case("a")), cell("jittor_npu", case("a", "fail"), chosen=Chosen.NAME))
    plan = [{"id": "torch_cpu"}, {"id": "jittor_npu", "experimental": True}]
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    assert merged("in", "--plan", "plan.json", code=0)["jittor_npu"]["status"] == "failed"
    (tmp_path / "plan.json").write_text(json.dumps({"include": [*plan, {"id": "paddle_cpu"}]}))
    assert merged("in", "--plan", "plan.json", code=3)["paddle_cpu"]["status"] == "missing"


def shard(number, suite="same", count=3):
    fields = {"collected_hash": "all", "suite": SuiteRecord(hash=suite, builtin=True)}
    return cell("torch_cpu", case(f"c{number}"), shard=f"{number}/{count}", **fields)


@pytest.mark.parametrize(
    ("shards", "status", "reason"),
    [
        ([shard(3), shard(1), shard(2)], Status.PASSED, None),
        ([shard(1), shard(3)], Status.MISSING, "no result came for shard 2/3"),
        ([shard(2)], Status.MISSING, "no result came for shard 1/3, 3/3"),
        (
            [shard(1), shard(2), shard(3, "edited")],
            Status.ERROR,
            "refused to join the shards 1/3 and 3/3, which differ in suite",
        ),
    ],
)
def test_shards_make_one_cell_if_all_are_there(shards, status, reason):
    (joined,) = merge(shards).cells
    assert (joined.status, len(joined.cases)) == (status, len(shards))
    assert (joined.reason or "").startswith(reason or "")


def test_bad_input_is_refused_with_its_cause(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    store(tmp_path / "red", cell("torch_cpu", case("a", "fail")))
    store(tmp_path / "green", cell("torch_cpu", case("a")))
    (tmp_path / "empty").mkdir()
    (tmp_path / "junit.xml").write_text(SUITE)
    (tmp_path / "future.json").write_text('{"schema": 2, "cells": []}')
    messages = {
        "red green": "several results for torch_cpu",
        "absent": "does not exist",
        "empty": "no results.json and no JUnit file",
        "future.json": "upgrade hookmatrix",
        "green --plan future.json": "is not a plan",
        "junit.xml --out .": "would be lost",
    }
    for arguments, message in messages.items():
        assert main(["merge", *arguments.split()]) == 2
        assert message in capsys.readouterr().err
    assert (tmp_path / "junit.xml").read_text() == SUITE


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        ([cell("a_cpu", case("a"), case("b", "differs")), cell("a_npu", status=Status.NOT_RUN)], 0),
        ([cell("a_cpu", case("a")), cell("a_npu", status=Status.NOT_RUN, chosen=Chosen.DEVICE)], 3),
        ([cell("a_npu", status=Status.NOT_RUN)], 3),
        ([cell("a_cpu", case("a", "skipped"), case("b", "unsupported"))], 3),
        ([cell("a_cpu", case("a"), case("b", "fixed"))], 1),
        ([cell("a_cpu", case("a")), cell("a_npu", case("a", "fail"), experimental=True, chosen=Chosen.DEVICE)], 0),
        ([cell("a_npu", case("a", "fail"), experimental=True, chosen=Chosen.NAME)], 1),
        ([cell("a_npu", case("a", "fail"), experimental=True)], 3),
    ],
)
def test_the_exit_code_and_the_junit_file_agree_on_red(cells, code):
    results = merge(cells)
    root = parsed(junit(results))
    assert results.exit_code == code
    assert (root.get("failures") + root.get("errors") != "00") == (code != 0 or any(c.experimental for c in cells))


TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
GENERATED = st.lists(
    st.builds(case, TEXT, st.sampled_from(Outcome), st.none() | TEXT, topic=st.none() | TEXT, reason=TEXT), max_size=6
)


@given(st.dictionaries(st.sampled_from(["a_cpu", "a_npu", "b_cpu", "b_cpu-1.0"]), GENERATED, min_size=1), st.integers())
def test_merging_loses_and_doubles_no_case_in_any_order(cases, seed):
    cells = [cell(name, *own) for name, own in cases.items()]
    shuffled = random.Random(seed).sample(cells * 2, 2 * len(cells))

    results = merge(shuffled)

    assert results == merge(cells) == decode(encode(results), "round trip")
    assert {cell.id: cell.cases for cell in results.cells} == cases
    written = [(each.get("classname"), each.get("name")) for each in parsed(junit(results)).iter("testcase")]
    assert len(set(written)) == len(written) == sum(len(c.cases) + (c.status is Status.ERROR) for c in cells)
