"""Devices that the matrix file defines, on stand-in nodes."""

import dataclasses
import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from hookmatrix.cli import main
from hookmatrix.devices import DEVICES, device_of
from hookmatrix.devices.base import Host
from hookmatrix.errors import UnavailableError
from hookmatrix.matrix import load_cells
from hookmatrix.settings import Settings
from support import ROOT

ROCM_MATRIX = ROOT / "examples/rocm/matrix.yaml"
(ROCM,) = load_cells(Settings(matrix=ROCM_MATRIX))


@pytest.fixture
def amd(tmp_path):
    (tmp_path / "dev/dri").mkdir(parents=True)
    for name in ("kfd", "dri/card0", "dri/renderD128", "dri/renderD129", "dri/renderD1000"):
        (tmp_path / "dev" / name).touch()
    return lambda cards=(), **environ: Host(root=tmp_path, environ=environ, named_cards=cards)


@pytest.fixture
def command(amd, tmp_path, monkeypatch, capsys):
    """The command, on the stand-in host."""
    monkeypatch.chdir(tmp_path)
    for name, value in {"device_root": tmp_path, "cache_dir": tmp_path / "cache", "lock_dir": tmp_path}.items():
        monkeypatch.setenv(f"HOOKMATRIX_{name.upper()}", str(value))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no.sock")

    def run(*arguments, matrix=ROCM_MATRIX):
        assert main([*arguments, f"--matrix={matrix}"]) == 0
        return capsys.readouterr().out

    return run


def cards(cell, host):
    return " ".join(map(str, device_of(cell).cards(cell, host)))


def test_cards_are_the_nodes_that_the_user_allows(amd):
    assert cards(ROCM, amd()) == "128 129 1000"
    assert cards(ROCM, amd(ROCR_VISIBLE_DEVICES="2, 0", CUDA_VISIBLE_DEVICES="")) == "128 1000"
    assert cards(ROCM, amd(cards=("129",), ROCR_VISIBLE_DEVICES="0")) == "129"


def test_absent_cards_are_explained(amd, tmp_path):
    with pytest.raises(UnavailableError, match=r'ROCR_VISIBLE_DEVICES="128" allows none.*from 0 to 2'):
        cards(ROCM, amd(ROCR_VISIBLE_DEVICES="128"))
    with pytest.raises(UnavailableError, match="--cards names 0, and the rocm cards here are 128 129 1000"):
        cards(ROCM, amd(cards=("0",)))
    with pytest.raises(UnavailableError, match=r"no rocm card was found: there is no .*/dev/xyz\*"):
        cards(dataclasses.replace(ROCM, card_nodes="/dev/xyz*"), amd())
    (tmp_path / "dev/kfd").unlink()
    with pytest.raises(UnavailableError, match=r"there is no .*/dev/kfd"):
        cards(ROCM, amd())


def test_nodes_without_numbers_of_their_own_count_from_0(amd, tmp_path):
    assert cards(dataclasses.replace(ROCM, card_nodes="/dev/kfd"), amd()) == "0"
    for name in ("bus1-unit0", "bus2-unit0"):
        (tmp_path / "dev" / name).touch()
    assert cards(dataclasses.replace(ROCM, card_nodes="/dev/bus*"), amd()) == "0 1"


def test_a_card_comes_with_the_shared_nodes_and_its_variable_and_nothing_of_nvidias(amd, tmp_path):
    device = device_of(ROCM)
    access = device.access(device.cards(ROCM, amd())[1:], ROCM, amd())

    nodes = ("/dev/dri/renderD129", "/dev/dri/renderD1000", "/dev/kfd")
    assert access.nodes == tuple(f"{tmp_path}{node}:{node}" for node in nodes)
    assert access.groups == (str(tmp_path.stat().st_gid),)
    assert (access.container_env, access.process_env) == (
        {"ROCR_VISIBLE_DEVICES": "0,1"},
        {"ROCR_VISIBLE_DEVICES": "1,2"},
    )
    assert (access.gpus, device.symptoms) == ((), ())


@pytest.mark.parametrize("pattern", ["/dev/dri/renderD*", "/dev/dri/renderD1[0-9][0-9]"])
def test_a_remote_engines_cards_are_taken_on_trust(amd, pattern):
    cell = dataclasses.replace(ROCM, card_nodes=pattern)
    host = dataclasses.replace(amd(cards=("130",)), remote=True)
    (card,) = device_of(cell).cards(cell, host)
    assert device_of(cell).access([card], cell, host).nodes[0].endswith(":/dev/dri/renderD130")


def test_a_container_holds_the_card_whose_node_it_has(amd, tmp_path):
    device = device_of(ROCM)
    paths = [f"{tmp_path}/dev/dri/renderD129", "/dev/kfd"]
    claims = device.held_by({"HostConfig": {"Devices": [{"PathOnHost": path} for path in paths]}})
    assert [str(card) for card in device.present(ROCM, amd()) if card.names & claims] == ["129"]


def test_card_nodes_replace_a_built_in_devices_search_and_without_them_nothing_is_leased(amd):
    assert cards(dataclasses.replace(ROCM, device="cuda"), amd()) == "128 129 1000"
    assert device_of(dataclasses.replace(ROCM, device="cpu")) is DEVICES["cpu"]
    bare = dataclasses.replace(ROCM, card_nodes=None)
    assert cards(bare, amd(cards=("0",))) == ""
    assert "give the device `card_nodes`" in device_of(bare).warnings(bare, amd())[0]


@pytest.mark.parametrize(("name", "variable"), [("rocm", "ROCR_VISIBLE_DEVICES"), ("xpu", "ZE_AFFINITY_MASK")])
def test_the_examples_load_and_give_a_container_and_a_job(command, name, variable):
    matrix = ROOT / f"examples/{name}/matrix.yaml"
    schema = json.loads((ROOT / "docs/schemas/matrix.schema.json").read_text())
    jsonschema.validate(YAML(typ="safe").load(matrix), schema)

    printed = command("run", "--dry-run", "--engine=docker", "--platform=linux/amd64", matrix=matrix)
    assert "/dev/dri/renderD128:/dev/dri/renderD128:rwm" in printed
    assert f"--env={variable}=0" in printed
    assert "--gpus" not in printed
    (job,) = json.loads(command("list", "--github", "--devices", f"cpu,{name}", matrix=matrix))["include"]
    assert (job["id"], job["runner"][-1]) == (f"torch_{name}", name)


@pytest.mark.parametrize("engine", ["venv", "host"])
def test_outside_a_container_the_variable_names_the_card(command, engine):
    assert "ROCR_VISIBLE_DEVICES=1 " in command("run", "--dry-run", f"--engine={engine}", "--cards=129")


def test_the_doctor_shows_the_cards_and_a_mount_that_needs_a_container(command, tmp_path):
    matrix = tmp_path / "matrix.yaml"
    matrix.write_text(ROCM_MATRIX.read_text() + "defaults: {mounts: ['models:/models']}\n")
    printed = command("doctor", "--engine=host", matrix=matrix)
    assert "cards 128 129 1000" in printed
    assert f"the host engine mounts nothing, so {tmp_path}/models is not at /models" in printed
