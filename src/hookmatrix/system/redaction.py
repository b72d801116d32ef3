"""Keep credentials out of logs and reports."""

from __future__ import annotations

import re
import urllib.parse

_LOGIN = re.compile(r"(?<=://)[^\s/'\"]+@")
_SHORTEST = 6
"""A shorter password is masked inside addresses only: elsewhere it could be any word."""

_known: set[str] = set()


def remember(url: str) -> None:
    """Mask this address's password wherever it turns up from now on."""
    if match := _LOGIN.search(url):
        secret = match[0][:-1].rpartition(":")[2]
        _known.update(form for form in (secret, urllib.parse.unquote(secret)) if len(form) >= _SHORTEST)


def redact(text: str) -> str:
    if "@" in text:
        text = _LOGIN.sub("****@", text)
    for secret in tuple(_known):
        text = text.replace(secret, "****")
    return text


def without_login(url: str) -> str:
    return _LOGIN.sub("", url)
