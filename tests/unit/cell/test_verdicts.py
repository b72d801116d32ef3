"""What becomes of a case, through the real plugin."""

import sys
import xml.etree.ElementTree as ET

import pytest

pytestmark = pytest.mark.slow

ENTRY = '[[entry]]\ncases = ["case"]\nreason = "Known."\n'
SILENT = ENTRY + 'kind = "silent"\nobserved.value = 2\n'
RAISES = ENTRY + 'kind = "raises"\nexception = "KeyError"\nmessage = "boom"\n'
WARNS = ENTRY + 'kind = "warns"\nobserved.value = 2\nwarning = "hook skipped"\n'
UNSUPPORTED = ENTRY + 'kind = "unsupported"\nmissing = "register_forward_hook(prepend=)"\n'
CRASHES = ENTRY + 'kind = "crashes"\nsignal = "SIGSEGV"\n'

RIGHT, WRONG = 'fw.expect("value", 1, 1)', 'fw.expect("value", 2, 1)'
PREPEND = "fw.on_forward(fw.function(abs), print, prepend=True)"
SEGFAULT = "os.kill(os.getpid(), signal.SIGSEGV)"


@pytest.mark.parametrize(
    ("body", "entry", "outcome", "kind"),
    [
        (RIGHT, "", "pass", None),
        (WRONG, "", "fail", "silent"),
        (WRONG, SILENT, "differs", "silent"),
        (RIGHT, SILENT, "fixed", None),
        ('fw.expect("value", 3, 1)', SILENT, "fail", "silent"),
        (f'{WRONG}; fw.expect("later", 5, 4)', SILENT, "fail", "silent"),
        (f'{WRONG}; raise KeyError("boom")', SILENT, "fail", "raises"),
        (f'warnings.warn("hook skipped"); {WRONG}', WARNS, "differs", "warns"),
        (f'warnings.warn("hook skipped"); {WRONG}', SILENT, "fail", "warns"),
        (f'warnings.warn("hook lost"); {WRONG}', WARNS, "fail", "warns"),
        (f'warnings.warn("unrelated"); {WRONG}', WARNS, "fail", "silent"),
        (f'warnings.warn("test_hook in /hooks/hooks.py, hookmatrix"); {WRONG}', SILENT, "differs", "silent"),
        ('raise KeyError("boom")', RAISES, "differs", "raises"),
        ('raise KeyError("bang")', RAISES, "fail", "raises"),
        ('raise ValueError("boom")', RAISES, "fail", "raises"),
        (f'{RIGHT}; raise KeyError("boom")', RAISES, "fail", "raises"),
        (f'{RIGHT}; raise KeyError("boom")', RAISES + 'after = "value"', "differs", "raises"),
        (f'{WRONG}; raise KeyError("boom")', RAISES + 'after = "value"', "fail", "raises"),
        (PREPEND, UNSUPPORTED, "unsupported", None),
        (PREPEND, "", "fail", None),
        (RIGHT, UNSUPPORTED, "fixed", None),
        (f"{WRONG}; {PREPEND}", UNSUPPORTED, "fail", None),
        ("fw.on_backward(fw.function(abs), print)", UNSUPPORTED, "fail", None),
        (f'fw.expect_error("error", lambda: {PREPEND})', "", "fail", None),
        ('fw.expect_error("error", lambda: 1)', "", "fail", "silent"),
        ('fw.expect_error("error", lambda: {}["a"], KeyError, "a")', "", "pass", None),
        ('fw.expect_error("error", lambda: {}["a"], KeyError, "b")', "", "fail", "raises"),
        ('fw.expect_error("error", lambda: 1 / 0, KeyError)', "", "fail", "raises"),
        (SEGFAULT, CRASHES, "differs", "crashes"),
        ("os.kill(os.getpid(), signal.SIGBUS)", CRASHES, "differs", "crashes"),
        ("os.abort()", CRASHES, "fail", "crashes"),
        ("os._exit(0)", CRASHES, "fail", "crashes"),
        (f"{WRONG}; {SEGFAULT}", CRASHES, "fail", "crashes"),
        (f"{RIGHT}; {SEGFAULT}", CRASHES, "fail", "crashes"),
        (f"{RIGHT}; {SEGFAULT}", CRASHES + 'after = "value"', "differs", "crashes"),
        (f"{SEGFAULT}; {RIGHT}", CRASHES + 'after = "value"', "fail", "crashes"),
        (RIGHT, CRASHES, "fixed", None),
        ("pass", "", "error", None),
        (f"{RIGHT}; {RIGHT}", "", "error", None),
        ('fw.expect("value", fw.tensor(X), fw.tensor(X))', "", "error", None),
        ('pytest.skip("not here")', "", "skipped", None),
        (f'{RIGHT}; pytest.skip("not here")', "", "skipped", None),
        (f'{WRONG}; pytest.skip("not here")', "", "fail", "silent"),
        (f'{WRONG}; pytest.skip("not here")', SILENT, "differs", "silent"),
        (f'{WRONG}; pytest.skip("not here")', CRASHES, "fail", "silent"),
        (f'{WRONG}; pytest.importorskip("no_such_module")', "", "fail", "silent"),
        (f'{WRONG}; pytest.xfail("known")', "", "fail", "silent"),
        (f'{WRONG}; raise unittest.SkipTest("not here")', "", "fail", "silent"),
        (f'{RIGHT}; {RIGHT}; pytest.skip("not here")', "", "error", None),
        ('pytest.fail("no")', "", "fail", None),
    ],
)
def test_outcome(suite, body, entry, outcome, kind):
    suite.cases(f"def test_case(fw): {body}")
    suite.expectations(entry)

    case = suite.only()
    assert (case["outcome"], case["kind"]) == (outcome, kind)


