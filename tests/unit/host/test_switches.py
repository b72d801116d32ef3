"""--quick, --libraries and --watch: what was asked against what ran."""

import dataclasses
import json
from pathlib import Path

import pytest

from hookmatrix.cli import main
from hookmatrix.cli.parser import parse
from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import select
from hookmatrix.reports import folder, github
from hookmatrix.reports.terminal import print_results
from hookmatrix.results.comparison import compare_runs
from hookmatrix.results.merging import checked, merge
from hookmatrix.results.model import status_of
from hookmatrix.results.replacing import may_replace
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.settings import Settings
from hookmatrix_cell.runner.launch import pytest_arguments
from support.results import case, store

OF_A_LIBRARY = case("lora", nodeid="libraries/test_peft.py::test_lora[eager]")


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("mine/test_it.py").touch()


def prepared(arguments, name="torch_cpu"):
    settings = Settings.read(vars(parse(["run", *arguments.split()])), {})
    (choice,) = select(load_cells(settings), [name])
    return prepare(choice, RunOptions(settings=settings))


def ran(arguments, *cases, name="torch_cpu", **fields):
    pending = prepared(arguments, name).pending
    cases = list(cases or [case("a")])
    evidence = {
        "status": status_of(cases)[0],
        "reason": None,
        "python": "3.11.7",
        "framework_version": pending.definition.version,
        "packages": {"numpy": "1"},
        "computed_on": "cpu",
        "collected": [each.label for each in cases],
        "collected_hash": "h",
        "collected_total": len(cases),
    }
    return checked(dataclasses.replace(pending, cases=cases, **evidence | fields))


def test_a_switch_takes_no_value_and_is_a_variable_too():
    options = parse(["--quick", "run", "--libraries", "torch_cpu"])
    settings = Settings.read(vars(options), {"HOOKMATRIX_QUICK": "0", "HOOKMATRIX_WATCH": "False"})
    assert (options.cells, settings.quick, settings.libraries, settings.watch) == (["torch_cpu"], True, True, False)
    assert Settings.read(None, {"HOOKMATRIX_WATCH": "1"}).watch
    with pytest.raises(UsageError, match=r"HOOKMATRIX_QUICK: .* write true or false"):
        Settings.read(None, {"HOOKMATRIX_QUICK": "maybe"})


def test_the_cells_pytest_gets_what_was_asked():
    assert "--quick" in pytest_arguments(prepared("--quick").job, Path())
    assert "hookmatrix_cell.watch.plugin" in pytest_arguments(prepared("--watch --suite mine").job, Path())
    assert not {"--quick", "hookmatrix_cell.watch.plugin"}.intersection(pytest_arguments(prepared("").job, Path()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --quick --suite mine", "--quick is for the hook suite"),
        ("run --libraries --suite mine", "--libraries is for the hook suite"),
        ("run --watch", "--watch is for your own tests"),
        ("hunt --libraries", "leave out --libraries and HOOKMATRIX_LIBRARIES"),
    ],
)
def test_a_switch_that_could_do_nothing_is_refused(capsys, arguments, message):
    assert main([*arguments.split(), "torch_cpu"]) == 2
    assert message in capsys.readouterr().err


def test_a_refused_run_withdraws_the_pass_of_only_the_cell_after_a_switch():
    store(Path("reports"), ran(""), ran("", name="paddle_cpu"))

    assert main(["run", "--watch", "torch_cpu"]) == 2

    cells = json.loads(Path("reports/results.json").read_text())["cells"]
    assert [each["id"] for each in cells if each["stale"]] == ["torch_cpu"]


def test_every_report_says_that_a_quick_result_is_partial(capsys):
    results = merge([ran("--quick")])
    folder.write_merged(Path("out"), results)
    print_results(results, Path("out"))

    texts = [Path("out", name).read_text() for name in ("results.json", "junit.xml", "summary.md", "index.html")]
    texts += [capsys.readouterr().out, "\n".join(github.annotations(results))]
    assert all("ran only the quick cases, so this result is partial" in text for text in texts)
    assert (results.exit_code, results.cells[0].partial) == (0, True)


