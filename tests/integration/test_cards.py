"""Stand-in device nodes and driver files, in real containers. They prove the plumbing, and nothing about a card."""

import itertools
import json
import os
import subprocess
import time

import pytest

from support.images import built_image, derived_base, our_containers
from support.project import NOX, wait_for

GROUP = 4242
SCRIPT = "/usr/local/Ascend/ascend-toolkit/set_env.sh"
# A real preflight cannot pass without a card. A suite's conftest runs before it, and reports from inside the cell.
REPORT = """
    import glob, json, os, time
    nodes = sorted(glob.glob("/dev/davinci*"))
    for node in nodes:
        open(node, "r+").close()
    seen = {"nodes": nodes, "groups": os.getgroups(), "env": dict(os.environ), "from": time.time()}
    seen["driver"] = [line.split()[4:6] for line in open("/proc/self/mountinfo") if "Ascend" in line.split()[4]]
    open(os.environ["ASCEND_PROCESS_LOG_PATH"] + "/plog.log", "w").write("the vendor's log")
    print("holding", nodes[0], flush=True)
    time.sleep(float(os.environ.get("HOLD", 0)))
    print("SEEN", json.dumps(seen | {"to": time.time()}), flush=True)
    os._exit(1)
"""
SILENTLY_BUSY = """
    import os
    from hookmatrix_cell.frameworks.base.adapter import DeviceError
    open(os.environ["ASCEND_PROCESS_LOG_PATH"] + "/plog.log", "w").write("[ERROR] RUNTIME: drvErr=87")
    raise DeviceError("torch finds no npu device")
"""


@pytest.fixture
def ascend(docked, engine, tmp_path):
    """A host with the cards 3 and 5."""
    root = tmp_path / "host, with spaces"
    (root / "dev").mkdir(parents=True)
    for name in ("davinci3", "davinci5", "davinci_manager"):
        os.mknod(root / "dev" / name, 0o20660, os.makedev(1, 3))
        (root / "dev" / name).chmod(0o660)
        os.chown(root / "dev" / name, 0, GROUP)
    (root / "usr/local/Ascend/driver/lib64").mkdir(parents=True)
    (root / "usr/local/Ascend/driver/version.info").write_text("Version=25.2.0\n")
    toolkit = f"RUN mkdir -p $(dirname {SCRIPT}) && echo 'export PYTHONPATH=/opt/cann:$PYTHONPATH' > {SCRIPT}"
    image = derived_base(
        engine, built_image(docked.run("build", "torch_cpu")), "stand-in-torch-npu", "USER root", toolkit
    )
    docked.env["HOOKMATRIX_DEVICE_ROOT"] = root
    docked.write("suite/conftest.py", REPORT)
    docked.suite("def test_it(): pass")
    docked.matrix(torch_npu={"image": image})
    return image


def seen(text):
    return json.loads(next(line for line in text.splitlines() if line.startswith("SEEN ")).removeprefix("SEEN "))


def logged(project, out="reports", cell="torch_npu"):
    return seen((project.folder / out / cell / "log.txt").read_text())


def test_a_container_gets_its_card_the_driver_the_group_and_cann(docked, ascend):
    docked.run("-s", "torch_npu", program=NOX, env={"ASCEND_RT_VISIBLE_DEVICES": "1"}, code=1)

    inside = logged(docked)
    assert inside["nodes"] == ["/dev/davinci5", "/dev/davinci_manager"]
    assert GROUP in inside["groups"]
    assert sorted((path.rpartition("/")[2], options[:2]) for path, options in inside["driver"]) == [
        ("lib64", "ro"),
        ("version.info", "ro"),
    ]
    assert "/opt/cann" in inside["env"]["PYTHONPATH"].split(":")
    assert not [name for name in inside["env"] if "VISIBLE" in name]
    assert (docked.cell()["card"], docked.cell()["driver"]) == ("5", "25.2.0")
    assert (docked.folder / "reports/torch_npu/vendor-logs/plog.log").read_text() == "the vendor's log"
    assert "/opt/cann" in docked.run("shell", "torch_npu", typed="echo $PYTHONPATH\n")
    assert "cards 3 5; driver 25.2.0" in docked.run("doctor")


def test_the_printed_command_gives_the_same_container(docked, engine, ascend):
    docked.matrix(
        torch_npu={
            "image": ascend,
            "env": {"HOLD": "3", "ODD": 'it\'s $a "b"'},
            "limits": {"memory": "2g", "cpus": "1.5"},
        }
    )
    printed = docked.run("run", "torch_npu", "--dry-run")

    def inspected(start):
        process = start()
        (container,) = wait_for(lambda: engine.containers.list(filters={"ancestor": ascend}))
        output = process.communicate()[0]
        config, host = container.attrs["Config"], container.attrs["HostConfig"]
        # The client and the API spell an unset option differently, and only a run labels its container.
        apart = ("AutoRemove", "RestartPolicy", "ConsoleSize", "MemorySwappiness", "LogConfig")
        same = {key: config[key] for key in ("Image", "Entrypoint", "Cmd", "User", "Hostname")} | {
            "Env": sorted(config["Env"])
        }
        return same | {key: value for key, value in host.items() if value and key not in apart}, output

    real, _ = inspected(lambda: docked.start("run", "torch_npu"))
    by_hand, output = inspected(lambda: docked.start(printed, program=("sh", "-c")))

    assert by_hand == real
    assert "Privileged" not in real
    assert seen(output)["env"] == logged(docked)["env"]


