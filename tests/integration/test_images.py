import io
import json
import math
import os
import re

import pytest

from hookmatrix.matrix import load_cells
from hookmatrix.settings import Settings
from support import ROOT, servers
from support.images import built_image, derived_base, leaks_password, light_matrix
from support.servers import PASSWORD
from support.wheels import wheel

pytestmark = pytest.mark.second_engine


def in_image(engine, image, *command):
    return engine.containers.run(image, list(command), remove=True, network_mode="none").decode().strip()


def test_an_image_is_built_through_mirrors_reused_pushed_and_pulled(
    docked, engine, builder_mark, mirror, tmp_path, tidy_images
):
    sources = in_image(engine, docked.env["HOOKMATRIX_BASE_IMAGE"], "cat", "/etc/apt/sources.list")
    mirror.debian = re.search(r"https?://[^/]+", sources)[0]
    wheel(tmp_path / "local wheels", "athand")
    # The fresh name makes the builder run apt, however much it has cached.
    settings = {
        "system_packages": "hello",
        "source": f"/{os.urandom(4).hex()}",
        "indexes": {"athand": f"{mirror.url}/vendor"},
    }
    mirror.wheels.append(addressed := wheel(tmp_path / "index", "addressed"))
    light_matrix(docked, "mirrored", "athand", f"addressed @ {mirror.url}/{addressed.name}", **settings)
    docked.env |= {
        "PIP_EXTRA_INDEX_URL": f"{mirror.url}/simple",
        "UV_FIND_LINKS": tmp_path / "local wheels",
        "HOOKMATRIX_APT_MIRROR": mirror.url,
        "https_proxy": mirror.url,
        "no_proxy": "*",
    }

    # The run builds the image and keeps the log. Its preflight then fails, as the cell has no framework.
    output = docked.run("run", code=3)
    tidy_images.append(image := built_image(output))
    log = (docked.folder / "reports/jittor_cpu/log.txt").read_text()
    assert builder_mark in log
    assert "No module named 'jittor'" in docked.cell()["reason"]
    assert {"mirrored": "1.0", "athand": "1.0", "addressed": "1.0"}.items() <= docked.cell()["packages"].items()
    assert "installing with pip" not in log
    compiled = in_image(engine, image, "sh", "-c", "ls /opt/hookmatrix/venv/lib/*/site-packages/__pycache__")
    assert {"mirrored", "athand"} <= {name.partition(".")[0] for name in compiled.split()}
    assert in_image(engine, image, "hello") == "Hello, world!"
    assert any("/hello_" in path for path in mirror.requests)
    assert not any(path.startswith("/vendor") for path in mirror.requests)

    assert PASSWORD not in output
    assert not leaks_password(path.read_bytes() for path in (docked.folder / "reports").rglob("*.*"))
    assert not leaks_password(engine.images.get(image).save())
    for layer in engine.api.images(all=True):
        assert PASSWORD not in json.dumps(engine.api.inspect_image(layer["Id"]))
    assert (
        in_image(
            engine, image, "find", "/", "-xdev", "-name", "athand-*.whl", "-o", "!", "-readable", "-prune", "-false"
        )
        == ""
    )

    assert f"reusing {image}" in docked.run("build")

    with servers.registry(tmp_path) as registry:
        docked.env["HOOKMATRIX_REGISTRY"] = f"{registry}/team"
        tidy_images.append(remote := image.replace("localhost", f"{registry}/team"))
        assert f"pushed {remote}" in docked.run("build", "--push")
        identity = engine.images.get(image).id
        engine.images.remove(identity, force=True)
        assert f"the registry has {remote}" in docked.run("build", "--push")

        output = docked.run("run", code=3)
        assert "pulling" in output
        assert "building" not in output
        assert docked.cell()["image_id"] == identity
        assert docked.cell()["image_digest"].startswith(f"{registry}/team/hookmatrix-jittor_cpu@sha256:")


def test_a_base_that_replaces_the_mirror_settings_is_named(docked, engine, tidy_images):
    base = derived_base(engine, docked.env["HOOKMATRIX_BASE_IMAGE"], "proxied", "ENV FTP_PROXY=http://proxy.invalid")
    tidy_images.append(base)
    light_matrix(docked)

    output = docked.run("build", "--base-image", base, env={"DOCKER_BUILDKIT": "0"}, code=3)

    assert "your mirror settings did not reach the build" in output


def test_a_bases_own_packages_serve_the_cell(docked, engine, tidy_images):
    site = "/usr/lib/python3/dist-packages"
    steps = [
        f"RUN mkdir {site}/{name}-9.dist-info && printf 'Name: {name}\\nVersion: 9' >{site}/{name}-9.dist-info/METADATA"
        for name in ("numpy", "pytest")
    ]
    base = derived_base(engine, docked.env["HOOKMATRIX_BASE_IMAGE"], "furnished", *steps)
    light_matrix(docked)

    image = built_image(docked.run("build", "--base-image", base, env={"PIP_NO_INDEX": "1"}))
    tidy_images += [image, base]

    version = "import importlib.metadata; print(importlib.metadata.version('numpy'))"
    assert in_image(engine, image, "python", "-c", version) == "9"