@pytest.mark.parametrize(
    ("observed", "expected", "outcome"),
    [
        ("fw.tensor(X * 1.000001)", "X", "pass"),
        ('fw.tensor(X.astype("float16").astype("float32"))', "X", "fail"),
        ('fw.tensor(X.astype("float64"))', "X", "fail"),
        ('fw.tensor(X.astype("float64"))', '{"float64": X}', "pass"),
        ("fw.tensor([1])", "[1, 1]", "fail"),
        ("fw.tensor([1])", "1", "fail"),
        ("(fw.tensor(X),)", "X", "fail"),
        ('fw.tensor([float("nan"), 1])', "[1, 1]", "fail"),
        ("None", "0", "fail"),
        ("False", "0", "fail"),
        ("1_000_001", "1_000_000", "fail"),
        ("None", '"None"', "fail"),
        ('"nan"', 'float("nan")', "fail"),
        ("{1: 2}", '{"1": 2}', "fail"),
        ("{1: 2, 3: None}", "{3: None, 1: 2}", "pass"),
        ("fw.tensor(X[:0].reshape(0, 3))", "X[:0].reshape(0, 2)", "fail"),
        ('{"a"}', '"some set"', "fail"),
        ('{"a"}', '{"b"}', "error"),
        ("X.dtype", 'X.astype("float16").dtype', "error"),
        ('[1, {"key": b"a"}]', '[1, {"key": b"b"}]', "error"),
        ("1j", "2j", "error"),
        ("X * 1j", "X * 2j", "error"),
        ("iter([1])", "iter([2])", "error"),
        ('{1: 2, "1": 3}', '{1: 4, "1": 3}', "error"),
    ],
)
def test_values_are_compared_with_their_shape_and_dtype(suite, observed, expected, outcome):
    suite.cases(f'def test_case(fw): fw.expect("value", {observed}, {expected})')

    assert suite.only()["outcome"] == outcome


def test_what_a_spy_could_not_describe_cannot_be_expected(suite):
    suite.cases("""
        def test_case(fw):
            (spy, calls), (other_spy, other_calls) = fw.spy(), fw.spy()
            spy({"a"})
            other_spy({"b"})
            fw.expect("calls", calls, other_calls)
    """)

    case = suite.only()
    assert case["outcome"] == "error"
    assert '"calls" expects some set, which cannot be compared' in case["reason"]


