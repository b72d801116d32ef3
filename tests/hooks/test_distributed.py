"""Hooks on two ranks: data parallelism, sharding, tensor parallelism and pipelines."""

import numpy as np
import pytest

from hookmatrix_cell import Capability, Hook, hooks
from hookmatrix_cell.crossing import Settings, check_change, check_observer, reference
from hookmatrix_cell.crossing.checks import attach_change
from hookmatrix_cell.crossing.kinds import KINDS, WEIGHT_KINDS
from hookmatrix_cell.crossing.reference import INPUT_GRADIENT, OUTPUT, PLUS_ONE, WEIGHT_GRADIENTS
from hookmatrix_cell.features import control_on_ranks
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import at_module_sites, needs, needs_no_hook, on_two_ranks, only_on, requires

SETTINGS = Settings()
TORCH = only_on("torch")
TORCH_AND_PADDLE = only_on("torch", "paddle")
DATA_PARALLEL = {"on_ranks": True, "averaged": True}


def own_input(fw):
    return [X, Y][fw.rank]


def replicated(fw, net, **options):
    package = fw.adapter.package
    if package.__name__ == "paddle":
        return package.DataParallel(net, **options)
    return package.nn.parallel.DistributedDataParallel(net, **options)


def mesh(fw):
    from torch.distributed.device_mesh import init_device_mesh

    return init_device_mesh(fw.adapter.device, (2,))


def sharded(fw, *modules, **options):
    """Shard each of these modules, inner ones first, and return the last."""
    from torch.distributed.fsdp import fully_shard

    for module in modules:
        fully_shard(module, mesh=mesh(fw), **options)
    return modules[-1]


def run_sharded(fw, net):
    x = fw.variable(own_input(fw))
    output = net(x)
    (output * fw.tensor(G)).sum().backward()
    weights = [weight.grad.full_tensor() for weight in net.parameters()]
    return {OUTPUT: output, INPUT_GRADIENT: x.grad, WEIGHT_GRADIENTS: weights}


@SETTINGS.add(TORCH_AND_PADDLE, **DATA_PARALLEL)
def data_parallel(fw, hooked):
    """Two replicas average their gradients."""
    return fw.backward(replicated(fw, fw.around(hooked(fw.scale(3)))), own_input(fw))


@SETTINGS.add(TORCH_AND_PADDLE, **DATA_PARALLEL)
def data_parallel_that_finds_unused_weights(fw, hooked):
    """Two replicas, which were made before the module is hooked, search their graphs for unused weights."""
    net, leaf = fw.model()
    replica = replicated(fw, net, find_unused_parameters=True)
    hooked(leaf)
    return fw.backward(replica, own_input(fw))


@SETTINGS.add(TORCH, **DATA_PARALLEL)
def data_parallel_with_a_static_graph(fw, hooked):
    """Two replicas assume a static graph, and keep their gradients as views of their buckets."""
    net = fw.around(hooked(fw.scale(3)))
    return fw.backward(replicated(fw, net, static_graph=True, gradient_as_bucket_view=True), own_input(fw))


@SETTINGS.add(TORCH, **DATA_PARALLEL)
def data_parallel_with_a_communication_hook(fw, hooked):
    """Two replicas average their gradients in torch's own communication hook."""
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

    replica = replicated(fw, fw.around(hooked(fw.scale(3))))
    replica.register_comm_hook(None, allreduce_hook)
    return fw.backward(replica, own_input(fw))


@SETTINGS.add(only_on("mindspore"), **DATA_PARALLEL)
def data_parallel_with_a_reducer(fw, hooked):
    """Two replicas average their gradients with MindSpore's `DistributedGradReducer`."""
    mindspore, net = fw.adapter.package, fw.around(hooked(fw.scale(3)))
    reducer = mindspore.nn.DistributedGradReducer(net.trainable_params(), mean=True, degree=2)
    result = fw.backward(net, own_input(fw))
    return {OUTPUT: result.output, INPUT_GRADIENT: result.input, WEIGHT_GRADIENTS: reducer(tuple(result.weights))}


