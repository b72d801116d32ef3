import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS

SWITCH = "TORCH_NPU_FALLBACK_CPU_DISABLE"


@pytest.mark.parametrize(("given", "in_force"), [("", "1"), ("0", "0")])
def test_results_show_the_fallback_switch_that_is_in_force(monkeypatch, given, in_force):
    monkeypatch.setenv(SWITCH, given)

    assert FRAMEWORKS["torch"].variables_on("npu") == {SWITCH: in_force}
    assert FRAMEWORKS["torch"].settings_shown("npu", ()) == {"allow_hf32": "False", SWITCH: in_force}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_nothing_is_set_on_the_cpu(framework):
    assert FRAMEWORKS[framework].settings_shown("cpu", ()) == {}
