"""What a fault is, and how to plant one by editing a function of the framework in memory."""

import ast
import contextlib
import inspect
import pkgutil
import tempfile
import textwrap
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


class CannotPlant(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Fault:
    name: str
    plant: Callable[[], contextlib.AbstractContextManager]
    modes: tuple[str, ...] = ("eager",)
    """The modes in which to look for it."""
    harmless: "Fault | None" = None
    """The same change without its harm. A case that this turns red too gets no credit for catching the fault."""
    topic: str | None = None
    """For a fault that needs a second feature or a second hook: the topic of the cases that are meant to catch it."""
    on_ranks: bool = False
    """Whether to look for it in the cases that run on two ranks, and only there."""


def edit(name, target, old, new, *, modes=("eager",), keeps_file_name=False):
    """A fault that replaces the first `old` in the source of `module:function`, as `ast.unparse` writes it.

    The later lines of `new` take the indentation of the line in which `old` starts.
    `keeps_file_name` is for a compiler that reads no source, and knows the framework's own code by its file.
    """

    @contextlib.contextmanager
    def plant():
        try:
            function = inspect.unwrap(pkgutil.resolve_name(target))
        except (ImportError, AttributeError) as error:
            raise CannotPlant(f"this version has no {target}; bring the fault up to date") from error
        source = _source_of(function)
        if old not in source:
            raise CannotPlant(f"{target} does not contain {old!r} in this version; bring the fault up to date")
        line_start = source[: source.index(old)].rpartition("\n")[2]
        indentation = line_start.removesuffix(line_start.lstrip())
        edited = source.replace(old, new.replace("\n", "\n" + indentation), 1)
        original = function.__code__
        # Compilers read a function's source, so the edited one must lie in a file.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "planted.py")
            path.write_text(edited + "\n")
            file_name = original.co_filename if keeps_file_name else str(path)
            function.__code__ = _code_named(original.co_name, compile(edited, file_name, "exec"))
            try:
                yield
            finally:
                function.__code__ = original

    return Fault(name=name, plant=plant, modes=modes)


def _code_named(name, module):
    return next(code for code in module.co_consts if isinstance(code, types.CodeType) and code.co_name == name)


def _source_of(function):
    (definition,) = ast.parse("if True:\n" + textwrap.indent(inspect.getsource(function), " ")).body[0].body
    definition.decorator_list = []
    if ast.get_docstring(definition):
        del definition.body[0]
    return ast.unparse(definition)
