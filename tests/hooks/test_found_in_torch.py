"""What hunts have found in torch, in torch's own API."""

import contextlib

from found_support import ONES, OTHER_W, OTHER_X, W, X, double_plus_sign, first_without_hooks, observe, triple_plus_sign

from hookmatrix_cell import Hook, controls
from hookmatrix_cell.marks import compiled_too, in_every_mode, needs, needs_no_hook, not_in, only_on

pytestmark = only_on("torch")


def identity():
    """Not torch's own Identity, since Dynamo treats torch's modules otherwise than a user's."""
    from torch import nn

    class Identity(nn.Module):
        def forward(self, x):
            return x

    return Identity()


def using_its_second_result():
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            inner = x * 3
            return inner * 2, inner

    return Net()


def recomputing(child, *, reentrant):
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.child = child

        def forward(self, x):
            return checkpoint(self.child, x, use_reentrant=reentrant)

    return Net()


def hooking_after_the_last_use(hook):
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            inner = x * 2
            output = inner * 2
            if hook:
                inner.register_hook(hook)
            return output

    return Net()


def lossless_saved_tensor_hooks(hooked):
    import torch

    if not hooked:
        return contextlib.nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach() * 2, lambda packed: packed / 2)


def raise_key_error(*arguments):
    raise KeyError("planted")


@needs_no_hook
@first_without_hooks
def test_observing_backward_hook_under_a_function_transform(fw, hooked):
    """An observing backward hook does not disturb a gradient that a function transform takes."""
    import torch

    net = identity()
    if hooked:
        net.register_full_backward_hook(observe)

    gradient = torch.func.grad(lambda x: net(x).sum())(fw.variable(X))
    fw.expect("gradient of x at check 1", gradient, ONES)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_tensor_hooks_inside_and_outside_a_compiled_model_keep_their_order(fw, hooked):
    """A hook that a model puts on its result runs before one that the caller adds later."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            output = x * self.weight
            if hooked:
                output.register_hook(triple_plus_sign)
            return output

    net = Net()
    net.weight = nn.Parameter(fw.tensor(W))
    with fw.program(net) as compiled:
        output = compiled(fw.variable(OTHER_X))
        if hooked:
            output.register_hook(double_plus_sign)
        output.sum().backward()

    fw.expect("gradient of net.weight at check 1", net.weight.grad, 9 * OTHER_X if hooked else OTHER_X)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_observing_tensor_hook_added_after_the_last_use(fw, hooked):
    """An observing hook fires, though the model adds it after the last use of its tensor."""
    seen = []

    def record(grad):
        seen.append(None if grad is None else grad * 1)

    x = fw.variable(X)
    with fw.program(hooking_after_the_last_use(record if hooked else None)) as compiled:
        compiled(x).sum().backward()

    if hooked:
        fw.expect("seen_by_hook1", [grad for grad in seen if grad is not None], [2 * ONES])
    else:
        fw.expect("gradient of x at check 1", x.grad, 4 * ONES)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_tensor_hook_on_a_view_that_the_model_returns(fw, hooked):
    """A hook that a model puts on a view applies, though the model then returns the view."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            view = x.t()
            if hooked:
                view.register_hook(double_plus_sign)
            return view

    x = fw.variable(X)
    with fw.program(Net()) as compiled:
        compiled(x).sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 3 * ONES if hooked else ONES)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_tensor_hook_on_a_result_that_the_model_also_uses(fw, hooked):
    """A hook on one of a model's results sees the gradient from that tensor's use inside the model."""
    x = fw.variable(X)
    with fw.program(using_its_second_result()) as compiled:
        output, inner = compiled(x)
        if hooked:
            inner.register_hook(double_plus_sign)
        output.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 15 * ONES if hooked else 6 * ONES)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_tensor_hook_on_an_input_that_the_model_changed_in_place(fw, hooked):
    """A hook on an input that the model has changed in place sees the gradient from its later use inside the model."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            x.mul_(2)
            return x * 2

    x = fw.variable(X)
    changed = x * 2
    with fw.program(Net()) as compiled:
        output = compiled(changed)
        if hooked:
            changed.register_hook(double_plus_sign)
        output.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 20 * ONES if hooked else 8 * ONES)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_tensor_hook_that_the_model_puts_on_an_input_before_changing_it(fw, hooked):
    """A hook that a model puts on its input gets the gradient of that value, though the model then changes it."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            if hooked:
                x.register_hook(double_plus_sign)
            x.mul_(2)
            return x * 1

    x = fw.variable(X)
    with fw.program(Net()) as compiled:
        compiled(x * 2).sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 10 * ONES if hooked else 4 * ONES)


