"""Hooks under each way to differentiate a model, or to run it without gradients."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hookmatrix_cell import Capability, Hook, hooks
from hookmatrix_cell.crossing import Settings, check_change, check_observer
from hookmatrix_cell.crossing.kinds import GRADIENT_KINDS, WEIGHT_KINDS
from hookmatrix_cell.crossing.reference import INPUT_GRADIENT, OUTPUT, WEIGHT_GRADIENTS
from hookmatrix_cell.features import control
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import needs, only_on, requires

SETTINGS = Settings()
TORCH = only_on("torch")
PADDLE = only_on("paddle")
MINDSPORE = only_on("mindspore")
TORCH_AND_PADDLE = only_on("torch", "paddle")


def model(fw, hooked):
    return fw.around(hooked(fw.scale(3)))


def loss_of(fw, output):
    return (output * fw.tensor(G)).sum()


def stored(fw, net, x, output):
    """The results after `backward()`."""
    return {OUTPUT: output, INPUT_GRADIENT: x.grad, WEIGHT_GRADIENTS: [w.grad for w in fw.adapter.parameters(net)]}


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def grad_function(fw):
    package = fw.adapter.package
    return package.grad if package.__name__ == "paddle" else package.autograd.grad


# Backward passes


@SETTINGS.add()
def plain_backward_pass(fw, hooked):
    """The usual model is differentiated as a training loop would."""
    return fw.backward(model(fw, hooked), X)


@SETTINGS.add()
def evaluation_mode(fw, hooked):
    """A model in evaluation mode is differentiated."""
    net = model(fw, hooked)
    fw.set_training(net, False)
    return fw.backward(net, X)


@SETTINGS.add(without=WEIGHT_KINDS)
def frozen_leaf(fw, hooked):
    """A gradient passes through a module whose weight is frozen."""
    leaf = hooked(fw.scale(3))
    fw.freeze_parameter(leaf.weight)
    return {INPUT_GRADIENT: fw.backward(fw.around(leaf), X).input}


@SETTINGS.add(without=WEIGHT_KINDS)
def functional_input_gradient(fw, hooked):
    """The functional API gives the gradient of the input only."""
    return {INPUT_GRADIENT: fw.pullback(model(fw, hooked), X)(G)}


@SETTINGS.add(TORCH_AND_PADDLE, without={"post_accumulate"})
def functional_weight_gradients(fw, hooked):
    """The functional API gives the gradients of the weights, and stores none."""
    net = model(fw, hooked)
    return {WEIGHT_GRADIENTS: grad_function(fw)(loss_of(fw, net(fw.tensor(X))), fw.adapter.parameters(net))}


@SETTINGS.add(TORCH_AND_PADDLE, without={"post_accumulate"})
def differentiable_gradients(fw, hooked):
    """Gradients are computed with `create_graph`."""
    net, x = model(fw, hooked), fw.variable(X)
    of_input, *of_weights = grad_function(fw)(loss_of(fw, net(x)), [x, *net.parameters()], create_graph=True)
    return {INPUT_GRADIENT: of_input, WEIGHT_GRADIENTS: of_weights}


@SETTINGS.add(TORCH_AND_PADDLE, backward_calls=2, without={"post_accumulate"})
def second_backward_pass(fw, hooked):
    """One graph is differentiated twice."""
    x = fw.variable(X)
    loss = loss_of(fw, model(fw, hooked)(x))
    loss.backward(retain_graph=True)
    loss.backward()
    return {INPUT_GRADIENT: x.grad * 0.5}


@SETTINGS.add(TORCH_AND_PADDLE, forward_calls=2)
def abandoned_forward_pass(fw, hooked):
    """Of two forward passes, only the first is differentiated."""
    net, x = model(fw, hooked), fw.variable(X)
    output, _abandoned = net(x), net(fw.variable(X))
    loss_of(fw, output).backward()
    return stored(fw, net, x, output)


@SETTINGS.add(TORCH)
def chosen_inputs(fw, hooked):
    """`backward` is told which leaves to differentiate."""
    net, x = model(fw, hooked), fw.variable(X)
    output = net(x)
    output.backward(fw.tensor(G), inputs=[x, *net.parameters()])
    return stored(fw, net, x, output)


@SETTINGS.add(TORCH)
def anomaly_detection(fw, hooked):
    """A model is differentiated with anomaly detection on."""
    with fw.adapter.package.autograd.set_detect_anomaly(True):
        return fw.backward(model(fw, hooked), X)


@SETTINGS.add(TORCH)
def profiling(fw, hooked):
    """A model is differentiated under the profiler."""
    with fw.adapter.package.autograd.profiler.profile():
        return fw.backward(model(fw, hooked), X)


@SETTINGS.add(TORCH)
def counting_operations(fw, hooked):
    """A model is differentiated under the FLOP counter, which has global hooks and a dispatch mode of its own."""
    from torch.utils.flop_counter import FlopCounterMode

    net = model(fw, hooked)
    with FlopCounterMode(display=False):
        return fw.backward(net, X)


@SETTINGS.add(TORCH)
def offloading_saved_tensors(fw, hooked):
    """A model's saved tensors are kept on the host."""
    with fw.adapter.package.autograd.graph.save_on_cpu():
        return fw.backward(model(fw, hooked), X)


