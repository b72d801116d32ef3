"""The reference as a framework that the hook suite can drive.

As a pytest plugin, it runs each collected case on the reference, and writes the outcome and the traits to a file.
"""

import contextlib
import functools
import json
import os
import types
from pathlib import Path

import numpy as np

from hookmatrix_cell import Hook, controls
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.frameworks.base.adapter import Adapter, Gradients
from hookmatrix_cell.frameworks.base.lookup import MissingApi
from hookmatrix_cell.harness import Harness
from hookmatrix_cell.programs.reference import features
from hookmatrix_cell.programs.reference.modules import Module, register_global
from hookmatrix_cell.programs.reference.run import current, new_run
from hookmatrix_cell.programs.reference.tensors import Tensor, gradients

OUTPUT = "HOOKMATRIX_TEST_REFERENCE_OUTPUT"
MODULE_KINDS = {
    Hook.FORWARD_PRE: "forward_pre",
    Hook.FORWARD: "forward",
    Hook.BACKWARD_PRE: "backward_pre",
    Hook.BACKWARD: "backward",
    Hook.STEP_PRE: "step_pre",
    Hook.STEP_POST: "step_post",
}
GLOBAL_KINDS = {
    Hook.GLOBAL_FORWARD_PRE: "forward_pre",
    Hook.GLOBAL_FORWARD: "forward",
    Hook.GLOBAL_BACKWARD_PRE: "backward_pre",
    Hook.GLOBAL_BACKWARD: "backward",
}


def add_conveniences():
    """What cases write and generated programs do not, in terms of the reference's own operations."""
    Tensor.__radd__ = Tensor.__add__
    Tensor.__rmul__ = Tensor.__mul__
    Tensor.__neg__ = lambda self: self * -1.0
    Tensor.__sub__ = lambda self, other: self + other * -1.0
    Tensor.__truediv__ = lambda self, other: self * (1 / other)
    Tensor.__getitem__ = lambda self, index: self.view(lambda array: array[index])
    Tensor.__setitem__ = set_item
    Tensor.__iter__ = None
    Tensor.__imul__ = multiply_in_place
    Tensor.view = lambda self, how, view=Tensor.view: view(self, how if callable(how) else lambda a: a.reshape(how))
    Tensor.reshape = lambda self, *shape: self.view(lambda array: array.reshape(*shape))
    Tensor.requires_grad = property(lambda self: self.value is not None)
    Module.__deepcopy__ = deep_copy


def deep_copy(module, memo):
    """With the plain attributes by which cases know a module."""
    copies = {}
    features.copy_of(module, copies)
    for original, copy in copies.items():
        vars(copy).update(vars(original) | vars(copy))
    return copies[module]


def multiply_in_place(tensor, factor):
    tensor.change(tensor * factor)
    return tensor


def set_item(tensor, index, value):
    """An assignment into a tensor is an in-place change of a view of it."""
    part = tensor[index]
    part.change(part * 0.0 + value)


def keeps_a_record(hook):
    """Cases count calls in a closure or in an object. A hook that only computes is a plain function."""
    return not isinstance(hook, types.FunctionType) or hook.__closure__ is not None


