"""What a watched program's source says about a finding. It is read afterwards, outside the program."""

from __future__ import annotations

import ast
import functools
import re
import tokenize
import warnings
from collections.abc import Iterator

_COMMENT = re.compile(r"#\s*hookmatrix:\s*accept\b")
_CLEANUP = re.compile(
    r"remov|hook|handle|regist|clea[nr]|close|detach|disable|dispose|exit|finish|release|reset|restore|stop|teardown"
    r"|undo|uninstall|unpatch|unwrap",
    re.IGNORECASE,
)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def is_accepted(file: str, line: int) -> bool:
    """Whether the comment stands on the line, or on another line of the same statement."""
    lines = {line}
    for node in ast.walk(_parsed(file)):
        if isinstance(node, ast.stmt) and node.lineno <= line <= _own_last_line(node):
            lines.update(range(node.lineno, _own_last_line(node) + 1))
    return not lines.isdisjoint(_accepted_lines(file))


def skipped_cleanup(file: str, line: int) -> bool:
    """Whether an error at this line skips a statement that, by its name, could remove hooks."""
    around = [node for node in ast.walk(_parsed(file)) if isinstance(node, _FUNCTIONS) and _spans(node, line)]
    if not around:
        return False
    function = max(around, key=lambda node: node.lineno)
    for statement in _statements_after(function, line):
        for call in ast.walk(statement):
            if isinstance(call, ast.Call) and _removes(call):
                return True
    return False


def _removes(call: ast.Call) -> bool:
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    if name.lstrip("_").startswith(("register", "add", "install", "attach")):
        return False
    arguments = " ".join(map(ast.unparse, call.args))
    return bool(_CLEANUP.search(name)) or bool(re.fullmatch(r"[\w.]*(handles?|hooks?)", arguments))


def _statements_after(node: ast.AST, line: int) -> Iterator[ast.Expr]:
    """The calls whose result is not used. What a `try` around the line runs after an error is left out."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Try) and _spans(node, line):
        children = [*node.body, *node.orelse]
    for child in children:
        if isinstance(child, ast.Expr) and child.lineno > line:
            yield child
        elif not isinstance(child, _FUNCTIONS):
            yield from _statements_after(child, line)


def _spans(node: ast.stmt, line: int) -> bool:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
    return first <= line <= (node.end_lineno or node.lineno)


def _own_last_line(statement: ast.stmt) -> int:
    """Of a statement with a body, such as `with`, only the head."""
    body = getattr(statement, "body", None) or getattr(statement, "cases", None)
    if body:
        return max(statement.lineno, getattr(body[0], "lineno", statement.lineno) - 1)
    return statement.end_lineno or statement.lineno


@functools.cache
def _accepted_lines(file: str) -> set[int]:
    lines = set()
    try:
        with tokenize.open(file) as source:
            for token in tokenize.generate_tokens(source.readline):
                if token.type == tokenize.COMMENT and _COMMENT.search(token.string):
                    lines.add(token.start[0])
    except (OSError, ValueError, SyntaxError, tokenize.TokenError):
        pass  # generated code, or a file that is gone
    return lines


@functools.cache
def _parsed(file: str) -> ast.Module:
    try:
        with tokenize.open(file) as source, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source.read())
    except (OSError, ValueError, SyntaxError):
        return ast.Module(body=[], type_ignores=[])
