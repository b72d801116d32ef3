"""Where the reference has one right answer, and where it must have none."""

import pytest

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
from hookmatrix_cell.programs.reference.interpreter import Semantics
from hookmatrix_cell.programs.reference.prediction import comparable_log, predict
from hookmatrix_cell.programs.reference.run import NoRightAnswer

SCALE_PLUS_SIGN = HookFunction("scale_plus_sign", "tensor", (Op("scale_plus_sign", ("grad",)),))
TRIPLE = HookFunction("triple", "tensor", (Op("scale_plus_sign", ("grad",), 3.0),))
WATCH_BACKWARD = HookFunction("watch", "backward", body=(Record("grad_output[0]"),))
WATCH_FORWARD = HookFunction("watch", "forward", body=(Record("output"),))
DOUBLE = ModuleClass("Double", (Op("scale", ("x",)),))


def one_pass(*body, before=(), classes=(), hooks=(), loss="y"):
    step = Pass((Input("x"),), body, (loss,), gradients=("x",))
    return predict(Program((*before, step), classes, hooks), Semantics())


def input_gradient(prediction):
    return prediction.checks["gradient of x at check 1"][0][0]


def test_two_gradient_hooks_show_their_order():
    start = Let("y", Op("scale", ("x",), 5.0))

    one_way = one_pass(
        start, Register("scale_plus_sign", "y"), Register("triple", "y"), hooks=(SCALE_PLUS_SIGN, TRIPLE)
    )
    other_way = one_pass(
        start, Register("triple", "y"), Register("scale_plus_sign", "y"), hooks=(SCALE_PLUS_SIGN, TRIPLE)
    )

    assert input_gradient(one_way) == 5 * (3 * (2 + 1) + 1)
    assert input_gradient(other_way) == 5 * (2 * (3 + 1) + 1)


def test_hook_stays_with_the_value_from_before_an_in_place_change():
    prediction = one_pass(
        Let("y", Op("scale", ("x",), 5.0)), Register("scale_plus_sign", "y"), Change("y", 3.0), hooks=(SCALE_PLUS_SIGN,)
    )

    assert input_gradient(prediction) == 5 * (2 * 3 + 1)
    assert {"tensor", "changed_directly", "in_place"} <= prediction.traits[0]


def test_change_of_a_view_reaches_its_base():
    prediction = one_pass(Let("y", Op("scale", ("x",), 5.0)), Let("v", Op("transpose", ("y",))), Change("v", 3.0))

    assert input_gradient(prediction) == 15


def test_traits_belong_to_their_own_hook():
    prediction = one_pass(
        Let("y", Op("transpose", ("x",))),
        Register("scale_plus_sign", "y"),
        Register("triple", "x"),
        hooks=(SCALE_PLUS_SIGN, TRIPLE),
    )

    on_view, on_input = prediction.traits
    assert "on_view" in on_view - on_input
    assert {"on_leaf", "added_after_use"} <= on_input - on_view


def test_no_answer_where_float32_would_round():
    with pytest.raises(NoRightAnswer, match="float32"):
        one_pass(Let("y", Op("scale", ("x",), 0.1)))


def test_no_answer_on_a_changed_tensor_that_the_backward_pass_needs():
    body = (Let("v", Op("scale", ("x",))), Let("y", Op("multiply", ("v", "v"))), Change("v"))

    with pytest.raises(NoRightAnswer, match="backward pass needs"):
        one_pass(*body)


def test_no_answer_on_a_backward_hook_removed_between_call_and_backward_pass():
    before = (Create("net", Layer("Double")), Register("watch", "net", "handle"))

    with pytest.raises(NoRightAnswer, match="backward hooks change"):
        one_pass(
            Let("y", Call("net", ("x",))), Remove("handle"), before=before, classes=(DOUBLE,), hooks=(WATCH_BACKWARD,)
        )


def test_no_answer_on_whether_a_module_hooks_its_input_or_a_copy():
    block = ModuleClass("Block", (Op("scale", ("x",)),), (Register("scale_plus_sign", "x"),))
    before = (Create("net", Layer("Block")), Register("watch", "net"))
    used_beside = Let("y", Op("add", (Call("net", ("x",)), "x")))

    with pytest.raises(NoRightAnswer, match="pass-through copy"):
        one_pass(used_beside, before=before, classes=(block,), hooks=(SCALE_PLUS_SIGN, WATCH_BACKWARD))


