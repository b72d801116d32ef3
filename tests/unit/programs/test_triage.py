"""Searching and triage, on a stand-in for the worker that goes wrong in chosen ways."""

import copy
import itertools
import re
from dataclasses import dataclass, field

import pytest

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.hunt import mode_runner, triage, wording
from hookmatrix_cell.hunt.execution import Execution
from hookmatrix_cell.hunt.mode_runner import HuntError, ModeRunner
from hookmatrix_cell.hunt.search import Search
from hookmatrix_cell.hunt.steering import Trigger, known_differences
from hookmatrix_cell.programs.reference.prediction import predict
from hookmatrix_cell.protocol.expectations import ExpectationError
from hookmatrix_cell.protocol.hunt import Standing
from hookmatrix_cell.protocol.outcomes import Outcome
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.verdicts import expectations

pytestmark = pytest.mark.slow

PREPEND = Trigger(traits=frozenset({"prepend"}), text="prepend", cases=("a_case",), reason="A reason.")


@dataclass
class StandIn:
    """It gives the reference's values, unless the source matches `pattern`."""

    pattern: str = "never"
    failure: Execution = field(default_factory=lambda: Execution(exception="Planted", message="it broke"))
    compiles: bool = True
    right_values: dict = field(default_factory=dict)
    runs = 0
    framework_seconds = 0.0
    longest_wait = 1.0
    peak_megabytes = 0.0

    def run(self, texts, syntax):
        executions = []
        for text in texts:
            executions.append(self._run(text))
            if executions[-1].was_cut_short:
                self.restart()
                break
        self.runs += len(executions)
        return executions

    def _run(self, text):
        if re.search(self.pattern, text):
            return self.failure
        return Execution(checks=self.right_values[text], compiled=self.compiles)

    def restart(self):
        pass

    def hang_seconds(self, mode):
        return 1


@pytest.fixture
def hunt(monkeypatch):
    def run(worker, *, mode="eager", triggers=(), known=(), replay=1, programs=120, is_done=None):
        original = mode_runner.write

        def write(program, syntax):
            source = original(program, syntax)
            worker.right_values[source.text()] = predict(program, syntax.semantics).checks
            return source

        monkeypatch.setattr(mode_runner, "write", write)
        monkeypatch.setattr(triage, "run_script", lambda *_: (replay, ""))
        eager, runner = (
            ModeRunner(
                syntax=loading.syntax_of(Stack(framework="torch"), each),
                worker=worker,
                recheck_worker=copy.copy(worker),
                triggers=triggers,
                known=known,
            )
            for each in ("eager", mode)
        )
        return Search(runner, triage.Triage(eager, "torch 0"), seed=0).run(
            itertools.count(),
            is_done=is_done or (lambda drawn, ran: drawn >= programs),
            on_finding=lambda _: None,
            on_progress=lambda _: None,
        )

    return run


def test_a_right_framework_gives_no_finding_and_every_program_is_accounted_for(hunt):
    report = hunt(StandIn(), triggers=[PREPEND])

    (left_out,) = report.left_out
    assert report.findings == ()
    assert report.drawn == report.ran + report.no_opinion + left_out.programs
    assert wording.verdict_of_search(report).outcome is Outcome.PASS


@pytest.mark.parametrize(
    ("failure", "outcome"),
    [
        (Execution(exception="Planted", message="it broke"), Outcome.FAIL),
        (Execution(signal="SIGSEGV"), Outcome.CRASH),
        (Execution(hung=True), Outcome.TIMEOUT),
    ],
)
def test_a_failure_becomes_a_short_finding_and_the_hunt_goes_on(hunt, failure, outcome):
    report = hunt(StandIn(r"register_forward_hook\(\w+, prepend", failure))

    (finding,) = report.findings
    assert finding.standing is Standing.NEW
    assert report.drawn > finding.number + 1
    assert len(finding.script.splitlines()) <= 30
    assert wording.verdict_of_finding(finding).outcome is outcome
    assert wording.verdict_of_search(report).outcome is Outcome.FAIL


