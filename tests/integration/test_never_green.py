"""Change any one thing that a real run was asked for, or drop any one part of its results: it is never green."""

import contextlib
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from hookmatrix.cli import main
from hookmatrix.system import resources
from support.project import Project
from support.wheels import wheel

FLAGS = {"--install": "mine-1.0-py3-none-any.whl", "--seed": "5", "--engine": "venv", "--base-image": "base"}
BLOCK = {
    "version": ["3.3.1", "3.3"],
    "python": "3.11",
    "image": "unused",
    "packages": ["paddlepaddle==3.3.1", "setuptools"],
    "env": {"A": "1"},
    "suite": "suite",
    "expectations": "known.toml",
}
WHOLE = "results/whole/paddle_cpu-3.3"
SHARDS = ["results/1/paddle_cpu", "results/2/paddle_cpu"]
WORD = st.text("abcdefgh", min_size=2, max_size=5)


def write_matrix(**changes):
    matrix = {"schema": 1, "devices": "cpu", "frameworks": {"paddle": BLOCK | changes}}
    Path("matrix.yaml").write_text(json.dumps(matrix))


def as_words(flags):
    return [f"{flag}={value}" for flag, value in flags.items()]


@pytest.fixture(scope="module")
def green(tmp_path_factory):
    """A folder with the real results of a whole cell, and of another in two shards."""
    project = Project(tmp_path_factory.mktemp("green"))
    project.write("suite/test_it.py", "import pytest\n@pytest.mark.parametrize('n', range(5))\ndef test_it(n): pass")
    project.write("suite/data.txt", "data")
    project.write("known.toml", 'schema = 1\nframework = "paddle"')
    wheel(project.folder, "mine")
    shutil.copytree(resources.CELL_PACKAGE, project.folder / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        write_matrix()
    project.run("run", "paddle_cpu-3.3", "--out=results/whole", *as_words(FLAGS))
    for number in (1, 2):
        project.run("run", "paddle_cpu", f"--shard={number}/2", f"--out=results/{number}", *as_words(FLAGS))
    # As in a workflow, only the cells' own folders are passed on. A job's merged files hold a second whole copy.
    for path in project.folder.glob("results/*/*"):
        if path.is_file():
            path.unlink()
    return project.folder


@pytest.fixture
def in_a_copy(green, tmp_path, monkeypatch):
    def enter():
        monkeypatch.chdir(tmp_path)
        shutil.rmtree("copy", ignore_errors=True)
        monkeypatch.chdir(shutil.copytree(green, "copy"))
        monkeypatch.setattr(resources, "CELL_PACKAGE", Path("harness").absolute())

    return enter


def make_plan(flags=FLAGS, pytest_args=()):
    with contextlib.redirect_stdout(io.StringIO()) as plan:
        assert main(["list", "--json", *as_words(flags), "--", *pytest_args]) == 0
    Path("plan.json").write_text(plan.getvalue())


def is_green(flags=FLAGS):
    code = main(["merge", "results", "--plan=plan.json", "--out=results", *as_words(flags)])
    # What was red must stay red for whoever reads the folder next, with no plan.
    assert (main(["merge", "results", "--out=again"]) == 0) == (code == 0)
    return code == 0


@contextlib.contextmanager
def editing(folder):
    path = Path(folder, "results.json")
    results = json.loads(path.read_text())
    yield results["cells"][0]
    path.write_text(json.dumps(results))


def append(path, text):
    Path(path).write_text(f"{Path(path).read_text()}\n# {text}")


def harness_file(draw):
    return draw(st.sampled_from(sorted(map(str, Path("harness").rglob("*.py")))))


ASKED = {
    "version": lambda draw, flags: write_matrix(version=["3.3.2", "3.3"]),
    "python": lambda draw, flags: write_matrix(python=draw(st.sampled_from(["3.10", "3.12"]))),
    "another cell": lambda draw, flags: write_matrix(version=["3.3.1", "3.3", "3.2.2"]),
    "image": lambda draw, flags: write_matrix(image=draw(WORD)),
    "packages": lambda draw, flags: write_matrix(packages=[*BLOCK["packages"], draw(WORD)]),
    "variables": lambda draw, flags: write_matrix(env={"A": draw(WORD)}),
    "modes": lambda draw, flags: write_matrix(modes="eager"),
    "memory": lambda draw, flags: write_matrix(limits={"memory": "1g"}),
    "card count": lambda draw, flags: write_matrix(card_count=2),
    "a key of text": lambda draw, flags: write_matrix(**{draw(st.sampled_from(["user", "chip"])): draw(WORD)}),
    "the hook suite": lambda draw, flags: write_matrix(suite=str(resources.HOOK_SUITE)),
    "a test": lambda draw, flags: append("suite/test_it.py", draw(WORD)),
    "a new test": lambda draw, flags: Path(f"suite/test_{draw(WORD)}.py").touch(),
    "a suite's data": lambda draw, flags: Path("suite/data.txt").unlink(),
    "expectations": lambda draw, flags: append("known.toml", draw(WORD)),
    "the harness": lambda draw, flags: append(harness_file(draw), draw(WORD)),
    "the wheel": lambda draw, flags: wheel(Path(), "mine", files={"mine.py": draw(WORD)}),
    "install": lambda draw, flags: flags.update({"--install": draw(WORD)}),
    "seed": lambda draw, flags: flags.update({"--seed": draw(st.integers(6, 99))}),
    "base image": lambda draw, flags: flags.update({"--base-image": f"x{draw(WORD)}"}),
}
OF_ONE_SHARD = {
    "seed": 6,
    "pytest_args": ["-x"],
    "only": ["test_it.py::test_it[0]"],
    "installs": [],
    "harness": "other",
    "device": "npu",
    "shard": "2/3",
    "suite": {"hash": "other", "builtin": False},
    "engine": "docker",
    "platform": "linux/arm64",
    "python": "3.11.0",
    "framework_version": "3.3.1+other",
    "packages": {"numpy": "1"},
    "device_name": "other",
    "driver": "other",
    "collected_hash": "other",
}
EVIDENCE = [
    *("cases", "collected", "collected_total", "collected_hash", "definition", "suite", "harness", "installs"),
    *("installed", "framework_version", "computed_on", "python", "packages", "status"),
]


def drop_case(draw, folder, *, from_collected):
    with editing(folder) as cell:
        index = draw(st.integers(0, len(cell["cases"]) - 1))
        del cell["cases"][index]
        if from_collected:
            del cell["collected"][index]


def cut_short(draw, folder):
    path = Path(folder, "results.json")
    os.truncate(path, draw(st.integers(0, path.stat().st_size - 2)))


DROPS = {
    "a cell's folder": lambda draw, folder: shutil.rmtree(folder),
    "results.json": lambda draw, folder: Path(folder, "results.json").unlink(),
    "the end of results.json": cut_short,
    "a case": lambda draw, folder: drop_case(draw, folder, from_collected=False),
    "a case and its trace": lambda draw, folder: drop_case(draw, folder, from_collected=True),
}


def examples(count):
    return settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))


