"""One run of a user's model: it is built, hooked, and called twice in each step."""

from __future__ import annotations

import contextlib
import copy
import inspect
import itertools
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hookmatrix_cell.frameworks.base.adapter import Function, Module, Tensor
from hookmatrix_cell.harness.comparing.conditions import Condition
from hookmatrix_cell.harness.comparing.registrations import HookInfo, Registrations
from hookmatrix_cell.harness.comparing.values import (
    AS_BFLOAT16,
    PLAIN_VALUES,
    Arrays,
    Closeness,
    Mistake,
    Path,
    contents_of,
    leaves_in,
    path_text,
    restore,
)
from hookmatrix_cell.harness.hooking import Handle
from hookmatrix_cell.harness.running import Running
from hookmatrix_cell.protocol.hook_kinds import Event

OUTPUT = "output"
GRADIENTS = "gradients"
RECORD = "recorded by the hooks"
EVERY_HOOK = range(2**31)
Terms = list[tuple[Path, Tensor]]
"""The default loss: each tensor of the output that counts, and what it is multiplied by."""


@dataclass(frozen=True, kw_only=True)
class Call:
    """One forward pass and its backward pass."""

    step: int
    is_repeat: bool
    """The second call of a step. A hook that runs only while a compiler traces the model is silent in it."""
    arrays: dict[str, Arrays]
    """By the label of their check."""
    empty_record: Arrays
    """What the record held before the call."""
    record_was_emptied: bool
    fired: set[int]
    terms: Terms


@dataclass(kw_only=True)
class Run:
    calls: list[Call] = field(default_factory=list)
    hooks: list[HookInfo] = field(default_factory=list)
    fired_between_steps: set[int] = field(default_factory=set)
    error: Exception | None = None
    invalid: list[str] = field(default_factory=list)
    """Why the run was not in the mode."""

    def mismatches(self, expected: Run, closeness: Closeness) -> dict[str, str]:
        """The first for each label."""
        found: dict[str, str] = {}
        for call, wanted in zip(self.calls, expected.calls, strict=False):
            place = ""
            if expected.calls[-1].step:
                place += f"in step {call.step + 1}, "
            if call.is_repeat:
                place += "in the second call, "
            for label in wanted.arrays:
                if mismatch := closeness.mismatch(call.arrays.get(label, {}), wanted.arrays[label]):
                    found.setdefault(label, place + mismatch)
        return found


@dataclass(frozen=True, kw_only=True)
class Program:
    """What the user gave."""

    fw: Running
    build: Callable[[], Module]
    add_hooks: Callable[[Module], Any] | None
    inputs: Sequence[Any]
    keywords: Mapping[str, Any]
    loss: Function | None
    condition: Condition
    gradients: bool
    _last_model: list[Module] = field(default_factory=list)

    def run(self, *, like: Run | None = None, left_out: Collection[int] = (), flagged: Collection[int] = ()) -> Run:
        """An eager run. With `like`, a run in the mode and under the condition, with that eager run's loss."""
        fw = self.fw
        registrations = Registrations(fw.adapter, left_out=left_out, flagged=flagged)
        run = Run()
        with contextlib.ExitStack() as stack:
            stack.callback(registrations.remove_global_hooks)
            if like is None:
                stack.enter_context(fw.adapter.uncompiled(fw.mode))
            else:
                fw.adapter.forget_compiled(fw.mode)
            earlier = len(fw.trial.invalid)
            try:
                self._run_steps(run, registrations, like, stack)
            except Mistake:
                raise
            except Exception as error:
                fw.adapter.note_error()
                run.error = error
        run.hooks = registrations.hooks
        run.invalid = fw.trial.invalid[earlier:]
        del fw.trial.invalid[earlier:]
        return run

    def _run_steps(self, run: Run, registrations: Registrations, like: Run | None, stack: contextlib.ExitStack) -> None:
        fw = self.fw
        with registrations.watching(0):
            net = self.build()
        if any(net is earlier for earlier in self._last_model):
            raise Mistake("`build` gave the same model twice, so its hooks pile up; have it make a new one each time")
        self._last_model[:] = [net]

        steps = stack.enter_context(contextlib.closing(self._steps(net)))
        model = record = None
        step = 0
        while True:
            with registrations.watching(step):
                given = list(itertools.islice(steps, 1))
            registrations.name_hooks(net)
            if not given:
                break
            if not _holds_only_handles(given[0], registrations):
                record = given[0]
            if like is None:
                model = net
            elif model is None or self.condition.copies:
                model = self.condition.apply(fw, net)
            stack.callback(fw.forget_program, model)
            if fw.runs_saved_model:
                fw.forget_program(model)  # a file cannot follow what happens to the model afterwards
            for is_repeat in (False, True):
                side = _Side(program=self, net=net, model=model, like=like, run=run, registrations=registrations)
                run.calls.append(side.call(record, step, is_repeat))
            step += 1
        if not run.calls:
            raise Mistake("`add_hooks` is a generator that never yields, so no step ran; yield once for each step")

    def _steps(self, net: Module) -> Generator[Any, None, None]:
        result = None
        if self.add_hooks:
            result = self.add_hooks(net)
        if inspect.isgenerator(result):
            yield from result
        else:
            yield result


