import os
import subprocess
import sys

import pytest

from hookmatrix.engines.local import overlays
from hookmatrix.engines.overlays import KEPT_OVERLAYS
from hookmatrix.payload.installs import Install, Overlay
from hookmatrix.system import resources
from hookmatrix.system.locks import locked
from support.wheels import wheel


@pytest.mark.parametrize("requirement", ["torch", "torch==2.14.0", "mine @ https://a.example/mine.whl"])
def test_what_a_server_decides_is_not_kept(requirement):
    assert not Overlay(installs=[Install.parse(requirement)]).can_be_kept


def test_nor_is_an_address_among_a_suites_requirements():
    assert Overlay(support=["expecttest"]).can_be_kept
    assert not Overlay(support=["mine @ git+https://a.example/mine"]).can_be_kept


def test_the_hash_follows_a_wheel_that_changes_during_a_run(tmp_path):
    overlay = Overlay(installs=[Install.parse(str(wheel(tmp_path, "mine", files={"mine.py": "one"})))])
    before = overlay.hash
    wheel(tmp_path, "mine", files={"mine.py": "another"})
    assert overlay.hash != before


def test_the_overlays_used_last_and_those_in_use_stay(tmp_path):
    folders = [tmp_path / f"overlays/torch_cpu-{number}" for number in range(KEPT_OVERLAYS + 2)]
    for number, folder in enumerate(folders):
        folder.mkdir(parents=True)
        (folder / overlays.LAST_USED).touch()
        os.utime(folder / overlays.LAST_USED, (number, number))

    with locked(overlays.use_lock(folders[0]), shared=True):
        overlays.remove_old_overlays(tmp_path, "torch_cpu")

    assert [folder for folder in folders if not folder.exists()] == [folders[1]]


def test_jittor_is_given_the_interpreter_below_the_overlay(tmp_path):
    (tmp_path / "jittor").mkdir()
    (tmp_path / "jittor/compiler.py").write_text("class flags: python_path = 'the overlay'")
    code = "import overlay_jittor as o; o.start('/below'); import jittor.compiler as c; print(c.flags.python_path)"

    printed = subprocess.check_output(
        [sys.executable, "-Bc", code], cwd=tmp_path, env={"PYTHONPATH": str(resources.DOCKER)}, text=True
    )

    assert printed == "/below\n"