@pytest.mark.parametrize("failure", [Execution(exception="Planted"), Execution(hung=True)])
def test_a_failure_counts_though_the_time_ran_out_while_its_batch_ran(hunt, failure):
    worker = StandIn("prepend", failure)

    # The first run is the control.
    report = hunt(worker, is_done=lambda drawn, ran: worker.runs > 1)

    assert [finding.standing for finding in report.findings] == [Standing.NEW]


def test_a_crash_loses_none_of_the_programs_after_it(hunt, monkeypatch):
    numbers = []
    account_for = Search._account_for

    def counting(search, drawn, execution):
        numbers.append(drawn.number)
        return account_for(search, drawn, execution)

    monkeypatch.setattr(Search, "_account_for", counting)
    hunt(StandIn("prepend", Execution(signal="SIGSEGV")), programs=100)

    assert numbers == list(range(100))


def test_a_hunt_steers_round_a_crash_that_it_has_found(hunt):
    report = hunt(StandIn(r"register_forward_hook\(\w+, prepend", Execution(signal="SIGSEGV")), programs=300)

    (finding,) = report.findings
    (left_out,) = report.left_out
    assert left_out.case == finding.name
    assert {"forward", "prepend"} <= set(left_out.trigger.split())


@pytest.mark.parametrize("pattern", [r"torch\.relu", r"Custom\.apply"])
def test_a_hook_is_not_blamed_for_what_fails_without_it(hunt, pattern):
    report = hunt(StandIn(pattern), programs=250)

    assert report.findings
    assert [finding.script for finding in report.findings if finding.standing is not Standing.NEEDS_NO_HOOK] == []
    assert wording.verdict_of_search(report).outcome is Outcome.PASS


FAILURES = [
    (Execution(), Outcome.FAIL, "= nothing"),
    (Execution(exception="Planted", message="it broke"), Outcome.FAIL, "Planted: it broke"),
    (Execution(signal="SIGSEGV"), Outcome.CRASH, "dies of SIGSEGV"),
    (Execution(hung=True), Outcome.TIMEOUT, "hangs"),
]


@pytest.mark.parametrize("status", [0, 2])
@pytest.mark.parametrize(("failure", "outcome", "seen"), FAILURES)
def test_a_failure_is_red_though_its_script_does_not_show_it(hunt, status, failure, outcome, seen):
    report = hunt(StandIn("prepend", failure), replay=status, programs=25)

    (finding,) = report.findings
    assert finding.standing is Standing.NOT_REPLAYED
    assert f"exited with {status}" in finding.script
    assert seen in finding.script
    assert wording.verdict_of_finding(finding).outcome is outcome
    assert wording.verdict_of_search(report).outcome is Outcome.FAIL


class FailsAtTheTenthHook(StandIn):
    hooks = 0

    def _run(self, text):
        self.hooks += "register_" in text
        if self.hooks == 10:
            self.hooks = 0
            return self.failure
        return super()._run(text)

    def restart(self):
        self.hooks = 0


@pytest.mark.parametrize(("failure", "outcome", "seen"), FAILURES)
def test_a_failure_is_red_though_it_does_not_come_again(hunt, failure, outcome, seen):
    report = hunt(FailsAtTheTenthHook(failure=failure), programs=40)

    (finding,) = report.findings
    verdict = wording.verdict_of_finding(finding)
    assert verdict.outcome is outcome
    assert seen in verdict.reason
    assert "did not fail again" in verdict.reason
    assert wording.verdict_of_search(report).outcome is Outcome.FAIL


def test_programs_that_are_known_to_fail_do_not_end_the_main_process(hunt):
    class CountsRestarts(StandIn):
        restarts = 0

        def restart(self):
            self.restarts += 1

    worker = CountsRestarts("prepend")

    (left_out,) = hunt(worker, triggers=[PREPEND], programs=60).left_out

    assert left_out.tried > left_out.right
    assert worker.restarts == 0


