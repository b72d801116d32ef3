"""A program's hook-free twins. A hook is blamed only if they work."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hookmatrix_cell.programs import edits, model, tree
from hookmatrix_cell.programs.model import Call, HookFunction, Layer, Let, ModuleClass, Op, Program

_HOOK_STATEMENTS = (model.Register, model.Remove, model.Record, model.Raise)


def without_hooks(program: Program) -> Program:
    """The program with every hook taken out. It checks the inputs' gradients, in place of what hooks recorded."""

    def change(node: Any) -> Any:
        if isinstance(node, _HOOK_STATEMENTS):
            return []
        if isinstance(node, model.Tap):
            return node.value
        if isinstance(node, model.With) and node.context == "saved_tensors":
            return list(node.body)
        if isinstance(node, model.Pass) and node.loss and node.method != "second_order":
            inputs = [given.name for given in node.inputs if given.needs_gradient]
            return replace(node, gradients=tuple(dict.fromkeys([*node.gradients, *inputs])))
        return node

    return tree.rewrite(replace(program, hooks=()), change)


def with_hooks_as_plain_code(program: Program) -> Program | None:
    """The program with the code of each forward hook in an ordinary module around the hooked one.

    What a hook computes may fail wherever it stands. The twin without hooks cannot show that, since it lacks the code.
    """
    definitions = {hook.name: hook for hook in program.hooks}
    modules = tree.layers(program)
    twin = program
    for statement in tree.nodes_of(model.Register, program.steps):
        hook = definitions[statement.hook]
        if hook.kind in {"forward_pre", "forward"} and statement.target in modules:
            twin = _wrapped(twin, modules[statement.target], hook)
    return None if twin is program else edits.tidied(without_hooks(twin))


def _wrapped(program: Program, layer: Layer, hook: HookFunction) -> Program:
    classes = {module.name: module for module in program.classes}
    inner = classes.get(layer.name, ModuleClass(layer.name, ("x",)))
    parameters = inner.parameters
    own_names = {"args[0]": "x", "args[1]": "z", "kwargs['z']": "z"}
    hook = tree.move(tree.rename(hook, lambda operand: own_names.get(operand, operand)), "module", "self.inner")
    outputs = ["output"] if len(inner.returns) == 1 else ["output[0]", "output[1]"]

    if hook.kind == "forward_pre":
        arguments = (*hook.returns, hook.new_keyword or "z")[: len(parameters)] if hook.returns else parameters
        body = (*hook.body, Let("output", Call("self.inner", arguments)))
        returns: tuple[Op | Call | model.Tap | str, ...] = tuple(outputs)
    else:
        body = (Let("output", Call("self.inner", parameters)), *hook.body)
        returns = hook.returns or tuple(outputs)
    name = f"Around{len(program.classes)}"
    wrapper = ModuleClass(name, returns, body, inner.packing, parameters, children=(model.Child("inner", layer),))

    places = [path for path, other in tree.layers(program).items() if other == layer]
    program = tree.rewrite(program, lambda node: Layer(name) if node == layer else node)
    for place in places:

        def change(operand: str, place: str = place) -> str:
            is_part = operand != place and tree.starts_with(operand, place)
            return f"{place}.inner{operand[len(place) :]}" if is_part else operand

        program = tree.rename(program, change)
    return replace(program, classes=(*program.classes, wrapper))
