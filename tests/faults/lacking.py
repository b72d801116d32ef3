"""A pytest plugin that makes torch on the CPU stand in for a device that lacks something.

Child processes repeat pytest's command line, so they lack the same.
"""

import pkgutil
import warnings
from unittest import mock

import pytest
import torch

from hookmatrix_cell.protocol.stack import Stack

# What torch-npu's documents list as unsupported on the 910B, as far as the suite uses it.
LACKING_ON_910B = (
    *("torch.export.export", "torch.export.save", "torch.export.load"),
    *("torch.func.jvp", "torch.func.vjp", "torch.func.vmap", "torch.vmap"),
    "torch.nn.TransformerEncoder.__init__",
    "torch.nn.TransformerEncoderLayer.forward",
    "torch.nn.TransformerDecoderLayer.forward",
    "torch._nested_tensor_from_mask",
    *("torch.optim.Adam.step", "torch.optim.LBFGS.step"),
    "torch.distributed.tensor.parallel.parallelize_module",
)
_KERNELS = torch.library.Library("aten", "IMPL")


def pytest_addoption(parser):
    parser.addoption("--lacks", action="append", default=[], help="a function, such as torch.vmap")
    parser.addoption("--lacks-operator", action="append", default=[], help="an operator, such as sub.Tensor")
    parser.addoption("--as-910b", action="store_true", help="with --device=npu: lack what its vendor disclaims")
    parser.addoption("--drops", action="append", default=[], help="a module's registration, which loses its hook")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    option = config.option
    for name in option.lacks:
        _take_away(name)
    for name in option.lacks_operator:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Warning only once for all operators")
            _KERNELS.impl(name, _refusing(f"aten::{name}"), "CPU", allow_override=True)
    if option.as_910b:
        mock.patch.object(Stack, "computes_on", "cpu").start()
        adam_step = torch.optim.Adam.step
        for name in LACKING_ON_910B:
            _take_away(name)
        torch.optim.AdamW.step = adam_step  # it inherits Adam's, and the vendor does not disclaim it
    for name in option.drops:
        _drop_hooks(name)


def _drop_hooks(name):
    register = getattr(torch.nn.Module, name)
    setattr(torch.nn.Module, name, lambda module, hook, **options: register(module, lambda *args: None, **options))


def _take_away(name):
    owner, _, attribute = name.rpartition(".")
    mock.patch.object(pkgutil.resolve_name(owner), attribute, _refusing(name)).start()


def _refusing(name):
    def refuse(*args, **keywords):
        raise NotImplementedError(f"the device has no {name}")

    return refuse
