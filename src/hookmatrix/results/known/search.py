"""A ranked search on whole words. search.js is its twin in the page, and takes its vocabulary from here."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Texts = Mapping[int, str]
"""An item's texts, each under the weight of a match in it."""


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """Its phrases are in the form that `stems` gives."""

    stem: str
    ignored: str
    synonyms: dict[str, list[str]]
    """For each phrase, the longest first, all that it finds."""
    frameworks: dict[str, list[str]]


@dataclass(frozen=True, kw_only=True)
class Query:
    terms: list[list[str]]
    """A term is found if any of its phrases is."""
    frameworks: list[str]


@functools.cache
def _data() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text(encoding="utf-8"))


@functools.cache
def _stem(word: str) -> str:
    match = re.match(_data()["stem"], word)
    # "dropped" has left "dropp".
    return re.sub(r"(?<=..)([bgmnprt])\1$", r"\1", match[1]) if match else word


def stems(text: str) -> str:
    """The stems of the words, each between spaces, so that `in` finds whole words only."""
    words = re.findall(r"[^\W_]+", text.lower())
    return f" {' '.join(map(_stem, words))} "


@functools.cache
def vocabulary() -> Vocabulary:
    data = _data()
    synonyms: dict[str, list[str]] = {}
    for line in data["synonyms"]:
        phrases = list(dict.fromkeys(map(stems, line.split(","))))
        for phrase in phrases:
            synonyms.setdefault(phrase, []).extend(phrases)
    return Vocabulary(
        stem=data["stem"],
        ignored=stems(data["ignored"]),
        synonyms={phrase: synonyms[phrase] for phrase in sorted(synonyms, key=len, reverse=True)},
        frameworks={name: list(map(stems, line.split(","))) for name, line in data["frameworks"].items()},
    )


def parse(text: str) -> Query:
    words = vocabulary()
    rest = stems(text)
    frameworks = [name for name, phrases in words.frameworks.items() if any(each in rest for each in phrases)]
    terms = []
    for phrase, synonyms in words.synonyms.items():
        if phrase in rest:
            rest = rest.replace(phrase, " ")
            terms.append(synonyms)
    names = [phrase for phrases in words.frameworks.values() for phrase in phrases]
    others = [f" {word} " for word in dict.fromkeys(rest.split()) if f" {word} " not in names]
    telling = [word for word in others if word not in words.ignored]
    if telling or terms or frameworks:
        others = telling
    return Query(terms=terms + [[word] for word in others], frameworks=frameworks)


def scores(query: Query, items: Sequence[Texts], least_share: float = 0.5) -> list[float]:
    """A rare term counts for more than a common one. An item with less than that share of the terms scores 0."""
    if not query.terms:
        return [1.0] * len(items)
    rows = []
    for item in items:
        texts = {weight: stems(text) for weight, text in item.items()}
        rows.append([_weight(term, texts) for term in query.terms])
    rarities = [math.log(1 + len(items) / (1 + sum(map(bool, column)))) for column in zip(*rows, strict=True)]
    found = []
    for row in rows:
        share = sum(map(bool, row)) / len(row)
        total = sum(weight * rarity for weight, rarity in zip(row, rarities, strict=True))
        found.append(total * share if share >= least_share else 0.0)
    return found


def _weight(term: Sequence[str], texts: Texts) -> int:
    return max((weight for weight, text in texts.items() if any(phrase in text for phrase in term)), default=0)
