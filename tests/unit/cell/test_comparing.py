"""Tolerances, and a user's model against its eager run."""

import numpy as np
import pytest

from hookmatrix_cell.harness.mismatches import Tolerance, describe_mismatch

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