@pytest.mark.parametrize(("route", "is_checked"), [("plain", True), ("recompute", False), ("reentrant", False)])
def test_no_answer_on_how_often_a_recomputed_hook_runs(route, is_checked):
    parent = ModuleClass("Parent", (Call("self.a", ("x",), route=route),), children=(Child("a", Layer("Double")),))
    before = (Create("net", Layer("Parent")), Register("watch", "net.a"))

    prediction = one_pass(
        Let("y", Call("net", ("x",))), before=before, classes=(DOUBLE, parent), hooks=(WATCH_FORWARD,)
    )

    assert input_gradient(prediction) == 2
    assert ("seen_by_watch" in prediction.checks) is is_checked


def test_no_answer_on_whether_a_view_taken_without_gradients_can_be_hooked():
    hooked_view = With("no_grad", (Let("v", Op("transpose", ("x",))), Register("scale_plus_sign", "v", guarded=True)))

    with pytest.raises(NoRightAnswer, match="taken with gradients off"):
        one_pass(hooked_view, Let("y", Op("scale", ("x",))), hooks=(SCALE_PLUS_SIGN,))


def test_no_answer_on_a_global_hook_removed_between_a_call_and_its_recomputation():
    parent = ModuleClass(
        "Parent", (Call("self.a", ("x",), route="reentrant"),), children=(Child("a", Layer("Double")),)
    )
    before = (Create("net", Layer("Parent")), Register("watch", None, "handle"))
    body = (Let("y", Call("net", ("x",))), Remove("handle"))

    with pytest.raises(NoRightAnswer, match="its recomputation"):
        one_pass(*body, before=before, classes=(DOUBLE, parent), hooks=(WATCH_FORWARD,))


def test_no_answer_on_whether_a_hook_removes_itself_where_no_gradient_is_asked_for():
    once = HookFunction("once", "tensor", body=(Remove("handle"),))
    body = (Let("y", Call("net", ("x",))),)
    step = Pass((Input("x"),), body, ("y",), method="grad", gradients=("x",))
    steps = (Create("net", Layer("Linear")), Register("once", "net.weight", "handle"), step)

    with pytest.raises(NoRightAnswer, match="may or may not be called"):
        predict(Program(steps, hooks=(once,)), Semantics())


def test_no_answer_on_a_reentrant_recomputation_that_hooks_its_input_behind_a_backward_hook():
    block = ModuleClass("Block", (Op("scale", ("x",)),), (Register("scale_plus_sign", "x", guarded=True),))
    parent = ModuleClass("Parent", (Call("self.a", ("x",), route="reentrant"),), children=(Child("a", Layer("Block")),))
    before = (Create("net", Layer("Parent")), Register("watch", "net.a"))

    with pytest.raises(NoRightAnswer, match="from outside"):
        one_pass(
            Let("y", Call("net", ("x",))),
            before=before,
            classes=(block, parent),
            hooks=(SCALE_PLUS_SIGN, WATCH_BACKWARD),
        )


def test_no_answer_on_a_reentrant_recomputation_that_returns_one_tensor_twice():
    block = ModuleClass("Block", ("v", "v"), (Let("v", Op("scale", ("x",))),))
    call = Let("y", Call("self.a", ("x",), route="reentrant"))
    parent = ModuleClass("Parent", ("y[0]",), (call,), children=(Child("a", Layer("Block")),))
    before = (Create("net", Layer("Parent")), Register("watch", "net.a"))

    with pytest.raises(NoRightAnswer, match="returns twice"):
        one_pass(Let("y", Call("net", ("x",))), before=before, classes=(block, parent), hooks=(WATCH_BACKWARD,))


def test_no_answer_on_hooking_a_view_outside_a_differentiated_function():
    step = Pass((Input("x"),), (Let("v", Op("transpose", ("x",))), Register("scale_plus_sign", "v")), outputs=("v",))
    program = Program((step,), hooks=(SCALE_PLUS_SIGN,))

    assert predict(program, Semantics()).checks
    with pytest.raises(NoRightAnswer, match="not differentiated"):
        predict(program, Semantics(differentiates_functions=True))


def test_a_program_with_an_unbound_name_is_not_valid():
    with pytest.raises(NoRightAnswer, match="not valid"):
        one_pass(Let("y", Op("scale", ("missing",))))


