"""Whatever goes wrong: finished results are kept, nothing is left behind, and the run is not green."""

import itertools
import os
import signal
import socket
import subprocess
import time

import pytest

from support import servers
from support.images import built_image, derived_base, hold_all_but, light_matrix, our_containers
from support.processes import default_signals, marked_processes
from support.project import HOOKMATRIX, NOX, wait_for

HANGS = """
    import time
    def test_quick(): pass
    def test_slow():
        print("now " + "hanging", flush=True)
        time.sleep(600)
"""
CALLS = {
    "run -j": (HOOKMATRIX, "run", "-j2", "torch_cpu", "torch_cpu-2.13.0"),
    "nox -j": (NOX, "-j2", "-s", "torch_cpu", "torch_cpu-2.13.0"),
    "nox": (NOX, "-s", "torch_cpu"),
}


def hanging(engine, project, count=1):
    """Wait until so many of the project's containers are in their slow case."""

    def found():
        containers = our_containers(engine, project, status="running")
        return [each for each in containers if b"now hanging" in engine.api.logs(each)]

    wait_for(lambda: len(found()) == count)
    return found()


def start_hanging(docked, engine, call, **env):
    docked.matrix(torch_cpu={"version": ["2.12.0", "2.13.0"], "image": built_image(docked.run("build", "torch_cpu"))})
    docked.suite(HANGS)
    program, *arguments = CALLS[call]
    mark = os.urandom(8).hex()
    run = docked.start(*arguments, program=program, env={"MARK": mark, **env}, preexec_fn=default_signals)
    hanging(engine, docked, count=1 if call == "nox" else 2)
    return run, mark


def assert_interrupted(project):
    for cell in project.results()["cells"]:
        assert (cell["status"], cell["reason"]) == ("error", "interrupted")
        assert project.outcomes(cell["id"]) == {"test_quick": "pass"}


@pytest.mark.parametrize(
    ("call", "name"), [*itertools.product(CALLS, ["SIGINT", "SIGTERM"]), ("nox -j", "SIGHUP"), ("nox -j", "SIGKILL")]
)
def test_an_interrupted_run_ends_everything_and_reports_finished_cases(docked, engine, call, name):
    run, mark = start_hanging(docked, engine, call)

    run.send_signal(signal.Signals[name])
    wait_for(lambda: not our_containers(engine, docked) and not marked_processes(mark), seconds=5)

    assert run.wait() == (-signal.SIGKILL if name == "SIGKILL" else 130), run.stdout.read()
    assert_interrupted(docked)


@pytest.mark.parametrize("call", ["run -j", "nox -j"])
def test_a_silent_engine_holds_up_neither_the_end_nor_the_finished_cases(docked, engine, tmp_path_factory, call):
    path = tmp_path_factory.mktemp("s") / "s"
    with servers.relay(path, docked.env["DOCKER_HOST"].removeprefix("unix://")) as relay:
        run, mark = start_hanging(docked, engine, call, DOCKER_HOST=f"unix://{path}")
        time.sleep(0.5)
        relay.stall(600)

        run.send_signal(signal.SIGINT)

        assert run.wait(5) == 130
        assert_interrupted(docked)
        assert len(our_containers(engine, docked)) == 2
        relay.stall(0)
        wait_for(lambda: not our_containers(engine, docked) and not marked_processes(mark), seconds=30)


@pytest.mark.parametrize("command", ["run", "build", "shell"])
def test_an_engine_that_never_answers_does_not_hold_up_an_interrupt(project, tmp_path_factory, command):
    path = tmp_path_factory.mktemp("s") / "s"
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        env = {"DOCKER_HOST": f"unix://{path}"}
        run = project.start(command, "torch_cpu", "--engine=docker", env=env, preexec_fn=default_signals)
        with listener.accept()[0]:
            run.send_signal(signal.SIGINT)
            assert run.wait(5) == 130


def test_a_ready_made_image_must_hold_what_the_cells_name_says(docked):
    image = built_image(docked.run("build", "torch_cpu"))
    docked.matrix(torch_cpu={"version": ["2.13.0", "2.12.0"], "python": ["3.11", "3.12"], "image": image})
    docked.suite("def test_it(): pass")

    docked.run("run", "torch_cpu-2.12.0-py3.12", code=3)

    assert "asks for torch 2.12.0, but ran on 2.13.0+cpu" in docked.cell()["reason"]


