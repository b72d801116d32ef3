"""What hunts have found in MindSpore, in MindSpore's own API.

Each hook is a function of this file with plain parameters, since the compilers read its source.
"""

import numpy as np
from found_support import ONES, OTHER_W, W, X, first_without_hooks

from hookmatrix_cell.frameworks.base.lookup import look_up
from hookmatrix_cell.marks import compiled_too, in_a_new_process, in_every_mode, needs_no_hook, not_in, only_on

pytestmark = only_on("mindspore")


def identity():
    from mindspore import nn

    class Identity(nn.Cell):
        def construct(self, x):
            return x

    return Identity()


def scaling(factor):
    from mindspore import nn

    class Scale(nn.Cell):
        def construct(self, x):
            return x * factor

    return Scale()


def weighted(weight):
    import mindspore as ms

    class Weighted(ms.nn.Cell):
        def construct(self, x):
            return x * self.weight

    net = Weighted()
    net.weight = ms.Parameter(weight)
    return net


def with_its_own_gradient():
    from mindspore import nn

    class Custom(nn.Cell):
        def construct(self, x):
            return x * 3

        def bprop(self, x, output, grad):
            return (grad * 5,)

    return Custom()


def holding(child):
    from mindspore import nn

    class Parent(nn.Cell):
        def construct(self, x):
            return self.child(x)

    parent = Parent()
    parent.child = child
    return parent


def input_gradient(fw, net):
    """Of the sum of the model's output for X, in the case's mode."""
    import mindspore as ms

    with fw.program(net) as compiled:

        def loss(x):
            return compiled(x).sum()

        return ms.grad(loss)(fw.tensor(X))


def weight_gradient(fw, net, weight):
    import mindspore as ms

    with fw.program(net) as compiled:

        def loss(x):
            return compiled(x).sum()

        (gradient,) = ms.grad(loss, None, [weight])(fw.tensor(X))
    return gradient


def double_plus_sign(grad):
    """It turns 1 into 3, and keeps None and zero."""
    return None if grad is None else grad * 2 + grad.sign()


def observe_before(cell, values):
    return None


def observe_after(cell, inputs, outputs):
    return None


def add_the_weight(cell, args):
    return (args[0] + cell.weight,)


@first_without_hooks
def test_forward_hook_on_a_module_with_its_own_gradient(fw, hooked):
    """What a forward hook computes is differentiated, also on a module that defines its own gradient."""
    net = with_its_own_gradient()
    if hooked:
        net.register_forward_hook(lambda cell, args, output: output * 2)

    fw.expect("gradient of x at check 1", input_gradient(fw, net), 10 * ONES if hooked else 5 * ONES)


@compiled_too
@needs_no_hook
@first_without_hooks
def test_observing_hook_on_a_compiled_module_with_its_own_gradient(fw, hooked):
    """An observing pre-hook does not keep a module that defines its own gradient from being compiled."""
    net = with_its_own_gradient()
    if hooked:
        net.register_forward_pre_hook(observe_before)

    fw.expect("gradient of x at check 1", input_gradient(fw, net), 5 * ONES)


@compiled_too
@first_without_hooks
def test_tensor_hook_on_a_result_that_is_returned_twice(fw, hooked):
    """A hook on a tensor that a model returns twice sees the gradient of both."""
    import mindspore as ms

    class Net(ms.nn.Cell):
        def construct(self, x):
            output = x * 2
            return output, output

    with fw.program(Net()) as compiled:

        def loss(x):
            outputs = compiled(x)
            if hooked:
                outputs[0].register_hook(double_plus_sign)
            return outputs[1].sum()

        gradient = ms.grad(loss)(fw.tensor(X))

    fw.expect("gradient of x at check 1", gradient, 6 * ONES if hooked else 2 * ONES)