def test_a_crash_can_be_tied_to_its_place_from_outside(suite):
    suite.cases(f"def test_case(fw): {WRONG}")

    first, *_, last = suite.run().if_crashed
    assert first.observation == {"kind": "crashes"}
    assert last.observation == {"kind": "crashes", "after": "value", "observed": {"value": 2}}


@pytest.mark.parametrize(("warning", "outcome"), [("register_full_hook is slow", "fail"), ("in /a/hooks.py", "pass")])
def test_a_warning_about_hooks_can_be_ruled_out(suite, warning, outcome):
    suite.cases(f"def test_case(fw): warnings.warn({warning!r}); fw.expect_no_warning()")

    assert suite.only()["outcome"] == outcome


PRIVATE_USES = {
    "a missing attribute": "def function(self, body): return np._no_such_name",
    "through getattr": "def function(self, body): return getattr(np, '_no_such_name')",
    "a missing module": "def function(self, body): import numpy._no_such_module",
    "another signature": "def function(self, body): return time._STRUCT_TM_ITEMS(1)",
    "a registration": "def function(self, body): return look_up(np, '_register')",
    "a marked block": "def function(self, body):\n    with private_names(): {}['key']",
    "the session": "def session(self, mode, log): raise KeyError",
}


@pytest.mark.parametrize("use", ["fw.function(abs)", 'fw.expect_error("error", lambda: fw.function(abs))'])
@pytest.mark.parametrize("method", PRIVATE_USES.values(), ids=PRIVATE_USES)
def test_an_adapters_own_error_is_no_departure(suite, method, use):
    imports = (
        "from hookmatrix_cell.frameworks.base.blame import private_names\n"
        "from hookmatrix_cell.frameworks.base.lookup import look_up\n"
    )
    name = method.partition("(")[0].removeprefix("def ")
    suite.adapter(f"{imports}{method}\nToy.{name} = {name}")
    suite.cases(f"def test_case(fw): {use}; {RIGHT}")
    suite.expectations(ENTRY + 'kind = "raises"\nexception = "AttributeError"\nmessage = "_no_such_name"')

    case = suite.only()
    assert (case["outcome"], case["observation"]) == ("error", None)
    assert "Toy does not fit this version" in case["reason"]


def test_a_hooks_use_of_a_private_name_is_not_the_adapters(suite):
    suite.cases("""
        def test_case(fw):
            net = fw.function(lambda x: x)
            fw.on_forward(net, lambda module, args, output: module._no_such_name)
            fw.forward(net, X)
    """)

    assert suite.only()["kind"] == "raises"


def test_verdict_carries_the_entry_and_the_values(suite):
    suite.cases('def test_case(fw): fw.expect("other", fw.tensor(X), X); ' + WRONG)
    suite.expectations(SILENT + 'intended = true\nlink = "https://example.org/1"')

    case = suite.only("--junitxml=junit.xml")
    assert (case["reason"], case["intended"], case["link"]) == ("Known.", True, "https://example.org/1")
    assert case["expected"] == {"other": [1.1, -2.3], "value": 1}
    assert case["observed"] == {"other": [1.1, -2.3], "value": 2}
    assert case["observation"] == {"kind": "silent", "observed": {"value": 2}}
    assert ET.parse(suite.pytester.path / "junit.xml").find(".//skipped").get("message") == "differs (silent): Known."


@pytest.mark.parametrize(
    "use", ['fw.expect("tensor", stray, X)', "fw.on_forward(net, fw.spy()[0]); fw.forward(net, stray)"]
)
def test_no_entry_excuses_a_tensor_on_another_device(suite, use):
    suite.cases(f"""
        def test_case(fw):
            net, stray = fw.function(lambda x: None), fw.tensor(X)
            stray.device = "cuda"
            {use}
            {WRONG}
    """)
    suite.expectations(SILENT)

    case = suite.only()
    assert (case["outcome"], case["reason"], case["observation"]) == ("fail", "a tensor lay on cuda, not on cpu", None)