# Threads


@SETTINGS.add(requires(Capability.THREADS))  # Jittor is not meant to be called from a second thread
def another_thread(fw, hooked):
    """A model is differentiated in another thread than the one that built it."""
    net = model(fw, hooked)
    return in_a_thread(lambda: fw.backward(net, X))


@SETTINGS.add(TORCH_AND_PADDLE)
def backward_pass_in_another_thread(fw, hooked):
    """The backward pass runs in another thread than the forward pass."""
    net, x = model(fw, hooked), fw.variable(X)
    output = net(x)
    in_a_thread(loss_of(fw, output).backward)
    return stored(fw, net, x, output)


# Gradient modes


@SETTINGS.add(without=GRADIENT_KINDS)
def gradients_off(fw, hooked):
    """A model runs while gradient recording is off."""
    net = model(fw, hooked)
    with fw.no_grad():
        return {OUTPUT: fw.forward(net, X)}


@SETTINGS.add(TORCH, without=GRADIENT_KINDS)
def inference_mode(fw, hooked):
    """A model runs in inference mode."""
    net = model(fw, hooked)
    with fw.adapter.package.inference_mode():
        return {OUTPUT: fw.forward(net, X)}


@SETTINGS.add(requires(Capability.ENABLING_GRADIENTS))
def gradients_on_again(fw, hooked):
    """A model is built with gradient recording off, and differentiated where it is switched on again."""
    with fw.adapter.package.enable_grad():
        leaf = fw.scale(3)
        net = fw.around(leaf)
    with fw.no_grad(), fw.adapter.package.enable_grad():
        hooked(leaf)
        return fw.backward(net, X)


# Function transforms

NO_WEIGHTS = {"without": WEIGHT_KINDS, "readable": False}
FORWARD_ONLY = {"without": GRADIENT_KINDS, "readable": False}


@SETTINGS.add(TORCH, **NO_WEIGHTS)
def func_grad(fw, hooked):
    """`torch.func.grad` differentiates a model."""
    net = model(fw, hooked)
    return {INPUT_GRADIENT: fw.adapter.package.func.grad(lambda x: loss_of(fw, net(x)))(fw.tensor(X))}


@SETTINGS.add(TORCH, **NO_WEIGHTS)
def func_vmap_of_grad(fw, hooked):
    """`torch.func.vmap` takes the gradient of each sample."""
    func, net = fw.adapter.package.func, model(fw, hooked)
    return {INPUT_GRADIENT: func.vmap(func.grad(lambda x: loss_of(fw, net(x))))(fw.tensor(np.stack([X, X])))[1]}


@SETTINGS.add(TORCH, **NO_WEIGHTS)
def func_vjp(fw, hooked):
    """`torch.func.vjp` gives a model's output and its pullback."""
    output, pull = fw.adapter.package.func.vjp(model(fw, hooked), fw.tensor(X))
    return {OUTPUT: output, INPUT_GRADIENT: pull(fw.tensor(G))[0]}


@SETTINGS.add(TORCH, **FORWARD_ONLY)
def func_jvp(fw, hooked):
    """`torch.func.jvp` runs a model in forward-mode differentiation."""
    return {OUTPUT: fw.adapter.package.func.jvp(model(fw, hooked), (fw.tensor(X),), (fw.tensor(G),))[0]}


