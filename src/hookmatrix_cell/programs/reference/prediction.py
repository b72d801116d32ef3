"""Run a program's top level on the reference, and say what a framework must give for it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hookmatrix_cell.programs import model
from hookmatrix_cell.programs.model import Program, Statement
from hookmatrix_cell.programs.reference import features
from hookmatrix_cell.programs.reference.interpreter import Interpreter, Semantics
from hookmatrix_cell.programs.reference.modules import Module
from hookmatrix_cell.programs.reference.run import InvalidProgram, NoRightAnswer, Run, new_run
from hookmatrix_cell.programs.reference.tensors import Tensor, gradients

ZEROS = [[0.0, 0.0], [0.0, 0.0]]


@dataclass(frozen=True, kw_only=True)
class Prediction:
    checks: Mapping[str, Any]
    """The right value of each check, by its label, as nested lists."""
    traits: Sequence[frozenset[str]]
    """The traits of each hook."""
    exercises_a_hook: bool


def predict(program: Program, semantics: Semantics) -> Prediction:
    """Raises NoRightAnswer."""
    with new_run() as run:
        top_level = _TopLevel(program, semantics, run)
        try:
            top_level.run_program()
        except (InvalidProgram, LookupError, NameError, AttributeError, TypeError, ValueError) as error:
            # A framework would end with the same errors of Python's: a name is unbound, or a call does not fit.
            raise NoRightAnswer(f"not valid: {error}") from error
        traits = run.finish()
    exercised = any(hook.calls or "removed" in hook.traits for hook in run.hooks)
    return Prediction(checks=top_level.checks, traits=traits, exercises_a_hook=exercised)


def comparable_log(values: Sequence[Any], kind: str) -> list[Any]:
    """A hook's recorded values, without what frameworks may rightly differ in: zero gradients, and their order."""
    if kind in model.GRADIENT_HOOKS:
        values = [value for value in values if value not in (None, ZEROS)]
        # A wrong framework may give values of several shapes, which have no order.
        with contextlib.suppress(TypeError):
            return sorted(values)
    return list(values)


