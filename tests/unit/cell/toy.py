"""A conftest.py that puts a toy in torch's place, so that the plugin can be tested with no framework installed."""

from dataclasses import dataclass
from unittest import mock

from hookmatrix_cell import adapters
from hookmatrix_cell.adapters.observing import counted

pytest_plugins = ["hookmatrix_cell.plugin"]


@dataclass
class Tensor:
    array: object
    device: str = "cpu"


class Module:
    def __init__(self, body):
        self.body, self.hooks = body, []

    def register_forward_hook(self, hook):
        self.hooks.append(hook)

    def __call__(self, x):
        output = self.body(x)
        for hook in self.hooks:
            hook(self, (x,), output)
        return output


class Toy(adapters.Adapter):
    version = "2.14.0a0+git12ab"
    tensor_type = Tensor

    def device_of(self, tensor):
        return tensor.device

    def tensor(self, array):
        return Tensor(array)

    def numpy(self, tensor):
        return tensor.array

    def function(self, body):
        return Module(body)

    def compile(self, module, mode, example, folder):
        return module if getattr(module, "falls_back", False) else counted(self, module)


Toy.__abstractmethods__ = frozenset()


def pytest_configure(config):
    patch = mock.patch.object(adapters, "load", lambda framework, device: Toy(device))
    patch.start()
    config.add_cleanup(patch.stop)
