"""Drawing programs, and writing them in each syntax."""

import ast
import os
import subprocess
import sys

import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS, loading
from hookmatrix_cell.programs import model
from hookmatrix_cell.programs.generation import numbered_program
from hookmatrix_cell.programs.reference.prediction import predict
from hookmatrix_cell.programs.reference.run import NoRightAnswer
from hookmatrix_cell.programs.writer import Check, write
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.protocol.traits import CURRENT

pytestmark = pytest.mark.slow

MODES = [(name, mode.name) for name in FRAMEWORKS for mode in FRAMEWORKS[name].modes if mode.like is None]
DIGEST = """
import hashlib
from hookmatrix_cell.frameworks import FRAMEWORKS, loading
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.programs.generation import numbered_program
features = loading.syntax_of(Stack(framework="torch"), "eager").features
programs = [numbered_program({seed}, number, features, compiles=False) for number in range(50)]
print(hashlib.sha256(repr(programs).encode()).hexdigest())
"""


def valid(syntax, count):
    for number in range(count):
        program = numbered_program(0, number, syntax.features, compiles=syntax.semantics.compiles, saves=syntax.saves)
        try:
            yield program, predict(program, syntax.semantics)
        except NoRightAnswer:
            continue


def digest(seed, hash_seed):
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed), "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.check_output([sys.executable, "-c", DIGEST.format(seed=seed)], env=environment)


def test_the_seed_alone_decides_the_sequence():
    first = digest(seed=1, hash_seed=1)

    assert digest(seed=1, hash_seed=2) == first
    assert digest(seed=2, hash_seed=1) != first


@pytest.mark.parametrize(("framework", "mode"), MODES)
def test_most_programs_are_valid_and_can_be_written(framework, mode):
    syntax = loading.syntax_of(Stack(framework=framework), mode)
    if not syntax.can_be_searched:
        assert (framework, mode) == ("jittor", "fused")
        return
    programs = list(valid(syntax, 60))

    assert len(programs) > 30
    for program, prediction in programs:
        source = write(program, syntax)
        ast.parse(source.text())
        assert set(prediction.checks) <= {step.label for step in source.steps if isinstance(step, Check)}


def test_programs_have_every_trait_and_no_other():
    seen = set()
    for framework, mode, count in [("torch", "eager", 1500), ("torch", "aot_eager", 800), ("mindspore", "eager", 400)]:
        for _, prediction in valid(loading.syntax_of(Stack(framework=framework), mode), count):
            seen.update(*prediction.traits)

    assert seen == set(CURRENT)


@pytest.mark.parametrize("mode", ["export", "script", "trace"])
def test_most_programs_for_saving_have_only_hooks_that_are_saved_and_some_have_others(mode):
    programs = list(valid(loading.syntax_of(Stack(framework="torch"), mode), 300))
    lost = [{"backward", "compiled"}, {"backward_pre", "compiled"}, {"records", "compiled"}, {"added_in_compiled_code"}]

    losing = sum(any(each <= traits for each in lost for traits in prediction.traits) for _, prediction in programs)

    assert 0.1 < losing / len(programs) < 0.4


@pytest.mark.parametrize(
    ("returns", "packing", "annotation"),
    [
        ((), "tuple", " -> None"),
        (("args[0]",), "bare", " -> torch.Tensor"),
        (("args[0]", "args[1]"), "tuple", " -> tuple[torch.Tensor, torch.Tensor]"),
    ],
)
def test_a_scripted_pre_hook_has_the_result_type_that_torchscript_requires(returns, packing, annotation):
    hook = model.HookFunction("hook", "forward_pre", returns, packing=packing)

    assert loading.syntax_of(Stack(framework="torch"), "script").result_annotation(hook) == annotation
