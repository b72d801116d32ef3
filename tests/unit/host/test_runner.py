"""The supervisor and its workers, as real processes, on suites that need no framework."""

import json
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest

from hookmatrix_cell.protocol.events import PREFIX
from hookmatrix_cell.protocol.job import Job
from hookmatrix_cell.protocol.stack import Stack
from support import ROOT

pytestmark = pytest.mark.slow


@dataclass
class Ran:
    status: int
    events: list
    log: str

    def of(self, name):
        return [event for event in self.events if event["event"] == name]

    @property
    def cases(self):
        return {case["id"].rpartition("::")[2]: case for case in self.of("CaseEnded")}

    @property
    def outcomes(self):
        return {name: case["outcome"] for name, case in self.cases.items()}

    @property
    def problem(self):
        return "\n".join(event["message"] for event in self.of("Problem"))


@pytest.fixture
def supervise(tmp_path):
    def supervise(source, files=None, **job):
        (tmp_path / "suite").mkdir(exist_ok=True)
        header = "import atexit, ctypes, os, signal, time, unittest, pytest\n"
        for name, text in ({"test_it.py": source} | (files or {})).items():
            (tmp_path / "suite" / name).write_text(header + textwrap.dedent(text))
        (tmp_path / "job.json").write_text(Job(**{"stack": None, "suite": "suite"} | job).dumps())
        command = [sys.executable, "-m", "hookmatrix_cell.runner", tmp_path / "job.json"]
        environ = os.environ | {"PYTEST_ADDOPTS": "-k nothing"}
        done = subprocess.run(command, cwd=ROOT / "src", env=environ, capture_output=True, text=True, timeout=120)
        return Ran(
            done.returncode,
            [json.loads(line.removeprefix(PREFIX)) for line in done.stderr.splitlines()],
            done.stdout,
        )

    return supervise


def test_pytests_outcomes_become_ours(supervise):
    ran = supervise(
        """
        @pytest.fixture
        def breaks_after():
            yield
            raise OSError("in tear-down")

        def test_passes(): pass
        def test_fails(): print("a clue"); assert 1 == 2
        def test_skips(): pytest.skip("not here")
        @pytest.mark.xfail(reason="known")
        def test_xfails(): assert 0
        @pytest.mark.xfail(strict=True)
        def test_xpasses(): pass
        def test_no_fixture(absent): pass
        def test_tear_down(breaks_after): pass

        class Test(unittest.TestCase):
            def test_one_subtest_fails(self):
                for n in range(3):
                    with self.subTest(n):
                        assert n != 1
        """,
        {"test_broken.py": "import absent", "test_optional.py": "pytest.importorskip('absent')"},
    )
    assert ran.outcomes == {
        "test_broken.py": "error",
        "test_optional.py": "skipped",
        "test_passes": "pass",
        "test_fails": "fail",
        "test_skips": "skipped",
        "test_xfails": "skipped",
        "test_xpasses": "fail",
        "test_no_fixture": "error",
        "test_tear_down": "error",
        "test_one_subtest_fails": "fail",
    }
    failed = ran.cases["test_fails"]
    assert (failed["reason"], failed["file"], failed["line"]) == ("assert 1 == 2", "test_it.py", 9)
    assert "a clue" in failed["output"]
    assert (ran.status, ran.problem, ran.of("Collected")[0]["narrowed"]) == (1, "", False)


def test_a_death_or_a_hang_costs_one_case(supervise):
    ran = supervise(
        """
        def test_first(): pass
        def test_segfault(): ctypes.string_at(0)
        def test_abort(): print("last words"); os.abort()
        def test_exit(): os._exit(0)
        def test_hang(): time.sleep(600)
        def test_last(): pass
        """,
        case_timeout=3,
    )
    assert list(ran.outcomes.values()) == ["pass", "crash", "crash", "crash", "timeout", "pass"]
    assert ran.cases["test_segfault"]["observation"] == {"kind": "crashes", "signal": "SIGSEGV"}
    assert "in test_segfault" in ran.cases["test_segfault"]["output"]
    assert "last words" in ran.cases["test_abort"]["output"]
    assert "in test_hang" in ran.cases["test_hang"]["output"]
    assert (ran.status, ran.problem) == (1, "")


def test_cases_share_one_worker(supervise):
    ran = supervise("seen = []\ndef test_a(): seen.append(1)\ndef test_b(): assert seen == [1]")
    assert (ran.status, ran.outcomes) == (0, {"test_a": "pass", "test_b": "pass"})


