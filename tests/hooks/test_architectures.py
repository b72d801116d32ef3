"""Hooks on every module of four real architectures. The folder `architectures` holds the models and the hooks."""

import collections
import dataclasses
import functools
import itertools

import numpy as np
import pytest
from architectures import kinds
from architectures.building import Builder, Variant, is_trainable, parts_of
from architectures.comparison import Comparison, run
from architectures.networks import MixtureOfExperts, Recurrent, RecurrentCell, ResNet, Transformer

from hookmatrix_cell import Hook, controls, hooks
from hookmatrix_cell.features import Feature
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.inputs import X
from hookmatrix_cell.marks import in_every_mode, in_quick_modes, needs, needs_no_hook, not_in, not_on, only_on, requires
from hookmatrix_cell.protocol.capabilities import Capability

pytestmark = only_on(*FRAMEWORKS)

# Each phase meets each architecture, container, sort of layers and precision.
VARIANTS = [
    Variant("resnet_training", ResNet, "training", "attributes", "plain", "usual"),
    Variant("resnet_eval", ResNet, "eval", "sequential", "subclassed", "narrow"),
    Variant("resnet_no_grad", ResNet, "no_grad", "list", "replaced", "usual"),
    Variant("transformer_training", Transformer, "training", "sequential", "replaced", "narrow"),
    Variant("transformer_eval", Transformer, "eval", "list", "plain", "wide"),
    Variant("transformer_no_grad", Transformer, "no_grad", "dict", "subclassed", "usual"),
    Variant("recurrent_training", Recurrent, "training", "list", "subclassed", "usual"),
    Variant("recurrent_eval", RecurrentCell, "eval", "dict", "replaced", "usual"),
    Variant("recurrent_no_grad", Recurrent, "no_grad", "attributes", "plain", "narrow"),
    Variant("experts_training", MixtureOfExperts, "training", "dict", "subclassed", "wide"),
    Variant("experts_eval", MixtureOfExperts, "eval", "attributes", "replaced", "usual"),
    Variant("experts_no_grad", MixtureOfExperts, "no_grad", "sequential", "plain", "wide"),
]
BY_NAME = {variant.name: variant for variant in VARIANTS}

# The kinds of hook that share a network. Kinds that some mode is known to mistreat have a group of their own.
GROUPS = {
    "forward": ([kinds.FORWARD_PRE, kinds.FORWARD], []),
    "one_function": ([kinds.SHARED_PRE, kinds.SHARED_FORWARD], []),
    "keywords": (
        [kinds.KEYWORDS_PRE, kinds.KEYWORDS_FORWARD],
        [requires(Capability.HOOK_OPTIONS), needs(controls.with_kwargs_option)],
    ),
    "prepended": (
        [kinds.PREPENDED_PRE, kinds.PREPENDED_FORWARD],
        [requires(Capability.HOOK_OPTIONS), needs(controls.prepend_option, controls.always_call_option)],
    ),
    "global_forward": ([kinds.GLOBAL_PRE, kinds.GLOBAL_FORWARD], [requires(Hook.GLOBAL_FORWARD)]),
    # In Jittor, one of these two kinds displaces the other. In Dynamo, either breaks the graph for both.
    "backward": ([kinds.BACKWARD_PRE, kinds.BACKWARD], [requires(Hook.BACKWARD), not_on("jittor")]),
    "backward_pre_alone": ([kinds.BACKWARD_PRE], [requires(Hook.BACKWARD_PRE)]),
    "backward_alone": ([kinds.BACKWARD], [requires(Hook.BACKWARD)]),
    "global_backward": ([kinds.GLOBAL_BACKWARD_PRE, kinds.GLOBAL_BACKWARD], [requires(Hook.GLOBAL_BACKWARD)]),
    "output_tensor": ([kinds.OUTPUT_TENSOR], []),
    "weights": ([kinds.WEIGHT], [requires(Capability.LEAF_HOOKS)]),
}

