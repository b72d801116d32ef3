"""Run a program on the reference, and say what a framework must give for it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from hookmatrix_cell.programs import model
from hookmatrix_cell.programs.model import Expression, HookFunction, Layer, Program, Statement
from hookmatrix_cell.programs.reference import features
from hookmatrix_cell.programs.reference.hooks import Hook
from hookmatrix_cell.programs.reference.modules import Module, register_global
from hookmatrix_cell.programs.reference.run import InvalidProgram, NoOpinion, Run, new_run
from hookmatrix_cell.programs.reference.tensors import Tensor, gradients

Scope = dict[str, Any]
ZEROS = [[0.0, 0.0], [0.0, 0.0]]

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
    "bend": lambda constant, x: None if x is None else x * constant + x.sign(),
}


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What the reference needs to know of the framework and the mode."""

    compiles: bool = False
    saves: bool = False
    """Whether the compiled model is read back from a file, and so has weights and hooks of its own."""
    compiles_whole_pass: bool = False
    compiles_in_place: bool = False
    """Whether a module cannot be called eagerly once it is compiled."""
    stores_gradients: bool = True
    linear_is_transposed: bool = True
    """Whether a linear layer computes `x @ weight.T`."""


@dataclass(frozen=True, kw_only=True)
class Prediction:
    checks: Mapping[str, Any]
    """The right value of each check, by its label, as nested lists."""
    traits: Sequence[frozenset[str]]
    """The traits of each hook."""
    exercises_a_hook: bool


def predict(program: Program, setting: Setting) -> Prediction:
    """Raises NoOpinion."""
    with new_run() as run:
        interpreter = _Interpreter(program, setting, run)
        try:
            interpreter.run_program()
        except (InvalidProgram, LookupError, NameError, AttributeError, TypeError, ValueError) as error:
            # A framework would end with the same errors of Python's: a name is unbound, or a call does not fit.
            raise NoOpinion(f"not valid: {error}") from error
        traits = run.finish()
    exercised = any(hook.calls or "removed" in hook.traits for hook in run.hooks)
    return Prediction(checks=interpreter.checks, traits=traits, exercises_a_hook=exercised)


def comparable_log(values: Sequence[Any], kind: str) -> list[Any]:
    """A hook's recorded values, without what frameworks may rightly differ in: zero gradients, and their order."""
    if kind in model.GRADIENT_HOOKS:
        return sorted((value for value in values if value not in (None, ZEROS)), key=repr)
    return list(values)


@functools.lru_cache(maxsize=4096)
def _code(text: str, mode: str) -> CodeType:
    return compile(text, "<operand>", mode)


def _pack(items: Sequence[Any], packing: str) -> Any:
    if packing == "dict":
        return dict(enumerate(items))
    return list(items) if packing == "list" else tuple(items)