@pytest.mark.parametrize("call", [(HOOKMATRIX, "run"), (NOX, "-j2")], ids=["run", "nox -j"])
def test_an_interrupted_build_ends_too(docked, engine, call):
    mark = os.urandom(8).hex()
    light_matrix(docked, source="/slow")
    slow = f"RUN echo 'sleep 600' > /slow\nENV MARK={mark}"
    base = derived_base(engine, docked.env["HOOKMATRIX_BASE_IMAGE"], "slow-base", slow)
    run = docked.start(*call[1:], program=call[0], env={"HOOKMATRIX_BASE_IMAGE": base})
    wait_for(lambda: len(marked_processes(mark)) > 1)

    run.terminate()

    def only_the_sweeper_is_left():
        return all("sweeper" in command for command in marked_processes(mark).values())

    wait_for(lambda: run.poll() is not None and only_the_sweeper_is_left(), seconds=5)
    wait_for(lambda: not marked_processes(mark), seconds=60)

    assert run.returncode == 130
    assert docked.cell()["reason"] == "interrupted"
    engine.images.remove(base, force=True)


def test_a_failing_build_is_its_cells_error_and_the_others_go_on(docked, builder_mark):
    docked.matrix(jittor_cpu={"packages": ["jittor=={version}", "pytest<1", "pytest>2"]})
    docked.suite("def test_it(): assert True")

    docked.run("run", "jittor_cpu", "torch_cpu", code=3)

    assert docked.cell("torch_cpu")["status"] == "passed"
    broken = docked.cell("jittor_cpu")
    assert broken["status"] == "error"
    assert "the build failed" in broken["reason"]
    assert "pytest<1" in broken["reason"]
    assert '<error type="error" message="error: the build failed' in (docked.folder / "reports/junit.xml").read_text()


def test_a_killed_runs_container_ends_by_itself_and_only_it_is_cleaned_up(docked, engine):
    docked.suite("def test_green(): pass")
    docked.run("run", "torch_cpu")
    docked.suite(HANGS)
    killed = docked.start("run", "torch_cpu", "--cell-timeout", "15")
    (orphan,) = hanging(engine, docked)
    live = docked.start("run", "torch_cpu", "--out", "live")
    hanging(engine, docked, count=2)
    strangers = engine.containers.create(docked.env["HOOKMATRIX_BASE_IMAGE"], "true", network_mode="none")

    wait_for(lambda: docked.cell()["cases"])
    killed.kill()

    assert (docked.cell()["status"], docked.outcomes()) == ("missing", {"test_quick": "pass"})
    assert engine.api.wait(orphan, timeout=30)["StatusCode"] == 3
    assert f"would remove container {orphan[:12]}" in docked.run("clean", "--keep-images", "--dry-run")
    assert len(our_containers(engine, docked)) == 2
    docked.run("clean", "--keep-images")
    assert our_containers(engine, docked) == hanging(engine, docked) != [orphan]
    strangers.remove()

    live.kill()
    live.wait()
    docked.run("run", "torch_cpu", "--", "-k", "quick")
    assert our_containers(engine, docked) == []


def test_a_killed_container_is_named_and_its_finished_cases_are_kept(docked, engine):
    docked.suite(HANGS)
    run = docked.start("run", "torch_cpu")
    engine.api.kill(*hanging(engine, docked))

    assert run.wait() == 3
    assert "killed by SIGKILL" in docked.cell()["reason"]
    assert docked.outcomes() == {"test_quick": "pass"}


def test_running_out_of_memory_costs_one_case(docked):
    docked.matrix(torch_cpu={"limits": {"memory": "600m"}})
    docked.suite("def test_a(): pass\ndef test_greedy(): b'x' * (2 << 30)\ndef test_b(): pass")

    docked.run("run", "torch_cpu", code=1)

    assert docked.outcomes() == {"test_a": "pass", "test_greedy": "crash", "test_b": "pass"}
    assert "ran out of memory" in docked.cell()["cases"][1]["reason"]


def test_the_cells_time_limit_is_named(docked):
    docked.suite(HANGS)
    docked.run("run", "torch_cpu", "--cell-timeout", "12", code=3)
    assert "time limit of 12 s" in docked.cell()["reason"]
    assert docked.outcomes() == {"test_quick": "pass", "test_slow": "timeout"}


def test_an_engine_that_goes_away_is_a_cell_error_with_the_finished_cases(docked, engine, tmp_path_factory):
    docked.suite(HANGS)
    path = tmp_path_factory.mktemp("s") / "s"
    with servers.relay(path, docked.env["DOCKER_HOST"].removeprefix("unix://")):
        run = docked.start("run", "torch_cpu", env={"DOCKER_HOST": f"unix://{path}"})
        hanging(engine, docked)
        time.sleep(0.5)

    assert run.wait(30) == 3
    assert "docker went away" in docked.cell()["reason"]
    assert docked.outcomes() == {"test_quick": "pass"}
    docked.run("clean", "--keep-images")
    assert our_containers(engine, docked) == []


def test_a_failing_test_is_never_retried_even_if_it_sounds_transient(docked):
    counter = f"pathlib.Path(os.environ['XDG_CACHE_HOME'], '{os.urandom(4).hex()}')"
    docked.suite(
        f"""
        import os, pathlib
        def test_flaky():
            ran_before = {counter}.exists()
            {counter}.touch()
            assert ran_before, "503 Service Unavailable: connection reset"
        """
    )
    docked.run("run", "torch_cpu", code=1)
    assert docked.outcomes() == {"test_flaky": "fail"}


