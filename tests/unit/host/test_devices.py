import dataclasses
from pathlib import Path

import pytest

from hookmatrix.devices import DEVICES, diagnose, is_device_error
from hookmatrix.devices.base import Host, Mount
from hookmatrix.engines import Connector
from hookmatrix.engines.base import Environment, Launch
from hookmatrix.engines.containers.connection import Connection, PodmanConnection
from hookmatrix.engines.containers.ownership import OWNER
from hookmatrix.engines.containers.spec import ContainerSpec
from hookmatrix.errors import UnavailableError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.contents import Payload
from hookmatrix.run.availability import admit
from hookmatrix.run.cards import card_holders
from hookmatrix.settings import Settings
from hookmatrix_cell.protocol import stack
from support import ROOT

NPU, CUDA = DEVICES["npu"], DEVICES["cuda"]
CELL = Cell(id="torch_npu", framework="torch", device="npu", chip="910b")


def test_the_host_and_the_cell_know_the_same_devices():
    assert tuple(DEVICES) == stack.DEVICES


@pytest.fixture
def ascend(tmp_path):
    for name in ("davinci2", "davinci3", "davinci4", "davinci10", "davinci_manager", "hisi_hdc"):
        (tmp_path / "dev").mkdir(exist_ok=True)
        (tmp_path / "dev" / name).touch()
    (tmp_path / "usr/local/sbin").mkdir(parents=True)
    (tmp_path / "usr/local/sbin/npu-smi").touch()
    return lambda runtimes=(), cards=(), **environ: Host(
        root=tmp_path, environ=environ, named_cards=cards, runtimes=runtimes
    )


def names(cards):
    return " ".join(map(str, cards))


@pytest.mark.parametrize(
    ("environ", "cards"),
    [
        ({}, "2 3 4 10"),
        ({"ASCEND_VISIBLE_DEVICES": "3-4,10"}, "3 4 10"),
        ({"ASCEND_VISIBLE_DEVICES": "Ascend910-2,Ascend910-4"}, "2 4"),
        ({"ASCEND_RT_VISIBLE_DEVICES": "0,3"}, "2 10"),
    ],
)
def test_ascend_cards_are_those_that_the_user_allows(ascend, environ, cards):
    assert names(NPU.cards(CELL, ascend(**environ))) == cards


def test_a_variable_that_allows_no_card_is_named(ascend):
    with pytest.raises(UnavailableError, match='ASCEND_RT_VISIBLE_DEVICES="10"'):
        NPU.cards(CELL, ascend(ASCEND_RT_VISIBLE_DEVICES="10"))


def test_an_a3_chip_is_a_whole_pair_of_nodes(ascend):
    a3 = dataclasses.replace(CELL, chip="a3")
    assert names(NPU.cards(a3, ascend())) == "2,3"
    with pytest.raises(UnavailableError, match="no whole a3 chip"):
        NPU.cards(a3, ascend(cards=("3", "4")))


def test_an_ascend_card_comes_with_what_exists_and_no_host_number(ascend, tmp_path):
    access = NPU.access(NPU.cards(CELL, ascend())[1:2], CELL, ascend())
    assert access.nodes == tuple(f"{tmp_path}/dev/{n}:/dev/{n}" for n in ("davinci3", "davinci_manager", "hisi_hdc"))
    assert access.mounts == (Mount(f"{tmp_path}/usr/local/sbin/npu-smi", "/usr/local/sbin/npu-smi", read_only=True),)
    assert not any("VISIBLE" in name for name in access.container_env)
    assert access.process_env["ASCEND_RT_VISIBLE_DEVICES"] == "1"


def test_the_ascend_runtime_is_left_to_mount_the_card(ascend):
    host = ascend(runtimes={"runc", "ascend"})
    access = NPU.access(NPU.cards(CELL, host)[1:2], CELL, host)
    assert (access.runtime, access.nodes, access.mounts) == ("ascend", (), ())
    assert access.container_env["ASCEND_VISIBLE_DEVICES"] == "3"


def test_a_cells_own_mounts_and_nodes_replace_the_guesses(ascend, tmp_path):
    cell = dataclasses.replace(CELL, mounts=("/opt/driver:/driver", "/var/log/npu:rw"), nodes=("/dev/new",))
    host = ascend(runtimes={"ascend"})
    access = NPU.access(NPU.cards(cell, host)[0:1], cell, host)
    assert access.nodes == (f"{tmp_path}/dev/davinci2:/dev/davinci2", "/dev/new:/dev/new")
    assert access.mounts == (Mount("/opt/driver", "/driver"), Mount("/var/log/npu", "/var/log/npu", read_only=False))


