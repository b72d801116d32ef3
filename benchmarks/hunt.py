"""How fast a hunt goes, and whether its memory grows. It needs Docker or venvs, as a hunt does."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import PROGRAMS, Figure, measure

LEAST_EAGER_RATE = 100
LEAST_FRAMEWORK_SHARE = 0.8
MOST_GROWTH = 1.1
SHARE_MODES = (("torch_cpu", "aot_eager"), ("torch_cpu", "trace"), ("paddle_cpu", "sot"), ("mindspore_cpu", "ast"))
"""A compiled mode of each framework, and `trace`, which is the quickest and so gives the framework the least share."""


def search(folder: Path, cell: str, mode: str, minutes: float) -> dict[str, float]:
    """The figures of one hunt, as its search reports them."""
    arguments = ["hunt", cell, "--minutes", minutes, "--workers", 1, "--out", folder, "--", "--mode", mode]
    measure(PROGRAMS / "hookmatrix", *arguments, codes=(0, 1))
    (result,) = json.loads((folder / "results.json").read_text())["cells"]
    (case,) = [case for case in result["cases"] if case["topic"] == "search"]
    figures = case["observation"]
    return figures | {"cpu_seconds": figures["own_cpu_seconds"] + figures["framework_cpu_seconds"]}


def hunt_rate(folder: Path, count: int) -> Iterator[Figure]:
    for cell in ("torch_cpu", "paddle_cpu"):
        figures = search(folder, cell, "eager", 1)
        rate = figures["ran"] / figures["cpu_seconds"]
        measured = f"{rate:.0f} programs per CPU second"
        yield Figure(f"A hunt in eager {cell}", measured, str(LEAST_EAGER_RATE), rate >= LEAST_EAGER_RATE)
    for cell, mode in SHARE_MODES:
        figures = search(folder, cell, mode, 1)
        share = figures["framework_cpu_seconds"] / figures["cpu_seconds"]
        measured = f"{share:.0%} of the CPU time in the framework"
        yield Figure(
            f"A hunt in {cell}, {mode}", measured, f"{LEAST_FRAMEWORK_SHARE:.0%}", share >= LEAST_FRAMEWORK_SHARE
        )


def hunt_memory(folder: Path, count: int) -> Iterator[Figure]:
    short, long = (search(folder, "torch_cpu", "eager", minutes)["peak_megabytes"] for minutes in (1, 10))
    measured = f"{short:.0f} MB after one minute, {long:.0f} MB after ten"
    yield Figure("The memory of a hunt in eager torch", measured, f"{MOST_GROWTH}x", long <= MOST_GROWTH * short)


def hunt_against_hypothesis(folder: Path, count: int) -> Iterator[Figure]:
    """The same grammar, drawn and shrunk by Hypothesis. The reference stands in for a framework with a defect."""
    from hypothesis import HealthCheck, Phase, find, given, settings, strategies

    from hookmatrix_cell.frameworks import loading
    from hookmatrix_cell.programs import tree
    from hookmatrix_cell.programs.generation import draw_program, numbered_program
    from hookmatrix_cell.programs.reference.prediction import predict
    from hookmatrix_cell.programs.reference.run import NoRightAnswer
    from hookmatrix_cell.programs.shrinking import shrink
    from hookmatrix_cell.protocol.stack import Stack

    syntax = loading.syntax_of(Stack(framework="torch"), "eager")
    below = [strategies.integers(0, limit) for limit in range(200)]
    options = {"database": None, "deadline": None, "derandomize": True, "suppress_health_check": list(HealthCheck)}

    @strategies.composite
    def programs(draw):
        return draw_program(lambda limit: draw(below[limit - 1]), syntax.features, compiles=False)

    draws = 100 * count
    started = time.process_time()
    settings(max_examples=draws, phases=[Phase.generate], **options)(given(programs())(lambda program: None))()
    theirs = (time.process_time() - started) / draws
    started = time.process_time()
    own_programs = [numbered_program(0, number, syntax.features, compiles=False) for number in range(draws)]
    ours = (time.process_time() - started) / draws
    measured = f"{ours * 1000:.1f} ms, against {theirs * 1000:.1f} ms with Hypothesis"
    yield Figure("Drawing one program", measured, "less than Hypothesis", ours < theirs)

    runs = []

    def fails(program):
        try:
            traits = predict(program, syntax.setting).traits
        except NoRightAnswer:
            return False
        is_failure = any({"tensor", "on_view", "added_in_module"} <= each for each in traits)
        # Count the programs that a framework would have to run, from the first failure on.
        if (runs or is_failure) and program not in runs:
            runs.append(program)
        return is_failure

    theirs_small = find(programs(), fails, settings=settings(max_examples=2000, **options))
    their_runs = len(runs)
    first = next(filter(fails, own_programs))
    runs.clear()
    ours_small = shrink(first, fails, seconds=600)
    measured = (
        f"{len(runs)} runs down to {len(tree.nodes(ours_small))} nodes, "
        f"against {their_runs} runs and {len(tree.nodes(theirs_small))} nodes with Hypothesis"
    )
    yield Figure("Shrinking one failure", measured, "fewer than Hypothesis", len(runs) < their_runs)