class _TopLevel:
    def __init__(self, program: Program, semantics: Semantics, run: Run) -> None:
        self.program = program
        self.semantics = semantics
        self.run = run
        self.interpreter = Interpreter(program, semantics, run)
        self.globals = self.interpreter.globals
        self.checks: dict[str, Any] = {}
        self.check_number = 0

    def run_program(self) -> None:
        for step in self.program.steps:
            self._step(step)
        for name, values in self.interpreter.logs.items():
            registrations = [hook for hook in self.run.hooks if hook.function is self.interpreter.functions[name]]
            if name not in self.interpreter.unsure_logs and all(hook.has_exact_calls for hook in registrations):
                definition = self.interpreter.definitions[name]
                self.checks[definition.log] = comparable_log(values, definition.kind)

    def _step(self, step: Statement) -> None:
        if self.semantics.saves and self.interpreter.compiled and not isinstance(step, model.Pass):
            self.run.ambiguous("a saved model does not follow later changes")
        match step:
            case model.Create(name, layer):
                self.globals[name] = self.interpreter.make(layer)
            case model.Copy(name, module, pickled):
                self.run.traits.add("pickle" if pickled else "deep_copy")
                if self.interpreter.compiled:
                    self.run.ambiguous("a compiled module may or may not be copied")
                self.globals[name] = features.copy_of(self._module(module), {})
            case model.Compile(module, through_function):
                self._module(module)
                if self.semantics.compiles:
                    self.interpreter.compiled.add(module)
                    self.interpreter.has_changed_a_module |= self.semantics.compiles_in_place and not through_function
            case model.Freeze(weight, frozen):
                self.run.traits.add("freezing")
                self.interpreter.tensor(weight, self.globals).is_frozen = frozen
            case model.NeutralChange(module, how):
                self.run.traits.add(how)
                target = self.interpreter.look_up(module, self.globals)
                if how in {"pruning", "parametrization"} and target.weight is None:
                    raise InvalidProgram(f"{module} has no weight")
                if how == "parametrization" and self.run.global_hooks:
                    self.run.ambiguous("a parametrization calls modules of its own, on which global hooks run")
            case model.MakeOptimizer(module):
                self.globals["optimizer"] = features.Optimizer(self._module(module).weights(), model.LEARNING_RATE)
            case model.Step():
                self.globals["optimizer"].step()
            case model.SaveState(module):
                self._check_nothing_is_tied()
                self.globals["saved"] = features.save_state(self._module(module), {})
            case model.LoadState(module):
                # The saved tensors may share memory with the weights, so they are good for one use.
                features.load_state(self._module(module), self.globals.pop("saved"))
            case model.Observe(operand):
                self.check_number += 1
                values = self.interpreter.tensor(operand, self.globals).data.tolist()
                self.checks[model.value_label(operand, self.check_number)] = values
            case model.Pass():
                self._pass(step)
            case _:
                self.interpreter.execute([step], self.globals)

    def _module(self, operand: str) -> Module:
        module = self.interpreter.look_up(operand, self.globals)
        if not isinstance(module, Module):
            raise InvalidProgram(f"{operand} is not a module")
        return module

    def _check_nothing_is_tied(self) -> None:
        if "tied" in self.run.traits:
            self.run.ambiguous("a state dict may hold a shared weight once or twice")

    # Passes

    def _pass(self, step: model.Pass) -> None:
        self.check_number += 1
        self.interpreter.pass_has_a_loss = bool(step.loss)
        scope = self.globals
        before = set(scope)
        for given in step.inputs:
            values = model.INPUTS[given.values]
            scope[given.name] = Tensor.leaf(values, needs_gradient=given.needs_gradient)
        is_compiled = bool(self.semantics.compiles_whole_pass and self.interpreter.compiled and step.loss)
        with self.run.within(in_compiled_code=is_compiled):
            self.interpreter.execute(step.body, scope)
        for operand in step.outputs:
            self.checks[model.value_label(operand, self.check_number)] = self.interpreter.tensor(
                operand, scope
            ).data.tolist()
        if step.loss:
            found = self._differentiate(step)
            for operand, gradient in zip(step.gradients, found, strict=True):
                values = ZEROS if gradient is None else gradient.data.tolist()
                self.checks[model.gradient_label(operand, self.check_number)] = values
        # For some frameworks a pass is written as a function, so its variables end with it.
        for name in set(scope) - before:
            del scope[name]
        self.run.awaits_recomputation = False
        for hook in self.run.hooks:
            hook.owner.awaits_recomputation = False
            hook.owner.is_in_a_graph = False

    def _differentiate(self, step: model.Pass) -> list[Tensor | None]:
        self.run.traits.add(f"by_{step.method}")
        terms = [self.interpreter.tensor(operand, self.globals) for operand in step.loss]
        loss = functools.reduce(Tensor.__add__, terms)
        wanted = [self.interpreter.tensor(operand, self.globals) for operand in step.gradients]
        if not all(tensor.is_given and tensor.value for tensor in wanted) or len(set(wanted)) < len(wanted):
            raise InvalidProgram("only inputs and trainable weights are differentiated, each once")
        if step.method in {"backward", "twice"}:
            if not self.semantics.stores_gradients:
                raise InvalidProgram("this framework has only functional gradients")
            for _ in range(2 if step.method == "twice" else 1):
                gradients(loss, None)
            return [tensor.grad for tensor in wanted]
        if not wanted:
            raise InvalidProgram("a functional gradient needs something to differentiate")
        self.run.traits.add("functional_gradient")
        if step.method == "transform":
            self.interpreter.unsure_logs.update(self.interpreter.logs)  # a tensor must not leave a transformed function
        if step.method == "second_order":
            (first,) = gradients(loss, wanted, create_graph=True)
            if first is None:
                raise InvalidProgram("the loss does not depend on the input")
            loss = first
        return gradients(loss, wanted)
