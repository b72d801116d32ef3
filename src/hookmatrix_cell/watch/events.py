"""Tells when chosen Python functions start and end, without touching them.

The events come from monitoring.py, or before Python 3.12 from profiling.py. Like session.py, these three import only
what is built in.
"""

from __future__ import annotations

import _weakref
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType, FrameType, ModuleType
    from typing import Any


class _Handlers:
    """Those of one code object, which they do not keep alive: compiled code owns its graph."""

    def __init__(self, code: CodeType) -> None:
        self.code = _weakref.ref(code)
        self.functions: tuple[Callable[..., object], ...] = ()
        self.given_code: tuple[Callable[..., object], ...] = ()


class Events:
    sees_native_threads: bool
    """Whether there are events from a thread that C or C++ started."""

    folder = __file__.removesuffix("events.py")
    """Holds all the code that runs outside handlers, for a compiler that skips code by its file."""

    def __init__(self, on_failure: Callable[[str], None], on_gap: Callable[[str], None]) -> None:
        """Both get a sentence on what was not seen. After a gap the watcher has come back."""
        self.entry_codes: list[CodeType] = [Events.run.__code__]
        """The code through which Python enters the watcher. A compiler must skip it, with all that it calls."""
        self._on_failure = on_failure
        self._on_gap = on_gap
        self._is_on = False
        # By id, because the hash of a code object is slow, and equal for equal code.
        self._starts: dict[int, _Handlers] = {}
        self._returns: dict[int, _Handlers] = {}
        self._exits: dict[int, tuple[int, list[Callable[[FrameType, bool], object]]]] = {}
        self._imports: dict[str, list[Callable[[ModuleType], object]]] = {}
        self._on_errors: list[Callable[[FrameType], object]] = []
        self._pauses: list[tuple[Callable[[], Any], Callable[[Any], object]]] = []

    def start(self) -> None:
        self._is_on = True
        self.on_return(sys.modules["_frozen_importlib"]._load_unlocked, self._imported)

    def stop(self) -> None:
        self._is_on = False

    def resume(self) -> None:
        """Take this thread back from a profiler that has ended."""

    def on_start(self, function: Any, handler: Callable[[FrameType], object]) -> None:
        self._subscribe(self._starts, getattr(function, "__code__", function), handler)

    def on_start_of_code(self, code: CodeType, handler: Callable[[CodeType, FrameType], object]) -> None:
        """The handler also gets this code, which is not the frame's if a compiler has rewritten it."""
        self._subscribe(self._starts, code, None)
        handlers = self._starts[id(code)]
        if handler not in handlers.given_code:
            handlers.given_code += (handler,)

    def off_start(self, function: Any, handler: Callable[[FrameType], object]) -> None:
        code = getattr(function, "__code__", function)
        handlers = self._starts.get(id(code))
        if handlers:
            handlers.functions = tuple(other for other in handlers.functions if other != handler)
            if not handlers.functions and not handlers.given_code:
                self._starts.pop(id(code), None)
                self._instrument(code)

    def on_return(self, function: Any, handler: Callable[[FrameType, Any], object]) -> None:
        self._subscribe(self._returns, getattr(function, "__code__", function), handler)

    def on_exit(self, frame: FrameType, handler: Callable[[FrameType, bool], object]) -> None:
        """Call the handler once, when this frame ends, and tell it whether an error ended it."""
        self._subscribe(self._returns, frame.f_code, None)
        waiting = self._exits.get(id(frame))
        if waiting and waiting[0] == id(frame.f_code):
            waiting[1].append(handler)
        else:
            self._exits[id(frame)] = (id(frame.f_code), [handler])

    def on_error(self, handler: Callable[[FrameType], object]) -> None:
        """The handler gets each frame that awaits `on_exit` when an error arrives in it.

        Before Python 3.12, that is only an error from a Python function that the frame has called.
        """
        self._on_errors = [*self._on_errors, handler]

    def on_import(self, name: str, handler: Callable[[ModuleType], object]) -> None:
        """Call the handler once the program has imported the module, which may be now."""
        module = sys.modules.get(name)
        if module is None or getattr(module.__spec__, "_initializing", False):
            self._imports.setdefault(name, []).append(handler)
        else:
            self.run([handler], module)

    def around_handlers(self, pause: Callable[[], Any], resume: Callable[[Any], object]) -> None:
        """For a compiler that must be turned off while a handler runs. `resume` gets what `pause` returned."""
        self._pauses = [*self._pauses, (pause, resume)]

    def started(self, code: CodeType, frame: FrameType) -> None:
        """Call the handlers of `code`. The frame runs that code, or what a compiler made of it."""
        handlers = self._starts.get(id(code))
        if handlers and handlers.code() is code:
            if handlers.functions:
                self.run(handlers.functions, frame)
            if handlers.given_code:
                self.run(handlers.given_code, code, frame)

    def run(self, handlers: Iterable[Callable[..., object]], *arguments: object) -> None:
        """Call handlers so that none of their errors reaches the program."""
        paused = []
        try:
            for pause, resume in self._pauses:
                paused.append((resume, pause()))
            for handler in handlers:
                try:
                    handler(*arguments)
                except Exception as error:
                    if _is_from_signal_handler(error):
                        raise
                    self._report(error)
        finally:
            for resume, state in paused:
                resume(state)

    def _report(self, error: Exception) -> None:
        step = error.__traceback__
        while step and step.tb_next:
            step = step.tb_next
        place = step and f"{step.tb_frame.f_code.co_filename}:{step.tb_lineno}"
        try:
            self._on_failure(f"The watcher failed at {place}, with {error!r}. Please report that to hookmatrix.")
        except Exception:  # out of stack or of memory, most likely
            return

    def _subscribe(self, table: dict[int, _Handlers], code: CodeType, handler: Callable[..., object] | None) -> None:
        handlers = table.get(id(code))
        if handlers is None or handlers.code() is not code:
            handlers = table[id(code)] = _Handlers(code)
            self._instrument(code)
        if handler and handler not in handlers.functions:
            handlers.functions += (handler,)

    def _instrument(self, code: CodeType) -> None:
        """Ask Python for the events of this code that have handlers."""

    def _ended(self, frame: FrameType, value: object, raised: bool) -> None:
        handlers = self._returns.get(id(frame.f_code))
        if handlers and handlers.functions and not raised and handlers.code() is frame.f_code:
            self.run(handlers.functions, frame, value)
        waiting = self._exits.pop(id(frame), None)
        if waiting and waiting[0] == id(frame.f_code):
            self.run(waiting[1], frame, raised)

    def _imported(self, frame: FrameType, module: ModuleType) -> None:
        self.run(self._imports.pop(frame.f_locals["spec"].name, ()), module)


def _is_from_signal_handler(error: Exception) -> bool:
    """Python runs the program's signal handlers in the middle of any code, and gives them the interrupted frame."""
    step = error.__traceback__
    while step and step.tb_next:
        for value in list(step.tb_next.tb_frame.f_locals.values()):
            # A handler may take its arguments as *args.
            if value is step.tb_frame or (type(value) is tuple and any(item is step.tb_frame for item in value)):
                return True
        step = step.tb_next
    return False
