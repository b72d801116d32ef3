"""The benchmarks that need no engine."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import PROGRAMS, Figure, Pairs, measure

FILES = 20
CASES = 100_000


def listing(folder: Path, count: int) -> Iterator[Figure]:
    (folder / "noxfile.py").write_text("import nox\n\n@nox.session\ndef one(session):\n    pass\n")

    def ours() -> float:
        return measure(PROGRAMS / "nox", "-l").seconds

    ours()
    pairs = Pairs.of(count * 4, ours, lambda: measure(PROGRAMS / "nox", "-l", cwd=folder).seconds)
    yield Figure("nox -l", str(pairs), "3x", pairs.ratio <= 3)


def merge(folder: Path, count: int) -> Iterator[Figure]:
    usual, tenfold = _junit_files(folder / "usual", CASES), _junit_files(folder / "tenfold", 10 * CASES)
    peaks = []

    def ours(files: list[Path]) -> float:
        cost = measure(PROGRAMS / "hookmatrix", "merge", *files, "--out", folder / "out", codes=[1])
        peaks.extend([cost.megabytes] if files is usual else [])
        return cost.seconds

    ours(usual)
    theirs = [PROGRAMS / "junitparser", "merge", *usual, folder / "theirs.xml"]
    pairs = Pairs.of(count, lambda: ours(usual), lambda: measure(*theirs).seconds)
    growth = Pairs.of(count, lambda: ours(tenfold), lambda: ours(usual)).ratio
    memory = statistics.median(peaks)
    yield Figure(
        f"Merging {CASES:,} cases from {FILES} files",
        f"{pairs}; {memory:.0f} MB; {growth:.1f}x for ten times the cases",
        "1.0x; 300 MB; 12x",
        pairs.ratio <= 1 and memory < 300 and growth <= 12,
    )


def _junit_files(folder: Path, cases: int) -> list[Path]:
    """As pytest writes them. One case in a hundred fails, with a traceback, and five skip."""
    failure = '<failure message="assert 1 == 2">' + "    a line of the traceback\n" * 10 + "</failure>"
    details = [failure, *['<skipped type="pytest.skip" message="not here"/>'] * 5, *[""] * 94]
    folder.mkdir()
    paths = [folder / f"cell-{index}.xml" for index in range(FILES)]
    for path in paths:
        body = "".join(
            f'<testcase classname="tests.test_topic_{n // 100}" name="test_behaviour[{n}]" time="0.{n % 1000:03}">'
            f"{details[n % 100]}</testcase>"
            for n in range(cases // FILES)
        )
        suite = f'<testsuite name="{path.stem}" tests="{cases // FILES}">{body}</testsuite>'
        path.write_text(f'<?xml version="1.0" encoding="utf-8"?><testsuites>{suite}</testsuites>')
    return paths
