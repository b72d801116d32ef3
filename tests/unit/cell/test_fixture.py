"""`fw` in other fixtures."""

import pytest

RIGHT, WRONG = 'fw.expect("value", 1, 1)', 'fw.expect("value", 2, 1)'
OTHER = 'fw.expect("other", 1, 1)'
ENTRY = '[[entry]]\ncases = ["case"]\nreason = "Known."\n'


def test_a_fixture_gets_the_cases_own_harness_in_each_mode(suite):
    suite.cases("""
        @pytest.fixture
        def made(fw):
            return fw, fw.scale(3)

        @compiled_too
        def test_case(made, fw):
            fw.expect("the same", made[0] is fw, True)
            fw.expect("output", fw.forward(made[1], X), 3 * X)
    """)

    assert set(suite.run("--mode=eager", "--mode=aot_eager", "--mode=inductor").outcomes.values()) == {"pass"}


def test_a_case_may_reach_fw_through_a_fixture_only(suite):
    suite.cases(f"@pytest.fixture\ndef harness(fw): return fw\ndef test_case(harness): fw = harness; {WRONG}")

    assert suite.only()["outcome"] == "fail"


def test_a_suite_may_wrap_fw(suite):
    suite.cases(f"@pytest.fixture\ndef fw(fw): {OTHER}; return fw\ndef test_case(fw): {WRONG}")

    assert suite.only()["observed"] == {"other": 1, "value": 2}


def test_the_eager_run_behind_a_departure_gets_new_fixtures(suite):
    suite.cases("""
        @pytest.fixture
        def modes(fw, tmp_path):
            return [fw.mode]

        @compiled_too
        def test_case(fw, modes):
            fw.forward(fw.scale(3), X)
            modes.append("ran")
            fw.expect("modes", modes, ["eager", "ran"])
    """)
    suite.expectations(ENTRY + 'kind = "silent"\nmodes = ["inductor"]\nobserved.modes = ["inductor", "ran"]')

    assert suite.only("--mode=inductor")["outcome"] == "differs"


@pytest.mark.parametrize(
    ("fixture", "outcome"),
    [
        (RIGHT, "pass"),
        (WRONG, "fail"),
        (f'{WRONG}; pytest.skip("not here")', "fail"),
        (f'{RIGHT}; pytest.skip("not here")', "skipped"),
        (f"yield; {RIGHT}", "pass"),
        (f"yield; {WRONG}", "error"),
        ('yield; fw.expect("value", {1}, {2})', "error"),
    ],
)
def test_a_fixtures_checks_count(suite, fixture, outcome):
    suite.cases(f"@pytest.fixture\ndef checking(fw): {fixture}\ndef test_case(fw, checking): {OTHER}")

    assert suite.only()["outcome"] == outcome


@pytest.mark.parametrize("capture", ["fd", "no"])
@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("[W102 10:00:00.1 engine.cpp:12] a hook is dropped", "fail"),
        ("W0102 10:00:00.1 7 hook.cc:12] a hook is dropped", "fail"),
        ("[WARNING] PIPELINE(7): a hook is dropped", "fail"),
        ("[w 0102 10:00:00.1 7 grad.cc:12] a hook is dropped", "fail"),
        ("[WARNING] the disk is slow", "pass"),
        ("my hook ran", "pass"),
    ],
)
def test_a_warning_from_native_code_counts(suite, capture, text, outcome):
    suite.cases(f"def test_case(fw): os.write(2, {text.encode()}); fw.expect_no_warning()")

    case = suite.only(f"--capture={capture}")
    assert (case["outcome"], case["kind"]) == (outcome, "warns" if outcome == "fail" else None)


def test_an_api_that_a_fixture_does_not_find_is_unsupported(suite):
    suite.cases(f"""
        @pytest.fixture
        def hooked(fw): fw.on_backward(fw.function(abs), print)
        @pytest.mark.parametrize("n", [1, 2])
        def test_case(fw, hooked, n): {RIGHT}
    """)
    entry = ENTRY.replace('"case"', '"case[1]", "case[2]"')
    suite.expectations(entry + 'kind = "unsupported"\nmissing = "register_full_backward_hook"')

    assert list(suite.run().outcomes.values()) == ["unsupported"] * 2
