"""A log of the calls that a case makes through `fw`, for `hookmatrix explain`.

The log must not change what it describes. It shadows methods on the one `fw` object, and takes all of them away for
the length of each call, so a hook or a compiler inside that call sees the plain harness. It reads no tensor and keeps
no model or hook alive.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.protocol.quoting import is_top_level, literal, source_of

if TYPE_CHECKING:
    from hookmatrix_cell.harness import Harness

_MOST_LINES = 60
_BUILDING = (
    *("scale", "linear", "relu", "sigmoid", "chain", "sequential", "function", "binary", "variadic", "parent"),
    *("recomputed", "custom_gradient", "operator", "tap"),
)
_RUNNING = ("forward", "backward", "accumulate", "train_step", "pullback", "second_derivative", "program")
_OTHERS = (
    *("register", "remove", "on_forward_pre", "on_all_grads", "saved_tensors_hooks", "retain_gradient", "set_training"),
    *("freeze", "freeze_parameter", "assign", "move", "state_dict", "load_state_dict", "sgd", "no_grad", "autocast"),
)
# The adapter's method behind one of `fw`, where their names differ.
_BEHIND = {"chain": "pair", "tap": "function", "on_all_grads": "multi_grad_hook", "freeze_parameter": "set_trainable"}


class CallLog:
    def __init__(self, fw: Harness) -> None:
        self._fw = fw
        self._lines: list[str] = []
        self._definitions: dict[CodeType | type, None] = {}
        self._modules: list[weakref.ref[Any]] = []
        self._handles: list[int] = []
        """The id of what each registration returned."""
        self._compiled: set[str] = set()
        self._shadows = {name: self._shadow(name) for name in (*_BUILDING, *_RUNNING, *_OTHERS)}
        self._listening = False
        self._stopped = False
        self._listen()

    def texts(self) -> list[str]:
        """The calls, and then the definitions of the hooks and of the adapter's code that they went through."""
        return list(filter(None, ["\n".join(self._lines), *map(source_of, self._definitions)]))

    def stop(self) -> None:
        self._stopped = True
        self._withdraw()
        self._shadows.clear()

    # Shadowing

    def _listen(self) -> None:
        if self._stopped or self._listening:
            return
        self._listening = True
        vars(self._fw).update(self._shadows)

    def _withdraw(self) -> None:
        if not self._listening:
            return
        self._listening = False
        for name in self._shadows:
            vars(self._fw).pop(name, None)

    def _shadow(self, name: str) -> Callable[..., Any]:
        method = getattr(self._fw, name)

        def shadow(*args: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            # A case may have kept this function, or may be compiling by the framework's own API.
            if self._fw.adapter.is_tracing() or not self._listening:
                return method(*args, **keywords)
            self._note(name, args, keywords)
            self._withdraw()
            try:
                result = method(*args, **keywords)
                self._name(name, result)
            finally:
                self._listen()
            return result

        return shadow

    # Describing

    def _note(self, name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if name == "remove":
            numbers = {own: number for number, own in enumerate(self._handles, start=1)}
            self._add(f"handle{numbers.get(id(args[-1]), '')}.remove()")
            return
        if name == "on_forward_pre":
            name, args = "register", (Hook.FORWARD_PRE, *args)
        if name == "register" and len(args) == 3 and isinstance(args[0], Hook):
            kind, target, hook = args
            owner = "" if target is None else f"{self._show(target)}."
            self._add(
                f"{owner}{self._fw.adapter.hook_names.get(kind, kind.value)}({self._arguments((hook,), keywords)})"
            )
            return
        if name in _RUNNING and args:
            # The gradient that is sent back is one of the inputs, although most cases leave it to its default.
            defaults = getattr(type(self._fw), name).__kwdefaults__ or {}
            if "seed" in defaults:
                keywords = {"seed": defaults["seed"]} | keywords
            self._note_compiling(args[1] if name == "train_step" and len(args) > 1 else args[0])
        self._quote_adapter(_BEHIND.get(name, name))
        self._add(f"fw.{name}({self._arguments(args, keywords)})")
        if name == "program":
            self._lines.append("# From here on the case calls the framework itself.")
            self.stop()

    def _note_compiling(self, net: Any) -> None:
        shown = self._show(net)
        if self._fw.mode != EAGER and shown not in self._compiled:
            self._compiled.add(shown)
            self._quote_adapter("compile")
            self._add(f'# compile({shown}, "{self._fw.mode}") is made now, and runs in place of {shown} from here on.')

    def _name(self, method: str, result: Any) -> None:
        """Give the module or the handle that the last call made a name."""
        if self._stopped or not hasattr(result, "__weakref__"):
            return
        if method in ("register", "on_forward_pre", "on_all_grads"):
            self._handles.append(id(result.own))
            self._lines[-1] = f"handle{len(self._handles)} = {self._lines[-1]}"
        elif method in _BUILDING:
            self._modules.append(weakref.ref(result))
            self._lines[-1] = f"m{len(self._modules)} = {self._lines[-1]}"
            if type(result).__module__ == type(self._fw.adapter).__module__:
                self._definitions[type(result)] = None

    def _add(self, line: str) -> None:
        self._lines.append(line)
        if len(self._lines) >= _MOST_LINES:
            self._lines.append("# The rest is left out.")
            self.stop()

    def _quote_adapter(self, name: str) -> None:
        method = getattr(type(self._fw.adapter), name, None)
        if isinstance(method, FunctionType):
            self._definitions[method.__code__] = None

    def _arguments(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> str:
        shown = [self._show(value) for value in args]
        shown += [f"{key}={self._show(value)}" for key, value in keywords.items()]
        return ", ".join(shown)

    def _show(self, value: Any) -> str:
        return literal(value, self._show_object)

    def _show_object(self, value: Any) -> str:
        if isinstance(value, FunctionType):
            if is_top_level(value):
                self._definitions[value.__code__] = None
            return value.__name__
        is_tensor = isinstance(value, self._fw.adapter.tensor_type)
        for number, module in enumerate((reference() for reference in self._modules), start=1):
            if value is module:
                return f"m{number}"
            if is_tensor and value is getattr(module, "weight", None):
                return f"m{number}.weight"
        return f"<{type(value).__name__}>"
