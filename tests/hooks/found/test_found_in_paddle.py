"""What hunts have found in Paddle. Each program runs as source in Paddle's own API."""

from hookmatrix_cell.marks import compiled_too, in_every_mode, needs_no_hook, not_in, only_on
from hookmatrix_cell.programs.cases import expect_program
from hookmatrix_cell.programs.model import (
    Call,
    Child,
    Compile,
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
    Remove,
    With,
)

pytestmark = only_on("paddle")


def test_leaf_hook_applies_to_a_functional_gradient(fw):
    """A hook on an input changes the gradient that the functional API returns for it."""
    program = Program(
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(Pass((Input("x"),), (Register("hook1", "x"),), loss=("x",), method="grad", gradients=("x",)),),
    )

    expect_program(fw, program)


@needs_no_hook
def test_saved_tensor_hooks_around_a_recomputation(fw):
    """Saved-tensor hooks may be active while a child is recomputed."""
    program = Program(
        classes=(
            ModuleClass("Block1", ("x",)),
            ModuleClass(
                "Block2", (Call("self.a", ("x",), route="recompute"),), children=(Child("a", Layer("Block1")),)
            ),
        ),
        steps=(
            Create("net", Layer("Block2")),
            Pass((Input("x"),), (With("saved_tensors", (Let("y1", Call("net", ("x",))),)),), outputs=("y1",)),
        ),
    )

    expect_program(fw, program)


@needs_no_hook
def test_saved_tensor_hooks_around_a_reentrant_recomputation(fw):
    """Hooks that move saved tensors to NumPy and back leave the gradient of a recomputed child as it is."""
    program = Program(
        classes=(
            ModuleClass(
                "Block1", (Call("self.b", ("x",), route="reentrant"),), children=(Child("b", Layer("Linear")),)
            ),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Pass(
                (Input("x"),),
                (With("saved_tensors", (Let("y1", Call("net", ("x",))),)),),
                loss=("y1",),
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@needs_no_hook
def test_saved_tensor_hooks_on_a_transposed_tensor(fw):
    """Hooks that move saved tensors to NumPy and back keep the layout of a transposed tensor."""
    program = Program(
        classes=(
            ModuleClass("Block1", (Op("multiply", ("x", "self.weight")),), weight=1),
            ModuleClass(
                "Block2", (Call("self.a", (Op("transpose", ("x",)),)),), children=(Child("a", Layer("Block1")),)
            ),
        ),
        steps=(
            Create("net", Layer("Block2")),
            Pass(
                (Input("x"),),
                (With("saved_tensors", (Let("y1", Call("net", ("x",))),)),),
                loss=("y1",),
                gradients=("net.a.weight",),
            ),
        ),
    )

    expect_program(fw, program)


@needs_no_hook
def test_hook_may_add_a_hook_of_its_own_kind(fw):
    """A pre-hook may register another pre-hook on its own module."""
    program = Program(
        hooks=(
            HookFunction("hook1", "forward_pre"),
            HookFunction("hook2", "forward_pre", body=(Register("hook1", "module"),)),
        ),
        steps=(
            Create("net", Layer("ReLU")),
            Register("hook2", "net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",))),)),
            Pass((Input("x"),), (Let("y2", Call("net", ("x",))),), outputs=("y2",)),
        ),
    )

    expect_program(fw, program)


def test_tensor_hook_on_the_result_of_a_custom_function(fw):
    """A hook on the result of a custom gradient function changes the gradient."""
    program = Program(
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(
            Pass(
                (Input("x"),),
                (Let("v1", Op("custom", ("x",))), Register("hook1", "v1")),
                loss=("v1",),
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


def test_tensor_hook_on_the_result_of_a_recomputation(fw):
    """A hook on the result of a reentrant recomputation changes the gradient."""
    program = Program(
        classes=(
            ModuleClass("Block1", (Op("scale", ("x",)),)),
            ModuleClass(
                "Block2", (Call("self.a", ("x",), route="reentrant"),), children=(Child("a", Layer("Block1")),)
            ),
        ),
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(
            Create("net", Layer("Block2")),
            Pass(
                (Input("x"),), (Let("y1", Call("net", ("x",))), Register("hook1", "y1")), loss=("y1",), gradients=("x",)
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("sot")
def test_tensor_hook_on_an_input_that_the_model_returns(fw):
    """A model that returns its input returns that very tensor, so a hook on the result sees every use of the input."""
    program = Program(
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(
            Create("net", Layer("Identity")),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")), Register("hook1", "y1")),
                loss=("x",),
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
def test_tensor_hook_on_a_result_that_the_program_also_uses(fw):
    """A hook on one of a model's results sees the gradient from that tensor's use inside the model."""
    program = Program(
        classes=(
            ModuleClass("Block1", (Op("scale", ("v1",)), "v1"), body=(Let("v1", Op("scale", ("x",), constant=3.0)),)),
        ),
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(
            Create("net", Layer("Block1")),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")), Register("hook1", "y1[1]")),
                loss=("y1[0]",),
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("sot")
def test_forward_hook_may_call_a_custom_function_in_a_compiled_model(fw):
    """A forward hook may apply a custom gradient function, as a module's own code may."""
    program = Program(
        classes=(
            ModuleClass("Block1", (Op("scale", ("x",)),)),
            ModuleClass("Block2", (Call("self.a", ("x",)),), children=(Child("a", Layer("Block1")),)),
        ),
        hooks=(HookFunction("hook1", "forward", returns=(Op("custom", ("output",)),)),),
        steps=(
            Create("net", Layer("Block2")),
            Register("hook1", "net.a"),
            Compile("net", through_function=True),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), loss=("y1",), gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
def test_hook_that_removed_itself_is_gone_in_the_next_compiled_call(fw):
    """A forward hook that removes itself applies to one call only, also in a compiled model."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(HookFunction("hook1", "forward", returns=(Op("scale", ("output",)),), body=(Remove("handle1"),)),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net", handle="handle1"),
            Compile("net", through_function=True),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), outputs=("y1",)),
            Pass((Input("x"),), (Let("y2", Call("net", ("x",), route="compiled")),), loss=("y2",), gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@in_every_mode
@not_in("sot", "ast")
@needs_no_hook
def test_pre_hook_with_kwargs_on_a_saved_model(fw):
    """An observing pre-hook that asks for keywords does not keep its module from being saved."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(HookFunction("hook1", "forward_pre", with_kwargs=True),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), outputs=("y1",)),
        ),
    )

    expect_program(fw, program)
