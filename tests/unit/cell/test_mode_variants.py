"""Which modes exist where, what they inherit, and what counts as having run in one."""

import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS, loading
from hookmatrix_cell.protocol.stack import Stack

ON_EVERY_DEVICE = {"eager", "aot_eager", "inductor", "fullgraph", "compiled_autograd"}
ON_EVERY_DEVICE |= {"export", "strict_export", "script", "trace"}
CASE = """
    @pytest.mark.also_in("compiled", "saved", "slow")
    def test_case(fw):
        fw.forward(fw.scale(3), X)
        fw.expect("value", int(fw.mode != "eager"), 0)
"""


@pytest.fixture(autouse=True)
def on_any_device(suite):
    suite.adapter("Toy.device_of = lambda self, tensor: self.device")


def entry(mode, observed=1):
    scope = f'cases = ["case"]\nmodes = ["{mode}"]'
    return f'[[entry]]\n{scope}\nkind = "silent"\nreason = "Known."\nobserved.value = {observed}\n'


@pytest.mark.parametrize(
    ("arguments", "more"),
    [
        ([], set()),
        (["--slow-mode=aot_inductor"], {"aot_inductor"}),
        (["--device=cuda"], {"reduce_overhead"}),
        (["--device=rocm", "--device-type=cuda"], {"reduce_overhead"}),
        (["--device=npu"], {"npu", "npugraphs", "npugraph_ex"}),
    ],
)
def test_a_mode_exists_only_where_it_can_run(suite, arguments, more):
    suite.cases(CASE)
    suite.expectations(entry("npu") + entry("aot_inductor") + '[[entry]]\nfeatures = ["npugraphs"]\nreason = "Known."')

    assert {mode for _, mode in suite.run(*arguments).cases} == ON_EVERY_DEVICE | more


def test_a_slow_mode_runs_only_the_cases_that_are_marked_for_it(suite):
    suite.cases(CASE)
    suite.cases("@in_every_mode\ndef test_other(fw): pass", topic="other")

    assert list(suite.run("--mode=aot_inductor").cases) == [("case", "aot_inductor")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--mode=npu"], 'the mode "npu" exists only on npu; leave it out on cpu'),
        (["--mode=reduce_overhead", "--device=npu"], "exists only on cuda"),
        (["--mode=cinn", "--framework=paddle"], "exists only on cuda"),
        (["--slow-mode=aoti"], 'torch has no mode "aoti"'),
        (["--extra-mode=mine=npugraphs"], '"mine" cannot be like "npugraphs"'),
        (["--extra-mode=mine=cinn", "--framework=paddle", "--device=cuda"], "cannot run a compile back end by name"),
        (["--mode-options=inductor={}"], '"inductor" is no extra mode'),
        (["--extra-mode=mine=inductor", "--mode-options=mine=[]"], "no JSON object"),
        (["--extra-mode=mine=inductor", '--mode-options=mine={"dynamic": "no"}'], "cannot have dynamic = 'no'"),
        (["--extra-mode=mine=inductor", '--mode-options=mine={"disable": true}'], "cannot have disable = True"),
    ],
)
def test_asking_for_what_cannot_run_is_refused(suite, arguments, message):
    suite.cases(CASE)
    result = suite.run(*arguments)

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


def test_the_nearest_relative_with_an_entry_decides(suite):
    suite.cases(CASE)
    arguments = ["--device=cuda", "--extra-mode=mine=reduce_overhead", "--mode=mine"]

    suite.expectations(entry("inductor"))
    assert suite.only(*arguments)["outcome"] == "differs"

    suite.expectations(entry("inductor") + entry("reduce_overhead", observed=2))
    assert suite.only(*arguments)["outcome"] == "fail"


@pytest.mark.parametrize("device", ["cpu", "npu"])
@pytest.mark.parametrize("name", ["npu", "npugraphs"])
def test_a_users_mode_takes_the_place_of_a_built_in_variant(suite, name, device):
    suite.cases(CASE)
    suite.expectations(entry("inductor") + entry("aot_eager", observed=2))

    case = suite.only(f"--device={device}", f"--extra-mode={name}=inductor", f"--mode={name}")

    assert case["outcome"] == "differs"


@pytest.mark.parametrize(("options", "is_proven_by_replay"), [("{}", False), ('{"backend": "inductor"}', True)])
def test_a_proof_belongs_to_its_back_end(options, is_proven_by_replay):
    extra = {"extra_modes": (("mine", "reduce_overhead"),), "mode_options": (("mine", options),)}
    mode = FRAMEWORKS["torch"].on(Stack(framework="torch", device="cuda", **extra)).mode("mine")

    assert bool(mode.proof) == is_proven_by_replay
    assert ("mode" in mode.options) == is_proven_by_replay


def warming_up(runs):
    return f"""
        def compile(self, module, mode, example, folder):
            left = [None] * {runs}

            def call(x):
                if left:
                    left.pop()
                    self.runs_without_backend += 1
                else:
                    self.compiled_runs += 1
                return module(x)

            return call

        Toy.compile = compile
    """


RUNS = """
    @compiled_too
    @pytest.mark.parametrize("runs", [1, 2])
    def test_case(fw, runs):
        net = fw.scale(3)
        fw.expect("outputs", [fw.forward(net, X) for _ in range(runs)], [3 * X] * runs)
"""


def test_a_case_that_only_warms_up_does_not_pass(suite):
    suite.adapter(warming_up(1))
    suite.cases(RUNS)

    assert list(suite.run("--device=npu", "--mode=npugraphs").outcomes.values()) == ["skipped", "pass"]


def test_no_entry_excuses_a_back_end_that_never_runs(suite):
    suite.adapter(warming_up(99))
    suite.cases(RUNS)
    suite.expectations('[[entry]]\nfeatures = ["npugraphs"]\nreason = "Known."')

    result = suite.run("--device=npu", "--mode=npugraphs")

    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert ["npugraphs mode never ran it" in case["reason"] for case in result.cases.values()] == [True, True]


@pytest.mark.parametrize(
    ("framework", "device", "refused"),
    [
        ("torch", "cuda", {"reduce_overhead", "strict_export", "aot_inductor"}),
        ("torch", "npu", {"npu", "npugraphs", "npugraph_ex", "strict_export", "aot_inductor"}),
        ("paddle", "cuda", {"cinn"}),
    ],
)
def test_a_hunt_leaves_out_the_variants(framework, device, refused):
    stack = Stack(framework=framework, device=device, slow_modes=("aot_inductor",))
    modes = loading.spec_of(stack).mode_names

    assert {mode for mode in modes if not loading.syntax_of(stack, mode).can_be_searched} == refused
