"""How a program is written in one framework's own API. What the framework lacks is left out of `features`."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from hookmatrix_cell.programs.model import Call, Compile, HookFunction, ModuleClass, Pass
from hookmatrix_cell.programs.reference.interpreter import Semantics
from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import BY_TRAIT, Hook, Target
from hookmatrix_cell.protocol.modes import Family, Mode
from hookmatrix_cell.protocol.spec import Spec
from hookmatrix_cell.protocol.stack import Stack

IN_A_THREAD = "concurrent.futures.ThreadPoolExecutor().submit({module}, {arguments}).result()"

COMMON_FEATURES = frozenset(
    {
        *("weight_hooks", "hooks_in_forward", "changing_hooks", "late_changes"),
        *("two_inputs", "two_outputs", "containers", "keywords", "built_ins", "sequential", "shared", "tied"),
        *("repeated_calls", "local_names", "views", "detach", "products", "custom", "no_grad", "freezing"),
        *("train", "eval", "deep_copy", "pickle", "second_instance", "exceptions", "inputs_without_gradient"),
        *("recording", "several_passes", "grad", "second_order"),
    }
)
"""What every framework can express in eager mode. `generation/` says what each name allows."""

EAGER_FEATURES = frozenset(
    {
        *("second_order", "transform", "node_pre", "multi_grad", "exceptions", "inference", "anomaly_mode"),
        *("forward_mode", "thread", "functional_call"),
    }
)
"""What has no meaning that compilers promise to keep."""

LIVE_FEATURES = frozenset(
    {
        *("weight_hooks", "accumulate", "changing_hooks", "late_changes", "several_passes", "second_instance"),
        *("keywords", "global", "optimizer", "step_pre", "step_post", "save_pre", "save_post", "load_pre"),
        *("load_post", "eager_calls", "graph_break", "saved_tensors", "autocast", "recompute", "reentrant"),
        *("weight_gradients", "inner_no_grad", "inputs_without_gradient", "no_grad"),
    }
)
"""What needs the live model, and so has no meaning for one that is read back from a file."""


@dataclass(frozen=True, kw_only=True)
class WrittenPass:
    lines: list[str]
    outputs: Sequence[str]
    """An expression for each of the pass's outputs."""
    gradients: Sequence[str]


