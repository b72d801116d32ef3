"""A red case runs once more, and one that raises also runs without its hooks."""

import pytest

from hookmatrix.results.proposing import passed_over, propose
from hookmatrix_cell.protocol.job import RUN_ONCE

pytestmark = pytest.mark.slow

HEADER = """
    from hookmatrix_cell.marks import raises_without_hooks

    def lacking(*args):
        raise NotImplementedError("no widgets")

    def run(fw, body=abs, hook=lambda *args: None):
        module = fw.function(body)
        fw.on_forward(module, hook)
        return fw.forward(module, 1)
"""
GAPS = """
    @in_every_mode
    @pytest.mark.not_in("inductor", "fullgraph", "compiled_autograd", "script", "trace")
    def test_gap(fw):
        run(fw, lacking)

    def test_gap_after_a_check(fw):
        fw.expect("value", 1, 1)
        run(fw, lacking)

    def test_another_gap(fw):
        raise RuntimeError("no gadgets")
"""
# Each raises the error of the entry below, or is otherwise close to a gap.
FAULTS = """
    def test_only_with_its_hook(fw):
        run(fw, hook=lacking)

    def test_without_hooks_for_another_reason(fw):
        run(fw, hook=lacking)
        raise NotImplementedError("no sprockets")

    def test_without_hooks_at_a_later_place(fw):
        run(fw, hook=lacking)
        fw.expect("value", 1, 1)
        lacking()

    def test_wrong_value_before_the_gap(fw):
        fw.expect("value", 2, 1)
        run(fw, lacking)

    def test_stray_tensor_before_the_gap(fw):
        fw.expect("value", type(fw.tensor(X))(X, "host"), X)
        run(fw, lacking)

    def test_hook_that_never_fired(fw):
        calls = []
        fw.on_forward(fw.function(abs), calls.append)
        calls[0]

    @raises_without_hooks
    def test_hook_that_should_have_prevented_the_error(fw):
        raise RuntimeError("no gadgets")

    @in_every_mode
    @pytest.mark.not_in("inductor", "fullgraph", "compiled_autograd", "export", "script", "trace")
    def test_hook_behind_the_back_of_fw(fw):
        module = fw.function(abs)
        module.register_forward_hook(lacking)
        fw.forward(module, 1)
"""
PROBE = "Toy.probe = lambda self: None"
WIDGETS = """
    [[entry]]
    features = ["without_hooks"]
    kind = "raises"
    reason = "No widgets."
    exception = "NotImplementedError"
    message = "no widgets"
"""
RIGHT, WRONG = 'fw.expect("value", 1, 1)', 'fw.expect("value", 2, 1)'


@pytest.fixture
def suite(suite, monkeypatch):
    monkeypatch.delenv(RUN_ONCE)
    suite.adapter(PROBE)
    return suite


def cells(result):
    cases = list(result.cases.values())
    return [{"id": "cell", "framework": "torch", "device": "cpu", "framework_version": "2.14.0", "cases": cases}]


def test_a_gap_blames_no_hook_and_one_proposed_entry_covers_all_its_cases(suite):
    suite.cases(HEADER + GAPS)

    result = suite.run("--mode=eager", "--mode=aot_eager")
    assert {(case["outcome"], case["failed_control"], case["repeated"]) for case in result.cases.values()} == {
        ("error", "without_hooks", True)
    }
    assert len({case["reason"] for case in result.cases.values()}) == 2
    assert passed_over(cells(result)) == {}

    text = propose("torch", cells(result))
    assert (text.count("[[entry]]"), "cases" in text) == (2, False)
    (suite.pytester.path / "proposed.toml").write_text(text)
    again = suite.run("--mode=eager", "--mode=aot_eager", "--expectations=proposed.toml")
    assert (again.ret, set(again.outcomes.values())) == (0, {"unsupported"})


def test_no_entry_for_a_gap_covers_a_hooks_fault(suite):
    suite.cases(HEADER + FAULTS)
    gadgets = WIDGETS.replace("NotImplementedError", "RuntimeError").replace("no widgets", "no gadgets")
    empty_list = WIDGETS.replace("NotImplementedError", "IndexError").replace("no widgets", "out of range")
    suite.expectations(WIDGETS + gadgets + empty_list)

    result = suite.run("--mode=eager", "--mode=aot_eager")
    assert len(result.outcomes) == 9
    assert {name: outcome for name, outcome in result.outcomes.items() if outcome != "fail"} == {}


def test_a_process_whose_card_has_given_up_confirms_no_further_gap(suite):
    suite.adapter("""
        def probe(self):
            if getattr(self, "is_lost", False):
                raise RuntimeError("the card is lost")
        Toy.probe = probe
    """)
    suite.cases("""
        def test_first(fw):
            fw.adapter.is_lost = True
            fw.adapter.probe()

        def test_second(fw):
            fw.adapter.probe()
            fw.expect("value", 1, 1)
    """)

    assert list(suite.run().outcomes.values()) == ["error", "fail"]


def test_an_operator_that_only_the_hook_computes_with_is_a_feature(suite):
    suite.adapter("""
        def subtract(self, other):
            raise NotImplementedError("no subtraction")
        Tensor.__sub__ = subtract
    """)
    suite.cases(HEADER + "\n    def test_case(fw): run(fw, hook=lambda *args: fw.tensor(X) - 3.0)")

    case = suite.only()
    assert (case["outcome"], case["failed_control"]) == ("error", "subtraction")


