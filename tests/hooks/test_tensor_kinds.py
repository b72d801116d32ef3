"""Hooks with embeddings, sparse gradients, mixed precision, nested outputs and other unusual values."""

import collections

import numpy as np
import pytest

from hookmatrix_cell import Capability, Hook, controls, hooks
from hookmatrix_cell.features import control
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import at_backward_sites, at_every_site, needs, only_on, requires

TABLE = np.stack([X, Y, G])
ROWS = np.array([2, 0, 2], "int32")
ROW_GRADIENTS = np.stack([G, 0 * G, 2 * G])
# Small whole numbers are exact in bfloat16.
BATCH, WEIGHT = np.array([[1, 2], [3, -1]], "float32"), np.array([[2, 1], [-1, 3]], "float32")


def embedding(fw, **options):
    layer = fw.adapter.package.nn.Embedding(3, 2, **options)
    if fw.adapter.package.__name__ == "torch":  # the others make it on the device that is selected
        layer.to(fw.device)
    fw.assign(fw.adapter.parameters(layer)[0], TABLE)
    return layer


def table_gradient(fw, layer):
    return fw.backward(layer, fw.tensor(ROWS), for_inputs=False).weights[0]


@control
def embeddings(fw):
    """An embedding gives its rows, and each row gets the sum of its gradients."""
    fw.expect("output", fw.forward(embedding(fw), ROWS), TABLE[ROWS])
    fw.expect("weight gradient", table_gradient(fw, embedding(fw)), ROW_GRADIENTS)


