"""Engines that cannot be had here, as a local server that gives their answers."""

import http.server
import json
import os
import urllib.parse

import pytest

from hookmatrix.devices.base import Access
from hookmatrix.engines.base import Environment, Launch
from hookmatrix.engines.containers.connection import Connection, PodmanConnection
from hookmatrix.engines.containers.engine import ContainerEngine
from hookmatrix.engines.containers.spec import ContainerSpec
from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.contents import Payload
from hookmatrix.payload.installs import Overlay
from hookmatrix.run.progress import progress
from hookmatrix.settings import Settings
from hookmatrix.system.cancellation import Cancellation
from hookmatrix.system.task import Task
from support.servers import _serving

CELL = Cell(id="torch_cpu", framework="torch", device="cpu", python="3.11", base_image="base", packages=("torch",))


@pytest.fixture
def answers(monkeypatch):
    """For the end of a request's path, the status and the body. The engine has nothing else."""
    answers = {"/version": (200, {"ApiVersion": "1.53", "Version": "29.2.0", "Os": "linux", "Arch": "amd64"})}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths = (self.path, urllib.parse.urlsplit(self.path).path)
            found = [answer for end, answer in answers.items() if any(path.endswith(end) for path in paths)]
            status, body = found[0] if found else (404, {"message": "no such thing"})
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with _serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        yield answers


@pytest.mark.parametrize(
    ("version", "component", "warns"),
    [
        ("18.09.0", "Engine", True),
        ("20.10.9", "Engine", True),
        ("20.10.10", "Engine", False),
        ("20.10.24+dfsg1", "Engine", False),
        ("4.3.1", "Podman Engine", False),
    ],
)
def test_a_docker_that_refuses_clone3_gets_a_warning(answers, version, component, warns):
    answers["/version"][1].update(Version=version, Components=[{"Name": component}])
    assert ["update Docker to 20.10.10" in warning for warning in Connection().warnings] == [True] * warns


@pytest.mark.parametrize(
    "usage",
    [
        {"Images": [{"Id": "a"}], "Volumes": [{"Name": "b"}]},
        {"ImageUsage": {"Items": [{"Id": "a"}]}, "VolumeUsage": {"Items": [{"Name": "b"}]}},
    ],
    ids=["before API 1.52", "from API 1.52"],
)
def test_disk_usage_is_read_in_either_form(answers, usage):
    answers["/system/df?verbose=1"] = (200, usage)
    assert Connection().disk_usage() == ([{"Id": "a"}], [{"Name": "b"}])


def test_a_bare_403_from_the_registry_means_a_build(answers, tmp_path, monkeypatch):
    answers["/images/create"] = (500, {"message": "unexpected status from HEAD request: 403 Forbidden"})
    settings = Settings(registry="127.0.0.1:1/team", lock_dir=tmp_path, cache_dir=tmp_path)
    engine = ContainerEngine(Connection(), settings)
    (tmp_path / "docker").write_text("#!/bin/sh\necho the builder was called; exit 1\n")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with (
        progress(live=False) as board,
        pytest.raises(CellError, match="the builder was called"),
        engine._images.environment(CELL, Overlay(), Task("cell", board, Cancellation())),
    ):
        pass


@pytest.mark.parametrize(("user", "groups"), [(0, ["1000", "44"]), (1001, ["keep-groups"])])
def test_rootless_podman_keeps_the_users_groups(monkeypatch, user, groups):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    monkeypatch.delenv("CONTAINER_HOST", raising=False)
    environment = Environment(location="image", cache="cache")
    launch = Launch(cell=CELL, environment=environment, payload=Payload({}), access=Access(groups=("1000", "44")))

    arguments = PodmanConnection.arguments(ContainerSpec.of(launch, {}, None))

    assert [word.removeprefix("--group-add=") for word in arguments if "group-add" in word] == groups