@SETTINGS.add(TORCH, **FORWARD_ONLY)
def vmap(fw, hooked):
    """`vmap` runs a model on each sample."""
    return {OUTPUT: fw.adapter.package.vmap(model(fw, hooked))(fw.tensor(np.stack([X, X])))[1]}


@SETTINGS.add(TORCH, without=WEIGHT_KINDS)
def functional_call(fw, hooked):
    """`torch.func.functional_call` runs a model with other weights than its own."""
    net, x = model(fw, hooked), fw.variable(X)
    weights = {name: fw.variable(fw.numpy(weight)) for name, weight in net.named_parameters()}
    output = fw.adapter.package.func.functional_call(net, weights, (x,))
    loss_of(fw, output).backward()
    return {OUTPUT: output, INPUT_GRADIENT: x.grad, WEIGHT_GRADIENTS: [weight.grad for weight in weights.values()]}


@SETTINGS.add(TORCH, **NO_WEIGHTS)
def batched_gradients(fw, hooked):
    """One backward pass takes a batch of seeds."""
    x, seeds = fw.variable(X), fw.tensor(np.stack([G, G]))
    return {INPUT_GRADIENT: grad_function(fw)(model(fw, hooked)(x), x, seeds, is_grads_batched=True)[0][1]}


@SETTINGS.add(TORCH, without=WEIGHT_KINDS)
def forward_mode_beside_backward(fw, hooked):
    """A model takes a dual tensor, and is then differentiated backward."""
    forward_ad, x = fw.adapter.package.autograd.forward_ad, fw.variable(X)
    with forward_ad.dual_level():
        output = forward_ad.unpack_dual(model(fw, hooked)(forward_ad.make_dual(x, fw.tensor(G)))).primal
    loss_of(fw, output).backward()
    return {OUTPUT: output, INPUT_GRADIENT: x.grad}


@SETTINGS.add(PADDLE, without=WEIGHT_KINDS)
def paddle_vjp(fw, hooked):
    """`paddle.incubate.autograd.vjp` gives a model's output and the gradient of its input."""
    output, gradient = fw.adapter.package.incubate.autograd.vjp(model(fw, hooked), fw.variable(X), fw.tensor(G))
    return {OUTPUT: output, INPUT_GRADIENT: gradient}


@SETTINGS.add(MINDSPORE, without=WEIGHT_KINDS)
def cell_with_set_grad(fw, hooked):
    """A cell that was given `set_grad` takes another path through `__call__`."""
    leaf = hooked(fw.scale(3))
    leaf.set_grad()
    return fw.backward(fw.around(leaf), X)


# Kinds of tensor


@SETTINGS.add(TORCH_AND_PADDLE)
def inside_autocast(fw, hooked):
    """A model of operations that stay in float32 is differentiated under automatic casting."""
    net = model(fw, hooked)
    with fw.adapter.autocast():
        return fw.backward(net, X)


@SETTINGS.add(TORCH)
def tensor_subclass(fw, hooked):
    """A model takes a subclass of Tensor."""

    class Tagged(fw.adapter.tensor_type):
        pass

    net, x = model(fw, hooked), fw.variable(X)
    output = net(x.as_subclass(Tagged))
    loss_of(fw, output).backward()
    return stored(fw, net, x, output)


@SETTINGS.with_changing_hooks()
def test_hook_applies_however_differentiated(fw, setting, kind):
    """Each kind of hook changes the right value, once, in each way to differentiate."""
    check_change(fw, setting, kind)


@SETTINGS.with_every_hook()
def test_observer_however_differentiated(fw, setting, kind):
    """Each kind of hook gets the right arguments in each way to differentiate, and neither changes nor warns."""
    check_observer(fw, setting, kind)


def mapped(fw, net):
    return fw.adapter.package.vmap(net)(fw.tensor(np.stack([X, X])))[1]


@control
def mindspore_vmap(fw):
    """`vmap` runs a model on each sample."""
    fw.expect("output", mapped(fw, fw.model()[0]), 30 * X)


@MINDSPORE
@needs(mindspore_vmap)
def test_forward_hooks_apply_under_mindspores_vmap(fw):
    """`vmap` compiles the model, with its hooks."""
    net, leaf = fw.model()
    fw.register(Hook.FORWARD_PRE, leaf, hooks.input_plus_one)
    fw.register(Hook.FORWARD, leaf, hooks.output_doubled)

    fw.expect("output", mapped(fw, net), 30 * (2 * X + 1))
