"""What hunts have found in Paddle, in Paddle's own API."""

import contextlib

import numpy as np
from found_support import ONES, OTHER_W, W, X, double_plus_sign, first_without_hooks, observe

from hookmatrix_cell.marks import compiled_too, in_every_mode, needs_no_hook, not_in, only_on

pytestmark = only_on("paddle")


def identity():
    from paddle import nn

    class Identity(nn.Layer):
        def forward(self, x):
            return x

    return Identity()


def doubling():
    from paddle import nn

    class Double(nn.Layer):
        def forward(self, x):
            return x * 2

    return Double()


def custom_function():
    import paddle

    class Custom(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 3

        @staticmethod
        def backward(ctx, grad):
            return grad * 5

    return Custom


def saving_to_numpy(hooked):
    import paddle

    if not hooked:
        return contextlib.nullcontext()
    return paddle.autograd.saved_tensors_hooks(lambda tensor: tensor.numpy(), paddle.to_tensor)


@first_without_hooks
def test_leaf_hook_applies_to_a_functional_gradient(fw, hooked):
    """A hook on an input changes the gradient that the functional API returns for it."""
    import paddle

    x = fw.variable(X)
    if hooked:
        x.register_hook(double_plus_sign)
    (gradient,) = paddle.grad(x.sum(), [x], allow_unused=True)

    fw.expect("gradient of x at check 1", gradient, 3 * ONES if hooked else ONES)


@needs_no_hook
@first_without_hooks
def test_saved_tensor_hooks_around_a_recomputation(fw, hooked):
    """Saved-tensor hooks may be active while a child is recomputed."""
    from paddle.distributed.fleet.utils import recompute

    x = fw.variable(X)
    with saving_to_numpy(hooked):
        output = recompute(identity(), x, use_reentrant=False, preserve_rng_state=False)

    fw.expect("y1 at check 1", output, X)


@needs_no_hook
@first_without_hooks
def test_saved_tensor_hooks_around_a_reentrant_recomputation(fw, hooked):
    """Hooks that move saved tensors to NumPy and back leave the gradient of a recomputed child as it is."""
    from paddle import nn
    from paddle.distributed.fleet.utils import recompute

    layer = nn.Linear(2, 2, bias_attr=False)
    layer.weight.set_value(W)
    x = fw.variable(X)
    with saving_to_numpy(hooked):
        output = recompute(layer, x, use_reentrant=True, preserve_rng_state=False)
    output.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, ONES @ W.T)


@needs_no_hook
@first_without_hooks
def test_saved_tensor_hooks_on_a_transposed_tensor(fw, hooked):
    """Hooks that move saved tensors to NumPy and back keep the layout of a transposed tensor."""
    x = fw.variable(X)
    weight = fw.variable(OTHER_W)
    with saving_to_numpy(hooked):
        output = x.transpose([1, 0]) * weight
    output.sum().backward()

    fw.expect("gradient of net.a.weight at check 1", weight.grad, X.T)


@needs_no_hook
@first_without_hooks
def test_hook_may_add_a_hook_of_its_own_kind(fw, hooked):
    """A pre-hook may register another pre-hook on its own module."""
    from paddle import nn

    def add_a_hook(layer, args):
        layer.register_forward_pre_hook(observe)

    net = nn.ReLU()
    if hooked:
        net.register_forward_pre_hook(add_a_hook)
    net(fw.variable(X))

    fw.expect("y2 at check 2", net(fw.variable(X)), np.maximum(X, 0))


@first_without_hooks
def test_tensor_hook_on_the_result_of_a_custom_function(fw, hooked):
    """A hook on the result of a custom gradient function changes the gradient."""
    x = fw.variable(X)
    output = custom_function().apply(x)
    if hooked:
        output.register_hook(double_plus_sign)
    output.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 15 * ONES if hooked else 5 * ONES)