def test_compiled_mode_must_prove_that_it_compiled(suite):
    suite.cases("""
        @compiled_too
        @pytest.mark.parametrize("falls_back", [False, True])
        def test_runs(fw, falls_back):
            net = fw.function(lambda x: x)
            net.falls_back = falls_back
            fw.expect("output", fw.forward(net, X), X)

        @compiled_too
        def test_runs_nothing(fw):
            fw.expect("value", 1, 1)
    """)

    assert suite.run("--mode=inductor").outcomes == {
        ("runs[False]", "inductor"): "pass",
        ("runs[True]", "inductor"): "fail",
        ("runs_nothing", "inductor"): "error",
    }


@pytest.mark.parametrize(("in_eager", "outcome"), [(1, "differs"), (2, "fail")])
def test_a_modes_departure_counts_only_if_eager_mode_works(suite, in_eager, outcome):
    suite.cases(f"""
        @compiled_too
        def test_case(fw):
            fw.forward(fw.function(lambda x: x), X)
            fw.expect("value", {in_eager} if fw.mode == "eager" else 2, 1)
    """)
    suite.expectations(SILENT + 'modes = ["inductor"]')

    assert suite.only("--mode=inductor")["outcome"] == outcome


def test_crash_before_the_case_is_not_the_expected_crash(suite):
    suite.cases(f"""
        if "_HOOKMATRIX_CHILD" in os.environ:
            {SEGFAULT}
        def test_case(fw): {RIGHT}
    """)
    suite.expectations(CRASHES)

    case = suite.only()
    assert case["outcome"] == "error"
    assert "before the case began" in case["reason"]


def test_child_process_has_this_runs_plugins_and_options(suite):
    suite.pytester.syspathinsert()
    suite.pytester.makepyfile(extra='def pytest_addoption(parser): parser.addoption("--die", action="store_true")')
    suite.cases(f"""
        def test_case(fw, request):
            if request.config.getoption("--die"):
                {SEGFAULT}
            {RIGHT}
    """)
    suite.expectations(CRASHES)

    assert suite.only("-p", "extra", "--die")["outcome"] == "differs"


@pytest.mark.parametrize("fixture", ["raise OSError('broken')", "yield; raise OSError('broken')"])
def test_trouble_in_a_fixture_is_an_error(suite, fixture):
    suite.cases(f"@pytest.fixture\ndef broken(): {fixture}\ndef test_case(fw, broken): {RIGHT}")

    case = suite.only()
    assert (case["outcome"], case["reason"]) == ("error", "OSError: broken")


@pytest.mark.parametrize(("body", "outcome"), [(WRONG, "skipped"), (RIGHT, "fail")])
def test_a_users_own_xfail_has_the_last_word(suite, body, outcome):
    suite.cases(f"@pytest.mark.xfail(strict=True, reason='mine')\ndef test_case(fw): {body}")

    assert suite.only()["outcome"] == outcome


@pytest.mark.parametrize("body", [WRONG, 'fw.expect_error("refusal", int)', "raise KeyError"])
def test_the_debugger_opens_in_the_case(suite, body):
    suite.cases(f"def test_case(fw):\n    local = 6\n    {body}")
    command = [sys.executable, "-m", "pytest", "--framework=torch", "--pdb"]
    suite.pytester.run(*command, stdin=b"p local * 707\ncontinue\n").stdout.fnmatch_lines(["*(Pdb) 4242"])


def test_a_failure_shows_the_line_of_its_first_wrong_check(suite):
    suite.cases(f'def test_case(fw):\n    fw.expect("first", 1, 1)\n    {WRONG}\n    fw.expect("last", 3, 1)')
    suite.run().stdout.fnmatch_lines(["*test_topic.py*, in test_case", f"    {WRONG}"], consecutive=True)


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ('TypeError("the hook returned a wrong number of gradients")', "pass"),
        ('ZeroDivisionError("the hook returned a wrong number of gradients")', "fail"),
        ('RuntimeError("out of memory")', "fail"),
        ("AssertionError()", "fail"),
    ],
)
def test_only_the_frameworks_refusal_passes_for_one(suite, error, outcome):
    suite.cases(f"""
        def act(): raise {error}
        def test_case(fw): fw.expect_refusal("error", act, about="hook.*number")
    """)

    assert suite.only()["outcome"] == outcome
