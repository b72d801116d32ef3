"""Ways to make a program simpler. An edit may spoil the program: it then has no one right answer."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from hookmatrix_cell.programs import model, tree
from hookmatrix_cell.programs.model import Call, HookFunction, Layer, Let, ModuleClass, Op, Program

Edit = Callable[[Program], Iterator[Program]]

_STATEMENTS_WITHOUT_RESULT = (
    model.Register,
    model.Remove,
    model.Record,
    model.Change,
    model.Store,
    model.Break,
    model.Raise,
)
_INDEXED_RESULT = re.compile(r"(y\d+|output|grad_output)\[(\d)\]")
_NUMBERED_NAME = re.compile(r"\b(Block|Around|hook|handle|layer|v|y)\d+\b")


def tidied(program: Program) -> Program:
    """The program without what an edit has left with nothing to refer to, or with nothing that refers to it."""
    modules = tree.layers(program)
    classes = {module.name: module for module in program.classes}
    weights = {f"{path}.weight" for path, layer in modules.items() if _has_weight(classes, layer)}

    def exists(operand: str) -> bool:
        in_a_model = tree.variable_of(operand) in {"net", "other", "twin"}
        return not in_a_model or operand in modules or operand.removesuffix(".grad") in weights

    def without_dangling(node: Any) -> Any:
        if isinstance(node, model.Pass):
            return replace(node, gradients=tuple(filter(exists, node.gradients)))
        droppable = (model.Register, model.Store, model.Freeze, model.Observe, model.NeutralChange, model.Compile)
        if isinstance(node, droppable) and not all(map(exists, tree.operands(node))):
            return []
        return node

    program = tree.rewrite(program, without_dangling)
    used_classes = {layer.name for layer in modules.values()}
    program = replace(program, classes=tuple(module for module in program.classes if module.name in used_classes))
    return _without_loose_handles(replace(program, hooks=_used_hooks(program)))


def _has_weight(classes: dict[str, ModuleClass], layer: Layer) -> bool:
    return classes[layer.name].weight is not None if layer.name in classes else layer.name == "Linear"


def _used_hooks(program: Program) -> tuple[HookFunction, ...]:
    definitions = {hook.name: hook for hook in program.hooks}
    used = set()
    users: list[Any] = [program.steps, program.classes]
    for user in users:
        for node in tree.nodes(user):
            if isinstance(node, model.Register | model.HookOperator) and node.hook not in used:
                used.add(node.hook)
                users.append(definitions[node.hook])
    return tuple(hook for hook in program.hooks if hook.name in used)


def _without_loose_handles(program: Program) -> Program:
    made = {statement.handle for statement in tree.nodes_of(model.Register, program)}
    used = {statement.handle for statement in tree.nodes_of(model.Remove, program)}

    def change(node: Any) -> Any:
        if isinstance(node, model.Remove) and node.handle not in made:
            return []
        if isinstance(node, model.Register) and node.handle not in used:
            return replace(node, handle=None)
        return node

    return program if made - {None} == used else tree.rewrite(program, change)


def _one_change(root: Any, alternatives: Callable[[Any], Iterator[Any]]) -> Iterator[Any]:
    """`root` with one node replaced by one of its alternatives, the last node first. A list is spliced in."""
    if isinstance(root, tuple):
        for index in reversed(range(len(root))):
            for item in _one_change(root[index], alternatives):
                items = item if isinstance(item, list) else [item]
                yield (*root[:index], *items, *root[index + 1 :])
    elif dataclasses.is_dataclass(root) and not isinstance(root, type):
        yield from alternatives(root)
        for name, value in vars(root).items():
            for changed in _one_change(value, alternatives):
                yield replace(root, **{name: changed})


def _without(program: Program, statement: Let) -> Program:
    return tree.rewrite(program, lambda node: [] if node == statement else node)


# The edits


def drop_steps(program: Program) -> Iterator[Program]:
    """The second half of the steps first, since most failures show early."""
    steps = program.steps
    passes = [index for index, step in enumerate(steps) if isinstance(step, model.Pass)]
    for index in passes:
        if index + 1 < len(steps):
            yield replace(program, steps=steps[: index + 1])
    for index in reversed(range(len(steps))):
        yield replace(program, steps=(*steps[:index], *steps[index + 1 :]))


def drop_statements(program: Program) -> Iterator[Program]:
    def alternatives(node: Any) -> Iterator[Any]:
        if isinstance(node, _STATEMENTS_WITHOUT_RESULT):
            yield []
        elif isinstance(node, model.With):
            yield list(node.body)

    return _one_change(program, alternatives)


def bypass_variables(program: Program) -> Iterator[Program]:
    """Drop a variable, and use what it was computed from in its place."""
    for statement in reversed(tree.nodes_of(Let, program)):
        sources = [statement.value] if isinstance(statement.value, str) else _tensors_of(statement.value)
        for source in dict.fromkeys(sources):

            def change(operand: str, name: str = statement.name, source: str = source) -> str:
                return source if tree.variable_of(operand) == name else operand

            yield tree.rename(_without(program, statement), change)


def _tensors_of(expression: model.Expression) -> list[str]:
    callees = {call.module for call in tree.nodes_of(Call, expression)}
    return [operand for operand in tree.operands(expression) if operand not in callees]


def replace_calls(program: Program) -> Iterator[Program]:
    """Put one operation in the place of a module's call."""
    for statement in tree.nodes_of(Let, program):
        if isinstance(statement.value, Call):
            plain = Let(statement.name, Op("scale", statement.value.arguments[:1]))

            def change(node: Any, old: Let = statement, new: Let = plain) -> Any:
                return new if node == old else node

            def unindexed(operand: str, name: str = statement.name) -> str:
                return name if tree.variable_of(operand) == name else operand

            yield tree.rename(tree.rewrite(program, change), unindexed)


