"""Turn a user's file into text."""

from __future__ import annotations

import logging
import math
from typing import NamedTuple

import charset_normalizer
from charset_normalizer.utils import any_specified_encoding

UNICODE = ("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32")

# nox prints every logger's debug messages, and this one has some for each file.
logging.getLogger("charset_normalizer").setLevel(logging.WARNING)


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode_text(data: bytes, *, legacy: str = "cp1252", sample: int = 1 << 16) -> Decoded:
    """Read any form of Unicode, the encoding that the file declares, or else the one-byte encoding `legacy`.

    Of the encodings that fit the whole file, the best is chosen by how well the first `sample` bytes read.
    """
    encodings = [*UNICODE, any_specified_encoding(data) or legacy, legacy, "latin_1"]
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=encodings, steps=1, chunk_size=sample, threshold=math.inf
    )
    best = matches.best()
    assert best is not None  # Latin-1 fits any bytes
    return Decoded(str(best), best.encoding)
