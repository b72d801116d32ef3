"""JUnit files as real tools write them when something has gone wrong."""

import json

import pytest

from hookmatrix.cli import main
from hookmatrix.results.junit_input import read_junit
from support import ROOT

INPUTS = ROOT / "tests/inputs/junit"


@pytest.fixture
def merge(tmp_path):
    def merge(name, code):
        assert main(["merge", str(INPUTS / name), "--out", str(tmp_path)]) == code
        (cell,) = json.loads((tmp_path / "results.json").read_bytes())["cells"]
        return cell

    return merge


@pytest.mark.parametrize(
    ("name", "code", "outcomes", "cause"),
    [
        ("pytest_interrupted", 1, ["pass", "error"], "when it is interrupted"),
        ("ctest_missing_program", 1, ["pass", "error"], "Unable to find executable"),
        ("header_only_failure", 1, ["pass", "error"], "header counts 1 as failed"),
        ("gtest_old_skip", 3, ["skipped"], "nothing executed"),
        ("two_failures", 1, ["fail"], r"width 2 is wrong\nwidth 3 is wrong"),
        ("suite_log", 1, ["error"], "libcard.so is missing"),
    ],
)
def test_a_file_that_shows_trouble_is_red_and_keeps_the_cause(merge, name, code, outcomes, cause):
    cell = merge(f"{name}.xml", code)
    assert [case["outcome"] for case in cell["cases"]] == outcomes
    assert cause in json.dumps(cell)


def test_a_pass_after_a_retry_stands_and_every_report_says_so(merge, tmp_path, capsys):
    cell = merge("flaky.xml", 0)
    assert [(case["outcome"], case["retries"]) for case in cell["cases"]] == [("pass", 1)]
    reports = [(tmp_path / name).read_text() for name in ("junit.xml", "summary.md", "index.html")]
    assert all("needed a retry" in text for text in (*reports, capsys.readouterr().out))


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ('<testsuite failures="1"><testcase name="a"><flakyFailure/></testcase></testsuite>', "passed"),
        ('<testsuite failures="2"><testcase name="a"><flakyFailure/></testcase></testsuite>', "failed"),
        ('<testsuites errors="1"><testsuite><testcase name="a"/></testsuite></testsuites>', "failed"),
        ('<testsuites><testsuite errors="1"/><testsuite><testcase name="a"/></testsuite></testsuites>', "failed"),
        ('<testsuite><testcase name="a" status="run" result="failed"/></testsuite>', "failed"),
        ('<testsuite><testcase name="a" status="run" result="completed"/></testsuite>', "passed"),
        ('<testsuite tests="3"><testcase name="pytest counts subtests too"/></testsuite>', "passed"),
    ],
)
def test_what_the_header_and_the_attributes_say_counts(text, status):
    assert read_junit(text.encode(), "x", "x.xml").status == status


@pytest.mark.parametrize(
    ("message", "outcome"),
    [("SKIP_RETURN_CODE=4", "skipped"), ("Required Files Missing", "error"), ("Fixture dependency failed", "error")],
)
def test_ctests_real_skips_are_told_from_tests_that_could_not_start(message, outcome):
    text = f'<testsuite><testcase name="a" status="notrun"><skipped message="{message}"/></testcase></testsuite>'
    assert read_junit(text.encode(), "x", "x.xml").cases[0].outcome == outcome


@pytest.mark.parametrize(
    ("name", "encoding", "declared"),
    [
        ("größe naïve señor", "cp1252", None),
        ("测试 ✓", "utf-8", None),
        ("测试", "utf-16-be", None),
        ("测试", "utf-32", None),
        ("测试", "gbk", "GB2312"),
        ("テスト", "shift_jis", "Shift_JIS"),
        ("тест", "koi8-r", "KOI8-R"),
    ],
)
def test_escape_codes_in_the_output_do_not_change_how_names_are_read(name, encoding, declared):
    declaration = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
    colours = "\x1b[31mno\x1b[0m " * 50
    text = f'{declaration}<testsuite name="s" tests="1"><testcase name="{name}"><failure>{colours}</failure></testcase>'
    assert read_junit(f"{text}</testsuite>".encode(encoding), "x", "x.xml").cases[0].id == f"s::{name}"


def test_a_failure_is_a_regression_although_a_later_case_has_its_name(capsys):
    assert main(["diff", str(INPUTS / "dup_old"), str(INPUTS / "dup_new")]) == 1
    assert "t::same: pass -> fail" in capsys.readouterr().out