def skip_levels(program: Program) -> Iterator[Program]:
    """Put a module's child in the place of that module."""
    modules = tree.layers(program)
    for path, layer in modules.items():
        for below, child in modules.items():
            if re.fullmatch(re.escape(path) + r"(\.\w+|\[\d\])", below):
                changed = tree.rewrite(program, lambda node, old=layer, new=child: new if node == old else node)  # type: ignore[misc]
                for place in (place for place, other in modules.items() if other == layer):
                    changed = tree.move(changed, place + below[len(path) :], place)
                yield changed


def use_one_model(program: Program) -> Iterator[Program]:
    for step in program.steps:
        if isinstance(step, model.Create | model.Copy) and step.name != "net":
            others = tuple(each for each in program.steps if each is not step)
            yield tree.move(replace(program, steps=others), step.name, "net")
            if isinstance(step, model.Create):
                renamed = tuple(replace(step, name="net") if each is step else each for each in program.steps)
                yield tree.move(replace(program, steps=renamed), step.name, "net")


def use_one_input(program: Program) -> Iterator[Program]:
    """Make every module take one tensor."""
    if not any(len(module.parameters) > 1 for module in program.classes):
        return
    second = {"z": "x", "args[1]": "args[0]", "kwargs['z']": "args[0]", "grad_input[1]": "grad_input[0]"}
    for kept in (0, -1):

        def change(node: Any, kept: int = kept) -> Any:
            if isinstance(node, ModuleClass):
                return replace(node, parameters=("x",))
            if isinstance(node, Call):
                return replace(node, arguments=(node.arguments[kept],), keyword=False)
            if isinstance(node, model.Pass):
                return replace(node, inputs=node.inputs[:1], gradients=tuple(dict.fromkeys(node.gradients)))
            if isinstance(node, HookFunction) and node.kind in {"forward_pre", "backward"} and node.returns:
                return replace(node, returns=(node.returns[kept],), new_keyword=None)
            return node

        yield tree.rewrite(tree.rename(program, lambda operand: second.get(operand, operand)), change)


def use_one_output(program: Program) -> Iterator[Program]:
    """Make every module give one tensor."""
    if not any(len(module.returns) > 1 for module in program.classes):
        return

    def unindexed(operand: str) -> str:
        match = _INDEXED_RESULT.fullmatch(operand)
        if match is None:
            return operand
        return "grad_output[0]" if match[1] == "grad_output" else match[1]

    for kept in (0, -1):

        def change(node: Any, kept: int = kept) -> Any:
            gives_outputs = isinstance(node, HookFunction) and node.kind in {"forward", "backward_pre"}
            if (isinstance(node, ModuleClass) or gives_outputs) and node.returns:
                return replace(node, returns=(node.returns[kept],), packing="tuple")
            if isinstance(node, model.Pass):
                return replace(node, outputs=tuple(dict.fromkeys(node.outputs)), loss=tuple(dict.fromkeys(node.loss)))
            return node

        yield tree.rewrite(tree.rename(program, unindexed), change)


