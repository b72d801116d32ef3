"""What hunts have found in MindSpore. Each program runs as source in MindSpore's own API."""

from hookmatrix_cell.adapters.lookup import look_up
from hookmatrix_cell.marks import compiled_too, in_every_mode, needs_no_hook, not_in, only_on
from hookmatrix_cell.programs.cases import expect_program
from hookmatrix_cell.programs.model import (
    Call,
    Change,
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
    Record,
    Register,
    Remove,
    Tap,
    With,
)

pytestmark = only_on("mindspore")


def test_forward_hook_on_a_module_with_its_own_gradient(fw):
    """What a forward hook computes is differentiated, also on a module that defines its own gradient."""
    program = Program(
        hooks=(HookFunction("hook1", "forward", returns=(Op("scale", ("output",)),)),),
        steps=(
            Create("net", Layer("Custom")),
            Register("hook1", "net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",))),), loss=("y1",), method="grad", gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@needs_no_hook
def test_observing_hook_on_a_compiled_module_with_its_own_gradient(fw):
    """An observing pre-hook does not keep a module that defines its own gradient from being compiled."""
    program = Program(
        hooks=(HookFunction("hook1", "forward_pre"),),
        steps=(
            Create("net", Layer("Custom")),
            Register("hook1", "net"),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
def test_tensor_hook_on_a_result_that_is_returned_twice(fw):
    """A hook on a tensor that a model returns twice sees the gradient of both."""
    program = Program(
        classes=(ModuleClass("Block1", ("v1", "v1"), body=(Let("v1", Op("scale", ("x",))),)),),
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(
            Create("net", Layer("Block1")),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")), Register("hook1", "y1[0]")),
                loss=("y1[1]",),
                method="grad",
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@needs_no_hook
def test_hook_may_remove_itself_in_a_compiled_model(fw):
    """A pre-hook may remove itself, also in a compiled model."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(HookFunction("hook1", "forward_pre", body=(Remove("handle1"),)),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net", handle="handle1"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), outputs=("y1",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@needs_no_hook
def test_backward_hook_on_a_compiled_call_with_a_keyword(fw):
    """A backward hook returns one gradient for each positional input, also in a compiled model."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",), parameters=("x", "z")),),
        hooks=(HookFunction("hook1", "backward", returns=("grad_input[0]",)),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Compile("net"),
            Pass(
                (Input("x"), Input("z")),
                (Let("y1", Call("net", ("z", "x"), keyword=True, route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("z",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
def test_gradient_operator_keeps_its_side_effects(fw):
    """The hook of an in-graph operator can append to a Python list."""
    program = Program(
        classes=(ModuleClass("Block1", (Tap("hook1", "x"),)),),
        hooks=(HookFunction("hook1", "operator", returns=("grad",), body=(Record("grad"),)),),
        steps=(
            Create("net", Layer("Block1")),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@needs_no_hook
def test_pre_hook_may_hook_the_input_that_it_returns(fw):
    """A pre-hook may put an observing hook on its input and return that input."""
    program = Program(
        hooks=(
            HookFunction("hook1", "tensor"),
            HookFunction("hook2", "forward_pre", returns=("args[0]",), body=(Register("hook1", "args[0]"),)),
        ),
        steps=(
            Create("net", Layer("ReLU")),
            Register("hook2", "net"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), outputs=("y1",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@needs_no_hook
def test_backward_pre_hook_on_a_compiled_module_with_an_unused_output(fw):
    """For an output that nothing uses, a backward pre-hook receives None or a tensor."""
    program = Program(
        classes=(
            ModuleClass("Block1", ("x", "x"), weight=1),
            ModuleClass(
                "Block2",
                ("y1[1]", "y1[1]"),
                body=(Let("y1", Call("self.a", ("x",))),),
                children=(Child("a", Layer("Block1")),),
            ),
        ),
        hooks=(HookFunction("hook1", "backward_pre", returns=(Op("bend", ("grad_output[0]",)), "grad_output[1]")),),
        steps=(
            Create("net", Layer("Block2")),
            Register("hook1", "net.a"),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y2", Call("net", ("x",), route="compiled")),),
                loss=("y2[1]",),
                method="grad",
                gradients=("net.a.weight",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
def test_tensor_hook_that_a_forward_hook_adds(fw):
    """A hook that a forward hook puts on the module's output changes the gradient."""
    program = Program(
        classes=(ModuleClass("Block1", (Op("scale", ("x",), constant=3.0),)),),
        hooks=(
            HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),
            HookFunction("hook2", "forward", body=(Register("hook1", "output"),)),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook2", "net"),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("ast", "bytecode")
@needs_no_hook
def test_saved_tensor_hooks_in_a_compiled_pass(fw):
    """Saved-tensor hooks may be switched on inside a function that is differentiated in graph mode."""
    look_up(fw.adapter.package, "saved_tensors_hooks")
    program = Program(
        (
            Create("net", Layer("ReLU")),
            Compile("net"),
            Pass(
                (Input("x"),),
                (With("saved_tensors", (Let("y1", Call("net", ("x",), route="compiled")),)),),
                loss=("y1",),
                method="grad",
                gradients=("x",),
            ),
        )
    )

    expect_program(fw, program)


@needs_no_hook
def test_change_in_place_after_an_observing_backward_hook(fw):
    """The output of a module with an observing backward hook may be changed in place."""
    program = Program(
        classes=(ModuleClass("Block1", (Op("scale", ("x",)),)),),
        hooks=(HookFunction("hook1", "backward"),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",))), Change("y1")),
                loss=("y1",),
                method="grad",
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@needs_no_hook
def test_forward_hook_may_add_another(fw):
    """A forward hook may register another forward hook on its own module."""
    program = Program(
        hooks=(HookFunction("hook1", "forward"), HookFunction("hook2", "forward", body=(Register("hook1", "module"),))),
        steps=(
            Create("net", Layer("ReLU")),
            Register("hook2", "net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",))),)),
            Pass((Input("x"),), (Let("y2", Call("net", ("x",))),), outputs=("y2",)),
        ),
    )

    expect_program(fw, program)


@in_every_mode
@not_in("ast", "bytecode", "graph")
def test_pre_hook_of_an_exported_child_may_use_its_weight(fw):
    """A pre-hook that computes with its module's weight holds in an exported model."""
    program = Program(
        classes=(
            ModuleClass("Block1", (Op("multiply", ("x", "self.weight")),), weight=0),
            ModuleClass("Block2", (Call("self.a", ("x",)),), children=(Child("a", Layer("Block1")),)),
        ),
        hooks=(HookFunction("hook1", "forward_pre", returns=(Op("add", ("args[0]", "module.weight")),)),),
        steps=(
            Create("net", Layer("Block2")),
            Register("hook1", "net.a"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), outputs=("y1",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("bytecode")
@needs_no_hook
def test_hook_may_add_a_hook_in_a_compiled_model(fw):
    """A forward hook may add a pre-hook, also in a compiled model."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(
            HookFunction("hook1", "forward_pre"),
            HookFunction("hook2", "forward", body=(Register("hook1", "module"),)),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook2", "net"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), outputs=("y1",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("bytecode")
def test_pre_hook_of_a_compiled_module_may_use_its_weight(fw):
    """A pre-hook that computes with its module's weight holds in a compiled model."""
    program = Program(
        classes=(ModuleClass("Block1", (Op("multiply", ("x", "self.weight")),), weight=1),),
        hooks=(HookFunction("hook1", "forward_pre", returns=(Op("add", ("args[0]", "module.weight")),)),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("net.weight",),
            ),
        ),
    )

    expect_program(fw, program)


@in_every_mode
@not_in("bytecode")
def test_pre_hook_of_a_compiled_child_may_change_its_input_in_place(fw):
    """A pre-hook's change in place to the input holds in a compiled or exported model."""
    program = Program(
        classes=(
            ModuleClass("Block1", (Op("scale", ("x",)),)),
            ModuleClass("Block2", (Call("self.a", ("x",)),), children=(Child("a", Layer("Block1")),)),
        ),
        hooks=(HookFunction("hook1", "forward_pre", returns=("args[0]",), body=(Change("args[0]"),)),),
        steps=(
            Create("net", Layer("Block2")),
            Register("hook1", "net.a"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", (Op("scale", ("x",)),), route="compiled")),), outputs=("y1",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("ast", "bytecode")
def test_backward_hook_on_a_module_with_its_own_gradient_in_a_compiled_pass(fw):
    """A backward hook replaces the gradient that a module defines for itself, also in a compiled pass."""
    program = Program(
        hooks=(HookFunction("hook1", "backward", returns=(Op("bend", ("grad_input[0]",)),)),),
        steps=(
            Create("net", Layer("Custom")),
            Register("hook1", "net"),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("ast", "bytecode")
def test_backward_pre_hook_on_a_module_with_its_own_gradient_in_a_compiled_pass(fw):
    """A backward pre-hook applies before the gradient that a module defines for itself, also in a compiled pass."""
    program = Program(
        hooks=(HookFunction("hook1", "backward_pre", returns=(Op("bend", ("grad_output[0]",)),)),),
        steps=(
            Create("net", Layer("Custom")),
            Register("hook1", "net"),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("bytecode")
def test_weight_hook_applies_once_beside_a_backward_pre_hook(fw):
    """A hook on a weight applies once, though its module has an observing backward pre-hook."""
    program = Program(
        classes=(ModuleClass("Block1", (Op("multiply", ("x", "self.weight")),), weight=0),),
        hooks=(
            HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),
            HookFunction("hook2", "backward_pre"),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net.weight"),
            Register("hook2", "net"),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("net.weight",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("bytecode")
def test_pre_hook_may_call_a_module_with_its_own_gradient_again(fw):
    """A pre-hook that calls a module of the model again gives the right weight gradient beside a backward pre-hook."""
    program = Program(
        classes=(
            ModuleClass("Block1", (Op("multiply", ("x", "self.weight")),), weight=0),
            ModuleClass("Block2", (Call("self.a", (Op("custom", ("x",)),)),), children=(Child("a", Layer("Block1")),)),
        ),
        hooks=(
            HookFunction("hook1", "backward_pre"),
            HookFunction("hook2", "forward_pre", returns=(Op("custom", ("args[0]",)),)),
        ),
        steps=(
            Create("net", Layer("Block2")),
            Register("hook1", "net.a"),
            Register("hook2", "net.a"),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("net.a.weight",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("bytecode")
@needs_no_hook
def test_backward_hook_on_a_compiled_module_with_an_unused_input(fw):
    """A backward hook gets a tensor or None for an unused input, also in a compiled model."""
    program = Program(
        classes=(ModuleClass("Block1", ("z",), parameters=("x", "z"), weight=0),),
        hooks=(HookFunction("hook1", "backward", returns=(Op("bend", ("grad_input[0]",)), "grad_input[1]")),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Compile("net"),
            Pass(
                (Input("x"), Input("z")),
                (Let("y1", Call("net", ("z", "x"), route="compiled")),),
                loss=("y1",),
                method="grad",
                gradients=("net.weight",),
            ),
        ),
    )

    expect_program(fw, program)
