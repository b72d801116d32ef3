"""What the comparisons in tests/inputs/comparing must give on the real frameworks."""

from support import ROOT

CASES = ROOT / "tests/inputs/comparing"
_CONFTEST = 'pytest_plugins = ["hookmatrix_cell.plugin"]'
_WITHOUT_HOOKS = "error", "without"
_NO_RANKS = "error", "mark the case with @on_two_ranks"
_NOT_JUDGED = "error", "not judged: model.second.register_forward"
_DEAD = "error", "never fires: model.spare.register_forward"

# By case, or by case and mode: the outcome, and words in its reason. Every other case passes.
RED = {
    "torch": {
        "dead_beside_live": _DEAD,
        "under[ddp]": _NO_RANKS,
        "on_ranks[fsdp]": ("fail", "register_hook(doubled). Known cause, sharding-bypasses-weight-hooks"),
        "steps aot_eager": ("fail", "(output_doubled). Known cause, compiled-code-ignores-new-hooks"),
        "observer_beside_a_change export": ("fail", "(keep). Known cause, hook-runs-only-while-tracing"),
        "observer_beside_a_change script": ("fail", "(keep). Known cause, torchscript-restricts-hook-signatures"),
        "hook_without_effect export": _NOT_JUDGED,
        "hook_without_effect script": ("fail", "raises: model.second.register_forward_hook(unchanged)"),
        "weight_hook export": ("fail", "(doubled). Known cause, saving-drops-gradient-hooks"),
        "weight_hook script": ("fail", "(doubled). Known cause, saving-drops-gradient-hooks"),
        "nested_output script": _WITHOUT_HOOKS,
        "keywords_and_loss script": _WITHOUT_HOOKS,
        # cases_torch.py
        "out_proj": ("error", "(output_doubled). Known cause, attention-never-calls-out-proj"),
        "dropout": _WITHOUT_HOOKS,
        "dropout_in_a_later_step": _WITHOUT_HOOKS,
        "no_seed": ("error", "two eager runs differ"),
        "recomputation_repeats_an_observer": ("fail", "differs: model.0.register_forward_hook(<lambda>). Recomput"),
        "copy_drops_a_weight_hook[copying]": ("fail", "lost: model.2.weight.register_hook(doubled)."),
        "copy_drops_a_weight_hook[saving]": ("fail", "lost: model.2.weight.register_hook(doubled)."),
        "autocast_changes_a_hook": ("fail", "lost: model.2.register_forward_hook(float32_only)."),
        "replaced_forward": ("fail", "output under restored"),
        "two_lost_among_many": (
            "fail",
            "lost: model.0.register_forward_pre_hook(input_plus_one), model.2.register_forward_hook(output_doubled).",
        ),
        "model_that_is_never_compiled aot_eager": ("error", "no compiled graph ran"),
        # cases_libraries.py
        "difference_in_the_cache_alone": ("fail", "['layers'][1]['keys']"),
    },
    "paddle": {
        "dead_beside_live": _DEAD,
        "under[ddp]": _NO_RANKS,
        "under[autocast]": ("error", "autocast changes no value"),
        "on_ranks[fsdp]": ("error", "hookmatrix cannot shard"),
        "steps ast": ("fail", "Known cause, static-program-keeps-old-hooks"),
        "observer_beside_a_change ast": ("fail", "(keep). Known cause, hook-runs-only-while-tracing"),
        "observer_beside_a_change saved": ("fail", "(keep). Known cause, hook-runs-only-while-tracing"),
        "hook_without_effect ast": _NOT_JUDGED,
        "hook_without_effect saved": _NOT_JUDGED,
        "weight_hook saved": ("fail", "lost: model.second.weight.register_hook(doubled)"),
        "dataclass_and_loss ast": _WITHOUT_HOOKS,
    },
    "mindspore": {
        "dead_beside_live": _DEAD,
        "under[ddp]": _NO_RANKS,
        "under[saving]": _WITHOUT_HOOKS,
        "on_ranks[fsdp]": ("error", "hookmatrix cannot shard"),
        "steps ast": ("fail", "Known cause, graph-keeps-old-hooks"),
        "observer_beside_a_change ast": ("fail", "(keep). Known cause, graph-loses-python-side-effects"),
        "observer_beside_a_change graph": ("fail", "(keep). Known cause, graph-loses-python-side-effects"),
        "dataclass_and_loss ast": _WITHOUT_HOOKS,
        "dataclass_and_loss graph": _WITHOUT_HOOKS,
    },
    "jittor": {
        "dead_beside_live": _DEAD,
        "weight_hook": ("error", "(doubled). Known cause, register-hook-swaps-the-var"),
        "under[ddp]": _NO_RANKS,
        "under[recomputation]": ("fail", "the framework has no recomputation"),
    },
}


def check(project, framework, file, *arguments):
    """Run one file of cases in a cell, and hold each case to `RED`."""
    project.write("suite/conftest.py", _CONFTEST)
    project.suite((CASES / file).read_text())

    project.run("run", f"{framework}_cpu", "--", *arguments, code=1)

    red = RED[framework]
    cases = project.cell()["cases"]
    wrong = []
    for case in cases:
        outcome, words = red.get(f"{case['id']} {case['mode']}") or red.get(case["id"]) or ("pass", "")
        if case["outcome"] != outcome or words not in (case.get("reason") or ""):
            wrong.append(f"{case['id']} {case['mode']}: {case['outcome']}: {case.get('reason')}")
    assert not wrong, "\n".join(wrong)
    assert any(case["outcome"] == "pass" for case in cases)
