"""These tests talk only to the engine that .ci/testbed starts, and to servers that they start themselves."""

import contextlib
import os
import subprocess

import docker
import pytest

from support import ROOT
from support.installing import UV, installed
from support.project import Project
from support.servers import Mirror
from support.wheels import wheel


@pytest.fixture
def project(tmp_path):
    """A user's folder on a machine where no container engine answers."""
    folder = tmp_path / "my projéct"
    folder.mkdir()
    nowhere = f"unix://{tmp_path}/no.sock"
    env = {"DOCKER_HOST": nowhere, "CONTAINER_HOST": nowhere, "HOOKMATRIX_LOCK_DIR": tmp_path / "locks"}
    project = Project(folder, env)
    yield project
    project.stop_all()


@pytest.fixture(scope="session")
def testbed():
    """The settings for the test engine."""
    if not (address := os.environ.get("HOOKMATRIX_TEST_ENGINE")):
        pytest.skip('needs a container engine: eval "$(.ci/testbed start)"')
    return {
        "DOCKER_HOST": address,
        "HOOKMATRIX_ENGINE": "docker",
        "HOOKMATRIX_BASE_IMAGE": os.environ["HOOKMATRIX_TEST_BASE"],
        "HOOKMATRIX_BUILD_NETWORK": "host",
    }


@pytest.fixture(scope="session")
def engine(testbed):
    client = docker.DockerClient(base_url=testbed["DOCKER_HOST"], timeout=300)
    yield client
    client.close()


@pytest.fixture(scope="session")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # Through the source archive, as a release is built.
    subprocess.run([*UV, "build", "--out-dir", folder, ROOT], check=True)
    return installed(folder / "env", *folder.glob("*.whl"))


@pytest.fixture
def docked(project, testbed):
    """A user's folder on a machine with Docker."""
    project.env |= testbed
    return project


@pytest.fixture
def tidy_images(engine):
    """Remove the images that the test's light cells made. Yields the list to add their names to."""
    names = []
    yield names
    for name in names:
        with contextlib.suppress(docker.errors.NotFound):
            engine.images.remove(name)


@pytest.fixture
def mirror(tmp_path):
    with Mirror(wheels=[wheel(tmp_path / "index", "mirrored")]).running() as running:
        yield running
