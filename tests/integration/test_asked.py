"""A run is green only for what was asked. These use the real Paddle, in its virtual environment."""

import shutil

import pytest

from support import ROOT
from support.processes import marked_processes
from support.project import NOX
from support.servers import Mirror
from support.wheels import wheel

SUITES = ROOT / "tests/inputs/suites"
USES_MYLIB = "import mylib\ndef test_it(): assert mylib.GOOD"


@pytest.fixture
def paddle(project):
    project.suite("def test_it(): pass")
    return project


@pytest.fixture
def offline(paddle):
    """With the environment made, only the test's own wheels can be installed."""
    paddle.run("build", "paddle_cpu")
    (paddle.folder / "wheels").mkdir()
    paddle.env |= {"PIP_FIND_LINKS": "wheels", "PIP_NO_INDEX": "1"}
    return paddle


def test_a_host_interpreter_must_hold_what_the_cells_name_says(paddle):
    python = paddle.run("build", "paddle_cpu").splitlines()[-1].split(maxsplit=1)[1]
    paddle.matrix(paddle_cpu={"version": ["3.0.0", "3.2.2"], "python": ["3.11", "3.12"]})

    output = paddle.run(
        "run", "paddle_cpu", "paddle_cpu-3.2.2-py3.12", "--engine=host", f"--host-python={python}", code=3
    )

    named = paddle.cell("paddle_cpu-3.2.2-py3.12")
    assert named["status"] == "error"
    assert "asks for paddle 3.2.2, but ran on 3.3.1" in named["reason"]
    assert "asks for Python 3.12, but ran on 3.11" in named["reason"]
    assert paddle.cell("paddle_cpu")["status"] == "passed"
    assert "Note: paddle_cpu ran on paddle 3.3.1, not on the matrix's 3.0.0" in output


def test_a_library_cannot_move_the_framework_but_resolves_to_the_release_that_suits_it(offline):
    wheels = offline.folder / "wheels"
    wheel(wheels, "paddlepaddle", "99.0", {"paddle/__init__.py": ""})
    wheel(wheels, "vision", "1.0", requires=["paddlepaddle==3.3.1"])
    newest = wheel(wheels, "vision", "2.0", requires=["paddlepaddle==99.0"])

    offline.run("run", "paddle_cpu", "--install", "vision")
    assert (offline.cell()["packages"]["vision"], offline.cell()["framework_version"]) == ("1.0", "3.3.1")

    offline.run("run", "paddle_cpu", "--install", newest, code=3)
    assert "a conflict: vision 2.0 depends on paddlepaddle==99.0, but the cell has" in offline.cell()["reason"]

    # That release is empty, so a successful install ends in the preflight.
    offline.run("run", "paddle_cpu", "--install", newest, "--install", "paddlepaddle==99.0", code=3)
    assert offline.cell()["packages"]["paddlepaddle"] == "99.0"


def test_nor_can_a_suites_requirements_or_another_name_for_the_framework(offline):
    wheels = offline.folder / "wheels"
    wheel(wheels, "paddlepaddle", "99.0", {"paddle/__init__.py": ""})
    wheel(wheels, "paddlepaddle_gpu", "3.3.1", {"paddle/__init__.py": ""})

    offline.run("run", "paddle_cpu", "--install", wheel(wheels, "mylib", requires=["paddlepaddle-gpu"]), code=3)
    assert "mylib brought in paddlepaddle-gpu 3.3.1" in offline.cell()["reason"]

    offline.write("suite/requirements.txt", "paddlepaddle==99.0")
    offline.run("run", "paddle_cpu", code=3)
    assert "requirements.txt asks for paddlepaddle==99.0" in offline.cell()["reason"]


@pytest.mark.parametrize(
    ("file", "suite"),
    [("mylib.py", USES_MYLIB), ("mylib/inner/__init__.py", "def test_it():\n    from mylib.inner import GOOD")],
    ids=["at collection", "in a test, from a namespace package"],
)
def test_the_suites_own_copy_cannot_stand_in_for_what_was_installed(offline, file, suite):
    offline.suite(suite)
    offline.write(f"suite/{file}", "GOOD = True")

    offline.run("run", "paddle_cpu", "--install", wheel(offline.folder, "mylib", files={file: "broken"}), code=3)

    assert "mylib was installed as" in offline.cell()["reason"]


def test_an_exact_copy_can(offline):
    offline.suite(USES_MYLIB)
    offline.write("suite/mylib/__init__.py", "GOOD = True")
    built = wheel(offline.folder, "mylib", files={"mylib/__init__.py": "GOOD = True"})
    offline.run("run", "paddle_cpu", "--install", built)
    assert offline.cell()["installed"] == {"mylib": ["mylib"]}


def test_a_conftest_cannot_move_the_cases_to_another_device(paddle):
    moves = 'pytest_plugins = ["hookmatrix_cell.plugin"]\ndef pytest_configure(config): config.option.{} = "cuda"'
    paddle.write("suite/conftest.py", moves.format("hookmatrix_device"))
    paddle.run("run", "paddle_cpu", code=3)
    assert "would use the device cuda, not the cell's cpu" in paddle.cell()["reason"]


