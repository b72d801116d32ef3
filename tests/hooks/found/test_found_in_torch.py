"""What hunts have found in torch. Each program runs as source in torch's own API."""

from hookmatrix_cell import controls
from hookmatrix_cell.marks import compiled_too, in_every_mode, needs, needs_no_hook, not_in, only_on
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
    Raise,
    Record,
    Register,
    Remove,
    With,
)

pytestmark = only_on("torch")


@needs_no_hook
def test_observing_backward_hook_under_a_function_transform(fw):
    """An observing backward hook does not disturb a gradient that a function transform takes."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(HookFunction("hook1", "backward"),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",))),), loss=("y1",), method="transform", gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("compiled_autograd")
def test_tensor_hooks_inside_and_outside_a_compiled_model_keep_their_order(fw):
    """A hook that a model puts on its result runs before one that the caller adds later."""
    program = Program(
        classes=(
            ModuleClass(
                "Block1",
                ("v1",),
                body=(Let("v1", Op("multiply", ("x", "self.weight"))), Register("hook1", "v1")),
                weight=0,
            ),
        ),
        hooks=(
            HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",), constant=3.0),)),
            HookFunction("hook2", "tensor", returns=(Op("bend", ("grad",)),)),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Compile("net"),
            Pass(
                (Input("x", values=2),),
                (Let("y1", Call("net", ("x",), route="compiled")), Register("hook2", "y1")),
                loss=("y1",),
                gradients=("net.weight",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("compiled_autograd")
def test_observing_tensor_hook_added_after_the_last_use(fw):
    """An observing hook fires, though the model adds it after the last use of its tensor."""
    program = Program(
        classes=(
            ModuleClass(
                "Block1",
                ("y2",),
                body=(Let("y1", Op("scale", ("x",))), Let("y2", Op("scale", ("y1",))), Register("hook1", "y1")),
            ),
        ),
        hooks=(HookFunction("hook1", "tensor", body=(Record("grad"),)),),
        steps=(
            Create("net", Layer("Block1")),
            Compile("net"),
            Pass((Input("x"),), (Let("y3", Call("net", ("x",), route="compiled")),), loss=("y3",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("compiled_autograd")
def test_tensor_hook_on_a_view_that_the_model_returns(fw):
    """A hook that a model puts on a view applies, though the model then returns the view."""
    program = Program(
        classes=(ModuleClass("Block1", ("v1",), body=(Let("v1", Op("transpose", ("x",))), Register("hook1", "v1"))),),
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(
            Create("net", Layer("Block1")),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), loss=("y1",), gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("compiled_autograd")
def test_tensor_hook_on_a_result_that_the_model_also_uses(fw):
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


def test_tensor_hook_on_a_view_that_is_then_changed_in_place(fw):
    """A hook on a view receives the gradient of its earlier value, though the view is then changed in place."""
    program = Program(
        classes=(
            ModuleClass(
                "Block1", ("v1",), body=(Let("v1", Op("whole_view", ("x",))), Register("hook1", "v1"), Change("v1"))
            ),
        ),
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(
            Create("net", Layer("Block1")),
            Pass((Input("x"),), (Let("y1", Call("net", (Op("scale", ("x",)),))),), loss=("y1",), gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@in_every_mode
@not_in("aot_eager", "inductor", "fullgraph", "compiled_autograd", "export", "trace")
@needs_no_hook
def test_two_observing_forward_hooks_on_a_scripted_module(fw):
    """A forward hook that returns None leaves the output as it is for the next one, also in TorchScript."""
    program = Program(
        (
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Register("hook2", "net"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), outputs=("y1",)),
        ),
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(HookFunction("hook1", "forward"), HookFunction("hook2", "forward")),
    )

    expect_program(fw, program)


@needs_no_hook
def test_hook_with_kwargs_that_an_earlier_hook_removes(fw):
    """A pre-hook may remove a later one that takes the keywords."""
    program = Program(
        (
            Create("net", Layer("Block1")),
            Register("hook1", "net", handle="handle1"),
            Register("hook2", "net", prepend=True),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",))),)),
        ),
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(
            HookFunction("hook1", "forward_pre", with_kwargs=True),
            HookFunction("hook2", "forward_pre", body=(Remove("handle1"),)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("aot_eager", "inductor", "compiled_autograd")
@needs_no_hook
def test_hook_may_remove_itself_in_one_whole_graph(fw):
    """A pre-hook may remove itself, also where graph breaks are forbidden."""
    program = Program(
        (
            Create("net", Layer("Block1")),
            Register("hook1", "net", handle="handle1"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), outputs=("y1",)),
        ),
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(HookFunction("hook1", "forward_pre", body=(Remove("handle1"),)),),
    )

    expect_program(fw, program)


@compiled_too
@not_in("aot_eager", "inductor", "fullgraph")
@needs_no_hook
@needs(controls.reentrant_recomputation)
def test_saved_tensor_hooks_and_recomputation_under_compiled_autograd(fw):
    """Saved-tensor hooks leave the gradient of a recomputed child as it is, also under compiled autograd."""
    program = Program(
        (
            Create("net", Layer("Block2")),
            Pass(
                (Input("x"),),
                (With("saved_tensors", (Let("y1", Call("net", ("x",))),)),),
                loss=("y1",),
                gradients=("x",),
            ),
        ),
        classes=(
            ModuleClass("Block1", ("x",)),
            ModuleClass(
                "Block2", (Call("self.a", ("x",), route="reentrant"),), children=(Child("a", Layer("Block1")),)
            ),
        ),
    )

    expect_program(fw, program)


@needs_no_hook
def test_observing_backward_hook_leaves_an_unused_branch_alone(fw):
    """An observing backward hook does not draw the operations behind an unused output into the backward pass."""
    program = Program(
        (
            Create("net", Layer("Block2")),
            Register("hook1", "net"),
            Pass((Input("x"),), (Let("y2", Call("net", ("x",))),), loss=("y2[0]",), gradients=("x",)),
        ),
        classes=(
            ModuleClass(
                "Block1", (Op("matmul", ("v1", "self.weight")), "v1"), body=(Let("v1", Op("scale", ("x",))),), weight=0
            ),
            ModuleClass(
                "Block2",
                ("y1[1]", "y1[0]"),
                body=(Let("y1", Call("self.a", ("x",))), Change("y1[1]")),
                children=(Child("a", Layer("Block1")),),
            ),
        ),
        hooks=(HookFunction("hook1", "backward"),),
    )

    expect_program(fw, program)


@needs_no_hook
def test_observing_backward_hook_leaves_the_branch_of_an_unused_input_alone(fw):
    """An observing backward hook does not draw the operations behind an unused input into the backward pass."""
    program = Program(
        classes=(
            ModuleClass("Block1", ("z",), parameters=("x", "z")),
            ModuleClass(
                "Block2",
                (Call("self.a", ("v1", "x")),),
                body=(Let("v1", Op("multiply", ("x", "self.weight"))), Change("x")),
                weight=1,
                children=(Child("a", Layer("Block1")),),
            ),
        ),
        hooks=(HookFunction("hook1", "backward_pre"),),
        steps=(
            Create("net", Layer("Block2")),
            Register("hook1", "net.a"),
            Pass(
                (Input("x"),),
                (Let("v2", Op("scale", ("x",))), Let("y1", Call("net", ("v2",)))),
                loss=("y1",),
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


def test_backward_pre_hook_keeps_two_gradients_apart(fw):
    """Under a backward pre-hook, the gradients of two inputs still add up separately."""
    program = Program(
        (
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Pass(
                (Input("x"), Input("z")),
                (Let("y1", Call("net", ("x", "z"), keyword=True)),),
                loss=("y1",),
                method="twice",
                gradients=("z",),
            ),
        ),
        classes=(ModuleClass("Block1", (Op("add", (Op("whole_view", ("z",)), "x")),), parameters=("x", "z")),),
        hooks=(HookFunction("hook1", "backward_pre", returns=(Op("bend", ("grad_output[0]",)),)),),
    )

    expect_program(fw, program)


@needs_no_hook
def test_always_call_hook_may_add_a_hook_after_an_error(fw):
    """The caller gets a module's own error, also if an always_call hook then adds a hook to that module."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(
            HookFunction("hook1", "forward"),
            HookFunction("hook2", "forward", body=(Raise(),)),
            HookFunction("hook3", "forward", body=(Register("hook1", "module"),)),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook2", "net", handle="handle1"),
            Register("hook3", "net", always_call=True),
            Register("hook1", "net"),
            Pass((Input("x"),), (With("suppress", (Let("y1", Call("net", ("x",))),)),)),
            Remove("handle1"),
            Pass((Input("x"),), (Let("y2", Call("net", ("x",))),), outputs=("y2",)),
        ),
    )

    expect_program(fw, program)


