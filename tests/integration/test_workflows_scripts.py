"""The scripts that the workflows' steps call."""

import base64
import http.server
import json
import shutil
import sys
import threading

import pytest

from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import select
from hookmatrix.results.request import asked_terms
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.settings import Settings
from support import ROOT
from support.wheels import wheel

SCRIPTS = ROOT / ".github/scripts"


@pytest.fixture
def run_cell(project):
    """run_cell.py, beside a nox that prints what it was given."""
    script = shutil.copytree(SCRIPTS, project.folder / "tool/.github/scripts") / "run_cell.py"
    project.write("tool/scripts/nox", "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))")
    project.env |= dict.fromkeys(("INSTALL", "WHEELS", "PYTEST_ARGS"), "")
    project.env |= {"CELL": "torch_npu", "PACKAGES": "torch torch-npu", "NEWEST": "false"}
    project.env |= {"LIBRARIES": "peft captum", "NEWEST_LIBRARIES": "false"}

    def run(code=0, **env):
        output = project.run(program=(sys.executable, script), env=env, code=code)
        if code:
            return output
        arguments, environ = json.loads(output)
        return arguments, Settings.read(environ=environ).install

    return run


def test_by_default_the_cell_runs_as_it_is_pinned(run_cell):
    assert run_cell(HOOKMATRIX_INSTALL="left-by-the-runner") == (["-s", "torch_npu", "--"], ())


def test_inputs_are_split_into_words_and_never_expanded(run_cell):
    arguments, installs = run_cell(PYTEST_ARGS="-k 'a or b' $HOME `id` *", INSTALL="numpy<2\n'my dist/*.whl'")

    assert arguments == ["-s", "torch_npu", "--", "-k", "a or b", "$HOME", "`id`", "*"]
    assert installs == ("numpy<2", "my dist/*.whl")


def test_every_wheel_of_the_artifact_is_installed_beside_the_input(run_cell, project):
    for name in ("a-1+cpu.whl", "deep er/b-1.whl", "a-1.tar.gz"):
        project.write(f"wheels/{name}", "")

    installs = run_cell(WHEELS="wheels", INSTALL="scipy")[1]

    assert installs == ("scipy", "wheels/a-1+cpu.whl", "wheels/deep er/b-1.whl")


def test_newest_moves_the_framework_and_its_plug_in(run_cell):
    assert run_cell(NEWEST="true")[1] == ("torch", "torch-npu")


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"WHEELS": "tool"}, "holds no .whl file"),
        ({"NEWEST": "true", "PACKAGES": ""}, "newest moves none"),
        ({"PYTEST_ARGS": "-k 'open"}, "The input pytest-args is not shell words"),
    ],
)
def test_the_pinned_release_never_runs_in_place_of_what_was_asked_for(run_cell, env, message):
    assert message in run_cell(code=2, **env)


@pytest.mark.parametrize("newest", ["false", "true"])
def test_the_plan_asks_for_just_what_each_job_will_ask(run_cell, project, monkeypatch, newest):
    project.write("tool/scripts/hookmatrix", "import runpy; runpy.run_module('hookmatrix', run_name='__main__')")
    project.matrix(torch_npu={"env": {"MACHINE": "{arch}"}, "base_image": "images.example/cann:{arch}"})
    project.suite("def test_it(): pass")
    wheel(project.folder / "wheels", "mine")
    project.env |= {
        "INSTALL": "numpy<3",
        "WHEELS": "wheels",
        "NEWEST": newest,
        "PYTEST_ARGS": "-k 'a or b' suite/test_it.py",
    }
    script = project.folder / "tool/.github/scripts/plan.py"

    plan = project.run(program=(sys.executable, script), env={"CELLS": "paddle_cpu,\ntorch_npu", "DEVICES": "cpu,npu"})

    monkeypatch.chdir(project.folder)
    jobs = json.loads(plan)["include"]
    assert {job["id"] for job in jobs} == {"paddle_cpu", "torch_npu"}
    for job in jobs:
        arguments, installs = run_cell(CELL=job["id"], PACKAGES=job["packages"])
        settings = Settings(suite=project.folder / "suite", install=installs)
        (choice,) = select(load_cells(settings), [job["id"]])
        asked = asked_terms(prepare(choice, RunOptions(settings=settings, pytest_args=tuple(arguments[3:]))).pending)
        assert job["terms"].items() <= asked.items()
        assert (job["packages"] in job["terms"]["installs"]) == (newest == "true")
        assert job["terms"]["pytest_arguments"] == "-k 'a or b' test_it.py"


@pytest.mark.parametrize("newest", ["false", "true"])
def test_the_plan_and_the_job_agree_on_the_libraries_releases(run_cell, project, newest):
    project.write("tool/scripts/hookmatrix", "import runpy; runpy.run_module('hookmatrix', run_name='__main__')")
    project.env |= {"HOOKMATRIX_LIBRARIES": "true", "NEWEST_LIBRARIES": newest, "CELLS": "torch_cpu", "DEVICES": "cpu"}

    plan = project.run(program=(sys.executable, project.folder / "tool/.github/scripts/plan.py"))

    (job,) = json.loads(plan)["include"]
    installs = run_cell(LIBRARIES=job["libraries"])[1]
    assert ("transformers" in installs) == (newest == "true")
    assert job["terms"]["installs"] == (" ".join(installs) or "none")
    assert job["terms"]["libraries"] != "none"


