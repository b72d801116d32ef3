"""Choose the cases of --quick: those that caught a planted fault, and then the most variety that the time allows."""

import collections
import hashlib
import heapq
import json
import shlex
from dataclasses import dataclass

import pytest

SEED = 25
SHARE_OF_TIME = 0.16
"""Of the whole cell's time. The rest of a fifth is for collecting, and for controls that fall to other cases now."""
LEAST_SHARE = 0.04
LEAST_SECONDS = 1.5
"""These two are left for variety even in a cell whose start and catchers take all of its share."""
SHARE_OF_EAGER = 0.45
"""Of the time that is left for variety. Eager cases are so cheap that they would otherwise take all of it."""
SECONDS_BETWEEN_CASES = 0.002
"""What pytest and the reports add to each case's own time."""
HEADER = "# The cases of --quick: a mode, a case and its parameters. Written by tests/faults/run.py --choose-quick.\n"


def is_held_out(fault):
    """Half of the faults have no say in the choice, and so can measure it. A new fault moves no other."""
    return hashlib.sha256(f"{SEED} {fault.name}".encode()).digest()[0] % 2 == 1


@dataclass(frozen=True, order=True)
class Case:
    mode: str
    id: str
    topic: str
    seconds: float

    @property
    def name(self):
        return self.id.partition("[")[0]

    @property
    def parameters(self):
        return self.id.partition("[")[2].removesuffix("]")

    @property
    def start(self):
        """What the first case of its sort waits for: a compiler's imports, or two ranks."""
        return "ranks" if self.topic == "distributed" else self.mode


@dataclass(frozen=True)
class Measured:
    """One whole, warm run of a framework's CPU cell."""

    cases: dict[tuple[str, str], Case]
    """By id and mode, in the order of the run, without those that did not run to their end."""
    seconds: float
    overhead: float
    """The time until the framework is imported."""

    @classmethod
    def read(cls, path, framework):
        cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["id"] == f"{framework}_cpu"]
        if not cells or cells[0]["status"] != "passed" or cells[0]["partial"] or cells[0]["shard"]:
            pytest.exit(f"{path} has no whole, green run of {framework}_cpu; run that cell first", returncode=2)
        (cell,) = cells
        overhead = cell["timings"]["start"] + cell["timings"]["import"]
        cases = {
            (case["id"], case["mode"]): Case(
                case["mode"], case["id"], case["topic"], case["duration"] + SECONDS_BETWEEN_CASES
            )
            for case in cell["cases"]
            if case["outcome"] in {"pass", "differs"}
        }
        return cls(cases, overhead + _seconds(cases.values()), overhead)


def choose(measured, catchers):
    """`catchers` holds the id and mode of each case that must be chosen."""
    cases = list(measured.cases.values())
    chosen = {measured.cases[key] for key in catchers}
    proven = {case.name for case in chosen}
    first_of_sort = {}
    for case in cases:
        first_of_sort.setdefault(case.start, case)
    for start in first_of_sort.keys() - {case.start for case in chosen}:
        chosen.add(min((case for case in cases if case.start == start), key=lambda case: case.seconds))

    spent = measured.overhead + _seconds(chosen | set(first_of_sort.values()))
    left = max(SHARE_OF_TIME * measured.seconds - spent, LEAST_SHARE * measured.seconds, LEAST_SECONDS)
    features = {case: _features(case, is_proven=case.name in proven) for case in cases}
    eager = _most_varied([case for case in cases if case.mode == "eager"], features, chosen, left * SHARE_OF_EAGER)
    others = _most_varied([case for case in cases if case.mode != "eager"], features, chosen, left - _seconds(eager))
    return chosen | eager | others


def _seconds(cases):
    return sum(case.seconds for case in cases)


def _features(case, *, is_proven):
    """What a case exercises, each with a weight. Its parameters name kinds of hook, layers and settings."""
    # A fault of a compiler's front end shows in all its modes, so most features count once for all of them.
    side = "eager" if case.mode == "eager" else "compiled"
    features = {(side, "topic", case.topic): 8, (side, "name", case.name): 4, (side, "id", case.id): 1}
    features[case.mode, "topic in mode", case.topic] = 4
    for parameter in filter(None, case.parameters.split("-")):
        features[side, "parameter", parameter] = 4
        # What caught a fault in one kind of hook is likely to catch it in the next.
        features[side, "parameter of", case.name, parameter] = 16 if is_proven else 2
        features[case.mode, "parameter in mode", parameter] = 1
    return features


def _most_varied(cases, features, chosen, seconds):
    """Add, again and again, the case with the most new features for its time."""
    covered = {feature for case in chosen for feature in features[case]}

    def seconds_for_each_new_feature(case):
        new = sum(weight for feature, weight in features[case].items() if feature not in covered)
        return case.seconds / new if new else float("inf")

    queue = sorted((seconds_for_each_new_feature(case), case) for case in cases if case not in chosen)
    added = set()
    while queue:
        earlier_price, case = heapq.heappop(queue)
        price = seconds_for_each_new_feature(case)
        if price > earlier_price:  # a price only rises, so only the first in the queue needs a second look
            heapq.heappush(queue, (price, case))
        elif case.seconds <= seconds and price < float("inf"):
            added.add(case)
            covered.update(features[case])
            seconds -= case.seconds
    return added


def text_of(chosen):
    parameters = collections.defaultdict(list)
    for case in sorted(chosen):
        parameters[case.mode, case.name] += filter(None, [case.parameters])
    return HEADER + "".join(shlex.join([*key, *each]) + "\n" for key, each in parameters.items())
