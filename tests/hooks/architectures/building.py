"""A variant of an architecture, built from one framework's own layers."""

import dataclasses
import functools
import importlib
import types

import numpy as np

from architectures import networks
from architectures.networks import WIDTH

BATCH = 40
"""At least one sample for each hooked place. See places.py."""
PHASES = ("training", "eval", "no_grad")
CONTAINERS = {"attributes": networks.InAttributes, "list": networks.InList, "dict": networks.InDict}


@dataclasses.dataclass(frozen=True)
class Variant:
    name: str
    network: type
    phase: str
    """One of PHASES. The last is eval without gradients."""
    container: str
    """One of CONTAINERS, or "sequential"."""
    layers: str
    """Whether the framework's layers are "plain", "subclassed", or have their forward method "replaced"."""
    precision: str
    """One of "usual", "narrow" and "wide". A framework's DTYPES say what the last two are."""

    @property
    def has_gradients(self):
        return self.phase != "no_grad"


class Builder:
    def __init__(self, fw, variant):
        self.fw = fw
        self.variant = variant
        self.parts = parts_of(fw)
        self.dtype = self.parts.DTYPES.get(variant.precision, "float32")
        self._frozen = []

    def network(self):
        """A new network, with the same weights each time."""
        self._frozen = []
        net = self.module(self.variant.network)
        self.parts.convert(net, "float32", self.fw.device)  # the weights below are made on the device
        random = np.random.default_rng(0)
        for weight in self.trainable(net):
            size = np.prod(weight.shape[1:])
            values = random.uniform(0.5, 1, weight.shape) * random.choice([-1, 1], weight.shape) / np.sqrt(size)
            self.fw.assign(weight, values.astype("float32"))
        self.parts.convert(net, self.dtype, self.fw.device)
        for module in self._frozen:
            for weight in self.fw.adapter.parameters(module):
                self.fw.adapter.set_trainable(weight, False)
        self.fw.set_training(net, self.variant.phase == "training")
        return net

    def inputs(self):
        """The float input and the tokens."""
        random = np.random.default_rng(1)
        dimensions = 3 if self.variant.network is networks.ResNet else 2
        values = random.uniform(-1, 1, (BATCH, *[WIDTH] * dimensions))
        tokens = random.integers(WIDTH, size=(BATCH, WIDTH), dtype="int32")
        return self.constant(values), self.fw.tensor(tokens)

    def constant(self, array):
        """A tensor of the network's dtype."""
        tensor = self.fw.tensor(array.astype("float32"))
        if self.dtype == "float32":
            return tensor
        return self.parts.cast(tensor, self.dtype)

    def array(self, tensor):
        """As float32, since NumPy has no bfloat16."""
        if self.fw.dtype_of(tensor) == "bfloat16":
            tensor = self.fw.adapter.as_float32(tensor)
        return self.fw.numpy(tensor).astype("float32")

    def read(self, value):
        """The value with an array for each tensor, and a tuple for each container."""
        if isinstance(value, self.fw.adapter.tensor_type):
            return self.array(value)
        if isinstance(value, dict):
            return self.read(list(value.values()))
        if isinstance(value, tuple | list):
            return tuple(self.read(member) for member in value)
        return value

    def weights(self, net):
        """Each trainable weight, named after the innermost module that holds it."""
        found = {}
        for name, module in reversed(self.modules(net).items()):
            for number, weight in enumerate(self.trainable(module)):
                if not any(weight is other for other in found.values()):
                    found[f"{name}[{number}]"] = weight
        return found

    def trainable(self, module):
        # Some frameworks list a norm's running statistics among the parameters.
        return [weight for weight in self.fw.adapter.parameters(module) if is_trainable(weight)]

    def modules(self, net):
        """Each module that the network calls, by its name. The framework's layers count as one module each."""
        layer_types = tuple(layer_type for layer_type, _, _ in self.parts.LAYERS.values())
        found = {}
        layers = []
        for name, module in self.parts.named_modules(net):
            is_inside_a_layer = any(name.startswith(f"{layer}.") for layer in layers)
            is_never_called = name.endswith(("members", "blocks"))
            is_known = any(module is other for other in found.values())
            if not (is_inside_a_layer or is_never_called or is_known):
                found[name or "network"] = module
            if isinstance(module, layer_types):
                layers.append(name)
        return found

    def is_simple_layer(self, module):
        """Whether it is one of the framework's layers that take one float tensor and give one."""
        others = ("attention", "embedding", "gru_cell", "lstm")
        return any(isinstance(module, row[0]) for name, row in self.parts.LAYERS.items() if name not in others)

    # What the networks call

    def module(self, definition, *arguments):
        adapter = self.fw.adapter
        return _module_class(definition, adapter.module_type, adapter.forward_method)(self, *arguments)

    def layer(self, name):
        layer_type, arguments, keywords = self.parts.LAYERS[name]
        if self.variant.layers == "subclassed":
            layer_type = type(f"Custom{layer_type.__name__}", (layer_type,), {})
        layer = layer_type(*arguments, **keywords)
        if self.variant.layers == "replaced" and name not in ("attention", "gru_cell"):
            _replace_forward(layer, self.fw.adapter.forward_method)
        return layer

    def row(self, *modules):
        if self.variant.container == "sequential":
            return self.fw.sequential(*modules)
        return self.module(CONTAINERS[self.variant.container], list(modules))

    def frozen(self, module):
        self._frozen.append(module)
        return module


def parts_of(fw):
    return importlib.import_module(f"architectures.{fw.adapter.package.__name__}_parts")


def is_trainable(weight):
    if hasattr(weight, "stop_gradient"):
        return not weight.stop_gradient
    return weight.requires_grad


@functools.cache
def _module_class(definition, base, forward_method):
    return type(definition.__name__, (definition, base), {forward_method: definition.forward})


def _replace_forward(layer, forward_method):
    """Wrap the method of one layer that takes one input, as libraries for offloading and quantising do."""
    original = getattr(layer, forward_method)

    def replacement(self, x):
        return original(x)

    setattr(layer, forward_method, types.MethodType(replacement, layer))
