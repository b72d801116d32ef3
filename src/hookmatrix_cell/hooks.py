"""Hooks that every framework's compiler can read: plain functions with literal constants.

Each one changes a value, since a graph keeps no other trace of a hook. TorchScript needs the annotations, and knows
the bare name `Tensor`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hookmatrix_cell.frameworks.base.adapter import Tensor


def observe(*args: Any) -> None:
    return None


def fail(*args: Any) -> None:
    raise KeyError("planted in a hook")


# Forward pre-hooks


def input_plus_one(module: Any, args: tuple[Tensor]) -> tuple[Tensor]:
    return (args[0] + 1.0,)


def input_doubled(module: Any, args: tuple[Tensor]) -> tuple[Tensor]:
    return (args[0] * 2.0,)


def input_minus_three(module: Any, args: tuple[Tensor]) -> tuple[Tensor]:
    return (args[0] - 3.0,)


# Forward hooks


def output_plus_one(module: Any, args: tuple[Tensor], output: Tensor) -> Tensor:
    return output + 1.0


def output_doubled(module: Any, args: tuple[Tensor], output: Tensor) -> Tensor:
    return output * 2.0


def output_minus_three(module: Any, args: tuple[Tensor], output: Tensor) -> Tensor:
    return output - 3.0


def output_plus_input(module: Any, args: tuple[Tensor], output: Tensor) -> Tensor:
    return output + args[0]


def output_gradient_plus_one(module: Any, args: tuple[Tensor], output: Tensor) -> None:
    output.register_hook(plus_one)


# Backward pre-hooks. The output's gradients come last, whether or not the framework passes the module before them.


def grad_output_plus_one(*args: Any) -> tuple[Tensor]:
    return (args[-1][0] + 1.0,)


def grad_output_doubled(*args: Any) -> tuple[Tensor]:
    return (args[-1][0] * 2.0,)


def grad_output_minus_three(*args: Any) -> tuple[Tensor]:
    return (args[-1][0] - 3.0,)


# Backward hooks


def grad_input_plus_one(module: Any, grad_input: Any, grad_output: Any) -> tuple[Tensor]:
    return (grad_input[0] + 1.0,)


def grad_input_doubled(module: Any, grad_input: Any, grad_output: Any) -> tuple[Tensor]:
    return (grad_input[0] * 2.0,)


def grad_input_minus_three(module: Any, grad_input: Any, grad_output: Any) -> tuple[Tensor]:
    return (grad_input[0] - 3.0,)


# Hooks on a tensor


def plus_one(tensor: Tensor) -> Tensor:
    return tensor + 1.0


def doubled(tensor: Tensor) -> Tensor:
    return tensor * 2.0


def doubled_unless_none(tensor: Tensor) -> Tensor:
    return None if tensor is None else tensor * 2.0


def minus_three(tensor: Tensor) -> Tensor:
    return tensor - 3.0
