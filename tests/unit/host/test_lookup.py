"""`hookmatrix lookup`, on the expectations and the outcomes that ship."""

import json

import pytest

from hookmatrix.cli import main
from hookmatrix.results.known import behaviours, search
from hookmatrix.results.known.answers import causes_for, elsewhere, working_for
from hookmatrix.results.known.frameworks import known_frameworks
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.outcomes import Kind
from support import ROOT
from support.results import case, cell

LATE = "compiled-code-ignores-new-hooks"
LATE_CASE = "hook_added_after_the_first_call_applies[forward]"


@pytest.fixture(scope="module")
def known():
    return known_frameworks()


@pytest.fixture
def lookup(capsys):
    def lookup(*arguments, code=0):
        assert main(["lookup", *arguments]) == code
        output = capsys.readouterr()
        return json.loads(output.out) if "json" in arguments else output.out + output.err

    return lookup


@pytest.fixture
def record(tmp_path, monkeypatch):
    def record(*cells):
        monkeypatch.setattr(behaviours, "PATH", tmp_path / "behaviours.json")
        behaviours.PATH.write_text(behaviours.encode(cells))
        return known_frameworks()

    return record


@pytest.mark.parametrize(
    ("words", "key"),
    [
        ("gradient checkpointing", "torch/recomputation-stops-early"),
        ("gradient checkpointing", "torch/recomputation-repeats-a-pre-hook"),
        ("torch.compile hook not called", f"torch/{LATE}"),
        ("FSDP register_hook never fires", "torch/sharding-bypasses-weight-hooks"),
        ("DDP", "torch/post-accumulate-hook-precedes-averaging"),
        ("to_static hook runs only once", "paddle/hook-runs-only-while-tracing"),
        ("register_full_backward_hook inplace relu error", "torch/backward-hook-makes-views"),
        ("why does my hook leak memory in pytorch?", "torch/hook-cycle-is-never-collected"),
        ("MultiheadAttention", "torch/attention-never-calls-out-proj"),
        ("#117758", f"torch/{LATE}"),
    ],
)
def test_the_right_cause_is_among_the_first_three(known, words, key):
    assert key in [each.cause.key for each in causes_for(words, known, None)[:3]]


def test_only_whole_words_match():
    scores = search.scores(search.parse("npu"), [{1: "the input"}, {1: "on two NPUs"}, {2: "on Ascend"}])
    assert 0 == scores[0] < scores[1] < scores[2]


def test_the_vocabulary_has_each_name_of_each_api():
    names = {kind.value for kind in Hook} | {name for spec in FRAMEWORKS.values() for name in spec.hook_names.values()}
    assert [name for name in names if search.stems(name) not in search.vocabulary().synonyms] == []


def test_each_format_has_the_whole_answer(lookup):
    (cause,) = lookup(LATE, "--format", "json")
    assert (cause["name"], cause["framework"], cause["review"]) == (LATE, "torch", "documented")
    assert cause["script"] == (ROOT / f"tests/hooks/expectations/scripts/torch/{LATE.replace('-', '_')}.py").read_text()
    assert [other["framework"] for other in cause["others"]] == ["paddle", "mindspore", "jittor"]
    text = lookup(LATE)
    for key in ("summary", "evidence", "link", "workaround"):
        assert cause[key] in text
    assert cause["script"] in lookup(LATE, "--format", "markdown")


def test_a_framework_and_a_version_narrow_the_answer(lookup):
    def keys(*arguments):
        return [f"{each['framework']}/{each['name']}" for each in lookup(*arguments, "--format", "json")]

    mended = "torch/hook-on-a-stale-view-crashes"
    assert mended in keys("view", "--version", "2.14.1+cpu", "--framework", "torch", "segfault")
    assert mended not in keys("--version", "2.15.0.dev1")
    assert {key.partition("/")[0] for key in keys("--framework", "jittor")} == {"jittor"}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["zebra", "hook"], 1, "nothing matches"),
        (["???"], 1, "nothing matches"),
        (["--framework", "troch"], 2, 'did you mean "torch"'),
        (["--version", "new"], 2, "not a version"),
        (["ddp", "--format", "html"], 2, "its own search"),
    ],
)
def test_no_answer_says_why(lookup, arguments, code, message):
    assert message in lookup(*arguments, code=code)


def test_a_behaviour_works_only_where_all_its_cases_ran_and_passed(record):
    differs = {"outcome": "differs", "kind": Kind.SILENT}
    torch = [case("zebra[a]"), case("zebra[b]"), case("zebra[a]", mode="inductor")]
    torch += [case("zebra[b]", mode="inductor", cause="since-renamed", **differs)]
    torch += [case(LATE_CASE, mode="inductor")]  # an expectation now says otherwise
    paddle = [case("zebra[a]"), case("zebra[b]", "skipped"), case("zebra[a]", mode="sot")]
    known = record(
        cell("torch_cpu", *torch, framework_version="2.13"), cell("paddle_cpu", *paddle, framework_version="3")
    )
    (working,) = working_for("zebra", known, None)
    assert working.modes == {"torch 2.13": ["eager"], "paddle 3": ["sot"]}
    assert working.exceptions == {"torch 2.13": ["inductor"], "paddle 3": ["eager"]}
    assert working_for("zebra torch.compile", known, None) == []
    assert working_for("added after the first call", known, None) == []


def test_other_frameworks_count_only_in_modes_of_the_same_family(record):
    kept = {"outcome": "differs", "kind": Kind.SILENT, "cause": "graph-keeps-old-hooks"}
    known = record(
        cell("torch_cpu", case("other"), framework_version="2.13"),
        cell("mindspore_cpu", case(LATE_CASE), case(LATE_CASE, mode="ast", **kept), framework_version="2.10"),
        cell("jittor_cpu", case(LATE_CASE), case(LATE_CASE, mode="fused"), framework_version="1.3"),
    )
    others = elsewhere(causes_for(LATE, known, None)[0], known)
    assert [(other.passed, other.causes) for other in others] == [(0, {"graph-keeps-old-hooks": 1}), (1, {})]