@pytest.mark.parametrize(
    ("source", "conftest", "problem"),
    [
        ("def test_a(): atexit.register(ctypes.string_at, 0)", "", "died of SIGSEGV at its end"),
        ("os._exit(0)", "", "exited with 0 before any case"),
        ("def test_a(): pass", "import absent", "pytest could not start"),
        ("def test_a(): pass", "def pytest_sessionfinish(session): session.exitstatus = 1", "although no case failed"),
        ("def test_a(): pass", "def pytest_runtestloop(): return True", "ended before 1 of the cases had run"),
    ],
)
def test_an_exit_that_the_results_do_not_explain_is_a_problem(supervise, source, conftest, problem):
    ran = supervise(source, {"conftest.py": conftest})
    assert ran.status == 3
    assert problem in ran.problem


def test_stopping_pytest_with_status_0_is_not_green(supervise):
    ran = supervise("def test_a(): pytest.exit('enough', returncode=0)\ndef test_b(): pass")
    assert (ran.status, ran.outcomes) == (1, {"test_a": "error"})


def test_the_cells_time_limit_keeps_finished_cases(supervise):
    ran = supervise("def test_a(): pass\ndef test_b(): time.sleep(600)\ndef test_c(): pass", cell_timeout=6)
    assert ran.outcomes == {"test_a": "pass", "test_b": "timeout"}
    assert "time limit of 6 s" in ran.problem


def test_what_a_case_leaves_running_neither_holds_the_run_up_nor_outlives_it(supervise, tmp_path):
    ran = supervise(
        f"""
        def test_a():
            import subprocess
            open("{tmp_path}/pid", "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
        """
    )
    assert ran.status == 0
    state = subprocess.run(["ps", "-o", "stat=", "-p", (tmp_path / "pid").read_text()], capture_output=True, text=True)
    assert state.stdout.strip()[:1] in ("", "Z")


def test_shards_divide_the_cases_between_them(supervise):
    source = "@pytest.mark.parametrize('n', range(7))\ndef test_a(n): pass"
    shards = [supervise(source, shard=[index, 3]) for index in (1, 2, 3)]
    assert sorted(name for shard in shards for name in shard.outcomes) == [f"test_a[{n}]" for n in range(7)]
    assert len({shard.of("Collected")[0]["digest"] for shard in shards}) == 1


@pytest.mark.parametrize(
    "job", [{"pytest_args": ["-k", "_a"]}, {"pytest_args": ["test_it.py::test_a"]}, {"only": ["test_it.py::test_a"]}]
)
def test_a_filter_is_reported(supervise, job):
    ran = supervise("def test_a(): pass\ndef test_b(): pass", **job)
    assert (list(ran.outcomes), ran.of("Collected")[0]["narrowed"]) == (["test_a"], True)


@pytest.mark.parametrize(
    ("arguments", "conftest", "narrowed"),
    [
        (["-v", "-x", "--tb=short", "-p", "no:cacheprovider", "-o", "xfail_strict=true"], "", False),
        (["-o", "python_functions=test_a"], "", True),
        (["-p", "no:unittest"], "", True),
        ([], "def pytest_collection_modifyitems(items): del items[1:]", True),
    ],
)
def test_a_narrowing_that_deselects_nothing_is_reported_too(supervise, arguments, conftest, narrowed):
    ran = supervise("def test_a(): pass\ndef test_b(): pass", {"conftest.py": conftest}, pytest_args=arguments)
    assert (ran.status, ran.of("Collected")[0]["narrowed"]) == (0, narrowed)


def given_suite(name):
    return (ROOT / "tests/inputs/suites" / name / "test_it.py").read_text()


def test_a_forked_child_that_fails_gives_its_parent_a_failing_status(supervise):
    assert supervise(given_suite("fork_child_fails")).outcomes == {"test_a": "fail"}
    runs_on = "def test_a():\n    if pid := os.fork(): assert os.waitpid(pid, 0)[1] == 0"
    assert supervise(runs_on).outcomes == {"test_a": "pass"}


def test_ids_that_change_after_a_crash_are_a_quick_error(supervise):
    ran = supervise(given_suite("random_ids_crash"))
    assert (ran.status, list(ran.outcomes.values())) == (3, ["crash"])
    assert "ids changed" in ran.problem


