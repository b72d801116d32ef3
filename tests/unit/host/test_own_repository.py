"""What `init` finds in a repository and adds to a matrix, and what a cell then installs."""

import dataclasses
import json
import os
from pathlib import Path
from unittest import mock

import pytest

from hookmatrix.cli import main
from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import Choice
from hookmatrix.payload import installs
from hookmatrix.payload.installs import Install
from hookmatrix.repro import inputs
from hookmatrix.repro.consent import Consent
from hookmatrix.results.request import asked_terms
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.run.requests import as_of_now
from hookmatrix.settings import Settings
from support import ROOT
from support.project import Project
from support.wheels import wheel

PACKAGE = '[project]\nname = "My.Lib"\n'
EXTRAS = PACKAGE + "[project.optional-dependencies]\ndev = []\ntest = []\n"
GROUPS = PACKAGE + '[dependency-groups]\nbase = ["a"]\ntest = ["b", {include-group = "base"}]\n'
TEST = {"tests/test_it.py": "import torch"}
MATRIX = Path("matrix.yaml")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")


def write(files):
    for name, text in files.items():
        Project(Path.cwd()).write(name, text)


def init(*arguments):
    assert main(["init", "--no-workflow", *arguments]) == 0
    return load_cells(Settings())


def prepared(*given):
    settings = Settings(install=given)
    return prepare(Choice(load_cells(settings)[0]), RunOptions(settings=settings))


@pytest.mark.parametrize(
    ("files", "install", "suite"),
    [
        ({"pyproject.toml": EXTRAS} | TEST, ".[test]", "tests"),
        ({"pyproject.toml": EXTRAS}, ".", None),
        ({"pyproject.toml": GROUPS} | TEST, ". pyproject.toml[test]", "tests"),
        ({"pyproject.toml": PACKAGE, "requirements-dev.txt": "a"} | TEST, ". requirements-dev.txt", "tests"),
        ({"pyproject.toml": PACKAGE, "requirements-dev.txt": "--pre"} | TEST, ".", "tests"),
        ({"setup.py": "setup(extras_require={'tests': []})", "test/a_test.py": ""}, ".[tests]", "test"),
        ({"setup.py": "e = {}\ne['testing'] = []\nsetuptools.setup(extras_require=e)"} | TEST, ".[testing]", "tests"),
        ({"setup.py": "e = dict(dev=[])\nsetup(extras_require=e)"} | TEST, ".[dev]", "tests"),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ntest = a"} | TEST, ".[test]", "tests"),
        ({"pyproject.toml": PACKAGE + "[tool.pytest.ini_options]"} | TEST, ".", "."),
        ({"pyproject.toml": PACKAGE, "conftest.py": ""} | TEST, ".", "."),
        ({"pyproject.toml": PACKAGE, "tests/test_it.py": "open('tests/data.txt')"}, ".", "."),
        ({"pyproject.toml": PACKAGE, "my_lib/tests/test_it.py": ""}, ".", "."),
        ({"pyproject.toml": "[tool.ruff]"} | TEST, "", "."),
        ({"env/pyvenv.cfg": "", "env/bin/python": "", "env/lib/test_it.py": ""}, "", None),
    ],
)
def test_init_finds_what_to_install_and_to_run(files, install, suite):
    write(files)

    cell = init("--devices", "cpu")[0]

    assert (" ".join(cell.install), cell.suite) == (install, suite and Path.cwd() / suite)
    assert len(prepared().overlay.installs) == len(cell.install)


def test_init_says_why_it_cannot_use_a_repository(capsys):
    write({"pyproject.toml": "[project"} | TEST)
    assert not init()[0].install
    assert "pyproject.toml: not valid TOML" in capsys.readouterr().out


def test_init_takes_the_frameworks_that_the_repository_imports():
    write({"pyproject.toml": PACKAGE, "my_lib.py": "from paddle import nn", "tests/test_it.py": "import my_lib"})
    assert {cell.framework for cell in init()} == {"paddle"}


@pytest.mark.parametrize(
    "form", [str, lambda text: text.replace("\n", "\r\n"), lambda text: text.replace("  ", "    ")]
)
def test_a_second_init_adds_and_keeps_every_line(form):
    init("--frameworks", "mindspore", "--devices", "cpu")
    mine = MATRIX.read_text().replace("2.10.0", "2.9.0  # ours") + "# The end"
    MATRIX.write_bytes(form(mine).encode())
    write({"pyproject.toml": EXTRAS} | TEST)

    cells = {cell.id: cell for cell in init("--frameworks", "torch", "--devices", "npu")}

    built_in = {cell.id: cell for cell in load_cells(Settings(matrix=ROOT / "matrix.yaml"))}
    assert list(cells) == ["mindspore_cpu", "mindspore_npu", "torch_cpu", "torch_npu"]
    assert cells["mindspore_npu"].version == "2.9.0"
    assert cells["torch_npu"].entry_hash == built_in["torch_npu"].entry_hash
    assert {(cell.install, cell.suite.name) for cell in cells.values()} == {((".[test]",), "tests")}
    lines = iter(MATRIX.read_bytes().decode().splitlines(keepends=True))
    assert all(line in lines for line in form(mine + "\n").splitlines(keepends=True))


