"""What was asked against what ran."""

import dataclasses
import json
from unittest import mock

import pytest

from hookmatrix.cli import main
from hookmatrix.reports import folder, github
from hookmatrix.reports.bug_report import bug_report
from hookmatrix.reports.terminal import print_results
from hookmatrix.results.merging import checked, merge
from hookmatrix.results.model import Definition, InstallRecord, SuiteRecord
from hookmatrix.results.verdict import is_release
from hookmatrix.run.transcript import Transcript
from hookmatrix_cell.protocol import events
from support.project import Project
from support.results import case, cell

INSTALL = {"installs": [InstallRecord(kind="requirement", spec="x")]}


def ran(name, version, python="3.11.7", *, asked="3.2.2", ready_made=False, **fields):
    definition = Definition(hash="h", version=asked, python="3.11", ready_made=ready_made)
    evidence = {
        "harness": "h",
        "suite": SuiteRecord(hash="h", builtin=True),
        "packages": {"numpy": "1"},
        "computed_on": "cpu",
        "collected": ["a@eager"],
        "collected_hash": "h",
        "collected_total": 1,
    }
    return cell(name, case("a"), definition=definition, framework_version=version, python=python, **evidence | fields)


@pytest.mark.parametrize(
    ("result", "status", "noted"),
    [
        (ran("paddle_cpu-3.2.2", "3.2.2"), "passed", False),
        (ran("paddle_cpu-3.2.2", "3.3.1", ready_made=True), "error", False),
        (ran("paddle_cpu-3.2.2", "3.3.1", engine="host"), "error", False),
        (ran("paddle_cpu-py3.12", "3.2.2", ready_made=True), "error", False),
        (ran("paddle_cpu-3.2.2-py3.12", "3.2.2", "3.12.1"), "passed", False),
        (ran("paddle_cpu-py3.12", "3.3.1", "3.12.1", ready_made=True), "passed", True),
        (ran("paddle_cpu", "3.3.1", ready_made=True), "passed", True),
        (ran("paddle_cpu", "3.2.2", "3.10.4", engine="host"), "passed", True),
        (ran("paddle_cpu", "3.3.1"), "error", False),
        (ran("paddle_cpu", "3.2.2", "3.10.4"), "error", False),
        (ran("paddle_cpu", "3.3.1", installed={"mylib": ["mylib"]}, **INSTALL), "error", False),
        (ran("paddle_cpu", "3.3.1", installed={"paddlepaddle": ["paddle"]}, **INSTALL), "passed", True),
        (ran("paddle_cpu", None), "error", False),
        (ran("paddle_npu", "3.2.2", computed_on="cpu"), "error", False),
    ],
)
def test_a_version_in_the_name_must_hold_and_any_other_is_noted(result, status, noted):
    judged = checked(result)
    assert (judged.status, bool(judged.notes)) == (status, noted)
    assert checked(judged) == judged


@pytest.mark.parametrize(
    ("build", "asked", "same"),
    [
        ("2.13.0+cpu", "2.13.0", True),
        ("2.10.0", "2.10", True),
        ("2.1.0", "2.10", False),
        ("1.3.11.0", "1.3.11", True),
        ("2.13.0.post1", "2.13.0", True),
        ("2.13.1", "2.13.0", False),
        ("2.13.0a0+git12ab", "2.13.0", False),
        ("2.13.0+cu126", "2.13.0+cpu", False),
        ("a vendor's build", "2.13.0", False),
    ],
)
def test_which_builds_are_a_release(build, asked, same):
    assert is_release(build, asked) == same


def reports(results, out, capsys):
    folder.write_merged(out, results)
    print_results(results, out)
    texts = {name: (out / name).read_text() for name in ("results.json", "junit.xml", "summary.md", "index.html")}
    return texts | {"terminal": capsys.readouterr().out, "annotations": "\n".join(github.annotations(results))}


def test_every_report_says_that_another_version_ran(tmp_path, capsys):
    texts = reports(merge([ran("paddle_cpu", "3.3.1", ready_made=True)]), tmp_path, capsys)
    assert [name for name, text in texts.items() if "ran on paddle 3.3.1, not on the matrix" not in text] == []


def test_the_settings_that_a_cell_reports_are_in_every_report(tmp_path, capsys):
    settings = {"MIN_GRAPH_SIZE (sot)": "0"}
    event = events.Environment(python="3.11.7", packages={}, base_packages=None, installed={}, settings=settings)
    transcript = Transcript(mock.Mock())
    transcript.on_error_line(events.PREFIX + events.dumps(event))
    result = cell("paddle_cpu", case("a"), **transcript.fields)

    texts = reports(merge([result]), tmp_path, capsys)

    assert json.loads(texts["results.json"])["cells"][0]["settings"] == settings
    assert '<property name="setting.MIN_GRAPH_SIZE (sot)" value="0"/>' in texts["junit.xml"]
    assert '"settings":{"MIN_GRAPH_SIZE (sot)":"0"}' in texts["index.html"]
    for text in (texts["summary.md"], texts["terminal"], bug_report(result, result.cases[0], [result], None)):
        assert "MIN_GRAPH_SIZE (sot) = 0" in text