@compiled_too
@needs_no_hook
@first_without_hooks
def test_hook_may_remove_itself_in_a_compiled_model(fw, hooked):
    """A pre-hook may remove itself, also in a compiled model."""

    def remove_itself(cell, args):
        handle.remove()

    net = identity()
    if hooked:
        handle = net.register_forward_pre_hook(remove_itself)

    with fw.program(net) as compiled:
        fw.expect("y1 at check 1", compiled(fw.tensor(X)), X)


@compiled_too
@needs_no_hook
@first_without_hooks
def test_backward_hook_on_a_compiled_call_with_a_keyword(fw, hooked):
    """A backward hook returns one gradient for each positional input, also in a compiled model."""
    import mindspore as ms

    class First(ms.nn.Cell):
        def construct(self, x, z):
            return x

    def one_gradient(cell, grad_input, grad_output):
        return (grad_input[0],)

    net = First()
    if hooked:
        net.register_backward_hook(one_gradient)
    with fw.program(net) as compiled:

        def loss(x, z):
            return compiled(z, z=x).sum()

        gradient = ms.grad(loss, 1)(fw.tensor(X), fw.tensor(X))

    fw.expect("gradient of z at check 1", gradient, ONES)


@compiled_too
@first_without_hooks
def test_gradient_operator_keeps_its_side_effects(fw, hooked):
    """The hook of an in-graph operator can append to a Python list."""
    import mindspore as ms

    seen = []

    def record(grad):
        seen.append(None if grad is None else grad * 1)
        return grad

    class Net(ms.nn.Cell):
        def construct(self, x):
            return ms.ops.InsertGradientOf(record)(x)

    fw.expect("gradient of x at check 1", input_gradient(fw, Net() if hooked else identity()), ONES)
    fw.expect("seen_by_hook1", seen, [ONES] if hooked else [])


@compiled_too
@needs_no_hook
@first_without_hooks
def test_pre_hook_may_hook_the_input_that_it_returns(fw, hooked):
    """A pre-hook may put an observing hook on its input and return that input."""
    from mindspore import nn

    def observe_gradient(grad):
        return None

    def hook_the_input(cell, args):
        args[0].register_hook(observe_gradient)
        return (args[0],)

    net = nn.ReLU()
    if hooked:
        net.register_forward_pre_hook(hook_the_input)

    with fw.program(net) as compiled:
        fw.expect("y1 at check 1", compiled(fw.tensor(X)), np.maximum(X, 0))


@compiled_too
@needs_no_hook
@first_without_hooks
def test_backward_pre_hook_on_a_compiled_module_with_an_unused_output(fw, hooked):
    """For an output that nothing uses, a backward pre-hook receives None or a tensor."""
    import mindspore as ms

    class Twice(ms.nn.Cell):
        def construct(self, x):
            return x, x

    class Net(ms.nn.Cell):
        def construct(self, x):
            return self.child(x)[1]

    def change_the_unused(cell, grad_output):
        return double_plus_sign(grad_output[0]), grad_output[1]

    net = Net()
    net.child = Twice()
    net.child.weight = ms.Parameter(fw.tensor(OTHER_W))
    if hooked:
        net.child.register_backward_pre_hook(change_the_unused)

    fw.expect("gradient of net.a.weight at check 1", weight_gradient(fw, net, net.child.weight), 0 * ONES)


@compiled_too
@first_without_hooks
def test_tensor_hook_that_a_forward_hook_adds(fw, hooked):
    """A hook that a forward hook puts on the module's output changes the gradient."""

    def hook_the_output(cell, args, output):
        output.register_hook(double_plus_sign)

    net = scaling(3)
    if hooked:
        net.register_forward_hook(hook_the_output)

    fw.expect("gradient of x at check 1", input_gradient(fw, net), 9 * ONES if hooked else 3 * ONES)