def test_tests_in_the_output_folder_run_and_its_reports_do_not_change_the_suite(project):
    project.write("test_good.py", "def test_good(): pass")
    project.write("reports/test_r.py", "def test_r(): assert 0")

    project.run("run", "paddle_cpu", "--suite", ".", code=1)

    assert project.outcomes() == {"test_good": "pass", "test_r": "fail"}
    project.run("-s", "report", program=NOX, env={"HOOKMATRIX_SUITE": "."}, code=1)
    assert project.cell()["status"] == "failed"

    shutil.rmtree(project.folder / "reports/paddle_cpu")
    project.run("-s", "report", program=NOX, env={"HOOKMATRIX_SUITE": "."}, code=1)
    assert project.cell()["status"] == "missing"


def test_a_hunt_and_a_narrower_run_leave_a_red_run_to_be_reproduced(project):
    project.write("suite/test_it.py", "def test_good(): pass\ndef test_bad(): assert 0")
    project.run("run", "paddle_cpu", "--suite", "suite", code=1)

    printed = project.run("hunt", "paddle_cpu", "--", "--mode", "eager", "--programs", "3")
    assert "Not counted, from earlier runs: paddle_cpu (failed" in printed
    project.run("run", "paddle_cpu", "--suite", "suite", "--", "-k", "good")

    project.run("merge", "reports", code=1)
    statuses = {cell["id"].partition("-")[0]: cell["status"] for cell in project.results()["cells"]}
    assert statuses == {"paddle_cpu": "passed", "paddle_cpu~hunt": "passed", "paddle_cpu~run": "failed"}
    assert "the same failure came back" in project.run("repro", "reports", "--suite", "suite", code=1)


def test_long_ids_all_pass(paddle):
    paddle.run("run", "paddle_cpu", "--suite", SUITES / "long_ids")
    assert [case["outcome"] for case in paddle.cell()["cases"]] == ["pass"] * 900


def test_a_pass_on_a_retry_is_a_failure_and_the_reports_say_that_it_was_retried(paddle):
    output = paddle.run("run", "paddle_cpu", "--suite", SUITES / "passes_on_retry", code=1)
    assert paddle.outcomes() == {"test_passes_on_the_second_try": "fail", "test_plain": "pass"}
    assert "This case was retried 1 time." in output
    assert "needed a retry" in (paddle.folder / "reports/summary.md").read_text()


@pytest.mark.parametrize("address", ["{url}/mine-1.0-py3-none-any.whl", "git+{url}/mine"], ids=["a wheel", "git"])
def test_no_process_listing_and_no_report_shows_a_password(offline, address):
    listings, logins = [], []

    class Watching(Mirror):
        def answer(self, path, authorization):
            listings.extend(marked_processes(offline.folder.parent.name).values())
            logins.append(authorization)
            return super().answer(path, authorization)

    with Watching(wheels=[wheel(offline.folder, "mine")], password="it's-a-secret").running() as mirror:
        # This server has no repository, so git ends there, with its login sent.
        code = 3 if address.startswith("git") else 0
        output = offline.run("run", "paddle_cpu", "--install", f"mine @ {address.format(url=mirror.url)}", code=code)
        output += offline.run("doctor", env={"PIP_EXTRA_INDEX_URL": mirror.url})

    assert mirror.authorization in logins
    assert any("hookmatrix run" in command for command in listings)
    assert any(" install " in command for command in listings)
    reports = [path.read_text() for path in (offline.folder / "reports").rglob("*.*")]
    assert [text for text in (output, *listings, *reports) if "a-secret" in text] == []


def test_a_crash_is_recorded_with_its_place_in_the_case(paddle):
    paddle.write("suite/conftest.py", 'pytest_plugins = ["hookmatrix_cell.plugin"]')
    paddle.suite('import os\ndef test_it(fw):\n    fw.expect("first", 1, 1)\n    if fw.with_hooks: os.abort()')
    paddle.run("run", "paddle_cpu", code=1)
    assert paddle.cell()["cases"][0]["observation"] == {"kind": "crashes", "after": "first", "signal": "SIGABRT"}


def test_last_times_failure_comes_first_and_is_printed_before_the_run_ends(paddle):
    paddle.suite("""
        import os, time
        def test_slow():
            while os.path.exists(os.environ["HOLD"]): time.sleep(0.1)
        def test_wrong(): assert 1 == 2
    """)
    paddle.env["HOLD"] = paddle.folder / "hold"
    paddle.run("run", "paddle_cpu", code=1)
    hold = paddle.write("hold", "")

    process = paddle.start("run", "paddle_cpu", "--case-timeout=60")

    assert "[paddle_cpu] fail: test_it.py::test_wrong: assert 1 == 2\n" in process.stdout
    hold.unlink()
    process.communicate(timeout=60)
    assert list(paddle.outcomes().items()) == [("test_slow", "pass"), ("test_wrong", "fail")]


def test_a_watched_cell_fails_the_test_with_a_finding_and_needs_a_hook(paddle):
    paddle.suite("""
        import paddle
        def hooked():
            layer = paddle.nn.Linear(2, 2)
            layer.register_forward_post_hook(lambda *_: None)
            return layer
        def test_called(): hooked()(paddle.ones([1, 2]))
        def test_bypassed(): hooked().forward(paddle.ones([1, 2]))
        def test_no_hook(): pass
    """)

    output = paddle.run("run", "--watch", "paddle_cpu", code=1)

    assert paddle.outcomes() == {"test_called": "pass", "test_bypassed": "fail", "test_no_hook": "pass"}
    assert "failed (watched)" in output
    assert "test_it.py:5" in output  # the line that registered the hook
    assert "the same failure came back" in paddle.run("repro", "reports", code=1)
    assert "--watch saw no hook" in paddle.run("run", "paddle_cpu", "--watch", "--", "-k", "no_hook", code=3)
