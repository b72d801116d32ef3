"""Hooks, and the lists that hold them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from hookmatrix_cell.programs.model import GRADIENT_HOOKS, MODULE_HOOKS
from hookmatrix_cell.programs.reference.run import current


class Hook:
    """One registration of a function. It is also the handle that removes it."""

    def __init__(self, owner: HookList, function: Callable[..., Any], traits: set[str]) -> None:
        self.owner = owner
        self.function = function
        self.traits = traits
        self.surroundings = [owner.traits]
        """The traits of the modules or tensors that it hangs on."""
        self.calls = 0
        self.has_exact_calls = True
        """False if frameworks may rightly differ in how often they call it, or with what."""
        current().hooks.append(self)

    def __call__(self, *arguments: Any) -> Any:
        run = current()
        self.calls += 1
        if run.recomputation:
            self.has_exact_calls = False
        with run.within(running_hook=self, frame=next(run.counter)):
            result = self.function(*arguments)
        if result is not None:
            self.traits.add("replaces")
        return result

    def remove(self) -> None:
        if self not in self.owner.hooks:
            self.traits.add("removed_twice")
            return
        self.traits.add("removed")
        self.traits |= self.owner.note_change("removed")
        self.owner.hooks.remove(self)


class HookList:
    """The hooks of one kind on one module, tensor or optimiser."""

    def __init__(self, kind: str, traits: set[str]) -> None:
        self.kind = kind
        self.traits = traits
        """The traits of what the hooks hang on."""
        self.hooks: list[Hook] = []
        self.is_running = False
        self.was_compiled = False
        self.awaits_recomputation = False
        self.is_in_a_graph = False
        """For hooks on a leaf, whether the present pass has used it."""

    def add(self, function: Callable[..., Any], **options: bool) -> Hook:
        """The options are `prepend`, `with_kwargs` and `always_call`."""
        traits = {self.kind, *(name for name, chosen in options.items() if chosen)}
        hook = Hook(self, function, traits | self.note_change("added"))
        if options.get("prepend"):
            self.hooks.insert(0, hook)
        else:
            self.hooks.append(hook)
        if len(self.hooks) > 1:
            for each in self.hooks:
                each.traits.add("one_of_several")
        return hook

    def note_change(self, verb: str) -> set[str]:
        """The traits of a hook that is now being `added` or `removed`."""
        run = current()
        traits = set()
        if run.running_hook and verb == "added":
            traits.add("added_by_hook")
        if run.in_compiled_code:
            traits.add(f"{verb}_in_compiled_code")
        if self.was_compiled:
            traits.add(f"{verb}_after_compiling")
        if self.is_running:
            traits.add(f"{verb}_while_running")

        if run.in_backward and not self.is_running:
            run.ambiguous("the order of a backward pass decides whether a change of hooks comes in time")
        registers_again = self.kind == "tensor" and verb == "added"
        if run.recomputation and not registers_again:
            run.ambiguous("recomputation repeats a change of hooks")
        awaits_recomputation = run.awaits_recomputation if "global" in self.traits else self.awaits_recomputation
        # A reentrant recomputation calls a module with the backward hooks that it has by then.
        if awaits_recomputation and (self.kind in MODULE_HOOKS or self.kind not in GRADIENT_HOOKS):
            run.ambiguous("hooks change between a call and its recomputation")
        return traits

    def each(self) -> Iterator[Hook]:
        """The hooks to run now. A change to the list takes effect from the next time."""
        self.is_running = True
        try:
            yield from list(self.hooks)
        finally:
            self.is_running = False

    def chain(self, value: Any, *leading: Any) -> Any:
        """Call `hook(*leading, value)` for each hook. A result other than None is the next value."""
        for hook in self.each():
            result = hook(*leading, value)
            if result is not None:
                value = result
        return value
