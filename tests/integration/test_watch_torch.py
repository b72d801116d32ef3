"""`hookmatrix watch` on torch programs: it reports each fault at its line, and changes nothing in a correct one."""

import pytest

from support.watching import PROGRAMS, python_with, run_each, watch_each

IMPORTS = "torch torch._dynamo torch._functorch.aot_autograd"


def programs(folder):
    """Those that need transformers are in tests/long."""
    return [
        path for path in sorted((PROGRAMS / "torch" / folder).glob("*.py")) if "transformers" not in path.read_text()
    ]


def each_of(folder):
    return pytest.mark.parametrize("program", programs(folder), ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("programs")


@pytest.fixture(scope="module")
def watched(folder):
    everything = programs("faulty") + programs("clean") + programs("on_purpose")
    return watch_each(python_with("torch"), everything, folder, IMPORTS)


@pytest.fixture(scope="module")
def unwatched(folder):
    return run_each(python_with("torch"), programs("clean"), folder, IMPORTS)


@each_of("faulty")
def test_a_fault_is_reported_at_its_line(watched, program):
    watched[program].check_fault()


@each_of("clean")
def test_a_correct_program_has_no_finding_and_the_same_output(watched, unwatched, program):
    watched[program].check_calls()
    assert watched[program].hooks
    assert watched[program].findings == []
    assert watched[program].output == unwatched[program]


def test_what_is_on_purpose_is_reported_as_it_was_seen(watched):
    seen = {
        program.stem: [(each["kind"], each["line"]) for each in watched[program].findings + watched[program].notes]
        for program in programs("on_purpose")
    }

    assert seen == {
        "forward_on_purpose": [("bypassed", 6)],
        "installed_once_then_error": [("left-behind", 8)],
        "only_dtype_read": [],
    }
