"""One run of a user's model: it is built, hooked, and called twice in each step."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hookmatrix_cell.frameworks.base.adapter import Function, Module
from hookmatrix_cell.harness.comparing.conditions import Condition
from hookmatrix_cell.harness.comparing.registrations import HookInfo, Registrations
from hookmatrix_cell.harness.comparing.tensors import Terms, arrays_in, copied, default_loss, is_float
from hookmatrix_cell.harness.comparing.values import (
    Arrays,
    Closeness,
    Mistake,
    contents_of,
    restore,
)
from hookmatrix_cell.harness.hooking import Handle
from hookmatrix_cell.harness.running import Running
from hookmatrix_cell.protocol.hook_kinds import Event

OUTPUT = "output"
GRADIENTS = "gradients"
RECORD = "recorded by the hooks"
EVERY_HOOK = range(2**31)


@dataclass(frozen=True, kw_only=True)
class Call:
    """One forward pass and its backward pass."""

    step: int
    is_repeat: bool
    """The second call of a step. A hook that runs only while a compiler traces the model is silent in it."""
    arrays: dict[str, Arrays]
    """By the label of their check."""
    record_before: Arrays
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
        contents = list(contents_of(record, self.program.fw.adapter))
        record_before = {}
        if not callable(record):
            record_before = self._arrays_in_record(record)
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
        arrays[RECORD] = self._arrays_in_record(record)
        if callable(record):  # it is read only after a call, since there may be nothing to read before
            record_before = self.run.calls[-1].arrays[RECORD] if is_repeat else arrays[RECORD]
        restore(contents)
        return Call(
            step=step,
            is_repeat=is_repeat,
            arrays=arrays,
            record_before=record_before,
            fired=self.registrations.take_fired(),
            terms=terms,
        )

    def _arrays_in_output(self, output: Any) -> Arrays:
        fw = self.program.fw
        return arrays_in(fw, fw.adapter.nested_as_in(fw.mode, output), OUTPUT)

    def _arrays_in_record(self, record: Any) -> Arrays:
        fw = self.program.fw
        is_reference = self.like is None and not self.registrations.left_out
        if callable(record):
            try:
                record = record()
            except Exception as error:
                if is_reference:
                    raise
                record = f"unreadable ({type(error).__name__})"  # what a lost hook would have made is not there
        # A hook may well keep its copies on the host.
        return arrays_in(fw, record, "record", read=fw.adapter.numpy, strict=is_reference)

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
        args = [copied(fw, value, differentiated=differentiates) for value in self.program.inputs]
        return args, copied(fw, dict(self.program.keywords))

    def _differentiate(
        self, call: Function, args: list[Any], keywords: dict[str, Any], terms: Terms
    ) -> dict[str, Arrays]:
        fw = self.program.fw
        positions = [index for index, value in enumerate(args) if is_float(fw, value)]
        weights = fw.adapter.parameters(self.model)
        if self.like and fw.runs_saved_model:  # a loaded model has weights of its own
            weights = []
        loss = self.program.loss or default_loss(fw, terms, is_known=self.like is not None)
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


def _holds_only_handles(value: Any, registrations: Registrations) -> bool:
    """`add_hooks` may give back what its registrations returned, as a lambda does. That is no record."""
    if value is None:
        return True
    members = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(member, Handle) or registrations.is_handle(member) for member in members)