def test_a_failed_control_is_reported_once(tmp_path, capsys):
    blocked = [case(f"c{n}", "error", failed_control="saving", reason="the weights came back as 0") for n in range(7)]
    texts = reports(merge([cell("torch_cpu", case("a"), *blocked)]), tmp_path, capsys)
    for name in ("summary.md", "terminal", "annotations"):
        assert texts[name].count("the weights came back as 0") == 1
        assert texts[name].count("saving fails without any hook") == 1
    assert "so 7 cases could not be judged" in texts["index.html"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (INSTALL, "installs: none -> x"),
        ({"seed": 1}, "seed: 0 -> 1"),
        ({"pytest_args": ["-p", "x"]}, "pytest arguments: none -> -p x"),
        ({"packages": {"numpy": "2"}}, "numpy: 1 -> 2"),
        ({"settings": {"LEVEL": "0"}}, "settings: none -> LEVEL = 0"),
        ({"driver": "25"}, "driver: none -> 25"),
        ({"definition": Definition(hash="h", version="3.2.2", python="3.11", env={"A": "1"})}, "variables"),
    ],
)
def test_shards_that_differ_are_refused_and_the_difference_is_named(change, named):
    first = ran("paddle_cpu", "3.2.2", shard="1/2", collected_total=2)
    second = dataclasses.replace(first, shard="2/2", cases=[case("b")], collected=["b@eager"])
    assert merge([first, second]).exit_code == 0

    (joined,) = merge([first, dataclasses.replace(second, **change)]).cells

    assert joined.status == "error"
    assert named in joined.reason


@pytest.mark.parametrize(
    "arguments",
    [
        "--device=cpu",
        "--device cpu",
        "--framework=torch",
        "--mode=inductor",
        "--mode eager --mode ast",
        "@more",
        "-o addopts=--device=cpu",
    ],
)
def test_an_argument_that_contradicts_the_cell_is_bad_usage(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    project.matrix(paddle_npu={"modes": ["eager"], "suite": "suite"})
    project.write("suite/conftest.py", 'pytest_plugins = ["hookmatrix_cell.plugin"]')
    project.write("suite/more", "--device=cpu\n")

    assert main(["run", "paddle_npu", "--", *arguments.split()]) == 2
    assert "paddle_npu" in capsys.readouterr().err
    assert not (tmp_path / "reports").exists()


@pytest.mark.parametrize(("value", "code"), [("cpu", 2), ("CUDA:0", 2), ("npu:0", 3), ("Ascend", 3)])
def test_a_suites_own_device_option_may_not_name_another_device(tmp_path, monkeypatch, value, code):
    monkeypatch.chdir(tmp_path)
    Project(tmp_path).write("suite/test_it.py", "")
    assert main(["run", "paddle_npu", "--suite=suite", f"--device-root={tmp_path}", "--", f"--device={value}"]) == code


def test_failures_are_printed_as_they_come_but_a_failed_control_once_and_not_without_end():
    transcript = Transcript(mock.Mock())
    for number in range(50):
        control = "saving" if number < 5 else None
        ended = events.CaseEnded(id=f"c{number}", nodeid="", outcome="fail", reason="a\nb", failed_control=control)
        transcript.on_error_line(events.PREFIX + events.dumps(ended))

    lines = [call.args[0] for call in transcript.task.announce.call_args_list]
    assert lines[:2] == ["saving fails without any hook", "fail: c5: a"]
    assert lines[20:] == ["further failures are only counted, until the cell ends"]


def test_a_users_comparison_gets_a_table_of_hooks_by_modes(tmp_path, capsys):
    cases = [case("a", hooks={"clip": "same"}), case("a", "fail", "sot", hooks={"clip": "lost"}), case("other")]
    own = cell("paddle_cpu", *cases, suite=SuiteRecord(hash="h", builtin=False))

    texts = reports(merge([own]), tmp_path, capsys)

    assert "hooks by modes: a\n    hook  eager  sot\n    clip  same   lost\n" in texts["terminal"]
    assert "| hook | eager | sot |\n|---|---|---|\n| clip | same | lost |" in texts["summary.md"]
    assert json.loads(texts["results.json"])["cells"][0]["cases"][0]["hooks"] == {"clip": "same"}
    assert texts["terminal"].count("hooks by modes") == 1
    built_in = dataclasses.replace(own, suite=SuiteRecord(hash="h", builtin=True))
    assert "hooks by modes" not in reports(merge([built_in]), tmp_path, capsys)["terminal"]
