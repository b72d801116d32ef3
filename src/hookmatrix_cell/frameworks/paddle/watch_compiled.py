"""Hooks under to_static. A static program keeps the hooks that it was traced with. SOT follows every change."""

from __future__ import annotations

import functools
import weakref
from types import CodeType, FrameType, ModuleType
from typing import Any

import paddle

from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import first_argument, stack
from hookmatrix_cell.watch.graphs import Graph
from hookmatrix_cell.watch.watcher import Watcher

_TRANSLATOR = paddle.jit.dy2static.program_translator
_BUILD = _TRANSLATOR.ProgramCache._build_once.__code__
_SIMULATOR = paddle.jit.__path__[0] + "/sot/opcode_translator/"
_INSIDE_SOT = "In code that SOT has compiled, a direct call of forward() may be missed, and line numbers may be off."


class CompiledCode:
    def __init__(self, watcher: Watcher, events: Events) -> None:
        self._watcher = watcher
        self._events = events
        self._building: dict[int, Graph] = {}
        """By the id of the frame that builds it."""
        self._graphs: dict[int, tuple[weakref.ref[Any], Graph]] = {}
        """By the id of the object that runs it."""
        events.on_start(_BUILD, self._build_starts)
        events.on_return(_BUILD, self._built)
        events.on_start(_TRANSLATOR.StaticFunction.__call__, self._static_function_called)
        events.on_import("paddle.jit.dy2static.pir_partial_program", self._follow_programs)
        events.on_import("paddle.jit.sot", self._follow_sot)

    def is_tracing(self, frame: FrameType) -> bool:
        return any(
            caller.f_code.co_filename.startswith(_SIMULATOR) or caller.f_code is _BUILD for caller in stack(frame)
        )

    def _static_function_called(self, frame: FrameType) -> None:
        function = vars(first_argument(frame))
        reference = function["_class_instance"]
        if reference and getattr(function["_dygraph_function"], "__name__", "") == "forward":
            self._watcher.direct_calls.ran(reference(), frame)

    # Static programs

    def _build_starts(self, frame: FrameType) -> None:
        self._building[id(frame)] = Graph(
            self._watcher, stale_cause="static-program-keeps-old-hooks", effects_cause="hook-runs-only-while-tracing"
        )
        self._events.on_start(paddle.nn.Layer.__call__, self._layer_traced)
        self._events.on_exit(frame, self._build_ended)

    def _layer_traced(self, frame: FrameType) -> None:
        for caller in stack(frame):
            if caller.f_code is _BUILD:
                self._building[id(caller)].add(first_argument(frame))
                return

    def _built(self, frame: FrameType, programs: tuple[Any, Any]) -> None:
        self._graphs = {key: entry for key, entry in self._graphs.items() if entry[0]() is not None}
        _, program = programs
        self._graphs[id(program)] = (weakref.ref(program), self._building[id(frame)])

    def _build_ended(self, frame: FrameType, raised: bool) -> None:
        del self._building[id(frame)]
        if not self._building:
            self._events.off_start(paddle.nn.Layer.__call__, self._layer_traced)

    def _follow_programs(self, module: ModuleType) -> None:
        self._events.on_start(module.PartialProgramLayer.__call__, self._program_runs)

    def _program_runs(self, frame: FrameType) -> None:
        program = first_argument(frame)
        entry = self._graphs.get(id(program))
        if entry and entry[0]() is program:
            entry[1].ran(frame, records_gradients=False)

    # SOT

    def _follow_sot(self, sot: ModuleType) -> None:
        # Otherwise SOT would translate the watcher's callbacks, and all that they call.
        core = paddle.framework.core
        core.eval_frame_skip_file_prefix((self._events.folder,))
        self._events.around_handlers(functools.partial(core.set_eval_frame, None), core.set_eval_frame)

        executor = sot.opcode_translator.executor
        self._events.on_return(executor.executor_cache.OpcodeExecutorCache.translate, self._translated)
        self._events.on_import(f"{executor.__name__}.opcode_inline_executor", self._follow_inlining)

    def _translated(self, frame: FrameType, result: tuple[Any, ...]) -> None:
        """SOT runs new code in place of a hook or a forward method."""
        if new_code := result[0].code:
            self._watcher.not_seen(_INSIDE_SOT)
            original = frame.f_locals["frame"].f_code
            self._events.on_start(new_code, functools.partial(self._new_code_started, weakref.ref(original)))

    def _new_code_started(self, original: weakref.ref[CodeType], frame: FrameType) -> None:
        if code := original():
            self._events.started(code, frame)

    def _follow_inlining(self, module: ModuleType) -> None:
        self._events.on_start(module.OpcodeInlineExecutor.__init__, self._inlined)

    def _inlined(self, frame: FrameType) -> None:
        code = frame.f_locals["vframe"].code
        for hook in self._watcher.hooks:
            if hook.code is code:
                self._watcher.not_counted(hook)
