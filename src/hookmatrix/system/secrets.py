"""Tell which of the caller's variables are secrets, and find one in a text."""

from __future__ import annotations

import base64
import functools
import json
import os
import re
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass

SHORTEST = 6
"""A shorter value could be any word."""

_SECRET_NAME = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|KEY$|_PWD$"
    r"|(^|_)(KEYS?|PASS|PAT|PW|AUTH|AUTHORIZATION|BEARER|COOKIES?|CREDS|DSN|JWT|SAS|WEBHOOK)(_|$)",
    re.IGNORECASE,
)
_KNOWN_TOKEN = re.compile(r"^(hf_|gh[opsur]_|github_pat_|glpat-|sk-|xox.-|AKIA|pypi-|eyJ)[\w.-]{16,}$|PRIVATE KEY-----")
_RANDOM_WORD = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z\d+]{24,}=*")
_SWITCHES = ("enabled", "disabled", "required", "optional", "default")
_LONGEST_TO_UNWRAP = 256
"""A longer secret is found line by line."""


def is_secret(name: str, value: str) -> bool:
    value = value.strip()
    if len(value) < SHORTEST:
        return False
    if _KNOWN_TOKEN.search(value) or _RANDOM_WORD.fullmatch(value):
        return True
    if not _SECRET_NAME.search(name) or value.lower() in _SWITCHES:
        return False
    is_a_count = "TOKENS" in name.upper() and value.isdigit()
    is_a_file = value.startswith("/") and os.path.lexists(value)
    return not is_a_count and not is_a_file


@dataclass(frozen=True)
class Secret:
    value: str
    mask: str

    def places_in(self, text: str, shortest_piece: int) -> Iterator[tuple[int, int]]:
        """The start and end of the secret, and of each piece of it that is long enough. They may overlap."""
        for form in self._forms:
            yield from _pieces(form, text, min(shortest_piece, len(form)))
        if "\n" in text and len(self.value) <= _LONGEST_TO_UNWRAP:
            yield from (match.span() for match in self._wrapped.finditer(text))

    @functools.cached_property
    def _forms(self) -> list[str]:
        """As it is, and as programs quote it."""
        data = os.fsencode(self.value)
        forms = [self.value, repr(self.value)[1:-1], repr(data)[2:-1], json.dumps(self.value)[1:-1]]
        forms += [data.decode(errors="replace"), urllib.parse.quote(data, safe=""), *self.value.splitlines()]
        # In base64 it has three spellings, depending on how many bytes stand before it.
        for start in range(3):
            whole_groups = data[start : start + (len(data) - start) // 3 * 3]
            forms.append(base64.b64encode(whole_groups).decode())
        return [form for form in dict.fromkeys(map(str.strip, forms)) if len(form) >= SHORTEST]

    @functools.cached_property
    def _wrapped(self) -> re.Pattern[str]:
        """With a line break at any place. pytest starts the lines of an error with E."""
        return re.compile(r"(?:[ \r]*\n(?:E )?[ \t]*)?".join(map(re.escape, self.value)))


def _pieces(form: str, text: str, shortest: int) -> Iterator[tuple[int, int]]:
    # Every piece that is long enough holds one of these blocks whole, so only they are searched for.
    size = (shortest + 1) // 2
    for offset in range(0, len(form) - size + 1, size):
        block = form[offset : offset + size]
        found = text.find(block)
        while found >= 0:
            start, end = _grown(form, text, found, found - offset)
            if end - start >= shortest:
                yield start, end
            found = text.find(block, found + 1)


def _grown(form: str, text: str, found: int, origin: int) -> tuple[int, int]:
    """The stretch around `found` in which the text agrees with the form, if that is laid over it at `origin`."""
    start = end = found
    while start > max(origin, 0) and text[start - 1] == form[start - 1 - origin]:
        start -= 1
    while end < min(origin + len(form), len(text)) and text[end] == form[end - origin]:
        end += 1
    return start, end