@dataclass(frozen=True, kw_only=True)
class _Side:
    """The model of one run, as it is in one step."""

    program: Program
    net: Module
    """What `build` gave."""
    model: Module
    """What is called: the same under the condition."""
    like: Run | None
    run: Run
    registrations: Registrations

    def call(self, record: Any, step: int, is_repeat: bool) -> Call:
        differentiates = self._differentiates()
        contents = contents_of(record)
        empty_record = {}
        if not callable(record):
            empty_record = self._arrays_in_record(record)
        self.run.fired_between_steps |= self.registrations.take_fired()
        terms: Terms = []
        if self.like and len(self.run.calls) < len(self.like.calls):
            eager_call = self.like.calls[len(self.run.calls)]
            terms = eager_call.terms
            differentiates = GRADIENTS in eager_call.arrays

        with self._running(differentiates) as call:
            # Saving has run the hooks once already.
            restore(contents)
            self.registrations.take_fired()
            args, keywords = self._fresh_inputs(differentiates)
            if differentiates:
                arrays = self._differentiate(call, args, keywords, terms)
            else:
                arrays = {OUTPUT: self._arrays_in_output(call(*args, **keywords))}
        arrays[RECORD] = self._arrays_in_record(record() if callable(record) else record)
        restore(contents)
        return Call(
            step=step,
            is_repeat=is_repeat,
            arrays=arrays,
            empty_record=empty_record,
            record_was_emptied=bool(contents),
            fired=self.registrations.take_fired(),
            terms=terms,
        )

    def _arrays_in_output(self, output: Any) -> Arrays:
        fw = self.program.fw
        return arrays_in(fw, fw.adapter.nested_as_in(fw.mode, output), OUTPUT)

    def _arrays_in_record(self, record: Any) -> Arrays:
        fw = self.program.fw
        # A hook may well keep its copies on the host.
        return arrays_in(fw, record, "record", read=fw.adapter.numpy, strict=self.like is None)

    def _differentiates(self) -> bool:
        if not self.program.gradients:
            return False
        # A saved model is for inference, unless a hook says otherwise.
        if self.program.fw.runs_saved_model:
            return any(hook.kind.event is Event.BACKWARD for hook in self.registrations.hooks)
        return True

    @contextlib.contextmanager
    def _running(self, differentiates: bool) -> Iterator[Function]:
        fw = self.program.fw
        if self.like is None:
            yield self.model
        elif fw.compiles_only_backward and not differentiates:
            fw.trial.ran_outside_mode = True
            yield self.program.condition.around(fw, self.model)
        else:
            if fw.runs_saved_model and differentiates:
                fw.forget_program(self.model)  # some loaded models can be differentiated only once
            args, keywords = self._fresh_inputs(differentiates)
            with fw._program(self.model, args, keywords) as call:
                yield self.program.condition.around(fw, call)

    def _fresh_inputs(self, differentiates: bool) -> tuple[list[Any], dict[str, Any]]:
        """A model may change its inputs, as it does a cache. So each call gets its own."""
        fw = self.program.fw
        args = []
        for value in self.program.inputs:
            if isinstance(value, (np.ndarray, fw.adapter.tensor_type)):
                args.append(_tensor_like(fw, value, differentiated=differentiates))
            else:
                args.append(_copied(fw, value))
        return args, _copied(fw, dict(self.program.keywords))

    def _differentiate(
        self, call: Function, args: list[Any], keywords: dict[str, Any], terms: Terms
    ) -> dict[str, Arrays]:
        fw = self.program.fw
        positions = [index for index, value in enumerate(args) if _is_float(fw, value)]
        weights = fw.adapter.parameters(self.model)
        if self.like and fw.runs_saved_model:  # a loaded model has weights of its own
            weights = []
        loss = self.program.loss or _default_loss(fw, terms, is_known=self.like is not None)
        result = fw.adapter.differentiate(call, loss, args, keywords, positions, weights)

        if not terms and not self.program.loss:  # no output has a gradient
            return {OUTPUT: self._arrays_in_output(result.output)}

        of_weights = list(result.weights)
        if self.like:
            of_weights = self.program.condition.whole_gradients(fw, self.model, of_weights)
        names = {id(weight): name for name, weight in fw.adapter.named_parameters(self.net)}
        own = [names.get(id(weight), index) for index, weight in enumerate(fw.adapter.parameters(self.net))]
        gradients = arrays_in(fw, dict(zip(positions, result.inputs, strict=True)), "inputs")
        if not fw.runs_saved_model:
            gradients |= arrays_in(fw, dict(zip(own, of_weights, strict=False)), "weights")
        return {OUTPUT: self._arrays_in_output(result.output), GRADIENTS: gradients}


