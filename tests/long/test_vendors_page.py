"""The example in docs/vendors.md, run to its end. It installs a torch of its own, which is too long for the gate."""

from support import vendors_page
from support.project import Project


def test_the_example_is_green_with_a_wheel_that_no_index_has(tmp_path):
    project = Project(tmp_path / "vendor", {"HOOKMATRIX_ENGINE": "venv", "HOOKMATRIX_LOCK_DIR": tmp_path / "locks"})
    # The stand-in for the hardware: a file for the card's node, and the CPU for its computing.
    project.env["HOOKMATRIX_DEVICE_ROOT"] = project.write("host/dev/xyz3", "").parents[1]
    project.write("matrix.yaml", vendors_page.MATRIX.replace("    setup:", "    device_type: cpu\n    setup:"))
    vendors_page.unpublished_wheel(project.folder)

    project.run(*vendors_page.RUN, "--", "-k", "test_forward_hook_replaces_the_output and not keywords and not global")

    cell = project.cell("torch_xyz")
    assert {(case["mode"], case["outcome"]) for case in cell["cases"]} == {("eager", "pass"), ("xyz_compiler", "pass")}
    assert (cell["card"], cell["packages"]["torch-xyz"]) == ("3", "1.0")
    assert "torch-xyz" not in cell["base_packages"]
