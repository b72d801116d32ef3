"""Walking and rewriting programs."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from typing import Any, TypeVar

from hookmatrix_cell.programs.model import Copy, Create, Layer, ModuleClass, Program

T = TypeVar("T")

_OPERAND_FIELDS = {
    *("operands", "module", "arguments", "value", "tensor", "target", "second_target", "weight"),
    *("loss", "outputs", "gradients", "returns", "new_keyword"),
}


def nodes(root: Any) -> list[Any]:
    """Every node in and below `root`."""
    found = []
    parts = [root]
    for part in parts:
        if isinstance(part, tuple):
            parts += part
        elif hasattr(part, "__dataclass_fields__"):
            found.append(part)
            parts += vars(part).values()
    return found


def nodes_of(kind: type[T], root: Any) -> list[T]:
    return [node for node in nodes(root) if isinstance(node, kind)]


def operands(root: Any) -> list[str]:
    """Every use of a variable in and below `root`."""
    found = []
    for node in nodes(root):
        for name, value in vars(node).items():
            if name in _OPERAND_FIELDS:
                items = value if isinstance(value, tuple) else (value,)
                found += [item for item in items if isinstance(item, str)]
    return found


def variable_of(operand: str) -> str:
    """`net` for `net.a[0]`."""
    return re.split(r"[.\[]", operand, maxsplit=1)[0]


def starts_with(operand: str, prefix: str) -> bool:
    """Whether the operand is `prefix` or a part of it."""
    return operand == prefix or operand.startswith((f"{prefix}.", f"{prefix}["))


def rewrite(root: T, change: Callable[[Any], Any]) -> T:
    """Apply `change` to every node, children first. In a tuple, a list as the result takes the node's place."""
    result: Any = root
    if isinstance(root, tuple):
        items: list[Any] = []
        for item in root:
            changed = rewrite(item, change)
            items += changed if isinstance(changed, list) else [changed]
        result = tuple(items)
    elif dataclasses.is_dataclass(root):
        fields = {name: rewrite(value, change) for name, value in vars(root).items()}
        result = change(type(result)(**fields))
    return result  # type: ignore[no-any-return]


def rename(root: T, change: Callable[[str], Any]) -> T:
    """Apply `change` to every operand."""

    def changed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(changed(item) for item in value)
        return change(value) if isinstance(value, str) else value

    def in_node(node: Any) -> Any:
        fields = {name: changed(value) for name, value in vars(node).items() if name in _OPERAND_FIELDS}
        return dataclasses.replace(node, **fields)

    return rewrite(root, in_node)


def move(root: T, old: str, new: str) -> T:
    """Rename `old`, and every part of it."""
    return rename(root, lambda operand: new + operand[len(old) :] if starts_with(operand, old) else operand)


def layers_below(classes: dict[str, ModuleClass], path: str, layer: Layer) -> dict[str, Layer]:
    """The module at `path` and all that it holds, by their paths."""
    found = {path: layer}
    for index, member in enumerate(layer.members):
        found |= layers_below(classes, f"{path}[{index}]", member)
    if layer.name in classes:
        for child in classes[layer.name].children:
            found |= layers_below(classes, f"{path}.{child.name}", child.layer)
    return found


def layers(program: Program) -> dict[str, Layer]:
    """Every module that the program makes, by its path."""
    classes = {module.name: module for module in program.classes}
    found: dict[str, Layer] = {}
    for step in program.steps:
        if isinstance(step, Create):
            found |= layers_below(classes, step.name, step.layer)
        elif isinstance(step, Copy) and step.module in found:
            found |= layers_below(classes, step.name, found[step.module])
    return found


def state_key(path: str) -> str:
    """The key of a module's weight in the model's state dict: `a.0.weight` for `net.a[0]`."""
    return f"{path}.weight".replace("[", ".").replace("]", "").removeprefix("net.")
