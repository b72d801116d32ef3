"""The scripts that give each build its own compile caches, in a real interpreter."""

import json
import os
import subprocess
import venv
from pathlib import Path

import pytest

from hookmatrix.system import resources

REPORT = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


class Interpreter:
    def __init__(self, folder):
        venv.create(folder / "env", symlinks=True)
        self.python = folder / "env/bin/python"
        (self.packages,) = folder.glob("env/lib/python*/site-packages")
        self.root = folder / "caches"

    def start(self, suite="hooks-1", **variables):
        start = [self.python, "-B", resources.DOCKER / "with_caches.py", self.root, suite]
        environ = {"XDG_CACHE_HOME": f"{self.root}/@suite", "SHARED": f"{self.root}/@environment"} | variables
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([*start, self.python, "-c", REPORT], env=environ, **pipes)

    def variables(self, *arguments, **variables):
        return json.loads(self.start(*arguments, **variables).communicate()[0])

    def cache(self, *arguments, **variables):
        return Path(self.variables(*arguments, **variables)["XDG_CACHE_HOME"])

    def write(self, name, text):
        (self.packages / name).parent.mkdir(exist_ok=True)
        (self.packages / name).write_text(text)


@pytest.fixture
def interpreter(tmp_path):
    return Interpreter(tmp_path)


def test_every_change_to_the_installed_code_gives_another_cache(interpreter, tmp_path):
    caches = [interpreter.cache()]

    interpreter.write("acme/lowering.py", "tanh")
    interpreter.write("acme-1.dist-info/RECORD", "acme/lowering.py,sha256=a,4\nacme/table.json,sha256=b,1\n")
    caches.append(interpreter.cache())
    assert interpreter.cache() == caches[-1]

    # Another wheel of the same name and version
    interpreter.write("acme-1.dist-info/RECORD", "acme/lowering.py,sha256=a,4\nacme/table.json,sha256=c,1\n")
    caches.append(interpreter.cache())

    interpreter.write("acme/lowering.py", "sinh")
    caches.append(interpreter.cache())

    (project := tmp_path / "my project").mkdir()
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    interpreter.write("mine-1.dist-info/direct_url.json", json.dumps(origin))
    for text in ("tanh", "sinh"):
        (project / "lowering.py").write_text(text)
        caches.append(interpreter.cache())

    assert len(set(caches)) == len(caches)


def test_the_same_files_written_again_keep_their_cache(interpreter):
    interpreter.write("acme.py", "tanh")
    before = interpreter.cache()
    os.utime(interpreter.packages / "acme.py", (1, 1))
    assert interpreter.cache() == before


def test_a_link_that_leads_nowhere_is_no_obstacle(interpreter):
    (interpreter.packages / "circle").symlink_to("circle")
    assert interpreter.cache(PYTHONPATH=str(interpreter.packages / "circle/inside")).is_dir()


def test_suites_share_only_the_environments_cache(interpreter):
    one, other = interpreter.variables("suite-1"), interpreter.variables("suite-2")
    assert one["XDG_CACHE_HOME"] != other["XDG_CACHE_HOME"]
    assert one["SHARED"] == other["SHARED"]


def test_a_compilers_fixed_folder_is_moved_into_the_cache(interpreter):
    seen = interpreter.variables(TRITON_CACHE_DIR="/fixed", CUDA_CACHE_PATH=f"{interpreter.root}/@suite/cuda")
    assert Path(seen["TRITON_CACHE_DIR"]).parent == Path(seen["XDG_CACHE_HOME"])
    assert seen["CUDA_CACHE_PATH"] == seen["XDG_CACHE_HOME"] + "/cuda"


def test_the_caches_used_last_and_those_in_use_stay(interpreter):
    plain = interpreter.cache("hooks-1")
    with interpreter.start("suite-busy") as busy:
        in_use = Path(json.loads(busy.stdout.readline())["XDG_CACHE_HOME"])
        caches = [interpreter.cache(f"suite-{number}") for number in range(5)]

    assert [cache for cache in (plain, in_use, *caches) if not cache.exists()] == [caches[0]]