def test_a_registry_without_the_image_means_a_build_and_two_runs_share_it(docked, tmp_path, tidy_images):
    light_matrix(docked)
    with servers.registry(tmp_path) as registry:
        runs = [docked.start("build", "--registry", registry) for _ in range(2)]
        outputs = [run.communicate()[0] for run in runs]
    tidy_images.append(built_image(outputs[0]))

    assert [run.returncode for run in runs] == [0, 0], outputs
    assert sorted("] building" in output for output in outputs) == [False, True]
    assert "waiting for another run" in "".join(outputs)

    docked.write("matrix.yaml", (docked.folder / "matrix.yaml").read_text().replace('"cpu"', '"cuda"'))
    output = docked.run("build", "jittor_cuda")
    tidy_images.append(built_image(output))
    assert "building" not in output
    assert built_image(output) == built_image(outputs[0]).replace("jittor_cpu", "jittor_cuda")


def test_a_registry_that_has_gone_is_tried_three_times_and_then_an_error(docked, tmp_path):
    light_matrix(docked)
    with servers.registry(tmp_path) as registry:
        pass

    output = docked.run("run", "--registry", registry, code=3)

    assert output.count("trying again") == 2
    assert "connection refused" in docked.cell()["reason"]
    assert "building" not in output


def test_a_base_registry_may_keep_an_official_image_under_library(docked, engine, tmp_path, tidy_images):
    light_matrix(docked, base_image="small:1")
    docked.env["HOOKMATRIX_BASE_IMAGE"] = None
    with servers.registry(tmp_path) as registry:
        assert f"neither {registry}/small:1 nor" in docked.run("build", "--base-registry", registry, code=3)

        # This base has no shell, so the build ends at its first command.
        tidy_images.append(name := f"{registry}/library/small:1")
        engine.images.build(fileobj=io.BytesIO(b"FROM scratch\nLABEL small=1"), tag=name, rm=True)
        engine.images.push(name)
        engine.images.remove(name)
        output = docked.run("build", "--base-registry", registry, code=3)

    assert f"pulling {name}" in output
    assert "RUN bash /opt/hookmatrix/enter" in output


def test_an_index_that_answers_503_is_named_after_bounded_retries(docked, mirror):
    light_matrix(docked, "mirrored")
    mirror.outages = math.inf

    docked.run("run", env={"PIP_INDEX_URL": f"{mirror.url}/simple"}, code=3)

    assert "503" in docked.cell()["reason"]
    assert 1 < len(mirror.requests) < 50


@pytest.mark.parametrize("python", ["3.11", "3.12"], ids=["from apt", "from conda-forge"])
def test_a_cuda_cell_builds_on_a_base_without_python(docked, engine, python, tidy_images):
    purge = "RUN apt-get purge -y --autoremove 'python3*' && ! command -v python3"
    base = derived_base(engine, docked.env["HOOKMATRIX_BASE_IMAGE"], "stand-in-cuda", purge)
    light_matrix(docked, device="cuda", python=python, needs="Python.h")

    tidy_images.append(image := built_image(docked.run("build", "jittor_cuda", "--base-image", base)))

    assert in_image(engine, image, "python", "--version").startswith(f"Python {python}.")
    include = in_image(engine, image, f"python{python}-config", "--includes").split()[0].removeprefix("-I")
    assert in_image(engine, image, "ls", f"{include}/Python.h")


def test_the_ascend_cell_builds_with_the_real_torch_npu_and_reports_the_missing_cann(docked, engine, tmp_path):
    script = "/usr/local/Ascend/ascend-toolkit/set_env.sh"
    toolkit = f"RUN mkdir -p $(dirname {script}) && echo 'export PYTHONPATH=/opt/cann:$PYTHONPATH' > {script}"
    base = derived_base(engine, docked.env["HOOKMATRIX_BASE_IMAGE"], "stand-in-cann", toolkit)
    # torch-npu requires the torch of its own number, and the tests have only the CPU cell's build of torch.
    version = next(cell.version for cell in load_cells(Settings(matrix=ROOT / "matrix.yaml")) if cell.id == "torch_cpu")
    # torch_cpu shows that the compiler installs.
    docked.matrix(torch_npu={"version": version, "system_packages": [], "needs": []})
    (tmp_path / "dev").mkdir()
    os.mknod(tmp_path / "dev/davinci0", 0o20666, os.makedev(1, 3))

    docked.run("run", "torch_npu", "--base-image", base, "--device-root", tmp_path, code=3)

    cell = docked.cell()
    assert (cell["status"], cell["cases"]) == ("error", [])
    assert cell["packages"]["torch-npu"] == cell["packages"]["torch"].removesuffix("+cpu")
    assert cell["reason"].startswith("a CANN library is missing")
    assert "libhccl.so" in cell["reason"]
    assert in_image(engine, cell["image"], "printenv", "PYTHONPATH").startswith("/opt/cann")
