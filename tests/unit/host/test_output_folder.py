"""Commands that write into a folder which already holds results: no failure is lost, and no old pass stands."""

import dataclasses
import datetime
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hookmatrix.cli import main
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import select
from hookmatrix.results.layout import is_output
from hookmatrix.results.model import Status, status_of
from hookmatrix.run.identity import RunId
from hookmatrix.run.ledger import CellFiles, Ledger
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.settings import Settings
from support.project import NOX, Project
from support.results import case

pytestmark = pytest.mark.slow

KINDS = {
    "whole": ({}, ["a", "b"]),
    "only a": ({"pytest_args": ("-k", "a")}, ["a"]),
    "only b": ({"pytest_args": ("-k", "b")}, ["b"]),
    "repro of a": ({"only": ("a@eager",)}, ["a"]),
    "hunt": ({"hunt_minutes": 1.0}, ["search"]),
}
MATRIX = "{schema: 1, devices: cpu, frameworks: {torch: {packages: torch}, paddle: {packages: paddlepaddle}}}"
SECONDS = itertools.count(datetime.datetime(2026, 1, 1, tzinfo=datetime.timezone.utc).timestamp())


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("matrix.yaml").write_text(MATRIX)
    return Project(tmp_path)


def run(kind="whole", *, fails=False, name="torch_cpu", **given):
    """Write what a run writes, later than all before it. Only the outcomes are made up. The last case can fail."""
    asked, names = KINDS[kind]
    options = RunOptions(settings=Settings.read(given), id=RunId(next(SECONDS), os.urandom(4).hex()), **asked)
    matrix = load_cells(options.settings)
    pending = dataclasses.replace(prepare(*select(matrix, [name]), options).pending, started=options.id.started)
    cases = [case(each) for each in names]
    if fails:
        cases[-1] = case(names[-1], "fail", observation={"script": "pass"} if kind == "hunt" else None)
    result = dataclasses.replace(
        pending,
        status=status_of(cases)[0],
        reason=None,
        cases=cases,
        partial=kind not in ("whole", "hunt"),
        collected=[each.label for each in cases],
        collected_total=len(cases),
        collected_hash="0",
        framework_version="1",
        python="3",
        packages={"a": "1"},
        computed_on="cpu",
    )
    ledger = Ledger(options, [pending], matrix)
    ledger.begin()
    ledger.enter([CellFiles(result, f"the log of {kind}", {})])
    return ledger.results()


def hookmatrix(command):
    try:
        return main(command.split())
    except SystemExit as refusal:
        return refusal.code


def reread(path="reports"):
    shutil.rmtree("again", ignore_errors=True)
    return hookmatrix(f"merge {path} --out again")


def plan(capsys, flags=""):
    capsys.readouterr()
    assert hookmatrix(f"list torch_cpu --json {flags}") == 0
    Path("plan.json").write_text(capsys.readouterr().out)


