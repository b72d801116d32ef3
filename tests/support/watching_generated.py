"""Watching the hunt's generated programs. The NumPy reference knows their values, and how often each hook is called."""

import itertools
import json
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.hunt.execution import Execution
from hookmatrix_cell.hunt.steering import known_differences, matching
from hookmatrix_cell.hunt.symptoms import symptom_of
from hookmatrix_cell.programs.generation import numbered_program
from hookmatrix_cell.programs.model import Program
from hookmatrix_cell.programs.reference.prediction import Prediction, _TopLevel, predict
from hookmatrix_cell.programs.reference.run import NoRightAnswer, new_run
from hookmatrix_cell.programs.writer import write
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.verdicts.expectations import read
from support import ROOT
from support.project import HOOKMATRIX
from support.watching import python_with

# `watch` does not follow these kinds, nor Paddle's private post-accumulate hook.
UNWATCHED = {"node_pre", "multi_grad", "operator"}
_VERSIONS = (
    "import importlib.metadata as m, json, platform;"
    "print(json.dumps({'python': platform.python_version()} | {d.name: d.version for d in m.distributions()}))"
)
_RUN_ALL = """
import json, runpy, sys, warnings

def values_of(observed):
    if isinstance(observed, list):
        return [values_of(item) for item in observed]
    return None if observed is None else observed.tolist()

warnings.simplefilter("ignore")
for file in sys.argv[1:]:
    checks = {}
    check = lambda label, observed: checks.update({label: values_of(observed)})
    runpy.run_path(file, {"check": check}, run_name=file.removesuffix(".py"))
    with open(f"{file}.json", "w") as stream:
        json.dump(checks, stream)
"""


@dataclass
class Generated:
    file: Path
    program: Program
    prediction: Prediction
    calls: dict
    """For each hook function, its calls. It leaves out those on which frameworks may rightly differ."""

    def wrong_value(self):
        execution = Execution(checks=json.loads(Path(f"{self.file}.json").read_text()))
        return symptom_of(self.program, self.prediction, execution)

    def counted(self, report):
        """The watcher's count for each function of `calls`, or None where it says that it could not count."""
        lines = self.file.read_text().splitlines()
        counts, uncounted = Counter(), set()
        for row in report["hooks"]:
            if row["file"] == str(self.file) and (found := re.search(r"\((hook\d+)", lines[row["line"] - 1])):
                counts[found[1]] += row["calls"]
                if not row["all_calls_counted"]:
                    uncounted.add(found[1])
        return {name: None if name in uncounted else counts[name] for name in self.calls}


def reference_calls(program, semantics, unwatched):
    with new_run() as run:
        top_level = _TopLevel(program, semantics, run)
        top_level.run_program()
        run.finish()
    interpreter = top_level.interpreter
    calls = {}
    for definition in program.hooks:
        hooks = [hook for hook in run.hooks if hook.function is interpreter.functions[definition.name]]
        is_sure = definition.name not in interpreter.unsure_logs and all(hook.has_exact_calls for hook in hooks)
        if is_sure and definition.kind not in unwatched:
            calls[definition.name] = sum(hook.calls for hook in hooks)
    return calls


def generate(framework, mode, folder, seed):
    """The seed's programs that run a hook, without those that a recorded difference of the framework touches."""
    versions = json.loads(subprocess.check_output([python_with(framework), "-c", _VERSIONS]))
    versions["paddle"] = versions.get("paddlepaddle")
    stack = Stack(framework=framework)
    expectations = read(ROOT / f"tests/hooks/expectations/{framework}.toml")
    known = known_differences([expectations], mode=mode, stack=stack, version_of=versions.get)
    triggers = [trigger for each in known for trigger in each.triggers]
    syntax = loading.syntax_of(stack, mode)
    unwatched = UNWATCHED | ({"accumulate"} if framework == "paddle" else set())
    for number in itertools.count():
        program = numbered_program(seed, number, syntax.features, compiles=syntax.semantics.compiles)
        try:
            prediction = predict(program, syntax.semantics)
        except NoRightAnswer:
            continue
        if prediction.exercises_a_hook and not matching(triggers, prediction.traits):
            file = folder / f"program_{number}.py"
            file.write_text(write(program, syntax).text())
            yield Generated(file, program, prediction, reference_calls(program, syntax.semantics, unwatched))


def watch_generated(framework, mode, folder, count, seed=0):
    """Return the programs and the report."""
    programs = list(itertools.islice(generate(framework, mode, folder, seed), count))
    (folder / "run_all.py").write_text(_RUN_ALL)
    command = [*HOOKMATRIX, "watch", "--python", python_with(framework), "--json", "report.json", "run_all.py"]
    files = [each.file.name for each in programs]
    ended = subprocess.run([*command, *files], cwd=folder, capture_output=True, text=True)
    assert ended.returncode in (0, 1), ended.stderr[:3000] + ended.stderr[-3000:]
    return programs, json.loads((folder / "report.json").read_text())


def check_counts(framework, folder, count):
    """In eager mode every value is right, every call is counted, and nothing is a finding."""
    programs, report = watch_generated(framework, "eager", folder, count)
    expected = {each.file.name: each.calls for each in programs}

    assert [each.file.name for each in programs if each.wrong_value()] == []
    assert {each.file.name: each.counted(report) for each in programs} == expected
    assert sum(sum(calls.values()) for calls in expected.values()) > count
    assert report["findings"] == []
