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
        if isinstance(node, model.HookOperator):
            return node.value
        if isinstance(node, model.With) and node.context == "saved_tensors":
            return list(node.body)
        if isinstance(node, model.Pass) and node.loss and node.method != "second_order":
            inputs = [given.name for given in node.inputs if given.needs_gradient]
            return replace(node, gradients=tuple(dict.fromkeys([*node.gradients, *inputs])))
        return node

    return tree.rewrite(replace(program, hooks=()), change)


def with_hooks_as_plain_code(program: Program) -> Program | None:
    """The program with each forward hook's code in a module around the hooked one, and each assignment as a step.

    What a hook computes may fail wherever it stands. The twin without hooks cannot show that, since it lacks the code.
    """
    definitions = {hook.name: hook for hook in program.hooks}
    modules = tree.layers(program)
    twin = program
    places: dict[str, str] = {}
    for name, body in [("", program.steps), *((hook.name, hook.body) for hook in reversed(program.hooks))]:
        for statement in tree.nodes_of(model.Register, body):
            hook = definitions[statement.hook]
            # A global hook runs on the model, and a hook calls its own module `module`.
            place = places.get(name, "") if statement.target == "module" else statement.target or "net"
            if hook.kind in {"forward_pre", "forward"} and place in modules:
                places[hook.name] = place
                twin = _wrapped(twin, modules[place], hook)
            elif tree.nodes_of(model.Store, hook):
                twin = _with_assignments(twin, place, hook)
    return None if twin is program else edits.tidied(without_hooks(twin))


def _with_assignments(program: Program, place: str, hook: HookFunction) -> Program:
    """Make the assignments of a hook on an event as steps of the program, beside that event."""
    entry = f"saved[{tree.state_key(place)!r}]"
    stores = tree.move(tuple(tree.nodes_of(model.Store, hook)), "weight", place)
    stores = tree.rename(stores, lambda operand: entry if operand == model.STATE_ENTRY else operand)

    def change(node: Any) -> Any:
        if hook.kind == "step_pre" and isinstance(node, model.Step):
            return [*stores, node]
        if hook.kind == "accumulate" and isinstance(node, model.Pass):
            return [node, *stores]
        if hook.kind in model.STATE_HOOKS and isinstance(node, model.SaveState):
            return [node, *stores]
        return node

    return replace(program, steps=tree.rewrite(program.steps, change))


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
        returns: tuple[Op | Call | model.HookOperator | str, ...] = tuple(outputs)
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
