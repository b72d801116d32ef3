"""Keep logins out of what leaves the program: the terminal, logs and result files."""

from __future__ import annotations

import re
import urllib.parse

_AFTER_SCHEME = re.compile(r"(?<=://)(?:(?!://)\S)+")
"""The rest of an address, up to a space or the next address."""
_SHORTEST = 6
"""A shorter password is masked inside addresses only: elsewhere it could be any word."""

_known: set[str] = set()


def remember(text: str) -> None:
    """Mask the password of each address in the text wherever it turns up from now on."""
    for rest in _AFTER_SCHEME.findall(text):
        user, colon, password = _login(rest).partition(":")
        secret = password if colon and password else user  # a token can stand alone, in the user's place
        _known.update(form for form in (secret, urllib.parse.unquote(secret)) if len(form) >= _SHORTEST)


def redact(text: str) -> str:
    text = _replace_logins(text, "****@")
    for secret in tuple(_known):
        text = text.replace(secret, "****")
    return text


def secret_values() -> list[str]:
    return sorted(_known)


def without_login(text: str) -> str:
    return _replace_logins(text, "")


def has_login(text: str) -> bool:
    return without_login(text) != text


def _replace_logins(text: str, replacement: str) -> str:
    if "@" not in text or "://" not in text:
        return text

    def replace(match: re.Match[str]) -> str:
        login = _login(match[0])
        if not login:
            return match[0]
        return replacement + match[0].removeprefix(f"{login}@")

    return _AFTER_SCHEME.sub(replace, text)


def _login(rest: str) -> str:
    """The `user:password` of an address that is given without its scheme, or else ""."""
    try:
        parts = urllib.parse.urlsplit(f"//{rest}")
        if parts.username is None:
            _ = parts.port
    except ValueError:
        # A password with an unescaped / # ? or [ makes the address invalid, and is a secret all the same.
        return rest.rpartition("@")[0]
    return parts.netloc.rpartition("@")[0]
