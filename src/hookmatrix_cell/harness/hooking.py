"""Registering and removing hooks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hookmatrix_cell.frameworks.base.adapter import Function, Module, Tensor
from hookmatrix_cell.frameworks.base.lookup import look_up
from hookmatrix_cell.harness.state import State
from hookmatrix_cell.protocol.hook_kinds import Hook


@dataclass(frozen=True)
class Handle:
    remove: Callable[[], None]
    own: Any
    """What the framework's registration returned."""

    def context(self) -> Any:
        """The framework's own handle, for a `with` statement."""
        look_up(self.own, "__enter__", called="handle.__enter__")
        return self.own


class _NoHandle(contextlib.nullcontext[None]):
    """Takes the place of the framework's handle in a run without hooks."""

    def remove(self) -> None:
        return


class Hooking(State):
    def register(self, kind: Hook, target: Any, hook: Function, **options: Any) -> Handle:
        """Give the framework this very function as a hook of any kind. `target` is None for a global one."""
        if not self.with_hooks:
            return Handle(lambda: None, _NoHandle())
        own = self.adapter.register(kind, target, hook, **options)
        if target is None:
            self._global_handles.add(id(own))
            self._cleanup.callback(self._remove_if_left, kind, own)
        return Handle(lambda: self.remove(kind, target, own), own)

    def remove(self, kind: Hook, target: Any, own: Any) -> None:
        """What `Handle.remove` calls."""
        if target is None:
            self._global_handles.discard(id(own))
        self.adapter.remove(kind, target, own)

    def _remove_if_left(self, kind: Hook, own: Any) -> None:
        """Whether a second removal works is for a case to check. Here its failure would be put down to the adapter."""
        if id(own) in self._global_handles:
            self.adapter.remove(kind, None, own)

    def on_forward_pre(self, module: Module, hook: Function, **options: Any) -> Handle:
        """Register `hook(module, args)`, which may return the new positional inputs as a tuple.

        Frameworks ask for that result in different forms. The cases about the form itself use `register`.
        """
        return self.register(Hook.FORWARD_PRE, module, self.adapter.replacing_inputs(hook), **options)

    def on_forward(self, module: Module, hook: Function, **options: Any) -> Handle:
        return self.register(Hook.FORWARD, module, hook, **options)

    def on_backward_pre(self, module: Module, hook: Function, **options: Any) -> Handle:
        return self.register(Hook.BACKWARD_PRE, module, hook, **options)

    def on_backward(self, module: Module, hook: Function, **options: Any) -> Handle:
        return self.register(Hook.BACKWARD, module, hook, **options)

    def on_grad(self, tensor: Tensor, hook: Function, **options: Any) -> Handle:
        return self.register(Hook.TENSOR, tensor, hook, **options)

    def tap(self, *hooks: Function) -> Module:
        """A module that puts these tensor hooks on its input and returns it. Eager only."""

        def body(x: Tensor) -> Tensor:
            for hook in hooks:
                self.on_grad(x, hook)
            return x

        return self.adapter.function(body)

    def on_node(self, kind: Hook, tensor: Tensor, hook: Function) -> Handle:
        """Hook the step of the backward pass that differentiates the operation which made the tensor."""
        node = look_up(tensor, "grad_fn")
        look_up(node, kind.value, called=f"grad_fn.{kind.value}")
        return self.register(kind, node, hook)

    def on_all_grads(self, tensors: Sequence[Tensor], hook: Function) -> Handle:
        """Register one hook that waits for the gradients of all these tensors."""
        if not self.with_hooks:
            return Handle(lambda: None, _NoHandle())
        handle = self.adapter.multi_grad_hook(tensors, hook)
        return Handle(handle.remove, handle)

    def operator(self, name: str, hook: Function) -> Module:
        """A module that applies an in-graph hook operator, such as HookBackward."""
        if not self.with_hooks:
            return self.adapter.function(_unchanged)
        return self.adapter.operator(name, hook)

    def saved_tensors_hooks(self, pack: Function, unpack: Function) -> contextlib.AbstractContextManager[Any]:
        if not self.with_hooks:
            return contextlib.nullcontext()
        context: contextlib.AbstractContextManager[Any] = self.adapter.saved_tensors_hooks(pack, unpack)
        return context


def _unchanged(x: Tensor) -> Tensor:
    return x