def test_a_remote_engines_cards_are_taken_on_trust(ascend):
    host = dataclasses.replace(ascend(cards=("6", "7")), remote=True)
    cards = NPU.cards(CELL, host)
    assert names(cards) == "6 7"
    assert NPU.access(cards[:1], CELL, host).groups == ("1000",)


def test_the_newest_chips_folders_give_their_nodes(ascend, tmp_path):
    (tmp_path / "dev/uburma").mkdir()
    (tmp_path / "dev/uburma/udma0").touch()
    access = NPU.access(NPU.cards(CELL, ascend())[:1], CELL, ascend())
    assert access.nodes[-1] == f"{tmp_path}/dev/uburma/udma0:/dev/uburma/udma0"


def test_a_driver_folder_that_is_closed_to_the_user_is_mounted_all_the_same(ascend, monkeypatch):
    stat = Path.stat

    def closed(path, **options):
        if "Ascend/driver/" in str(path):
            raise PermissionError(13, "Permission denied")
        return stat(path, **options)

    monkeypatch.setattr(Path, "stat", closed)
    access = NPU.access(NPU.cards(CELL, ascend())[:1], CELL, ascend())
    assert "/usr/local/Ascend/driver/lib64" in [mount.target for mount in access.mounts]


def built_in(name, **settings):
    return next(cell for cell in load_cells(Settings(matrix=ROOT / "matrix.yaml", **settings)) if cell.id == name)


@pytest.mark.parametrize(
    ("name", "driver", "warns"),
    [
        ("mindspore_npu", "25.0.rc1.1", True),
        ("mindspore_npu", "25.2.0", False),
        ("torch_npu", "24.1.0", True),
        ("torch_npu", "26.0.rc1", False),
        ("torch_npu", "unheard-of", False),
        ("paddle_npu", "24.1.0", False),
    ],
)
def test_a_driver_that_is_older_than_the_images_cann_allows_gets_a_warning(ascend, tmp_path, name, driver, warns):
    (tmp_path / "usr/local/Ascend/driver").mkdir(parents=True)
    (tmp_path / "usr/local/Ascend/driver/version.info").write_text(f"Version={driver}\n")
    warnings = NPU.warnings(built_in(name), dataclasses.replace(ascend(), in_containers=True))
    assert [f"25.2 or later, and this host has {driver}" in warning for warning in warnings] == [True] * warns
    assert NPU.warnings(built_in(name), ascend()) == []


def test_another_chip_than_the_hosts_gets_a_warning(ascend, tmp_path):
    for address, vendor, device in (("a", "0x19e5", "0xd803"), ("b", "0x19e5", "0xa250"), ("c", "0x8086", "0xd802")):
        (folder := tmp_path / "sys/bus/pci/devices" / address).mkdir(parents=True)
        (folder / "vendor").write_text(f"{vendor}\n")
        (folder / "device").write_text(f"{device}\n")
    assert NPU.warnings(CELL, ascend()) == ["the cell is for the chip 910b, and this host has a3; set --chip a3"]
    assert NPU.warnings(dataclasses.replace(CELL, chip="a3"), ascend()) == []


def test_a_cell_without_an_image_for_the_chip_is_unavailable():
    NPU.check_image(built_in("paddle_npu"))
    NPU.check_image(built_in("torch_npu", chip="a3"))
    with pytest.raises(UnavailableError, match="no image for the chip a3"):
        NPU.check_image(built_in("paddle_npu", chip="a3"))


def test_the_built_in_card_cells_follow_the_vendors():
    assert built_in("paddle_npu").python == "3.10"
    assert not [script for script in built_in("torch_npu").source if "/atb/" in script]
    assert built_in("mindspore_cuda").env["CUDA_CACHE_PATH"].startswith("{cache}")
    assert built_in("mindspore_npu").env["ASCEND_CACHE_PATH"] == "{cache}"
    slim = {built_in(name).base_image for name in ("torch_cpu", "torch_cuda", "paddle_cuda")}
    assert slim == {"python:3.11-slim-bookworm"}


