"""A cause, from an expectation file to the results."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.contents import Payload
from hookmatrix.payload.suite import Suite
from hookmatrix.results.model import CauseRecord
from hookmatrix.run.transcript import Transcript
from hookmatrix_cell.protocol.job import Job

CAUSE = '[[cause]]\nname = "late"\nsummary = "Too late."\nintended = true\nlink = "https://example.org/1"\n'


def entry(case, more=""):
    return (
        f'[[entry]]\ncases = ["{case}"]\ncause = "late"\nkind = "silent"\nreason = "Known."\nobserved.v = 2\n{more}\n'
    )


def test_an_entry_inherits_what_it_does_not_say_itself(suite):
    suite.cases('def test_one(fw): fw.expect("v", 2, 1)\ndef test_two(fw): fw.expect("v", 2, 1)')
    suite.expectations(CAUSE + entry("one") + entry("two", "intended = false"))

    cases = suite.run().cases.values()

    assert [(case["cause"], case["intended"], case["link"]) for case in cases] == [
        ("late", True, "https://example.org/1"),
        ("late", False, "https://example.org/1"),
    ]


def test_a_cause_holds_in_the_releases_of_its_entries_in_all_files(suite):
    suite.cases('def test_one(fw): fw.expect("v", 2, 1)\ndef test_two(fw): pass')
    suite.expectations(CAUSE + entry("one", 'versions = { python = ">=3" }'))
    repeated = '[[cause]]\nname = "late"\nsummary = "Mine."\n'

    limited = suite.expectations(repeated + entry("two", 'versions = { python = "<2" }'), "limited.toml")
    assert suite.only(limited, "-k", "one")["cause_record"] == {
        "summary": "Mine.",
        "intended": True,
        "link": "https://example.org/1",
        "versions": [{"python": ">=3"}, {"python": "<2"}],
    }
    unlimited = suite.expectations(repeated + entry("two"), "unlimited.toml")
    assert suite.only(unlimited, "-k", "one")["cause_record"]["versions"] == []


def test_a_review_comes_with_its_own_evidence(suite):
    suite.cases('def test_one(fw): fw.expect("v", 2, 1)')
    suite.expectations(CAUSE + 'review = "defect"\nevidence = "Eager mode gives 1."\nlibrary = "peft"\n' + entry("one"))
    record = CauseRecord(**suite.only()["cause_record"])
    assert record.library == "peft"
    assert (record.review, record.evidence, record.intended) == ("defect", "Eager mode gives 1.", True)

    mine = suite.expectations(CAUSE + 'review = "not-reviewed"\n' + entry("one"), "mine.toml")
    record = CauseRecord(**suite.only(mine)["cause_record"])
    assert (record.review, record.evidence) == ("not-reviewed", None)


def test_a_departure_that_does_not_count_has_no_cause(suite):
    suite.cases('@compiled_too\ndef test_one(fw): fw.forward(fw.function(lambda x: x), X); fw.expect("v", 2, 1)')
    suite.expectations(CAUSE + entry("one", 'modes = ["aot_eager"]'))

    case = suite.only("--mode=aot_eager")

    assert "while the case goes wrong in eager mode" in case["reason"]
    assert (case["cause"], case["cause_record"]) == (None, None)


def test_a_cell_reports_the_script_the_traceback_and_the_users_own_line(suite, tmp_path_factory):
    suite.cases("""
        def test_raises(fw): raise KeyError("no such hook")
        def test_same(fw): fw.expect("v", 2, 1)
        def test_other(fw): fw.expect("v", 3, 1)
    """)
    Path("late.py").write_text("raise SystemExit(1)\n")
    raises = '[[entry]]\ncases = ["raises"]\nkind = "raises"\nreason = "K."\nexception = "KeyError"\nmessage = "such"\n'
    suite.expectations(CAUSE + 'script = "../late.py"\n' + entry('same", "other') + raises, "mine/npu.toml")
    cell = Cell(id="torch_cpu", framework="torch", device="cpu", suite=Path.cwd(), expectations=(Path.cwd() / "mine",))
    copied = Suite.of(cell)
    root = tmp_path_factory.mktemp("cell")
    arguments = ["-p", "hookmatrix_cell.plugin", "--framework=torch"]
    arguments += [f"--expectations={root / name}" for name in copied.expectations]
    Payload.of(copied, Job(stack=None, suite=copied.place, pytest_args=arguments)).write(root)
    Path("late.py").unlink()

    command = [sys.executable, "-m", "hookmatrix_cell.runner", root / "job.json"]
    done = subprocess.run(command, cwd=root / "lib", capture_output=True, text=True, timeout=120)
    transcript = Transcript(SimpleNamespace(enter=str, log=str, show=str, announce=str))
    for line in done.stderr.splitlines():
        transcript.on_error_line(line)

    raised, same, other = transcript.cases
    assert (raised.outcome, raised.cause) == ("differs", None)
    assert 'raise KeyError("no such hook")' in raised.traceback
    assert (same.outcome, same.cause, same.traceback) == ("differs", "late", None)
    assert "That is not what mine/npu.toml:9 expects: it records" in other.reason
    assert transcript.fields["causes"] == {
        "late": CauseRecord(
            summary="Too late.", intended=True, link="https://example.org/1", script="raise SystemExit(1)\n"
        )
    }
