import os

import pytest

from hookmatrix.engines.local import overlays
from hookmatrix.engines.overlays import KEPT_OVERLAYS
from hookmatrix.payload.installs import Install, Overlay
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
