"""The reference's gradients against finite differences of its own values."""

from dataclasses import replace

import numpy as np
import pytest

from hookmatrix_cell.programs import model, tree
from hookmatrix_cell.programs.generation import numbered_program
from hookmatrix_cell.programs.reference.interpreter import Semantics
from hookmatrix_cell.programs.reference.prediction import predict
from hookmatrix_cell.programs.reference.run import NoRightAnswer, Run

# Everything that leaves a gradient the true derivative. Forward hooks are among it: they change gradients too.
FEATURES = frozenset(
    {
        *("forward_pre", "forward", "prepend", "with_kwargs", "bare_result", "global", "two_inputs", "two_outputs"),
        *("containers", "keywords", "built_ins", "sequential", "repeated_calls", "local_names", "views", "in_place"),
        *("products", "recompute", "reentrant", "weight_gradients"),
    }
)
STEP = 1e-6
RANDOM = np.random.default_rng(0)
# Away from the kink of ReLU, which small whole numbers often hit.
POINT = {name: RANDOM.normal(size=(2, 2, 2)) for name in ("INPUTS", "WEIGHTS")}
DIRECTION = RANDOM.normal(size=(2, 2))


def valid_programs(count):
    programs = []
    for number in range(count):
        program = numbered_program(0, number, FEATURES, compiles=False)
        (step,) = tree.nodes_of(model.Pass, program)
        inputs = tuple(replace(given, values=index) for index, given in enumerate(step.inputs))
        program = with_pass(program, inputs=inputs, outputs=step.loss)
        try:
            predict(program, Semantics())
        except NoRightAnswer:
            continue
        programs.append(program)
    assert len(programs) > count / 2
    return programs


def with_pass(program, **changes):
    return tree.rewrite(program, lambda node: replace(node, **changes) if isinstance(node, model.Pass) else node)


@pytest.fixture(scope="module")
def programs():
    return valid_programs(300)


@pytest.fixture
def checks_at(monkeypatch):
    """A program's checks, with the first input or all the weights moved by a distance."""
    # The only ambiguity that other numbers can raise is that float32 would round them.
    monkeypatch.setattr(Run, "ambiguous", lambda *_: None)

    def checks(program, moved=None, distance=0.0):
        tables = {name: values.copy() for name, values in POINT.items()}
        if moved == "input":
            tables["INPUTS"][0] += distance * DIRECTION
        if moved == "weights":
            tables["WEIGHTS"] += distance * DIRECTION
        for name, values in tables.items():
            monkeypatch.setattr(model, name, values)
        return predict(program, Semantics()).checks

    return checks


def slope(checks_at, program, moved, labels):
    ahead, behind = (checks_at(program, moved, distance) for distance in (STEP, -STEP))
    return sum(np.sum(ahead[label]) - np.sum(behind[label]) for label in labels) / (2 * STEP)


@pytest.mark.parametrize("moved", ["input", "weights"])
def test_first_derivatives(programs, checks_at, moved):
    nonzero = 0
    for program in programs:
        (step,) = tree.nodes_of(model.Pass, program)
        operands = ["x"] if moved == "input" else [each for each in step.gradients if each.endswith("weight")]
        checks = checks_at(program)
        analytic = sum(np.sum(checks[model.gradient_label(operand, 1)] * DIRECTION) for operand in operands)

        numeric = slope(checks_at, program, moved, [model.value_label(operand, 1) for operand in step.loss])

        assert analytic == pytest.approx(numeric, rel=1e-4, abs=1e-4), tree.as_python(program)
        nonzero += abs(analytic) > 1e-3
    assert nonzero > len(programs) / 3


def test_second_derivatives(programs, checks_at):
    label = model.gradient_label("x", 1)
    nonzero = 0
    for program in programs:
        (step,) = tree.nodes_of(model.Pass, program)
        squared = (*step.body, model.Let("square", model.Op("multiply", (step.loss[0], step.loss[0]))))
        first = with_pass(program, body=squared, loss=("square",), method="grad", gradients=("x",))
        try:
            second = checks_at(with_pass(first, method="second_order"))
        except NoRightAnswer:
            continue
        analytic = np.sum(second[label] * DIRECTION)

        assert analytic == pytest.approx(slope(checks_at, first, "input", [label]), rel=1e-4, abs=1e-4)
        nonzero += abs(analytic) > 1e-3
    assert nonzero > len(programs) / 2
