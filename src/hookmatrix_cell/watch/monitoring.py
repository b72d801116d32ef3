"""Events from sys.monitoring. Only the functions that have handlers are slowed down."""

from __future__ import annotations

import sys

from hookmatrix_cell.watch.events import Events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

_MONITORING: Any = getattr(sys, "monitoring", None)
_UNRESERVED_TOOLS = (4, 3)


class MonitoringEvents(Events):
    sees_native_threads = True
    _tool: int | None = None

    def start(self) -> None:
        free_tools = [tool for tool in _UNRESERVED_TOOLS if _MONITORING.get_tool(tool) is None]
        if not free_tools:
            self._on_failure("Other tools use all of sys.monitoring. Run the program without one of them.")
            return
        self._tool = free_tools[0]
        _MONITORING.use_tool_id(self._tool, "hookmatrix")
        for event, callback in self._callbacks().items():
            _MONITORING.register_callback(self._tool, event, callback)
            self.entry_codes.append(callback.__code__)
        _MONITORING.set_events(self._tool, _MONITORING.events.PY_UNWIND | _MONITORING.events.RAISE)
        super().start()

    def stop(self) -> None:
        super().stop()
        if self._tool is not None:
            _MONITORING.set_events(self._tool, 0)
            for event in self._callbacks():
                _MONITORING.register_callback(self._tool, event, None)
            _MONITORING.free_tool_id(self._tool)
            self._tool = None

    def _callbacks(self) -> dict[int, Callable[..., None]]:
        events = _MONITORING.events
        return {
            events.PY_START: self._on_start,
            events.PY_RETURN: self._on_return,
            events.PY_UNWIND: self._on_unwind,
            events.RAISE: self._on_raise,
        }

    def _instrument(self, code: CodeType) -> None:
        wanted = 0
        if id(code) in self._starts:
            wanted |= _MONITORING.events.PY_START
        if id(code) in self._returns:
            wanted |= _MONITORING.events.PY_RETURN
        if self._tool is not None:
            _MONITORING.set_local_events(self._tool, code, wanted)

    def _on_start(self, code: CodeType, offset: int) -> None:
        self.started(code, sys._getframe(1))

    def _on_return(self, code: CodeType, offset: int, value: object) -> None:
        self._ended(sys._getframe(1), value, False)

    def _on_unwind(self, code: CodeType, offset: int, error: BaseException) -> None:
        if id(code) in self._returns:
            self._ended(sys._getframe(1), None, not isinstance(error, GeneratorExit))

    def _on_raise(self, code: CodeType, offset: int, error: BaseException) -> None:
        if id(code) in self._returns and not isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit):
            self.run(self._on_errors, sys._getframe(1))