@SETTINGS.add(TORCH, without=WEIGHT_KINDS, **DATA_PARALLEL)
def sharded_afterwards(fw, hooked):
    """A module is sharded by itself, inside a sharded model."""
    leaf = hooked(fw.scale(3))
    return run_sharded(fw, sharded(fw, leaf, fw.around(leaf)))


@SETTINGS.add(TORCH, without=WEIGHT_KINDS, **DATA_PARALLEL)
def sharded_beforehand(fw, hooked):
    """A module that was sharded by itself, inside a sharded model, is differentiated."""
    net, leaf = fw.model()
    sharded(fw, leaf, net)
    hooked(leaf)
    return run_sharded(fw, net)


@SETTINGS.add(TORCH, without=WEIGHT_KINDS, forward_calls=2, **DATA_PARALLEL)
def sharded_and_recomputed(fw, hooked):
    """A module is recomputed inside a sharded model."""
    part = fw.recomputed(fw.around(hooked(fw.scale(3))), reentrant=False)
    return run_sharded(fw, sharded(fw, part))


@SETTINGS.with_changing_hooks()
def test_hook_applies_on_two_ranks(fw, setting, kind):
    """Each kind of hook changes the right value, once, on each of two ranks."""
    check_change(fw, setting, kind)


@SETTINGS.with_every_hook()
def test_observer_on_two_ranks(fw, setting, kind):
    """Each kind of hook receives the right arguments on each of two ranks, changes nothing and causes no warning."""
    check_observer(fw, setting, kind)


# Data parallelism


def mean_weight_gradient(scale=1):
    return scale * G * (X + Y) / 2


@control_on_ranks
def accumulation_without_sync(fw):
    """Gradients of a pass under `no_sync` are averaged together with those of the next pass."""
    leaf = fw.scale(3)
    two_passes(fw, replicated(fw, leaf))
    fw.expect("stored gradient", fw.stored_gradient(leaf.weight), mean_weight_gradient(2))


def two_passes(fw, replica):
    with replica.no_sync():
        fw.accumulate(replica, own_input(fw))
    fw.accumulate(replica, own_input(fw))


@TORCH_AND_PADDLE
@on_two_ranks
@needs(accumulation_without_sync)
def test_weight_hooks_fire_in_passes_with_and_without_sync(fw):
    """A weight's hook sees each pass's local gradient, and its results are what is averaged."""
    leaf = fw.scale(3)
    spy, calls = fw.spy()
    fw.on_grad(leaf.weight, lambda grad: spy(grad) or grad + 1.0)

    two_passes(fw, replicated(fw, leaf))
    fw.expect("stored gradient", fw.stored_gradient(leaf.weight), mean_weight_gradient(2) + 2)
    fw.expect("calls", calls, [(G * own_input(fw),)] * 2)


@requires(Capability.RANKS)
@on_two_ranks
def test_hook_may_sum_a_gradient_over_the_ranks(fw):
    """A weight's hook can take part in a collective operation, whose result becomes the gradient."""
    net, leaf = fw.model()
    fw.on_grad(leaf.weight, lambda grad: fw.adapter.sum_over_ranks(grad * 1.0))

    fw.expect("weight gradient", fw.backward(net, own_input(fw)).weights[1], 10 * G * (X + Y))


def summing_hook(fw, spy):
    """A communication hook that sums where torch would average."""

    def hook(state, bucket):
        spy(state, bucket.buffer())
        work = fw.adapter.package.distributed.all_reduce(bucket.buffer(), async_op=True)
        return work.get_future().then(lambda done: done.value()[0])

    return hook


@TORCH
@on_two_ranks
@needs(accumulation_without_sync)
def test_communication_hook_replaces_the_averaging(fw):
    """It gets its state and the hooked local gradients, not under `no_sync`, and its result counts."""
    leaf = fw.scale(3)
    spy, calls = fw.spy()
    fw.on_grad(leaf.weight, hooks.plus_one)
    replica = replicated(fw, leaf)
    replica.register_comm_hook("state", summing_hook(fw, spy))

    two_passes(fw, replica)
    fw.expect("stored gradient", leaf.weight.grad, 2 * G * (X + Y) + 4)
    fw.expect("calls", calls, [("state", 2 * (G * own_input(fw) + 1))])


