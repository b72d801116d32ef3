"""A case that leaves state in the framework is followed by a new process, and so is each case of some modes."""

import os

import pytest

pytestmark = pytest.mark.slow

CASES = """
    @pytest.mark.parametrize("number", range(5))
    def test_case(fw, number):
        print("printed by", number)
        fw.expect("is clean", fw.adapter.is_spoilt, False)
        fw.expect("process", os.getpid(), os.getpid())
        fw.adapter.is_spoilt = number in (0, 2)
"""


def processes(result):
    return [case["observed"]["process"] for case in result.cases.values()]


def test_no_case_runs_in_a_spoilt_process(suite):
    suite.cases(CASES)

    result = suite.run("--capture=no")

    assert set(result.outcomes.values()) == {"pass"}
    first, second, third, fourth, fifth = processes(result)
    assert first == os.getpid()
    assert (second, fourth) == (third, fifth)
    assert len({first, second, fourth}) == 3
    result.stdout.fnmatch_lines(["*printed by 4"])


def test_a_crash_in_the_successor_costs_one_case_and_keeps_its_last_words(suite):
    suite.cases(CASES + '        if number == 3: os.write(2, b"last words"); os.abort()')

    result = suite.run()

    assert list(result.outcomes.values()) == ["pass", "pass", "pass", "crash", "pass"]
    result.stdout.fnmatch_lines(["*died of SIGABRT*", "*last words*"])


@pytest.mark.parametrize(("at_import", "parents"), [("", 1), ("threading.Timer(60, print).start()", 0)])
def test_each_case_of_some_modes_has_its_own_process_which_is_a_fork_if_that_is_safe(suite, at_import, parents):
    suite.cases(f"""
        import threading
        if "_HOOKMATRIX_CHILD" in os.environ: {at_import or "pass"}

        @in_every_mode
        @pytest.mark.parametrize("number", range(2))
        def test_case(fw, number):
            fw.forward(fw.scale(3), X)
            fw.expect("process", [os.getpid(), os.getppid()], [os.getpid(), os.getppid()])
    """)

    own, of_parents = map(set, zip(*processes(suite.run("--mode=script")), strict=True))

    assert len(own - {os.getpid()}) == 2
    assert len(of_parents - {os.getpid()}) == parents


def test_fixtures_that_read_the_reports_work_in_a_child(suite):
    suite.cases("""
        @pytest.mark.parametrize("number", range(2))
        def test_case(fw, number, tmp_path):
            fw.expect("is a folder", tmp_path.is_dir(), True)
            fw.adapter.is_spoilt = True
    """)

    assert list(suite.run().outcomes.values()) == ["pass", "pass"]
