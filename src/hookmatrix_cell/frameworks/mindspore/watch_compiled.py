"""Hooks under jit and in GRAPH_MODE. The compilers are C++, but they ask Python about each cell that they meet."""

from __future__ import annotations

import inspect
import sys
import weakref
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any

import mindspore

from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.watch.direct_calls import AROUND_FORWARD
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import arguments, first_argument
from hookmatrix_cell.watch.graphs import Graph
from hookmatrix_cell.watch.watcher import Watcher

_CELL = mindspore.nn.Cell
_NATIVE = mindspore._c_expression
_ASKED_OF_A_CALLED_CELL = "__no_parameter_forward_hook__"
"""The compiler converts every cell that it can reach, but looks for this attribute only where one is called."""
_INSIDE_GRAPHS = "In compiled code, a direct call of construct() may be missed."

_Cells = dict[int, weakref.ref[Any]]


def records_gradients() -> bool:
    return bool(_NATIVE.PyNativeExecutor_.get_instance().requires_grad())


@dataclass
class _Trace:
    """What a compiler has shown of the cells that it met."""

    called: _Cells = field(default_factory=dict)
    with_hooks: set[int] = field(default_factory=set)
    """The ids of those whose hooks it read, or which it left to Python."""

    def without_hooks(self) -> _Cells:
        return {key: cell for key, cell in self.called.items() if key not in self.with_hooks}