@TORCH
@on_two_ranks
@needs_no_hook
@needs(accumulation_without_sync)
def test_exception_in_a_communication_hook_reaches_the_caller(fw):
    """The backward pass fails with the hook's message."""
    replica = replicated(fw, fw.scale(3))
    replica.register_comm_hook(None, lambda state, bucket: hooks.fail())

    fw.expect_error("error", lambda: fw.accumulate(replica, X), saying="planted in a hook")


@TORCH_AND_PADDLE
@on_two_ranks
@needs(accumulation_without_sync)
def test_step_in_a_post_accumulate_hook_keeps_replicas_equal(fw):
    """A weight that takes its step as soon as its gradient is stored ends up the same on both ranks."""
    leaf, stepped = fw.scale(3), []

    def step(*args):
        stepped.append(fw.numpy(leaf.weight) - fw.numpy(fw.stored_gradient(leaf.weight)))

    fw.register(Hook.POST_ACCUMULATE, leaf.weight, step)

    fw.accumulate(replicated(fw, leaf), own_input(fw))
    fw.expect("weight after the step", stepped, [3 - mean_weight_gradient()])


@TORCH_AND_PADDLE
@on_two_ranks
@needs(accumulation_without_sync)
@at_module_sites
@pytest.mark.parametrize("place", ["wrapper", "wrapped"])
def test_hook_applies_on_a_replica_and_on_what_it_wraps(fw, site, place):
    """A hook applies once, whether it is on the wrapper or on the model that the wrapper calls."""
    net, _ = fw.model()
    replica = replicated(fw, net)
    site.register(fw, replica if place == "wrapper" else net, site.doubled)

    fw.expect("input gradient", fw.backward(replica, X).input, 60 * G)


@TORCH
@on_two_ranks
@needs(accumulation_without_sync)
def test_step_hooks_fire_once_on_a_sharded_optimiser(fw):
    """The hooks of a ZeRO optimiser surround its whole step, after which both ranks hold the new weights."""
    from torch.distributed.optim import ZeroRedundancyOptimizer

    net = fw.chain(fw.scale(1), fw.scale(1))
    optimizer = ZeroRedundancyOptimizer(net.parameters(), fw.adapter.package.optim.SGD, lr=1.0)
    spy, calls = fw.spy()
    for kind in (Hook.STEP_PRE, Hook.STEP_POST):
        fw.register(kind, optimizer, lambda *args: spy(*net.parameters()))

    fw.train_step(optimizer, replicated(fw, net), own_input(fw))
    fw.expect("calls", calls, [[[1, 1]] * 2, [1 - mean_weight_gradient()] * 2])


# Sharding


@control_on_ranks
def sharding(fw):
    """A sharded module gives the mean of both ranks' gradients."""
    fw.expect("weight gradients", run_sharded(fw, sharded(fw, fw.scale(3)))[WEIGHT_GRADIENTS], [mean_weight_gradient()])


@TORCH
@on_two_ranks
@needs(sharding)
def test_post_accumulate_hook_on_a_sharded_weight(fw):
    """It fires once, when the rank's share of the averaged gradient is stored."""
    leaf = sharded(fw, fw.scale(3))
    spy, calls = fw.spy()
    fw.register(Hook.POST_ACCUMULATE, leaf.weight, lambda weight: spy(weight.grad.to_local()))

    run_sharded(fw, leaf)
    fw.expect("calls", calls, [(mean_weight_gradient()[[fw.rank]],)])