WITHOUT_AN_LSTM = [variant.name for variant in VARIANTS if variant.network is not Recurrent]
# Eager mode runs the groups "forward" and "backward" on every variant, and each other group on at least these.
MAIN_VARIANTS = ["resnet_eval", "transformer_training", "transformer_no_grad", "recurrent_training", "experts_eval"]
# MindSpore takes ten times as long for an operation on the CPU, so it runs only these.
IN_MINDSPORE = {
    "forward": [
        *("resnet_training", "resnet_eval", "resnet_no_grad", "transformer_no_grad"),
        *("recurrent_eval", "recurrent_no_grad", "experts_no_grad"),
    ],
    "one_function": ["resnet_eval"],
    "keywords": ["transformer_no_grad"],
    "prepended": ["resnet_eval"],
    "backward": ["resnet_training", "resnet_eval"],
    "output_tensor": ["resnet_eval"],
    "weights": ["resnet_eval"],
}
# A compilation takes seconds, so the other modes run only these. A mode that is like another runs what that one does.
COMPILED = {
    "aot_eager": {
        "forward": WITHOUT_AN_LSTM,
        "keywords": ["transformer_no_grad"],
        "prepended": ["resnet_eval"],
        "global_forward": ["experts_eval"],
        "backward_pre_alone": ["resnet_eval", "recurrent_eval", "experts_eval"],
        "backward_alone": ["resnet_training", "transformer_eval", "recurrent_eval"],
        "output_tensor": ["resnet_eval", "transformer_training"],
        "weights": ["resnet_training", "transformer_eval", "experts_training"],
    },
    "inductor": {"forward": ["resnet_no_grad", "transformer_no_grad"]},
    "fullgraph": {"forward": ["experts_eval"]},
    "compiled_autograd": {"backward": ["resnet_eval"]},
    "export": {"forward": ["resnet_eval", "transformer_no_grad"]},
    "script": {"one_function": ["resnet_training", "transformer_eval"]},
    "trace": {"forward": ["resnet_no_grad", "transformer_training", "recurrent_training", "experts_eval"]},
    "sot": {
        "forward": ["resnet_eval", "recurrent_training", "experts_no_grad"],
        "keywords": ["transformer_no_grad"],
        "output_tensor": ["transformer_training"],
    },
    "ast": {
        "forward": [
            *("resnet_training", "resnet_eval", "transformer_training", "transformer_no_grad"),
            *("recurrent_eval", "recurrent_no_grad"),
        ],
        "backward": ["resnet_training"],
    },
    "bytecode": {},  # it drops every hook on a module
    "graph": {"forward": ["experts_no_grad"]},
    "saved": {"one_function": ["resnet_eval", "experts_eval"]},
    "fused": {"forward": ["transformer_no_grad"]},
    "mindir": {"forward": ["resnet_no_grad"]},
}


def without_hooks(variant):
    def check(fw):
        build = Builder(fw, variant)
        net = build.network()
        rows, _ = run(build, net, net, differentiate=variant.has_gradients)
        fw.expect("finite", bool(np.isfinite(rows).all()), True)
        fw.expect("each sample has results", bool(rows.any(axis=1).all()), True)

    summary = f"The network {variant.name} gives finite results for each sample."
    return Feature(name=f"{variant.name}_network", summary=summary, control=check)


CONTROLS = {variant.name: without_hooks(variant) for variant in VARIANTS}


def parameter(variant, group, *more_marks):
    group_kinds, marks = GROUPS[group]
    marks = [*marks, *more_marks, needs(CONTROLS[variant.name])]
    return pytest.param(variant, group_kinds, id=f"{variant.name}-{group}", marks=marks)


def variants_with_groups():
    for variant, (group, (group_kinds, _)) in itertools.product(VARIANTS, GROUPS.items()):
        if not (variant.has_gradients or group_kinds[0].is_forward):
            continue
        modes = {mode for mode, chosen in COMPILED.items() if variant.name in chosen.get(group, ())}
        if not (modes or group in ("forward", "backward") or variant.name in MAIN_VARIANTS):
            continue
        marks = [not_in(*(COMPILED.keys() - modes))]
        if variant.name not in IN_MINDSPORE.get(group, ()):
            marks.append(not_on("mindspore"))
        if group == "backward_alone" and variant.phase == "eval":
            # In eval, Jittor can crash if a backward hook reads a gradient on a module that also takes tokens.
            marks.append(not_on("jittor"))
        yield parameter(variant, group, *marks)


