"""Modules, and the hooks around their calls."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hookmatrix_cell.programs.model import MODULE_HOOKS, STATE_HOOKS
from hookmatrix_cell.programs.reference.hooks import Hook, HookList
from hookmatrix_cell.programs.reference.run import InvalidProgram, current
from hookmatrix_cell.programs.reference.tensors import Tensor, pass_through_copies


class Module:
    """`forward` takes the module first. Children and the weight are plain attributes."""

    def __init__(self, class_name: str, forward: Callable[..., Any]) -> None:
        self.class_name = class_name
        self.forward = forward
        self.traits = {"on_module"}
        self.hooks = {kind: HookList(kind, self.traits) for kind in (*MODULE_HOOKS, *STATE_HOOKS)}
        self.weight: Tensor | None = None
        self.last_outermost_call = -1

    def __getitem__(self, index: int) -> Module:
        return self.children[str(index)]

    @property
    def children(self) -> dict[str, Module]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Module)}

    def modules(self) -> Iterator[Module]:
        yield self
        for child in self.children.values():
            yield from child.modules()

    def weights(self) -> list[Tensor]:
        return list(dict.fromkeys(module.weight for module in self.modules() if module.weight))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        run = current()
        if run.running_module is None:
            run.outermost_call = next(run.counter)
        self._note_call(args, kwargs)
        with run.within(running_module=self):
            if run.global_hooks or any(self.hooks[kind].hooks for kind in MODULE_HOOKS):
                return _HookedCall(self, args, kwargs).run()
            output = self.compute(args, kwargs)
        if any(self.hooks[kind].hooks for kind in MODULE_HOOKS):
            run.ambiguous("a module gains its first hook while it runs")
        return output

    def compute(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The call without its hooks."""
        run = current()
        with run.within(frame=next(run.counter)):
            output = self.forward(self, *args, **kwargs)
        inputs = tensors_in([*args, *kwargs.values()])
        outputs = tensors_in(output)
        for tensor in outputs:
            if any(tensor is given for given in inputs):
                tensor.note("passed_through")
        if len(outputs) > 1:
            self.traits.add("several_outputs")
        if isinstance(output, list):
            self.traits.add("list_output")
        if isinstance(output, dict):
            self.traits.add("dict_output")
        return output

    def _note_call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        run = current()
        holds = {
            "called_again": self.last_outermost_call == run.outermost_call,
            "called_before": self.last_outermost_call != -1,
            "several_inputs": len(args) > 1,
            "keyword_call": bool(kwargs),
            "compiled": run.in_compiled_code,
            "recomputed": run.recomputation is not None,
            "input_without_gradient": any(tensor.value is None for tensor in tensors_in(args)),
        }
        self.traits.update(trait for trait, true in holds.items() if true)
        self.last_outermost_call = run.outermost_call
        if run.recomputation:
            run.awaits_recomputation = True
            for hooks in self.hooks.values():
                hooks.awaits_recomputation = True