MIXED = """
    @pytest.fixture(scope="module")
    def shared():
        yield
        print("tore down")

    @pytest.mark.parametrize("number", range(24))
    def test_it(shared, number):
        open(f"../ran-{number}-{os.getpid()}", "x").close()
        # No worker goes on until all have begun.
        while len({name.rpartition("-")[2] for name in os.listdir("..") if name.startswith("ran-")}) < WORKERS:
            time.sleep(0.01)
        print(f"a clue from {number}")
        if number in (5, 6, 23):
            ctypes.string_at(0)
        assert number != 11
"""


@pytest.mark.parametrize("workers", [1, 4])
def test_workers_give_the_same_outcomes_and_a_crash_costs_one_case(supervise, tmp_path, workers):
    ran = supervise(MIXED.replace("WORKERS", str(workers)), {"test_broken.py": "1 / 0"}, workers=workers)

    expected = {f"test_it[{number}]": "pass" for number in range(24)} | {"test_broken.py": "error"}
    expected |= {"test_it[5]": "crash", "test_it[6]": "crash", "test_it[23]": "crash", "test_it[11]": "fail"}
    assert ran.outcomes == expected
    assert (ran.status, ran.problem, len(ran.of("CaseEnded")), len(ran.of("Collected"))) == (1, "", 25, 1)
    assert len(list(tmp_path.glob("ran-*"))) == 24
    assert re.findall(r"a clue from \d+", ran.cases["test_it[11]"]["output"]) == ["a clue from 11"]


def test_a_batch_stays_with_one_worker_and_few_cases_start_no_other(supervise, tmp_path):
    conftest = """
        open(f"../worker-{os.getpid()}", "x").close()
        def pytest_itemcollected(item):
            item.hookmatrix_batch = "one" if "batched" in item.name else None
    """
    source = """
        @pytest.mark.parametrize("number", range(6))
        def test_batched(number): open(f"../batch-{os.getpid()}", "a").close(); time.sleep(0.3)
        @pytest.mark.parametrize("number", range(6))
        def test_free(number): pass
    """
    ran = supervise(source, {"conftest.py": conftest}, workers=8, cases_per_worker=3)

    assert (ran.status, len(ran.outcomes)) == (0, 12)
    assert (len(list(tmp_path.glob("worker-*"))), len(list(tmp_path.glob("batch-*")))) == (2, 1)


def test_a_cell_does_not_wait_for_a_worker_that_has_nothing_left_to_do(supervise):
    conftest = """
        if os.path.exists("../first"):
            time.sleep(600)
        open("../first", "x").close()
    """
    ran = supervise("def test_a(): pass\ndef test_b(): pass", {"conftest.py": conftest}, workers=2, cell_timeout=30)

    assert (ran.status, ran.outcomes) == (0, {"test_a": "pass", "test_b": "pass"})


def test_no_long_case_waits_for_another_while_a_worker_is_free(supervise):
    conftest = "def pytest_itemcollected(item): item.hookmatrix_is_long = True"
    source = """
        @pytest.mark.parametrize("own, other", ["ab", "ba"])
        def test_both_run_at_once(own, other):
            open(f"../{own}", "x").close()
            while not os.path.exists(f"../{other}"):
                time.sleep(0.01)
    """
    ran = supervise(source, {"conftest.py": conftest}, workers=2, case_timeout=20)

    assert list(ran.outcomes.values()) == ["pass", "pass"]


@pytest.mark.parametrize("workers", [1, 2])
def test_among_many_quick_cases_each_keeps_its_own_outcome_output_and_time(supervise, workers):
    source = """
        @pytest.mark.parametrize("number", range(600))
        def test_it(number):
            print(f"a clue from {number}")
            if number == 100:
                time.sleep(0.3)
            if number == 300:
                ctypes.string_at(0)
            assert number != 200
    """
    ran = supervise(source, workers=workers)

    expected = {f"test_it[{number}]": "pass" for number in range(600)}
    assert ran.outcomes == expected | {"test_it[200]": "fail", "test_it[300]": "crash"}
    for number in (200, 300):
        assert re.findall(r"a clue from (\d+)", ran.cases[f"test_it[{number}]"]["output"]) == [str(number)]
    assert ran.cases["test_it[100]"]["duration"] >= 0.3
    assert len(set(re.findall(r"a clue from \d+", ran.log))) == 600
    assert "\0" not in ran.log