class ReferenceAdapter(Adapter):
    package = types.SimpleNamespace(__name__="reference", __version__="1")
    spec = FRAMEWORKS["torch"]  # the suite is collected in its modes
    tensor_type = Tensor
    module_type = Module
    forward_method = "compute"
    global_hooks = types.SimpleNamespace()

    def select_device(self):
        pass

    def device_name(self):
        return None

    def device_of(self, tensor):
        return "cpu"

    def tensor(self, array):
        if array.dtype != np.float32:
            raise MissingApi(str(array.dtype))
        return Tensor(array)

    def variable(self, array):
        return Tensor.leaf(self.tensor(array).data)

    def numpy(self, tensor):
        return tensor.data.astype("float32")

    def assign(self, parameter, array):
        parameter.data = array.astype(float)

    def set_trainable(self, parameter, trainable):
        current().traits.add("freezing")
        parameter.is_frozen = not trainable

    def scale(self, weight):
        module = Module("Scale", lambda module, x: x * module.weight)
        module.weight = Tensor.leaf(self.tensor(weight).data, "on_weight")
        return module

    def linear(self, weight, bias):
        raise MissingApi("a bias")

    def relu(self, inplace):
        def in_place(x):
            x.change(x * Tensor(x.data > 0))
            return x

        return self.function(in_place if inplace else Tensor.relu)

    def sigmoid(self):
        raise MissingApi("sigmoid")

    def pair(self, first, second):
        module = Module("Pair", lambda module, x: module.second(module.first(x)))
        module.first, module.second = first, second
        return module

    def sequential(self, modules):
        def forward(module, x):
            return functools.reduce(lambda value, member: member(value), module.children.values(), x)

        container = Module("Sequential", forward)
        for index, member in enumerate(modules):
            member.traits.add("in_sequential")
            setattr(container, str(index), member)
        return container

    def function(self, body):
        return Module("Function", lambda module, *args, **kwargs: body(*args, **kwargs))

    binary = variadic = function

    def parent(self, body, child):
        module = Module("Parent", lambda module, x: body(module.child, x))
        module.child = child
        return module

    def recomputed(self, child, reentrant):
        return self.parent(functools.partial(features.call_recomputed, reentrant=reentrant), child)

    def custom_gradient(self, forward, backward):
        return self.function(lambda x: features.custom_gradient(x, forward, backward))

    def operator(self, name, hook):
        if name != "InsertGradientOf":
            raise MissingApi(name)
        return self.function(lambda x: features.hook_operator(x, hook)[0])

    def parameters(self, module):
        return module.weights()

    def set_training(self, module, training):
        current().traits.add("train" if training else "eval")

    def register(self, kind, target, hook, **options):
        if kind in GLOBAL_KINDS:
            handle = register_global(GLOBAL_KINDS[kind], hook, **options)
        elif kind in MODULE_KINDS:
            handle = target.hooks[MODULE_KINDS[kind]].add(hook, **options)
        elif kind is Hook.TENSOR:
            handle = target.register_hook(hook)
        elif kind is Hook.POST_ACCUMULATE:
            handle = target.register_accumulate_hook(hook)
        else:
            raise MissingApi(kind.value)
        if keeps_a_record(hook):
            handle.traits.add("records")
        return handle

    def compile(self, module, mode, example, folder):

        def run(*args, **kwargs):
            self.compiled_runs += 1
            return features.call_compiled(module, *args, **kwargs)

        return run

    def no_grad(self):
        current().traits.add("no_grad")
        return current().within(records_gradients=False)

    def backward(self, call, inputs, seed, weights, for_inputs):
        current().traits.add("by_backward")
        output = call(*inputs)
        gradients((output * seed).sum(), None)
        leaves = [leaf for leaf in (*inputs, *weights) if leaf.grad is not None]
        result = Gradients(output=output, inputs=[x.grad for x in inputs], weights=[w.grad for w in weights])
        for leaf in leaves:
            leaf.grad = None
        return result

    def pullback(self, call, x):
        current().traits.add("by_grad")
        output = call(x)
        return lambda seed: gradients((output * seed).sum(), [x])[0]

    def second_derivative(self, call, x):
        current().traits.add("by_second_order")
        (first,) = gradients(call(x).sum(), [x], create_graph=True)
        return gradients(first.sum(), [x])[0]

    def accumulate(self, call, x, seed):
        current().traits.add("by_backward")
        gradients((call(x) * seed).sum(), None)

    def sgd(self, weights, rate):
        return features.Optimizer(weights, rate)

    def train_step(self, optimizer, call, x, seed):
        self.accumulate(call, x, seed)
        optimizer.step()


def run_case(function, parameters, mode):
    """The case's outcome on the reference: `pass`, `wrong`, `ambiguous` or `beyond`, and the traits of its hooks."""
    fw = Harness(ReferenceAdapter("cpu"), mode)
    outcome = None
    with new_run(stops_if_ambiguous=False) as run:
        try:
            with fw.session():
                function(**parameters | {"fw": fw})
        except (Exception, MissingApi) as error:
            outcome = f"beyond: {error!r}"
        with contextlib.suppress(Exception):
            run.finish()
        run.last_checks.clear()
        traits = [sorted(each) for each in run.finish()]
    ambiguities = [each for each in run.ambiguities if each != "float32 would round"]
    ambiguities += ["frameworks may differ in a hook's calls" for hook in run.hooks if not hook.has_exact_calls]
    wrong = [check.label for check in fw.trial.checks if not check.right]
    if outcome is None and wrong:
        outcome = f"ambiguous: {ambiguities[0]}" if ambiguities else f"wrong: {wrong}"
    return {"outcome": outcome or "pass", "traits": traits}


def pytest_collection_finish(session):
    add_conveniences()
    results = {}
    for item in session.items:
        identity = getattr(item, "hookmatrix_identity", None)
        if identity and not item.get_closest_marker("only_on") and not item.get_closest_marker("on_two_ranks"):
            results[f"{identity.id}@{identity.mode}"] = run_case(item.obj, item.callspec.params, identity.mode)
    for name, feature in controls.BY_NAME.items():
        if not feature.on_ranks:
            results[f"{name}@eager"] = run_case(feature.control, {}, "eager")
    Path(os.environ[OUTPUT]).write_text(json.dumps(results))