@first_without_hooks
def test_tensor_hook_on_a_view_that_is_then_changed_in_place(fw, hooked):
    """A hook on a view receives the gradient of its earlier value, though the view is then changed in place."""
    x = fw.variable(X)
    view = (x * 2).unsqueeze(0).squeeze(0)
    if hooked:
        view.register_hook(double_plus_sign)
    view.mul_(2)
    view.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 10 * ONES if hooked else 4 * ONES)


@in_every_mode
@not_in("aot_eager", "inductor", "fullgraph", "compiled_autograd", "export", "trace")
@needs_no_hook
@first_without_hooks
def test_two_observing_forward_hooks_on_a_scripted_module(fw, hooked):
    """A forward hook that returns None leaves the output as it is for the next one, also in TorchScript."""
    from torch import Tensor

    def first(module, args: tuple[Tensor], output) -> None:
        return None

    def second(module, args: tuple[Tensor], output) -> None:
        return None

    net = identity()
    if hooked:
        net.register_forward_hook(first)
        net.register_forward_hook(second)

    with fw.program(net, X) as loaded:
        fw.expect("y1 at check 1", loaded(fw.variable(X)), X)


@needs_no_hook
@first_without_hooks
def test_hook_with_kwargs_that_an_earlier_hook_removes(fw, hooked):
    """A pre-hook may remove a later one that takes the keywords."""

    def with_keywords(module, args, kwargs):
        return None

    net = identity()
    if hooked:
        handle = net.register_forward_pre_hook(with_keywords, with_kwargs=True)
        net.register_forward_pre_hook(lambda module, args: handle.remove(), prepend=True)

    fw.expect("y1 at check 1", net(fw.variable(X)), X)


@compiled_too
@not_in("aot_eager", "inductor", "compiled_autograd")
@needs_no_hook
@first_without_hooks
def test_hook_may_remove_itself_in_one_whole_graph(fw, hooked):
    """A pre-hook may remove itself, also where graph breaks are forbidden."""

    def remove_itself(module, args):
        handle.remove()

    net = identity()
    if hooked:
        handle = net.register_forward_pre_hook(remove_itself)

    with fw.program(net) as compiled:
        fw.expect("y1 at check 1", compiled(fw.variable(X)), X)


@compiled_too
@not_in("aot_eager", "inductor", "fullgraph")
@needs_no_hook
@needs(controls.reentrant_recomputation)
@first_without_hooks
def test_saved_tensor_hooks_and_recomputation_under_compiled_autograd(fw, hooked):
    """Saved-tensor hooks leave the gradient of a recomputed child as it is, also under compiled autograd."""
    x = fw.variable(X)
    with fw.program(recomputing(identity(), reentrant=True)) as net:
        with lossless_saved_tensor_hooks(hooked):
            output = net(x)
        output.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, ONES)


@needs_no_hook
@first_without_hooks
def test_observing_backward_hook_leaves_an_unused_branch_alone(fw, hooked):
    """An observing backward hook does not draw the operations behind an unused output into the backward pass."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            inner = x * 2
            unused = inner @ self.weight
            inner.mul_(2)  # so `unused` can no longer be differentiated
            return inner, unused

    net = Net()
    net.weight = nn.Parameter(fw.tensor(W))
    if hooked:
        net.register_full_backward_hook(observe)
    x = fw.variable(X)
    used, _ = net(x)
    used.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 4 * ONES)


@needs_no_hook
@first_without_hooks
def test_observing_backward_hook_leaves_the_branch_of_an_unused_input_alone(fw, hooked):
    """An observing backward hook does not draw the operations behind an unused input into the backward pass."""
    from torch import nn

    class Second(nn.Module):
        def forward(self, first, second):
            return second

    net = Second()
    if hooked:
        net.register_full_backward_pre_hook(observe)
    x = fw.variable(X)
    used = x * 2
    unused = used * fw.variable(OTHER_W)
    used.mul_(2)  # so `unused` can no longer be differentiated
    net(unused, used).sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 4 * ONES)


@first_without_hooks
def test_backward_pre_hook_keeps_two_gradients_apart(fw, hooked):
    """Under a backward pre-hook, the gradients of two inputs still add up separately."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x, z):
            return z.unsqueeze(0).squeeze(0) + x

    net = Net()
    if hooked:
        net.register_full_backward_pre_hook(lambda module, grad_output: (double_plus_sign(grad_output[0]),))
    z = fw.variable(X)
    loss = net(fw.variable(X), z=z).sum()
    loss.backward(retain_graph=True)
    loss.backward()

    fw.expect("gradient of z at check 1", z.grad, 6 * ONES if hooked else 2 * ONES)


