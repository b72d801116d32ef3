"""Drawing the statements that work on tensors, in a module, a hook or a pass."""

from __future__ import annotations

from hookmatrix_cell.programs import model
from hookmatrix_cell.programs.generation.draft import Draft, Interface
from hookmatrix_cell.programs.model import Expression, HookFunction, Op, Statement


class Body:
    """Statements, and the tensors that they have made so far."""

    def __init__(self, draft: Draft, tensors: list[str]) -> None:
        self.draft = draft
        self.tensors = list(tensors)
        self.statements: list[Statement] = []

    def let(self, value: Expression) -> str:
        name = self.draft.name("v")
        self.statements.append(model.Let(name, value))
        self.tensors.append(name)
        return name

    def call(self, module: str, interface: Interface, route: str = "plain") -> list[str]:
        arguments = [self.draft.pick_late(self.tensors)]
        if interface.inputs == 2:
            others = [tensor for tensor in self.tensors if tensor != arguments[0]]
            arguments.append(self.draft.pick(others if others and self.draft.chance(85) else self.tensors))
        name = self.draft.name("y")
        self.statements.append(model.Let(name, model.Call(module, tuple(arguments), interface.keyword, route)))
        self.tensors += interface.parts(name)
        return interface.parts(name)

    def add_extra(self) -> None:
        """One more statement, of any kind that the program uses."""
        draft = self.draft
        actions = [self.add_operation]
        if "views" in draft.chosen:
            actions += [self.add_view] * 2
        if "in_place" in draft.chosen:
            actions += [self.add_change] * 2
        if {"views", "in_place"} <= draft.chosen:
            actions += [self.add_changed_alias] * 2
        if "graph_break" in draft.chosen:
            actions += [lambda: self.statements.append(model.Break())] * 2
        if "hooks_in_forward" in draft.chosen and hooks_tensors(draft):
            actions += [self.add_tensor_hook] * 3
        if "operator" in draft.kinds:
            actions += [self.add_hook_operator] * 3
        draft.pick(actions)()

    def add_operation(self) -> None:
        self.let(operation(self.draft, self.draft.pick_late(self.tensors), self.tensors))

    def add_view(self) -> None:
        kind = self.draft.pick(("transpose", "whole_view"))
        self.let(Op(kind, (self.draft.pick_late(self.tensors),)))
        if hooks_tensors(self.draft) and self.draft.uses("hooks_in_forward", 50):
            self.add_tensor_hook()

    def add_change(self) -> None:
        tensor = self.draft.pick_late(self.tensors)
        if tensor in {"x", "z"} and self.draft.chance(50):
            tensor = self.let(Op("scale", (tensor,), self.draft.constant()))
        self.statements.append(model.Change(tensor, self.draft.constant()))

    def add_changed_alias(self) -> None:
        """A view and its base, of which one is changed, with a hook before or after the change."""
        self.add_operation()
        self.let(Op(self.draft.pick(("transpose", "whole_view")), (self.tensors[-1],)))
        is_hooked_first = self.draft.chance(50)
        if is_hooked_first and hooks_tensors(self.draft):
            self.add_tensor_hook()
        self.statements.append(model.Change(self.draft.pick(self.tensors[-2:]), self.draft.constant()))
        if not is_hooked_first and hooks_tensors(self.draft):
            self.add_tensor_hook()

    def add_hook_operator(self) -> None:
        hook = gradient_hook(self.draft, "operator")
        self.let(model.HookOperator(hook, self.draft.pick_late(self.tensors)))

    def add_tensor_hook(self, candidates: list[str] | None = None) -> None:
        draft = self.draft
        kind = draft.pick(hooks_tensors(draft) or ["tensor"])
        target = draft.pick(candidates) if candidates else draft.pick_late(self.tensors)
        if kind == "node_pre" and target in {"x", "z"}:
            target = self.let(Op("scale", (target,), draft.constant()))
        second = draft.pick(self.tensors) if kind == "multi_grad" else None
        # Without the test, a tensor that needs no gradient would make the program invalid.
        guarded = draft.may_lack_gradients and kind != "multi_grad"
        for _ in range(draft.pick((1, 1, 1, 1, 1, 2))):
            handle = None
            if not guarded and "tensor_handles" in draft.possible and draft.uses("changing_hooks", 25):
                handle = draft.name("handle")
            hook = gradient_hook(draft, kind)
            self.statements.append(model.Register(hook, target, handle, guarded=guarded, second_target=second))
            if handle:
                self.statements.append(model.Remove(handle))


def hooks_tensors(draft: Draft) -> list[str]:
    """The program's kinds of hook that can hang on any tensor."""
    return [kind for kind in draft.kinds if kind in {"tensor", "node_pre", "multi_grad"}]


def operation(draft: Draft, tensor: str, others: list[str]) -> Op:
    """A new tensor, computed from `tensor` and perhaps from one of the others."""
    kinds = ["scale", "scale", "shift", "add"]
    if "products" in draft.chosen:
        kinds += ["multiply", "matmul", "relu"]
    if "custom" in draft.chosen:
        kinds += ["custom"] * 4
    if "detach" in draft.chosen:
        kinds.append("detach")
    kind = draft.pick(kinds)
    if kind in {"add", "multiply", "matmul"}:
        return Op(kind, (tensor, draft.pick(others)))
    if kind in {"scale", "shift"}:
        return Op(kind, (tensor,), draft.constant())
    return Op(kind, (tensor,))


def scale_plus_sign(draft: Draft, gradient: str) -> Op:
    return Op("scale_plus_sign", (gradient,), draft.pick((2.0, 3.0, -2.0)))


def gradient_hook(draft: Draft, kind: str, body: tuple[Statement, ...] = ()) -> str:
    """Define a hook on a tensor or a node, and give its name."""
    gradient = {"node_pre": "grad_output[0]", "multi_grad": f"grads[{draft.between(0, 1)}]"}.get(kind, "grad")
    replaces = kind != "multi_grad"
    if not replaces or draft.uses("recording", 50):
        body = (model.Record(gradient), *body)
        replaces = kind == "operator" or (replaces and draft.chance(40))
    returns = (scale_plus_sign(draft, gradient),) if replaces else ()
    draft.hooks.append(HookFunction(draft.name("hook"), kind, returns, body))
    return draft.hooks[-1].name
