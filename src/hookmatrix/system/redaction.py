"""Keep logins and the caller's secrets out of what leaves the program: the terminal, logs and result files."""

from __future__ import annotations

import os
import re
import urllib.parse

from hookmatrix.system.secrets import SHORTEST, Secret, is_secret

_AFTER_SCHEME = re.compile(r"(?<=://)(?:(?!://)\S)+")
"""The rest of an address, up to a space or the next address."""
_PIECE_IN_OUTPUT = 8
"""pytest, our excerpts and the tests themselves cut long values, and what is left of a secret still tells much."""
_PIECE_ELSEWHERE = 24
"""A secret may hold a common word, and masking that would spoil a case's id, a path or a command."""

_known: set[Secret] = set()


def remember(text: str) -> None:
    """Mask the password of each address in the text wherever it turns up from now on."""
    for rest in _AFTER_SCHEME.findall(text):
        user, colon, password = _login(rest).partition(":")
        secret = password if colon and password else user  # a token can stand alone, in the user's place
        # A shorter password is masked inside addresses only.
        _known.update(Secret(form, "****") for form in (secret, urllib.parse.unquote(secret)) if len(form) >= SHORTEST)


def remember_variables() -> None:
    for name, value in os.environ.items():
        if is_secret(name, value):
            # The name keeps two cases apart whose ids differ only in their secrets.
            _known.add(Secret(value.strip(), f"****({name})"))
        # Elsewhere, as in ssh://me@host, a word that stands alone is a user's name.
        if re.search(r"https?://|://[^\s@]*:", value):
            remember(value)


def redact(text: str) -> str:
    return _redact(text, _PIECE_ELSEWHERE)


def redact_output(text: str) -> str:
    """For what a test or a tool has printed or raised."""
    return _redact(text, _PIECE_IN_OUTPUT)


def redact_file(content: bytes) -> bytes:
    """For output of any encoding. The other bytes stay as they are."""
    return os.fsencode(redact_output(os.fsdecode(content)))


def secret_values() -> list[str]:
    return sorted(secret.value for secret in tuple(_known))


def _redact(text: str, shortest_piece: int) -> str:
    text = _replace_logins(text, "****@")
    places = [(*place, secret.mask) for secret in tuple(_known) for place in secret.places_in(text, shortest_piece)]
    if not places:
        return text
    parts = []
    done = 0
    # Where two start at one place, the longer gives the mask.
    for start, end, mask in sorted(places, key=lambda place: (place[0], -place[1], place[2])):
        if start >= done:
            parts += [text[done:start], mask]
        done = max(done, end)
    return "".join([*parts, text[done:]])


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


# At import, so that no command and no session can write a file before it.
remember_variables()
