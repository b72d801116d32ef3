"""What hooks meet besides plain calls: compilers, recomputation, copies, state dicts and optimisers."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hookmatrix_cell.programs.model import MODULE_HOOKS, STEP_HOOKS
from hookmatrix_cell.programs.reference.hooks import Hook, HookList
from hookmatrix_cell.programs.reference.modules import Module, repacked, tensors_in
from hookmatrix_cell.programs.reference.run import InvalidProgram, Recomputation, current
from hookmatrix_cell.programs.reference.tensors import Tensor, operation, pass_through_copies


def call_compiled(root: Module, *args: Any, **kwargs: Any) -> Any:
    """Compiling must change nothing, so this is a plain call that leaves traits."""
    run = current()
    root.traits.add("on_compiled_root")
    for child in list(root.modules())[1:]:
        child.traits.add("on_compiled_child")
    for tensor in tensors_in([*args, *kwargs.values()]):
        tensor.note("on_compiled_input")
    with run.within(in_compiled_code=True):
        output = root(*args, **kwargs)
    for tensor in tensors_in(output):
        tensor.note("on_compiled_output")

    for module in root.modules():
        for kind in MODULE_HOOKS:
            module.hooks[kind].was_compiled = True
        if module.weight and module.weight.value:
            module.weight.value.hooks.was_compiled = True
    earlier_roots = run.compiled_instances[root.class_name]
    if earlier_roots - {root}:
        run.traits.add("second_instance_compiled")
    earlier_roots.add(root)
    return output


def call_recomputed(module: Module, *args: Tensor, reentrant: bool) -> Any:
    """Recomputation must change no value and no gradient, so this too is a plain call."""
    run = current()
    run.traits.add("recomputation")
    if reentrant:
        run.traits.add("reentrant_recomputation")
    if run.recomputation:
        run.ambiguous("recomputations are nested")
    if reentrant and run.records_gradients and not any(tensor.value for tensor in args):
        run.ambiguous("a reentrant recomputation needs an input with a gradient")
    kept = [tensor.saved() for tensor in args]

    def unchanged(*gradients: Any) -> Sequence[Any]:
        return gradients

    def recompute(*gradients: Any) -> Sequence[Any]:
        for load in kept:
            load()
        return gradients

    inputs = pass_through_copies(args, unchanged)
    with run.within(recomputation=Recomputation(reentrant=reentrant)):
        output = module(*inputs)
    outputs = tensors_in(output)
    if reentrant and isinstance(output, list | dict):
        run.ambiguous("a reentrant recomputation sees no tensors in a list or a dict")
    if reentrant and run.records_gradients and not all(tensor.value for tensor in outputs):
        run.ambiguous("a reentrant recomputation makes every output need a gradient")
    if reentrant and not run.records_gradients and any(tensor.value for tensor in outputs):
        run.ambiguous("with gradients off, a reentrant recomputation may or may not detach an input that it returns")
    originals = [tensor.value.original for tensor in outputs if tensor.value]
    if reentrant and len(set(originals)) < len(originals):
        run.ambiguous("a reentrant recomputation may join the gradients of a tensor that it returns twice")
    results = pass_through_copies(outputs, recompute, "on_recomputed_output")

    def check_views_are_unchanged() -> None:
        if any(tensor.base and result.version for tensor, result in zip(outputs, results, strict=True)):
            run.ambiguous("a framework may refuse to change a view that a reentrant recomputation returns")

    if reentrant:
        run.last_checks.append(check_views_are_unchanged)
    return repacked(output, results)


def custom_gradient(tensor: Tensor, forward: float, backward: float) -> Tensor:
    current().traits.add("custom_gradient")
    result = operation(tensor.data * forward, [tensor], lambda grad: (grad * backward,))
    result.note("on_custom_output")
    return result


def hook_operator(tensor: Tensor, function: Callable[..., Any]) -> tuple[Tensor, Hook]:
    hooks = HookList("operator", set())
    hook = hooks.add(function)
    (result,) = pass_through_copies([tensor], lambda grad: (hooks.chain(grad),))
    return result, hook


def copy_of(module: Module, copies: dict[Any, Any]) -> Module:
    """A deep copy. It has its own registration of each module hook, and none of the hooks on weights."""
    if module in copies:
        known: Module = copies[module]
        return known
    copy = copies[module] = Module(module.class_name, module.forward)
    module.traits.add("copied")
    copy.traits |= module.traits
    for name, child in module.children.items():
        setattr(copy, name, copy_of(child, copies))
    if module.weight:
        module.weight.note("copied")
        if module.weight.grad is not None:
            current().ambiguous("a copy may or may not keep stored gradients")
        fresh = Tensor.leaf(module.weight.data, "on_weight", needs_gradient=not module.weight.is_frozen)
        copy.weight = copies.setdefault(module.weight, fresh)
    for kind, hooks in module.hooks.items():
        copy.hooks[kind].hooks = [Hook(copy.hooks[kind], hook.function, set(hook.traits)) for hook in hooks.hooks]
    return copy


def save_state(module: Module, state: dict[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
    for hook in module.hooks["save_pre"].each():
        hook(module, prefix, False)
    if module.weight:
        state[f"{prefix}weight"] = Tensor(module.weight.data)
    for name, child in module.children.items():
        save_state(child, state, f"{prefix}{name}.")
    for hook in module.hooks["save_post"].each():
        hook(module, state, prefix, {})
    return state


def load_state(module: Module, state: dict[str, Tensor], prefix: str = "") -> None:
    # A hook's edits are not for the caller to see.
    state = dict(state)
    for hook in module.hooks["load_pre"].each():
        hook(module, state, prefix)
    if module.weight:
        module.weight.data = state[f"{prefix}weight"].data
    for name, child in module.children.items():
        load_state(child, state, f"{prefix}{name}.")
    for hook in module.hooks["load_post"].each():
        hook(module, None)


class Optimizer:
    """Plain gradient descent."""

    def __init__(self, weights: Sequence[Tensor], rate: float) -> None:
        if not weights:
            raise InvalidProgram("an optimiser needs a weight")
        self.weights = weights
        self.rate = rate
        self.hooks = {kind: HookList(kind, set()) for kind in STEP_HOOKS}

    def step(self) -> None:
        for hook in self.hooks["step_pre"].each():
            hook(self, (self,), {})
        for weight in self.weights:
            if weight.grad is None:
                continue
            if weight.is_frozen:
                current().ambiguous("an optimiser may or may not apply a frozen weight's old gradient")
            weight.data = Tensor(weight.data - self.rate * weight.grad.data).data
        for hook in self.hooks["step_post"].each():
            hook(self, (self,), {})
        for weight in self.weights:
            weight.grad = None


@contextlib.contextmanager
def saved_tensor_hooks() -> Iterator[None]:
    """Frameworks differ in what they save, so programs use only a pair that must change nothing."""
    run = current()
    run.traits.add("under_saved_tensor_hooks")
    hook = HookList("saved_tensors", set()).add(lambda: None)
    hook()
    yield


def multi_grad_hook(tensors: Sequence[Tensor], function: Callable[..., Any]) -> Hook:
    """A hook that is called once in a pass, when each of the tensors has its gradient."""
    run = current()
    if not run.records_gradients:
        run.ambiguous("a multi-gradient hook may need the graph that leads to its tensors")
    hooks = HookList("multi_grad", set())
    hook = hooks.add(function)
    arrived: dict[int, Tensor] = {}

    def collect(index: int, gradient: Tensor) -> None:
        if index in arrived:
            run.ambiguous("a tensor of a multi-gradient hook gets no gradient")
        arrived[index] = gradient
        if len(arrived) == len(tensors):
            for each in hooks.each():
                each([arrived[place] for place in range(len(tensors))])
            arrived.clear()

    def check() -> None:
        if arrived or run.traits & {"recomputation", "in_place", "by_grad", "by_transform", "by_second_order"}:
            run.ambiguous("frameworks may differ in which gradients a multi-gradient hook waits for")

    for index, tensor in enumerate(tensors):
        run.hooks.remove(tensor.register_hook(functools.partial(collect, index)))
    run.last_checks.append(check)
    return hook