@needs_no_hook
@first_without_hooks
def test_always_call_hook_may_add_a_hook_after_an_error(fw, hooked):
    """The caller gets a module's own error, also if an always_call hook then adds a hook to that module."""

    def add_a_hook(module, args, output):
        module.register_forward_hook(observe)

    net = identity()
    if hooked:
        raising = net.register_forward_hook(raise_key_error)
        net.register_forward_hook(add_a_hook, always_call=True)
        net.register_forward_hook(observe)
        with contextlib.suppress(KeyError):
            net(fw.variable(X))
        raising.remove()

    fw.expect("y2 at check 2", net(fw.variable(X)), X)


@first_without_hooks
def test_global_always_call_hook_with_kwargs_runs_after_an_error(fw, hooked):
    """A global always_call hook that asked for keywords sees a call in which an earlier hook raised."""
    seen = []

    def record(module, args, kwargs, output):
        seen.append(args[0] * 1)

    net = identity()
    if not hooked:
        fw.expect("y1 at check 1", net(fw.variable(X)), X)
        return
    net.register_forward_pre_hook(raise_key_error)
    fw.register(Hook.GLOBAL_FORWARD, None, record, with_kwargs=True, always_call=True)
    with contextlib.suppress(KeyError):
        net(fw.variable(X))

    fw.expect("seen_by_hook2", seen, [X])


@compiled_too
@not_in("aot_eager", "inductor", "fullgraph")
@needs_no_hook
@first_without_hooks
def test_global_pre_hook_is_not_run_on_a_compiled_backward_pass(fw, hooked):
    """A global pre-hook that suits every module of the model does not disturb compiled autograd."""
    from torch.nn.modules.module import register_module_forward_pre_hook

    x = fw.variable(X)
    with contextlib.ExitStack() as handles, fw.program(identity()) as net:
        if hooked:
            handles.enter_context(register_module_forward_pre_hook(lambda module, args: (args[0],)))
        net(x).sum().backward()

    fw.expect("gradient of x at check 1", x.grad, ONES)


@in_every_mode
@not_in("aot_eager", "inductor", "fullgraph", "compiled_autograd", "export")
@first_without_hooks
def test_tensor_hook_on_a_traced_result_that_equals_the_input(fw, hooked):
    """A hook on an input that a model has transposed twice sees only the gradient of that result."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            return x.t().t()

    x = fw.variable(X)
    with fw.program(Net(), fw.variable(X).clone()) as loaded:
        output = loaded(x)
        if hooked:
            output.register_hook(double_plus_sign)
        (output + x).sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 4 * ONES if hooked else 2 * ONES)


@in_every_mode
@not_in("aot_eager", "inductor", "fullgraph", "compiled_autograd", "export")
@first_without_hooks
def test_tensor_hook_on_a_result_of_a_saved_models_second_call(fw, hooked):
    """A hook on one of a saved model's results sees that tensor's use inside the model, in a later call too."""
    x = fw.variable(X)
    with fw.program(using_its_second_result(), fw.variable(X).clone()) as loaded:
        loaded(x)
        output, inner = loaded(x)
        if hooked:
            inner.register_hook(double_plus_sign)
        output.sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 15 * ONES if hooked else 6 * ONES)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_tensor_hook_on_a_result_that_a_module_with_a_backward_hook_also_uses(fw, hooked):
    """A tensor hook from a forward hook sees its tensor's use inside a module that has a backward hook too."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            inner = x * self.weight
            return inner * 2, inner

    def hook_the_second_result(module, args, output):
        output[1].register_hook(double_plus_sign)

    net = Net()
    net.weight = nn.Parameter(fw.tensor(OTHER_W))
    if hooked:
        net.register_full_backward_hook(observe)
        net.register_forward_hook(hook_the_second_result)
    with fw.program(net) as compiled:
        output, _ = compiled(fw.variable(X))
        output.sum().backward()

    fw.expect("gradient of net.weight at check 1", net.weight.grad, 5 * X if hooked else 2 * X)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_tensor_hook_on_a_view_that_a_module_with_a_backward_hook_returns(fw, hooked):
    """A hook on a returned view applies, though the module has a backward hook too."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            view = x.unsqueeze(0).squeeze(0)
            if hooked:
                view.register_hook(double_plus_sign)
            return view

    net = Net()
    if hooked:
        net.register_full_backward_hook(observe)
    x = fw.variable(X)
    with fw.program(net) as compiled:
        compiled(x).sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 3 * ONES if hooked else ONES)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_tensor_hook_on_a_view_whose_own_view_the_model_returns(fw, hooked):
    """A hook on a view applies if the model returns a further view of it."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            view = x.t()
            if hooked:
                view.register_hook(double_plus_sign)
            return view.t()

    x = fw.variable(X)
    with fw.program(Net()) as compiled:
        compiled(x).sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 3 * ONES if hooked else ONES)


