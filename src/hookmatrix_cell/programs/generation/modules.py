"""Drawing a tree of modules."""

from __future__ import annotations

from hookmatrix_cell.programs import model, tree
from hookmatrix_cell.programs.generation import bodies
from hookmatrix_cell.programs.generation.bodies import Body
from hookmatrix_cell.programs.generation.draft import Draft, Interface
from hookmatrix_cell.programs.model import Child, Layer, ModuleClass, Op


def draw_layer(draft: Draft, depth: int, *, simple: bool = False) -> Layer:
    """A module with at most `depth` levels of children. A simple one takes one tensor and gives one."""
    if depth == 0 and not draft.needs_a_weight and draft.uses("custom_module", 30):
        return Layer("Custom")
    if depth == 0 and draft.uses("built_ins", 50):
        return Layer("Linear" if draft.needs_a_weight else draft.pick(("Linear", "ReLU", "Identity")))
    if depth > 0 and draft.uses("sequential", 50):
        members = [draw_layer(draft, draft.between(0, depth - 1), simple=True) for _ in range(draft.between(1, 2))]
        return Layer("Sequential", tuple(members))
    known = [name for name, module in draft.classes.items() if not module.children]
    known = [name for name in known if not simple or draft.interfaces[name] == Interface()]
    if depth == 0 and known and draft.chance(25):
        return Layer(draft.pick(known))
    return Layer(_draw_class(draft, depth, Interface() if simple else _draw_interface(draft)))


def _draw_interface(draft: Draft) -> Interface:
    # A global hook runs on every module, so all must look alike.
    if "global" in draft.chosen:
        return Interface()
    keyword = draft.uses("keywords")
    inputs = 2 if keyword or draft.uses("two_inputs") else 1
    outputs = 2 if draft.uses("two_outputs", 75) else 1
    packing = draft.pick(("list", "dict")) if outputs == 2 and draft.uses("containers") else "tuple"
    return Interface(inputs=inputs, keyword=keyword, outputs=outputs, packing=packing)


def _draw_class(draft: Draft, depth: int, interface: Interface) -> str:
    names = ("a", "b")[: draft.pick((1, 1, 1, 2))] if depth else ()
    children = [Child(name, draw_layer(draft, draft.between(0, depth - 1))) for name in names]
    parameters = ("x", "z")[: interface.inputs]
    has_weight = draft.chance(20 if children else 45)
    # A weight makes the backward pass read what was recomputed, so that a wrong value there shows.
    if not children and (draft.needs_a_weight or draft.recomputes_hooks):
        has_weight = True
    weight = draft.between(0, len(model.WEIGHTS) - 1) if has_weight else None

    body = Body(draft, list(parameters))
    if interface.inputs == 2 and draft.chance(80):
        body.let(Op("add", ("x", Op("scale", ("z",), draft.constant()))))
    if has_weight:
        kind = "matmul" if draft.uses("products", 30) else "multiply"
        body.let(Op(kind, (body.tensors[-1], "self.weight")))
    for child in children:
        if draft.chance(25):
            body.add_extra()
        _call_child(body, child)
    for _ in range(draft.pick((0, 0, 0, 1, 1, 2))):
        body.add_extra()
    if len(body.tensors) == len(parameters) and draft.chance(85):
        body.add_operation()

    returns = _draw_results(body, interface)
    name = draft.name("Block")
    draft.interfaces[name] = interface
    routes = {call.route for call in tree.nodes_of(model.Call, tuple(body.statements))} if children else set()
    if routes - {"plain"} or any(_recomputes(draft, child.layer) for child in children):
        draft.recomputing.add(name)
    draft.classes[name] = ModuleClass(
        name, tuple(returns), tuple(body.statements), interface.packing, parameters, weight, tuple(children)
    )
    return name


def _draw_results(body: Body, interface: Interface) -> list[str]:
    """A module's edges are where hooks go wrong most, so a result is often a view, hooked, or used inside too."""
    draft = body.draft
    # A child's result that nothing uses would leave its hooks without effect.
    if len(body.tensors) > 2 and draft.chance(35):
        body.let(Op("add", (body.tensors[-1], draft.pick(body.tensors[:-1]))))
    if interface.outputs == 2 and draft.chance(50):
        body.add_operation()
    if draft.uses("views", 55 if draft.compiles else 35):
        body.add_view()
    results = [body.tensors[-1]]
    if interface.outputs == 2:
        others = body.tensors[-3:-1] if len(body.tensors) > 1 and draft.chance(85) else body.tensors
        results.insert(draft.between(0, 1), draft.pick_late(others))
    if bodies.hooks_tensors(draft) and draft.uses("hooks_in_forward", 40 if draft.compiles else 25):
        body.add_tensor_hook(results)
    return results


def _recomputes(draft: Draft, layer: Layer) -> bool:
    return layer.name in draft.recomputing or any(_recomputes(draft, member) for member in layer.members)


def _call_child(body: Body, child: Child) -> None:
    draft = body.draft
    interface = draft.interface(child.layer)
    callee = f"self.{child.name}"
    if draft.uses("local_names"):
        local = draft.name("layer")
        body.statements.append(model.Let(local, callee))
        callee = local
    routes = [route for route in ("recompute", "reentrant") if route in draft.chosen and not interface.keyword]
    if _recomputes(draft, child.layer):
        routes = []
    for _ in range(2 if draft.uses("repeated_calls") else 1):
        route = draft.pick(routes) if routes and draft.chance(70) else "plain"
        body.call(callee, interface, route)
        if route != "plain":
            draft.recomputed.add(child.layer)
        if draft.uses("inner_no_grad", 40):
            body.statements[-1] = model.With("no_grad", (body.statements[-1],))
            body.let(Op("add", (body.tensors[-1], "x")))