def _default_loss(fw: Running, terms: Terms, *, is_known: bool) -> Function:
    """An eager run finds the terms. The other run is given them, since a compiler may have to read its loss."""

    def weighted_sum(output: Any) -> Any:
        total = None
        for path, factors in terms:
            value = output
            for key, is_attribute in path:
                value = getattr(value, key) if is_attribute else value[key]
            term = (value * factors).sum()
            total = term if total is None else total + term
        return total

    def finding_terms(output: Any) -> Any:
        for path, value in leaves_in(output, fw.adapter):
            if _is_float(fw, value) and fw.adapter.tracks_gradient(value):
                # With factors of one, the gradient of a softmax or a normalisation would be zero.
                shape = tuple(value.shape)
                factors = np.cos(np.arange(int(np.prod(shape))) + len(terms)).reshape(shape)
                terms.append((path, fw.tensor(np.array(factors, "float32"))))
        if not terms:
            return fw.variable([0])
        return weighted_sum(output)

    return weighted_sum if is_known else finding_terms


def _holds_only_handles(value: Any, registrations: Registrations) -> bool:
    """`add_hooks` may give back what its registrations returned, as a lambda does. That is no record."""
    if value is None:
        return True
    members = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(member, Handle) or registrations.is_handle(member) for member in members)


def _is_float(fw: Running, value: Any) -> bool:
    return isinstance(value, fw.adapter.tensor_type) and "float" in fw.dtype_of(value)


def _copied(fw: Running, whole: Any) -> Any:
    """With a new tensor for each array and tensor. A computed tensor may refuse to be deep-copied."""
    tensors = {
        id(value): _tensor_like(fw, value, differentiated=False)
        for _, value in leaves_in(whole, fw.adapter)
        if isinstance(value, (np.ndarray, fw.adapter.tensor_type))
    }
    return copy.deepcopy(whole, tensors)


def _tensor_like(fw: Running, value: Any, *, differentiated: bool) -> Tensor:
    if isinstance(value, np.ndarray):
        array = value
    elif fw.dtype_of(value) == "bfloat16":
        tensor = fw.adapter.as_bfloat16(fw.tensor(np.array(fw.adapter.numpy(fw.adapter.as_float32(value)))))
        if differentiated:
            fw.adapter.set_trainable(tensor, True)
        return tensor
    else:
        array = np.array(fw.adapter.numpy(value))
    if differentiated and array.dtype.kind == "f":
        return fw.variable(array)
    return fw.tensor(array)


def arrays_in(fw: Running, whole: Any, name: str, *, read: Function | None = None, strict: bool = False) -> Arrays:
    """What is neither a tensor nor a plain value is compared by its type. With `strict`, it is a mistake."""
    read = read or fw.numpy
    arrays = {}
    for keys, value in leaves_in(whole, fw.adapter):
        path = name + path_text(keys)
        if isinstance(value, fw.adapter.tensor_type) and fw.adapter.has_values(value):
            if fw.dtype_of(value) == "bfloat16":
                path += AS_BFLOAT16
                value = fw.adapter.as_float32(value)
            arrays[path] = np.array(read(value))
        elif isinstance(value, PLAIN_VALUES):
            arrays[path] = np.array(value)
        elif isinstance(value, set | frozenset):
            arrays[path] = np.array(sorted(map(repr, value)), str)
        elif value is not None and strict:
            raise Mistake(
                f"{path} is a {type(value).__name__}, which cannot be compared; "
                "give tensors, numbers, strings, or lists and dicts of them"
            )
        elif value is not None:
            arrays[path] = np.array(f"some {type(value).__name__}")
    return arrays