@TORCH
@on_two_ranks
@needs(sharding)
@pytest.mark.parametrize("when", ["before", "after"])
def test_hook_on_a_sharded_weight_applies(fw, when):
    """A hook on a weight changes its gradient, whether it was registered before or after sharding."""
    leaf = fw.scale(3)
    if when == "before":
        fw.on_grad(leaf.weight, hooks.doubled)
    sharded(fw, leaf)
    if when == "after":
        fw.on_grad(leaf.weight, hooks.doubled)

    fw.expect("weight gradients", run_sharded(fw, leaf)[WEIGHT_GRADIENTS], [mean_weight_gradient(2)])


@TORCH
@on_two_ranks
@needs(sharding)
def test_hooks_see_a_sharded_modules_whole_weight(fw):
    """A pre-hook runs after the weight is gathered, and a prepended forward hook before it is freed again."""
    net, leaf = fw.model()
    sharded(fw, leaf, net)
    spy, calls = fw.spy()
    fw.on_forward_pre(leaf, lambda module, args: spy(module.weight))
    fw.on_forward(leaf, lambda module, args, output: spy(module.weight), prepend=True)

    run_sharded(fw, net)
    fw.expect("calls", calls, [([3, 3],)] * 2)


@TORCH
@on_two_ranks
@needs_no_hook
@needs(sharding)
def test_all_reduce_hook_of_a_sharded_module(fw):
    """It receives the rank's share of the reduced gradient once, and its change in place is stored."""
    leaf = sharded(fw, fw.scale(3))
    leaf.set_all_reduce_hook(lambda share: share.mul_(2.0))

    fw.expect("weight gradients", run_sharded(fw, leaf)[WEIGHT_GRADIENTS], [mean_weight_gradient(2)])


def as_view(x):
    return x.view(2, 1).view(2)


def changed_in_place(x):
    return x.add_(1.0)


@TORCH
@on_two_ranks
@needs_no_hook
@needs(sharding)
@pytest.mark.parametrize("last_step", [lambda x: x * 1.0, as_view], ids=["plain", "view"])
def test_shardings_own_hooks_survive_a_change_in_place(fw, last_step):
    """The hook by which a sharded module gathers its weight again fires though its output is changed in place."""
    inner = fw.chain(fw.linear(3 * np.eye(2, dtype="float32"), [0, 0]), fw.function(last_step))
    net = fw.chain(fw.scale(2), inner, fw.function(changed_in_place), fw.scale(5))

    fw.expect("input gradient", run_sharded(fw, sharded(fw, inner, net))[INPUT_GRADIENT], 30 * G)


@TORCH
@on_two_ranks
@needs_no_hook
@needs(sharding)
@pytest.mark.parametrize("grouped", [False, True], ids=["alone", "in_a_group"])
def test_shardings_own_hooks_fire_for_a_module_called_twice(fw, grouped):
    """A sharded module has its weight at each of two calls, also when it is sharded together with another."""
    first, second = fw.scale(2), fw.scale(3)
    net = fw.chain(first, second, second, fw.scale(5))
    inner = [[first, second]] if grouped else [first, second]

    fw.expect("input gradient", run_sharded(fw, sharded(fw, *inner, net))[INPUT_GRADIENT], 90 * G)


@TORCH
@on_two_ranks
@needs(sharding)
def test_state_hooks_fire_once_on_a_sharded_module(fw):
    """Each of the four state hooks fires once beside those that sharding installs."""
    net, leaf = fw.model()
    kinds, order = [Hook.STATE_DICT_PRE, Hook.STATE_DICT_POST, Hook.LOAD_PRE, Hook.LOAD_POST], []
    for kind in kinds:
        fw.register(kind, leaf, lambda *args, kind=kind: order.append(kind.name))
    sharded(fw, leaf, net)

    net.load_state_dict(net.state_dict())
    fw.expect("order", order, [kind.name for kind in kinds])


# Tensor parallelism

W1, W2 = np.array([[2, 1], [-1, 3]], "float32"), np.array([[1, -2], [4, 1]], "float32")
BATCH = np.stack([X, Y])
SEEDS = np.stack([G, G])


def parallelized(fw, net):
    """The first layer is split by its outputs, and the second by its inputs."""
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    return parallelize_module(net, mesh(fw), {"first": ColwiseParallel(), "second": RowwiseParallel()})


