"""A hook program, as data.

Every tensor is a 2 x 2 matrix, so any value can stand in for any other. An operand is the Python text of a variable,
or of a part of one: `x`, `args[0]`, `net.a.weight`. A field's default is its simplest value, which shrinking tries.
"""

from __future__ import annotations

from dataclasses import dataclass

from hookmatrix_cell.protocol.hook_kinds import BY_TRAIT, Event, Target

# Small multiples of a half, so that float32 arithmetic on them is exact.
INPUTS = ([[1.0, -2.0], [3.0, 4.0]], [[2.0, 1.0], [-1.0, 0.5]], [[-3.0, 1.5], [2.0, 1.0]])
WEIGHTS = ([[2.0, -1.0], [1.0, 3.0]], [[-1.0, 2.0], [0.5, 1.0]])
LEARNING_RATE = 0.5

STATE_ENTRY = "state[prefix + 'weight']"
"""The operand by which a state hook reaches its own module's weight."""


def _kinds(*events: Event) -> tuple[str, ...]:
    return tuple(trait for trait, kind in BY_TRAIT.items() if kind.event in events)


MODULE_HOOKS = tuple(kind for kind in _kinds(Event.FORWARD, Event.BACKWARD) if BY_TRAIT[kind].target is Target.MODULE)
STATE_HOOKS = _kinds(Event.STATE_DICT)
STEP_HOOKS = _kinds(Event.STEP)
GRADIENT_HOOKS = _kinds(Event.BACKWARD)
"""The kinds of hook that run during a backward pass."""

NEUTRAL_CHANGES = (
    "train",
    "eval",
    "conversion",
    "buffer",
    "pruning",
    "parametrization",
    "set_grad",
    "optimizer_reload",
)
NEUTRAL_CONTEXTS = ("autocast", "anomaly_mode", "forward_mode")
"""Contexts that change nothing in a program's arithmetic."""

HOOK_PARAMETERS = {trait: kind.parameters for trait, kind in BY_TRAIT.items()}

# Expressions


@dataclass(frozen=True)
class Op:
    """An operation on tensors. `reference/interpreter.py` defines each kind."""

    kind: str
    operands: tuple[Expression, ...]
    constant: float = 2.0


@dataclass(frozen=True)
class Call:
    module: str
    arguments: tuple[Expression, ...]
    keyword: bool = False
    """Pass the last argument as `z=`."""
    route: str = "plain"
    """Or `compiled`, `recompute`, `reentrant`, `thread` or `functional_call`."""


@dataclass(frozen=True)
class HookOperator:
    """A value that passes through the framework's in-graph hook operator."""

    hook: str
    value: Expression


Expression = str | Op | Call | HookOperator

# Statements, for any body


@dataclass(frozen=True)
class Let:
    name: str
    value: Expression


@dataclass(frozen=True)
class Change:
    """Multiply a tensor in place."""

    tensor: str
    constant: float = 2.0


@dataclass(frozen=True)
class Store:
    """Assign to an attribute or an item: share a module, tie a weight, replace a stored gradient or a state entry."""

    target: str
    value: Expression


@dataclass(frozen=True)
class Register:
    hook: str
    target: str | None
    """None registers a global hook."""
    handle: str | None = None
    prepend: bool = False
    always_call: bool = False
    guarded: bool = False
    """Only if the tensor needs a gradient."""
    second_target: str | None = None
    """The other tensor of a `multi_grad` hook."""


@dataclass(frozen=True)
class Remove:
    handle: str


@dataclass(frozen=True)
class Record:
    """Append a copy of a tensor to the running hook's list, which is checked at the end of the program."""

    tensor: str


@dataclass(frozen=True)
class Break:
    """End the compiler's graph here."""


@dataclass(frozen=True)
class Raise:
    """Raise a KeyError."""


@dataclass(frozen=True)
class With:
    context: str
    """`no_grad`, `inference`, `saved_tensors`, one of NEUTRAL_CONTEXTS, or `suppress`, which swallows a KeyError."""
    body: tuple[Statement, ...]


# Statements, for the top level only


@dataclass(frozen=True)
class Layer:
    """How to make a module: the name of a class of the program, or of a built-in layer.

    Those are `Linear`, `ReLU`, `Identity` and `Sequential`, and `Custom` for a module with a gradient of its own.
    """

    name: str
    members: tuple[Layer, ...] = ()


