"""Looking for an API in the installed framework, so that `unsupported` is something this run found."""

from __future__ import annotations

import enum
import inspect
from typing import Any

from hookmatrix_cell.adapters.blame import AdapterError


class Hook(enum.Enum):
    """The kinds of hook. The value is the usual name of the registration; an adapter may give another."""

    FORWARD_PRE = "register_forward_pre_hook"
    FORWARD = "register_forward_hook"
    BACKWARD_PRE = "register_backward_pre_hook"
    BACKWARD = "register_full_backward_hook"
    PLAIN_BACKWARD = "register_backward_hook"
    TENSOR = "register_hook"
    NODE_PRE = "register_prehook"
    POST_ACCUMULATE = "register_post_accumulate_grad_hook"
    STEP_PRE = "register_step_pre_hook"
    STEP_POST = "register_step_post_hook"
    STATE_DICT_PRE = "register_state_dict_pre_hook"
    STATE_DICT_POST = "register_state_dict_post_hook"
    LOAD_PRE = "register_load_state_dict_pre_hook"
    LOAD_POST = "register_load_state_dict_post_hook"
    GLOBAL_FORWARD_PRE = "register_module_forward_pre_hook"
    GLOBAL_FORWARD = "register_module_forward_hook"
    GLOBAL_BACKWARD_PRE = "register_module_full_backward_pre_hook"
    GLOBAL_BACKWARD = "register_module_full_backward_hook"
    GLOBAL_BUFFER = "register_module_buffer_registration_hook"
    GLOBAL_PARAMETER = "register_module_parameter_registration_hook"
    GLOBAL_CHILD = "register_module_module_registration_hook"
    GLOBAL_STEP_PRE = "register_optimizer_step_pre_hook"
    GLOBAL_STEP_POST = "register_optimizer_step_post_hook"


class MissingApi(BaseException):
    """The framework has no such API. Not an Exception, so that a case which expects an error cannot swallow it."""


def look_up(owner: Any, name: str, *options: str, called: str | None = None) -> Any:
    """The attribute of that name, provided that it takes each of the keyword options."""
    found = getattr(owner, name, None)
    if found is None and name.startswith("_") and not name.endswith("__"):
        # A private name may change in any release, so its absence says nothing about what the framework can do.
        raise AdapterError(f"there is no {called or name}")
    if found is None:
        raise MissingApi(called or name)
    if options:
        parameters = inspect.signature(found).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        for option in options:
            if option not in parameters and not takes_any:
                raise MissingApi(f"{called or name}({option}=)")
    return found
