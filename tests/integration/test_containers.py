"""What a cell's container is like, and what runs in it."""

import os
import re
import subprocess
import sys

from support import ROOT
from support.images import built_image, derived_base, our_containers
from support.project import NOX
from support.wheels import wheel

CONFINED = """
    import os, pathlib, pwd, shutil, socket

    def status(name):
        return dict(line.split(":", 1) for line in open("/proc/self/status"))[name].strip()

    def test_a_named_user_with_a_home():
        assert os.getuid() != 0 and pwd.getpwuid(os.getuid()).pw_name == "hookmatrix"
        (pathlib.Path.home() / "file").write_text("x")

    def test_no_network():
        assert [name for _, name in socket.if_nameindex() if name.startswith(("lo", "eth", "en"))] == ["lo"]

    def test_no_privileges():
        assert (int(status("CapBnd"), 16), status("NoNewPrivs")) == (0, "1")

    def test_an_init_process():
        assert "init" in open("/proc/1/cmdline").read()

    def test_shared_memory():
        assert shutil.disk_usage("/dev/shm").total == 1 << 30

    def test_the_suite_is_a_copy():
        assert "/suite" not in open("/proc/self/mountinfo").read()
        pathlib.Path("litter").write_text("x")

    def test_the_cache_is_writable():
        (pathlib.Path(os.environ["XDG_CACHE_HOME"]) / "probe").write_text("x")
"""


def test_a_cell_is_confined_and_leaves_nothing(docked, engine):
    docked.suite(CONFINED)

    docked.run("run", "torch_cpu")

    assert list(docked.outcomes().values()) == ["pass"] * 7
    assert not (docked.folder / "suite/litter").exists()
    assert our_containers(engine, docked) == []
    cell = docked.cell()
    assert cell["image_id"] == engine.images.get(cell["image"]).id
    assert cell["framework_version"] == cell["packages"]["torch"]
    assert {"start", "import", "tests"} <= set(cell["timings"])
    assert f'<property name="image" value="{cell["image"]}"/>' in (docked.folder / "reports/junit.xml").read_text()


def test_a_ready_made_image_is_used_as_it_is_and_confined_too(docked, engine):
    ours = built_image(docked.run("build", "torch_cpu"))
    strange = "RUN sed -i /hookmatrix/d /etc/passwd && rm -r /home/hookmatrix /var/cache/hookmatrix"
    image = derived_base(engine, ours, "ready-made", "USER root", strange, 'ENTRYPOINT ["false"]')
    docked.matrix(torch_cpu={"image": image})
    docked.suite(CONFINED)

    assert "building" not in docked.run("run", "torch_cpu")
    assert (docked.cell()["image"], list(docked.outcomes().values())) == (image, ["pass"] * 7)


def test_editing_a_test_or_another_cell_builds_nothing_and_the_environments_cache_stays(docked):
    mark = f"pathlib.Path(os.environ['SHARED'], '{os.urandom(4).hex()}')"
    sharing = {"env": {"SHARED": "{environment_cache}"}}
    docked.matrix(torch_cpu=sharing)
    docked.suite(f"import os, pathlib, socket\ndef test_first(): {mark}.write_text(socket.gethostname())")
    docked.run("run", "torch_cpu")

    docked.suite(f"import os, pathlib, socket\ndef test_second(): assert {mark}.read_text() == socket.gethostname()")
    docked.matrix(torch_cpu=sharing, paddle_cpu={"packages": ["paddlepaddle=={version}"]})
    output = docked.run("run", "torch_cpu")

    assert "reusing" in output
    assert "building" not in output
    assert docked.outcomes() == {"test_second": "pass"}


THIRD_PARTY = {
    "conftest.py": """
        import pytest
        def pytest_addoption(parser): parser.addoption("--device", default="their own")
        @pytest.fixture
        def device(request): return request.config.getoption("--device")
    """,
    "helper.py": "def double(x): return 2 * x",
    "test_plain.py": """
        import pytest, torch
        from helper import double
        @pytest.mark.level0
        @pytest.mark.platform_arm_ascend_training
        def test_with_vendor_marks(device): assert device == "their own"
        @pytest.mark.parametrize("n", [0, 1])
        def test_helper(n): assert double(torch.tensor(n)) == n
        def test_capture(capsys): print("x"); assert capsys.readouterr().out == "x\\n"
        @pytest.mark.skip
        def test_skipped(): pass
    """,
    "nested/test_internal.py": """
        import torch
        from torch.testing._internal.common_utils import TestCase
        class TestHooks(TestCase):
            def test_right(self): self.assertEqual(torch.ones(2), torch.ones(2))
            def test_wrong(self): self.assertEqual(torch.ones(2), torch.zeros(2))
    """,
    "requirements.txt": "expecttest  # for torch.testing._internal\n",
}


def test_a_third_party_suite_gives_what_plain_pytest_gives(docked):
    for name, text in THIRD_PARTY.items():
        docked.write(f"theirs/{name}", text)

    docked.run("run", "torch_cpu", "--suite", "theirs", code=1)
    plain = docked.run("shell", "torch_cpu", "--suite", "theirs", typed="python -m pytest -v\n", code=1)

    words = {"PASSED": "pass", "FAILED": "fail", "SKIPPED": "skipped"}
    theirs = {name: words[word] for name, word in re.findall(r"(?m)^(\S+::\S+) (?:<- \S+ )?([A-Z]+)", plain)}
    assert {case["id"]: case["outcome"] for case in docked.cell()["cases"]} == theirs
    assert sorted(theirs.values()) == ["fail", "fail", "pass", "pass", "pass", "pass", "skipped"]
    assert "building" not in plain