@compiled_too
@not_in("aot_eager", "inductor", "compiled_autograd")
@needs_no_hook
@first_without_hooks
def test_hook_may_add_a_hook_in_one_whole_graph(fw, hooked):
    """A forward hook may add a pre-hook, also in a model that is compiled as one graph."""

    def add_a_hook(module, args, output):
        module.register_forward_pre_hook(observe)

    net = identity()
    if hooked:
        net.register_forward_hook(add_a_hook)

    with fw.program(net) as compiled:
        fw.expect("y1 at check 1", compiled(fw.variable(X)), X)


@compiled_too
@not_in("aot_eager", "inductor", "compiled_autograd")
@needs_no_hook
@needs(controls.non_reentrant_recomputation)
@first_without_hooks
def test_recording_hook_on_a_recomputed_child_in_one_whole_graph(fw, hooked):
    """A forward hook on a recomputed child may record a value, also in a model that is compiled as one graph."""
    seen = []
    net = recomputing(identity(), reentrant=False)
    if hooked:
        net.child.register_forward_hook(lambda module, args, output: seen.append(output * 1))

    with fw.program(net) as compiled:
        fw.expect("y1 at check 1", compiled(fw.variable(X)), X)


@needs_no_hook
@needs(controls.non_reentrant_recomputation)
@first_without_hooks
def test_saved_tensor_hooks_around_a_recomputation_from_a_view_without_gradients(fw, hooked):
    """Saved-tensor hooks that lose nothing change no gradient, though a recomputation starts from a no_grad view."""
    import torch
    from torch.utils.checkpoint import checkpoint

    x = fw.variable(X)
    weight = fw.variable(W)
    with lossless_saved_tensor_hooks(hooked):
        with torch.no_grad():
            view = x.t()
        output = checkpoint(lambda tensor: tensor * weight, view, use_reentrant=False)
    output.sum().backward()

    fw.expect("gradient of net.b.weight at check 1", weight.grad, X.T)


@compiled_too
@not_in("compiled_autograd")
@first_without_hooks
def test_tensor_hooks_from_forward_and_from_a_forward_hook_keep_their_order(fw, hooked):
    """A hook that a module puts on its result runs before one that the module's forward hook adds."""
    from torch import nn

    class Net(nn.Module):
        def forward(self, x):
            output = x * -1
            if hooked:
                output.register_hook(double_plus_sign)
            return output

    def hook_and_negate(module, args, output):
        output.register_hook(triple_plus_sign)
        return output * -1

    net = Net()
    if hooked:
        net.register_forward_hook(hook_and_negate)
    x = fw.variable(OTHER_X)
    with fw.program(net) as compiled:
        compiled(x).sum().backward()

    fw.expect("gradient of x at check 1", x.grad, 10 * ONES if hooked else -ONES)


@compiled_too
@not_in("fullgraph", "compiled_autograd")
@first_without_hooks
def test_recording_tensor_hook_added_after_the_last_use(fw, hooked):
    """A hook that is added after its tensor's last use, and hands the gradient on, receives that gradient."""
    seen = []

    def record(grad):
        seen.append(None if grad is None else grad * 1)
        return grad

    x = fw.variable(X)
    with fw.program(hooking_after_the_last_use(record if hooked else None)) as compiled:
        compiled(x).sum().backward()

    if hooked:
        fw.expect("seen_by_hook1", [grad for grad in seen if grad is not None], [2 * ONES])
    else:
        fw.expect("gradient of x at check 1", x.grad, 4 * ONES)
