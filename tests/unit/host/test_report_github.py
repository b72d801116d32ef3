import os
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookmatrix.matrix.selection import Chosen
from hookmatrix.reports.github import annotations, repro_command
from hookmatrix.results.model import Results, Status, SuiteRecord
from support.results import case, cell

BUILT_IN = SuiteRecord(hash="0", builtin=True)
RUN = {"GITHUB_ACTIONS": "true", "GITHUB_REPOSITORY": "acme/nets", "GITHUB_RUN_ID": "77", "GITHUB_SHA": "abc123"}


def annotated(*cells):
    """Each line as a runner reads it: the level, the properties and the message."""
    parsed = []
    for line in annotations(Results(merged=True, cells=list(cells))):
        level, properties, message = re.fullmatch(r"::(error|warning) ([^:\r\n]*)::([^\r\n]*)", line).groups()
        pairs = (pair.split("=", 1) for pair in properties.split(","))
        parsed.append((level, {key: unquote(value) for key, value in pairs}, unquote(message)))
    return parsed


@pytest.fixture
def paste(tmp_path, monkeypatch):
    """Run a command under the settings of a run on GitHub. `gh` and `uvx` only say how they were called."""
    for name, value in RUN.items():
        monkeypatch.setenv(name, value)
    download = '[ -z "$OFFLINE" ] && mkdir "${@: -1}" && touch "${@: -1}/results.json"'
    for name, action in {"gh": download, "uvx": ""}.items():
        (tmp_path / name).write_text(f'#!/usr/bin/env bash\necho {name} "$@"\n{action}\n')
        (tmp_path / name).chmod(0o755)

    def run(**settings):
        environ = {"PATH": f"{tmp_path}:{os.environ['PATH']}", **settings}
        command = f"{repro_command(Path('reports'))} --cell torch_cpu"
        done = subprocess.run(["sh", "-c", command], cwd=tmp_path, env=environ, capture_output=True, text=True)
        return done.stdout.splitlines()

    return run


def test_command_is_local_outside_github(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert repro_command(tmp_path / "my reports") == "hookmatrix repro 'my reports'"


def test_command_fetches_the_artifact_once(paste):
    download = "gh run download 77 --repo acme/nets --name hookmatrix-report --dir hookmatrix-report-77"
    repro = "uvx --from git+https://github.com/acme/nets@abc123 hookmatrix repro hookmatrix-report-77 --cell torch_cpu"
    assert paste(OFFLINE="1") == [download]
    assert paste() == [download, repro]
    assert paste() == [repro]


def test_command_follows_the_server_the_tool_the_artifact_and_the_attempt(paste, monkeypatch):
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://git.example")
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    monkeypatch.setenv("_HOOKMATRIX_TOOL", "tools/hookmatrix@v1;id")
    monkeypatch.setenv("_HOOKMATRIX_ARTIFACT", "a $b")
    assert paste() == [
        "gh run download 77 --repo git.example/acme/nets --name a $b --dir a $b-77-2",
        "uvx --from git+https://git.example/tools/hookmatrix@v1;id hookmatrix repro a $b-77-2 --cell torch_cpu",
    ]


def test_green_run_has_no_annotation():
    absent = cell("torch_npu", status=Status.NOT_RUN, reason="no such device")
    assert annotated(cell("torch_cpu", case("a"), case("b", "differs")), absent) == []


def test_case_is_annotated_once_on_its_line():
    where = {"file": "test_order.py", "line": 12, "expected": [1], "observed": [2]}
    torch = cell("torch_cpu", case("a", "fail", **where), case("a", "crash", "trace", **where), suite=BUILT_IN)
    ((level, properties, message),) = annotated(torch, cell("paddle_cpu", case("a", "fixed", **where)))
    assert (level, properties) == ("error", {"file": "tests/hooks/test_order.py", "line": "12", "title": "a"})
    assert message.splitlines() == [
        "In torch_cpu@eager (fail), torch_cpu@trace (crash), paddle_cpu@eager (fixed)",
        "expected: [1]",
        "observed: [2]",
    ]


@pytest.mark.parametrize(
    ("suite", "file", "shown"),
    [("my/tests", "t.py", "my/tests/t.py"), (".", "t.py", "t.py"), (None, "t.py", None), ("a", "../../t.py", None)],
)
def test_file_is_named_only_within_the_repository(suite, file, shown):
    record = SuiteRecord(hash="0", builtin=False, path=suite)
    ((_, properties, _),) = annotated(cell("torch_cpu", case("a", "fail", file=file, line=3), suite=record))
    assert (properties.get("file"), properties.get("line")) == (shown, shown and "3")


def test_errors_come_before_what_is_excused():
    found = annotated(
        cell("jittor_cpu", case("a", "fail"), experimental=True),
        cell("torch_cpu", case("a", "fail")),
        cell("torch_npu", status=Status.NOT_RUN, reason="no such device", chosen=Chosen.NAME),
        cell("paddle_cpu", status=Status.MISSING, reason="no result came"),
    )
    assert [(level, message) for level, _, message in found] == [
        ("error", "no such device"),
        ("error", "no result came"),
        ("error", "In torch_cpu@eager (fail)"),
        ("warning", "In jittor_cpu@eager (fail)"),
    ]


def test_run_in_which_no_cell_ran_is_an_error():
    assert annotated(cell("torch_npu", status=Status.NOT_RUN)) == [("error", {"title": "hookmatrix"}, "No cell ran")]


def test_tenth_annotation_counts_the_rest():
    found = annotated(cell("torch_cpu", *(case(f"c{n}", "fail") for n in range(25))))
    assert [properties["title"] for _, properties, _ in found] == [*(f"c{n}" for n in range(9)), "and 16 more"]


@given(st.lists(st.sampled_from(["\n", "::", "::stop-commands::x", ",line=1", "%0A", "%25", "é"]), min_size=1))
def test_text_stays_text_in_an_annotation(parts):
    text = "".join(parts[:8])
    failing = cell("torch_cpu", case(text, "fail", reason=f"{text}\r\x1b[2J", file=text, line=4), suite=BUILT_IN)
    ((_, properties, message),) = annotated(failing)
    assert properties == {"file": f"tests/hooks/{text}", "line": "4", "title": text}
    assert message.endswith(f"\n{text}\\r\\x1b[2J")