class _Interpreter:
    def __init__(self, program: Program, setting: Setting, run: Run) -> None:
        self.program = program
        self.setting = setting
        self.run = run
        self.classes = {module.name: module for module in program.classes}
        self.definitions = {hook.name: hook for hook in program.hooks}
        self.functions = {hook.name: functools.partial(self._call_hook, hook) for hook in program.hooks}
        self.globals: Scope = {"__builtins__": {}}
        self.logs: dict[str, list[Any]] = {hook.name: [] for hook in program.hooks if hook.records}
        self.unsure_logs: set[str] = set()
        self.compiled: set[str] = set()
        self.checks: dict[str, Any] = {}
        self.check_number = 0

    def run_program(self) -> None:
        self._execute(self.program.steps, self.globals)
        for name, values in self.logs.items():
            registrations = [hook for hook in self.run.hooks if hook.function is self.functions[name]]
            if name not in self.unsure_logs and all(hook.has_exact_calls for hook in registrations):
                definition = self.definitions[name]
                self.checks[definition.log] = comparable_log(values, definition.kind)

    # Expressions

    def _look_up(self, operand: str, scope: Scope) -> Any:
        if operand in scope:
            return scope[operand]
        # An operand is Python text that the dialects copy as it is, so Python reads it here too.
        return eval(_code(operand, "eval"), self.globals, scope)

    def _tensor(self, expression: Expression, scope: Scope) -> Tensor:
        value = self._evaluate(expression, scope)
        if not isinstance(value, Tensor):
            raise InvalidProgram(f"{expression} is not a tensor")
        value.check_is_known()
        return value

    def _evaluate(self, expression: Expression, scope: Scope) -> Any:
        if isinstance(expression, str):
            return self._look_up(expression, scope)
        if isinstance(expression, model.Call):
            return self._call(expression, scope)
        if isinstance(expression, model.Tap):
            result, hook = features.hook_operator(
                self._tensor(expression.value, scope), self.functions[expression.hook]
            )
            self._describe(hook, self.definitions[expression.hook])
            return result
        read = self._evaluate if expression.kind == "bend" else self._tensor
        operands = [read(operand, scope) for operand in expression.operands]
        return _OPERATIONS[expression.kind](expression.constant, *operands)

    def _call(self, call: model.Call, scope: Scope) -> Any:
        module = self._look_up(call.module, scope)
        args = [self._tensor(argument, scope) for argument in call.arguments]
        if call.route in {"recompute", "reentrant"}:
            return features.call_recomputed(module, *args, reentrant=call.route == "reentrant")
        if call.route in {"thread", "functional_call"}:
            self.run.traits.add(call.route)
        if call.route == "thread" and not self.run.records_gradients:
            self.run.doubt("a thread may or may not inherit that gradients are off")
        kwargs = {"z": args.pop()} if call.keyword else {}
        if call.route == "compiled" and self.setting.compiles:
            if call.module not in self.compiled:
                raise InvalidProgram(f"{call.module} has not been compiled")
            return features.call_compiled(module, *args, **kwargs)
        if self.compiled and scope is self.globals:
            self.run.traits.add("also_run_eagerly")
            changed_module = self.setting.compiles_in_place and "compiled_module" in self.run.traits
            if changed_module or self.setting.compiles_whole_pass:
                self.run.doubt("the module cannot be called eagerly any more")
        return module(*args, **kwargs)

    # Modules and hooks

    def _make(self, layer: Layer) -> Module:
        if layer.name not in self.classes:
            return self._make_built_in(layer)
        definition = self.classes[layer.name]

        def forward(module: Module, *args: Any, **kwargs: Any) -> Any:
            positional = definition.parameters[: len(definition.parameters) - len(kwargs)]
            scope = {"self": module, **dict(zip(positional, args, strict=True)), **kwargs}
            self._execute(definition.body, scope)
            results = [self._tensor(result, scope) for result in definition.returns]
            return results[0] if len(results) == 1 else _pack(results, definition.packing)

        module = Module(layer.name, forward)
        if definition.weight is not None:
            module.weight = Tensor.leaf(model.WEIGHTS[definition.weight], "on_weight")
        for child in definition.children:
            setattr(module, child.name, self._make(child.layer))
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
        module.traits.add("on_custom_module" if layer.name == "Custom" else "on_built_in")
        if layer.name == "Linear":
            module.weight = Tensor.leaf(model.WEIGHTS[0], "on_weight")
        if layer.name == "Sequential" and not layer.members:
            raise InvalidProgram("a sequence needs a member")
        for index, member in enumerate(layer.members):
            child = self._make(member)
            child.traits.add("in_sequential")
            setattr(module, str(index), child)
        return module

    def _linear(self, module: Any, x: Tensor) -> Tensor:
        weight: Tensor = module.weight
        return x @ (weight.transpose() if self.setting.linear_is_transposed else weight)

    def _call_hook(self, hook: HookFunction, *arguments: Any) -> Any:
        scope = dict(zip(hook.parameters, arguments, strict=True))
        scope["__hook__"] = hook.name
        self._execute(hook.body, scope)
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
            return tuple(results), {"z": self._tensor(hook.new_keyword, scope)}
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
            tensor = self._tensor(statement.target, scope)
            if statement.guarded and tensor.value is None:
                self.unsure_logs.add(statement.hook)
                return
            hook = self._register_on_tensor(statement, tensor, scope)
        else:
            hook = self._look_up(statement.target, scope).hooks[definition.kind].add(function, **options)
        self._describe(hook, definition)
        if statement.handle:
            scope[statement.handle] = hook

    def _register_on_tensor(self, statement: model.Register, tensor: Tensor, scope: Scope) -> Hook:
        kind = self.definitions[statement.hook].kind
        function = self.functions[statement.hook]
        recomputation = self.run.recomputation
        if recomputation and recomputation.reentrant and not statement.guarded:
            raise InvalidProgram("the first run of a reentrant recomputation has no gradients to hook")
        if kind == "accumulate":
            return tensor.register_accumulate_hook(function)
        if kind == "node_pre":
            return tensor.register_node_hook(function)
        if kind == "multi_grad":
            return features.multi_grad_hook([tensor, self._tensor(statement.second_target or "", scope)], function)
        return tensor.register_hook(function)

    def _describe(self, hook: Hook, definition: HookFunction) -> None:
        """Add the traits that show in the hook's source."""
        if definition.records:
            hook.traits.add("records")
        if any(isinstance(statement, model.Remove | model.Register) for statement in definition.body):
            hook.traits.add("changes_hooks")

    # Statements

    def _execute(self, body: Sequence[Statement], scope: Scope) -> None:
        for statement in body:
            match statement:
                case model.Let(name, value):
                    scope[name] = self._evaluate(value, scope)
                case model.Change(operand, constant):
                    tensor = self._tensor(operand, scope)
                    tensor.change(tensor * constant)
                case model.Store():
                    self._store(statement, scope)
                case model.Register():
                    self._register(statement, scope)
                case model.Remove(handle):
                    self._look_up(handle, scope).remove()
                case model.Record(operand):
                    self._record(operand, scope)
                case model.Break():
                    if self.run.in_compiled_code:
                        self.run.traits.add("graph_break")
                case model.Raise():
                    raise _PlantedError
                case model.With(context, inner):
                    with self._context(context):
                        self._execute(inner, scope)
                case _:
                    self._step(statement)

    def _record(self, operand: str, scope: Scope) -> None:
        hook = self.definitions[scope["__hook__"]]
        if hook.kind in model.GRADIENT_HOOKS and self._look_up(operand, scope) is None:
            self.logs[hook.name].append(None)
        else:
            self.logs[hook.name].append(self._tensor(operand, scope).data.tolist())

    def _store(self, store: model.Store, scope: Scope) -> None:
        value = self._evaluate(store.value, scope)
        if self._look_up(store.target, scope) is None and value is not None:
            raise InvalidProgram(f"there is no {store.target} to replace")
        if isinstance(value, Module):
            value.traits.add("shared")
        if scope is self.globals:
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

    def _step(self, step: Statement) -> None:
        if self.setting.saves and self.compiled and not isinstance(step, model.Pass):
            self.run.doubt("a saved model does not follow later changes")
        match step:
            case model.Create(name, layer):
                self.globals[name] = self._make(layer)
            case model.Copy(name, module, pickled):
                self.run.traits.add("pickle" if pickled else "deep_copy")
                if self.compiled:
                    self.run.doubt("a compiled module may or may not be copied")
                self.globals[name] = features.copy_of(self._module(module), {})
            case model.Compile(module, through_function):
                self._module(module)
                if self.setting.compiles:
                    self.compiled.add(module)
                    self.run.traits.add("compiled_function" if through_function else "compiled_module")
            case model.Freeze(weight, frozen):
                self.run.traits.add("freezing")
                self._tensor(weight, self.globals).is_frozen = frozen
            case model.Touch(module, how):
                self.run.traits.add(how)
                target = self._look_up(module, self.globals)
                if how in {"pruning", "parametrization"} and target.weight is None:
                    raise InvalidProgram(f"{module} has no weight")
            case model.MakeOptimizer(module):
                self.globals["optimizer"] = features.Optimizer(self._module(module).weights(), model.LEARNING_RATE)
            case model.Step():
                self.run.traits.add("optimizer_step")
                self.globals["optimizer"].step()
            case model.SaveState(module):
                self._check_nothing_is_tied()
                self.globals["saved"] = features.save_state(self._module(module), {})
            case model.LoadState(module):
                self.run.traits.add("state_loaded")
                # The saved tensors may share memory with the weights, so they are good for one use.
                features.load_state(self._module(module), self.globals.pop("saved"))
            case model.Observe(operand):
                self.check_number += 1
                values = self._tensor(operand, self.globals).data.tolist()
                self.checks[model.value_label(operand, self.check_number)] = values
            case model.Pass():
                self._pass(step)

    def _module(self, operand: str) -> Module:
        module = self._look_up(operand, self.globals)
        if not isinstance(module, Module):
            raise InvalidProgram(f"{operand} is not a module")
        return module

    def _check_nothing_is_tied(self) -> None:
        if "tied" in self.run.traits:
            self.run.doubt("a state dict may hold a shared weight once or twice")

    # Passes

    def _pass(self, step: model.Pass) -> None:
        self.check_number += 1
        scope = self.globals
        before = set(scope)
        for given in step.inputs:
            values = model.INPUTS[given.values]
            scope[given.name] = Tensor.leaf(values, "on_input", needs_gradient=given.needs_gradient)
        is_compiled = bool(self.setting.compiles_whole_pass and self.compiled and step.loss)
        with self.run.within(in_compiled_code=is_compiled):
            self._execute(step.body, scope)
        for operand in step.outputs:
            self.checks[model.value_label(operand, self.check_number)] = self._tensor(operand, scope).data.tolist()
        if step.loss:
            found = self._differentiate(step)
            for operand, gradient in zip(step.gradients, found, strict=True):
                values = ZEROS if gradient is None else gradient.data.tolist()
                self.checks[model.gradient_label(operand, self.check_number)] = values
        # Some dialects write a pass as a function, so its variables end with it.
        for name in set(scope) - before:
            del scope[name]
        for hook in self.run.hooks:
            hook.owner.awaits_recomputation = False
            hook.owner.is_in_a_graph = False

    def _differentiate(self, step: model.Pass) -> list[Tensor | None]:
        self.run.traits.add(f"by_{step.method}")
        terms = [self._tensor(operand, self.globals) for operand in step.loss]
        loss = functools.reduce(Tensor.__add__, terms)
        wanted = [self._tensor(operand, self.globals) for operand in step.gradients]
        if not all(tensor.is_given and tensor.value for tensor in wanted) or len(set(wanted)) < len(wanted):
            raise InvalidProgram("only inputs and trainable weights are differentiated, each once")
        if step.method in {"backward", "twice"}:
            if not self.setting.stores_gradients:
                raise InvalidProgram("this framework has only functional gradients")
            for _ in range(2 if step.method == "twice" else 1):
                gradients(loss, None)
            return [tensor.grad for tensor in wanted]
        if not wanted:
            raise InvalidProgram("a functional gradient needs something to differentiate")
        if step.method == "transform":
            self.unsure_logs.update(self.logs)  # a tensor must not leave a transformed function
        if step.method == "second_order":
            (first,) = gradients(loss, wanted, create_graph=True)
            if first is None:
                raise InvalidProgram("the loss does not depend on the input")
            loss = first
        return gradients(loss, wanted)


class _PlantedError(KeyError):
    """What `Raise` raises, as opposed to the KeyError of a program that is not valid."""