class _HookedCall:
    """One call of a module, from its first pre-hook to its backward hooks."""

    def __init__(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module = module
        self.args = args
        self.kwargs = kwargs
        self.output: Any = None
        self.finished_hooks: list[Hook] = []
        self.backward_hooks = self._hooks("backward_pre", "backward")
        self.grad_output: tuple[Any, ...] | None = None
        self.has_input_node = False
        if self.backward_hooks:
            module.traits.add("module_has_gradient_hook")
            current().traits.add("some_module_has_gradient_hook")
        self._note_kinds()
        for hook in self._hooks(*MODULE_HOOKS):
            if "global" in hook.owner.traits:
                hook.surroundings.append(module.traits)

    def run(self) -> Any:
        try:
            self._run_pre_hooks()
            self._run_forward()
            self._note_kinds()  # a pre-hook may have added a forward hook
            self._run_forward_hooks()
        except KeyError:
            self._run_always_call_hooks()
            raise
        self._check_backward_hooks("backward_pre", "backward")
        if self.backward_hooks:
            outputs = pass_through_copies(tensors_in(self.output), self._on_output_gradients)
            self._watch_for_changes(outputs)
            self.output = repacked(self.output, outputs)
        return self.output

    def _note_kinds(self) -> None:
        self.module.traits.update(f"module_has_{hook.owner.kind}" for hook in self._hooks(*MODULE_HOOKS))

    def _lists(self, kind: str) -> list[HookList]:
        """Global hooks run before the module's own."""
        shared = current().global_hooks.get(kind)
        return [shared, self.module.hooks[kind]] if shared else [self.module.hooks[kind]]

    def _hooks(self, *kinds: str) -> list[Hook]:
        return [hook for kind in kinds for hooks in self._lists(kind) for hook in hooks.hooks]

    def _each(self, kind: str) -> Iterator[Hook]:
        """The hooks to run now, as they were before the first of them ran."""
        chosen = self._hooks(kind)
        if len(chosen) > 1:  # also a global hook and one of the module's own
            for hook in chosen:
                hook.traits.add("one_of_several")
        for hooks in self._lists(kind):
            hooks.is_running = True
        try:
            yield from chosen
        finally:
            for hooks in self._lists(kind):
                hooks.is_running = False

    # The forward direction

    def _run_pre_hooks(self) -> None:
        for hook in self._each("forward_pre"):
            if "with_kwargs" in hook.traits:
                result = hook(self.module, self.args, self.kwargs)
                if result is not None:
                    self.args, self.kwargs = result
                continue
            result = hook(self.module, self.args)
            if isinstance(result, tuple):
                self.args = result
            elif result is not None:
                hook.traits.add("returns_bare")
                self.args = (result,)

    def _run_forward(self) -> None:
        run = current()
        forward_hooks = self._hooks("forward")
        if self.backward_hooks:
            inputs = tensors_in(self.args)
            self.has_input_node = run.records_gradients and any(tensor.value for tensor in inputs)
            inputs = pass_through_copies(inputs, self._on_input_gradients)
            self._watch_for_changes(inputs)
            self.args = repacked(self.args, inputs)
        self.output = self.module.compute(self.args, self.kwargs)
        if self._hooks("forward") != forward_hooks:
            run.ambiguous("a module's forward hooks change while it runs")

    def _run_forward_hooks(self) -> None:
        for hook in self._each("forward"):
            self.finished_hooks.append(hook)
            result = self._call_forward_hook(hook)
            if result is not None:
                self.output = result

    def _run_always_call_hooks(self) -> None:
        current().traits.add("exception")
        for hook in self._each("forward"):
            if "always_call" not in hook.traits or hook in self.finished_hooks:
                continue
            # An error of such a hook neither hides the first one nor stops the later hooks.
            with contextlib.suppress(KeyError):
                result = self._call_forward_hook(hook)
                if result is not None:
                    self.output = result

    def _call_forward_hook(self, hook: Hook) -> Any:
        if "with_kwargs" in hook.traits:
            return hook(self.module, self.args, self.kwargs, self.output)
        return hook(self.module, self.args, self.output)

    # The backward direction

    def _watch_for_changes(self, tensors: Sequence[Tensor]) -> None:
        def check() -> None:
            if any(tensor.version or tensor.is_unknown for tensor in tensors):
                self.module.traits.add("edge_changed_in_place")

        current().last_checks.append(check)

    def _check_backward_hooks(self, *kinds: str) -> None:
        if self._hooks(*kinds) != [hook for hook in self.backward_hooks if hook.owner.kind in kinds]:
            current().ambiguous("a module's backward hooks change between its call and the backward pass")

    def _on_output_gradients(self, *grad_output: Any) -> tuple[Any, ...]:
        self._check_backward_hooks("backward_pre", "backward")
        if any(gradient is None for gradient in grad_output):
            self.module.traits.add("unused_output")
        for hook in self._each("backward_pre"):
            grad_output = _checked(hook(self.module, grad_output), grad_output)
        self.grad_output = grad_output
        if self.has_input_node:
            current().last_checks.append(self._check_inputs_were_reached)
        else:
            self._on_input_gradients(*[None] * len(self.args))
        return grad_output

    def _on_input_gradients(self, *grad_input: Any) -> tuple[Any, ...]:
        if self.grad_output is None:
            current().ambiguous("a gradient reaches a module's input, and none has come to its output")
            return grad_input
        self._check_backward_hooks("backward")
        if any(gradient is None for gradient in grad_input):
            self.module.traits.add("unused_input")
        for hook in self._each("backward"):
            if "input_without_gradient" in self.module.traits:
                hook.has_exact_calls = False  # a framework may compute that gradient all the same
            grad_input = _checked(hook(self.module, grad_input, self.grad_output), grad_input)
        self.grad_output = None
        return grad_input

    def _check_inputs_were_reached(self) -> None:
        if self.grad_output is not None:
            current().ambiguous("a gradient comes to a module's output, and none reaches its input")


def _checked(result: Any, before: tuple[Any, ...]) -> tuple[Any, ...]:
    if result is None:
        return before
    if not isinstance(result, tuple) or len(result) != len(before):
        raise InvalidProgram("a backward hook must return one gradient for each that it was given")
    return result


def tensors_in(packed: Any) -> list[Tensor]:
    """The tensors of a module's arguments or of its result."""
    if isinstance(packed, dict):
        packed = list(packed.values())
    if not isinstance(packed, tuple | list):
        packed = [packed]
    return [item for item in packed if isinstance(item, Tensor)]


def repacked(packed: Any, tensors: Sequence[Tensor]) -> Any:
    """`packed`, with these tensors in the place of its own."""
    remaining = iter(tensors)

    def replaced(item: Any) -> Any:
        return next(remaining) if isinstance(item, Tensor) else item

    if isinstance(packed, dict):
        return {key: replaced(item) for key, item in packed.items()}
    if isinstance(packed, tuple | list):
        return type(packed)(replaced(item) for item in packed)
    return replaced(packed)


def register_global(kind: str, function: Callable[..., Any], **options: bool) -> Hook:
    hooks: HookList = current().global_hooks.setdefault(kind, HookList(kind, {"global"}))
    return hooks.add(function, **options)
