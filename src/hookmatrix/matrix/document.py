"""Read a YAML file into plain data that remembers its lines.

Every scalar stays the text that was written, so that `python: 3.10` is not the number 3.1.
"""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from hookmatrix.errors import UsageError
from hookmatrix.system.text import UNICODE, decode_text

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000

Location = tuple[str | int, ...]

_LOOK_ALIKE = re.compile("[\u00a0\u3000\uff1a\uff0c\u201c\u201d]")


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def error(self, location: Location, message: str) -> UsageError:
        """An error at the line of `location`, or of the nearest thing that holds it."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.error_at(self.lines.get(location, 1), message)

    def error_at(self, line: int, message: str) -> UsageError:
        shown = self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path
        return UsageError(f"{shown}:{line}: {message}")


def read_document(path: Path) -> Document:
    document = Document(path)
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read the matrix {path}: {error.strerror}; name another with --matrix") from None
    if len(raw) > MAX_BYTES:
        raise document.error_at(1, f"the file is larger than {MAX_BYTES // 1024} KiB; is it really a matrix?")
    # In code page 437 every byte is a printable character, so a comment in GBK or Latin-1 does no harm.
    text, encoding = decode_text(raw, legacy="cp437")
    root = _parse(document, text)
    if root is not None:
        document.data = _Flattener(document, ascii_only=encoding not in UNICODE).value(root, ())
    return document


def _parse(document: Document, text: str) -> Node | None:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        root: Node | None = yaml.compose(text)
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise document.error_at(line, "a control character is not allowed here; remove it") from None
    except RecursionError:
        raise document.error_at(1, f"values are nested more than {MAX_DEPTH} deep; flatten them") from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        # The parser stumbles over a look-alike only on a later line.
        for number, earlier in enumerate(text.splitlines()[: mark.line + 1], 1):
            if found := _LOOK_ALIKE.search(f" {earlier}".partition(" #")[0]):
                name = unicodedata.name(found[0]).lower()
                raise document.error_at(number, f"this line holds a {name}; type the plain character") from None
        source = [*text.splitlines(), ""][min(mark.line, len(text.splitlines()))]
        raise document.error_at(mark.line + 1, _explain(error, source)) from None
    return root


def _explain(error: MarkedYAMLError, source: str) -> str:
    problem = " ".join(str(error.problem).split())
    if "depth" in problem:
        return f"values are nested more than {MAX_DEPTH} deep; flatten them"
    if source.startswith("```"):
        return "this line is Markdown's code fence; remove it"
    if "\t" in source:
        return "YAML does not allow a tab here; use spaces"
    if "flow" in str(error.context) and "{" in source:
        return f"{problem}; inside [...] or {{...}}, put quotes around a value that holds a placeholder"
    return f"{problem}; check the indentation, quotes and brackets at and above this line"


class _Flattener:
    """Turns nodes into dicts, lists, strings and None, with aliases and merge keys written out."""

    def __init__(self, document: Document, *, ascii_only: bool) -> None:
        self.document = document
        self.ascii_only = ascii_only
        self.values = 0

    def value(self, node: Node, location: Location) -> Any:
        self._check(node, len(location))
        if isinstance(node, MappingNode):
            mapping = {}
            for key, (line, child) in self._entries(node, len(location)).items():
                self.document.lines[(*location, key)] = line
                mapping[key] = self.value(child, (*location, key))
            return mapping
        if isinstance(node, SequenceNode):
            for index, child in enumerate(node.value):
                self.document.lines[(*location, index)] = _line(child)
            return [self.value(child, (*location, index)) for index, child in enumerate(node.value)]
        return None if str(node.tag).endswith(":null") else node.value

    def _entries(self, node: MappingNode, depth: int) -> dict[str, tuple[int, Node]]:
        own: dict[str, tuple[int, Node]] = {}
        merged: dict[str, tuple[int, Node]] = {}
        for key, child in node.value:
            self._check(key, depth)
            if not isinstance(key, ScalarNode):
                raise self.document.error_at(_line(key), "a key must be a name; quote a value that starts with {")
            if str(key.tag).endswith(":merge"):
                for source in child.value if isinstance(child, SequenceNode) else [child]:
                    if not isinstance(source, MappingNode):
                        raise self.document.error_at(_line(key), '"<<" takes a mapping or a list of them')
                    merged = self._entries(source, depth + 1) | merged
            elif key.value in own:
                message = f'"{key.value}" is already set on line {own[key.value][0]}; keep one of the two'
                raise self.document.error_at(_line(key), message)
            else:
                own[key.value] = (_line(key), child)
        return merged | own

    def _check(self, node: Node, depth: int) -> None:
        self.values += 1
        if self.ascii_only and isinstance(node, ScalarNode) and not node.value.isascii():
            raise self.document.error_at(_line(node), "the text is not UTF-8 or UTF-16; save the file as UTF-8")
        if depth > MAX_DEPTH:
            raise self.document.error_at(_line(node), f"values are nested more than {MAX_DEPTH} deep; flatten them")
        if self.values > MAX_VALUES:
            raise self.document.error_at(_line(node), f"aliases expand to over {MAX_VALUES} values; use fewer")


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
