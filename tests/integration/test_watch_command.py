"""`hookmatrix watch` as a command: what the program sees, its endings, a cell, and accepting findings."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from support.project import wait_for
from support.watching import python_with

HOOKED = """
import torch
layer = torch.nn.Linear(1, 1)
x = torch.ones(1)
layer.register_forward_hook(lambda module, args, output: None)
"""
REGISTERING_LINE = 5


def start(project, *arguments, python=sys.executable, **options):
    return project.start("watch", "--python", python, "--json=report.json", *arguments, **options)


def finish(project, process, code, typed=None):
    """Return the program's output, the report's text and its JSON."""
    output, text = process.communicate(typed, timeout=600)
    assert process.returncode == code, (output, text)
    return output, text, json.loads((project.folder / "report.json").read_text())


def watch(project, text, *, code, name="program.py"):
    project.write(name, text)
    return finish(project, start(project, name, python=python_with("torch"), stderr=subprocess.PIPE), code)


WHAT_IT_SEES = """
import ctypes, os, signal, sys
print(sys.argv, __name__, __spec__ and __spec__.name, sys.path, sys.orig_argv[1:], sys.stdin.read())
print(sys.modules["sitecustomize"].OWN, sys.gettrace(), len(sys.meta_path), os.listdir("/dev/fd"))
print([signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE)])
print([name for name in sys.modules if "hookmatrix" in name])
import json
print(json.OWN)
"""


@pytest.mark.parametrize("program", [["sees.py"], ["-m", "sees"]], ids=["script", "module"])
def test_the_program_sees_what_it_sees_unwatched(project, program):
    project.write("sees.py", WHAT_IT_SEES)
    project.write("json.py", "OWN = 'its own json'")
    project.env["PYTHONPATH"] = (
        f"{project.write('site/sitecustomize.py', 'OWN = 1').parent}:{os.pathsep.join(sys.path)}"
    )
    arguments = [*program, "--json", "x", "--", "-h", "--out", "a b"]
    streams = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    plain = project.start(*arguments, program=[sys.executable], **streams).communicate("typed")[0]
    # Without -m, so that hookmatrix itself does not find that json.
    command = [sys.executable, project.write("bin/hm", "import sys, hookmatrix.cli; sys.exit(hookmatrix.cli.main())")]

    output, text, report = finish(project, start(project, *arguments, program=command, **streams), 3, "typed")

    assert output == plain
    assert "its own json" in output
    assert text.startswith("\nNot seen\n")
    assert "registered no hook" in text
    assert (report["hooks"], report["findings"], report["notes"]) == ([], [], [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a script"),
        (["-m"], "give a script"),
        (["--python", sys.executable, "missing.py"], "there is no script missing.py"),
        (["--python", "no-such-python", "program.py"], 'there is no interpreter "no-such-python"'),
        (["--jsn", "report.json", "program.py"], "--jsn"),
        (["--python", sys.executable, "--json", "program.py", "program.py"], "would overwrite a script"),
        (["--python", sys.executable, "--json", "program.py/report.json", "program.py"], "cannot write"),
    ],
)
def test_bad_usage_runs_nothing(project, arguments, message):
    program = project.write("program.py", "print('it ran')")

    output = project.run("watch", *arguments, code=2)

    assert message in output
    assert "it ran" not in output
    assert program.read_text() == "print('it ran')"


def test_an_interpreter_that_cannot_be_watched_is_no_pass(project):
    project.write("program.py", "")
    project.write("isolated", f'#!/bin/sh\nexec "{sys.executable}" -I "$@"').chmod(0o755)

    assert "The watcher did not start" in project.run("watch", "--python=./isolated", "program.py", code=3)


def test_an_error_in_the_watcher_does_not_reach_the_program(project):
    project.write("torch.py", "")  # not the torch that the watcher knows
    project.write("program.py", "import torch\nprint('went on')")

    output = project.run("watch", "--python", sys.executable, "program.py", code=3)

    assert "went on" in output
    assert "The watcher failed" in output


COUNTS_SIGNALS = """
import pathlib, signal, time
received = []
signal.signal(signal.SIGINT, lambda *_: received.append(1))
pathlib.Path("ready").touch()
while not received:
    time.sleep(0.01)