def test_six_cells_on_two_cards_never_share_one_even_after_a_holder_is_killed(docked, engine, ascend):
    docked.matrix(torch_npu={"image": ascend, "env": {"HOLD": "600"}})
    victim = docked.start("run", "torch_npu", "--out", "victim")
    (orphan,) = wait_for(lambda: our_containers(engine, docked, status="running"))
    docked.matrix(torch_npu={"image": ascend, "env": {"HOLD": "2"}, "python": ["3.11", "3.12", "3.13"]})
    runs = [docked.start("run", "torch_npu*", "-j3", "--out", out) for out in ("one", "two")]
    wait_for(lambda: len(our_containers(engine, docked)) == 2)
    victim.kill()

    holders = []
    while any(run.poll() is None for run in runs):
        running = engine.containers.list(filters={"ancestor": ascend}, ignore_removed=True)
        holders.append(
            [c.attrs["HostConfig"]["Devices"][0]["PathInContainer"] for c in running if c.status == "running"]
        )
        time.sleep(0.1)

    assert all(len(set(cards)) == len(cards) for cards in holders)
    assert all("waiting for a card" in run.stdout.read() for run in runs)
    stays = [logged(docked, out, cell["id"]) for out in ("one", "two") for cell in docked.results(out)["cells"]]
    assert (len(stays), {stay["nodes"][0] for stay in stays}) == (6, {"/dev/davinci3", "/dev/davinci5"})
    for one, other in itertools.combinations(stays, 2):
        assert one["nodes"] != other["nodes"] or one["to"] < other["from"] or other["to"] < one["from"]
    assert orphan not in our_containers(engine, docked)


def test_a_cell_leases_two_cards_at_once_and_says_when_there_is_only_one(docked, ascend):
    docked.matrix(torch_npu={"image": ascend, "card_count": 2})

    docked.run("run", "torch_npu", code=3)
    assert logged(docked)["nodes"][:2] == ["/dev/davinci3", "/dev/davinci5"]
    assert (logged(docked)["env"]["HOOKMATRIX_CARD_COUNT"], docked.cell()["card"]) == ("2", "3 5")

    assert "ran on 1 of the 2 cards" in docked.run("run", "torch_npu", "--cards", "5", code=3)
    assert logged(docked)["env"]["HOOKMATRIX_CARD_COUNT"] == "1"


def test_a_card_in_another_container_is_passed_over(docked, engine, ascend):
    node = f"{docked.env['HOOKMATRIX_DEVICE_ROOT']}/dev/davinci3:/dev/davinci3"
    other = engine.containers.run(
        docked.env["HOOKMATRIX_BASE_IMAGE"], "sleep 600", devices=[node], network_mode="none", detach=True
    )
    try:
        docked.run("run", "torch_npu", code=3)
        assert docked.cell()["card"] == "5"
        docked.run("run", "torch_npu", "--cell-timeout", "1", env={"ASCEND_VISIBLE_DEVICES": "3"}, code=3)
        assert f"held every card for 1 s ({other.name} has card 3)" in docked.cell()["reason"]
        docked.run("run", "torch_npu", "--cards", "3", code=3)
        assert docked.cell()["card"] == "3"
    finally:
        other.remove(force=True)


def test_a_card_that_reports_itself_busy_is_passed_over(docked, ascend):
    docked.write("suite/conftest.py", "raise OSError('the device is used. ret is -8020')")
    assert "passing over card 3" in docked.run("run", "torch_npu", code=3)
    assert docked.cell()["card"] == "5"
    assert docked.cell()["reason"].startswith("another container holds the NPU")


def test_a_card_that_is_busy_only_in_the_vendors_log_is_recognised(docked, ascend):
    docked.write("suite/conftest.py", SILENTLY_BUSY)
    assert "passing over card 3, which is busy" in docked.run("run", "torch_npu", code=3)
    assert docked.cell()["card"] == "5"
    assert docked.cell()["reason"].startswith("another container holds the NPU")


def test_a_gpu_request_without_a_gpu_runtime_gets_its_remedy(docked):
    docked.matrix(torch_cuda={"image": built_image(docked.run("build", "torch_cpu"))})
    docked.run("run", "torch_cuda", "--cards", "0", code=3)
    assert docked.cell()["reason"].startswith("Docker has no GPU runtime")


def test_a_cell_that_would_compute_on_the_cpu_instead_is_an_error(docked, ascend):
    (docked.folder / "suite/conftest.py").unlink()
    docked.run("run", "torch_npu", code=3)
    assert (docked.cell()["status"], docked.cell()["cases"]) == ("error", [])
    assert "the preflight failed" in docked.cell()["reason"]


def test_a_dry_run_needs_no_engine_and_no_card(project):
    secret = {"PIP_INDEX_URL": "https://me:hunter2@mirror.example/simple"}
    printed = project.run("run", "--dry-run", "--chip", "a3", "--platform", "aarch64", "*_npu", env=secret)

    subprocess.run(["sh", "-n"], input=printed, text=True, check=True)
    assert printed.count("docker build") == printed.count("--device=/dev/davinci1:/dev/davinci1:rwm") == 4
    assert "cann:9.2.0-a3-" in printed
    assert "-base-aarch64-" in printed
    assert printed.count("# It has no image for the chip a3") == 1
    assert "hunter2" not in printed
    assert "privileged" not in printed
    assert not (project.folder / "reports").exists()