class SpoiltByATensorHook(StandIn):
    is_spoilt = False

    def _run(self, text):
        if self.is_spoilt:
            return self.failure
        self.is_spoilt = ".register_hook(" in text
        return super()._run(text)

    def restart(self):
        self.is_spoilt = False


@pytest.mark.parametrize("failure", [failure for failure, _, _ in FAILURES])
def test_a_twin_counts_only_in_a_process_that_no_hook_has_spoilt(hunt, failure):
    report = hunt(SpoiltByATensorHook(failure=failure), programs=40)

    assert {finding.standing for finding in report.findings} == {Standing.NOT_REPLAYED}
    assert wording.verdict_of_search(report).outcome is Outcome.FAIL


def test_a_search_in_which_every_program_fails_without_hooks_is_an_error(hunt):
    class OnlyTheControlWorks(StandIn):
        def _run(self, text):
            return self.failure if self.runs else super()._run(text)

    verdict = wording.verdict_of_search(hunt(OnlyTheControlWorks(), programs=5))

    assert verdict.outcome is Outcome.ERROR
    assert "failed without any hook (the first: Planted: it broke)" in verdict.reason.splitlines()[0]


def test_a_failure_that_needs_no_compiler_is_reported_in_eager_mode(hunt):
    report = hunt(StandIn("prepend"), mode="aot_eager", programs=60)

    assert [finding.mode for finding in report.findings] == ["eager"]


def test_a_trigger_leaves_a_known_difference_out_and_tries_a_few_all_the_same(hunt):
    report = hunt(StandIn("prepend"), triggers=[PREPEND])

    (left_out,) = report.left_out
    assert report.findings == ()
    assert 0 < left_out.tried < left_out.programs
    assert left_out.right == 0


def test_the_account_says_when_a_trigger_is_no_longer_needed(hunt):
    assert "may be mended" in wording.account(hunt(StandIn(), triggers=[PREPEND], programs=400))


@pytest.mark.parametrize(
    ("worker", "message"),
    [
        (StandIn(compiles=False), "no compiled graph runs"),
        (StandIn("import torch"), "a model without hooks fails"),
        (StandIn("register_", Execution(wrong_device="meta")), "a tensor lay on meta"),
    ],
)
def test_a_mode_or_device_that_is_not_in_force_is_an_error(hunt, worker, message):
    with pytest.raises(HuntError, match=message):
        hunt(worker, mode="aot_eager")


ENTRY = """
schema = 1
framework = "torch"
[[entry]]
cases = ["a_case"]
kind = "unsupported"
missing = "x"
reason = "A reason."
"""


def read(folder, text):
    path = folder / f"{len(list(folder.iterdir()))}.toml"
    path.write_text(text)
    return expectations.read(path)


def known_in(layers, mode="eager"):
    return known_differences(layers, mode=mode, stack=Stack(framework="torch"), version_of=lambda _: "2.0")


def in_force(layers, mode):
    return [trigger for known in known_in(layers, mode) for trigger in known.triggers]


@pytest.mark.parametrize(
    ("scope", "modes"),
    [
        ("", ["eager", "inductor"]),
        ('modes = ["inductor"]', ["inductor"]),
        ('devices = ["npu"]', []),
        ('versions = { torch = "<2" }', []),
    ],
)
def test_a_trigger_holds_where_its_entry_does(tmp_path, scope, modes):
    layer = read(tmp_path, f'{ENTRY}triggers = ["tensor on_view"]\n{scope}')

    assert [mode for mode in ("eager", "inductor") if in_force([layer], mode)] == modes


def test_cancelling_an_entry_switches_its_trigger_off(tmp_path):
    own = read(tmp_path, f'{ENTRY}triggers = ["tensor on_view"]')
    users = read(tmp_path, 'schema = 1\nframework = "torch"\n[[cancel]]\ncases = ["a_case"]')

    assert in_force([own, users], "eager") == []