@pytest.fixture
def login(project):
    project.write("home/.docker/config.json", '{"auths": {"other.example": {"auth": "dTpw"}}}')
    project.write("temp/env", "")
    project.env |= {"HOME": project.folder / "home", "DOCKER_CONFIG": None, "RUNNER_TEMP": project.folder / "temp"}
    project.env |= {"GITHUB_ENV": project.folder / "temp/env", "HOOKMATRIX_ENGINE": "docker"}
    project.env |= {"REGISTRY_USER": "ci", "REGISTRY_PASSWORD": "", "GHCR_TOKEN": "job-token"}
    return lambda code=0, **env: project.run(program=[SCRIPTS / "registry-login"], env=env, code=code)


@pytest.fixture
def private_registry():
    """As much of a registry as a login touches."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'ci:s3cret').decode()}"
            self.send_response(200 if known else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
            self.send_header("Docker-Distribution-Api-Version", "registry/2.0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_login_serves_the_job_and_leaves_the_runners_own_alone(docked, login, private_registry):
    usual = docked.folder / "home/.docker/config.json"
    before = usual.read_text()

    output = login(HOOKMATRIX_REGISTRY=f"{private_registry}/acme", REGISTRY_PASSWORD="s3cret")

    exported = dict(line.split("=", 1) for line in (docked.folder / "temp/env").read_text().splitlines())
    own = docked.folder / "temp/hookmatrix-login"
    assert exported == {"DOCKER_CONFIG": str(own), "REGISTRY_AUTH_FILE": str(own / "config.json")}
    assert set(json.loads((own / "config.json").read_text())["auths"]) == {"other.example", private_registry}
    assert usual.read_text() == before
    assert "s3cret" not in output


def test_a_wrong_password_fails_the_job(docked, login, private_registry):
    output = login(code=3, HOOKMATRIX_REGISTRY=private_registry, REGISTRY_PASSWORD="wrong")

    assert f"Could not log in to {private_registry}" in output


@pytest.mark.parametrize(
    ("env", "sent"),
    [
        ({"HOOKMATRIX_REGISTRY": "GHCR.io/acme"}, "ghcr.io job-token"),
        ({"HOOKMATRIX_REGISTRY": "acme", "REGISTRY_PASSWORD": "own"}, "docker.io own"),
        ({"HOOKMATRIX_REGISTRY": "registry.example/ghcr.io"}, None),
        ({"HOOKMATRIX_REGISTRY": "ghcr.io/acme", "HOOKMATRIX_ENGINE": "host"}, None),
        ({"HOOKMATRIX_REGISTRY": "", "REGISTRY_PASSWORD": "own"}, None),
    ],
)
def test_the_jobs_token_goes_to_githubs_registry_only(project, login, env, sent):
    docker = project.write("bin/docker", '#!/bin/sh\nread -r password; echo "sent $5 $password"')
    docker.chmod(0o755)
    for name in ("bash", "cp", "mkdir"):
        docker.with_name(name).symlink_to(shutil.which(name))

    assert login(PATH=docker.parent, **env).startswith(f"sent {sent}\n" if sent else "No login")


COMMIT = "0123456789" * 4
WANTED = f"install=torch@git+https://github.com/pytorch/pytorch@{COMMIT}\n"


def forwarded(repository="pytorch/pytorch", **event):
    return {"payload": {"repository": {"full_name": repository}, **event}}


@pytest.fixture
def relay(project):
    def read(sent, code=0):
        event = project.write("event.json", json.dumps({"client_payload": sent}))
        return project.run(program=(sys.executable, SCRIPTS / "relay.py"), env={"GITHUB_EVENT_PATH": event}, code=code)

    return read


@pytest.mark.parametrize(
    ("sent", "output"),
    [
        ({"pr_number": 1, "head_sha": COMMIT}, WANTED),
        (forwarded(action="opened", pull_request={"title": "x\ninstall=other", "head": {"sha": COMMIT}}), WANTED),
        (forwarded(ref="refs/heads/main", after=COMMIT), WANTED),
        (forwarded(action="closed", pull_request={"head": {"sha": COMMIT}}), ""),
        (forwarded(ref="refs/tags/ciflow/trunk/1", after=COMMIT), ""),
    ],
)
def test_an_event_of_the_relay_gives_the_commit_to_install(relay, sent, output):
    assert relay(sent) == output


@pytest.mark.parametrize(
    "sent",
    [
        None,
        {"payload": "other"},
        {"head_sha": f"{COMMIT}\ninstall=other"},
        {"head_sha": f"{COMMIT} other"},
        {"head_sha": [COMMIT]},
        forwarded(pull_request={"head": {"sha": "refs/heads/other"}}),
        forwarded("other/pytorch", ref="refs/heads/main", after=COMMIT),
    ],
)
def test_any_other_payload_is_refused_and_never_printed(relay, sent):
    (line,) = relay(sent, code=2).splitlines()

    assert line.startswith("::error title=hookmatrix::The event")
    assert COMMIT not in line
