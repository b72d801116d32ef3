"""Tolerances, and a user's model against its eager run."""

import importlib

import numpy as np
import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.harness.mismatches import Tolerance, describe_mismatch
from hookmatrix_cell.protocol import shipped_causes

CASE = """
    import numpy as np

    def spoil(module, args, output):
        output.array[40] += 0.5

    @compiled_too
    def test_case(fw):
        def add_hooks(net):
            seen = []
            fw.on_forward(net, {hook})
            return {returned}

        values = np.arange(100, dtype="float32")
        fw.expect_same_as_eager(lambda: fw.function(lambda x: x * fw.tensor([1])), add_hooks, values, gradients=False)
"""
LOSES_HOOKS = "Toy.compile = lambda self, module, *rest: counted(self, module.body)"
OBSERVER = "lambda module, args, output: seen.append(output)"


@pytest.mark.parametrize(
    ("compiler", "hook", "returned", "outcome", "reason"),
    [
        ("", "spoil", None, "pass", None),
        ("", OBSERVER, "seen", "pass", None),
        (LOSES_HOOKS, "spoil", None, "fail", "1 of 100 values differ; the largest difference is 0.5, at output[40]"),
        (LOSES_HOOKS, OBSERVER, "seen", "fail", "0 parts in place of 1"),
        (LOSES_HOOKS, OBSERVER, None, "error", "the hooks change nothing in eager mode"),
        ("Toy.compile = lambda self, module, *rest: module", "spoil", None, "error", "did not run as asked"),
        (
            "Toy.compile = lambda self, net, *rest: counted(self, lambda x: net(x * x if x.array.size > 2 else x))",
            *("spoil", None, "error", "the model goes wrong without any hook"),
        ),
    ],
)
def test_a_model_is_held_to_its_eager_run(suite, compiler, hook, returned, outcome, reason):
    suite.adapter(compiler)
    suite.cases(CASE.format(hook=hook, returned=returned))

    case = suite.only("--mode=aot_eager")

    assert case["outcome"] == outcome, case["reason"]
    assert (reason or "") in (case["reason"] or "")


def test_expect_takes_a_tolerance_and_sums_up_a_long_mismatch(suite):
    suite.cases(
        """
        import numpy as np

        def test_case(fw):
            values = np.ones((5, 8), "float32")
            other = values.copy()
            other[1, :3] += [2e-5, 3e-5, 2e-5]
            fw.expect("loose", fw.tensor(other), values, rtol=1e-4)
            fw.expect("tight", fw.tensor(other), values)
        """
    )
    reason = suite.only()["reason"]

    assert reason.startswith("tight: 3 of 40 values differ; the largest difference is 3e-05, at value[1, 1]")
    assert len(reason) < 150


@pytest.mark.parametrize(
    ("seen", "wanted", "text"),
    [
        (np.array([np.nan, np.inf]), np.array([np.nan, np.inf]), None),
        (np.array([np.nan]), np.array([1.0]), "1 of 1 values differ"),
        (np.array([2**60 + 1]), np.array([2**60]), "1 of 1 values differ"),
        (np.array("a"), np.array("b"), "expected b, observed a"),
        (np.ones(2, "float16"), np.ones(2, "float32"), "is float16 of shape (2,), not float32"),
        (np.ones((1, 2)), np.ones(2), "of shape (1, 2), not"),
    ],
)
def test_only_like_values_agree(seen, wanted, text):
    mismatch = describe_mismatch({"x": seen}, {"x": wanted}, Tolerance(relative=1e-4, absolute=1e-5))

    assert mismatch is None if text is None else text in mismatch


RECORDING = """
    import numpy as np

    @compiled_too
    def test_case(fw):
        def add_hooks(net):
            record = {record}
            fw.on_forward(net, lambda module, args, output: {action})
            return record

        values = np.array({values}, "float32")
        fw.expect_same_as_eager(lambda: fw.function(lambda x: x), add_hooks, values, gradients=False)
"""
RUNS_HOOKS_WHILE_TRACING = """
    def compile(self, module, mode, example, folder):
        module(*example)
        return counted(self, module.body)
    Toy.compile = compile
"""


@pytest.mark.parametrize(
    ("compiler", "record", "action", "values", "outcome", "reason"),
    [
        ("", "{'calls': 0}", "record.update(calls=record['calls'] + 1)", "[1]", "pass", ""),
        ("", "{'outputs': []}", "record['outputs'].append(output)", "[1, np.nan]", "pass", ""),
        ("", "{'calls': 0}", "None", "[1]", "error", "the hooks change nothing"),
        ("", "[]", "record.append(np.nan)", "[1]", "error", "the hooks change nothing"),
        ("", "[]", "record.append(1)", "[np.nan]", "error", "all NaN"),
        ("", "[]", "record.append(1)", "[]", "error", "the output is empty"),
        ("", "[]", "1 / 0", "[1]", "error", "the reference, raised ZeroDivisionError"),
        (
            RUNS_HOOKS_WHILE_TRACING,
            "[]",
            "record.append(output)",
            "[1]",
            "fail",
            "lost: model.register_forward_hook(<lambda>)",
        ),
        (
            RUNS_HOOKS_WHILE_TRACING,
            "{}",
            "record.update(fired=True)",
            "[1]",
            "fail",
            "lost: model.register_forward_hook(<lambda>)",
        ),
    ],
)
def test_a_comparison_of_nothing_does_not_pass(suite, compiler, record, action, values, outcome, reason):
    suite.adapter(compiler)
    suite.cases(RECORDING.format(record=record, action=action, values=values))

    case = suite.only("--mode=aot_eager")

    assert case["outcome"] == outcome, case["reason"]
    assert reason in (case["reason"] or "")


