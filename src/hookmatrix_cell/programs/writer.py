"""Write a program as source, in one framework's API."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hookmatrix_cell.programs import model, tree
from hookmatrix_cell.programs.model import Expression, HookFunction, Layer, ModuleClass, Program, Statement
from hookmatrix_cell.programs.syntax import Syntax, WrittenPass, indented
from hookmatrix_cell.protocol.hook_kinds import BY_TRAIT

_OPERATIONS = {
    "scale": "{0} * {constant}",
    "shift": "{0} + {constant}",
    "add": "{0} + {1}",
    "multiply": "{0} * {1}",
    "matmul": "{0} @ {1}",
    "sign": "{0}.sign()",
    "detach": "{0}.detach()",
    "transpose": "{0}.t()",
    "whole_view": "{0}.unsqueeze(0).squeeze(0)",
}
_NEED_BRACKETS = {"scale", "shift", "add", "multiply", "matmul", "scale_plus_sign"}
_TAKE_ONE_TERM = {"relu", "custom"}
_STANDARD_MODULES = ("concurrent.futures", "contextlib", "copy", "io", "os", "pickle", "tempfile")


@dataclass(frozen=True)
class Check:
    label: str
    expression: str


@dataclass(frozen=True, kw_only=True)
class Source:
    """The parts from which both the text that a hunt runs and a finding's script are put together."""

    standard_modules: Sequence[str]
    imports: Sequence[str]
    settings: Sequence[str]
    definitions: Sequence[Sequence[str]]
    """The lines of each class and hook."""
    steps: Sequence[str | Check]
    clean_up: Sequence[str]
    """What only a process that goes on to another program needs."""

    def text(self) -> str:
        """The program, which hands each observed value to a function `check`."""
        lines = [*(f"import {name}" for name in self.standard_modules), *self.imports, *self.settings]
        for definition in self.definitions:
            lines += definition
        for step in self.steps:
            lines.append(f"check({step.label!r}, {step.expression})" if isinstance(step, Check) else step)
        return "\n".join([*lines, *self.clean_up]) + "\n"


def write(program: Program, syntax: Syntax) -> Source:
    return _Writer(program, syntax).source()


def source_from(
    syntax: Syntax,
    definitions: Sequence[Sequence[str]],
    steps: Sequence[str | Check],
    *,
    imports: Sequence[str] = (),
    clean_up: Sequence[str] = (),
) -> Source:
    """Adds the imports that the lines need."""
    lines = [line for definition in definitions for line in definition]
    lines += [step for step in steps if isinstance(step, str)]
    text = "\n".join([*syntax.settings(), *lines])
    further = [line for needle, line in syntax.imports_for.items() if needle in text]
    return Source(
        standard_modules=[name for name in _STANDARD_MODULES if f"{name}." in text],
        imports=[syntax.imports, *further, *imports],
        settings=syntax.settings(),
        definitions=definitions,
        steps=steps,
        clean_up=clean_up,
    )


def _number(value: float) -> str:
    return f"{value:g}"


def _packed(items: Sequence[str], packing: str) -> str:
    if packing == "list":
        return f"[{', '.join(items)}]"
    if packing == "dict":
        return "{" + ", ".join(f"{index}: {item}" for index, item in enumerate(items)) + "}"
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