@pytest.mark.parametrize("choice", ["suite:\n", "expectations: known\n"])
def test_a_second_init_leaves_the_hook_suite_to_whoever_chose_it(choice):
    init("--frameworks", "torch")
    MATRIX.write_text(MATRIX.read_text() + choice)
    write({"pyproject.toml": EXTRAS} | TEST)
    assert init()[0].suite is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mine", "matrix.yaml:1: a matrix has the keys"),
        ("{schema: 1, devices: cpu, frameworks: {torch: {packages: torch}}}", "by hand:\ndevices:\n  cuda:\n"),
    ],
)
def test_a_matrix_that_cannot_be_added_to_stays_as_it_is(capsys, text, message):
    MATRIX.write_text(text)
    assert main(["init", "--no-workflow", "--devices", "cuda"]) == 2
    assert message in capsys.readouterr().err
    assert (os.listdir(), MATRIX.read_text()) == (["matrix.yaml"], text)  # noqa: PTH208


@pytest.mark.parametrize(
    ("spec", "kind", "extras"),
    [
        (".[test]", "folder", ("test",)),
        ("-e .[test, dev]", "folder", ("dev", "test")),
        ("../repository/[test]", "folder", ("test",)),
        ("file://HERE[test]", "folder", ("test",)),
        ("odd[name]", "folder", ()),
        ("dist/*.whl[test]", "file", ("test",)),
        ("other[test]", "requirement", ()),
        ("other[test]>=1", "requirement", ()),
    ],
)
def test_the_forms_of_an_install(spec, kind, extras):
    write({"pyproject.toml": EXTRAS, "odd[name]/setup.py": ""})
    wheel(Path("dist"), "my_lib")
    install = Install.parse(spec.replace("HERE", str(Path.cwd())))
    assert (install.kind, install.extras) == (kind, extras)


@pytest.mark.parametrize("spec", ["lists/dev.txt", "-r lists/dev.txt", "pyproject.toml[test]"])
def test_a_list_of_requirements_is_kept_and_names_no_package(spec):
    write({"pyproject.toml": GROUPS, "lists/dev.txt": "b  # why\n-r base.txt", "lists/base.txt": "a\n-r dev.txt"})
    overlay = prepared(spec).overlay
    assert (overlay.support, overlay.requirements, overlay.can_be_kept) == (["b", "a"], [], True)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("./absent[test]", "absent does not exist"),
        ("absent.txt", "absent.txt does not exist"),
        ("pyproject.toml[docs]", "group 'docs' not found"),
        ("pyproject.toml", "is not a wheel"),
        ("-e", "the value is empty"),
        (".[test", "does not exist"),
    ],
)
def test_a_bad_install_names_the_cause(spec, message):
    write({"pyproject.toml": GROUPS})
    with pytest.raises(UsageError, match=message):
        Install.parse(spec)


@pytest.mark.parametrize(
    "files", [{"pyproject.toml": EXTRAS}, {"setup.py": "setup(name='my-lib', extras_require={'test': []})"}]
)
def test_install_adds_to_the_matrixs_and_replaces_the_same_package(files):
    write(files | TEST)
    init()
    built = wheel(Path.cwd().parent, "my_lib")

    def specs(*given):
        return [(Path(each.spec).name, each.extras) for each in prepared(*given).overlay.installs]

    assert specs("torch") == [("repository", ("test",)), ("torch", ())]
    assert specs(".") == [("repository", ("test",))]
    assert specs(str(built)) == [(built.name, ("test",))]


def test_the_matrixs_paths_start_at_its_folder_and_repro_takes_them_from_there():
    write({"ci/matrix.yaml": (ROOT / "matrix.yaml").read_text() + "install: ..[test]", "pyproject.toml": EXTRAS})
    built = wheel(Path("dist"), "other").absolute()
    settings = Settings(matrix=Path("ci/matrix.yaml"), install=(f"{built}[more]",))

    pending = prepare(Choice(load_cells(settings)[0]), RunOptions(settings=settings)).pending

    assert [(each.spec, each.extras) for each in pending.installs] == [
        (".", ["test"]),
        (f"dist/{built.name}", ["more"]),
    ]
    assert inputs.installs(pending, Path("reports"), Settings(), Consent(False)) == [f"{built}[more]"]


def test_other_extras_or_other_code_ask_for_another_run():
    write({"pyproject.toml": EXTRAS} | TEST)
    cells = init()
    result = prepared("torch").pending
    assert asked_terms(prepared(".[dev]").pending)["installs"] != asked_terms(prepared(".").pending)["installs"]
    assert prepared(".[dev]").overlay.hash != prepared(".").overlay.hash
    assert not as_of_now(result, cells, RunOptions(settings=Settings())).stale

    write({"my_lib.py": ""})

    assert as_of_now(result, cells, RunOptions(settings=Settings())).stale


def test_a_run_lists_the_project_once_for_all_its_cells(tmp_path):
    write({"pyproject.toml": EXTRAS, "swap": ""} | TEST)
    cells = init()
    options = RunOptions(settings=Settings())

    with mock.patch.object(installs, "entries_of", wraps=installs.entries_of) as listing:
        overlays = [prepare(Choice(cell), options).overlay for cell in cells]
        assert len({dataclasses.replace(overlay, pinned=()).hash for overlay in overlays}) == 1
        Path("swap").unlink()
        overlays[0].stage(tmp_path / "staged")

    assert listing.call_count == 1
    assert json.loads((tmp_path / "staged/specs.json").read_text())["files"] == ["./own/0/repository[test]"]
