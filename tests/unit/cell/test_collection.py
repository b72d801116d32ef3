"""Ids, options, overlays, and what the plugin leaves alone."""

import pytest

RIGHT = 'fw.expect("value", 1, 1)'
WRONG = 'fw.expect("value", 2, 1)'


def entry(case="case", value=2, extra=""):
    return f'[[entry]]\ncases = ["{case}"]\nkind = "silent"\nreason = "Known."\nobserved.value = {value}\n{extra}\n'


def refused(result, message):
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


def test_identity_is_the_same_in_every_mode(suite):
    suite.cases('''
        @compiled_too
        @pytest.mark.parametrize("word", ["eager", "a-b"])
        def test_case(fw, word):
            """The first
            paragraph.

            Not the second."""
            fw.expect("output", fw.forward(fw.function(lambda x: x), X), X)
    ''')

    cases = suite.run().cases
    modes = ("eager", "aot_eager", "inductor", "fullgraph", "compiled_autograd")
    assert set(cases) == {(f"case[{word}]", mode) for word in ("eager", "a-b") for mode in modes}
    assert {(case["topic"], case["summary"]) for case in cases.values()} == {("topic", "The first paragraph.")}


def test_two_cases_may_not_share_an_id(suite):
    suite.cases(f"def test_case(fw): {RIGHT}", "one")
    suite.cases(f"def test_case(fw): {RIGHT}", "two")

    refused(suite.run("test_one.py"), 'share the id "case"')


@pytest.mark.parametrize("selection", [[], ["-k", "mine"], ["--mode=inductor"], ["test_one.py::test_mine[eager]"]])
def test_entries_are_checked_against_the_whole_suite(suite, selection):
    suite.cases(f"def test_mine(fw): {RIGHT}", "one")
    suite.cases(f"@pytest.mark.parametrize('n', [1])\ndef test_other(fw, n): {WRONG}", "two")

    suite.expectations(entry("other[1]"))
    assert suite.run(*selection).ret in {pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED}
    suite.expectations(entry("other[2]"))
    refused(suite.run(*selection), '.toml:3: the suite has no case "other[2]"; did you mean "other[1]"?')


def test_entry_for_a_mode_in_which_the_case_does_not_run(suite):
    suite.cases(f"def test_case(fw): {WRONG}")

    overlay = suite.expectations(entry(extra='modes = ["inductor"]'), "mine.toml")
    refused(suite.run(overlay), '"case" does not run in mode "inductor"; choose among eager')


def test_bad_options_are_usage_errors(suite):
    suite.cases(f"def test_case(fw): {RIGHT}")

    refused(suite.run("--mode=sot"), 'torch has no mode "sot"; choose among eager, aot_eager')
    refused(suite.run("--expectations=absent.toml"), "absent.toml: cannot be read")
    refused(suite.pytester.runpytest_inprocess(), "the hook cases need --framework")


def test_the_suites_file_must_be_for_its_framework(suite):
    suite.cases(f"def test_case(fw): {RIGHT}")
    suite.expectations("", framework="paddle")

    refused(suite.run(), 'says framework = "paddle"')


def test_later_files_add_replace_and_cancel(suite):
    suite.cases(f"def test_case(fw): {WRONG}")
    suite.expectations(entry(value=3))
    replace = suite.expectations(entry(), "replace.toml")
    cancel = suite.expectations('[[cancel]]\ncases = ["case"]', "cancel.toml")
    foreign = suite.expectations('[[cancel]]\ncases = ["unknown"]', "foreign.toml", framework="paddle")

    runs = [[], [replace], [replace, cancel], [cancel, replace], [replace, foreign]]
    assert [suite.only(*files)["outcome"] for files in runs] == ["fail", "differs", "fail", "differs", "differs"]


@pytest.mark.parametrize(
    ("scope", "outcome"),
    [
        ('devices = ["cpu"]', "differs"),
        ('devices = ["npu"]', "fail"),
        ('versions = { torch = ">=2.14" }', "differs"),
        ('versions = { torch = "<2.14" }', "fail"),
        ('versions = { pytest = ">=8", python = ">=3.10" }', "differs"),
        ('versions = { torch-npu = ">=0" }', "fail"),
    ],
)
def test_entry_applies_only_within_its_scope(suite, scope, outcome):
    suite.cases(f"def test_case(fw): {WRONG}")
    suite.expectations(entry(extra=scope))

    assert suite.only()["outcome"] == outcome


def test_two_entries_of_one_file_may_not_cover_one_case(suite):
    suite.cases(f"def test_case(fw): {WRONG}")
    suite.expectations(entry() + entry(value=3))

    case = suite.only()
    assert case["outcome"] == "error"
    assert "both cover case in eager mode" in case["reason"]


def test_shuffle_is_repeatable_and_loses_nothing(suite):
    suite.cases(f"@pytest.mark.parametrize('n', range(12))\ndef test_case(fw, n): {RIGHT}")

    plain, first, again, other = (
        list(suite.run(*a).cases) for a in ([], ["--shuffle=1"], ["--shuffle=1"], ["--shuffle=2"])
    )
    assert first == again
    assert plain != first != other
    assert sorted(plain) == sorted(first)


def test_a_case_can_be_for_some_frameworks_only(suite):
    suite.cases(f"""
        @only_on("torch", "paddle")
        def test_here(fw): {RIGHT}
        @only_on("paddle")
        def test_elsewhere(fw): {WRONG}
        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=not_on("torch"))])
        def test_partly(fw, n): {RIGHT}
    """)

    result = suite.run()
    assert result.outcomes == {("here", "eager"): "pass", ("partly[1]", "eager"): "pass"}
    result.assert_outcomes(passed=2, deselected=0)


def test_a_mark_with_an_unknown_framework_does_not_hide_its_case(suite):
    suite.cases(f"@only_on('pytorch')\ndef test_case(fw): {RIGHT}")

    result = suite.run()
    assert result.ret != 0
    assert 'unknown framework "pytorch"' in result.stdout.str() + result.stderr.str()


def test_other_tests_are_left_alone(suite):
    suite.cases("""
        @pytest.fixture
        def fw(): return "the user's own"
        def test_a(fw): assert fw == "the user's own"
        def test_b(): assert False
        def test_c(): pass
    """)
    overlay = suite.expectations(entry("one of ours"), "mine.toml")

    result = suite.run("-v", "--mode=inductor", "--shuffle=1", overlay)
    assert result.cases == {}
    result.stdout.fnmatch_lines(["*::test_a PASSED*", "*::test_b FAILED*", "*::test_c PASSED*"])