@first_without_hooks
def test_tensor_hook_on_the_result_of_a_recomputation(fw, hooked):
    """A hook on the result of a reentrant recomputation changes the gradient."""
    from paddle.distributed.fleet.utils import recompute

    x = fw.variable(X)
    output = recompute(doubling(), x, use_reentrant=True, preserve_rng_state=False)
    if hooked:
        output.register_hook(double_plus_sign)
    output.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 6 * ONES if hooked else 2 * ONES)


@compiled_too
@not_in("sot")
@first_without_hooks
def test_tensor_hook_on_an_input_that_the_model_returns(fw, hooked):
    """A model that returns its input returns that very tensor, so a hook on the result sees every use of the input."""
    from paddle import nn

    x = fw.variable(X)
    with fw.program(nn.Identity()) as compiled:
        output = compiled(x)
    if hooked:
        output.register_hook(double_plus_sign)
    x.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 3 * ONES if hooked else ONES)


@compiled_too
@not_in("ast")
@first_without_hooks
def test_tensor_hook_on_an_input_that_the_model_passes_through_a_layer(fw, hooked):
    """A model that passes its input through the framework's own Identity returns that very tensor."""
    from paddle import nn

    class Net(nn.Layer):
        def forward(self, x):
            return self.child(x)

    net = Net()
    net.child = nn.Identity()
    x = fw.variable(X)
    with fw.program(net) as compiled:
        output = compiled(x)
    if hooked:
        output.register_hook(double_plus_sign)
    x.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 3 * ONES if hooked else ONES)


@compiled_too
@first_without_hooks
def test_tensor_hook_on_a_result_that_the_program_also_uses(fw, hooked):
    """A hook on one of a model's results sees the gradient from that tensor's use inside the model."""
    from paddle import nn

    class Net(nn.Layer):
        def forward(self, x):
            inner = x * 3
            return inner * 2, inner

    x = fw.variable(X)
    with fw.program(Net()) as compiled:
        output, inner = compiled(x)
    if hooked:
        inner.register_hook(double_plus_sign)
    output.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 15 * ONES if hooked else 6 * ONES)


@in_every_mode
@not_in("sot")
@first_without_hooks
def test_forward_hook_may_call_a_custom_function_in_a_compiled_model(fw, hooked):
    """A forward hook may apply a custom gradient function, as a module's own code may."""
    from paddle import nn

    class Net(nn.Layer):
        def forward(self, x):
            return self.child(x)

    custom = custom_function()

    def apply_custom(layer, args, output):
        return custom.apply(output)

    net = Net()
    net.child = doubling()
    if hooked:
        net.child.register_forward_post_hook(apply_custom)
    x = fw.variable(X)
    with fw.program(net, x) as compiled:
        compiled(x).sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 10 * ONES if hooked else 2 * ONES)


@compiled_too
@first_without_hooks
def test_hook_that_removed_itself_is_gone_in_the_next_compiled_call(fw, hooked):
    """A forward hook that removes itself applies to one call only, also in a compiled model."""
    from paddle import nn

    class Net(nn.Layer):
        def forward(self, x):
            return self.child(x) + 0  # so that each call has something to compile

    def double_once(layer, args, output):
        handle.remove()
        return output * 2

    net = Net()
    net.child = identity()
    if hooked:
        handle = net.child.register_forward_post_hook(double_once)
    x = fw.variable(X)
    with fw.program(net) as compiled:
        fw.expect("y1 at check 1", compiled(fw.variable(X)), 2 * X if hooked else X)
        compiled(x).sum().backward()

    fw.expect("gradient of x at check 2", x.grad, ONES)


@in_every_mode
@not_in("sot", "ast")
@needs_no_hook
@first_without_hooks
def test_pre_hook_with_kwargs_on_a_saved_model(fw, hooked):
    """An observing pre-hook that asks for keywords does not keep its module from being saved."""

    def with_keywords(layer, args, kwargs):
        return None

    net = identity()
    if hooked:
        net.register_forward_pre_hook(with_keywords, with_kwargs=True)

    x = fw.variable(X)
    with fw.program(net, x) as loaded:
        fw.expect("y1 at check 1", loaded(x), X)