def use_tuples(program: Program) -> Iterator[Program]:
    yield tree.rewrite(program, lambda node: replace(node, packing="tuple") if hasattr(node, "packing") else node)
    yield tree.rewrite(program, lambda node: replace(node, keyword=False) if isinstance(node, Call) else node)


def drop_parts(program: Program) -> Iterator[Program]:
    """Drop a check, a term of a loss, a child, a weight or a hook's result."""

    def alternatives(node: Any) -> Iterator[Any]:
        if isinstance(node, model.Pass):
            yield replace(node, outputs=())
            yield replace(node, loss=(), gradients=(), method="backward")
            yield replace(node, gradients=())
        if isinstance(node, HookFunction):
            yield replace(node, returns=(), new_keyword=None)
        if isinstance(node, ModuleClass):
            yield replace(node, weight=None)
        for name in ("outputs", "gradients", "loss", "inputs", "children", "members"):
            items = getattr(node, name, ())
            if len(items) > 1 or name == "children":
                for index in range(len(items)):
                    yield replace(node, **{name: (*items[:index], *items[index + 1 :])})

    return _one_change(program, alternatives)


def simplify_operations(program: Program) -> Iterator[Program]:
    def alternatives(node: Any) -> Iterator[Any]:
        if isinstance(node, model.HookOperator):
            yield node.value
        if isinstance(node, Op):
            yield from node.operands
            if node.kind not in {"scale", "scale_plus_sign"}:
                yield Op("scale", node.operands[:1])

    return _one_change(program, alternatives)


def reset_options(program: Program) -> Iterator[Program]:
    """Give a field its default, or choose the plainest way to run something."""
    options = ("prepend", "always_call", "guarded", "with_kwargs", "new_keyword", "through_function", "pickled")
    options += ("needs_gradient", "route", "method")  # type: ignore[assignment]

    def alternatives(node: Any) -> Iterator[Any]:
        for field in dataclasses.fields(node):
            if field.name in options and getattr(node, field.name) != field.default:
                yield replace(node, **{field.name: field.default})
        if isinstance(node, model.Pass) and node.method in {"second_order", "transform"}:
            yield replace(node, method="grad")
        if isinstance(node, model.Register) and node.target is None:
            for path in tree.layers(program):
                yield replace(node, target=path)
        if isinstance(node, Layer) and node.name in {"Linear", "Identity", "Custom"}:
            yield Layer("ReLU")

    return _one_change(program, alternatives)


def inline_variables(program: Program) -> Iterator[Program]:
    """Write a value in the one expression that uses it."""
    for statement in tree.nodes_of(Let, program):
        uses = [operand for operand in tree.operands(program) if tree.variable_of(operand) == statement.name]
        holders = [node for node in tree.nodes(program) if isinstance(node, Op | Call | ModuleClass | HookFunction)]
        places = [getattr(node, name, ()) for node in holders for name in ("operands", "arguments", "returns")]
        if uses == [statement.name] and any(statement.name in place for place in places):

            def change(operand: str, let: Let = statement) -> model.Expression:
                return let.value if operand == let.name else operand

            yield tree.rename(_without(program, statement), change)


def reset_numbers(program: Program) -> Iterator[Program]:
    def change(node: Any) -> Any:
        if isinstance(node, model.Input):
            return replace(node, values=0)
        return replace(node, constant=2.0) if isinstance(node, Op | model.Change) else node

    yield tree.rewrite(program, change)


def renumber(program: Program) -> Iterator[Program]:
    """Count each kind of name from 1 again."""
    names: dict[str, str] = {}

    def new_name(match: re.Match[str]) -> str:
        taken = sum(name.rstrip("0123456789") == match[1] for name in names.values())
        return names.setdefault(match[0], f"{match[1]}{taken + 1}")

    def renamed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(renamed, value))
        return _NUMBERED_NAME.sub(new_name, value) if isinstance(value, str) else value

    def change(node: Any) -> Any:
        return replace(node, **{name: renamed(value) for name, value in vars(node).items()})

    classes, hooks, steps = tree.rewrite((program.classes, program.hooks, program.steps), change)
    yield Program(steps, classes, hooks)


STRUCTURAL: tuple[Edit, ...] = (
    drop_steps,
    use_one_model,
    use_one_input,
    use_one_output,
    skip_levels,
    drop_statements,
    bypass_variables,
    drop_parts,
    replace_calls,
    use_tuples,
    reset_options,
    simplify_operations,
)
COSMETIC: tuple[Edit, ...] = (reset_numbers, inline_variables)