time.sleep(1)
print(len(received), "signal")
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_once(project, send):
    project.write("program.py", COUNTS_SIGNALS)
    process = start(project, "program.py", start_new_session=True)
    wait_for((project.folder / "ready").exists)

    send(process.pid, signal.SIGINT)

    assert finish(project, process, 3)[0].startswith("1 signal\n")


def test_it_reports_after_ctrl_c(project):
    project.write("program.py", HOOKED + "layer.forward(x)\nopen('ready', 'w').close()\nwhile True: layer(x)")
    process = start(project, "program.py", python=python_with("torch"), start_new_session=True)
    wait_for((project.folder / "ready").exists, seconds=300)

    os.killpg(process.pid, signal.SIGINT)
    output, _, report = finish(project, process, 3)

    assert "KeyboardInterrupt" in output
    assert "ended by a signal" in output
    assert [(each["kind"], each["line"]) for each in report["findings"]] == [("bypassed", REGISTERING_LINE)]
    assert not any("profiler" in text for text in report["not_seen"])


# The call only sets a flag, so the error arises in the watcher's profile function.
INTERRUPTS = "import _thread, contextlib, sys\n"
PUTS_THE_WATCHER_BACK = "earlier = sys.getprofile()\nsys.setprofile(None)\nlayer.forward(x)\nsys.setprofile(earlier)"


@pytest.mark.parametrize(
    ("program", "code", "reason"),
    [
        ("_thread.interrupt_main()", 3, "such as Ctrl-C"),
        ("with contextlib.suppress(KeyboardInterrupt): _thread.interrupt_main()\nlayer(x)", 0, "such as Ctrl-C"),
        (PUTS_THE_WATCHER_BACK, 3, "used a profiler"),
    ],
    ids=["interrupted", "interrupted and back", "put back"],
)
def test_it_says_why_its_profile_function_was_off(project, program, code, reason):
    if "3.11." not in subprocess.check_output([python_with("torch"), "--version"], text=True):
        pytest.skip("only in Python 3.11 does an error turn the watcher off")

    _, _, report = watch(project, HOOKED + INTERRUPTS + program, code=code)

    (said,) = [text for text in report["not_seen"] if "Before Python 3.12" in text]
    assert reason in said


def test_it_reports_after_an_exception_and_accepts_what_is_on_purpose(project):
    project.write("pyproject.toml", '[tool.hookmatrix.watch]\naccept = [{ file = "program.py", line = 7 }]')
    program = "layer(x)\nlayer.forward(x)\nlayer.forward(\n    x\n)  # hookmatrix: accept, the baseline\n"
    program += "layer.forward(x)\n1 / 0"

    _, text, report = watch(project, HOOKED + program, code=3)

    assert text.index("ZeroDivisionError") < text.index("bypassed at program.py:11")
    assert "registered at program.py:5" in text
    assert [each["at_line"] for each in report["accepted"]] == [7, 8]
    assert [each["at_line"] for each in report["findings"]] == [11]
    assert [(row["line"], row["targets"], row["calls"], row["remaining"]) for row in report["hooks"]] == [
        (REGISTERING_LINE, ["Linear"], 1, 1)
    ]


def test_in_a_cell_a_finding_fails_its_test(project):
    project.suite(
        textwrap.dedent(HOOKED)
        + textwrap.dedent("""
        import multiprocessing, pytest

        def bypass():
            layer.forward(x)

        def test_bypass():
            bypass()

        def test_call():
            layer(x)

        @pytest.mark.xfail
        def test_the_same_bypass_again():
            bypass()

        def test_in_a_child():
            child = multiprocessing.get_context("fork").Process(target=bypass)
            child.start()
            child.join()

        def test_on_purpose():
            layer.forward(x)  # hookmatrix: accept
        """)
    )

    output = project.run("run", "torch_cpu", "--watch", "--engine=host", "--host-python", python_with("torch"), code=1)

    assert project.outcomes() == {
        "test_bypass": "fail",
        "test_call": "pass",
        "test_the_same_bypass_again": "fail",
        "test_in_a_child": "fail",
        "test_on_purpose": "pass",
    }
    assert "forward() was called directly" in output
