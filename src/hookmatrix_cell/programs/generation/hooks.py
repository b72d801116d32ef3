"""Drawing hooks, and the statements that register and remove them."""

from __future__ import annotations

import dataclasses

from hookmatrix_cell.programs import model
from hookmatrix_cell.programs.generation import bodies
from hookmatrix_cell.programs.generation.bodies import Body
from hookmatrix_cell.programs.generation.draft import Draft, Interface
from hookmatrix_cell.programs.model import HookFunction, Layer, Op, Register, Statement


class Hooker:
    """Puts hooks on a program's modules, weights and optimiser, and knows the handles that it has made."""

    def __init__(self, draft: Draft, modules: dict[str, Layer]) -> None:
        self.draft = draft
        self.modules = modules
        self.handles: list[str] = []
        self.raising: list[str] = []
        """The handles of the hooks that raise."""
        self.frozen: set[str] = set()
        self.earlier: list[tuple[Register, HookFunction]] = []

    @property
    def weighted(self) -> list[str]:
        return [path for path, layer in self.modules.items() if self.draft.has_weight(layer)]

    def register(self, kind: str | None = None, *, with_handle: bool = True) -> list[Statement]:
        """A registration, by default of any of the program's kinds, or nothing if the model has no place for it."""
        draft = self.draft
        kind = kind or draft.pick(draft.kinds)
        handle = None
        can_be_removed = kind in model.MODULE_HOOKS or "tensor_handles" in draft.possible
        if with_handle and can_be_removed and draft.chosen & {"late_changes", "changing_hooks", "exceptions"}:
            handle = draft.name("handle")

        if kind in model.MODULE_HOOKS:
            statement = self._on_module(kind, handle)
        elif kind in {"tensor", "accumulate"} and self.weighted and "weight_hooks" in draft.possible:
            if kind == "tensor" and not draft.uses("weight_hooks", 80):
                return []
            weight = f"{draft.pick(self.weighted)}.weight"
            if weight in self.frozen:
                return []
            statement = self._on_weight(kind, weight, handle)
        elif kind in (*model.STATE_HOOKS, *model.STEP_HOOKS) and self.weighted:
            statement = self._on_event(kind, handle)
        else:
            return []
        if handle:
            self.handles.append(handle)
        return [statement]

    def remove(self) -> list[Statement]:
        return [model.Remove(self.draft.pick(self.handles))] if self.handles else []

    def _define(self, hook: HookFunction) -> str:
        self.draft.hooks.append(hook)
        return hook.name

    def _pick_module(self) -> str:
        """Often a module that already has a hook or is recomputed, since hooks that meet something matter most."""
        hooked = [each.target for each, _ in self.earlier if each.target in self.modules]
        if hooked and self.draft.chance(50):
            return self.draft.pick(hooked) or ""
        recomputed = [path for path, layer in self.modules.items() if layer in self.draft.recomputed]
        if recomputed and self.draft.chance(60):
            return self.draft.pick(recomputed)
        return self.draft.pick(list(self.modules))

    def _on_module(self, kind: str, handle: str | None) -> Register:
        draft = self.draft
        path = self._pick_module()
        target = None if draft.uses("global", 75) else path
        alike = [hook for each, hook in self.earlier if each.target == target and hook.kind == kind]
        if alike and draft.chance(15):
            hook = draft.pick(alike)  # one function, registered twice
        else:
            hook = self._module_hook(kind, path, is_global=target is None)
            ending = self._changes(kind, path, handle)
            if handle and kind in {"forward_pre", "forward"} and draft.uses("exceptions", 40):
                ending.append(model.Raise())
                self.raising.append(handle)
            hook = dataclasses.replace(hook, body=(*hook.body, *ending))
            self._define(hook)
        can_prepend = target is not None and (kind.startswith("forward") or "backward_prepend" in draft.possible)
        statement = Register(
            hook.name,
            target,
            handle,
            prepend=can_prepend and draft.uses("prepend"),
            always_call=kind == "forward" and draft.uses("always_call"),
        )
        self.earlier.append((statement, hook))
        return statement

    def _module_hook(self, kind: str, path: str, *, is_global: bool) -> HookFunction:
        draft = self.draft
        layer = self.modules[path]
        interface = draft.interface(layer)
        if kind in {"backward_pre", "backward"}:
            return self._backward_hook(kind, interface)
        # torch's global pre-hooks have no such option.
        with_kwargs = draft.uses("with_kwargs") and not (is_global and kind == "forward_pre")
        inputs = [f"args[{index}]" for index in range(interface.positional)]
        own = inputs if kind == "forward_pre" else interface.parts("output")
        visible = [*inputs, *own] if kind == "forward" else list(inputs)
        if with_kwargs and interface.keyword:
            visible.insert(0, "kwargs['z']")

        body = Body(draft, visible)
        if draft.uses("recording"):
            body.statements.append(model.Record(draft.pick_late(visible)))
        if "tensor" in draft.kinds and draft.chance(50):
            body.add_tensor_hook(own if draft.chance(75) else visible)
        if draft.chance(20):
            body.add_extra()
        hook = HookFunction(draft.name("hook"), kind, body=tuple(body.statements), with_kwargs=with_kwargs)
        if body.statements and draft.chance(60):
            return hook

        others = list(body.tensors)
        if draft.has_weight(layer) and not is_global:
            others.append("module.weight")
        returns: list[model.Expression] = list(own)
        index = draft.between(0, len(own) - 1)
        returns[index] = bodies.operation(draft, own[index], others)
        if len(body.tensors) > len(visible) and draft.chance(60):
            returns[index] = body.tensors[-1]
        hook = dataclasses.replace(hook, returns=tuple(returns))
        if kind == "forward":
            return dataclasses.replace(hook, packing=interface.packing)
        if with_kwargs and interface.keyword and draft.chance(50):
            return dataclasses.replace(hook, new_keyword=Op("scale", ("kwargs['z']",), draft.constant()))
        if len(own) == 1 and not with_kwargs and draft.uses("bare_result"):
            return dataclasses.replace(hook, packing="bare")
        return hook

    def _backward_hook(self, kind: str, interface: Interface) -> HookFunction:
        draft = self.draft
        of_outputs = [f"grad_output[{index}]" for index in range(interface.outputs)]
        of_inputs = [f"grad_input[{index}]" for index in range(interface.positional)]
        own = of_outputs if kind == "backward_pre" else of_inputs
        body: tuple[Statement, ...] = ()
        if draft.uses("recording"):
            body = (model.Record(draft.pick([*own, *of_outputs])),)
        returns: list[model.Expression] = []
        if not body or draft.chance(40):
            changed = draft.pick(own)
            returns = [bodies.scale_plus_sign(draft, each) if each == changed else each for each in own]
        return HookFunction(draft.name("hook"), kind, tuple(returns), body)

    def _changes(self, kind: str, path: str, own_handle: str | None) -> list[Statement]:
        """Statements with which a hook removes or adds a hook."""
        draft = self.draft
        if not draft.uses("changing_hooks", 40):
            return []
        if own_handle and draft.chance(40):
            return [model.Remove(own_handle)]
        if kind not in {"forward_pre", "forward"}:
            siblings = [each.handle for each, hook in self.earlier if each.target == path and hook.kind == kind]
            return [model.Remove(handle) for handle in siblings[:1] if handle]
        if draft.chance(50):
            return self.remove()
        added_kind = draft.pick([each for each in model.MODULE_HOOKS if each in draft.possible])
        target = path if draft.chance(50) else draft.pick(list(self.modules))
        added = self._define(self._module_hook(added_kind, target, is_global=False))
        return [Register(added, "module" if target == path else target)]

    def _on_weight(self, kind: str, weight: str, handle: str | None) -> Register:
        draft = self.draft
        changes: tuple[Statement, ...] = ()
        if handle and draft.uses("changing_hooks", 30):
            changes = (model.Remove(handle),)
        if kind == "tensor":
            return Register(bodies.gradient_hook(draft, kind, changes), weight, handle)
        has_argument = "event_arguments" in draft.possible
        gradient = "weight.grad" if has_argument else f"{weight}.grad"
        action: Statement = model.Record(gradient)
        if has_argument and draft.chance(60):
            action = model.Store(gradient, bodies.scale_plus_sign(draft, gradient))
        hook = HookFunction(draft.name("hook"), kind, body=(action, *changes))
        return Register(self._define(hook), weight, handle)

    def _on_event(self, kind: str, handle: str | None) -> Register:
        draft = self.draft
        path = draft.pick(self.weighted)
        action: Statement = model.Record(f"{path}.weight")
        if kind == "step_pre":
            gradient = f"{path}.weight.grad"
            action = model.Store(gradient, bodies.scale_plus_sign(draft, gradient))
        elif kind in model.STATE_HOOKS and "event_arguments" in draft.possible:
            action = model.Record("module.weight")
            if kind in {"save_post", "load_pre"} and draft.chance(70):
                new_entry = Op(draft.pick(("scale", "shift")), (model.STATE_ENTRY,), draft.constant())
                action = model.Store(model.STATE_ENTRY, new_entry)
        hook = HookFunction(draft.name("hook"), kind, body=(action,))
        return Register(self._define(hook), "optimizer" if kind in model.STEP_HOOKS else path, handle)