def test_global_always_call_hook_with_kwargs_runs_after_an_error(fw):
    """A global always_call hook that asked for keywords sees a call in which an earlier hook raised."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(
            HookFunction("hook1", "forward_pre", body=(Raise(),)),
            HookFunction("hook2", "forward", body=(Record("args[0]"),), with_kwargs=True),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Register("hook2", None, always_call=True),
            Pass((Input("x"),), (With("suppress", (Let("y1", Call("net", ("x",))),)),)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("aot_eager", "inductor", "fullgraph")
@needs_no_hook
def test_global_pre_hook_is_not_run_on_a_compiled_backward_pass(fw):
    """A global pre-hook that suits every module of the model does not disturb compiled autograd."""
    program = Program(
        classes=(ModuleClass("Block1", ("x",)),),
        hooks=(HookFunction("hook1", "forward_pre", returns=("args[0]",)),),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", None),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",))),), loss=("y1",), gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@in_every_mode
@not_in("aot_eager", "inductor", "fullgraph", "compiled_autograd", "export")
def test_tensor_hook_on_a_traced_result_that_equals_the_input(fw):
    """A hook on an input that a model has transposed twice sees only the gradient of that result."""
    program = Program(
        classes=(ModuleClass("Block1", (Op("transpose", (Op("transpose", ("x",)),)),)),),
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(
            Create("net", Layer("Block1")),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")), Register("hook1", "y1")),
                loss=("y1", "x"),
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@in_every_mode
@not_in("aot_eager", "inductor", "fullgraph", "compiled_autograd", "export")
def test_tensor_hook_on_a_result_of_a_saved_models_second_call(fw):
    """A hook on one of a saved model's results sees that tensor's use inside the model, in a later call too."""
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
                (
                    Let("y1", Call("net", ("x",), route="compiled")),
                    Let("y2", Call("net", ("x",), route="compiled")),
                    Register("hook1", "y2[1]"),
                ),
                loss=("y2[0]",),
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("compiled_autograd")
def test_tensor_hook_on_a_result_that_a_module_with_a_backward_hook_also_uses(fw):
    """A tensor hook from a forward hook sees its tensor's use inside a module that has a backward hook too."""
    program = Program(
        classes=(
            ModuleClass(
                "Block1",
                (Op("scale", ("v1",)), "v1"),
                body=(Let("v1", Op("multiply", ("x", "self.weight"))),),
                weight=1,
            ),
        ),
        hooks=(
            HookFunction("hook1", "backward"),
            HookFunction("hook2", "tensor", returns=(Op("bend", ("grad",)),)),
            HookFunction("hook3", "forward", body=(Register("hook2", "output[1]"),)),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook1", "net"),
            Register("hook3", "net"),
            Compile("net"),
            Pass(
                (Input("x"),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1[0]",),
                gradients=("net.weight",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("compiled_autograd")
def test_tensor_hook_on_a_view_that_a_module_with_a_backward_hook_returns(fw):
    """A hook on a returned view applies, though the module has a backward hook too."""
    program = Program(
        classes=(ModuleClass("Block1", ("v1",), body=(Let("v1", Op("whole_view", ("x",))), Register("hook1", "v1"))),),
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)), HookFunction("hook2", "backward")),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook2", "net"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), loss=("y1",), gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("compiled_autograd")
def test_tensor_hook_on_a_view_whose_own_view_the_model_returns(fw):
    """A hook on a view applies if the model returns a further view of it."""
    program = Program(
        classes=(
            ModuleClass("Block1", ("v1",), body=(Let("v1", Op("transpose", ("x",))), Register("hook1", "v1"))),
            ModuleClass(
                "Block2", (Op("transpose", (Call("self.a", ("x",)),)),), children=(Child("a", Layer("Block1")),)
            ),
        ),
        hooks=(HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),),
        steps=(
            Create("net", Layer("Block2")),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), loss=("y1",), gradients=("x",)),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("aot_eager", "inductor", "compiled_autograd")
@needs_no_hook
def test_hook_may_add_a_hook_in_one_whole_graph(fw):
    """A forward hook may add a pre-hook, also in a model that is compiled as one graph."""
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
@not_in("aot_eager", "inductor", "compiled_autograd")
@needs_no_hook
@needs(controls.non_reentrant_recomputation)
def test_recording_hook_on_a_recomputed_child_in_one_whole_graph(fw):
    """A forward hook on a recomputed child may record a value, also in a model that is compiled as one graph."""
    program = Program(
        classes=(
            ModuleClass("Block1", ("x",)),
            ModuleClass(
                "Block2", (Call("self.a", ("x",), route="recompute"),), children=(Child("a", Layer("Block1")),)
            ),
        ),
        hooks=(HookFunction("hook1", "forward", body=(Record("output"),)),),
        steps=(
            Create("net", Layer("Block2")),
            Register("hook1", "net.a"),
            Compile("net"),
            Pass((Input("x"),), (Let("y1", Call("net", ("x",), route="compiled")),), outputs=("y1",)),
        ),
    )

    expect_program(fw, program)


@needs_no_hook
@needs(controls.non_reentrant_recomputation)
def test_saved_tensor_hooks_around_a_recomputation_from_a_view_without_gradients(fw):
    """Saved-tensor hooks that lose nothing change no gradient, though a recomputation starts from a no_grad view."""
    program = Program(
        classes=(
            ModuleClass("Block1", (Op("transpose", ("x",)),)),
            ModuleClass("Block2", (Op("multiply", ("x", "self.weight")),), weight=0),
            ModuleClass(
                "Block3",
                (Call("self.b", ("y1",), route="recompute"),),
                body=(With("no_grad", (Let("y1", Call("self.a", ("x",))),)),),
                children=(Child("a", Layer("Block1")), Child("b", Layer("Block2"))),
            ),
        ),
        steps=(
            Create("net", Layer("Block3")),
            Pass(
                (Input("x"),),
                (With("saved_tensors", (Let("y2", Call("net", ("x",))),)),),
                loss=("y2",),
                gradients=("net.b.weight",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("compiled_autograd")
def test_tensor_hooks_from_forward_and_from_a_forward_hook_keep_their_order(fw):
    """A hook that a module puts on its result runs before one that the module's forward hook adds."""
    program = Program(
        classes=(
            ModuleClass(
                "Block1", ("v1",), body=(Let("v1", Op("scale", ("x",), constant=-1.0)), Register("hook1", "v1"))
            ),
        ),
        hooks=(
            HookFunction("hook1", "tensor", returns=(Op("bend", ("grad",)),)),
            HookFunction("hook2", "tensor", returns=(Op("bend", ("grad",), constant=3.0),)),
            HookFunction(
                "hook3",
                "forward",
                returns=(Op("scale", ("output",), constant=-1.0),),
                body=(Register("hook2", "output"),),
            ),
        ),
        steps=(
            Create("net", Layer("Block1")),
            Register("hook3", "net"),
            Compile("net"),
            Pass(
                (Input("x", values=2),),
                (Let("y1", Call("net", ("x",), route="compiled")),),
                loss=("y1",),
                gradients=("x",),
            ),
        ),
    )

    expect_program(fw, program)


@compiled_too
@not_in("fullgraph", "compiled_autograd")
def test_recording_tensor_hook_added_after_the_last_use(fw):
    """A hook that is added after its tensor's last use, and hands the gradient on, receives that gradient."""
    program = Program(
        classes=(
            ModuleClass(
                "Block1",
                ("y2",),
                body=(Let("y1", Op("scale", ("x",))), Let("y2", Op("scale", ("y1",))), Register("hook1", "y1")),
            ),
        ),
        hooks=(HookFunction("hook1", "tensor", returns=("grad",), body=(Record("grad"),)),),
        steps=(
            Create("net", Layer("Block1")),
            Compile("net"),
            Pass((Input("x"),), (Let("y3", Call("net", ("x",), route="compiled")),), loss=("y3",)),
        ),
    )

    expect_program(fw, program)