@pytest.mark.parametrize(
    ("numbers", "privileged", "labels", "holds"),
    [
        (["3"], False, {}, True),
        (["3"], True, {}, False),
        (["2", "3", "4", "10"], False, {}, False),
        (["2", "3", "4", "10"], False, {OWNER: "a run"}, True),
    ],
    ids=["one card", "privileged", "a runner with every card", "a cell with every card"],
)
def test_which_containers_hold_a_card(ascend, numbers, privileged, labels, holds):
    nodes = [{"PathOnHost": f"/dev/davinci{number}"} for number in numbers]
    container = {
        "Name": "/it",
        "Config": {"Labels": labels},
        "HostConfig": {"Devices": nodes, "Privileged": privileged},
    }
    assert card_holders([container], NPU, NPU.present(CELL, ascend())) == dict.fromkeys(numbers * holds, "it")


@pytest.fixture
def nvidia(tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho '0, GPU-aaaa'; echo '1, GPU-bbbb'; echo '2, GPU-cccc'\n")
    smi.chmod(0o755)
    return lambda **environ: Host(root=tmp_path, environ={"PATH": str(tmp_path)} | environ)


@pytest.mark.parametrize(
    ("environ", "cards"),
    [
        ({}, "0 1 2"),
        ({"CUDA_VISIBLE_DEVICES": "2,GPU-aa"}, "2 0"),
        ({"CUDA_VISIBLE_DEVICES": "1,7,0"}, "1"),
        ({"NVIDIA_VISIBLE_DEVICES": "1,2", "CUDA_VISIBLE_DEVICES": "1"}, "2"),
        ({"NVIDIA_VISIBLE_DEVICES": "5,6,7", "KUBERNETES_SERVICE_HOST": "cluster"}, "0 1 2"),
    ],
)
def test_nvidia_cards_are_those_that_the_user_allows(nvidia, environ, cards):
    assert names(CUDA.cards(CELL, nvidia(**environ))) == cards


@pytest.mark.parametrize("value", ["", "-1"])
def test_hidden_gpus_are_absent(nvidia, value):
    with pytest.raises(UnavailableError, match="CUDA_VISIBLE_DEVICES"):
        CUDA.cards(CELL, nvidia(CUDA_VISIBLE_DEVICES=value))


def gpu_host(folder, driver, capabilities):
    rows = list(enumerate(capabilities.split()))
    answers = {
        "driver_version": [driver],
        "index,uuid": [f"{index}, GPU-{index}" for index, _ in rows],
        "uuid,compute_cap": [f"GPU-{index}, {capability}" for index, capability in rows],
    }
    branches = [f"--query-gpu={query}) echo '{chr(10).join(lines)}';;" for query, lines in answers.items()]
    (folder / "nvidia-smi").write_text("\n".join(["#!/bin/sh", "case $1 in", *branches, "esac"]))
    (folder / "nvidia-smi").chmod(0o755)
    return Host(root=folder, environ={"PATH": str(folder)})


CU126 = {"packages": ("torch==2.14.1+cu126",)}


@pytest.mark.parametrize(
    ("changes", "driver", "capabilities", "cards"),
    [
        ({}, "580.65.06", "7.0 7.5 12.0", "1 2"),
        ({}, "[N/A]", "[N/A]", "0"),
        (CU126, "535.104.05", "7.0 9.0 10.0", "0 1"),
        ({"base_image": "nvidia/cuda:13.2.1-base-ubuntu24.04"}, "570.86.10", "9.0", "0"),
        ({"image": "mine"}, "470.57.02", "7.0", "0"),
        ({"packages": ("torch==2.16.0",)}, "470.57.02", "7.0", "0"),
    ],
)
def test_a_cell_takes_the_gpus_that_its_build_may_run_on(tmp_path, changes, driver, capabilities, cards):
    cell = dataclasses.replace(built_in("torch_cuda"), **changes)
    host = gpu_host(tmp_path, driver, capabilities)
    assert names(CUDA.suited(CUDA.cards(cell, host), cell, host)) == cards


@pytest.mark.parametrize(
    ("changes", "driver", "capabilities", "message"),
    [
        ({}, "580.65.06", "7.0", "compute capability 7.0; it needs a build for CUDA 12.6"),
        ({}, "575.57.08", "9.0", "needs the NVIDIA driver 580 or later, and this host has 575.57.08"),
        (CU126, "580.65.06", "12.0", "compute capability 12.0; it needs a build for CUDA 13"),
    ],
)
def test_a_build_that_cannot_run_is_refused_before_anything_is_installed(
    tmp_path, monkeypatch, changes, driver, capabilities, message
):
    cell = dataclasses.replace(built_in("torch_cuda"), needs=(), platforms=(), **changes)
    gpu_host(tmp_path, driver, capabilities)
    monkeypatch.setenv("PATH", str(tmp_path))
    settings = Settings(engine="venv")

    with pytest.raises(UnavailableError, match=message):
        admit(cell, settings, Connector(settings, print))

    with_another_build = dataclasses.replace(settings, install=("torch==2.14.0+cu130",))
    assert names(admit(cell, with_another_build, Connector(settings, print))[1]) == "0"


def test_exactly_the_leased_gpu_is_asked_for(nvidia):
    access = CUDA.access(CUDA.cards(CELL, nvidia())[1:2], CELL, nvidia())
    launch = Launch(
        cell=CELL, environment=Environment(location="image", cache="cache"), payload=Payload({}), access=access
    )
    spec = ContainerSpec.of(launch, {}, None)

    assert spec.host_options()["device_requests"] == [{"device_ids": ["GPU-bbbb"], "capabilities": [["gpu"]]}]
    assert '--gpus="device=GPU-bbbb"' in Connection.arguments(spec)
    assert "--device=nvidia.com/gpu=GPU-bbbb" in PodmanConnection.arguments(spec)
    assert "CUDA_VISIBLE_DEVICES" not in spec.env
    assert "compute" in spec.env["NVIDIA_DRIVER_CAPABILITIES"]
    assert access.process_env["CUDA_VISIBLE_DEVICES"] == "GPU-bbbb"


def test_a_container_that_has_all_gpus_holds_none_in_particular():
    def container(request, variable):
        return {"HostConfig": {"DeviceRequests": [request]}, "Config": {"Env": [f"NVIDIA_VISIBLE_DEVICES={variable}"]}}

    assert CUDA.held_by(container({"DeviceIDs": ["1"]}, "GPU-cccc")) == {"1", "GPU-cccc"}
    assert not CUDA.held_by(container({"Count": -1}, "all")) & {"0", "1", "2"}


@pytest.mark.parametrize(
    ("device", "text", "remedy", "busy"),
    [
        ("cuda", 'could not select device driver "" with capabilities: [[gpu]]', "NVIDIA Container Toolkit", False),
        ("cuda", "The NVIDIA driver on your system is too old (found version 11040)", "too old", False),
        ("cuda", "CUDA driver version is insufficient for CUDA runtime version", "too old", False),
        ("cuda", "CUDA-capable device(s) is/are busy or unavailable", "exclusive mode", True),
        ("npu", "dcmi model initialized failed, because the device is used. ret is -8020", "holds the NPU", True),
        ("npu", "dcmi module initialize failed. ret is -8005", "holds the NPU", True),
        ("npu", "halGetDeviceInfo get device type version failed , ret:87[FUNC:Init]", "holds the NPU", True),
        ("npu", "drvErr=87, error code is 207004", "holds the NPU", True),
        ("npu", "[Init][Version]init soc version failed, ret = 507008[FUNC:", "may not open it", True),
        ("cuda", "failed to discover GPU vendor from CDI: no known GPU vendor found", "nvidia-ctk cdi generate", False),
        ("cpu", "bind source path does not exist: /data", "check `mounts`", False),
        ("npu", "ImportError: libhccl.so: cannot open shared object file", "CANN library", False),
        ("npu", "exec /bin/sh: exec format error", "another architecture", False),
    ],
)
def test_the_usual_failures_get_a_remedy(device, text, remedy, busy):
    symptom = diagnose(DEVICES[device], text)
    assert (remedy in symptom.remedy, symptom.busy) == (True, busy)


def test_only_an_error_of_the_device_is_worth_another_card():
    assert is_device_error("the preflight failed: DeviceError: torch 2.13.0 finds no npu device")
    assert is_device_error("the preflight failed: RuntimeError: CUDA error: out of memory")
    assert not is_device_error("the preflight failed: ModuleNotFoundError: No module named 'torch_npu'")