def test_unchanged_it_is_green_also_if_merge_is_not_given_the_flags(in_a_copy):
    for flags in (FLAGS, {}):
        in_a_copy()
        make_plan()
        assert is_green(flags)


@examples(10)
@given(left_out=st.sets(st.sampled_from(["--install", "--seed", "--base-image"]), min_size=1))
def test_a_plan_that_leaves_a_flag_out_asks_for_its_default(in_a_copy, left_out):
    in_a_copy()
    make_plan({flag: value for flag, value in FLAGS.items() if flag not in left_out})
    assert not is_green({})


@pytest.mark.parametrize(
    "more", ["--case-timeout=7", "--cell-timeout=7", "--engine=host", "--platform=linux/arm64", "--suite=harness"]
)
def test_a_plan_with_a_flag_that_the_runs_lacked(in_a_copy, more):
    in_a_copy()
    make_plan(FLAGS | dict([more.split("=")]))
    assert not is_green({})


@examples(3)
@given(word=WORD)
def test_a_plan_with_other_arguments_for_pytest(in_a_copy, word):
    in_a_copy()
    make_plan(pytest_args=["-k", word])
    assert not is_green({})


@pytest.mark.parametrize(
    "change",
    [{"hunt_minutes": 1}, {"pytest_args": ["-k", "it"]}, {"pytest_args": ["-x"]}, {"only": ["test_it.py::test_it[0]"]}],
    ids=str,
)
@examples(2)
@given(folders=st.sampled_from([[WHOLE], SHARDS]))
def test_a_hunt_or_a_narrower_run_in_place_of_a_planned_one(in_a_copy, change, folders):
    in_a_copy()
    make_plan()
    for folder in folders:
        with editing(folder) as cell:
            cell |= change
    assert not is_green({})


@pytest.mark.parametrize("change", ASKED)
@examples(3)
@given(data=st.data(), plan_is_older=st.booleans())
def test_a_change_to_what_is_asked(in_a_copy, change, data, plan_is_older):
    in_a_copy()
    flags = dict(FLAGS)
    make_plan()
    ASKED[change](data.draw, flags)
    if not plan_is_older or change == "another cell":  # a plan says which cells there are
        make_plan(flags)
    assert not is_green(flags)


@pytest.mark.parametrize("field", OF_ONE_SHARD)
@examples(2)
@given(folder=st.sampled_from(SHARDS))
def test_a_shard_that_was_asked_something_else_or_ran_on_something_else(in_a_copy, field, folder):
    in_a_copy()
    with editing(folder) as cell:
        cell[field] = OF_ONE_SHARD[field]
    assert main(["merge", "results", "--out=again"]) != 0


@pytest.mark.parametrize("drop", DROPS)
@examples(15)
@given(data=st.data(), folder=st.sampled_from([WHOLE, *SHARDS]))
def test_a_dropped_part(in_a_copy, drop, data, folder):
    in_a_copy()
    make_plan()
    DROPS[drop](data.draw, folder)
    assert not is_green()


@pytest.mark.parametrize("field", EVIDENCE)
@examples(3)
@given(folder=st.sampled_from([WHOLE, *SHARDS]))
def test_a_dropped_field(in_a_copy, field, folder):
    in_a_copy()
    make_plan()
    with editing(folder) as cell:
        del cell[field]
    assert not is_green()
