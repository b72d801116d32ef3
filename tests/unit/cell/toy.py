"""A conftest.py that puts a toy in torch's place, so that the plugin can be tested with no framework installed."""

import contextlib
import time
from dataclasses import dataclass
from unittest import mock

import numpy as np

from hookmatrix_cell import Adapter
from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.frameworks.base.observing import counted

pytest_plugins = ["hookmatrix_cell.plugin"]


@dataclass
class Tensor:
    array: object
    device: str = "cpu"

    @property
    def dtype(self):
        return self.array.dtype

    def __mul__(self, other):
        return Tensor(self.array * other.array)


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


class Toy(Adapter):
    version = "2.14.0a0+git12ab"
    tensor_type = Tensor
    module_type = Module

    def device_of(self, tensor):
        return tensor.device

    def tensor(self, array):
        return Tensor(array, self.device)

    def numpy(self, tensor):
        return tensor.array

    def function(self, body):
        return Module(body)

    def scale(self, weight):
        return Module(lambda x: Tensor(x.array * weight))

    def linear(self, weight, bias):
        return Module(lambda x: Tensor(x.array @ weight + bias))

    def pair(self, first, second):
        return Module(lambda x: second(first(x)))

    def autocast(self):
        """It casts nothing."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def joined(self, rank, meeting_place):
        self.rank, self.meeting_place = rank, meeting_place
        yield

    def sum_over_ranks(self, tensor):
        np.save(self.meeting_place / f"{self.rank}.npy", tensor.array)
        (self.meeting_place / f"{self.rank}.ready").touch()
        while len(list(self.meeting_place.glob("*.ready"))) < 2:
            time.sleep(0.01)
        return Tensor(sum(np.load(path) for path in self.meeting_place.glob("*.npy")))

    def compile(self, module, mode, example, folder):
        return module if getattr(module, "falls_back", False) else counted(self, module)


Toy.__abstractmethods__ = frozenset()


def pytest_configure(config):
    patch = mock.patch.object(loading, "_adapter_class", return_value=Toy)
    patch.start()
    config.add_cleanup(patch.stop)
    config.add_cleanup(loading.load.cache_clear)
