"""In which order to try the cases under a fault. Whether a fault is caught does not depend on it."""

import collections
import math
import re

CAUGHT_BEFORE = 2
MEANT_FOR_IT = 4
"""These two count like shared words. Each point makes up for taking e times as long."""


def _words(text):
    return set(re.findall("[a-z0-9]+", text.lower()))


class Likelihood:
    """A case goes first if it is cheap, and shares rare words with the fault's name."""

    def __init__(self, seconds):
        self._seconds = seconds
        self._words = {item: _words(item.hookmatrix_identity.id) for item in seconds}
        self._cases_with = collections.Counter(word for words in self._words.values() for word in words)
        self._caught_by_function = collections.defaultdict(set)
        self._catchers = set()

    def note_catch(self, fault, item):
        """A function that caught a fault in one kind of hook is likely to catch it in the next."""
        self._caught_by_function[item.originalname] |= _words(fault.name.rpartition(".")[2])
        self._catchers.add(item)

    def in_order(self, items, fault):
        rarity = {word: math.log(len(self._words) / (self._cases_with[word] + 1)) for word in _words(fault.name)}

        def rank(item):
            own_words = self._words[item] | self._caught_by_function[item.originalname]
            points = sum(rarity[word] for word in own_words & rarity.keys()) / 2
            if item in self._catchers:
                points += CAUGHT_BEFORE
            if item.hookmatrix_identity.topic == fault.topic:
                points += MEANT_FOR_IT
            return math.log(self._seconds[item] + 0.01) - points

        return sorted(items, key=rank)
