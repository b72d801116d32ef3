"""What hunts have found in Jittor. Each program runs as source in Jittor's own API."""

from hookmatrix_cell.marks import needs_no_hook, only_on
from hookmatrix_cell.programs.cases import expect_program
from hookmatrix_cell.programs.model import (
    Call,
    Child,
    Create,
    HookFunction,
    Input,
    Layer,
    Let,
    ModuleClass,
    Op,
    Pass,
    Program,
    Register,
)

pytestmark = only_on("jittor")


def test_backward_pre_hook_encloses_the_forward_hook(fw):
    """A backward pre-hook receives the gradient of what the forward hook returned."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(
            HookFunction("hook1", "backward_pre", returns=(Op("bend", ("grad_output[0]",)),)),
            HookFunction("hook2", "forward", returns=("args[0]",)),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Register("hook2", "net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",))),), loss=("y1",), method="grad", gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@needs_no_hook
def test_backward_pre_hook_on_a_dict_output(fw):
    """An observing backward pre-hook leaves a dict output as it is."""
    program = Program(
        classes=(ModuleClass("Block1", ("x", "x"), packing="dict"),),
        hooks=(HookFunction("hook1", "backward_pre"),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",))),), loss=("y1[1]",), method="grad", gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@needs_no_hook
def test_observing_backward_hook_on_a_result_that_is_returned_twice(fw):
    """An observing backward hook changes no gradient, though its module returns one tensor twice."""
    program = Program(
        classes=(ModuleClass("Block1", ("x", "x")),),
        hooks=(HookFunction("hook1", "backward"),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",))),), loss=("y1[0]",), method="grad", gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@needs_no_hook
def test_observing_backward_hook_with_an_unused_input_from_a_custom_function(fw):
    """An observing backward hook changes no gradient, though an unused input comes from a custom function."""
    program = Program(
        classes=(
            ModuleClass("Block1", ("z",), parameters=("x", "z")),
            ModuleClass(
                "Block2",
                (Call("self.a", (Op("custom", ("x",)), "x")),),
                parameters=("x", "z"),
                children=(Child("a", Layer("Block1")),),
            ),
        ),
        hooks=(HookFunction("hook1", "backward"),),
        steps=(
            Create("net", Layer("Block2")),
            Register("hook1", "net.a"),
            Pass(
                (Input("x"), Input("z")),
                (Let("y1", Call("net", ("z", "x"))),),
                loss=("y1",),
                method="grad",
                gradients=("z",),
            ),
        ),
    )

    expect_program(fw, program)
