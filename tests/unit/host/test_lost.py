"""A cell that was lost stays lost, whichever command reads the folder next."""

import dataclasses
import json
import shutil

import pytest

from hookmatrix.cli import main
from hookmatrix.reports.folder import write_merged
from hookmatrix.results.merging import merge
from hookmatrix.results.model import Status
from support.results import case, cell, store

TORCH = cell("torch_cpu", case("a"), run="one", started="2026-01-01T00:00:00+00:00")
PADDLE = cell("paddle_cpu", case("a"), run="one", started="2026-01-01T00:00:00+00:00")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = [{"id": f"{name}_cpu", "framework": name, "device": "cpu"} for name in ("torch", "paddle")]
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    return tmp_path


def hookmatrix(command):
    return main(command.split())


def statuses(folder):
    return {each["id"]: each["status"] for each in json.loads((folder / "results.json").read_bytes())["cells"]}


@pytest.mark.parametrize("artifact", ["red", "red.zip", "red/results.json"])
def test_a_red_artifact_stays_red(folder, capsys, artifact):
    store(folder / "whole", TORCH, PADDLE)
    store(folder / "red", TORCH)
    assert hookmatrix("merge red --plan plan.json --out red") == 3
    shutil.make_archive("red", "zip", "red")

    assert hookmatrix(f"merge {artifact} --out again") == 3
    assert statuses(folder / "again") == {"torch_cpu": "passed", "paddle_cpu": "missing"}
    assert hookmatrix(f"diff whole {artifact}") == 1
    assert hookmatrix(f"repro {artifact}") == 3
    assert hookmatrix("merge red --out red") == 3
    output = capsys.readouterr().out
    assert "No result came for paddle_cpu" in output
    assert "Nothing failed" not in output


def test_a_new_result_takes_the_lost_ones_place(folder):
    store(folder / "red", TORCH)
    assert hookmatrix("merge red --plan plan.json --out red") == 3
    store(folder / "rerun", PADDLE)
    assert hookmatrix("merge red rerun --out red") == 0
    # That result's own files lie elsewhere, so their absence here is no loss.
    assert hookmatrix("merge red --out again") == 0


@pytest.mark.parametrize("gone", ["paddle_cpu", "paddle_cpu/results.json"])
def test_a_cell_whose_files_were_deleted_is_missing(folder, gone):
    write_merged(store(folder / "out", TORCH, PADDLE), merge([TORCH, PADDLE]))
    shutil.move(folder / "out" / gone, folder / "aside")

    assert hookmatrix("merge out --out again") == 3
    assert statuses(folder / "again")["paddle_cpu"] == "missing"


def test_an_earlier_runs_file_does_not_stand_for_a_run_that_was_killed(folder):
    killed = dataclasses.replace(TORCH, run="two", status=Status.MISSING, cases=[])
    write_merged(store(folder / "out", TORCH), merge([killed]))
    assert hookmatrix("merge out --out again") == 3


def test_a_planned_cell_that_did_not_run_is_red_and_stays_red(folder):
    store(folder / "out", TORCH, cell("paddle_cpu", status=Status.NOT_RUN, run="one"))
    assert hookmatrix("merge out --out elsewhere") == 0
    assert hookmatrix("merge out --plan plan.json --out out") == 3
    assert hookmatrix("merge out --out again") == 3
    assert hookmatrix("repro out") == 3


@pytest.mark.parametrize("change", [{"stale": True}, {"device": "npu"}, {"framework": "jittor"}], ids=str)
def test_a_result_of_something_else_does_not_answer_a_plan(folder, change):
    store(folder / "out", TORCH, dataclasses.replace(PADDLE, **change))
    assert hookmatrix("merge out --plan plan.json --out again") == 3


def test_a_vanished_cell_is_a_regression_unless_it_never_ran(folder):
    store(folder / "old", TORCH, PADDLE)
    store(folder / "idle", TORCH, cell("paddle_npu", status=Status.NOT_RUN))
    store(folder / "new", TORCH)
    assert (hookmatrix("diff old new"), hookmatrix("diff idle new")) == (1, 0)