@compiled_too
@not_in("ast", "bytecode")
@needs_no_hook
@first_without_hooks
def test_saved_tensor_hooks_in_a_compiled_pass(fw, hooked):
    """Saved-tensor hooks may be switched on inside a function that is differentiated in graph mode."""
    import mindspore as ms

    if hooked:
        look_up(ms, "saved_tensors_hooks")
    with fw.program(ms.nn.ReLU()) as compiled:

        def loss(x):
            return compiled(x).sum()

        def loss_under_hooks(x):
            with ms.saved_tensors_hooks(lambda tensor: tensor.asnumpy(), ms.Tensor):
                output = compiled(x)
            return output.sum()

        gradient = ms.grad(loss_under_hooks if hooked else loss)(fw.tensor(X))

    fw.expect("gradient of x at check 1", gradient, ONES * (X > 0))


@needs_no_hook
@first_without_hooks
def test_change_in_place_after_an_observing_backward_hook(fw, hooked):
    """The output of a module with an observing backward hook may be changed in place."""
    import mindspore as ms

    net = scaling(2)
    if hooked:
        net.register_backward_hook(observe_after)

    def loss(x):
        output = net(x)
        output.copy_(output * 2)
        return output.sum()

    fw.expect("gradient of x at check 1", ms.grad(loss)(fw.tensor(X)), 4 * ONES)


@needs_no_hook
@first_without_hooks
def test_forward_hook_may_add_another(fw, hooked):
    """A forward hook may register another forward hook on its own module."""
    from mindspore import nn

    def add_a_hook(cell, args, output):
        cell.register_forward_hook(observe_after)

    net = nn.ReLU()
    if hooked:
        net.register_forward_hook(add_a_hook)
    net(fw.tensor(X))

    fw.expect("y2 at check 2", net(fw.tensor(X)), np.maximum(X, 0))


@in_every_mode
@not_in("ast", "bytecode", "graph")
@first_without_hooks
def test_pre_hook_of_an_exported_child_may_use_its_weight(fw, hooked):
    """A pre-hook that computes with its module's weight holds in an exported model."""
    net = holding(weighted(fw.tensor(W)))
    if hooked:
        net.child.register_forward_pre_hook(add_the_weight)

    with fw.program(net, X) as loaded:
        fw.expect("y1 at check 1", loaded(fw.tensor(X)), (X + W) * W if hooked else X * W)


@compiled_too
@not_in("bytecode")
@needs_no_hook
@first_without_hooks
def test_hook_may_add_a_hook_in_a_compiled_model(fw, hooked):
    """A forward hook may add a pre-hook, also in a compiled model."""

    def add_a_hook(cell, args, output):
        cell.register_forward_pre_hook(observe_before)

    net = identity()
    if hooked:
        net.register_forward_hook(add_a_hook)

    with fw.program(net) as compiled:
        fw.expect("y1 at check 1", compiled(fw.tensor(X)), X)


@compiled_too
@not_in("bytecode")
@first_without_hooks
def test_pre_hook_of_a_compiled_module_may_use_its_weight(fw, hooked):
    """A pre-hook that computes with its module's weight holds in a compiled model."""
    net = weighted(fw.tensor(OTHER_W))
    if hooked:
        net.register_forward_pre_hook(add_the_weight)

    gradient = weight_gradient(fw, net, net.weight)
    fw.expect("gradient of net.weight at check 1", gradient, X + 2 * OTHER_W if hooked else X)


@in_every_mode
@not_in("bytecode")
@first_without_hooks
def test_pre_hook_of_a_compiled_child_may_change_its_input_in_place(fw, hooked):
    """A pre-hook's change in place to the input holds in a compiled or exported model."""

    def double_in_place(cell, args):
        args[0].copy_(args[0] * 2)
        return (args[0],)

    net = holding(scaling(2))
    if hooked:
        net.child.register_forward_pre_hook(double_in_place)

    with fw.program(net, X) as compiled:
        fw.expect("y1 at check 1", compiled(fw.tensor(X) * 2), 8 * X if hooked else 4 * X)