@pytest.mark.parametrize("switch", ["--quick", "--libraries", "--watch"])
@pytest.mark.parametrize(("planned", "given"), [(True, True), (True, False), (False, True)])
def test_a_result_answers_only_a_plan_with_the_same_switches(capsys, switch, planned, given):
    suite = "--suite mine" if switch == "--watch" else ""
    main(["list", "torch_cpu", "--json", *suite.split(), *[switch] * planned])
    Path("plan.json").write_text(capsys.readouterr().out)
    store(Path("reports"), ran(f"{suite} {switch * given}", OF_A_LIBRARY, hooks_watched=1))

    assert main(["merge", "reports", "--plan", "plan.json"]) == (0 if planned == given else 3)


def test_a_plan_from_before_the_switches_asks_for_the_whole_suite():
    Path("plan.json").write_text('[{"id": "torch_cpu"}]')
    store(Path("reports"), ran("--quick"))
    assert main(["merge", "reports", "--plan", "plan.json"]) == 3


@pytest.mark.parametrize(
    ("arguments", "fields", "reason"),
    [
        ("--libraries", {}, "no library's case executed"),
        ("--watch --suite mine", {}, "the tests were not watched"),
        ("--watch --suite mine", {"hooks_watched": 0}, "saw no hook"),
    ],
)
def test_a_switch_that_had_no_effect_is_not_green(arguments, fields, reason):
    result = ran(arguments, case("a"), dataclasses.replace(OF_A_LIBRARY, outcome=case("", "skipped").outcome), **fields)
    assert result.status == "error"
    assert reason in result.reason


@pytest.mark.parametrize(("hooks", "status"), [(0, "error"), (3, "passed")])
def test_one_shard_may_see_no_hook_if_another_does(hooks, status):
    first = ran("--watch --suite mine --shard 1/2", case("a"), collected_total=2, hooks_watched=0)
    second = ran("--watch --suite mine --shard 2/2", case("b"), collected_total=2, hooks_watched=hooks)
    assert (first.status, merge([first, second]).cells[0].status) == ("passed", status)


def test_a_framework_without_libraries_says_so():
    result = ran("--libraries", name="jittor_cpu")
    assert (result.status, result.notes) == ("passed", ["ran no library: hookmatrix has no library cases for jittor"])
    assert not prepared("--libraries", "jittor_cpu").overlay


def test_the_libraries_are_pinned_unless_they_are_named():
    pinned = prepared("--libraries")
    moved = prepared("--libraries --install Transformers")

    (pin,) = set(pinned.overlay.support) - set(moved.overlay.support)
    assert pin.startswith("transformers==")
    assert any(name.startswith("suite/hooks/libraries/test_") for name in pinned.payload(0).entries)
    assert not any(name.startswith("suite/hooks/libraries/") for name in prepared("").payload(0).entries)


@pytest.mark.parametrize(
    ("old", "new", "replaces"),
    [
        ("", "--quick", False),
        ("--quick", "", True),
        ("--libraries", "", False),
        ("", "--libraries", True),
        ("--suite mine --watch", "--suite mine", False),
        ("--suite mine --watch", "--suite mine --watch", True),
    ],
)
def test_a_failure_stays_until_as_much_has_run_again(old, new, replaces):
    failed = ran(old, case("slow", "fail"))
    assert may_replace(ran(new, OF_A_LIBRARY, hooks_watched=1), failed) == replaces


def test_a_finding_that_is_no_longer_watched_for_is_not_mended():
    old = ran("--suite mine --watch", case("a", "fail"), hooks_watched=1)
    comparison = compare_runs(merge([old]), merge([ran("--suite mine")]))
    assert comparison.is_worse
    assert (comparison.changes[0].old, comparison.changes[0].new) == ("with --watch", "without --watch")


def test_a_users_suite_gets_the_known_causes_and_the_findings_that_its_project_accepts():
    before = prepared("--suite mine --watch").pending.suite
    Path("pyproject.toml").write_text('[tool.pytest]\naddopts = ["-x"]\n[tool.hookmatrix.watch]\nkey = 1\n')

    cell = prepared("--suite mine --watch")

    entries = cell.payload(0).entries
    assert entries["suite/pyproject.toml"] == b"[tool.hookmatrix.watch]\nkey = 1\n"
    assert "[[cause]]" in entries["lib/hookmatrix_cell/expectations/torch.toml"].read_text()
    assert cell.pending.suite.expectations != before.expectations
