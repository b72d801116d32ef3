"""`run --watch` in the cells of Paddle, MindSpore and Jittor. tests/long has all of their programs."""

import pytest

from support.watching import PROGRAMS

# For each framework, a correct program, a faulty one, and a part of the finding.
CHOSEN = {
    "paddle": ("static_program_with_hooks", "hook_after_to_static", "traced without the hook"),
    "mindspore": ("jit_with_hooks", "jit_drops_a_hook_in_a_sequence", "leaves out this cell's hooks"),
    "jittor": ("hooks_come_and_go", "second_hook_replaces_the_first", "Another hook replaced it"),
}


@pytest.mark.parametrize("framework", CHOSEN)
def test_a_lost_hook_fails_its_test_and_no_other(docked, framework):
    clean, faulty, message = CHOSEN[framework]
    docked.write("suite/clean.py", (PROGRAMS / framework / f"clean/{clean}.py").read_text())
    docked.write("suite/faulty.py", (PROGRAMS / framework / f"faulty/{faulty}.py").read_text())
    docked.suite("""
        def test_clean():
            import clean

        def test_faulty():
            import faulty
        """)

    output = docked.run("run", f"{framework}_cpu", "--watch", code=1)

    assert docked.outcomes() == {"test_clean": "pass", "test_faulty": "fail"}
    assert message in output
