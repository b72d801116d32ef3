"""Events from the profile function, for Python 3.10 and 3.11. The trace function is left to coverage and debuggers."""

from __future__ import annotations

import _thread
import sys

from hookmatrix_cell.watch.events import Events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType

    _Profile = Callable[[FrameType, str, object], object]

# The opcodes of Python 3.10 and 3.11.
_RETURN_VALUE, _YIELD_VALUE, _YIELD_FROM = 83, 86, 72
_CAN_BE_SUSPENDED = 0x20 | 0x80 | 0x200  # the flags of a generator, a coroutine and an asynchronous generator
_EVENTS = ("call", None, None, "return", None, None, None, None)  # by their numbers in C
_OWN_CODE = Events.folder[: -len("watch/")]
_DISPLACED = "The program used a profiler. Before Python 3.12 that takes the watcher's place, so use 3.12 or later."
_INTERRUPTED = (
    "An error from a signal handler, such as Ctrl-C, interrupted the watcher. "
    "Before Python 3.12, what runs until that error is freed is not seen."
)


class ProfileEvents(Events):
    sees_native_threads = False
    _threading: ModuleType | None = None
    _ctypes: ModuleType | None = None
    _was_displaced = False

    def start(self) -> None:
        super().start()
        self.resume()
        self.entry_codes += [self._enter_thread.__code__, _Release.__del__.__code__, self._released.__code__]
        self.entry_codes += [
            _Receiver.__setitem__.__code__,
            _Receiver.__delitem__.__code__,
            _Receiver.__call__.__code__,
        ]
        self.on_import("threading", self._follow_threads)
        if sys.version_info < (3, 11):
            self.on_import("ctypes", self._use_ctypes)

    def stop(self) -> None:
        if not self._is_on:
            return
        super().stop()
        if self._is_installed():
            sys.setprofile(None)
        elif self._was_displaced or sys.getprofile():
            self._displaced()
        else:
            self._on_failure(_INTERRUPTED)

    def resume(self) -> None:
        if self._is_on and sys.getprofile() is None:
            self._install()
        if self._threading and self._threading.getprofile() is None:
            self._threading.setprofile(self._enter_thread)

    def _follow_threads(self, threading: ModuleType) -> None:
        self._threading = threading
        threading.setprofile(self._enter_thread)
        self.on_start(threading.setprofile, self._threads_profiled)

    def _threads_profiled(self, frame: FrameType) -> None:
        if frame.f_locals["func"] != self._enter_thread:
            self._displaced()

    def _profile_is_set(self, frame: FrameType) -> None:
        """A program that puts the watcher back afterwards has still run without it."""
        if not frame.f_code.co_filename.startswith(_OWN_CODE):
            self._displaced()

    def _displaced(self) -> None:
        self._was_displaced = True
        self._on_failure(_DISPLACED)

    def _is_installed(self) -> bool:
        installed = sys.getprofile()
        return isinstance(installed, _Receiver) or getattr(installed, "__code__", None) in self.entry_codes

    def _use_ctypes(self, ctypes: ModuleType) -> None:
        self._ctypes = ctypes
        if self._is_installed():
            earlier = sys.getprofile()  # it must not be released before the new one is installed
            self._install()
            del earlier

    def _enter_thread(self, frame: FrameType, event: str, value: object) -> None:
        if self._is_on:
            self._install()(frame, event, value)
        else:
            sys.setprofile(None)

    def _install(self) -> _Profile:
        starts, returns, exits = self._starts, self._returns, self._exits
        setprofile = sys.setprofile

        # This runs twice for each call of anything, so every instruction in it counts.
        def profile(frame: FrameType, event: str, value: object) -> object:
            if value is not None:
                if event != "return" or id(frame.f_code) not in returns:
                    if value is setprofile:
                        self.run([self._profile_is_set], frame)
                    return None
            elif event == "call":
                if id(frame.f_code) not in starts:
                    return None
            elif id(frame.f_code) not in returns and id(frame.f_back) not in exits:
                return None
            if not self._handle(frame, event, value):
                return None
            # Python writes f_locals back once a handler has read it. Read it last, so that this cannot undo what
            # another thread has meanwhile stored in a shared variable.
            return frame.f_locals

        vars(profile)["release"] = _Release(self._released)
        if profile.__code__ not in self.entry_codes:
            self.entry_codes.append(profile.__code__)
        if self._ctypes:
            api = self._ctypes.pythonapi
            api.PyEval_SetProfile(api.PySequence_SetSlice, self._ctypes.py_object(_Receiver(profile)))
        else:
            sys.setprofile(profile)
        return profile

    def _handle(self, frame: FrameType, event: str, value: object) -> bool:
        """Return whether a handler may have read variables that the frame shares."""
        if event == "call":
            self.started(frame.f_code, frame)
        elif _is_suspended(frame):
            return False
        else:
            raised = value is None and frame.f_code.co_code[frame.f_lasti] != _RETURN_VALUE
            self._ended(frame, value, raised)
            # The error of a special method may never reach the caller, as with `hasattr` or at the end of a loop.
            name = frame.f_code.co_name
            if raised and id(frame.f_back) in self._exits and (name == "__call__" or not name.startswith("__")):
                self.run(self._on_errors, frame.f_back)
        return bool(frame.f_code.co_freevars)

    def _released(self) -> None:
        """Python drops a profile function for another one, and when an error such as Ctrl-C passes through it.

        That error's traceback holds the function, so this is called only once the error is freed.
        """
        if not self._is_on or self._is_installed():
            return
        try:
            # No error drops a receiver, and a vain attempt to install one would print a message.
            if not self._ctypes:
                self.resume()
        except RuntimeError:
            pass  # another one is being installed
        if not self._is_installed():
            self._exits.clear()
            self._displaced()
        elif not self._was_displaced:
            self._on_gap(_INTERRUPTED)


class _Receiver:
    """Gets the events of Python 3.10, whose sys.setprofile would make the program's objects live longer.

    For a profile function that is written in Python, it copies each frame's variables into f_locals. For one in C it
    does not, and calls `function(receiver, frame, event, value)`. PySequence_SetSlice fits that: it does
    `receiver[frame:event] = value`, or `del receiver[frame:event]` without a value. Unlike a callback of ctypes, it
    lets a KeyboardInterrupt through.
    """

    def __init__(self, profile: _Profile) -> None:
        self._profile = profile

    def __setitem__(self, event: slice, value: object) -> None:
        if name := _EVENTS[event.stop & 7]:
            self._profile(sys._getframe(1), name, value)

    def __delitem__(self, event: slice) -> None:
        if name := _EVENTS[event.stop & 7]:
            self._profile(sys._getframe(1), name, None)

    def __call__(self, frame: FrameType, event: str, value: object) -> None:
        """The program may put back what sys.getprofile gave it."""
        self._profile(frame, event, value)


class _Release:
    """Tells when the profile function that holds it is dropped, unless that is because its thread has ended."""

    def __init__(self, on_release: Callable[[], None]) -> None:
        self._on_release = on_release
        self._thread = _thread.get_ident()

    def __del__(self) -> None:
        if _thread.get_ident() == self._thread and sys._getframe().f_back:
            self._on_release()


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
