"""The rules for the suite's own causes, and the program that runs their scripts. No framework is imported."""

import ast
import sys

import pytest

from causes import run
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.verdicts.expectations import read
from support import ROOT

SUITE = ROOT / "tests" / "hooks"
MOST_LINES = 40


@pytest.fixture(scope="module", params=FRAMEWORKS)
def file(request):
    return read(SUITE / "expectations" / f"{request.param}.toml")


def imported_packages(source):
    packages = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            packages.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            packages.add("." if node.level else node.module.partition(".")[0])
    return packages


def test_the_suite_has_one_tree_of_expectations():
    assert {path.parent for path in SUITE.glob("**/expectations/*.toml")} == {SUITE / "expectations"}


def test_every_entry_has_a_cause_and_every_cause_an_entry(file):
    assert [entry.scope.origin for entry in file.entries if not entry.cause] == []
    assert {entry.cause for entry in file.entries} == set(file.causes)


def test_defects_workarounds_and_silent_or_crashing_causes_have_a_script(file):
    needing = {entry.cause for entry in file.entries if entry.kind in {"silent", "crashes"}}
    needing |= {name for name, cause in file.causes.items() if cause.workaround or cause.review == "defect"}

    assert [name for name in needing if not file.causes[name].script] == []


def test_scripts_are_short_and_stand_alone(file):
    allowed = {file.framework, "numpy", *sys.stdlib_module_names}

    for cause in file.causes.values():
        if cause.script:
            assert len(cause.script.splitlines()) <= MOST_LINES, cause.name
            assert imported_packages(cause.script) <= allowed, cause.name
            assert ("--workaround" in cause.script) == bool(cause.workaround), cause.name


def test_every_script_belongs_to_a_cause(file):
    named = {cause.script_path for cause in file.causes.values() if cause.script}

    assert set((file.path.parent / "scripts" / file.framework).glob("*.py")) == named


def test_a_script_cannot_tell_without_its_framework(file, monkeypatch):
    """Python's own exit status after an error is 1, which would pass for the difference."""
    monkeypatch.setitem(sys.modules, file.framework, None)
    for cause in file.causes.values():
        if cause.script:
            monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
            with pytest.raises(ImportError) as error:
                exec(cause.script, {})
            with pytest.raises(SystemExit, match="2"):
                sys.excepthook(error.type, error.value, None)


def run_one(tmp_path, script, *arguments, scope=""):
    folder = tmp_path / "expectations"
    folder.mkdir(parents=True)
    (folder / "late.py").write_text(f"import os, sys, time\ncured = '--workaround' in sys.argv\n{script}")
    (folder / "torch.toml").write_text(f"""
        schema = 1
        framework = "torch"
        [[cause]]
        name = "late"
        summary = "Too late."
        workaround = "Be early."
        script = "late.py"
        [[entry]]
        features = ["saving"]
        cause = "late"
        reason = "Known."
        {scope}
    """)
    return run.main(["--framework=torch", f"--suite={tmp_path}", *arguments])


@pytest.mark.parametrize(
    ("script", "status", "line"),
    [
        ("sys.exit(0 if cured else 1)", 0, "2 of 2 runs ended as recorded"),
        ("sys.exit(0)", 1, "late: exit 0, the framework is right"),
        ("sys.exit(1)", 1, "late --workaround: exit 1, the difference shows"),
        ("sys.exit(0 if cured else 2)", 1, "late: exit 2, it could not tell"),
        ("os.kill(os.getpid(), 9)", 1, "late: exit -9, it could not tell"),
    ],
)
def test_a_script_must_show_its_difference_and_its_workaround_must_cure_it(tmp_path, capsys, script, status, line):
    assert run_one(tmp_path, script) == status
    assert line in capsys.readouterr().out


def test_a_script_that_hangs_fails(tmp_path, capsys):
    assert run_one(tmp_path, "time.sleep(60)", "--timeout=0.1") == 1
    assert "late: no end within 0.1 s" in capsys.readouterr().out


@pytest.mark.parametrize("scope", ['versions = { python = "<3" }', 'devices = ["npu"]'])
def test_a_run_that_passes_over_every_cause_fails(tmp_path, capsys, scope):
    assert run_one(tmp_path, "sys.exit(0 if cured else 1)", scope=scope) == 1
    assert "passed over  late" in capsys.readouterr().out


def test_an_unknown_cause_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        run_one(tmp_path, "", "early")
    assert 'no cause with a script matches "early"; choose among late' in capsys.readouterr().err
