import json
import os
import pty
import re
import shutil

import pytest

from support import servers
from support.images import built_image, derived_base
from support.project import Project
from support.wheels import fault_wheel

CASE = "two_hooks_both_run[forward]"
SELECTION = ("--", "--mode", "eager", "-k", "two_hooks_both_run")
SECOND_HOOK_REPLACES_THE_FIRST = """
    register = torch.nn.Module.register_forward_hook
    def replacing(module, *args, **kwargs):
        module._forward_hooks.clear()
        return register(module, *args, **kwargs)
    torch.nn.Module.register_forward_hook = replacing
"""
SUITE = """
    import os
    def test_good(): pass
    def test_bad(): assert os.environ["PYTHONHASHSEED"] == "0", "seeded with " + os.environ["PYTHONHASHSEED"]
"""


@pytest.fixture
def elsewhere(docked, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    return Project(tmp_path / "elsewhere", dict(docked.env))


def test_a_broken_wheel_goes_red_and_is_reproduced_from_the_zip_without_its_image(docked, elsewhere, engine):
    docked.run("run", "torch_cpu", "--out", "clean", *SELECTION)
    broken = fault_wheel(docked.folder / "dist", "torch", SECOND_HOOK_REPLACES_THE_FIRST)
    output = docked.run("run", "torch_cpu", "--install", broken, *SELECTION, code=1)
    assert f"hookmatrix repro reports --cell torch_cpu --case '{CASE}@eager'" in output
    assert f"Regressions (1)\n  torch_cpu: {CASE}@eager: pass -> fail" in docked.run("diff", "clean", "reports", code=1)

    shutil.make_archive(elsewhere.folder / "artifact", "zip", docked.folder / "reports")
    recorded = docked.cell()
    engine.api.tag(recorded["image"], "localhost/kept-aside")
    engine.images.remove(recorded["image"])
    try:
        assert "give it with --install" in elsewhere.run("repro", "artifact.zip", code=2)
        shutil.copy(broken, elsewhere.folder)
        output = elsewhere.run("repro", "artifact.zip", code=1)
    finally:
        engine.api.tag("localhost/kept-aside", *recorded["image"].split(":"))
        engine.images.remove("localhost/kept-aside")

    again = elsewhere.cell(out="reports-repro")
    engine.images.remove(again["image"])
    assert "rebuilding with the recorded package versions" in output
    assert f"{CASE}@eager: the same failure came back" in output
    assert (again["packages"], [case["id"] for case in again["cases"]]) == (recorded["packages"], [CASE])


def test_repro_keeps_the_seed_and_the_results_and_tells_failures_apart(docked):
    docked.suite(SUITE)
    docked.run("run", "torch_cpu", "--seed", "7", code=1)
    before = (docked.folder / "reports/results.json").read_bytes()

    output = docked.run("repro", "reports", code=1)
    assert "The environment is the recorded one" in output
    assert docked.outcomes(out="reports-repro") == {"test_bad": "fail"}
    assert "would be overwritten" in docked.run("repro", "reports/torch_cpu/results.json", "--out", "reports", code=2)
    assert "name your copy of it with --suite" in docked.run("repro", "reports", env={"HOOKMATRIX_SUITE": None}, code=2)

    docked.suite("def test_bad(): raise KeyError")
    output = docked.run("repro", "reports", code=3)
    assert "not a reproduction" in output
    assert "Still different:\n  suite" in output
    docked.suite("def test_bad(): pass")
    assert "no failure" in docked.run("repro", "reports")
    assert (docked.folder / "reports/results.json").read_bytes() == before


def test_repro_collects_only_the_file_of_a_case_unless_the_suite_has_changed(docked):
    def collected(results):
        docked.run("repro", results, "--case", f"{CASE}@eager", "--out", "again")
        assert docked.outcomes(out="again") == {CASE: "pass"}
        log = (docked.folder / "again/torch_cpu/log.txt").read_text()
        return int(re.search(r"collected (\d+) items", log)[1])

    docked.run("run", "torch_cpu", *SELECTION)

    assert collected("reports") < 1000 < collected(edit(docked, suite={"hash": "another", "builtin": True}))


def test_a_terminal_has_the_pytest_command_and_the_debugger(docked):
    docked.suite(SUITE)
    docked.run("run", "torch_cpu", "--seed", "7", code=1)

    assert re.search(r"1 failed in", docked.run("repro", "reports", "--shell", typed="pytest\n", code=1))

    ours, theirs = pty.openpty()
    debugger = docked.start("repro", "reports", "--", "--pdb", stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    for prompt, answer in ((b"(Pdb)", b"p 6 * 7 * 101\n"), (b"4242", b"continue\n"), (b"1 failed", b"")):
        while prompt not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, answer)
    assert debugger.wait(30) == 1
    os.close(ours)


def edit(project, **fields):
    path = project.folder / "reports/torch_cpu/results.json"
    results = json.loads(path.read_text())
    results["cells"][0] |= fields
    return project.write("edited.json", json.dumps(results))


def test_the_image_comes_by_digest_but_from_another_registry_only_with_consent(docked, engine, tmp_path):
    docked.suite(SUITE)
    docked.run("run", "torch_cpu", "--seed", "7", code=1)
    docked.matrix(torch_cpu={"image": docked.cell()["image"]})
    theirs = derived_base(engine, docked.env["HOOKMATRIX_BASE_IMAGE"], "theirs", "ENV THEIRS=1")
    with servers.registry(tmp_path) as registry:
        engine.api.tag(theirs, f"{registry}/theirs")
        engine.images.push(f"{registry}/theirs")
        (digest,) = (d for d in engine.images.get(theirs).attrs["RepoDigests"] if d.startswith(registry))
        engine.images.remove(engine.images.get(theirs).id, force=True)
        edited = edit(docked, image=f"{registry}/theirs", image_digest=digest, image_id="sha256:0")

        assert f"not pulling {digest}" in docked.run("repro", edited, code=1)
        # That image has no framework, which shows that it was the one to run.
        assert f"pulling {digest}" in docked.run("repro", edited, "--registry", registry, code=3)
        assert docked.cell(out="reports-repro")["image_digest"] == digest
    engine.images.remove(digest)


def test_a_results_file_adds_no_mount_variable_or_package(docked):
    docked.suite("import os\ndef test_it(): assert os.path.exists('/host') or 'ADDED' in os.environ or not os.getuid()")
    docked.run("run", "torch_cpu", code=1)
    wishes = {"mounts": [f"{docked.folder}:/host"], "user": "0", "env": {"ADDED": "1"}}

    output = docked.run("repro", edit(docked, definition=docked.cell()["definition"] | wishes, **wishes), code=1)

    assert "Still different:\n  variables" in output
    wish = [{"kind": "requirement", "spec": "anything"}]
    assert "agree with --trust" in docked.run("repro", edit(docked, installs=wish), code=2)


def test_without_the_device_the_cpu_cell_is_offered_as_another_test(docked):
    docked.suite(SUITE)
    docked.run("run", "torch_cpu", "--seed", "7", code=1)
    edited = edit(docked, id="torch_npu", device="npu", computed_on="npu")

    assert "add --on-cpu" in docked.run("repro", edited, code=3)
    assert "came back (on cpu, which is not the same test)" in docked.run("repro", edited, "--on-cpu", code=1)
    assert built_image(docked.cell(out="reports-repro")["image"]) == docked.cell()["image"]
