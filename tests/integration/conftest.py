"""These tests talk only to the engines that .ci/testbed starts, and to servers that they start themselves."""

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

BUILDERS = {
    "classic": ({"DOCKER_BUILDKIT": "0"}, "Step 1/"),
    # Debian's client has BuildKit built in. Newer ones need the buildx plug-in for it.
    "buildkit": ({"DOCKER_BUILDKIT": "1", "PATH": f"/usr/bin:{os.environ['PATH']}"}, "#1 "),
}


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


@pytest.fixture(scope="module")
def testbed(request):
    """The settings for this file's test engine."""
    on_second = request.node.get_closest_marker("second_engine")
    if not (address := os.environ.get("HOOKMATRIX_TEST_SECOND_ENGINE" if on_second else "HOOKMATRIX_TEST_ENGINE")):
        pytest.skip('needs a container engine: eval "$(.ci/testbed start)"')
    return {
        "DOCKER_HOST": address,
        "HOOKMATRIX_ENGINE": "docker",
        "HOOKMATRIX_BASE_IMAGE": os.environ["HOOKMATRIX_TEST_BASE"],
        "HOOKMATRIX_BUILD_NETWORK": "host",
    }


@pytest.fixture(scope="module")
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


@pytest.fixture(params=BUILDERS)
def builder_mark(request, docked):
    """Selects each builder in turn, and gives what its output starts with."""
    variables, mark = BUILDERS[request.param]
    docked.env |= variables
    return mark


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