def test_the_sign_of_a_zero_does_not_order_a_log():
    with_minus_zero, other = [[-1.0, -0.0]], [[-1.0, -1.0]]

    assert comparable_log([with_minus_zero, other], "tensor") == comparable_log([[[-1.0, 0.0]], other], "tensor")


def test_a_global_hook_and_a_modules_own_are_each_one_of_several():
    hooks = (HookFunction("own", "forward_pre"), HookFunction("shared", "forward_pre"))
    call = Pass((Input("x"),), (Let("y", Call("net", ("x",))),), outputs=("y",))
    steps = (Create("net", Layer("ReLU")), Register("own", "net"), Register("shared", None), call)

    prediction = predict(Program(steps, hooks=hooks), Semantics())

    assert ["one_of_several" in traits for traits in prediction.traits] == [True, True]


def test_a_change_to_a_recomputed_result_is_a_trait_of_the_hook_inside():
    inner = ModuleClass(
        "Inner", ("v",), (Let("v", Op("transpose", (Op("scale", ("x",)),))), Register("scale_plus_sign", "v"))
    )
    body = (Let("y", Call("net", ("x",), route="recompute")), Change("y"))
    steps = (Create("net", Layer("Inner")), Pass((Input("x"),), body, loss=("y",), gradients=("x",)))

    (traits,) = predict(Program(steps, classes=(inner,), hooks=(SCALE_PLUS_SIGN,)), Semantics()).traits

    assert {"on_view", "changed_directly"} <= traits


def test_a_detached_tensor_is_hooked_only_where_the_hook_can_be_guarded():
    body = (Let("v", Op("detach", ("x",))), Register("scale_plus_sign", "v", guarded=True))
    program = Program(
        (Pass((Input("x"),), body, loss=("x",), method="grad", gradients=("x",)),), hooks=(SCALE_PLUS_SIGN,)
    )

    assert predict(program, Semantics()).checks
    with pytest.raises(NoRightAnswer, match="detached"):
        predict(program, Semantics(differentiates_functions=True))


def test_a_backward_hook_must_not_come_between_a_call_and_its_recomputation():
    body = (Let("y", Call("net", ("x",), route="reentrant")), Register("watch", "net"))
    steps = (Create("net", Layer("ReLU")), Pass((Input("x"),), body, loss=("y",), gradients=("x",)))

    with pytest.raises(NoRightAnswer, match="between a call and its recomputation"):
        predict(Program(steps, hooks=(WATCH_BACKWARD,)), Semantics())


def test_an_always_call_hook_that_raises_does_not_stop_the_next():
    hooks = (HookFunction("fail", "forward", body=(Raise(),)), WATCH_FORWARD)
    failing = [Register("fail", "net"), Register("fail", "net", always_call=True)]
    call = Pass((Input("x"),), (With("suppress", (Let("y", Call("net", ("x",))),)),))
    steps = (Create("net", Layer("Double")), *failing, Register("watch", "net", always_call=True), call)

    prediction = predict(Program(steps, (DOUBLE,), hooks), Semantics())

    assert len(prediction.checks["seen_by_watch"]) == 1


def test_a_forward_hook_that_a_pre_hook_adds_shows_in_the_modules_traits():
    adding = HookFunction("add", "forward_pre", body=(Register("watch", "module"),))
    before = (Create("net", Layer("Double")), Register("add", "net"))

    prediction = one_pass(
        Let("y", Call("net", ("x",))), before=before, classes=(DOUBLE,), hooks=(adding, WATCH_FORWARD)
    )

    assert all("module_has_forward" in traits for traits in prediction.traits)


def test_no_answer_on_saving_a_registration_that_never_runs():
    body = (Let("v", Op("detach", ("x",))), Register("scale_plus_sign", "v", guarded=True))
    block = ModuleClass("Block", (Op("scale", ("x",)),), body=body)
    step = Pass((Input("x"),), (Let("y", Call("net", ("x",), route="compiled")),), ("y",), gradients=("x",))
    program = Program((Create("net", Layer("Block")), Compile("net"), step), (block,), (SCALE_PLUS_SIGN,))

    assert list(predict(program, Semantics(compiles=True)).checks.values()) == [[[2, 2], [2, 2]]]
    with pytest.raises(NoRightAnswer, match="never taken"):
        predict(program, Semantics(compiles=True, saves=True))