@pytest.mark.parametrize(
    ("triggers", "message"),
    [('["tensor on_veiw"]', 'did you mean "on_view"'), ('[""]', "must name"), ("[3]", "must name")],
)
def test_a_bad_trigger_is_refused(tmp_path, triggers, message):
    with pytest.raises(ExpectationError, match=message):
        read(tmp_path, f"{ENTRY}triggers = {triggers}")


def test_a_stored_trigger_with_a_retired_trait_is_read_and_leaves_nothing_out(tmp_path, hunt):
    layer = read(tmp_path, f'{ENTRY}triggers = ["forward on_built_in"]')
    triggers = in_force([layer], "eager")

    assert [trigger.text for trigger in triggers] == ["forward on_built_in"]
    assert hunt(StandIn(), triggers=triggers, programs=40).left_out == ()


WITH_A_CAUSE = """
schema = 1
framework = "torch"
[[cause]]
name = "no-prepending"
summary = "A summary."
[[entry]]
cases = ["a_case"]
cause = "no-prepending"
reason = "A reason."
"""
RAISES = 'kind = "raises"\nexception = "Planted"\nmessage = "it broke"\n'


def test_a_finding_with_a_sign_has_that_cause_and_keeps_its_script(tmp_path, hunt):
    layer = read(tmp_path, f'{WITH_A_CAUSE}{RAISES}signs = ["prepend"]')

    report = hunt(StandIn("prepend"), known=known_in([layer]), programs=40)

    (finding,) = report.findings
    verdict = wording.verdict_of_finding(finding)
    assert (verdict.outcome, verdict.cause) == (Outcome.DIFFERS, "no-prepending")
    assert "prepend=True" in verdict.observation["script"]
    assert report.left_out == ()
    assert wording.verdict_of_search(report).outcome is Outcome.PASS
    assert "0 findings, 1 with a known cause" in wording.tally(report)


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param('kind = "silent"\nobserved.a = 1\nsigns = ["prepend"]', id="another kind"),
        pytest.param(f'{RAISES.replace("it broke", "other words")}signs = ["prepend"]', id="another message"),
        pytest.param(f'{RAISES}signs = ["prepend"]\nmodes = ["inductor"]', id="another mode"),
        pytest.param(f'{RAISES}signs = ["in_place", "recomputation", "on_view", "called_before"]', id="not needed"),
    ],
)
def test_a_finding_that_is_unlike_the_entry_is_new(tmp_path, hunt, entry):
    report = hunt(StandIn("prepend"), known=known_in([read(tmp_path, WITH_A_CAUSE + entry)]), programs=40)

    assert [finding.standing for finding in report.findings] == [Standing.NEW]


def test_a_known_finding_does_not_hide_a_new_one_with_the_same_error(tmp_path, hunt):
    layer = read(tmp_path, f'{WITH_A_CAUSE}{RAISES}signs = ["prepend"]')

    report = hunt(StandIn("prepend|register_state_dict_pre_hook"), known=known_in([layer]), programs=200)

    assert [finding.standing for finding in report.findings] == [Standing.KNOWN, Standing.NEW]


def test_no_sign_counts_in_a_program_that_could_not_be_shrunk_in_time(tmp_path, hunt, monkeypatch):
    monkeypatch.setattr(triage, "SHRINK_SECONDS", 0)
    layer = read(tmp_path, f'{WITH_A_CAUSE}{RAISES}signs = ["prepend"]')

    report = hunt(StandIn("prepend"), known=known_in([layer]), programs=40)

    assert [finding.standing for finding in report.findings] == [Standing.NEW]


def test_a_sign_on_an_entry_that_no_finding_can_be_like_is_refused(tmp_path):
    with pytest.raises(ExpectationError, match='"signs" needs a "kind"'):
        read(tmp_path, f'{ENTRY}signs = ["prepend"]')
