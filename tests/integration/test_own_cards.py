"""A device from the matrix file, with stand-in nodes for cards. torch's lazy device does the computing."""

import json
import os

import pytest

from support.images import built_image

GROUP = 4243
CASES = "two_hooks_both_run or has_the_leased_card"
EXTRA_CASE = '''
    import glob, os
    from hookmatrix_cell.inputs import X

    def test_the_cell_has_the_leased_card(fw):
        """The cell can open its own card and the control node, and has no other card."""
        nodes = sorted(glob.glob("/dev/xyz*"))
        for node in nodes:
            open(node, "r+").close()
        seen = [nodes, os.environ["XYZ_VISIBLE_DEVICES"], open("/models/name").read()]
        assert seen == [["/dev/xyz5", "/dev/xyzctl"], "0", "small"]
        fw.expect("output", fw.forward(fw.scale(3), X), 3 * X)
'''
# Before the preflight, which then finds the card 3 dead.
DRIVER = """
    import os

    def start():
        from hookmatrix_cell.frameworks.base.adapter import DeviceError
        if os.path.exists("/dev/xyz3"):
            raise DeviceError("no xyz device")
"""


@pytest.fixture
def vendor(docked, tmp_path):
    """A host with the cards 3 and 5, and a matrix for them."""
    (nodes := tmp_path / "host/dev").mkdir(parents=True)
    for name in ("xyz3", "xyz5", "xyzctl"):
        os.mknod(nodes / name, 0o20660, os.makedev(1, 3))
        (nodes / name).chmod(0o660)
        os.chown(nodes / name, 0, GROUP)
    docked.env["HOOKMATRIX_DEVICE_ROOT"] = nodes.parent
    docked.write("cases/test_card.py", EXTRA_CASE)
    docked.write("models/name", "small")
    docked.write("driver/xyz_driver.py", DRIVER)
    device = {
        "device_type": "lazy",
        "setup": ["xyz_driver:start", "torch._lazy.ts_backend:init"],
        "card_nodes": "/dev/xyz[0-9]*",
        "nodes": ["/dev/xyzctl"],
        "visible_variable": "XYZ_VISIBLE_DEVICES",
        "mounts": ["models:/models", "driver:/opt/driver"],
        "env": {"PYTHONPATH": "/opt/driver"},
    }
    torch = {"image": built_image(docked.run("build", "torch_cpu")), "modes": "eager", "extra_cases": "cases"}
    docked.write(
        "matrix.yaml", json.dumps({"schema": 1, "devices": {"my_xyz": device}, "frameworks": {"torch": torch}})
    )
    return docked


def test_a_card_cell_is_green_through_leases_the_preflight_and_its_cases(vendor):
    output = vendor.run("run", "torch_my_xyz", "--", "-k", CASES)

    cell = vendor.cell()
    assert "passing over card 3, which failed the preflight" in output
    assert (cell["status"], cell["card"], cell["computed_on"]) == ("passed", "5", "lazy")
    assert vendor.outcomes()["two_hooks_both_run[forward]"] == "pass"
    assert vendor.outcomes()["the_cell_has_the_leased_card"] == "pass"

    again = vendor.run("repro", "reports", "--case", "the_cell_has_the_leased_card", "--cards", "5")
    assert "no failure" in again
    assert vendor.cell(out="reports-repro")["card"] == "5"
