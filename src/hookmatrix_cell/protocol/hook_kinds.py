"""The kinds of hook. Every other list of kinds is made from this table."""

from __future__ import annotations

import enum


class Target(enum.Enum):
    """What a hook is registered on."""

    MODULE = enum.auto()
    TENSOR = enum.auto()
    NODE = enum.auto()
    """A step of the backward graph."""
    OPTIMIZER = enum.auto()
    GLOBAL = enum.auto()
    """Every module or every optimiser."""
    CALL = enum.auto()
    """Nothing: the hook is an argument of a function, an operator or a context."""


class Event(enum.Enum):
    """When a hook runs."""

    FORWARD = enum.auto()
    BACKWARD = enum.auto()
    STATE_DICT = enum.auto()
    STEP = enum.auto()
    REGISTRATION = enum.auto()


_MODULE, _TENSOR, _NODE, _OPTIMIZER, _GLOBAL, _CALL = Target
_FORWARD, _BACKWARD, _STATE_DICT, _STEP, _REGISTRATION = Event
_GRADIENTS = "module, grad_input, grad_output -> new"


class Hook(enum.Enum):
    """The value is the usual name of the registration; a spec or an adapter may give another.

    A signature that ends in `-> new` is that of a hook whose result, unless it is None, replaces a value.
    A kind that hunts generate has a last column: its trait, by which programs and triggers name it.
    """

    FORWARD_PRE = "register_forward_pre_hook", _MODULE, _FORWARD, "module, args -> new", "forward_pre"
    FORWARD = "register_forward_hook", _MODULE, _FORWARD, "module, args, output -> new", "forward"
    BACKWARD_PRE = "register_backward_pre_hook", _MODULE, _BACKWARD, "module, grad_output -> new", "backward_pre"
    BACKWARD = "register_full_backward_hook", _MODULE, _BACKWARD, _GRADIENTS, "backward"
    PLAIN_BACKWARD = "register_backward_hook", _MODULE, _BACKWARD, _GRADIENTS
    TENSOR = "register_hook", _TENSOR, _BACKWARD, "grad -> new", "tensor"
    OPERATOR = "InsertGradientOf", _CALL, _BACKWARD, "grad -> new", "operator"
    NODE_PRE = "register_prehook", _NODE, _BACKWARD, "grad_output -> new", "node_pre"
    MULTI_GRAD = "register_multi_grad_hook", _CALL, _BACKWARD, "grads", "multi_grad"
    POST_ACCUMULATE = "register_post_accumulate_grad_hook", _TENSOR, _BACKWARD, "weight", "accumulate"
    SAVED_TENSORS = "saved_tensors_hooks", _CALL, _FORWARD, "tensor -> new"
    STATE_DICT_PRE = "register_state_dict_pre_hook", _MODULE, _STATE_DICT, "module, prefix, keep_vars", "save_pre"
    STATE_DICT_POST = (
        "register_state_dict_post_hook",
        _MODULE,
        _STATE_DICT,
        "module, state, prefix, metadata",
        "save_post",
    )
    LOAD_PRE = "register_load_state_dict_pre_hook", _MODULE, _STATE_DICT, "module, state, prefix, *rest", "load_pre"
    LOAD_POST = "register_load_state_dict_post_hook", _MODULE, _STATE_DICT, "module, incompatible_keys", "load_post"
    STEP_PRE = "register_step_pre_hook", _OPTIMIZER, _STEP, "optimizer, args, kwargs", "step_pre"
    STEP_POST = "register_step_post_hook", _OPTIMIZER, _STEP, "optimizer, args, kwargs", "step_post"
    GLOBAL_FORWARD_PRE = "register_module_forward_pre_hook", _GLOBAL, _FORWARD, FORWARD_PRE[3]
    GLOBAL_FORWARD = "register_module_forward_hook", _GLOBAL, _FORWARD, FORWARD[3]
    GLOBAL_BACKWARD_PRE = "register_module_full_backward_pre_hook", _GLOBAL, _BACKWARD, BACKWARD_PRE[3]
    GLOBAL_BACKWARD = "register_module_full_backward_hook", _GLOBAL, _BACKWARD, BACKWARD[3]
    GLOBAL_BUFFER = "register_module_buffer_registration_hook", _GLOBAL, _REGISTRATION, "module, name, value -> new"
    GLOBAL_PARAMETER = "register_module_parameter_registration_hook", _GLOBAL, _REGISTRATION, GLOBAL_BUFFER[3]
    GLOBAL_CHILD = "register_module_module_registration_hook", _GLOBAL, _REGISTRATION, GLOBAL_BUFFER[3]
    GLOBAL_STEP_PRE = "register_optimizer_step_pre_hook", _GLOBAL, _STEP, STEP_PRE[3]
    GLOBAL_STEP_POST = "register_optimizer_step_post_hook", _GLOBAL, _STEP, STEP_POST[3]

    _value_: str
    target: Target
    event: Event
    parameters: tuple[str, ...]
    may_replace: bool
    trait: str

    def __new__(cls, registration: str, target: Target, event: Event, signature: str, trait: str = "") -> Hook:
        kind = object.__new__(cls)
        kind._value_ = registration
        kind.target = target
        kind.event = event
        kind.parameters = tuple(signature.removesuffix(" -> new").split(", "))
        kind.may_replace = signature.endswith(" -> new")
        kind.trait = trait
        return kind


BY_TRAIT = {kind.trait: kind for kind in Hook if kind.trait}