class CompiledCode:
    def __init__(self, watcher: Watcher, events: Events) -> None:
        self._watcher = watcher
        self._events = events
        self._trace: _Trace | None = None
        self._graphs: dict[str, tuple[Graph, _Cells]] = {}
        """Each graph, and the cells whose hooks it drops, by its phase."""
        self._captures: list[_Trace] = []
        """The calls that are now running under bytecode capture."""
        self._captured: dict[tuple[int, int], tuple[weakref.ref[Any], _Cells]] = {}
        """For each captured function and its cell, the cells that all of its graphs call."""
        self._is_hidden = False

        api = sys.modules.get("mindspore.graph.api")
        if api is None:
            watcher.not_seen("In this version of MindSpore, what compiled code does with hooks cannot be seen.")
            return
        for executor in (api._JitExecutor, api._CellGraphExecutor):
            events.on_start(executor.compile, self._compile_starts)
            events.on_return(executor.compile, self._compiled)
        events.on_start(inspect.unwrap(api._CellGraphExecutor._exec_pip), self._cell_graph_runs)
        events.on_import("mindspore.graph._parse.parser", self._follow_parser)
        events.on_import("mindspore.graph._utils.pijit_context", self._follow_bytecode_capture)
        events.on_import("mindspore.graph.jit_trace", self._follow_trace_capture)

    @property
    def is_compiling(self) -> bool:
        return self._trace is not None

    def _follow_parser(self, parser: ModuleType) -> None:
        self._events.on_start(parser.hook_wrapper, self._tensor_hook_compiled)
        self._events.on_start(parser.get_method_info, self._call_captured)

    def _tensor_hook_compiled(self, frame: FrameType) -> None:
        self._watcher.not_seen("Tensor hooks in a compiled graph run without Python, and were not counted.")
        for hook in self._watcher.hooks:
            if hook.kind is Hook.TENSOR:
                self._watcher.not_counted(hook)

    def _report_dropped(self, cells: _Cells, frame: FrameType, cause: str) -> None:
        for key, reference in cells.items():
            if reference() is None:
                continue
            for hook in self._watcher.hooks.of(key, *AROUND_FORWARD):
                if hook.is_forward or records_gradients():
                    self._watcher.bypassed(hook, frame, "Compiled code ran that leaves out this cell's hooks.", cause)

    # Capture by AST, and GRAPH_MODE

    def _compile_starts(self, frame: FrameType) -> None:
        """This runs for each call, also if the graph is ready."""
        if self._trace is None:
            self._trace = _Trace()
            self._events.on_start(_CELL.__getattr__, self._attribute_asked)
            self._events.on_start(_CELL._forward_hook.fget, self._hooks_read)
            self._events.on_exit(frame, self._compile_ended)

    def _attribute_asked(self, frame: FrameType) -> None:
        cell, name = arguments(frame)
        if self._trace and name == _ASKED_OF_A_CALLED_CELL:
            self._trace.called[id(cell)] = weakref.ref(cell)

    def _hooks_read(self, frame: FrameType) -> None:
        if self._trace:
            self._trace.with_hooks.add(id(first_argument(frame)))

    def _compile_ended(self, frame: FrameType, raised: bool) -> None:
        self._trace = None
        self._events.off_start(_CELL.__getattr__, self._attribute_asked)
        self._events.off_start(_CELL._forward_hook.fget, self._hooks_read)

    def _compiled(self, frame: FrameType, result: object) -> None:
        variables = frame.f_locals
        phase = variables["phase"]
        # jit compiles a method of its cell, whose own hooks are run by the cell's call, if there is one.
        root = vars(variables["self"]).get("obj")
        trace, self._trace = self._trace, None
        if trace and trace.called:
            if id(root) not in trace.with_hooks:
                trace.called.pop(id(root), None)
            graph = Graph(
                self._watcher, stale_cause="graph-keeps-old-hooks", effects_cause="graph-loses-python-side-effects"
            )
            for key, reference in trace.called.items():
                if key in trace.with_hooks and (cell := reference()) is not None:
                    graph.add(cell)
            self._graphs[phase] = (graph, trace.without_hooks())

        # GRAPH_MODE's executor has no method_name. It tells of each run in another place.
        if "method_name" in variables and frame.f_back and frame.f_back.f_code.co_name == "__call__":
            self._graph_runs(phase, frame)
            if variables["method_name"] == "construct":
                self._construct_runs(root, frame)

    def _cell_graph_runs(self, frame: FrameType) -> None:
        self._graph_runs(frame.f_locals["phase"], frame)

    def _graph_runs(self, phase: str, frame: FrameType) -> None:
        self._watcher.not_seen(_INSIDE_GRAPHS)
        if phase in self._graphs:
            graph, dropped = self._graphs[phase]
            graph.ran(frame, records_gradients=records_gradients())
            self._report_dropped(dropped, frame, "graph-drops-hooks-in-a-sequential-cell")

    def _construct_runs(self, cell: Any, frame: FrameType) -> None:
        if issubclass(type(cell), _CELL):
            message = "The compiled construct() ran without a call of the cell, so the hook did not run."
            self._watcher.direct_calls.ran(cell, frame, message)

    # Capture by bytecode

    def _follow_bytecode_capture(self, module: ModuleType) -> None:
        self._events.on_return(module.PIJitCaptureContext.__init__, self._hide_watcher)
        self._events.on_start(module.PIJitCaptureContext.__enter__, self._capture_starts)

    def _hide_watcher(self, frame: FrameType, result: None) -> None:
        """Otherwise MindSpore would compile the watcher's callbacks, and all that they call."""
        if not self._is_hidden:
            self._is_hidden = True
            _NATIVE.pi_jit_set_context(skip_files=(self._events.folder, __file__))
            self._events.around_handlers(_NATIVE.jit_mode_pi_disable, _resume_capture)

    def _capture_starts(self, frame: FrameType) -> None:
        if frame.f_back:
            self._captures.append(_Trace())
            self._events.on_start(_CELL.__call__, self._called_by_python)
            self._events.on_exit(frame.f_back, self._capture_ended)

    def _call_captured(self, frame: FrameType) -> None:
        callee = first_argument(frame)
        if self._captures and issubclass(type(callee), _CELL):
            self._captures[-1].called[id(callee)] = weakref.ref(callee)

    def _called_by_python(self, frame: FrameType) -> None:
        """After a graph break a cell is called as usual, but its hooks run as new code."""
        cell = first_argument(frame)
        for trace in self._captures:
            trace.with_hooks.add(id(cell))
        for hook in self._watcher.hooks_on(cell, Hook.FORWARD_PRE, Hook.FORWARD):
            self._watcher.not_counted(hook)
            self._watcher.not_seen("Hooks that ran under bytecode capture were not counted.")

    def _capture_ended(self, frame: FrameType, raised: bool) -> None:
        trace = self._captures.pop()
        if not self._captures:
            self._events.off_start(_CELL.__call__, self._called_by_python)
        if raised:
            return
        self._watcher.not_seen(_INSIDE_GRAPHS)
        context, first = frame.f_locals["self"], first_argument(frame)
        if context.fn.__name__ == "construct":
            self._construct_runs(first, frame)

        # A function may have several graphs, and a later call does not show which one it runs.
        key = (id(context), id(first) if issubclass(type(first), _CELL) else 0)
        reference, in_every_graph = self._captured.get(key, (None, {}))
        if reference is None or reference() is not context:
            in_every_graph = trace.called
        if trace.called:
            in_every_graph = {key: cell for key, cell in in_every_graph.items() if key in trace.called}
        else:
            trace.called = in_every_graph
        self._captured[key] = (weakref.ref(context), in_every_graph)
        self._report_dropped(trace.without_hooks(), frame, "bytecode-capture-drops-cell-hooks")

    # Capture by tracing

    def _follow_trace_capture(self, module: ModuleType) -> None:
        self._events.on_start(module._jit_trace_begin, self._trace_runs)

    def _trace_runs(self, frame: FrameType) -> None:
        self._watcher.not_seen('Under capture_mode="trace", hooks were neither counted nor checked.')
        for hook in self._watcher.hooks:
            self._watcher.not_counted(hook)


def _resume_capture(was_on: bool) -> None:
    if was_on:
        _NATIVE.jit_mode_pi_enable()