class Syntax(abc.ABC):
    """The templates are filled with `str.format`."""

    imports: ClassVar[str]
    imports_for: ClassVar[Mapping[str, str]] = {}
    """Further imports, each by the text that needs it."""
    eager_features: ClassVar[frozenset[str]]
    """Beside its kinds of hook, which the spec has."""
    module_base: ClassVar[str]
    forward_method: ClassVar[str]
    operations: ClassVar[Mapping[str, str]]
    """By the kind of an `Op`, where the usual text does not serve."""
    layers: ClassVar[Mapping[str, str]]
    global_hooks: ClassVar[str] = ""
    """The namespace of the functions that hook every module."""
    hook_parameters: ClassVar[Mapping[str, str]] = {}
    """By the kind of a hook, where the framework passes other arguments than the usual ones."""
    contexts: ClassVar[Mapping[str, str]]
    routes: ClassVar[Mapping[str, str]] = {}
    """By the route of a `Call`."""
    statements: ClassVar[Mapping[str, str]]
    """By a name that `writer.py` asks for."""
    custom_gradient: ClassVar[str]
    """The definition of the `custom` operation."""
    linear_is_transposed: ClassVar[bool] = True

    def __init__(self, spec: Spec, mode: Mode, stack: Stack) -> None:
        self.spec = spec
        self.mode = mode
        self.device = stack.computes_on
        self.setup = stack.setup

    def setup_steps(self) -> list[str]:
        """The stack's own steps, which make its device and its back ends known."""
        lines = []
        for step in self.setup:
            module, _, function = step.partition(":")
            lines.append(f"import {module}; {module}.{function}()" if function else f"import {module}")
        return lines

    @property
    def is_eager(self) -> bool:
        return self.mode.family is Family.EAGER

    @property
    def can_be_searched(self) -> bool:
        """Programs are not written for a built-in variant of a mode, and cannot show that a mode's own back end ran."""
        if self.mode.is_extra:
            return self.mode.proof is None
        return self.mode.like is None

    @property
    def batch_size(self) -> int:
        """How many programs go to the worker at once. For quick ones, taking turns would take much of the time."""
        return 64 if self.is_eager else 1

    @property
    def saves(self) -> bool:
        return self.mode.family is Family.SAVED

    @property
    def features(self) -> frozenset[str]:
        features = self.eager_features | {kind.trait for kind in self.spec.hooks if kind.trait} | {"weight_gradients"}
        if not self.is_eager:
            features -= EAGER_FEATURES
        if self.semantics.compiles and not self.semantics.compiles_whole_pass:
            features |= {"eager_calls"}
        if not self.is_eager and self.spec.has(Capability.GRAPH_BREAKS, self.mode):
            features |= {"graph_break"}
        if self.saves:
            features -= LIVE_FEATURES
        return features

    @property
    def semantics(self) -> Semantics:
        return Semantics(
            compiles=not self.is_eager and not self.mode.compiles_only_backward,
            saves=self.saves,
            stores_gradients="stored_gradients" in self.eager_features,
            linear_is_transposed=self.linear_is_transposed,
        )

    @abc.abstractmethod
    def tensor(self, values: Any) -> str:
        """A tensor on the device, from which a weight can be made."""

    @abc.abstractmethod
    def input(self, values: Any, *, needs_gradient: bool) -> str: ...

    def device_selection(self) -> list[str]:
        """What a script must do in place of the adapter."""
        return []

    def settings(self) -> list[str]:
        """The lines that make the documented settings which the mode needs, in the worker and in a script."""
        return []

    def clean_up(self) -> list[str]:
        """The lines that make the process ready for the next program, through public names only."""
        return []

    @property
    def annotation_imports(self) -> list[str]:
        """If the mode reads the annotations of a case's hooks, the lines that make their names known."""
        return []

    def signature(self, hook: HookFunction, target: ModuleClass | None) -> str:
        """The parameters of a hook. `target` is the class of its module, unless that is a built-in one."""
        return self.hook_parameters.get(hook.kind, ", ".join(hook.parameters))

    def registration(self, trait: str, *, is_global: bool) -> str:
        """A template with `{hook}`, and with `{target}` unless the hook is global."""
        kind = BY_TRAIT[trait]
        owner = "{target}"
        if kind.target is Target.CALL:
            return self.statements[trait]
        if kind.target is Target.NODE:
            owner = "{target}.grad_fn"
        if is_global:
            kind = Hook[f"GLOBAL_{kind.name}"]
            owner = self.global_hooks
        return f"{owner}.{self.spec.hook_names.get(kind, kind.value)}({{hook}})"

    def result_annotation(self, hook: HookFunction) -> str:
        return ""

    def pre_hook_result(self, result: str) -> str:
        return result

    def removal(self, handle: str, kind: Hook, target: str | None) -> str:
        return f"{handle}.remove()"

    def compilation(self, step: Compile, call: Call, name: str, examples: Sequence[Any]) -> list[str]:
        """Bind `name` to the compiled module. `call` shows how it will be called, and `examples` with what values."""
        raise NotImplementedError(f"{type(self).__name__} cannot write the mode {self.mode.name}")

    @abc.abstractmethod
    def differentiation(self, step: Pass, body: list[str], loss: str) -> WrittenPass:
        """The body of a pass that has a loss, and its backward pass."""

    def count_graphs(self, package: Any, variables: Sequence[Any]) -> int:
        """A number that grows when a program compiles or loads a graph. `variables` holds the program's own.

        It only reads what the framework has recorded.
        """
        return 0


def keywords(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}".replace("'", '"') for name, value in options.items())


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


def calling_function(name: str, call: Call) -> list[str]:
    """A function that passes its arguments on to the module."""
    parameters = ["x", "z"][: len(call.arguments)]
    arguments = ["x", "z=z"] if call.keyword else parameters
    return [f"def {name}({', '.join(parameters)}):", f"    return {call.module}({', '.join(arguments)})"]


def loss_function(step: Pass, body: Sequence[str], results: str) -> list[str]:
    """The pass as a function of its inputs, for a framework that differentiates functions."""
    return [f"def loss_of({input_names(step)}):", *indented([*body, f"return {results}"])]


def backward_pass(step: Pass, grad_function: str) -> tuple[list[str], list[str]]:
    """The lines that differentiate `loss` in torch's manner, and an expression for each of the pass's gradients."""
    wanted = ", ".join(step.gradients)
    returned = [f"grads[{index}]" for index in range(len(step.gradients))]
    stored = [f"{operand}.grad" for operand in step.gradients]
    if step.method == "grad":
        return [f"grads = {grad_function}(loss, [{wanted}], allow_unused=True)"], returned
    if step.method == "second_order":
        first = f"(first,) = {grad_function}(loss, [{wanted}], create_graph=True)"
        second = f"grads = {grad_function}(first.sum(), [{wanted}], allow_unused=True)"
        return [first, second], returned
    if step.method == "twice":
        return ["loss.backward(retain_graph=True)", "loss.backward()"], stored
    return ["loss.backward()"], stored


def input_names(step: Pass) -> str:
    return ", ".join(given.name for given in step.inputs)
