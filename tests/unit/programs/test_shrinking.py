"""Shrinking and twins, with the reference in the place of a framework."""

import pytest

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.hunt.scripts import script_of
from hookmatrix_cell.programs import model, tree, twins
from hookmatrix_cell.programs.generation import numbered_program
from hookmatrix_cell.programs.reference.prediction import predict
from hookmatrix_cell.programs.reference.run import NoRightAnswer
from hookmatrix_cell.programs.scripts import LONGEST_SCRIPT, Symptom
from hookmatrix_cell.programs.shrinking import shrink
from hookmatrix_cell.protocol.stack import Stack

TORCH = loading.syntax_of(Stack(framework="torch"), "eager")


def having(traits):
    def has_them(program):
        try:
            prediction = predict(program, TORCH.semantics)
        except NoRightAnswer:
            return False
        return prediction.exercises_a_hook and any(set(traits.split()) <= each for each in prediction.traits)

    return has_them


def programs_that(holds, count, features=TORCH.features):
    programs = (numbered_program(0, number, features, compiles=False) for number in range(5000))
    found = filter(holds, programs)
    return [next(found) for _ in range(count)]


@pytest.mark.parametrize(
    "traits", ["forward prepend one_of_several", "tensor on_view", "backward recomputed", "forward_pre keyword_call"]
)
def test_a_program_shrinks_to_a_short_script(traits):
    for program in programs_that(having(traits), 2):
        small = shrink(program, having(traits), seconds=60)

        script = script_of(small, Symptom(kind="raises", exception="E"), TORCH, versions="v", hang_seconds=1)
        assert having(traits)(small)
        assert len(small.hooks) <= 2
        assert len(script.splitlines()) <= LONGEST_SCRIPT, script


def test_shrinking_stops_when_the_time_is_up():
    (program,) = programs_that(having("forward"), 1)
    asked = []

    assert shrink(program, asked.append, seconds=0) == program
    assert len(asked) <= 1


def test_the_twin_has_no_hook():
    for program in programs_that(having("on_module"), 30):
        twin = twins.without_hooks(program)

        assert twin.hooks == ()
        assert not [
            node for node in tree.nodes(twin) if isinstance(node, model.Register | model.Remove | model.HookOperator)
        ]


@pytest.mark.parametrize("kind", ["forward_pre", "forward"])
def test_one_hook_as_plain_code_computes_the_same(kind):
    features = frozenset({kind, "two_inputs", "two_outputs", "containers", "products", "weight_gradients"})

    def has_one_hook_and_no_two_modules_alike(program):
        layers = list(tree.layers(program).values())
        registrations = tree.nodes_of(model.Register, program)
        return having("replaces")(program) and len(registrations) == 1 and len(set(layers)) == len(layers)

    for program in programs_that(has_one_hook_and_no_two_modules_alike, 20, features):
        twin = twins.with_hooks_as_plain_code(program)

        assert twin.hooks == ()
        values = [list(predict(each, TORCH.semantics).checks.values()) for each in (program, twin)]
        assert values[0] == values[1]