def test_a_case_that_hangs_holds_back_no_earlier_outcome(supervise):
    source = """
        @pytest.mark.parametrize("number", range(600))
        def test_quick(number): pass
        def test_last(): time.sleep(1.5); os.kill(os.getppid(), signal.SIGKILL)
    """
    assert list(supervise(source).outcomes.values()) == ["pass"] * 600


@pytest.mark.parametrize("ending", ["pytest.exit('enough', returncode=0)", "request.session.shouldstop = 'enough'"])
def test_a_worker_that_stops_early_is_never_green(supervise, ending):
    source = f"""
        def test_stops(request): {ending}
        @pytest.mark.parametrize("number", range(5))
        def test_other(number): pass
    """
    assert supervise(source, workers=2).status != 0


def test_a_deselected_case_shows_as_not_run(supervise):
    source = """
        @pytest.mark.parametrize("number", [1, 2])
        def test_a(number): assert 0
        @pytest.mark.parametrize("number", [1, 2])
        def test_b(number): assert number == 2
    """
    ran = supervise(source, deselect=["test_it.py::test_a", "test_it.py::test_b[1]"])

    assert ran.outcomes == {"test_a[1]": "skipped", "test_a[2]": "skipped", "test_b[1]": "skipped", "test_b[2]": "pass"}
    assert (ran.status, ran.cases["test_a[1]"]["reason"]) == (0, "not run: the matrix deselects it")

    mistyped = supervise(source, deselect=["test_it.py::tset_a"])
    assert mistyped.status == 3
    assert 'did you mean "test_it.py::test_a"' in mistyped.problem


def test_a_control_that_crashes_costs_one_worker_however_many_cases_lean_on_it(supervise, tmp_path):
    source = """
        from hookmatrix_cell import control
        from hookmatrix_cell.marks import needs

        @control
        def deadly(fw):
            open(f"../ran-{os.getpid()}", "x").close()
            ctypes.string_at(0)

        @needs(deadly)
        @pytest.mark.parametrize("number", range(5))
        def test_it(fw, number): pass
    """
    conftest = f"import sys; sys.path.append({str(ROOT / 'tests/inputs/vendor')!r})"
    ran = supervise(
        source,
        {"conftest.py": conftest},
        stack=Stack(framework="nano", adapter="acme.adapter:NanoAdapter"),
        hook_plugin=True,
    )

    assert [(case["outcome"], case["failed_control"]) for case in ran.cases.values()] == [("error", "deadly")] * 5
    assert {case["observation"]["signal"] for case in ran.cases.values()} == {"SIGSEGV"}
    assert {case["repeated"] for case in ran.cases.values()} == {True}
    assert len(list(tmp_path.glob("ran-*"))) == 3  # the worker, and then two runs in children


def test_a_crash_has_the_place_of_its_own_last_check_and_never_an_earlier_cases(supervise):
    source = """
        def test_passes(fw): fw.expect("a long label, so that the next note is shorter", 1, 1)
        def test_dies_at_once(): ctypes.string_at(0)
        def test_dies_later(fw):
            fw.expect("a long label, so that the next note is shorter", 1, 1)
            fw.expect("last", 1, 1)
            ctypes.string_at(0)
    """
    conftest = f"import sys; sys.path.append({str(ROOT / 'tests/inputs/vendor')!r})"
    stack = Stack(framework="nano", adapter="acme.adapter:NanoAdapter")
    ran = supervise(source, {"conftest.py": conftest}, stack=stack, hook_plugin=True)

    _, at_once, later = ran.cases.values()
    assert list(ran.outcomes.values()) == ["pass", "crash", "error"]  # the last has no hook to blame
    assert (at_once["observation"].get("after"), later["observation"]["after"]) == (None, "last")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_hook_case_that_takes_its_worker_down_runs_once_more_and_without_its_hooks(supervise, tmp_path, workers):
    source = """
        def runs_of(name):
            with open(f"../{name}.runs", "a") as file:
                file.write("x")
                return file.tell()

        def test_gap(fw): ctypes.string_at(0)
        def test_hook(fw):
            if fw.with_hooks: ctypes.string_at(0)
            fw.expect("value", 1, 1)
        def test_dies_once(fw):
            if runs_of("once") == 1: ctypes.string_at(0)
            fw.expect("value", 1, 1)
        def test_wrong_and_then_dies(fw):
            if runs_of("wrong") == 2: ctypes.string_at(0)
            fw.expect("value", 2, 1)
        def test_of_another_suite(): runs_of("other"); ctypes.string_at(0)
    """
    (tmp_path / "suite/expectations").mkdir(parents=True)
    entry = 'features = ["without_hooks"]\nkind = "crashes"\nsignal = "SIGSEGV"\nreason = "Known."'
    (tmp_path / "suite/expectations/nano.toml").write_text(f'schema = 1\nframework = "nano"\n[[entry]]\n{entry}')
    conftest = f"import sys; sys.path.append({str(ROOT / 'tests/inputs/vendor')!r})"
    stack = Stack(framework="nano", adapter="acme.adapter:NanoAdapter")
    ran = supervise(source, {"conftest.py": conftest}, stack=stack, hook_plugin=True, workers=workers)

    assert (ran.status, ran.problem) == (1, "")
    assert {name: (case["outcome"], case["repeated"]) for name, case in ran.cases.items()} == {
        "gap": ("unsupported", None),
        "hook": ("crash", True),
        "dies_once": ("crash", False),
        "wrong_and_then_dies": ("fail", False),
        "test_of_another_suite": ("crash", None),
    }
    assert (tmp_path / "other.runs").read_text() == "x"


