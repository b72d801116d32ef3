"""An adapter that writes source in a framework's own API, in place of calling it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from hookmatrix_cell.case_scripts.draft import CannotWrite, Draft, Variable, values_of
from hookmatrix_cell.frameworks.base.adapter import Adapter, Function, Gradients, Module, Tensor
from hookmatrix_cell.programs import model
from hookmatrix_cell.programs.syntax import Syntax, indented
from hookmatrix_cell.protocol.hook_kinds import Hook, Target

# The members of each class, the arguments of its forward method, and its result.
_CLASSES = {
    "Pair": (("first", "second"), "x", "self.second(self.first(x))"),
    "Unary": (("body",), "x", "self.body(x)"),
    "Binary": (("body",), "x, other", "self.body(x, other)"),
    "Variadic": (("body",), "*args, **kwargs", "self.body(*args, **kwargs)"),
    "Parent": (("body", "child"), "x", "self.body(self.child, x)"),
}
_NO_GRADIENT = object()
"""Takes the place of a gradient that the script does not compute. No line can be written with it."""


class WritingAdapter(Adapter):
    """A method that it lacks raises MissingApi, or fails on a variable. The case then has no script."""

    def __init__(self, syntax: Syntax, draft: Draft) -> None:
        super().__init__(syntax.device)
        self.spec = syntax.spec
        vars(self).update(forward_method=syntax.forward_method, hook_names=syntax.spec.hook_names)
        self._syntax = syntax
        self._draft = draft
        self._weights: dict[Variable, list[Variable]] = {}
        self._values: dict[Variable, Any] = {}
        self._leaves: set[Variable] = set()
        self._gradients: dict[str, Variable] = {}
        """The latest gradient of each tensor, by the tensor's text."""

    # Tensors

    def tensor(self, array: Any) -> Tensor:
        return self._input(array, needs_gradient=False)

    def variable(self, array: Any) -> Tensor:
        leaf = self._input(array, needs_gradient=True)
        self._leaves.add(leaf)
        return leaf

    def _input(self, array: Any, *, needs_gradient: bool) -> Variable:
        values = values_of(array)
        tensor = self._draft.assign("x", self._syntax.input(values, needs_gradient=needs_gradient))
        self._values[tensor] = values
        return tensor

    # Modules

    def scale(self, weight: Any) -> Module:
        set_up = self._syntax.statements["weight"].format(tensor="weight", shape=list(weight.shape))
        self._define("Scale", "weight", set_up.splitlines(), "x", "x * self.weight")
        module = self._draft.assign("scale", f"Scale({self._syntax.tensor(values_of(weight))})")
        self._weights[module] = [module.weight]
        return module

    def relu(self, inplace: bool) -> Module:
        if inplace:
            raise CannotWrite("a ReLU in place")
        return self._holder("relu", self._syntax.layers["ReLU"], [])

    def sequential(self, modules: Sequence[Module]) -> Module:
        members = self._draft.arguments(modules, {})
        return self._holder("sequential", self._syntax.layers["Sequential"].format(members=members), modules)

    def pair(self, first: Module, second: Module) -> Module:
        return self._instance("Pair", first, second)

    def function(self, body: Function) -> Module:
        return self._instance("Unary", body)

    def binary(self, body: Function) -> Module:
        return self._instance("Binary", body)

    def variadic(self, body: Function) -> Module:
        return self._instance("Variadic", body)

    def parent(self, body: Function, child: Module) -> Module:
        return self._instance("Parent", body, child)

    def parameters(self, module: Module) -> list[Tensor]:
        return self._weights[module]

    def set_training(self, module: Module, training: bool) -> None:
        template = self._syntax.statements["train" if training else "eval"]
        self._draft.lines.append(template.format(module=self._draft.text(module)))

    def _instance(self, name: str, *members: Any) -> Variable:
        attributes, arguments, result = _CLASSES[name]
        set_up = [f"self.{attribute} = {attribute}" for attribute in attributes]
        self._define(name, ", ".join(attributes), set_up, arguments, result)
        return self._holder(name.lower(), f"{name}({self._draft.arguments(members, {})})", members)

    def _holder(self, stem: str, expression: str, members: Sequence[Any]) -> Variable:
        module = self._draft.assign(stem, expression)
        weights = [weight for member in members for weight in self._weights.get(member, ())]
        self._weights[module] = list(dict.fromkeys(weights))
        return module

    def _define(self, name: str, parameters: str, set_up: Sequence[str], arguments: str, result: str) -> None:
        methods = [f"def __init__(self, {parameters}):", *indented(["super().__init__()", *set_up])]
        methods += [f"def {self._syntax.forward_method}(self, {arguments}):", f"    return {result}"]
        self._draft.classes[name] = [f"class {name}({self._syntax.module_base}):", *indented(methods)]

    # Hooks

    def register(self, kind: Hook, target: Any, hook: Function, **options: Any) -> Any:
        owner = self._syntax.global_hooks if kind.target is Target.GLOBAL else self._draft.text(target)
        call = f"{owner}.{self.hook_names.get(kind, kind.value)}({self._draft.arguments([hook], options)})"
        return self._draft.assign("handle", call, has_effect=True)

    def remove(self, kind: Hook, target: Any, handle: Any) -> None:
        self._draft.lines.append(self._syntax.removal(self._draft.text(handle), kind, self._draft.text(target)))

    def replacing_inputs(self, hook: Function) -> Function:
        if self._syntax.pre_hook_result("inputs") != "inputs":
            raise CannotWrite("the form of a pre-hook's result")
        return hook

    # Running

    def compile(self, module: Module, mode: str, example: Sequence[Tensor], folder: Path) -> Function:
        if not self._syntax.semantics.compiles:
            return module  # type: ignore[no-any-return]
        name = self._draft.new_name("compiled")
        call = model.Call(self._draft.text(module), tuple(map(self._draft.text, example)))
        examples = [self._values[tensor] for tensor in example]
        self._draft.lines += self._syntax.compilation(model.Compile(call.module), call, name, examples)
        return Variable(self._draft, name)

    def backward(
        self, call: Function, inputs: Sequence[Tensor], seed: Tensor, weights: Sequence[Tensor], for_inputs: bool
    ) -> Gradients:
        draft = self._draft
        wanted = [tensor for tensor in inputs if tensor in self._leaves]
        if not self._syntax.saves:  # a loaded model has weights of its own
            wanted += weights
        output = draft.new_name("output")
        step = model.Pass(
            inputs=tuple(model.Input(draft.text(tensor)) for tensor in inputs),
            body=(),
            outputs=(output,),
            gradients=tuple(map(draft.text, wanted)),
        )
        body = [f"{output} = {draft.text(call)}({draft.arguments(inputs, {})})"]
        written = self._syntax.differentiation(step, body, f"({output} * {draft.text(seed)}).sum()")

        if self._syntax.semantics.stores_gradients:
            self._clear_stored_gradients(step.gradients)
        elif self._syntax.saves and self._gradients:
            raise CannotWrite("a second gradient of a loaded graph, which would have to be loaded again")
        draft.lines += written.lines
        gradients = [draft.assign("gradient", expression) for expression in written.gradients]
        gradient_of = dict(zip(wanted, gradients, strict=True))
        self._gradients.update(zip(step.gradients, gradients, strict=True))
        (result,) = written.outputs
        return Gradients(
            output=Variable(draft, output) if result == output else draft.assign("output", result),
            inputs=[gradient_of.get(tensor, _NO_GRADIENT) for tensor in inputs],
            weights=[gradient_of.get(weight, _NO_GRADIENT) for weight in weights],
        )

    def _clear_stored_gradients(self, tensors: Sequence[str]) -> None:
        """Each pass of a case starts without stored gradients."""
        for tensor in tensors:
            if tensor in self._gradients:
                gradient = self._draft.text(self._gradients[tensor])
                # In some frameworks, clearing frees the memory of the earlier gradient.
                self._draft.lines.append(f"{gradient} = None if {gradient} is None else {gradient}.clone()")
                self._draft.lines.append(f"{tensor}.grad = None")

    def _refuse(self, *args: Any, **keywords: Any) -> NoReturn:
        raise CannotWrite("a step that has no text for each framework")

    # The base class would write most of these in torch's words.
    accumulate = retain_gradient = load_state_dict = move = device_of = numpy = _refuse