def two_layers(fw):
    return fw.chain(fw.linear(W1, [0, 0]), fw.linear(W2, [0, 0]))


def run_parallel(fw, net):
    result = fw.backward(net, BATCH)
    return [result.output * 1.0, result.input]


@control_on_ranks
def tensor_parallelism(fw):
    """Two linear layers that are split over the ranks give the right output and gradient."""
    fw.expect("results", run_parallel(fw, parallelized(fw, two_layers(fw))), [BATCH @ W1 @ W2, SEEDS @ W2.T @ W1.T])


@TORCH
@on_two_ranks
@needs(tensor_parallelism)
@at_module_sites
@pytest.mark.parametrize("layer", ["first", "second"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_hook_applies_on_a_split_layer(fw, site, layer, when):
    """A doubling hook applies once on a layer that is split, whether it was registered before or after that."""
    net = two_layers(fw)
    if when == "before":
        site.register(fw, getattr(net, layer), site.doubled)
    parallelized(fw, net)
    if when == "after":
        site.register(fw, getattr(net, layer), site.doubled)

    of_output = 2 if site.name.startswith("forward") else 1
    fw.expect("results", run_parallel(fw, net), [of_output * BATCH @ W1 @ W2, 2 * SEEDS @ W2.T @ W1.T])


@TORCH
@on_two_ranks
@needs(tensor_parallelism)
@pytest.mark.parametrize("when", ["before", "after"])
def test_hook_on_a_split_weight_applies(fw, when):
    """A hook on a weight changes its gradient, whether it was registered before or after the layer was split."""
    net = two_layers(fw)
    if when == "before":
        fw.on_grad(net.first.weight, hooks.doubled)
    parallelized(fw, net)
    if when == "after":
        fw.on_grad(net.first.weight, hooks.doubled)

    fw.expect("weight gradient", fw.backward(net, BATCH).weights[0].full_tensor(), 2 * W2 @ SEEDS.T @ BATCH)


# Pipelines


def through_a_pipeline(fw, stages, steps=1):
    """Run a batch of two rows through two stages, a row at a time. Each rank has one stage."""
    import torch
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

    # With example values given, no extra call is made to infer the shapes.
    row = fw.variable(X[None])
    stage = PipelineStage(stages[fw.rank], fw.rank, 2, torch.device(fw.adapter.device), row, row)
    schedule = ScheduleGPipe(stage, 2, loss_fn=lambda output, seed: (output * seed).sum(), scale_grads=False)
    for _ in range(steps):
        stages[fw.rank].zero_grad()
        if fw.rank == 0:
            schedule.step(fw.tensor(np.stack([X, X])))
        else:
            schedule.step(target=fw.tensor(np.stack([G, G])))
        yield [weight.grad * 0.5 for weight in stages[fw.rank].parameters()]


def pipeline_gradients(fw, on_leaf=()):
    weights = reference.results(on_leaf)[WEIGHT_GRADIENTS]
    return weights[1:] if fw.rank else weights[:1]


def two_stages(fw, leaf):
    return [fw.scale(2), fw.chain(leaf, fw.scale(5))]


@control_on_ranks
def pipelines(fw):
    """Two stages give the right gradients in each of three steps."""
    steps = list(through_a_pipeline(fw, two_stages(fw, fw.scale(3)), steps=3))
    fw.expect("weight gradients", steps, [pipeline_gradients(fw)] * 3)


@TORCH
@on_two_ranks
@needs(pipelines)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.result], ids=lambda kind: kind.name)
def test_hook_applies_in_each_step_of_a_pipeline(fw, kind):
    """Each kind of hook on a stage's first module applies once to each row, in step after step."""
    stages = two_stages(fw, attach_change(fw, kind, fw.scale(3)))

    steps = list(through_a_pipeline(fw, stages, steps=3))
    fw.expect("weight gradients", steps, [pipeline_gradients(fw, [(kind.point, PLUS_ONE)])] * 3)
