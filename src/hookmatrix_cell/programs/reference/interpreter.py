"""What the expressions and statements of a program mean, in a module, a hook or a pass."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from hookmatrix_cell.programs import model, tree
from hookmatrix_cell.programs.model import Expression, HookFunction, Layer, Program, Statement
from hookmatrix_cell.programs.reference import features
from hookmatrix_cell.programs.reference.hooks import Hook
from hookmatrix_cell.programs.reference.modules import Module, register_global
from hookmatrix_cell.programs.reference.run import InvalidProgram, Run
from hookmatrix_cell.programs.reference.tensors import Tensor

Scope = dict[str, Any]

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "scale": lambda constant, x: x * constant,
    "shift": lambda constant, x: x + constant,
    "add": lambda _, x, y: x + y,
    "multiply": lambda _, x, y: x * y,
    "matmul": lambda _, x, y: x @ y,
    "relu": lambda _, x: x.relu(),
    "detach": lambda _, x: x.detach(),
    "transpose": lambda _, x: x.transpose(),
    "whole_view": lambda _, x: x.view(lambda array: array),
    "custom": lambda _, x: features.custom_gradient(x, forward=3.0, backward=5.0),
    "tuple": lambda _, *items: items,
    # For gradients. It keeps None and zero, which frameworks use alike, and two of them do not commute.
    "scale_plus_sign": lambda constant, x: None if x is None else x * constant + x.sign(),
}


@dataclass(frozen=True, kw_only=True)
class Semantics:
    """What the reference needs to know of the framework and the mode."""

    compiles: bool = False
    saves: bool = False
    """Whether the compiled model is read back from a file, and so has weights and hooks of its own."""
    compiles_whole_pass: bool = False
    compiles_in_place: bool = False
    """Whether a module cannot be called eagerly once it is compiled."""
    stores_gradients: bool = True
    differentiates_functions: bool = False
    """Whether tensors need gradients only inside the function that is being differentiated."""
    linear_is_transposed: bool = True
    """Whether a linear layer computes `x @ weight.T`."""


@functools.lru_cache(maxsize=4096)
def _code(text: str, mode: str) -> CodeType:
    return compile(text, "<operand>", mode)


def _pack(items: Sequence[Any], packing: str) -> Any:
    if packing == "dict":
        return dict(enumerate(items))
    return list(items) if packing == "list" else tuple(items)


class Interpreter:
    def __init__(self, program: Program, semantics: Semantics, run: Run) -> None:
        self.program = program
        self.semantics = semantics
        self.run = run
        self.classes = {module.name: module for module in program.classes}
        self.definitions = {hook.name: hook for hook in program.hooks}
        self.functions = {hook.name: functools.partial(self._call_hook, hook) for hook in program.hooks}
        self.globals: Scope = {"__builtins__": {}}
        self.logs: dict[str, list[Any]] = {hook.name: [] for hook in program.hooks if hook.records}
        self.unsure_logs: set[str] = set()
        self.compiled: set[str] = set()
        self.has_changed_a_module = False
        """Whether a module was compiled in place."""
        self.pass_has_a_loss = False

    # Expressions

    def look_up(self, operand: str, scope: Scope) -> Any:
        if operand in scope:
            return scope[operand]
        # An operand is Python text that the writer copies as it is, so Python reads it here too.
        return eval(_code(operand, "eval"), self.globals, scope)

    def tensor(self, expression: Expression, scope: Scope) -> Tensor:
        value = self._evaluate(expression, scope)
        if not isinstance(value, Tensor):
            raise InvalidProgram(f"{expression} is not a tensor")
        value.check_is_known()
        return value

    def _evaluate(self, expression: Expression, scope: Scope) -> Any:
        if isinstance(expression, str):
            return self.look_up(expression, scope)
        if isinstance(expression, model.Call):
            return self._call(expression, scope)
        if isinstance(expression, model.HookOperator):
            result, hook = features.hook_operator(self.tensor(expression.value, scope), self.functions[expression.hook])
            self._describe(hook, self.definitions[expression.hook])
            return result
        if expression.kind == "transpose":
            self.run.traits.add("transposition")
        read = self._evaluate if expression.kind == "scale_plus_sign" else self.tensor
        operands = [read(operand, scope) for operand in expression.operands]
        return _OPERATIONS[expression.kind](expression.constant, *operands)

    def _call(self, call: model.Call, scope: Scope) -> Any:
        module = self.look_up(call.module, scope)
        args = [self.tensor(argument, scope) for argument in call.arguments]
        if call.route in {"recompute", "reentrant"}:
            return features.call_recomputed(module, *args, reentrant=call.route == "reentrant")
        if call.route in {"thread", "functional_call"}:
            self.run.traits.add(call.route)
        if call.route == "thread" and not self.run.records_gradients:
            self.run.ambiguous("a thread may or may not inherit that gradients are off")
        kwargs = {"z": args.pop()} if call.keyword else {}
        if call.route == "compiled" and self.semantics.compiles:
            if call.module not in self.compiled:
                raise InvalidProgram(f"{call.module} has not been compiled")
            return features.call_compiled(module, *args, **kwargs)
        is_always_compiled = self.has_changed_a_module or self.semantics.compiles_whole_pass
        if self.compiled and scope is self.globals and is_always_compiled:
            self.run.ambiguous("the module cannot be called eagerly any more")
        return module(*args, **kwargs)

    # Modules and hooks

    def make(self, layer: Layer) -> Module:
        if layer.name not in self.classes:
            return self._make_built_in(layer)
        definition = self.classes[layer.name]

        def forward(module: Module, *args: Any, **kwargs: Any) -> Any:
            positional = definition.parameters[: len(definition.parameters) - len(kwargs)]
            scope = {"self": module, **dict(zip(positional, args, strict=True)), **kwargs}
            self.execute(definition.body, scope)
            results = [self.tensor(result, scope) for result in definition.returns]
            return results[0] if len(results) == 1 else _pack(results, definition.packing)

        module = Module(layer.name, forward)
        if definition.weight is not None:
            module.weight = Tensor.leaf(model.WEIGHTS[definition.weight], "on_weight")
        for child in definition.children:
            setattr(module, child.name, self.make(child.layer))
        return module

    def _make_built_in(self, layer: Layer) -> Module:
        forwards: dict[str, Callable[..., Any]] = {
            "Identity": lambda module, x: x,
            "ReLU": lambda module, x: x.relu(),
            "Custom": lambda module, x: _OPERATIONS["custom"](0, x),
            "Linear": self._linear,
            "Sequential": lambda module, x: functools.reduce(lambda h, each: each(h), module.children.values(), x),
        }
        module = Module(layer.name, forwards[layer.name])
        if layer.name == "Custom":
            module.traits.add("on_custom_module")
        if layer.name == "Linear":
            module.weight = Tensor.leaf(model.WEIGHTS[0], "on_weight")
        if layer.name == "Sequential" and not layer.members:
            raise InvalidProgram("a sequence needs a member")
        for index, member in enumerate(layer.members):
            child = self.make(member)
            child.traits.add("in_sequential")
            setattr(module, str(index), child)
        return module

    def _linear(self, module: Any, x: Tensor) -> Tensor:
        weight: Tensor = module.weight
        return x @ (weight.transpose() if self.semantics.linear_is_transposed else weight)

    def _call_hook(self, hook: HookFunction, *arguments: Any) -> Any:
        scope = dict(zip(hook.parameters, arguments, strict=False))  # a last `*rest` takes nothing
        scope["__hook__"] = hook.name
        self.execute(hook.body, scope)
        if not hook.returns and hook.kind == "operator":
            raise InvalidProgram("an in-graph hook must give the gradient")
        if not hook.returns:
            return None
        results = [self._evaluate(result, scope) for result in hook.returns]
        if hook.returns_bare and not hook.with_kwargs:
            return results[0]
        if hook.kind == "forward":
            return results[0] if hook.returns_bare else _pack(results, hook.packing)
        if hook.with_kwargs and hook.new_keyword:
            return tuple(results), {"z": self.tensor(hook.new_keyword, scope)}
        if hook.with_kwargs:
            return tuple(results), scope["kwargs"]
        return tuple(results)

    def _register(self, statement: model.Register, scope: Scope) -> None:
        definition = self.definitions[statement.hook]
        function = self.functions[statement.hook]
        options = {
            "prepend": statement.prepend,
            "always_call": statement.always_call,
            "with_kwargs": definition.with_kwargs,
        }
        if statement.target is None:
            hook = register_global(definition.kind, function, **options)
        elif definition.kind in {"tensor", "node_pre", "accumulate", "multi_grad"}:
            tensor = self.tensor(statement.target, scope)
            needs_gradient = tensor.value is not None and self.pass_has_a_loss
            if self.semantics.differentiates_functions and not needs_gradient and (tensor.base or tensor.views):
                self.run.ambiguous("a framework may refuse to hook a view, or its base, that is not differentiated")
            if self.semantics.differentiates_functions and tensor.value is None:
                self.run.ambiguous("a framework that cannot be asked beforehand may refuse to hook a detached tensor")
            if statement.guarded and tensor.value is None:
                if tensor.base and tensor.base.value:
                    self.run.ambiguous("a view that was taken with gradients off may or may not need a gradient")
                if self.semantics.saves and self.run.in_compiled_code:
                    self.run.ambiguous("saving may or may not look into a branch that is never taken")
                self.unsure_logs.add(statement.hook)
                return
            hook = self._register_on_tensor(statement, tensor, scope)
        else:
            hook = self.look_up(statement.target, scope).hooks[definition.kind].add(function, **options)
        self._describe(hook, definition)
        if statement.handle:
            scope[statement.handle] = hook

    def _register_on_tensor(self, statement: model.Register, tensor: Tensor, scope: Scope) -> Hook:
        kind = self.definitions[statement.hook].kind
        function = self.functions[statement.hook]
        recomputation = self.run.recomputation
        if recomputation and recomputation.reentrant and not statement.guarded:
            raise InvalidProgram("the first run of a reentrant recomputation has no gradients to hook")
        if recomputation and recomputation.reentrant and tensor.is_from_outside(recomputation):
            self.run.ambiguous(
                "the first run of a reentrant recomputation hooks a tensor from outside, or a view of it"
            )
        if kind == "accumulate":
            return tensor.register_accumulate_hook(function)
        if kind == "node_pre":
            return tensor.register_node_hook(function)
        if kind == "multi_grad":
            return features.multi_grad_hook([tensor, self.tensor(statement.second_target or "", scope)], function)
        return tensor.register_hook(function)

    def _describe(self, hook: Hook, definition: HookFunction) -> None:
        """Add the traits that show in the hook's source."""
        if not definition.returns:
            hook.traits.add("returns_none")
        if "module.weight" in tree.operands(definition):
            hook.traits.add("uses_weight")
        if definition.records:
            hook.traits.add("records")
        if any(isinstance(statement, model.Remove | model.Register) for statement in definition.body):
            hook.traits.add("changes_hooks")

    # Statements

    def execute(self, body: Sequence[Statement], scope: Scope) -> None:
        for statement in body:
            match statement:
                case model.Let(name, value):
                    scope[name] = self._evaluate(value, scope)
                case model.Change(operand, constant):
                    tensor = self.tensor(operand, scope)
                    tensor.change(tensor * constant)
                case model.Store():
                    self._store(statement, scope)
                case model.Register():
                    self._register(statement, scope)
                case model.Remove(handle):
                    self.look_up(handle, scope).remove()
                case model.Record(operand):
                    self._record(operand, scope)
                case model.Break():
                    if self.run.in_compiled_code:
                        self.run.traits.add("graph_break")
                case model.Raise():
                    raise _PlantedError
                case model.With(context, inner):
                    with self._context(context):
                        self.execute(inner, scope)
                case _:
                    raise InvalidProgram(f"{statement} is allowed only at the top level")

    def _record(self, operand: str, scope: Scope) -> None:
        hook = self.definitions[scope["__hook__"]]
        if hook.kind in model.GRADIENT_HOOKS and self.look_up(operand, scope) is None:
            self.logs[hook.name].append(None)
        else:
            self.logs[hook.name].append(self.tensor(operand, scope).data.tolist())

    def _store(self, store: model.Store, scope: Scope) -> None:
        value = self._evaluate(store.value, scope)
        if self.look_up(store.target, scope) is None and value is not None:
            raise InvalidProgram(f"there is no {store.target} to replace")
        if scope is self.globals and isinstance(store.value, str):
            self.run.traits.add("tied")
        elif self.run.running_hook:
            self.run.running_hook.traits.add("replaces")
        exec(_code(f"{store.target} = __value__", "exec"), self.globals, scope | {"__value__": value})

    def _context(self, name: str) -> contextlib.AbstractContextManager[Any]:
        if name == "suppress":
            return contextlib.suppress(_PlantedError)
        if name == "saved_tensors":
            return features.saved_tensor_hooks()
        self.run.traits.add(name)
        if name in model.NEUTRAL_CONTEXTS:
            return self.run.within(in_autocast=self.run.in_autocast or name == "autocast")
        return self.run.within(records_gradients=False)


class _PlantedError(KeyError):
    """What `Raise` raises, as opposed to the KeyError of a program that is not valid."""