@compiled_too
@not_in("ast", "bytecode")
@first_without_hooks
def test_backward_hook_on_a_module_with_its_own_gradient_in_a_compiled_pass(fw, hooked):
    """A backward hook replaces the gradient that a module defines for itself, also in a compiled pass."""

    def change_gradient(cell, grad_input, grad_output):
        return (double_plus_sign(grad_input[0]),)

    net = with_its_own_gradient()
    if hooked:
        net.register_backward_hook(change_gradient)

    fw.expect("gradient of x at check 1", input_gradient(fw, net), 11 * ONES if hooked else 5 * ONES)


@compiled_too
@not_in("ast", "bytecode")
@first_without_hooks
def test_backward_pre_hook_on_a_module_with_its_own_gradient_in_a_compiled_pass(fw, hooked):
    """A backward pre-hook applies before the gradient that a module defines for itself, also in a compiled pass."""

    def change_gradient(cell, grad_output):
        return (double_plus_sign(grad_output[0]),)

    net = with_its_own_gradient()
    if hooked:
        net.register_backward_pre_hook(change_gradient)

    fw.expect("gradient of x at check 1", input_gradient(fw, net), 15 * ONES if hooked else 5 * ONES)


@compiled_too
@not_in("bytecode")
@first_without_hooks
def test_weight_hook_applies_once_beside_a_backward_pre_hook(fw, hooked):
    """A hook on a weight applies once, though its module has an observing backward pre-hook."""
    net = weighted(fw.tensor(W))
    if hooked:
        net.weight.register_hook(double_plus_sign)
        net.register_backward_pre_hook(observe_before)

    gradient = weight_gradient(fw, net, net.weight)
    fw.expect("gradient of net.weight at check 1", gradient, 2 * X + np.sign(X) if hooked else X)


@compiled_too
@not_in("bytecode")
@first_without_hooks
def test_pre_hook_may_call_a_module_with_its_own_gradient_again(fw, hooked):
    """A pre-hook that calls a module of the model again gives the right weight gradient beside a backward pre-hook."""
    from mindspore import nn

    custom = with_its_own_gradient()

    class Net(nn.Cell):
        def construct(self, x):
            return self.child(custom(x))

    def call_again(cell, args):
        return (custom(args[0]),)

    net = Net()
    net.child = weighted(fw.tensor(W))
    if hooked:
        net.child.register_backward_pre_hook(observe_before)
        net.child.register_forward_pre_hook(call_again)

    gradient = weight_gradient(fw, net, net.child.weight)
    fw.expect("gradient of net.a.weight at check 1", gradient, 9 * X if hooked else 3 * X)


@compiled_too
@not_in("bytecode")
@needs_no_hook
@first_without_hooks
def test_backward_hook_on_a_compiled_module_with_an_unused_input(fw, hooked):
    """A backward hook gets a tensor or None for an unused input, also in a compiled model."""
    import mindspore as ms

    class Second(ms.nn.Cell):
        def construct(self, first, second):
            return second

    def change_the_unused(cell, grad_input, grad_output):
        return double_plus_sign(grad_input[0]), grad_input[1]

    net = Second()
    net.weight = ms.Parameter(fw.tensor(W))
    if hooked:
        net.register_backward_hook(change_the_unused)
    with fw.program(net) as compiled:

        def loss(x, z):
            return compiled(z, x).sum()

        (gradient,) = ms.grad(loss, None, [net.weight])(fw.tensor(X), fw.tensor(X))

    fw.expect("gradient of net.weight at check 1", gradient, 0 * ONES)


@compiled_too
@not_in("bytecode")
@first_without_hooks
def test_backward_hook_applies_once_though_a_child_has_a_pre_hook(fw, hooked):
    """A backward hook applies once, though a child of its module has an observing pre-hook."""

    def change_gradient(cell, grad_input, grad_output):
        return (double_plus_sign(grad_input[0]),)

    net = holding(scaling(2))
    if hooked:
        net.register_backward_hook(change_gradient)
        net.child.register_forward_pre_hook(observe_before)

    fw.expect("gradient of x at check 1", input_gradient(fw, net), 5 * ONES if hooked else 2 * ONES)


