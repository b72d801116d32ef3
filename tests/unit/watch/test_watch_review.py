"""From logs to findings: what is accepted, and what the source says about an error."""

import textwrap

import pytest

from hookmatrix_cell.protocol.watch_log import Error, Logs, Place, Row, Seen, Sighting
from hookmatrix_cell.protocol.watch_review import RuleError, describe, read_rules, review
from hookmatrix_cell.watch.journal import Journal


def sighting(file, line, at, kind=Seen.BYPASSED, **fields):
    place, at = Place(str(file), line, str(file), line), Place(str(file), at, str(file), at)
    return Sighting(kind=kind, place=place, at=at, framework="torch", hook="h", target="Net.a", message="m", **fields)


@pytest.mark.parametrize(
    ("source", "is_accepted"),
    [
        ("register()  # hookmatrix: accept\nbypass()", True),
        ("register()\nbypass()  # noqa  # hookmatrix:accept, for the baseline", True),
        ("register()\nbypass(\n)  # hookmatrix: accept", True),
        ("register()\nbypass('# hookmatrix: accept')", False),
        ("register()\nbypass()  # hookmatrix: acceptable?", False),
        ("register()\nif bypass():\n    other()  # hookmatrix: accept", False),
        ("register()\nbypass()\n# hookmatrix: accept", False),
    ],
)
def test_a_comment_accepts_its_own_statement(tmp_path, source, is_accepted):
    (tmp_path / "a.py").write_text(source)

    result = review([sighting(tmp_path / "a.py", 1, 2)], [])

    assert (len(result.accepted), len(result.findings)) == (is_accepted, not is_accepted)


@pytest.mark.parametrize(
    ("entry", "is_accepted"),
    [
        ('file = "lora/model.py"', True),
        ('file = "peft/*", kind = "bypassed", target = "Net.*", line = 7, reason = "known"', True),
        ('file = "odel.py"', False),
        ('file = "model.py", line = 8', False),
        ('file = "model.py", kind = "left-behind"', False),
        ('file = "model.py", target = "Other"', False),
    ],
)
def test_pyproject_accepts_what_matches_every_key(tmp_path, entry, is_accepted):
    (tmp_path / "pyproject.toml").write_text(f"[tool.hookmatrix.watch]\naccept = [{{ {entry} }}]")
    (tmp_path / "tests").mkdir()

    result = review([sighting("/site-packages/peft/lora/model.py", 3, 7)], read_rules(tmp_path / "tests"))

    assert (len(result.accepted), len(result.findings)) == (is_accepted, not is_accepted)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("accept = [", "not valid TOML"),
        ("acept = []", 'did you mean "accept"'),
        ('accept = ["a.py"]', "must be a list of tables"),
        ('accept = [{ kind = "bypassed" }]', '"file" is missing'),
        ('accept = [{ file = "a.py", line = "3" }]', '"line" must be a number'),
        ('accept = [{ file = "a.py", kind = "bypased" }]', 'did you mean "bypassed"'),
    ],
)
def test_a_mistake_in_pyproject_is_refused(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.hookmatrix.watch]\n{text}")

    with pytest.raises(RuleError, match=message):
        read_rules(tmp_path)


@pytest.mark.parametrize(
    ("first", "last", "is_registrar", "is_finding"),
    [
        ("handle = m.register_forward_hook(f)", "return handle", True, True),
        ("self.handle = m.register_forward_hook(f)", "pass", True, True),
        ("handle = m.register_forward_hook(f)", "pass", True, False),
        ("m.register_forward_hook(f)", "return y.detach()", True, False),
        ("m.register_forward_hook(f)", "m._forward_hooks.clear()", True, True),
        ("m.register_forward_hook(f)", "m._forward_hooks = {}", True, True),
        ("handles = attach(m)", "[each.remove() for each in handles]", False, True),
        ("handles = attach(m)", "drop(handles)", False, True),
        ("m = build()", "m.register_forward_hook(f)", False, False),
        ("m = build()", "y = m(x).detach()", False, False),
    ],
)
def test_an_error_leaves_a_hook_behind_only_if_it_could_have_been_removed(
    tmp_path, first, last, is_registrar, is_finding
):
    (tmp_path / "a.py").write_text("def use():\n" + textwrap.indent(f"{first}\ny = m(x)\n{last}", "    "))
    error = Error(2, is_registrar=is_registrar)

    assert len(review([sighting(tmp_path / "a.py", 2, 3, Seen.LEFT_BEHIND, error=error)], []).findings) == is_finding


def test_a_known_cause_comes_with_its_workaround():
    lines = describe(sighting("a.py", 1, 2, cause="compiled-code-ignores-new-hooks"))

    assert "workaround: Set torch._dynamo.config.skip_nnmodule_hook_guards = False before compiling." in lines


def test_the_counts_of_processes_add_up_and_a_killed_one_is_noticed(tmp_path):
    ended, killed = Journal(str(tmp_path)), Journal(str(tmp_path))
    for journal in (ended, killed):
        row = journal.row(Row(place=Place("a.py", 1, "a.py", 1), framework="torch", kind="h", registered=1))
        for _ in range(3):
            row.calls += 1
            journal.changed(row)
            journal.write()
    ended.close()
    logs = Logs(tmp_path)

    (row,) = review(logs.read(), []).rows

    assert (row.registered, row.calls, len(logs.unfinished)) == (2, 6, 1)
    assert logs.read() == []