@pytest.mark.parametrize(
    ("values", "repeated"), [("2, 2", True), ("2, 1", False), ("2, 3", False), ("2, pytest.skip", False)]
)
@pytest.mark.parametrize("in_control", [False, True])
def test_a_red_case_stays_red_and_only_one_that_repeats_is_proposed(suite, values, repeated, in_control):
    suite.cases(f"""
        values = iter([{values}])

        def check(fw):
            value = next(values)
            fw.expect("value", value() if callable(value) else value, 1)

        @needs(*[control(check)] * {in_control})
        def test_case(fw): check(fw)
    """)

    result = suite.run()
    (case,) = result.cases.values()
    assert (result.ret, case["outcome"]) == (1, "error" if in_control else "fail")
    assert (case["repeated"], case["observed"]) == (repeated, {"value": 2})
    assert (propose("torch", cells(result)) is not None) == repeated
    assert list(passed_over(cells(result))) == ([] if repeated else ["the outcome did not repeat in a second run"])


def test_a_fixture_that_skips_the_second_run_leaves_the_case_red(suite):
    suite.cases(f"""
        runs = []

        @pytest.fixture
        def once():
            if runs:
                pytest.skip("used up")
            runs.append(1)

        def test_case(fw, once): {WRONG}
    """)

    case = suite.only()
    assert (case["outcome"], case["repeated"]) == ("fail", False)


def test_a_green_case_runs_once(suite):
    suite.cases('runs = []\ndef test_case(fw): runs.append(1); fw.expect("runs", len(runs), 1)')

    case = suite.only()
    assert (case["outcome"], case["repeated"]) == ("pass", None)


DISCLAIMED = '[[entry]]\nfeatures = ["widgets"]\ndisclaimed = true\nreason = "Not supported."\n'
LINK = 'link = "https://vendor.example/widgets"\n'


@pytest.mark.parametrize(
    ("control", "case", "outcome"),
    [
        ("raise KeyError", RIGHT, "unsupported"),
        (RIGHT, RIGHT, "pass"),
        (RIGHT, WRONG, "fail"),
        (WRONG, RIGHT, "error"),
        (f"{WRONG}; raise KeyError", RIGHT, "error"),
        ('fw.expect("value", type(fw.tensor(X))(X, "host"), X); raise KeyError', RIGHT, "error"),
    ],
)
def test_a_disclaimer_covers_an_exception_and_nothing_else(suite, control, case, outcome):
    suite.cases(f"@control\ndef widgets(fw): {control}\n@needs(widgets)\ndef test_case(fw): {case}")
    suite.expectations(DISCLAIMED + LINK)

    case = suite.only()
    assert case["outcome"] == outcome
    assert (case["link"] == "https://vendor.example/widgets") == (outcome == "unsupported")


def test_a_disclaimer_does_not_cover_a_mode_that_did_not_compile(suite):
    suite.adapter("Toy.compile = lambda self, module, *rest: module")
    suite.cases('@compiled_too\ndef test_case(fw): fw.expect("output", fw.forward(fw.scale(3), X), 3 * X)')
    suite.expectations(DISCLAIMED.replace("widgets", "aot_eager") + LINK)

    assert suite.only("--mode=aot_eager")["outcome"] == "error"


def test_a_proposal_repeats_a_users_disclaimer_as_one(suite):
    suite.cases(f"""
        @control
        def widgets(fw): raise KeyError
        @needs(widgets)
        def test_case(fw): {RIGHT}
        def test_other(fw): {WRONG}
    """)
    text = propose("torch", cells(suite.run(suite.expectations(DISCLAIMED + LINK, "mine.toml"))))
    (suite.pytester.path / "proposed.toml").write_text(text)

    assert "disclaimed = true" in text
    assert list(suite.run("--expectations=proposed.toml").outcomes.values()) == ["unsupported", "differs"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (DISCLAIMED, '"disclaimed" needs "link"'),
        (DISCLAIMED.replace("features", "cases") + LINK, '"disclaimed" is for features that have a control'),
        (DISCLAIMED.replace("widgets", "without_hooks") + LINK, '"disclaimed" is for features that have a control'),
        (DISCLAIMED + LINK + 'kind = "silent"', '"disclaimed" accepts any exception, and nothing else'),
        ('[[entry]]\nfeatures = ["without_hooks"]\nreason = "Anything."', '"kind" is missing'),
        (WIDGETS + '    after = "value"', 'remove "after"'),
    ],
)
def test_an_entry_that_says_too_little_or_too_much_is_refused(suite, entry, message):
    suite.cases(f"def test_case(fw): {RIGHT}")
    suite.expectations(entry)

    result = suite.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


def test_a_gap_on_two_ranks_blames_no_hook_and_a_hooks_error_there_does(suite):
    suite.cases(
        HEADER
        + """
    @on_two_ranks
    def test_gap(fw): run(fw, lacking)

    @on_two_ranks
    def test_hook(fw): run(fw, hook=lacking)
"""
    )

    assert suite.run().outcomes == {("gap", "eager"): "error", ("hook", "eager"): "fail"}