def test_the_exit_status_and_the_results_must_agree(docked):
    docked.suite("import atexit, ctypes\ndef test_it(): atexit.register(ctypes.string_at, 0)")
    docked.run("run", "torch_cpu", code=3)
    assert "SIGSEGV at its end" in docked.cell()["reason"]
    assert docked.outcomes() == {"test_it": "pass"}

    docked.write("quit.sh", "exit 0")
    docked.matrix(
        torch_cpu={"image": docked.cell()["image"], "source": "/quit", "mounts": f"{docked.folder}/quit.sh:/quit"}
    )
    docked.run("run", "torch_cpu", code=3)
    assert "exited with status 0 without reporting its results" in docked.cell()["reason"]


def test_a_full_disk_or_a_read_only_folder_leaves_the_earlier_report_whole(docked):
    disk = docked.folder / "reports"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=True)
    try:
        docked.suite("def test_it(): pass")
        docked.run("run", "torch_cpu")
        subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler"], capture_output=True)
        earlier = {path: path.read_bytes() for path in disk.rglob("*.*")}

        assert "No space left on device; free some space" in docked.run("run", "torch_cpu", code=3)
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        assert "Read-only file system" in docked.run("run", "torch_cpu", code=3)

        assert {path: path.read_bytes() for path in disk.rglob("*.*")} == earlier
    finally:
        subprocess.run(["umount", disk], check=True)


def test_two_runs_in_one_output_folder_each_judge_their_own_results(docked):
    docked.suite("def test_good(): pass\ndef test_bad(): assert 0")
    runs = [docked.start("run", "torch_cpu", "--", "-k", word) for word in ("good", "bad")]

    assert [run.wait() for run in runs] == [0, 1]
    assert docked.outcomes() in ({"test_good": "pass"}, {"test_bad": "fail"})
    assert docked.cell() == docked.cell(out="reports/torch_cpu")
    assert not list(docked.folder.rglob("*.draft"))


def test_old_results_do_not_count_and_go_stale(docked):
    docked.suite("def test_it(): pass")
    docked.run("run", "torch_cpu")
    docked.run("-s", "report", program=NOX)

    docked.suite("def test_it(): assert 1")
    assert "torch_cpu (stale)" in docked.run("run", "torch_npu", code=3)
    assert [cell["id"] for cell in docked.results()["cells"]] == ["torch_npu"]
    docked.run("-s", "report", program=NOX, code=1)
    assert (docked.cell("torch_cpu")["status"], docked.cell("torch_cpu")["stale"]) == ("missing", True)


def test_gigabytes_of_output_keep_their_head_and_tail_in_bounded_memory(docked):
    docked.matrix(torch_cpu={"limits": {"memory": "600m"}})
    docked.suite(
        """
        import os
        def test_chatty():
            print("the " + "head")
            for _ in range(2048):
                os.write(1, b"x" * (1 << 20))
            print("the " + "tail")
            assert 0
        """
    )
    run = docked.start("run", "torch_cpu", stdout=subprocess.DEVNULL)
    usage = os.wait4(run.pid, 0)[2]

    assert docked.outcomes() == {"test_chatty": "fail"}
    assert usage.ru_maxrss < 400_000
    for text in ((docked.folder / "reports/torch_cpu/log.txt").read_text(), docked.cell()["cases"][0]["output"]):
        assert len(text) < 8 << 20
        assert text.index("the head") < text.index("bytes left out") < text.index("the tail")


def test_a_damaged_compile_cache_is_emptied(docked, engine):
    # A user of its own gives the cell a cache of its own.
    docked.matrix(torch_cpu={"user": "4321", "env": {"PYTHONPATH": "{cache}"}})
    damage = "open(os.environ['XDG_CACHE_HOME'] + '/torch.py', 'w').write('raise OSError(__file__)')"
    docked.suite(f"import os\ndef test_it(): {damage}")
    docked.run("run", "torch_cpu")

    assert "starting again with an empty one" in docked.run("run", "torch_cpu")


def test_clean_prunes_outdated_images_and_their_caches(docked, engine, tidy_images):
    light_matrix(docked)
    tidy_images.append(image := built_image(docked.run("run", code=3)))
    volume = "hookmatrix-cache-" + engine.images.get(image).id[7:19]
    assert image not in docked.run("clean", "--dry-run")

    (docked.folder / "matrix.yaml").unlink()
    # The engine is shared with other tests and other checkouts, whose images a live run's lock protects.
    with hold_all_but(engine, docked, image):
        assert f"would remove image {image}" in docked.run("clean", "--dry-run")
        output = docked.run("clean")

    assert f"removed volume {volume}" in output
    assert "MB." in output.splitlines()[-1]
    assert [line.split()[2] for line in output.splitlines() if line.startswith("removed image localhost")] == [image]
    assert not engine.images.list(image)
