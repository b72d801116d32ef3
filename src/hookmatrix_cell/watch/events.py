"""Tells when chosen Python functions start and end, without touching them.

Python 3.12 and later have sys.monitoring. Before that it is the profile function, which leaves the trace function to
coverage and debuggers. Like session.py, this imports only what is built in.
"""

from __future__ import annotations

import _thread
import _weakref
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType, FrameType, ModuleType
    from typing import Any

# The opcodes of Python 3.10 and 3.11.
_RETURN_VALUE, _YIELD_VALUE, _YIELD_FROM = 83, 86, 72
_CAN_BE_SUSPENDED = 0x20 | 0x80 | 0x200  # the flags of a generator, a coroutine and an asynchronous generator
_UNRESERVED_TOOLS = (4, 3)
_DISPLACED = "The program used a profiler. Before Python 3.12 that takes the watcher's place, so use 3.12 or later."


class _Handlers:
    """Those of one code object, which they do not keep alive: compiled code owns its graph."""

    def __init__(self, code: CodeType) -> None:
        self.code = _weakref.ref(code)
        self.functions: tuple[Callable[..., object], ...] = ()
        self.given_code: tuple[Callable[..., object], ...] = ()


class Events:
    sees_native_threads: bool
    """Whether there are events from a thread that C or C++ started."""

    def __init__(self, on_failure: Callable[[str], None]) -> None:
        self.entry_codes: list[CodeType] = [Events.run.__code__]
        """The code through which Python enters the watcher. A compiler must skip it, with all that it calls."""
        self._on_failure = on_failure
        self._is_on = False
        # By id, because the hash of a code object is slow, and equal for equal code.
        self._starts: dict[int, _Handlers] = {}
        self._returns: dict[int, _Handlers] = {}
        self._exits: dict[int, tuple[int, list[Callable[[FrameType, bool], object]]]] = {}
        self._imports: dict[str, list[Callable[[ModuleType], object]]] = {}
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


class _ProfileEvents(Events):
    sees_native_threads = False

    def start(self) -> None:
        super().start()
        self.resume()
        self.entry_codes += [self._enter_thread.__code__, _Release.__del__.__code__, self._released.__code__]
        self.on_import("threading", lambda threading: threading.setprofile(self._enter_thread))

    def stop(self) -> None:
        if not self._is_on:
            return
        super().stop()
        if self._is_installed():
            sys.setprofile(None)
        else:
            self._on_failure(_DISPLACED)

    def resume(self) -> None:
        if self._is_on and sys.getprofile() is None:
            self._install()

    def _is_installed(self) -> bool:
        return getattr(sys.getprofile(), "__code__", None) in self.entry_codes

    def _enter_thread(self, frame: FrameType, event: str, value: object) -> None:
        if self._is_on:
            self._install()(frame, event, value)
        else:
            sys.setprofile(None)

    def _install(self) -> Callable[[FrameType, str, object], object]:
        starts, returns = self._starts, self._returns
        release = _Release(self._released)

        def profile(frame: FrameType, event: str, value: object) -> object:
            if event == "call":
                if id(frame.f_code) not in starts:
                    return None
                self.started(frame.f_code, frame)
            elif event == "return":
                if id(frame.f_code) not in returns or _is_suspended(frame):
                    return None
                raised = value is None and frame.f_code.co_code[frame.f_lasti] != _RETURN_VALUE
                self._ended(frame, value, raised)
            else:
                return None
            # Python writes f_locals back once a handler has read it. Read it last, so that this cannot undo what
            # another thread has meanwhile stored in a shared variable.
            if frame.f_code.co_freevars:
                return frame.f_locals
            return release

        if profile.__code__ not in self.entry_codes:
            self.entry_codes.append(profile.__code__)
        sys.setprofile(profile)
        return profile

    def _released(self) -> None:
        """Python drops a profile function when an error such as Ctrl-C passes through it, or for another one."""
        if not self._is_on or self._is_installed():
            return
        try:
            self.resume()
        except RuntimeError:  # another one is being installed
            self._exits.clear()
        if not self._is_installed():
            self._on_failure(_DISPLACED)


class _Release:
    """Tells when the profile function that holds it is dropped, unless that is because its thread has ended."""

    def __init__(self, on_release: Callable[[], None]) -> None:
        self._on_release = on_release
        self._thread = _thread.get_ident()

    def __del__(self) -> None:
        if _thread.get_ident() == self._thread and sys._getframe().f_back:
            self._on_release()


if sys.version_info >= (3, 12):

    class _MonitoringEvents(Events):
        sees_native_threads = True
        _tool: int | None = None

        def start(self) -> None:
            free_tools = [tool for tool in _UNRESERVED_TOOLS if sys.monitoring.get_tool(tool) is None]
            if not free_tools:
                self._on_failure("Other tools use all of sys.monitoring. Run the program without one of them.")
                return
            self._tool = free_tools[0]
            sys.monitoring.use_tool_id(self._tool, "hookmatrix")
            for event, callback in self._callbacks().items():
                sys.monitoring.register_callback(self._tool, event, callback)
                self.entry_codes.append(callback.__code__)
            sys.monitoring.set_events(self._tool, sys.monitoring.events.PY_UNWIND)
            super().start()

        def stop(self) -> None:
            super().stop()
            if self._tool is not None:
                sys.monitoring.set_events(self._tool, 0)
                for event in self._callbacks():
                    sys.monitoring.register_callback(self._tool, event, None)
                sys.monitoring.free_tool_id(self._tool)
                self._tool = None

        def _callbacks(self) -> dict[int, Callable[..., None]]:
            events = sys.monitoring.events
            return {
                events.PY_START: self._on_start,
                events.PY_RETURN: self._on_return,
                events.PY_UNWIND: self._on_error,
            }

        def _instrument(self, code: CodeType) -> None:
            wanted = 0
            if id(code) in self._starts:
                wanted |= sys.monitoring.events.PY_START
            if id(code) in self._returns:
                wanted |= sys.monitoring.events.PY_RETURN
            if self._tool is not None:
                sys.monitoring.set_local_events(self._tool, code, wanted)

        def _on_start(self, code: CodeType, offset: int) -> None:
            self.started(code, sys._getframe(1))

        def _on_return(self, code: CodeType, offset: int, value: object) -> None:
            self._ended(sys._getframe(1), value, False)

        def _on_error(self, code: CodeType, offset: int, error: BaseException) -> None:
            if id(code) in self._returns:
                self._ended(sys._getframe(1), None, not isinstance(error, GeneratorExit))


def new_events(on_failure: Callable[[str], None]) -> Events:
    if sys.version_info >= (3, 12):
        return _MonitoringEvents(on_failure)
    return _ProfileEvents(on_failure)


def _is_suspended(frame: FrameType) -> bool:
    """A profile function gets the same event for a return, for a yield and for an error."""
    if not frame.f_code.co_flags & _CAN_BE_SUSPENDED:
        return False
    # An error that `with` throws into a generator leaves it at its yield.
    if frame.f_back and frame.f_back.f_code.co_name == "__exit__":
        return False
    instructions = frame.f_code.co_code[frame.f_lasti :]
    is_awaiting = sys.version_info < (3, 11) and instructions[2:3] == bytes([_YIELD_FROM])
    return is_awaiting or instructions[0] == _YIELD_VALUE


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
