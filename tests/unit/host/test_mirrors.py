import contextlib
import functools
import http.server
import os
import subprocess
import sys

import pytest
import uv

from hookmatrix.engines.containers.planner import CARRIER, as_words
from hookmatrix.mirrors.discovery import discover
from hookmatrix.mirrors.sources import Sources, without_installer_settings
from hookmatrix.mirrors.wheels import Target, local_packages, with_vendor_indexes
from hookmatrix.payload.installs import Overlay
from hookmatrix.system import redaction, resources
from hookmatrix.system.platforms import Platform
from support.servers import _serving
from support.wheels import wheel

LINUX = Target(Platform("linux", "amd64"), "3.11")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}


def test_pips_file_and_variables_reach_uv(home, tmp_path):
    (tmp_path / "ca.pem").touch()
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = https://a.example/simple\ntrusted-host =\n  a.example\n  b.example\n"
        f"proxy = http://proxy.example:3128\nconstraint = c.txt\ncert = {tmp_path}/ca.pem\n"
        "[install]\nextra-index-url = https://overridden.example\n"
    )
    given = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_EXTRA_INDEX_URL": "https://b.example/simple"}
    sources = discover(home | given | {"PIP_FIND_LINKS": f"{tmp_path} /no/such"})

    assert {
        "UV_DEFAULT_INDEX": "https://a.example/simple",
        "UV_INDEX": "https://b.example/simple",
        "UV_FIND_LINKS": tmp_path.as_uri(),
        "UV_INSECURE_HOST": "a.example b.example",
        "SSL_CERT_FILE": f"{tmp_path}/ca.pem",
        "https_proxy": "http://proxy.example:3128",
    }.items() <= sources.uv_variables().items()
    assert sources.notes == (
        "pip's constraint setting is not applied",
        "/no/such is not applied: there is no such folder",
    )


def test_pips_files_count_by_precedence_and_not_by_name(home, tmp_path):
    (tmp_path / "pip").mkdir()
    (tmp_path / "pip/pip.conf").write_text("[global]\nindex-url = https://system.example")
    (tmp_path / "a.conf").write_text("[global]\nindex-url = https://named.example")
    assert discover(home | {"PIP_CONFIG_FILE": str(tmp_path / "a.conf")}).index == "https://named.example"


def test_uvs_file_and_logins_reach_pip(home, tmp_path):
    (tmp_path / "my wheels").mkdir()
    (tmp_path / "uv.toml").write_text(
        'find-links = ["my wheels"]\nexclude-newer = "2026-01-01"\n'
        '[[index]]\nname = "in-house"\nurl = "https://main.example/simple"\ndefault = true\n'
        '[[index]]\nurl = "https://extra.example/simple"\n'
        '[[index]]\nname = "pinned"\nurl = "https://pinned.example"\nexplicit = true\n'
    )
    (tmp_path / ".netrc").write_text("machine extra.example login you password from-netrc")
    sources = discover(home | {"UV_INDEX_IN_HOUSE_USERNAME": "me", "UV_INDEX_IN_HOUSE_PASSWORD": "p@ss/word"})

    variables = sources.pip_variables()
    assert variables["PIP_INDEX_URL"] == "https://me:p%40ss%2Fword@main.example/simple"
    assert variables["PIP_EXTRA_INDEX_URL"] == "https://you:from-netrc@extra.example/simple"
    assert variables["PIP_FIND_LINKS"] == (tmp_path / "my wheels").as_uri()
    assert sources.notes == ("uv's exclude-newer setting is not applied", "uv's explicit index pinned is not applied")
    assert redaction.redact("sent p@ss/word and from-netrc") == "sent **** and ****"


@pytest.mark.parametrize("login", ["me:pw", "token", "me@corp:pw"])
def test_any_login_in_an_address_is_masked(login):
    assert redaction.redact(f"from https://{login}@host/a@b to me@host") == "from https://****@host/a@b to me@host"


def test_a_proxy_without_a_scheme_is_masked_too(home):
    proxies = discover(home | {"https_proxy": "me:pw@proxy.example:3128", "no_proxy": "a.example"}).proxies
    assert list(map(redaction.redact, proxies.values())) == ["http://****@proxy.example:3128", "a.example"]


def build_step(folder, **variables):
    command = ["bash", resources.DOCKER / "enter", "--build", "env"]
    environ = {"PATH": os.environ["PATH"]} | variables
    return subprocess.run(command, env=environ, cwd=folder, capture_output=True, text=True)


def test_settings_reach_a_build_as_they_are_and_replace_the_bases(tmp_path):
    settings = {"PIP_INDEX_URL": "https://me:$(date);'`id`\\*@a.example/?b=c", "no_proxy": "* a.example"}

    done = build_step(tmp_path, no_proxy="the base's", **{CARRIER: as_words(settings)})

    arrived = dict(line.split("=", 1) for line in done.stdout.splitlines())
    assert settings.items() <= arrived.items()
    assert CARRIER not in arrived


