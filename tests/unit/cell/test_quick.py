"""What --quick keeps, and where it refuses."""

import pytest

CASES = """
    @in_every_mode
    @pytest.mark.parametrize("word", ["a", "b c", "d"])
    def test_crossed(fw, word): pass

    def test_plain(fw): pass

    def test_newer_than_the_list(fw): pass
"""


def write_list(suite, text):
    suite.pytester.mkdir("quick").joinpath("torch.txt").write_text(text)


def collected(suite, *arguments):
    result = suite.run("--quick", "--collect-only", "-q", *arguments)
    assert result.ret == pytest.ExitCode.OK
    return {line.partition("::test_")[2] for line in result.outlines if "::" in line}


def test_only_listed_cases_are_kept(suite):
    suite.cases(CASES)
    write_list(suite, "# A comment\neager plain\neager gone\neager crossed a 'b c'\n")

    assert collected(suite) == {"plain[eager]", "crossed[a-eager]", "crossed[b c-eager]"}


def test_listed_modes_keep_their_own_cases_and_others_those_of_their_family(suite):
    suite.cases(CASES)
    write_list(suite, "eager plain\naot_eager crossed a\ninductor crossed d\ntrace crossed 'b c'\n")

    kept = collected(suite, "--extra-mode=mine=aot_eager", "--mode=mine", "--mode=inductor", "--mode=export")

    assert kept == {"crossed[a-mine]", "crossed[d-mine]", "crossed[d-inductor]", "crossed[b c-export]"}


def test_the_cases_of_one_compiler_are_one_batch(suite):
    suite.cases(CASES)
    write_list(suite, "eager plain\ninductor crossed a d\ntrace crossed a\n")

    result = suite.run("--quick", "--collect-only", "--mode=eager", "--mode=inductor", "--mode=trace")

    (finish,) = result.reprec.getcalls("pytest_collection_finish")
    assert {item.name: getattr(item, "hookmatrix_batch", None) for item in finish.session.items} == {
        "test_crossed[a-inductor]": "inductor",
        "test_crossed[d-inductor]": "inductor",
        "test_crossed[a-trace]": "trace",
        "test_plain[eager]": None,
    }


def test_slow_mode_runs_whole(suite):
    suite.cases("@pytest.mark.also_in('slow')\ndef test_slow(fw): pass")
    write_list(suite, "")

    assert collected(suite, "--slow-mode=aot_inductor") == {"slow[aot_inductor]"}


def test_cases_in_another_folder_and_plain_tests_all_run(suite):
    suite.cases(CASES + "\n    def test_without_fw(): pass")
    suite.pytester.mkdir("extra").joinpath("test_mine.py").write_text("def test_mine(fw): pass")
    write_list(suite, "eager plain\n")

    assert collected(suite) == {"plain[eager]", "without_fw", "mine[eager]"}


@pytest.mark.parametrize("source", [CASES, "def test_without_fw(): pass"])
def test_suite_without_a_list_is_refused(suite, source):
    suite.cases(source)

    result = suite.run("--quick")

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "run without --quick" in result.stderr.str()


@pytest.mark.parametrize("line", ["eager", "eager crossed 'a"])
def test_broken_line_is_named(suite, line):
    suite.cases(CASES)
    write_list(suite, f"eager plain\n{line}\n")

    result = suite.run("--quick")

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "torch.txt:2: write a mode, a case" in result.stderr.str()
