"""The source of a case's hooks and module bodies, with the script's own names for what they refer to."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import linecache
from types import FunctionType, ModuleType
from typing import Any

from hookmatrix_cell.case_scripts.draft import CannotWrite, Draft


def definitions(draft: Draft, *, with_annotations: bool) -> list[list[str]]:
    """The lines of each function that the draft uses, and of those that they use in turn."""
    written: dict[FunctionType, list[str]] = {}
    while waiting := [function for function in draft.functions if function not in written]:
        for function in waiting:
            written[function] = _definition(function, draft, with_annotations)
    return list(written.values())


def _definition(function: FunctionType, draft: Draft, with_annotations: bool) -> list[str]:
    if function.__defaults__ or function.__kwdefaults__ or vars(function):
        raise CannotWrite(f"the state of {function.__name__}")
    original = copy.deepcopy(_node_of(function))
    (node,) = ast.parse(f"def {draft.functions[function]}(): pass").body
    assert isinstance(node, ast.FunctionDef)
    node.args = original.args
    if isinstance(original, ast.Lambda):
        node.body = [ast.Return(original.body)]
    else:
        node.body = original.body
        node.returns = original.returns if with_annotations else None

    variables = inspect.getclosurevars(function)
    renamer = _Renamer(draft, {**function.__globals__, **variables.nonlocals}, _own_names(node))
    node.body = [renamer.visit(statement) for statement in node.body]
    for part in ast.walk(node):
        if isinstance(part, ast.Nonlocal | ast.Global | ast.Import | ast.ImportFrom):
            raise CannotWrite(f"a statement in {function.__name__}")
        if isinstance(part, ast.arg) and not with_annotations:
            part.annotation = None
    return ast.unparse(node).splitlines()


class _Renamer(ast.NodeTransformer):
    """Writes what a function takes from around it as an expression of the script."""

    def __init__(self, draft: Draft, around: dict[str, Any], own_names: set[str]) -> None:
        self._draft = draft
        self._around = {name: value for name, value in around.items() if name not in own_names}

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self._around.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if isinstance(owner, ModuleType) and owner.__name__.startswith("hookmatrix_cell."):
            return self._expression(getattr(owner, node.attr))
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._around:
            return self._expression(self._around[node.id])
        return node

    def _expression(self, value: Any) -> ast.expr:
        return ast.parse(self._draft.text(value), mode="eval").body


def _own_names(node: ast.FunctionDef) -> set[str]:
    names = set()
    for part in ast.walk(node):
        if isinstance(part, ast.arg):
            names.add(part.arg)
        elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            names.add(part.id)
        elif isinstance(part, ast.FunctionDef) and part is not node:
            names.add(part.name)
    return names


def _node_of(function: FunctionType) -> ast.FunctionDef | ast.Lambda:
    """A decorated function is not found, since its code begins at the decorator's line."""
    code = function.__code__
    found = [
        node
        for node in _functions_in(code.co_filename)
        if node.lineno == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(found) != 1:
        raise CannotWrite(f"the source of {function.__name__}")
    return found[0]


@functools.cache
def _functions_in(file: str) -> list[ast.FunctionDef | ast.Lambda]:
    tree = ast.parse("".join(linecache.getlines(file)))
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
