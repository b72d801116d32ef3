"""Reading expectation files, and the suite's own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol.expectations import ExpectationError, release_of
from hookmatrix_cell.verdicts.departure import pattern_for
from hookmatrix_cell.verdicts.expectations import read

CHECKOUT = Path(__file__).resolve().parents[3]
HEAD = 'schema = 1\nframework = "torch"\n'
ENTRY = HEAD + '[[entry]]\ncases = ["case"]\nreason = "Known."\n'
SILENT = ENTRY + 'kind = "silent"\nobserved.value = 2\n'
RAISES = ENTRY + 'kind = "raises"\nexception = "KeyError"\n'
CAUSE = '[[cause]]\nname = "late-hook"\nsummary = "Too late."\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("schema = ", "not valid TOML"),
        ('framework = "torch"', '"schema" is missing'),
        ('schema = 2\nframework = "torch"', "schema 2 is not known"),
        ('schema = 1\nframework = "pytorch"', 'unknown framework "pytorch"; did you mean "torch"?'),
        (HEAD + '[entry]\ncases = ["case"]', "start each one with [[entry]]"),
        (HEAD + "entry = [1]", "entry 1: must be a table"),
        (HEAD + "[[cancel]]\ncases = []", '3: "cases" must list at least one name'),
        (SILENT + 'mode = ["eager"]', '3: unknown key "mode"; did you mean "modes"?'),
        (SILENT + 'modes = "eager"', '"modes" must be a list'),
        (SILENT + 'modes = ["sot"]', '3: unknown torch mode "sot"'),
        (SILENT + 'devices = ["gpu"]', 'unknown device "gpu"'),
        (SILENT + 'versions = { torch = "2.13" }', "'2.13' is not a version range for torch"),
        (SILENT + 'signal = "SIGSEGV"', '"signal" means nothing for kind "silent"'),
        (SILENT.replace("Known.", " "), '"reason" must be one line'),
        (SILENT + 'after = "value"', '"after" means nothing for kind "silent"'),
        (SILENT + 'features = ["saving"]', '"cases" and "features" cannot stand together'),
        (HEAD + '[[entry]]\nreason = "Known."', '"cases" is missing; add it, or "features"'),
        (HEAD + '[[entry]]\nfeatures = ["saving"]\nreason = "Known."\nsignal = "SIGSEGV"', '"kind" is missing'),
        (ENTRY, '"kind" is missing'),
        (ENTRY + 'kind = "quiet"', 'unknown kind "quiet"'),
        (ENTRY + 'kind = "silent"', 'kind "silent" needs "observed"'),
        (RAISES, 'kind "raises" needs "message"'),
        (RAISES + 'message = "("', "is not a regular expression"),
        (RAISES + 'message = ".*"', "accepts any text"),
        (RAISES + r"message = '\w+'", "accepts any text"),
        (SILENT + 'cause = "late-hook"', '3: this file has no cause "late-hook"; describe it in a [[cause]] table'),
        (SILENT + 'cause = "late-hooks"\n' + CAUSE, 'no cause "late-hooks"; did you mean "late-hook"?'),
        (SILENT + "cause = 1", '"cause" must be a string, not 1; correct its value'),
        (HEAD + '[cause]\nname = "late"', "start each one with [[cause]]"),
        (HEAD + CAUSE + CAUSE, '6: there is already a cause "late-hook"'),
        (HEAD + CAUSE.replace("late-hook", "Late hook"), '"Late hook" cannot name a cause'),
        (HEAD + '[[cause]]\nname = "late"', '"summary" is missing'),
        (HEAD + CAUSE + 'workaround = ""', '"workaround" must be one line'),
        (HEAD + CAUSE + 'review = "defects"', 'unknown review "defects"; did you mean "defect"?'),
        (HEAD + CAUSE + 'review = "documented"', 'review "documented" needs "evidence"'),
        (HEAD + CAUSE + 'review = "unlike-torch"\nevidence = " "', 'review "unlike-torch" needs "evidence"'),
        (HEAD + CAUSE + 'evidence = "It crashes."', '"evidence" needs "review"'),
        (HEAD + CAUSE + 'script = "absent.py"', "the script absent.py cannot be read"),
        (HEAD + CAUSE + 'script = "/late.py"', '"script" must be the path of a .py file, relative to this file'),
        (HEAD + CAUSE + 'script = "mine.toml"', '"script" must be the path of a .py file'),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, text, message):
    path = tmp_path / "mine.toml"
    path.write_text(text)

    with pytest.raises(ExpectationError, match=f"^{re.escape(str(path))}:.*{re.escape(message)}"):
        read(path)


@pytest.mark.parametrize(
    ("version", "release"),
    [
        ("2.13.0+cpu", "2.13.0"),
        ("2.14.0a0+git12ab", "2.14.0"),
        ("3.4.0.dev20261201", "3.4.0"),
        ("2.12.0.post3", "2.12.0.post3"),
        ("2.10.0-vendor_build 7", "2.10.0"),
        ("unknown", "None"),
    ],
)
def test_a_build_counts_as_its_release(version, release):
    assert str(release_of(version)) == release


@pytest.mark.parametrize(
    ("first", "again", "other"),
    [
        ("bad <object at 0x7f01> (x)", "bad <object at 0x55aa> (x)", "bad <object at 0x7f01> (y)"),
        ("no /tmp/a1/model.pt here\nmore", "no /var/b2/model.pt here", "no model here"),
        ("In code:\n  File 1\n  KeyError: 'a'", "In code:\n  File 2\n  KeyError: 'a'", "In code:\n  KeyError: 'b'"),
        ("[WARNING] X(1):12 [a.cc:5] f] Hook gone", "[WARNING] X(2):13 [a.cc:5] f] Hook gone", "Hook kept"),
        ("u", "u", "unlike"),
        ("", "", "something"),
    ],
)
def test_proposed_pattern_matches_the_same_message_and_no_other(first, again, other):
    pattern = pattern_for(first)

    assert [bool(re.search(pattern, text)) for text in (first, again, other)] == [True, True, False]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_suites_own_entries_name_real_cases(framework):
    command = [sys.executable, "-m", "pytest", "tests/hooks", f"--framework={framework}", "--collect-only", "-q"]

    done = subprocess.run([*command, "-p", "no:cacheprovider"], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert read(CHECKOUT / "tests" / "hooks" / "expectations" / f"{framework}.toml").entries


def test_the_documented_examples_are_valid(tmp_path):
    blocks = re.findall(r"```toml\n(.*?)```", (CHECKOUT / "docs" / "expectations.md").read_text(), re.DOTALL)

    assert blocks
    for block in blocks:
        (tmp_path / "example.toml").write_text(block)
        assert read(tmp_path / "example.toml").entries


def test_a_file_with_a_byte_order_mark_opens(tmp_path):
    (tmp_path / "saved.toml").write_text(SILENT, encoding="utf-8-sig")

    assert read(tmp_path / "saved.toml").entries[0].observed == {"value": 2}