@pytest.mark.parametrize("value", ["", "http://proxy.example", "touch ran"])
def test_a_build_fails_if_the_settings_do_not_arrive(tmp_path, value):
    done = build_step(tmp_path, **{CARRIER: value})

    assert (done.returncode, done.stdout) == (1, "")
    assert "did not reach the build" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_tests_do_not_inherit_indexes_or_proxies():
    environ = dict.fromkeys(["PIP_INDEX_URL", "UV_INDEX_A_PASSWORD", "HTTPS_PROXY", "UV_CACHE_DIR", "PATH"], "x")
    assert list(without_installer_settings(environ)) == ["UV_CACHE_DIR", "PATH"]


@pytest.mark.parametrize(
    ("file", "serves"),
    [
        ("torch-2.13.0+cpu-cp311-cp311-manylinux_2_28_x86_64.whl", True),
        ("torch-2.13.0+cpu-cp39-abi3-linux_x86_64.whl", True),
        ("torch-2.13.0+cpu-cp312-cp312-manylinux_2_28_x86_64.whl", False),
        ("torch-2.13.0+cpu-cp311-cp311-manylinux_2_28_aarch64.whl", False),
        ("torch-2.13.0+cpu-cp311-cp311-musllinux_1_2_x86_64.whl", False),
        ("torch-2.13.0-cp311-cp311-manylinux_2_28_x86_64.whl", False),
        ("torch-2.12.0+cpu-cp311-cp311-manylinux_2_28_x86_64.whl", False),
        ("notes.txt", False),
    ],
)
def test_only_a_matching_local_wheel_replaces_the_vendors_index(tmp_path, file, serves):
    (tmp_path / file).touch()
    sources = Sources(find_links=(str(tmp_path),))
    wanted = ['torch==2.13.0+cpu; sys_platform == "linux"', 'torch==1.0; sys_platform != "linux"']

    at_hand = local_packages(sources, wanted, LINUX)

    used = with_vendor_indexes(sources, {"torch": "https://vendor.example"}, at_hand.values())
    assert used.vendor_indexes == ({} if serves else {"torch": "https://vendor.example"})


def index_of(folder, *releases, requires=()):
    """An index in a folder. Each release is NAME-VERSION, and that of `lib` has these requirements."""
    for release in releases:
        name, version = release.split("-")
        file = wheel(folder / name, name, version, requires=requires if name == "lib" else ())
        (folder / name / "index.html").write_text(f'<a href="{file.name}">{file.name}</a>')
    return folder.as_uri()


@contextlib.contextmanager
def serving_folder(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with _serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}"


def resolved(sources, *requirements):
    command = [uv.find_uv_bin(), "pip", "compile", "-", "--no-cache", "--no-header", "--no-annotate"]
    environ = sources.uv_variables() | {"UV_PYTHON": sys.executable}
    return subprocess.run(command, input="\n".join(requirements), env=environ, capture_output=True, text=True).stdout


@pytest.fixture
def vendor(tmp_path):
    """A vendor that has the library, a package of its own, and a newer release of one of the user's."""
    folder = tmp_path / "vendor"
    index_of(folder, "lib-1+cpu", "kernels-2", "common-99", requires=["common", "kernels==2"])
    with serving_folder(folder) as address:
        own = index_of(tmp_path / "own", "lib-1", "kernels-1", "common-1")
        yield with_vendor_indexes(Sources(index=own), {"lib": address}, at_hand=[])


def test_uv_takes_from_a_vendor_its_own_package_and_what_the_users_index_lacks(vendor):
    assert resolved(vendor, "lib").split() == ["common==1", "kernels==2", "lib==1+cpu"]


@pytest.mark.parametrize(("wanted", "installed"), [("common", "common-1"), ("kernels==2", "kernels-2")])
def test_pip_turns_to_a_vendor_only_if_the_users_index_does_not_serve(vendor, tmp_path, wanted, installed):
    Overlay(support=[wanted], framework="absent").stage(tmp_path / "staged")
    command = [sys.executable, "overlay.py", "env", "specs.json"]
    environ = vendor.pip_variables() | {"PIP_CONFIG_FILE": os.devnull}

    subprocess.run(command, cwd=tmp_path / "staged", env=environ, check=True)

    assert [path.stem for path in (tmp_path / "staged/env").rglob("*.dist-info")] == [installed]


@pytest.mark.parametrize("from_pip", [False, True])
def test_a_newer_public_release_does_not_displace_a_private_package(tmp_path, from_pip):
    public, private = index_of(tmp_path / "public", "ours-99"), index_of(tmp_path / "private", "ours-1")
    sources = Sources(index=public, extra_indexes=(private,), extra_indexes_from_pip=from_pip)

    assert resolved(sources, "ours").split() == ["ours==1"]
    assert resolved(sources, "ours==99").split() == (["ours==99"] if from_pip else [])


def test_the_default_index_comes_before_a_vendors_and_no_index_rules_out_both():
    indexes = {"torch": "https://vendor.example"}
    variables = with_vendor_indexes(Sources(), indexes, []).uv_variables()
    assert variables["UV_INDEX"].endswith("/simple")
    assert variables["UV_DEFAULT_INDEX"] == "https://vendor.example"
    assert with_vendor_indexes(Sources(no_index=True), indexes, []).addresses == []