def test_a_hook_case_that_hangs_once_is_a_timeout_that_did_not_repeat(supervise):
    source = """
        def test_hangs_once(fw):
            if not os.path.exists("../hung"):
                open("../hung", "x").close()
                time.sleep(100)
            fw.expect("value", 1, 1)
    """
    conftest = f"import sys; sys.path.append({str(ROOT / 'tests/inputs/vendor')!r})"
    stack = Stack(framework="nano", adapter="acme.adapter:NanoAdapter")
    ran = supervise(source, {"conftest.py": conftest}, stack=stack, hook_plugin=True, case_timeout=10)

    assert [(case["outcome"], case["repeated"]) for case in ran.cases.values()] == [("timeout", False)]


IN_ORDER = """
    STATE = []
    def test_a(): print("ran a"); STATE.append("a")
    def test_b(): print("ran b"); assert {b}, "wrong"
    def test_c(): print("ran c"); assert {c}, "wrong"
    def test_d(): print("ran d")
"""
FAILED_BEFORE = dict.fromkeys(["test_it.py::test_c", "test_it.py::test_b"], "AssertionError: wrong")


def order_of(ran):
    return "".join(re.findall(r"ran (\w)$", ran.log, re.MULTILINE))


@pytest.mark.parametrize(
    ("job", "order"),
    [
        ({}, "bcad"),
        ({"order_matters": True}, "bcad"),
        ({"order_matters": True, "pytest_args": ["-x"]}, "b"),
        ({"shard": [1, 2]}, "ca"),
        ({"workers": 2, "cases_per_worker": 9}, "bcad"),
    ],
)
def test_what_failed_last_time_goes_first_and_is_listed_in_its_place(supervise, job, order):
    ran = supervise(IN_ORDER.format(b=False, c=False), failed_before=FAILED_BEFORE, **job)

    assert (order_of(ran), ran.status) == (order, 1)
    labels = ran.of("Collected")[0]["labels"]
    assert labels == sorted(labels)


@pytest.mark.parametrize(
    ("b", "c", "order", "status", "retries"),
    [
        pytest.param("True", "True", "bcabcd", 0, 0, id="mended"),
        pytest.param("True", "False", "bcabd", 1, 0, id="one mended"),
        pytest.param("not STATE", "True", "bcabcd", 1, 0, id="spoilt by another"),
        pytest.param("STATE[0]", "True", "bcabcd", 0, 1, id="needs another"),
        pytest.param("True", "os.abort()", "bcabd", 1, 0, id="then a crash"),
    ],
)
def test_going_first_decides_no_outcome_of_a_users_test(supervise, b, c, order, status, retries):
    source = IN_ORDER.format(b=b, c=c).replace('c")', 'c", flush=True)')

    ran = supervise(source, failed_before=FAILED_BEFORE, order_matters=True)

    assert (order_of(ran), ran.status, ran.problem, len(ran.cases)) == (order, status, "", 4)
    assert ran.cases["test_b"]["retries"] == retries


def test_a_plugins_own_words_are_the_whole_reason(supervise):
    plugin = """
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(call):
            report = yield
            if call.when == "call":
                report.outcome, report.longrepr = "failed", "a finding\\nand advice"
            return report
    """
    assert (
        supervise("def test_it(): pass", {"conftest.py": plugin}).cases["test_it"]["reason"] == "a finding\nand advice"
    )