def on_variants(*names):
    parameters = [pytest.param(BY_NAME[name], id=name, marks=needs(CONTROLS[name])) for name in names]
    return pytest.mark.parametrize("variant", parameters)


@in_every_mode
@pytest.mark.parametrize(("variant", "group"), list(variants_with_groups()))
def test_hooks_apply_on_every_module(fw, variant, group):
    """Hooks of every form, on every module of a real architecture, each apply once for each call and in order."""
    Comparison(fw, variant, group).expect_hooks_to_apply()


@needs_no_hook
@pytest.mark.parametrize(
    ("variant", "group"),
    [
        parameter(BY_NAME["resnet_eval"], "forward"),
        parameter(BY_NAME["resnet_eval"], "backward", not_on("mindspore")),
        parameter(BY_NAME["transformer_no_grad"], "forward"),
    ],
)
def test_removed_hooks_are_gone_from_every_module(fw, variant, group):
    """Once the hooks on every module of a real architecture are removed, it computes as if it had never had any."""
    Comparison(fw, variant, group).expect_removed_hooks_to_be_gone()


def count_calls(fw, kind, targets):
    """Hook each target. The counter says how often the hook of each name has fired."""
    counter = collections.Counter()
    for name, target in targets.items():
        fw.register(kind, target, lambda *args, name=name: counter.update([name]))
    return counter


@on_variants("resnet_eval", "transformer_no_grad", "recurrent_no_grad")
@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, id=kind.trait, marks=requires(kind))
        for kind in (Hook.STATE_DICT_PRE, Hook.STATE_DICT_POST, Hook.LOAD_PRE, Hook.LOAD_POST)
    ],
)
def test_state_hook_fires_on_every_module(fw, kind, variant):
    """When the state of a real architecture is taken and loaded, a state hook on each module fires once."""
    build = Builder(fw, variant)
    net = build.network()
    modules = build.modules(net)
    counter = count_calls(fw, kind, modules)

    fw.load_state_dict(build.network(), fw.state_dict(net))
    fw.load_state_dict(net, fw.state_dict(build.network()))
    fw.expect("modules whose hook did not fire once", [name for name in modules if counter[name] != 1], [])


@requires(Hook.POST_ACCUMULATE)
@on_variants("resnet_eval", "transformer_training", "recurrent_training", "experts_eval")
def test_post_accumulate_hook_fires_on_every_weight(fw, variant):
    """In each backward pass through a real architecture, the hook of each weight fires once, also of a tied one."""
    build = Builder(fw, variant)
    net = build.network()
    weights = build.weights(net)
    counter = count_calls(fw, Hook.POST_ACCUMULATE, weights)

    for _ in range(2):
        run(build, net, net, differentiate=True)
    fw.expect("weights whose hook did not fire twice", [name for name in weights if counter[name] != 2], [])


@in_quick_modes
@not_on("jittor")  # it would compile kernels for each dtype
def test_hooks_apply_to_tensors_of_every_dtype(fw):
    """Hooks apply where a model keeps its values in a narrow or an integer dtype, as a quantised one does."""
    cast = parts_of(fw).cast

    def round_trip(dtype):
        def doubled(module, args, output):
            return cast(cast(output, "float32") * 2.0, dtype)

        def plus_one(module, args):
            return (cast(cast(args[0], "float32") + 1.0, dtype),)

        def pack(x):
            return cast(x, dtype)

        def unpack(x):
            return cast(x, "float32")

        packing, unpacking = fw.function(pack), fw.function(unpack)
        fw.on_forward(packing, doubled)
        fw.on_forward_pre(unpacking, plus_one)
        return fw.chain(packing, unpacking)

    net = fw.chain(*(round_trip(dtype) for dtype in ("int8", "bfloat16", "float16", "int32", "int64")))
    x = np.array([1, -3], "float32")
    fw.expect("output", fw.forward(net, x), 32 * x + 31)


def state_doubled(module, args, output):
    result, state = output
    if isinstance(state, tuple):
        return result, (state[0] * 2.0, state[1] * 2.0)
    return result, state * 2.0


def apply_to(layer, x):
    return layer(x)


