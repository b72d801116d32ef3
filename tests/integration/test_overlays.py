"""What --install keeps, with and without a container engine. The cells are light, so a shell looks into them."""

import gzip
import re

import pytest

from support.images import built_image, light_matrix
from support.wheels import wheel

PROBE = """
python -c 'import mine; print("found:", mine.VALUE)'
echo "cached: [$(ls "$XDG_CACHE_HOME")]"
touch "$XDG_CACHE_HOME/kernel"
"""


@pytest.fixture(params=["venv", pytest.param("docker", marks=pytest.mark.xdist_group("docker"))])
def light(request, project, tmp_path):
    """A built cell, whose only source is the folder `wheels`."""
    if request.param == "docker":
        project.env |= request.getfixturevalue("testbed")
    project.env |= {"HOOKMATRIX_CACHE_DIR": tmp_path / "my caché", "PIP_FIND_LINKS": "wheels", "PIP_NO_INDEX": "1"}
    for name in ("numpy", "pytest"):
        wheel(project.folder / "wheels", name)
    light_matrix(project)
    project.suite("def test_it(): pass")
    output = project.run("build")
    if request.param == "docker":
        request.getfixturevalue("tidy_images").append(built_image(output))
    return project


def probe(project, *arguments):
    return project.run("shell", "jittor_cpu", *arguments, typed=PROBE)


def installed_anew(output):
    return bool(re.search(r"\] (building|installing)", output))


def test_an_overlay_serves_until_a_file_changes_and_each_build_has_its_own_caches(light):
    wheel(light.folder / "wheels", "needed", files={"needed.py": "VALUE = 'first'"})
    light.write("suite/requirements.txt", "needed")
    mine = wheel(light.folder, "mine", files={"mine.py": "from needed import VALUE"})
    assert "found: first" in probe(light, "--install", mine)

    again = probe(light, "--install", mine)
    assert not installed_anew(again)
    assert "found: first" in again
    assert "cached: [kernel]" in again

    wheel(light.folder / "wheels", "needed", files={"needed.py": "VALUE = 'other'"})
    other_dependency = probe(light, "--install", mine)
    assert "found: other" in other_dependency
    assert "cached: []" in other_dependency

    wheel(light.folder, "mine", files={"mine.py": "VALUE = 'own'"})
    changed = probe(light, "--install", mine)
    assert "found: own" in changed
    assert "cached: []" in changed

    assert "cached: []" in probe(light)  # the suite's requirements alone
    (light.folder / "suite/requirements.txt").unlink()
    assert "cached: []" in probe(light)

    assert re.search(r"would remove (overlay|image \S+:with-)", light.run("clean", "--dry-run"))


def test_saved_caches_reach_a_new_machine_unless_damaged_or_of_another_build(light):
    light.env["HOOKMATRIX_SAVED_CACHES"] = "saved"

    def on_a_new_machine():
        empty = 'rm "$XDG_CACHE_HOME/kernel"'
        light.run("shell", "jittor_cpu", typed=empty, env={"HOOKMATRIX_SAVED_CACHES": None})
        return probe(light)

    assert "cached: []" in probe(light)
    (archive,) = (light.folder / "saved/jittor_cpu").iterdir()
    saved = archive.read_bytes()
    assert "cached: [kernel]" in on_a_new_machine()
    assert archive.read_bytes() == saved

    archive.write_bytes(archive.read_bytes()[:-4])
    output = on_a_new_machine()
    assert "the compile caches were not restored" in output
    assert "cached: []" in output
    assert b"kernel" in gzip.decompress(archive.read_bytes())

    light.run("shell", "jittor_cpu", typed='touch "$XDG_CACHE_HOME/second"')
    assert b"second" in gzip.decompress(archive.read_bytes())

    another_build = wheel(light.folder, "plug_in")
    assert "cached: []" in probe(light, "--install", another_build)
