"""A program in the making, and the choices that make it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from hookmatrix_cell.programs.model import (
    HOOK_PARAMETERS,
    MODULE_HOOKS,
    NEUTRAL_CHANGES,
    STATE_HOOKS,
    STEP_HOOKS,
    HookFunction,
    Layer,
    ModuleClass,
)

T = TypeVar("T")

_KINDS = (*MODULE_HOOKS * 4, *("tensor",) * 7, *HOOK_PARAMETERS)
"""Each kind of hook, as often as it should be drawn."""
_CHANCES = {
    # These are options of other features, or they matter in most programs.
    **dict.fromkeys(("recording", "weight_hooks", "hooks_in_forward"), 50),
    **dict.fromkeys(("two_outputs", "views", "changing_hooks", "late_changes"), 35),
    # These make many programs invalid, or hide other features.
    "global": 18,
    **dict.fromkeys(("detach", "exceptions", "inference", "no_grad", "inner_no_grad"), 10),
    # These are slow, and few defects depend on them.
    **dict.fromkeys(("thread", "functional_call", "autocast", "anomaly_mode", "forward_mode", *NEUTRAL_CHANGES), 6),
    # These make a program much longer.
    **dict.fromkeys(("second_instance", "deep_copy", "pickle"), 8),
    **dict.fromkeys(("repeated_calls", "optimizer", "several_passes", "freezing"), 15),
}
_USUAL_CHANCE = 25

# Compiled programs are few, so they go where compilers fail most: aliases, several outputs and the graph's edges.
_KINDS_WHEN_COMPILING = (*_KINDS, *MODULE_HOOKS * 6, *("forward",) * 6, *("tensor",) * 28, "operator", "accumulate")
_CHANCES_WHEN_COMPILING = _CHANCES | {
    **dict.fromkeys(("views", "two_outputs", "hooks_in_forward"), 65),
    **dict.fromkeys(("recording", "weight_hooks"), 30),
    "repeated_calls": 50,
    # Compilers are known to mishandle these, so most programs with one would be left out.
    **dict.fromkeys(("with_kwargs", "always_call", "sequential", "in_place"), 15),
}

# A saved model is known to lose its gradient hooks and whatever a hook records, so most such programs are left out.
_KINDS_WHEN_SAVING = (*HOOK_PARAMETERS, *("forward_pre", "forward") * 24, *("tensor",) * 10)
_CHANCES_WHEN_SAVING = _CHANCES_WHEN_COMPILING | dict.fromkeys(("recording", "hooks_in_forward"), 15)

_CANNOT_MEET = {
    "autocast": {"products", "built_ins"},
    "transform": {"reentrant", "recompute", "saved_tensors", "custom", "thread", "forward_mode"},
    "pickle": {"parametrization"},
    "reentrant": {"second_order", "grad", "containers"},
    "multi_grad": {"reentrant", "recompute", "in_place", "grad", "second_order", "transform"},
}
"""Pairs that have no one right answer, or which fail without any hook."""


@dataclass(frozen=True, kw_only=True)
class Interface:
    """How a module is called, and what it gives."""

    inputs: int = 1
    keyword: bool = False
    outputs: int = 1
    packing: str = "tuple"

    @property
    def positional(self) -> int:
        return self.inputs - self.keyword

    def parts(self, name: str) -> list[str]:
        """The operands for the tensors of a result."""
        if self.outputs == 1:
            return [name]
        return [f"{name}[{index}]" for index in range(self.outputs)]


class Draft:
    """Each program uses a random few of the features. It stays small that way, and any two features still meet."""

    def __init__(self, below: Callable[[int], int], features: frozenset[str], *, compiles: bool, saves: bool) -> None:
        self._below = below
        self.possible = features
        self.compiles = compiles
        if saves:
            chances, weighted_kinds = _CHANCES_WHEN_SAVING, _KINDS_WHEN_SAVING
        elif compiles:
            chances, weighted_kinds = _CHANCES_WHEN_COMPILING, _KINDS_WHEN_COMPILING
        else:
            chances, weighted_kinds = _CHANCES, _KINDS
        self.chosen = {name for name in sorted(features) if self.chance(chances.get(name, _USUAL_CHANCE))}
        kinds = [kind for kind in weighted_kinds if kind in features]
        self.kinds = [self.pick(kinds) for _ in range(self.pick((1, 1, 2, 2, 3)))]
        """The kinds of hook that this program uses."""
        if "accumulate" in self.kinds and self.chance(40):
            # The two kinds that can hang on one weight would seldom meet by chance.
            self.kinds.insert(self.between(0, 1), "tensor")
            self.chosen.add("weight_hooks")
        if "forward" in self.kinds and "forward_pre" in features and self.chance(20):
            self.kinds.append("forward_pre")  # tools register the two in pairs
        self.chosen = (self.chosen - set(HOOK_PARAMETERS)) | set(self.kinds)
        if self.chosen & set(STEP_HOOKS) and "optimizer_reload" in features and self.chance(30):
            self.chosen.add("optimizer_reload")
        for feature, others in _CANNOT_MEET.items():
            if feature in self.chosen and feature not in self.kinds and self.chosen & others and self.chance(50):
                self.chosen.remove(feature)
            if feature in self.chosen:
                self.chosen -= others
        self.recomputing: set[str] = set()
        """The classes that recompute a child, or hold one that does."""
        self.recomputed: set[Layer] = set()
        self.classes: dict[str, ModuleClass] = {}
        self.interfaces: dict[str, Interface] = {}
        self.hooks: list[HookFunction] = []
        self._names: Counter[str] = Counter()

    def between(self, low: int, high: int) -> int:
        return low + self._below(high - low + 1)

    def chance(self, percent: int) -> bool:
        return self._below(100) >= 100 - percent

    def pick(self, options: Sequence[T]) -> T:
        return options[self._below(len(options))]

    def pick_late(self, options: Sequence[T]) -> T:
        """Mostly the last option, so that values form a chain."""
        return options[-1] if self.chance(65) else self.pick(options)

    def uses(self, feature: str, percent: int = 60) -> bool:
        return feature in self.chosen and self.chance(percent)

    @property
    def may_lack_gradients(self) -> bool:
        """Whether some tensors of the program may need no gradient."""
        causes = {"reentrant", "no_grad", "inference", "inner_no_grad", "inputs_without_gradient", "detach"}
        return not self.chosen.isdisjoint(causes)

    @property
    def recomputes_hooks(self) -> bool:
        """Whether a module's forward hooks may run again in the backward pass."""
        has_forward_hooks = not self.chosen.isdisjoint({"forward_pre", "forward"})
        return has_forward_hooks and not self.chosen.isdisjoint({"recompute", "reentrant"})

    @property
    def needs_a_weight(self) -> bool:
        return not self.chosen.isdisjoint({"accumulate", "freezing", *STATE_HOOKS, *STEP_HOOKS})

    def constant(self) -> float:
        return self.pick((2.0, 3.0, -2.0, -1.0, 2.0, 0.5))

    def name(self, stem: str) -> str:
        self._names[stem] += 1
        return f"{stem}{self._names[stem]}"

    def interface(self, layer: Layer) -> Interface:
        return self.interfaces.get(layer.name, Interface())

    def has_weight(self, layer: Layer) -> bool:
        if layer.name in self.classes:
            return self.classes[layer.name].weight is not None
        return layer.name == "Linear"