@compiled_too
@not_in("ast", "bytecode")
@first_without_hooks
def test_pre_hook_on_a_module_with_its_own_gradient_in_a_compiled_pass(fw, hooked):
    """What a pre-hook computes is differentiated, also on a compiled module that defines its own gradient."""

    def double(cell, args):
        return (args[0] * 2,)

    net = with_its_own_gradient()
    if hooked:
        net.register_forward_pre_hook(double)

    fw.expect("gradient of x at check 1", input_gradient(fw, net), 10 * ONES if hooked else 5 * ONES)


@in_every_mode
@not_in("ast", "bytecode")
@first_without_hooks
def test_forward_hook_that_returns_nothing_may_change_the_output_of_a_compiled_child(fw, hooked):
    """A forward hook's change in place to the output holds in a compiled or exported model."""

    def double_in_place(cell, args, output):
        output.copy_(output * 2)

    net = holding(scaling(2))
    if hooked:
        net.child.register_forward_hook(double_in_place)

    with fw.program(net, X) as compiled:
        fw.expect("y1 at check 1", compiled(fw.tensor(X)), 4 * X if hooked else 2 * X)


@compiled_too
@not_in("bytecode")
@first_without_hooks
def test_tensor_hook_in_a_compiled_model_keeps_its_side_effects(fw, hooked):
    """A hook that a compiled model puts on one of its values can add to a Python list."""
    from mindspore import nn

    seen = []

    def record(grad):
        seen.append(grad * 1)

    class Net(nn.Cell):
        def construct(self, x):
            inner = x * 2
            if hooked:
                inner.register_hook(record)
            return inner * 2

    input_gradient(fw, Net())

    fw.expect("seen_by_hook1", seen, [2 * ONES] if hooked else [])


@compiled_too
@not_in("bytecode")
@needs_no_hook
@in_a_new_process
def test_forward_hook_may_build_a_dict_in_a_compiled_model(fw):
    """A forward hook may give a new dict for a compiled model's output, also as the first thing in a process."""
    import mindspore as ms

    class Net(ms.nn.Cell):
        def construct(self, x):
            _ = x * 2  # the graph must hold an operation
            return {0: x, 1: x}

    def rebuild(cell, args, output):
        return {0: output[0], 1: output[1]}

    net = Net()
    fw.on_forward(net, rebuild)
    with fw.program(net) as compiled:

        def loss(x):
            return compiled(x)[0].sum()

        gradient = ms.grad(loss)(fw.tensor(X))

    fw.expect("gradient of x at check 1", gradient, ONES)


@compiled_too
@not_in("ast", "bytecode")
@needs_no_hook
@first_without_hooks
def test_compiled_pass_may_hook_a_weight(fw, hooked):
    """The function that is differentiated may put an observing hook on one of the model's weights."""
    import mindspore as ms

    def observe(grad):
        return None

    net = weighted(fw.tensor(W))
    with fw.program(net) as compiled:

        def loss(x):
            if hooked:
                net.weight.register_hook(observe)
            return compiled(x).sum()

        (gradient,) = ms.grad(loss, None, [net.weight])(fw.tensor(X))

    fw.expect("gradient of net.weight at check 1", gradient, X)


@compiled_too
@not_in("ast", "bytecode")
@needs_no_hook
@first_without_hooks
def test_compiled_pass_may_hook_a_tensor_that_it_has_overwritten(fw, hooked):
    """The function that is differentiated may put an observing hook on a tensor after `copy_` has overwritten it."""
    import mindspore as ms

    def observe(grad):
        return None

    with fw.program(identity()) as compiled:

        def loss(x):
            output = compiled(x * 2)
            output.copy_(output * 2)
            return output.sum()

        # Within a branch, the registration compiles.
        def hooked_loss(x):
            output = compiled(x * 2)
            output.copy_(output * 2)
            output.register_hook(observe)
            return output.sum()

        gradient = ms.grad(hooked_loss if hooked else loss)(fw.tensor(X))

    fw.expect("gradient of x at check 1", gradient, 4 * ONES)