def test_a_suite_that_skips_everything_or_collects_nothing_is_an_error(docked):
    docked.suite("import pytest\npytest.importorskip('absent')\ndef test_it(): pass")
    assert "every case was skipped" in docked.run("run", "torch_cpu", code=3)
    docked.suite("def test_it(): pass")
    assert "no case was collected" in docked.run("run", "torch_cpu", "--", "-k", "typo", code=3)


def test_an_own_build_replaces_the_same_version_for_one_run_only(docked, engine):
    docked.suite("def test_it():\n    import networkx\n    assert networkx.OWN_BUILD")
    docked.run("run", "torch_cpu", code=1)
    before = docked.cell()
    files = {"networkx/__init__.py": "OWN_BUILD = True"}
    wheel(docked.folder / "dist", "networkx", before["packages"]["networkx"], files, requires=["torch"])

    docked.run("-s", "torch_cpu", program=NOX, env={"HOOKMATRIX_INSTALL": "dist/*.whl"})

    after = docked.cell()
    assert (after["image_id"], after["packages"]) == (before["image_id"], before["packages"])
    assert len(after["installs"][0]["hash"]) == 64
    assert not [tag for image in engine.images.list() for tag in image.tags if ":own-" in tag]


def test_an_own_build_that_python_would_not_import_fails_the_preflight(docked):
    docked.suite("def test_it(): pass")
    hidden = wheel(docked.folder, "json")
    docked.run("run", "torch_cpu", "--install", hidden, code=3)
    assert "but `import json` finds" in docked.cell()["reason"]


def test_moving_torch_keeps_its_cpu_build(docked):
    docked.suite("def test_it(): pass")
    for version in ("99.0", "98.0", "98.0+cpu"):
        wheel(docked.folder / "wheels", "torch", version)
    docked.matrix(torch_cpu={"image": built_image(docked.run("build", "torch_cpu")), "indexes": {"torch": None}})
    offline = {"PIP_FIND_LINKS": "wheels", "PIP_NO_INDEX": "1"}

    # These wheels are empty, so a successful install ends in the preflight.
    docked.run("run", "torch_cpu", "--install", "torch==98.0", env=offline, code=3)
    assert docked.cell()["packages"]["torch"] == "98.0+cpu"
    docked.run("run", "torch_cpu", "--install", "torch", env=offline, code=3)
    assert docked.cell()["packages"]["torch"] == "98.0+cpu"

    (docked.folder / "wheels/torch-98.0+cpu-py3-none-any.whl").unlink()
    docked.run("run", "torch_cpu", "--install", "torch", env=offline, code=3)
    assert "would replace the +cpu build of torch" in docked.cell()["reason"]


def test_the_host_engine_runs_a_cell_inside_a_container_that_has_no_engine(docked, engine, tmp_path):
    image = built_image(docked.run("build", "torch_cpu"))
    subprocess.run([sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT], check=True)
    (built,) = (tmp_path / "dist").glob("*.whl")
    install = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--python-version=3.11",
        "--target",
        tmp_path / "tool",
        built,
    ]
    subprocess.run(install, check=True)

    # One of these cases takes its process down.
    run = "python -m hookmatrix run torch_cpu --engine host -- --mode eager -k tensor_hook_on_a_view"
    script = f"{run} >&2 && cat reports/results.json"
    mounts = {str(tmp_path / "tool"): {"bind": "/tool", "mode": "ro"}}
    options = {"volumes": mounts, "environment": {"PYTHONPATH": "/tool"}, "network_mode": "none", "remove": True}
    results = engine.containers.run(image, ["sh", "-c", script], **options).decode()

    assert '"engine":"host"' in results
    assert '"status":"passed"' in results
    assert '"kind":"crashes"' in results


def test_an_engine_behind_ssh_runs_a_cell(docked, testbed):
    """The stand-in for ssh goes straight to the test engine."""
    ssh = docked.write("../bin/ssh", f"#!/bin/sh\nexec docker --host {testbed['DOCKER_HOST']} system dial-stdio\n")
    ssh.chmod(0o755)
    docked.env |= {"DOCKER_HOST": "ssh://stand-in.invalid", "PATH": f"{ssh.parent}:{os.environ['PATH']}"}
    docked.suite("def test_it(): pass")

    docked.run("run", "paddle_cpu")

    assert (docked.cell()["engine"], docked.outcomes()) == ("docker", {"test_it": "pass"})


def test_a_failed_export_does_not_change_how_mindspore_compiles_the_next_case(docked):
    failing_export = "test_keywords.py::test_hooks_with_and_without_kwargs_mix[mindir]"
    graph = "test_found_in_mindspore.py::test_pre_hook_may_hook_the_input_that_it_returns[graph]"

    docked.run("run", "mindspore_cpu", "--", failing_export, graph)

    assert [(case["mode"], case["outcome"]) for case in docked.cell()["cases"]] == [
        ("mindir", "differs"),
        ("graph", "differs"),
    ]