class _Writer:
    def __init__(self, program: Program, syntax: Syntax) -> None:
        self.program = program
        self.syntax = syntax
        self.hooks = {hook.name: hook for hook in program.hooks}
        self.classes = {module.name: module for module in program.classes}
        self.layers = tree.layers(program)
        self.nodes = tree.nodes(program)
        self.registrations = [node for node in self.nodes if isinstance(node, model.Register)]
        self.hook: HookFunction | None = None
        """The hook whose body is being written."""
        self.check_number = 0
        self.global_handles: list[str] = []

    def source(self) -> Source:
        definitions = [self._class(module) for module in self.program.classes]
        definitions += [self._hook(hook) for hook in self.program.hooks]
        has_custom_operation = any(isinstance(node, model.Op) and node.kind == "custom" for node in self.nodes)
        if has_custom_operation or Layer("Custom") in self.layers.values():
            definitions.insert(0, self.syntax.custom_gradient.splitlines())

        logs = [hook.log for hook in self.program.hooks if hook.records]
        steps: list[str | Check] = [f"{log} = []" for log in logs]
        for step in self.program.steps:
            steps += self._step(step)
        steps += [Check(log, log) for log in logs]

        clean_up = [*(f"{handle}.remove()" for handle in self.global_handles), *self.syntax.clean_up()]
        return source_from(self.syntax, definitions, steps, clean_up=clean_up)

    def _template(self, name: str, **fields: object) -> list[str]:
        return self.syntax.statements[name].format(**fields).splitlines()

    # Definitions

    def _class(self, module: ModuleClass) -> list[str]:
        members = []
        if module.weight is not None:
            members += self._template("weight", tensor=self.syntax.tensor(model.WEIGHTS[module.weight]), shape=[2, 2])
        members += [f"self.{child.name} = {self._layer(child.layer)}" for child in module.children]
        methods = []
        if members:
            methods += ["def __init__(self):", *indented(["super().__init__()", *members])]
        results = [self._expression(result) for result in module.returns]
        result = results[0] if len(results) == 1 else _packed(results, module.packing)
        methods.append(f"def {self.syntax.forward_method}(self, {', '.join(module.parameters)}):")
        methods += indented([*self._body(module.body), f"return {result}"])
        return [f"class {module.name}({self.syntax.module_base}):", *indented(methods)]

    def _layer(self, layer: Layer) -> str:
        if layer.name in self.classes:
            return f"{layer.name}()"
        return self.syntax.layers[layer.name].format(members=", ".join(map(self._layer, layer.members)))

    def _hook(self, hook: HookFunction) -> list[str]:
        self.hook = hook
        targets = [self.layers.get(each.target or "") for each in self.registrations if each.hook == hook.name]
        target = self.classes.get(targets[0].name) if targets and targets[0] else None
        body = self._body(hook.body)
        if hook.returns or not body:
            body.append(f"return {self._hook_result(hook)}")
        parameters = self.syntax.signature(hook, target)
        return [f"def {hook.name}({parameters}){self.syntax.result_annotation(hook)}:", *indented(body)]

    def _hook_result(self, hook: HookFunction) -> str:
        if not hook.returns:
            return "None"
        results = [self._expression(result) for result in hook.returns]
        if hook.kind == "forward_pre" and hook.with_kwargs:
            keywords = f"{{'z': {self._expression(hook.new_keyword)}}}" if hook.new_keyword else "kwargs"
            return f"{_packed(results, 'tuple')}, {keywords}"
        if hook.returns_bare:
            return results[0]
        if hook.kind == "forward_pre":
            return self.syntax.pre_hook_result(_packed(results, "tuple"))
        return _packed(results, hook.packing)

    # Expressions

    def _expression(self, expression: Expression) -> str:
        if isinstance(expression, str):
            return expression
        if isinstance(expression, model.Call):
            return self._call(expression)
        if isinstance(expression, model.HookOperator):
            return self.syntax.operations["hook_operator"].format(
                self._expression(expression.value), hook=expression.hook
            )
        write_operand = self._expression if expression.kind in _TAKE_ONE_TERM else self._term
        operands = [write_operand(operand) for operand in expression.operands]
        if expression.kind == "tuple":
            return _packed(operands, "tuple")
        if expression.kind == "scale_plus_sign":
            (gradient,) = operands
            sign = self._operation("sign", operands, 0)
            return f"None if {gradient} is None else {gradient} * {_number(expression.constant)} + {sign}"
        return self._operation(expression.kind, operands, expression.constant)

    def _operation(self, kind: str, operands: Sequence[str], constant: float) -> str:
        template = self.syntax.operations.get(kind) or _OPERATIONS[kind]
        return template.format(*operands, constant=_number(constant))

    def _term(self, expression: Expression) -> str:
        text = self._expression(expression)
        if isinstance(expression, model.Op) and expression.kind in _NEED_BRACKETS:
            return f"({text})"
        return text

    def _call(self, call: model.Call) -> str:
        arguments = [self._expression(argument) for argument in call.arguments]
        if call.keyword:
            arguments[-1] = f"z={arguments[-1]}"
        if call.route not in {"plain", "compiled"}:
            return self.syntax.routes[call.route].format(module=call.module, arguments=", ".join(arguments))
        is_compiled = call.route == "compiled" and self.syntax.semantics.compiles
        callee = f"compiled_{call.module}" if is_compiled else call.module
        return f"{callee}({', '.join(arguments)})"

    # Statements

    def _body(self, body: Sequence[Statement]) -> list[str]:
        return [line for statement in body for line in self._statement(statement)]

    def _statement(self, statement: Statement) -> list[str]:
        match statement:
            case model.Let(target, value) | model.Store(target, value):
                return [f"{target} = {self._expression(value)}"]
            case model.Change(tensor, constant):
                return self._template("change", tensor=tensor, constant=_number(constant))
            case model.Register():
                return self._registration(statement)
            case model.Remove(handle):
                (origin,) = [each for each in self.registrations if each.handle == handle]
                return [self.syntax.removal(handle, BY_TRAIT[self.hooks[origin.hook].kind], origin.target)]
            case model.Record(tensor):
                assert self.hook
                copy = f"{tensor} * 1"
                if self.hook.kind in model.GRADIENT_HOOKS:
                    copy = f"None if {tensor} is None else {copy}"
                return [f"{self.hook.log}.append({copy})"]
            case model.Break():
                return self._template("break")
            case model.Raise():
                return ['raise KeyError("planted")']
            case model.With("suppress", body):
                return ["with contextlib.suppress(KeyError):", *indented(self._body(body) or ["pass"])]
            case model.With(context, body):
                manager = self.syntax.contexts[context].format(device=self.syntax.device)
                return [f"with {manager}:", *indented(self._body(body) or ["pass"])]
        return self._model_statement(statement)

    def _registration(self, statement: model.Register) -> list[str]:
        hook = self.hooks[statement.hook]
        options = {"prepend": statement.prepend, "with_kwargs": hook.with_kwargs, "always_call": statement.always_call}
        arguments = ", ".join([hook.name, *(f"{name}=True" for name, chosen in options.items() if chosen)])
        template = self.syntax.registration(hook.kind, is_global=statement.target is None)
        line = template.format(target=statement.target, second_target=statement.second_target, hook=arguments)
        handle = statement.handle
        if statement.target is None:
            handle = handle or f"global_handle{len(self.global_handles) + 1}"
            self.global_handles.append(handle)
        if handle:
            line = f"{handle} = {line}"
        # A framework with no such test lets any tensor be hooked.
        if statement.guarded and "needs_gradient" in self.syntax.statements:
            return [f"if {self._template('needs_gradient', tensor=statement.target)[0]}:", f"    {line}"]
        return [line]

    def _model_statement(self, statement: Statement) -> list[str]:
        match statement:
            case model.Create(name, layer):
                lines = [f"{name} = {self._layer(layer)}"]
                tensor = self.syntax.tensor(model.WEIGHTS[0])
                for path, each in tree.layers_below(self.classes, name, layer).items():
                    if each.name == "Linear":
                        lines += self._template("set_weight", weight=f"{path}.weight", tensor=tensor)
                return lines
            case model.Copy(name, module, True):
                return [f"{name} = pickle.loads(pickle.dumps({module}))"]
            case model.Copy(name, module):
                return [f"{name} = copy.deepcopy({module})"]
            case model.Compile():
                return self._compilation(statement)
            case model.Freeze(weight, frozen):
                return self._template("freeze", weight=weight, frozen=frozen, trainable=not frozen)
            case model.NeutralChange(module, how):
                return self._template(how, module=module, tensor=self.syntax.tensor(model.INPUTS[0]))
            case model.MakeOptimizer(module):
                return self._template("optimizer", module=module, rate=model.LEARNING_RATE)
            case model.Step():
                return self._template("step")
            case model.SaveState(module):
                return [f"saved = {module}.state_dict()"]
            case model.LoadState(module):
                return self._template("load", module=module)
        raise ValueError(f"{statement} is allowed only at the top level of a program")

    def _compilation(self, step: model.Compile) -> list[str]:
        calls = [node for node in self.nodes if isinstance(node, model.Call) and node.route == "compiled"]
        calls = [call for call in calls if call.module == step.module]
        if not calls or not self.syntax.semantics.compiles:
            return []
        examples = model.INPUTS[: len(calls[0].arguments)]
        return self.syntax.compilation(step, calls[0], f"compiled_{step.module}", examples)

    # The top level

    def _step(self, step: Statement) -> Sequence[str | Check]:
        if isinstance(step, model.Observe):
            self.check_number += 1
            return [Check(model.value_label(step.tensor, self.check_number), step.tensor)]
        if isinstance(step, model.Pass):
            self.check_number += 1
            return self._pass(step)
        return self._statement(step)

    def _pass(self, step: model.Pass) -> list[str | Check]:
        lines: list[str | Check] = []
        for given in step.inputs:
            tensor = self.syntax.input(model.INPUTS[given.values], needs_gradient=given.needs_gradient)
            lines.append(f"{given.name} = {tensor}")
        written = WrittenPass(lines=self._body(step.body), outputs=step.outputs, gradients=())
        if step.loss:
            total = step.loss[0] if len(step.loss) == 1 else f"({' + '.join(step.loss)})"
            written = self.syntax.differentiation(step, written.lines, f"{total}.sum()")
        lines += written.lines
        for operand, expression in zip(step.outputs, written.outputs, strict=True):
            lines.append(Check(model.value_label(operand, self.check_number), expression))
        for operand, expression in zip(step.gradients, written.gradients, strict=True):
            lines.append(Check(model.gradient_label(operand, self.check_number), expression))
        return lines
