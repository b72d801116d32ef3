"""A hook is blamed only if the same thing works without it."""

import pytest

from hookmatrix.results.proposing import propose

SAVED_MODES = ("export", "strict_export", "script", "trace")
NOT_RED = {"pass", "skipped"}  # compiled autograd skips a case that has no backward pass
CASES = """
    @in_every_mode
    @pytest.mark.parametrize("factor", [3, 7])
    def test_case(fw, factor):
        fw.expect("output", fw.forward(fw.scale(factor), X), factor * X)
"""
ZEROING_FILES = """
    working = Toy.compile
    def compile(self, module, mode, example, folder):
        if mode in ("export", "strict_export", "script", "trace"):
            module = Module(lambda x: Tensor(x.array * 0))
        return working(self, module, mode, example, folder)
    Toy.compile = compile
"""
SAVING = '[[entry]]\nfeatures = ["saving"]\nreason = "Files lose their weights."\n'
OWN_FEATURE = """
    @control
    def widgets(fw):
        "Widgets count to one."
        {control}

    @needs(widgets)
    def test_case(fw): {case}
"""
WIDGETS = '[[entry]]\nfeatures = ["widgets"]\nreason = "Known."\n'
RIGHT, WRONG = 'fw.expect("value", 1, 1)', 'fw.expect("value", 2, 1)'
SEGFAULT = "os.kill(os.getpid(), signal.SIGSEGV)"


def in_saved_modes(result, field):
    return {case[field] for (_, mode), case in result.cases.items() if mode in SAVED_MODES}


def proposal(result):
    cell = {"framework": "torch", "device": "cpu", "framework_version": "2.14.0", "cases": list(result.cases.values())}
    return propose("torch", [cell])


def test_broken_saving_is_one_cause_and_fails_no_case(suite):
    suite.adapter(ZEROING_FILES)
    suite.cases(CASES)

    result = suite.run()
    assert result.ret == 1
    assert {outcome for (_, mode), outcome in result.outcomes.items() if mode not in SAVED_MODES} == NOT_RED
    assert (in_saved_modes(result, "outcome"), in_saved_modes(result, "failed_control")) == ({"error"}, {"saving"})
    (reason,) = in_saved_modes(result, "reason")
    assert reason.startswith('"saving" fails without any hook')


def test_one_entry_makes_all_the_features_cases_unsupported(suite):
    suite.adapter(ZEROING_FILES)
    suite.cases(CASES)

    result = suite.run(suite.expectations(SAVING, "mine.toml"))
    assert result.ret == 0
    assert in_saved_modes(result, "outcome") == {"unsupported"}
    assert in_saved_modes(result, "reason") == {"Files lose their weights."}
    assert in_saved_modes(result, "failed_control") == {"saving"}


@pytest.mark.parametrize("selection", [".", "below", "below/test_more.py"])
def test_a_features_entry_holds_in_a_folder_below_however_that_is_selected(suite, selection):
    suite.adapter(ZEROING_FILES)
    suite.cases(CASES.replace("test_case", "test_case_below"), topic="more")
    (suite.pytester.path / "test_more.py").rename(suite.pytester.mkdir("below") / "test_more.py")
    suite.cases(CASES)
    suite.expectations(SAVING + '[[cancel]]\ncases = ["case[3]"]\nreason = "It names a case above."\n')

    result = suite.run(selection)
    assert result.ret == 0
    assert in_saved_modes(result, "outcome") == {"unsupported"}


def test_expectations_in_a_folder_without_cases_are_not_read(suite):
    suite.adapter(ZEROING_FILES)
    suite.cases(CASES)
    (suite.pytester.path / "test_topic.py").rename(suite.pytester.mkdir("below") / "test_topic.py")
    suite.expectations(SAVING)

    assert in_saved_modes(suite.run("below"), "outcome") == {"error"}


def test_a_proposal_names_the_feature_and_no_case(suite):
    suite.adapter(ZEROING_FILES)
    suite.cases(CASES)
    text = proposal(suite.run())
    (suite.pytester.path / "proposed.toml").write_text(text)

    assert (text.count("[[entry]]"), "cases" in text, '"saving"' in text) == (1, False, True)
    again = suite.run("--expectations=proposed.toml")
    assert (again.ret, proposal(again)) == (0, None)


def test_an_entry_for_a_feature_that_works_is_fixed_and_can_be_cancelled(suite):
    suite.cases(CASES)
    suite.expectations(SAVING)

    result = suite.run()
    assert in_saved_modes(result, "outcome") == {"fixed"}
    (suite.pytester.path / "proposed.toml").write_text(proposal(result))
    assert set(suite.run("--expectations=proposed.toml").outcomes.values()) == NOT_RED


def test_a_mode_that_does_not_compile_is_the_cause(suite):
    suite.adapter("Toy.compile = lambda self, module, *rest: module")
    suite.cases(CASES)

    result = suite.run("--mode=inductor")
    assert {(case["outcome"], case["failed_control"]) for case in result.cases.values()} == {("error", "inductor")}
    assert proposal(result) is None