def model_with(fw, layer):
    net = fw.parent(apply_to, getattr(fw.adapter.package.nn, layer)(2, 2))
    parts_of(fw).convert(net, "float32", fw.device)
    for weight in filter(is_trainable, fw.adapter.parameters(net)):
        fw.assign(weight, np.full(weight.shape, 0.5, "float32"))
    return net


def recurrent_layer(name, layer, shape, *marks):
    def check(fw):
        result, _ = model_with(fw, layer)(fw.tensor(np.resize(X, shape)))
        fw.expect("finite", bool(np.isfinite(fw.adapter.numpy(result)).all()), True)

    control = Feature(name=f"{name}_with_state", summary=f"{layer} gives a finite result and a state.", control=check)
    return pytest.param(layer, shape, id=name, marks=[*marks, needs(control)])


@in_every_mode
@not_in("inductor", "fullgraph", "compiled_autograd", "strict_export", "script", "saved", "bytecode", "graph", "mindir")
@not_on("jittor")
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        recurrent_layer("lstm_cell", "LSTMCell", (2, 2), not_on("mindspore"), not_in("ast")),
        recurrent_layer("lstm", "LSTM", (2, 2, 2), not_in("aot_eager", "sot")),
        recurrent_layer("gru", "GRU", (2, 2, 2), only_on("torch"), not_in("aot_eager")),
    ],
)
def test_forward_hook_replaces_the_state_of_a_recurrent_layer(fw, layer, shape):
    """A forward hook can replace the state that a recurrent layer returns beside its result."""

    def add_hooks(net):
        fw.on_forward(net.child, state_doubled)

    fw.expect_same_as_eager(lambda: model_with(fw, layer), add_hooks, np.resize(X, shape), gradients=False)


def two_results(x, other):
    return x * 2.0, other * 3.0


def second_result_from_both_inputs(module, args, output):
    return output[0], output[1] + args[0] - args[1]


def sum_of_two_results(child, x):
    first, second = child(x, x * 5.0)
    return first + second


@in_quick_modes
def test_forward_hook_makes_the_second_output_from_two_inputs(fw):
    """A forward hook receives two inputs in their order, and can replace the second of two outputs."""
    leaf = fw.binary(two_results)
    fw.on_forward(leaf, second_result_from_both_inputs)

    fw.expect("output", fw.forward(fw.parent(sum_of_two_results, leaf), X), (2 + 15 + 1 - 5) * X)


def apply_twice(layer, x):
    return layer(layer(x))


@in_quick_modes
@not_on("mindspore")  # its graphs repeat the hooks of any cell that is called twice, as another case shows
def test_forward_hook_applies_at_each_call_of_a_linear_layer(fw):
    """A forward hook on the framework's own linear layer applies at both of its calls."""
    layer = fw.linear(3 * np.eye(2, dtype="float32"), [0, 0])
    fw.on_forward(layer, hooks.output_plus_one)

    x = X.reshape(1, 2)
    fw.expect("output", fw.forward(fw.parent(apply_twice, layer), x), 9 * x + 4)


# MindSpore's graphs mistreat the hooks below, so its compiled architectures do without them.


@in_every_mode
@not_in("bytecode")
@only_on("mindspore")
@pytest.mark.parametrize("container", ["list", "dict"])
def test_hook_applies_on_a_member_of_a_container(fw, container):
    """A hook applies on a module that its parent takes out of the framework's list or dict of modules."""
    members = [fw.scale(2), fw.scale(3), fw.scale(5)]
    net = Builder(fw, dataclasses.replace(BY_NAME["resnet_training"], container=container)).row(*members)
    fw.on_forward(members[1], hooks.output_plus_one)

    fw.expect("output", fw.forward(net, X), 5 * (6 * X + 1))


def input_times(factor, module, args):
    return (args[0] * factor,)


@in_quick_modes
@only_on("mindspore")
def test_partial_is_a_pre_hook_of_a_linear_layer(fw):
    """A partial applies as a pre-hook of the framework's own linear layer."""
    layer = fw.linear(3 * np.eye(2, dtype="float32"), [0, 0])
    fw.on_forward_pre(layer, functools.partial(input_times, 2.0))

    x = X.reshape(1, 2)
    fw.expect("output", fw.forward(fw.around(layer), x), 60 * x)
