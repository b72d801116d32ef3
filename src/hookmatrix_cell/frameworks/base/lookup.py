"""Looking for an API in the installed framework, so that `unsupported` is something this run found."""

from __future__ import annotations

import inspect
from typing import Any

from hookmatrix_cell.frameworks.base.blame import AdapterError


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