TWO_HOOKS = """
    import numpy as np

    def first(module, args, output):
        output.array[0] += 1

    def second(module, args, output):
        {second}

    @compiled_too
    def test_case(fw):
        def add_hooks(net):
            net.register_forward_hook(first)
            net.register_forward_hook(second)
            return {record}

        def build():
            return fw.function(lambda x: x * fw.tensor([1]))

        values = np.arange(5, dtype="float32")
        fw.expect_same_as_eager({arguments}, gradients=False)
"""
USUAL = "build, add_hooks, values"
CHANGES = "output.array[1] += 1"
RUNS_SECOND_WHILE_TRACING = """
    def compile(self, module, mode, example, folder):
        module(*example)
        del module.hooks[1:]
        return counted(self, module)
    Toy.compile = compile
"""
SWAPS_HOOKS = "Toy.compile = lambda self, module, *rest: module.hooks.reverse() or counted(self, module)"


@pytest.mark.parametrize(
    ("compiler", "second", "record", "outcome", "states"),
    [
        ("", CHANGES, None, "pass", ["same", "same"]),
        ("", "pass", None, "pass", ["same", "same"]),
        (LOSES_HOOKS, CHANGES, None, "fail", ["lost", "lost"]),
        (RUNS_SECOND_WHILE_TRACING, CHANGES, None, "fail", ["same", "lost"]),
        (RUNS_SECOND_WHILE_TRACING, "pass", None, "error", ["same", "not judged"]),
        (RUNS_SECOND_WHILE_TRACING, "module.seen = 1", "lambda: net.seen", "error", ["same", "not judged"]),
        (SWAPS_HOOKS, "output.array[0] = 3 * output.array[0] + 2", None, "fail", ["differs with others"] * 2),
    ],
)
def test_each_hook_is_judged_by_itself(suite, compiler, second, record, outcome, states):
    suite.adapter(compiler)
    suite.cases(TWO_HOOKS.format(second=second, record=record, arguments=USUAL))

    result = suite.run("--mode=eager", "--mode=aot_eager")

    case = result.cases["case", "aot_eager"]
    assert (case["outcome"], list(case["hooks"].values())) == (outcome, states), case["reason"]
    result.stdout.re_match_lines(
        [r"hook +eager +aot_eager$", rf"model.register_forward_hook\(second\) +same +{states[1]}$"]
    )


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("build(), add_hooks, values", "give a function that makes a new model"),
        ("lambda net=build(): net, add_hooks, values", "gave the same model twice"),
        ("build, [first], values", "give a function of the model, or None"),
        ("build, lambda net: (step for step in ()), values", "never yields"),
        ("build, lambda net: lambda: 1, values", "the hooks change nothing"),
        (USUAL + ", loss=sum", "needs gradients=True"),
        (USUAL + ", under='amp'", "or one of recomputation, autocast"),
        (USUAL + ", under='recomputation'", "does not run without a backward pass"),
    ],
)
def test_a_wrong_call_is_an_error_that_says_what_to_do(suite, arguments, reason):
    suite.cases(TWO_HOOKS.format(second=CHANGES, record=None, arguments=arguments))

    case = suite.only("--mode=eager")

    assert (case["outcome"], reason in case["reason"]) == ("error", True), case["reason"]


def test_rounding_that_a_hook_pushes_over_the_tolerance_is_not_its_fault(suite):
    suite.adapter(
        """
        def compile(self, net, *rest):
            return counted(self, lambda x: net(x * self.tensor(np.float32(1.0001 if x.array.size > 2 else 1))))
        Toy.compile = compile
        """
    )
    suite.cases(TWO_HOOKS.format(second="output.array **= 3", record=None, arguments=USUAL))

    case = suite.only("--mode=aot_eager")

    assert (case["outcome"], "little more than rounding" in case["reason"]) == ("error", True), case["reason"]


PARTS = """
    import numpy as np

    @compiled_too
    def test_case(fw):
        def build(hooked):
            net = fw.function(lambda x: x * fw.tensor([1]))
            if hooked:
                fw.on_forward(net, lambda module, args, output: output.array.put(1, 7))
            return net

        def step(call, net):
            return dict(zip("abc", call(fw.tensor([1, 2, 3])).array))

        fw.expect_same_parts(build, step)
"""


@pytest.mark.parametrize(
    ("compiler", "outcome", "parts"),
    [
        ("", "pass", []),
        (LOSES_HOOKS, "fail", ["b"]),
        (
            "Toy.compile = lambda self, net, *rest: counted(self, lambda x: net(x * x if x.array.size > 2 else x))",
            *("error", ["c"]),
        ),
    ],
)
def test_the_parts_that_differ_are_named(suite, compiler, outcome, parts):
    suite.adapter(compiler)
    suite.cases(PARTS)

    case = suite.only("--mode=aot_eager")

    assert (case["outcome"], case["observed"]["parts that differ"]) == (outcome, parts)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_each_symptom_names_a_recorded_cause_and_real_modes(framework):
    symptoms = importlib.import_module(f"hookmatrix_cell.frameworks.{framework}.symptoms").SYMPTOMS
    causes = shipped_causes.causes(framework)

    assert {symptom.cause for symptom in symptoms} <= causes.keys()
    assert {mode for symptom in symptoms for mode in symptom.modes} <= set(FRAMEWORKS[framework].mode_names)