def test_the_deepest_failed_control_is_the_cause(suite):
    suite.adapter("Toy.scale = lambda self, weight: Module(lambda x: x)")
    suite.cases(CASES)

    assert {case["failed_control"] for case in suite.run().cases.values()} == {"models"}


def test_autocast_that_casts_nothing_is_not_green(suite):
    suite.cases(f"""
        def test_case(fw):
            with fw.autocast():
                {RIGHT}
    """)

    case = suite.only()
    assert (case["outcome"], case["failed_control"], case["observed"]["dtype"]) == ("error", "autocast", "float32")


@pytest.mark.parametrize(
    ("control", "case", "entry", "outcome"),
    [
        (RIGHT, RIGHT, "", "pass"),
        (RIGHT, WRONG, "", "fail"),
        (WRONG, RIGHT, "", "error"),
        (WRONG, WRONG, "", "error"),
        ("raise KeyError", RIGHT, "", "error"),
        ('pytest.skip("not here")', RIGHT, "", "error"),
        (WRONG, SEGFAULT, WIDGETS, "unsupported"),
        (WRONG, RIGHT, WIDGETS + 'kind = "silent"\nobserved.value = 2', "unsupported"),
        (WRONG, RIGHT, WIDGETS + 'kind = "silent"\nobserved.value = 3', "error"),
        (SEGFAULT, SEGFAULT, WIDGETS + 'kind = "crashes"\nsignal = "SIGSEGV"', "unsupported"),
        ("pass", RIGHT, WIDGETS, "error"),
        (RIGHT, RIGHT, WIDGETS, "fixed"),
    ],
)
def test_a_feature_of_the_suites_own(suite, control, case, entry, outcome):
    suite.cases(OWN_FEATURE.format(control=control, case=case))
    suite.expectations(entry)

    assert suite.only()["outcome"] == outcome


@pytest.mark.parametrize(("value", "outcome"), [(2, "differs"), (3, "error")])
def test_an_exact_entry_for_the_case_holds_though_its_control_fails(suite, value, outcome):
    suite.cases(OWN_FEATURE.format(control=WRONG, case=WRONG))
    suite.expectations(f'[[entry]]\ncases = ["case"]\nkind = "silent"\nreason = "Known."\nobserved.value = {value}')

    assert suite.only()["outcome"] == outcome


def test_a_crash_in_a_control_is_announced_as_the_features(suite):
    suite.cases(OWN_FEATURE.format(control=RIGHT, case=RIGHT))

    verdicts = suite.run().if_crashed
    assert (verdicts[0].outcome, verdicts[0].failed_control) == ("error", "widgets")
    assert (verdicts[-1].outcome, verdicts[-1].failed_control) == ("crash", None)


def test_an_entry_must_name_a_real_feature(suite):
    suite.cases(CASES)
    suite.expectations(SAVING.replace("saving", "savin"))

    result = suite.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert 'the suite has no feature "savin"; did you mean "saving"?' in result.stderr.str()


SWITCHED_OFF = "Toy.compile = lambda self, module, *rest: module"
FLOAT64_ELSEWHERE = 'Toy.tensor = lambda self, array: Tensor(array, "host" if array.dtype == "float64" else "cpu")'
COMPILED_CASE = '@compiled_too\ndef test_case(fw): fw.expect("output", fw.forward(fw.scale(3), X), 3 * X)'
RAISING_CASE = "@compiled_too\ndef test_case(fw): fw.forward(fw.function(lambda x: {}['key']), X)"
FLOAT64_CASE = 'def test_case(fw): fw.expect("tensor", fw.tensor(X.astype("float64")), {"float64": X})'
KEY_ERROR = '[[entry]]\ncases = ["case"]\nkind = "raises"\nreason = "Known."\nexception = "KeyError"\nmessage = "key"\n'


def entry_for(feature):
    return f'[[entry]]\nfeatures = ["{feature}"]\nreason = "Known."\n'


@pytest.mark.parametrize(
    ("fault", "case", "entry", "mode"),
    [
        (SWITCHED_OFF, COMPILED_CASE, entry_for("aot_eager"), "aot_eager"),
        (SWITCHED_OFF, RAISING_CASE, KEY_ERROR, "aot_eager"),
        (FLOAT64_ELSEWHERE, FLOAT64_CASE, entry_for("float64"), "eager"),
    ],
)
def test_no_entry_excuses_a_mode_or_a_device_that_did_not_run(suite, fault, case, entry, mode):
    suite.adapter(fault)
    suite.cases(case)
    suite.expectations(entry)

    result = suite.run(f"--mode={mode}")
    assert result.outcomes == {("case", mode): "error"}
    assert "did not run as asked" in result.cases["case", mode]["reason"]
    assert proposal(result) is None


def test_an_entry_for_a_feature_does_not_excuse_the_cases_own_stray_tensor(suite):
    suite.cases("""
        def test_case(fw):
            stray = fw.tensor(X)
            stray.device = "host"
            fw.expect("tensor", stray, X)
            fw.autocast()
    """)
    suite.expectations(entry_for("autocast"))

    assert suite.only()["reason"] == "a tensor lay on host, not on cpu"
