"""What a watched program's source says about a finding. It is read afterwards, outside the program."""

from __future__ import annotations

import ast
import functools
import re
import tokenize
import warnings
from collections.abc import Iterator

from hookmatrix_cell.protocol.watch_log import Error

_COMMENT = re.compile(r"#\s*hookmatrix:\s*accept\b")
_CLEANUP = re.compile(
    r"remov|hook|handle|regist|clea[nr]|close|detach|disable|dispose|exit|finish|release|reset|restore|stop|teardown"
    r"|undo|uninstall|unpatch|unwrap",
    re.IGNORECASE,
)
_ADDING = re.compile(r"_*(register|add|install|attach|append|print)")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def is_accepted(file: str, line: int) -> bool:
    """Whether the comment stands on the line, or on another line of the same statement."""
    lines = {line}
    for node in ast.walk(_parsed(file)):
        if isinstance(node, ast.stmt) and node.lineno <= line <= _own_last_line(node):
            lines.update(range(node.lineno, _own_last_line(node) + 1))
    return not lines.isdisjoint(_accepted_lines(file))


def skipped_removal(file: str, line: int, error: Error) -> bool:
    """Whether an error at this line skips a statement that, by its names, removes hooks."""
    around = [node for node in ast.walk(_parsed(file)) if isinstance(node, ast.stmt) and _spans(node, line)]
    functions = [node for node in around if isinstance(node, _FUNCTIONS)]
    function = functions[-1] if functions else _parsed(file)
    if error.is_registrar and not _drops_the_handle(function, error.registering_line):
        return True
    # Other functions may only have made a model whose hooks are meant to stay.
    if not error.was_caught:
        return any(_removes(statement) for statement in _statements_after(function, line))

    # Hooks that are meant to stay may have been registered here too, so the removal must name this one's handle.
    handles = _names_set_at(function, error.registering_line)
    skipped = _skipped_by_catching(function, line, error.registering_line)
    return any(
        handles & _names_in(statement) and any(map(_removes, _statements_after(ast.Module([statement], []), line)))
        for statement in skipped
    )


def _drops_the_handle(function: ast.AST, line: int) -> bool:
    read = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    for node in ast.walk(function):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and _spans(node, line):
            return _name_of(node.value).startswith("register_")
        if isinstance(node, ast.Assign) and _spans(node, line):
            return all(isinstance(target, ast.Name) and target.id not in read for target in node.targets)
    return False


def _skipped_by_catching(function: ast.AST, line: int, registering_line: int) -> list[ast.stmt]:
    around = [node for node in ast.walk(function) if isinstance(node, ast.stmt) and _spans(node, line)]
    catching = [node for node in around if _catches(node, line)]
    if not catching:
        return []
    catcher = catching[-1]
    # A loop that begins after the registration tries again, and may then come to the removal.
    loops = [node for node in around if isinstance(node, ast.For | ast.While) and _spans(node, catcher.lineno)]
    if loops and loops[-1].lineno > registering_line:
        return []
    blocks: list[ast.AST] = [catcher]
    for handler in getattr(catcher, "handlers", ()):
        if isinstance(handler.body[-1], ast.Return):
            blocks.append(function)
        elif isinstance(handler.body[-1], ast.Continue | ast.Break):
            blocks += loops[-1:]
    statements = [each for block in blocks for name in ("body", "orelse") for each in getattr(block, name, ())]
    return [statement for statement in statements if statement.lineno > line]


def _catches(node: ast.stmt, line: int) -> bool:
    if isinstance(node, ast.Try):
        return bool(node.handlers) and line < node.handlers[0].lineno
    if isinstance(node, ast.With):
        return any({"suppress", "raises"} & _names_in(item) for item in node.items)
    return False


def _names_set_at(function: ast.AST, line: int) -> set[str]:
    """Such as `handle` in `handle = ...`, or `handles` in `handles.append(...)`."""
    names: set[str] = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Assign) and _spans(node, line):
            names.update(*map(_names_in, node.targets))
        elif isinstance(node, ast.AnnAssign | ast.AugAssign) and _spans(node, line):
            names |= _names_in(node.target)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and _spans(node, line):
            names |= _names_in(node.value.func)
    return names - {"self"}


def _names_in(node: ast.AST) -> set[str]:
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in ast.walk(node)} - {""}


def _name_of(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _removes(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.Delete):
        return any(name.endswith("_hooks") for target in statement.targets for name in _names_in(target))
    for call in ast.walk(statement):
        if isinstance(call, ast.Call):
            name = _name_of(call)
            takes_handles = re.fullmatch(r"[\w.]*(handles?|hooks?)", " ".join(map(ast.unparse, call.args)))
            if not _ADDING.match(name) and (_CLEANUP.search(name) or takes_handles):
                return True
    return False


def _statements_after(node: ast.AST, line: int) -> Iterator[ast.stmt]:
    """What a `try` around the line runs after an error is left out."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Try) and _spans(node, line):
        children = [*node.body, *node.orelse]
    for child in children:
        if isinstance(child, ast.Expr | ast.Assign | ast.Delete) and child.lineno > line:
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
