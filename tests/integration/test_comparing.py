"""A user's model against its eager run, on real frameworks. tests/long has the other modes and frameworks."""

from support import comparisons


def test_torch_names_each_hook_that_goes_wrong_and_blames_no_other(project):
    comparisons.check(project, "torch", "cases_torch.py")


def test_paddle_takes_any_inputs_and_conditions(project):
    comparisons.check(project, "paddle", "cases.py", "--mode=eager", "-k", "not ranks")
