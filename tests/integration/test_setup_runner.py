"""scripts/setup-runner on a stand-in host. Nothing that could change this machine is on its path."""

import shutil
import stat
import sys

import pytest

from support import ROOT

NPU_FILES = (
    *("dev/davinci3", "dev/davinci_manager", "dev/hisi_hdc", "usr/local/sbin/npu-smi"),
    *("usr/local/Ascend/driver/lib64/libascend_hal.so", "usr/local/Ascend/driver/version.info"),
)
PROGRAMS = {
    "id": 'case $* in -un) echo root;; -u) echo "${UID_NOW:-0}";; "-u ci") echo 1001;; "-nG ci") echo ci;; '
    "*) exit 1;; esac",
    "runuser": 'shift 3; exec "$@"',
    "git": "",
    "docker": 'echo "$HOOKMATRIX_DEVICE_ROOT"',
    "podman": 'echo "$HOOKMATRIX_DEVICE_ROOT"',
    "df": "echo Avail; echo 400G",
    "nvidia-smi": "echo 'GPU 0: NVIDIA H100 (UUID: GPU-1)'",
    "nvidia-container-runtime-hook": "",
    "apt-get": 'echo "apt-get $*" >>changes',
    "usermod": 'echo "usermod $*" >>changes',
}


class Host:
    """One that is ready for every device."""

    def __init__(self, project):
        self.project, self.root = project, project.folder
        for name, body in PROGRAMS.items():
            self.program(name, body)
        self.program("python3", f'exec "{sys.executable}" "$@"')
        for name in ("bash", "cat", "grep", "install", "mkdir", "stat", "test", "tr"):
            (self.root / "bin" / name).symlink_to(shutil.which(name))
        for name in NPU_FILES:
            project.write(name, "")
        project.write("etc/cdi/nvidia.yaml", "kind: nvidia.com/gpu")
        (self.root / "run/lock").mkdir(parents=True)
        (self.root / "run/lock").chmod(0o1777)
        project.env = {"PATH": self.root / "bin", "HOOKMATRIX_DEVICE_ROOT": self.root, "SUDO_USER": "ci"}

    def program(self, name, body):
        self.project.write(f"bin/{name}", f"#!/bin/sh\n{body}\n").chmod(0o755)

    def run(self, *arguments, **options):
        return self.project.run(*arguments, program=[ROOT / "scripts/setup-runner"], **options)

    def problem(self, *arguments):
        (line,) = (line for line in self.run(*arguments, code=1).splitlines() if line.startswith("PROBLEM"))
        return line

    def files(self):
        return {path: path.lstat().st_mode for path in self.root.rglob("*")}


@pytest.fixture
def host(project):
    return Host(project)


@pytest.mark.parametrize("engine", ["docker", "podman", "host"])
@pytest.mark.parametrize("device", ["cpu", "cuda", "npu"])
def test_a_ready_host_passes(host, device, engine):
    assert "Ready." in host.run(device, "--engine", engine)


@pytest.mark.parametrize(
    ("lacking", "arguments", "remedy"),
    [
        ("bin/docker", "cpu", "--prepare"),
        ("bin/git", "cpu", "--prepare"),
        ("bin/nvidia-smi", "cuda", "install the NVIDIA driver"),
        ("bin/nvidia-container-runtime-hook", "cuda", "install nvidia-container-toolkit"),
        ("etc/cdi/nvidia.yaml", "cuda --engine podman", "nvidia-ctk cdi generate"),
        ("dev/davinci3", "npu", "/dev/davinciN exists: install the Ascend driver"),
        ("usr/local/sbin/npu-smi", "npu", "npu-smi is in"),
    ],
)
def test_a_check_names_what_is_lacking_and_changes_nothing(host, lacking, arguments, remedy):
    (host.root / lacking).unlink()
    before = host.files()

    assert remedy in host.problem(*arguments.split())
    assert host.files() == before


@pytest.mark.parametrize(
    ("program", "body", "problem"),
    [
        ("docker", "exit 1", "docker answers ci"),
        ("df", "echo Avail; echo 7G", "it has 7 GB"),
        ("nvidia-smi", "echo No devices found.", "nvidia-smi lists a GPU"),
        ("python3", "case $2 in *version_info*) exit 1;; esac", "python3 is 3.10 or later"),
    ],
)
def test_a_program_that_is_there_must_also_work(host, program, body, problem):
    host.program(program, body)

    assert problem in host.problem("cuda")


@pytest.mark.parametrize("engine", ["docker", "host"])
def test_a_device_of_the_users_own_needs_its_nodes(host, engine):
    arguments = ("rocm", "--card-nodes", "/dev/dri/renderD*", "--node", "/dev/kfd", "--engine", engine)
    (host.root / "bin/nvidia-smi").unlink()
    card = host.project.write("dev/dri/renderD128", "")
    assert "/dev/kfd exists: install the rocm driver" in host.problem(*arguments)

    host.project.write("dev/kfd", "")
    assert "Ready." in host.run(*arguments)

    card.unlink()
    assert "/dev/dri/renderD* exists" in host.problem(*arguments)


def test_a_pod_needs_no_engine(host):
    for name in ("docker", "podman", "git"):
        (host.root / "bin" / name).unlink()

    assert "Ready." in host.run("npu", "--engine", "host")


def test_prepare_installs_only_what_is_lacking_and_opens_the_locks(host):
    (host.root / "bin/git").rename(host.root / "git")
    host.program("apt-get", PROGRAMS["apt-get"] + '; [ "$1" = update ] || install git bin/git')
    (locks := host.root / "run/lock/hookmatrix").mkdir(mode=0o755)
    assert "mode 1777" in host.run("npu", code=1)

    assert "Ready." in host.run("npu", "--prepare")

    changes = (host.root / "changes").read_text().splitlines()
    assert changes == ["apt-get update -qq", "apt-get install -y -qq git", "usermod -aG docker ci"]
    assert stat.S_IMODE(locks.stat().st_mode) == 0o1777
    assert (host.root / "etc/tmpfiles.d/hookmatrix.conf").read_text() == 'd "/run/lock/hookmatrix" 1777 root root -\n'


def test_prepare_leaves_the_mode_of_a_folder_that_the_user_named(host):
    (own := host.root / "data").mkdir(mode=0o700)

    assert "mode 1777" in host.run("cpu", "--prepare", env={"HOOKMATRIX_LOCK_DIR": own}, code=1)
    assert stat.S_IMODE(own.stat().st_mode) == 0o700
    assert not (host.root / "etc/tmpfiles.d").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name the host's device"),
        ("gpu", "unknown argument gpu"),
        ("cpu --engine lxc", "unknown engine lxc"),
        ("cpu --user", "--user needs a value"),
        ("cpu --user nobody-here", "there is no account nobody-here"),
        ("cpu --prepare", "run this with sudo"),
    ],
)
def test_bad_usage(host, arguments, message):
    assert message in host.run(*arguments.split(), env={"UID_NOW": 1001}, code=2)