@dataclass(frozen=True)
class Create:
    name: str
    layer: Layer


@dataclass(frozen=True)
class Copy:
    name: str
    module: str
    pickled: bool = False


@dataclass(frozen=True)
class Compile:
    """Compile a module, or save and load it, as the mode says. It does nothing in eager mode."""

    module: str
    through_function: bool = False
    """Compile a function that calls the module."""


@dataclass(frozen=True)
class Freeze:
    weight: str
    frozen: bool = True


@dataclass(frozen=True)
class NeutralChange:
    """Do something to a module, or to the optimiser, that must change no value and leave the hooks as they are."""

    module: str
    how: str
    """One of NEUTRAL_CHANGES."""


@dataclass(frozen=True)
class MakeOptimizer:
    """Bind `optimizer` to plain gradient descent over the module's weights."""

    module: str


@dataclass(frozen=True)
class Step:
    """Update the weights by their stored gradients, and clear those."""


@dataclass(frozen=True)
class SaveState:
    """Bind `saved` to the module's state dict."""

    module: str


@dataclass(frozen=True)
class LoadState:
    module: str


@dataclass(frozen=True)
class Observe:
    tensor: str


@dataclass(frozen=True)
class Input:
    name: str
    values: int = 0
    """An index into INPUTS."""
    needs_gradient: bool = True


@dataclass(frozen=True)
class Pass:
    """Make the inputs, run the body, and differentiate the sum of all elements of `loss`."""

    inputs: tuple[Input, ...]
    body: tuple[Statement, ...]
    loss: tuple[str, ...] = ()
    """Empty for a forward pass alone."""
    method: str = "backward"
    """`backward` and `twice` store gradients. `grad`, `transform` and `second_order` return them."""
    outputs: tuple[str, ...] = ()
    """The tensors whose values are checked."""
    gradients: tuple[str, ...] = ()
    """The inputs and weights whose gradients are checked."""


Statement = (
    Let
    | Change
    | Store
    | Register
    | Remove
    | Record
    | Break
    | Raise
    | With
    | Create
    | Copy
    | Compile
    | Freeze
    | NeutralChange
    | MakeOptimizer
    | Step
    | SaveState
    | LoadState
    | Observe
    | Pass
)

# Definitions


@dataclass(frozen=True)
class Child:
    name: str
    layer: Layer


@dataclass(frozen=True)
class ModuleClass:
    name: str
    returns: tuple[Expression, ...]
    body: tuple[Statement, ...] = ()
    packing: str = "tuple"
    """What holds two results: `tuple`, `list` or `dict`. One result is returned bare."""
    parameters: tuple[str, ...] = ("x",)
    weight: int | None = None
    """An index into WEIGHTS."""
    children: tuple[Child, ...] = ()


@dataclass(frozen=True)
class HookFunction:
    name: str
    kind: str
    """A key of HOOK_PARAMETERS."""
    returns: tuple[Expression, ...] = ()
    """Empty for a hook that returns None."""
    body: tuple[Statement, ...] = ()
    packing: str = "tuple"
    """As for a module. A `forward_pre` hook may also have `bare`."""
    with_kwargs: bool = False
    new_keyword: Expression | None = None
    """What a `forward_pre` hook with kwargs puts in place of the keyword argument."""

    @property
    def parameters(self) -> tuple[str, ...]:
        names = HOOK_PARAMETERS[self.kind]
        if self.with_kwargs:
            return (*names[:2], "kwargs", *names[2:])
        return names

    @property
    def returns_bare(self) -> bool:
        if self.kind in {"forward", "tensor", "operator"}:
            return len(self.returns) == 1
        return len(self.returns) == 1 and self.packing == "bare"

    @property
    def records(self) -> bool:
        return any(isinstance(statement, Record) for statement in self.body)

    @property
    def log(self) -> str:
        """The name of the list that `Record` appends to."""
        return f"seen_by_{self.name}"


@dataclass(frozen=True)
class Program:
    steps: tuple[Statement, ...]
    classes: tuple[ModuleClass, ...] = ()
    """A class comes after the classes of its children."""
    hooks: tuple[HookFunction, ...] = ()


def value_label(operand: str, step: int) -> str:
    """The name of a check. `step` counts the program's passes and observations from 1."""
    return f"{operand} at check {step}"


def gradient_label(operand: str, step: int) -> str:
    return f"gradient of {operand} at check {step}"