@needs(embeddings)
def test_forward_hooks_on_an_embedding(fw):
    """A pre-hook receives the indices and can replace them, and a forward hook's change reaches the table."""
    layer = embedding(fw)
    spy, calls = fw.spy()
    fw.on_forward_pre(layer, lambda module, args: spy(*args) or (fw.tensor(ROWS // 2),))
    fw.on_forward(layer, hooks.output_doubled)

    fw.expect("weight gradient", table_gradient(fw, layer), [2 * G, 4 * G, 0 * G])
    fw.expect("calls", calls, [({"int32": ROWS},)])


@requires(Hook.BACKWARD)
@needs(embeddings)
def test_backward_hooks_on_an_embedding(fw):
    """Indices have no gradient, and the pre-hook's change still reaches the table."""
    layer = embedding(fw)
    fw.on_backward_pre(layer, hooks.grad_output_doubled)

    fw.expect("weight gradient", table_gradient(fw, layer), 2 * ROW_GRADIENTS)


@needs(embeddings)
def test_hook_on_an_embeddings_table(fw):
    """The hook receives the gradient of the whole table once, with repeated rows summed."""
    layer = embedding(fw)
    fw.on_grad(fw.adapter.parameters(layer)[0], hooks.plus_one)

    fw.expect("weight gradient", table_gradient(fw, layer), ROW_GRADIENTS + 1)


def table_after_a_step(fw, layer):
    fw.train_step(fw.sgd(layer, 1.0), layer, ROWS.astype("int64"))
    return layer.weight


@control
def sparse_gradients(fw):
    """An embedding with a sparse gradient takes the right optimiser step."""
    fw.expect("table", table_after_a_step(fw, embedding(fw, sparse=True)), TABLE - ROW_GRADIENTS)


@only_on("torch", "paddle")
@needs(sparse_gradients)
@pytest.mark.parametrize("kind", [Hook.TENSOR, Hook.POST_ACCUMULATE], ids=["parameter", "post_accumulate"])
def test_observer_of_a_sparse_gradient(fw, kind):
    """A hook on a table whose gradient is sparse fires once and changes nothing."""
    layer, calls = embedding(fw, sparse=True), []
    fw.register(kind, layer.weight, lambda *args: calls.append(1))

    fw.expect("table", table_after_a_step(fw, layer), TABLE - ROW_GRADIENTS)
    fw.expect("calls", len(calls), 1)


@only_on("torch")
@needs(sparse_gradients)
def test_hook_replaces_a_sparse_gradient(fw):
    """The hook receives the gradient as sparse, and a sparse result is what the optimiser gets."""
    layer, layouts = embedding(fw, sparse=True), []
    fw.on_grad(layer.weight, lambda grad: layouts.append(grad.is_sparse) or grad * 2.0)
    fw.register(Hook.POST_ACCUMULATE, layer.weight, lambda weight: layouts.append(weight.grad.is_sparse))

    fw.expect("table", table_after_a_step(fw, layer), TABLE - 2 * ROW_GRADIENTS)
    fw.expect("sparse", layouts, [True, True])


@only_on("torch", "paddle")
@needs(sparse_gradients)
def test_output_hook_reaches_a_sparse_gradient(fw):
    """A change to the gradient of an embedding's output reaches the sparse gradient of its table."""
    layer = embedding(fw, sparse=True)

    def hook_the_output(module, args, output):
        fw.on_grad(output, hooks.doubled)

    fw.on_forward(layer, hook_the_output)

    fw.expect("table", table_after_a_step(fw, layer), TABLE - 2 * ROW_GRADIENTS)


@only_on("torch", "paddle")
@needs(controls.autocast)
@at_every_site
def test_hook_applies_under_mixed_precision(fw, site):
    """A doubling hook on a layer that computes in bfloat16 applies once, and gradients keep their leaf's dtype."""
    layer, dtypes = fw.linear(WEIGHT, [0, 0]), []

    def hook(*args):
        result = site.doubled(*args)
        dtypes.append(fw.dtype_of(result[0] if isinstance(result, tuple) else result))
        return result

    site.register(fw, layer, hook)
    with fw.autocast():
        result = fw.backward(layer, BATCH, seed=[1, 1])

    of_input = 1 if site.name == "parameter" else 2
    of_weight = 1 if site.name == "backward" else 2
    fw.expect("input gradient", result.input, of_input * np.ones((2, 2)) @ WEIGHT.T)
    fw.expect("weight gradient", result.weights[0].sum(), of_weight * 2 * BATCH.sum())
    fw.expect("dtypes", dtypes, ["bfloat16" if site.name in {"forward", "backward_pre"} else "float32"])


@only_on("torch", "paddle")
@needs(controls.autocast)
def test_hook_on_a_weight_that_is_cast_twice(fw):
    """Under automatic casting, which caches a weight's copy, a weight that is used twice fires its hook once."""
    layer, calls = fw.linear(WEIGHT, [0, 0]), []
    fw.on_grad(layer.weight, lambda grad: calls.append(fw.numpy(grad).sum()))

    with fw.autocast():
        fw.backward(fw.parent(lambda child, x: child(x) + child(x), layer), BATCH, seed=[1, 1])
    fw.expect("sums", calls, [4 * BATCH.sum()])


@control
def loss_scaling(fw):
    """A step with a scaled loss gives the weight that an unscaled one does."""
    leaf = fw.scale(3)
    scaled_step(fw, leaf, fw.sgd(leaf, 1.0))
    fw.expect("weight", leaf.weight, 3 - G * X)


def scaled_step(fw, leaf, optimizer):
    scaler = fw.adapter.package.amp.GradScaler(fw.adapter.device, init_scale=4.0)
    scaler.scale((leaf(fw.tensor(X)) * fw.tensor(G)).sum()).backward()
    scaler.step(optimizer)


@only_on("torch")
@needs(loss_scaling)
def test_hooks_under_loss_scaling(fw):
    """A weight's hook sees the scaled gradient, and the optimiser's pre-hook the unscaled one."""
    leaf = fw.scale(3)
    optimizer = fw.sgd(leaf, 1.0)
    spy, calls = fw.spy()
    fw.on_grad(leaf.weight, spy)
    fw.register(Hook.STEP_PRE, optimizer, lambda *args: spy(leaf.weight.grad))

    scaled_step(fw, leaf, optimizer)
    fw.expect("calls", calls, [(4 * G * X,), (G * X,)])


def to_half(fw, layer):
    return layer.to_float(fw.adapter.package.float16)


@control
def cells_in_float16(fw):
    """A cell that was given `to_float` computes in float16."""
    fw.expect("output", fw.forward(to_half(fw, fw.linear(WEIGHT, [0, 0])), BATCH), {"float16": BATCH @ WEIGHT})


@only_on("mindspore")
@needs(cells_in_float16)
def test_hooks_apply_on_a_cell_in_float16(fw):
    """A cell that was given `to_float` takes another path through `__call__`, on which its hooks apply too."""
    layer = to_half(fw, fw.linear(WEIGHT, [0, 0]))
    fw.on_forward_pre(layer, hooks.input_plus_one)
    fw.on_forward(layer, hooks.output_doubled)

    fw.expect("output", fw.forward(layer, BATCH), {"float16": 2 * (BATCH + 1) @ WEIGHT})


Pair = collections.namedtuple("Pair", ["first", "second"])
STRUCTURES = {
    "tuple_in_a_tuple": (lambda y: (y * 7.0, (y,)), lambda output: output[1][0]),
    "list_in_a_tuple": (lambda y: (y * 7.0, [y]), lambda output: output[1][0]),
    "dict_in_a_tuple": (lambda y: (y * 7.0, {"y": y}), lambda output: output[1]["y"]),
    "named_tuple": (lambda y: Pair(y * 7.0, y), lambda output: output.second),
    "tuple_with_none": (lambda y: (None, y), lambda output: output[1]),
}


@requires(Hook.BACKWARD)
@at_backward_sites
@pytest.mark.parametrize(("pack", "pick"), STRUCTURES.values(), ids=STRUCTURES)
def test_backward_hook_fires_through_a_nested_output(fw, site, pack, pick):
    """An observing hook fires once, and keeps the output's structure, wherever the used tensor lies in it."""
    leaf, calls = fw.function(lambda x: pack(x * 3.0)), []
    site.register(fw, leaf, lambda *args: calls.append(1))

    fw.expect("input gradient", fw.backward(fw.parent(lambda child, x: pick(child(x)), leaf), X).input, 3 * G)
    fw.expect("calls", len(calls), 1)


@requires(Hook.BACKWARD)
@pytest.mark.parametrize("container", [tuple, list], ids=["tuple", "list"])
def test_backward_hook_fires_through_a_nested_input(fw, container):
    """An observing hook fires once on a module that takes its tensor inside a container."""
    leaf, calls = fw.function(lambda items: items[0] * 3.0), []
    fw.on_backward(leaf, lambda *args: calls.append(1))

    fw.expect("input gradient", fw.backward(fw.parent(lambda child, x: child(container([x])), leaf), X).input, 3 * G)
    fw.expect("calls", len(calls), 1)


@requires(Hook.BACKWARD)
def test_backward_hook_leaves_an_output_that_needs_no_gradient(fw):
    """An integer output stays as it is beside a hooked one, and keeps its place among the gradients."""
    leaf, counts = fw.function(lambda x: (fw.tensor(ROWS), x * 3.0)), []
    fw.on_backward(leaf, lambda module, grad_input, grad_output: counts.append(len(grad_output)))
    spy, outputs = fw.spy()

    def use_second(child, x):
        rows, product = child(x)
        spy(rows)
        return product

    fw.expect("input gradient", fw.backward(fw.parent(use_second, leaf), X).input, 3 * G)
    fw.expect("integer output", outputs, [({"int32": ROWS},)])
    fw.expect("lengths", counts, [2])


@control
def scalar_tensors(fw):
    """A tensor with no dimensions is differentiated."""
    net = fw.chain(fw.function(lambda x: x.sum()), fw.function(lambda x: x * 3.0))
    fw.expect("input gradient", fw.backward(net, X, seed=1).input, [3, 3])


@requires(Capability.SCALAR_TENSORS)
@needs(scalar_tensors)
def test_tensor_hook_on_a_scalar(fw):
    """A hook on a value with no dimensions receives a gradient with none, and can replace it."""
    spy, calls = fw.spy()
    net = fw.chain(fw.function(lambda x: x.sum()), fw.tap(spy, hooks.plus_one), fw.function(lambda x: x * 3.0))

    fw.expect("input gradient", fw.backward(net, X, seed=1).input, [4, 4])
    fw.expect("calls", calls, [(3,)])
