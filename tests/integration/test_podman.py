import json
import os
import subprocess

import pytest

from support.images import built_image, leaks_password
from support.servers import PASSWORD


@pytest.fixture
def podman(project, testbed, engine, tmp_path_factory):
    """A Podman with a store of its own, which holds the base image."""
    home = tmp_path_factory.mktemp("pod")
    # Podman's default limits can exceed those of the machine that it runs on.
    (home / "containers.conf").write_text(
        '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n'
        f'[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\ntmp_dir = "{home}/tmp"\n'
    )
    (home / "storage.conf").write_text(f'[storage]\ndriver = "overlay"\ngraphroot = "{home}/g"\nrunroot = "{home}/r"\n')
    own = {"CONTAINERS_CONF": str(home / "containers.conf"), "CONTAINERS_STORAGE_CONF": str(home / "storage.conf")}
    project.env |= testbed | own | {"HOOKMATRIX_ENGINE": "podman", "CONTAINER_HOST": None}

    def call(*arguments, **options):
        return subprocess.run(
            ["podman", *arguments], env=os.environ | own, check=True, capture_output=True, **options
        ).stdout

    call("load", input=b"".join(engine.images.get(testbed["HOOKMATRIX_BASE_IMAGE"]).save(named=True)))
    yield call
    call("rmi", "--all", "--force")


def test_a_cpu_cell_builds_and_passes_under_podman(project, podman, mirror):
    proxy = {"PIP_EXTRA_INDEX_URL": f"{mirror.url}/simple", "https_proxy": mirror.url, "no_proxy": "*"}

    image = built_image(project.run("run", "paddle_cpu", "--", "-k", "two_hooks_both_run", env=proxy))

    cell = project.cell()
    assert (cell["engine"], cell["status"]) == ("podman", "passed")
    assert "pass" in project.outcomes().values()
    assert podman("ps", "--all", "--quiet") == b""
    assert len(json.loads(podman("images", "--format=json"))) == 2
    assert not leaks_password([podman("history", "--no-trunc", image), podman("inspect", image)])
    assert PASSWORD not in project.run("shell", "paddle_cpu", typed="env\n", env=proxy)

    # Podman's word for a GPU that it does not know shows that the request was one for CDI.
    project.matrix(paddle_cuda={"image": image})
    project.run("run", "paddle_cuda", "--cards", "0", code=3)
    assert project.cell()["reason"].startswith("Podman does not know the GPU")
    assert "Would free" in project.run("clean", "--dry-run")