def contents(folder="reports"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def statuses(path="reports/results.json"):
    return {cell["id"]: cell["status"] for cell in json.loads(Path(path).read_bytes())["cells"]}


@pytest.mark.parametrize(
    ("red", "green"),
    [("whole", "hunt"), ("hunt", "whole"), ("whole", "only a"), ("whole", "repro of a"), ("only b", "only a")],
)
def test_a_run_of_something_else_keeps_a_red_result_until_that_has_run_again(red, green):
    run(red, fails=True)

    results = run(green)

    assert results.exit_code == 0
    assert [entry.status for entry in results.earlier] == [Status.FAILED]
    assert {path.read_text() for path in Path().glob("reports/*/log.txt")} == {
        f"the log of {red}",
        f"the log of {green}",
    }
    assert len(list(Path().glob("reports/*/findings/search.py"))) == (red == "hunt")
    assert all(is_output(path) for path in Path().glob("reports/*/*"))
    assert reread() == 1

    run(red)
    assert reread() == 0


@pytest.mark.parametrize(("kind", "given"), [("hunt", {"seed": "1"}), ("whole", {"suite": "own"})])
def test_nor_does_another_seeds_hunt_or_another_suite_erase_one(project, kind, given):
    project.write("own/test_it.py", "")
    run(kind, fails=True)
    run(kind, **given)
    assert reread() == 1


def test_a_run_of_the_same_leaves_one_folder():
    for fails in (True, True, False):
        run(fails=fails)
        assert [path.parent.name for path in Path().glob("reports/*/results.json")] == ["torch_cpu"]


@pytest.mark.parametrize("order", [("whole", "hunt", "hunt"), ("hunt", "whole")])
def test_beside_a_hunt_the_suites_result_still_answers_for_the_cell(project, capsys, order):
    for kind in order:
        run(kind)
    plan(capsys)

    assert hookmatrix("merge reports --plan plan.json --out reports") == 0
    project.run("-s", "report", program=NOX)
    assert [name.partition("-")[0] for name in statuses()] == ["torch_cpu", "torch_cpu~hunt"]


def test_a_run_keeps_a_red_result_that_was_merged_into_its_folder():
    run()
    run(fails=True, out="elsewhere")
    assert hookmatrix("merge elsewhere --out reports") == 1
    run(name="paddle_cpu")
    assert reread() == 1


def test_a_plan_made_with_another_suite_than_the_matrixs_is_answered_by_that_suite(project, capsys):
    project.write("own/test_it.py", "")
    run("only a", suite="own")
    plan(capsys, "--suite own -- -k a")
    assert hookmatrix("merge reports --plan plan.json --out again") == 0
    for flags in ("-- -k a", "--suite own"):
        plan(capsys, flags)
        assert hookmatrix("merge reports --plan plan.json --out again") == 3


def test_a_plan_binds_the_default_chip(capsys):
    Path("matrix.yaml").unlink()
    run(name="torch_npu", chip="310p")
    assert hookmatrix("list torch_npu --json") == 0
    Path("plan.json").write_text(capsys.readouterr().out)
    assert hookmatrix("merge reports --plan plan.json --out again") == 3
    assert "chip: 910b -> 310p" in capsys.readouterr().out


@pytest.mark.parametrize("merged_there", [False, True])
@pytest.mark.parametrize("source", ["older", "narrower", "hunted", "other", "green.xml"])
def test_merge_refuses_to_hide_a_red_result(capsys, source, merged_there):
    run(out="older")
    if merged_there:
        run(fails=True, out="red")
        assert hookmatrix("merge red") == 1
    else:
        run(fails=True)
    run("only a", out="narrower")
    run("hunt", out="hunted")
    run(name="paddle_cpu", out="other")
    Path("green.xml").write_text('<testsuite><testcase name="a"/></testsuite>')
    before = contents()

    assert hookmatrix(f"merge {source}") == 2

    assert "reports holds a red result for torch_cpu" in capsys.readouterr().err
    assert contents() == before
    assert hookmatrix(f"merge {source} reports") != 0


def test_merge_lets_a_later_run_of_the_same_cases_replace_it():
    run(fails=True)
    run(out="later")
    assert hookmatrix("merge later") == 0
    assert reread() == 0


def test_between_junit_files_their_times_decide():
    Path("green.xml").write_text('<testsuite><testcase name="a"/></testsuite>')
    os.utime("green.xml", (0, 0))
    Path("red.xml").write_text('<testsuite><testcase name="a"><failure/></testcase></testsuite>')
    assert (hookmatrix("merge red.xml"), hookmatrix("merge green.xml")) == (1, 2)
    Path("green.xml").touch()
    assert hookmatrix("merge green.xml") == 0


def require_withdrawn(before):
    assert statuses()["torch_cpu"] == "missing"
    for folder in ("reports", "reports/torch_cpu"):
        assert Path(folder, "results.earlier.json").read_bytes() == before[Path(folder, "results.json")]
        assert "<error" in Path(folder, "junit.xml").read_text()
        assert reread(folder) == 3
    assert Path("reports/torch_cpu/log.txt").read_text() == "the log of whole"
    assert "All as expected" not in Path("reports/summary.md").read_text()


@pytest.mark.parametrize(
    "command",
    [
        "run torch_cpu --install absent.whl",
        "run torch_cpu torhc_cpu",
        "run --seed many",
        "run --instal my_wheel.whl",
        "run -j 0",
        "--matrix absent.yaml run torch_*",
        "run --suite absent",
        "run torch_cpu -- --pdb",
    ],
)
def test_after_an_early_exit_the_old_pass_is_kept_and_does_not_count(capsys, command):
    run(out="copy")
    run()
    before = contents()

    assert (hookmatrix(command), hookmatrix(command)) == (2, 2)

    require_withdrawn(before)
    plan(capsys)
    assert hookmatrix("merge copy --out reports") == 2
    assert hookmatrix("merge reports --plan plan.json --out reports") == 3
    run()
    assert reread() == 0
    assert not list(Path().glob("reports/**/results.earlier.json"))


@pytest.mark.parametrize(
    ("arguments", "env", "code"),
    [
        ("-s torch_cpu", {"HOOKMATRIX_SEED": "many"}, 2),
        ("-t cpu -j2", {"HOOKMATRIX_INSTALL": "absent.whl"}, 1),
        ("-k torch", {"HOOKMATRIX_MATRIX": "absent.yaml"}, 2),
        ("-s torch_cpu torhc_cpu", {}, 3),
    ],
)
def test_the_same_holds_under_nox(project, arguments, env, code):
    run()
    before = contents()

    project.run(*arguments.split(), program=NOX, env=env, code=code)

    require_withdrawn(before)
    project.run("-s", "report", program=NOX, code=1)
    assert statuses()["torch_cpu"] == "missing"


def test_and_if_the_run_is_killed_before_it_begins_a_cell(project):
    run()
    before = contents()
    script = """if True:
        import os, hookmatrix.cli, hookmatrix.run.scheduler
        hookmatrix.run.scheduler.prepare = lambda *_: os.kill(os.getpid(), 9)
        hookmatrix.cli.main(["run"])
    """
    project.run("-c", script, program=NOX[:1], code=-9)
    require_withdrawn(before)


@pytest.mark.parametrize("command", ["run paddle_cpu --suite absent", "run torhc_cpu", "hunt torch_cpu --suite ."])
def test_an_early_exit_makes_the_folder_red_but_spares_the_results_that_were_not_asked_for(command):
    run()
    before = contents("reports/torch_cpu")

    assert hookmatrix(command) == 2

    assert reread() == 3
    assert contents("reports/torch_cpu") == before
    run(name="paddle_cpu")
    assert reread() == 0


def test_what_runs_no_cell_leaves_the_folder_alone(project):
    run()
    before = contents()
    for command in ("run --help", "run --dry-run --suite absent", "list --json", "build torhc_cpu"):
        hookmatrix(command)
    for arguments in ("-l", "--list -s torch_cpu", "-s hunt -- --help"):
        project.run(*arguments.split(), program=NOX)
    assert contents() == before


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.sampled_from(list(KINDS)), st.booleans()), min_size=2, max_size=5))
@example([("whole", True), ("only b", False), ("hunt", False), ("only a", False)])
def test_in_any_order_of_runs_a_failure_counts_until_its_case_has_run_again(runs):
    shutil.rmtree("reports", ignore_errors=True)
    failing = set()
    for kind, fails in runs:
        run(kind, fails=fails)
        names = KINDS[kind][1]
        failing -= set(names)
        if fails:
            failing.add(names[-1])

    reread()

    cells = json.loads(Path("again/results.json").read_bytes())["cells"]
    assert failing <= {each["id"] for cell in cells for each in cell["cases"] if each["outcome"] == "fail"}
    run("whole")
    run("hunt")
    assert reread() == 0
