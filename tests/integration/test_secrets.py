"""No secret of the caller's reaches a file that hookmatrix writes."""

import pytest

TOKEN = "hf_Zq7vK2mW9xR4tB8nC5yH3jL6pD1sF0gAuE"
OTHER = "a9Yw3Xk7Qe5Tn1Mb"

CARELESS = """
import os, pytest

TOKEN = os.environ["HF_TOKEN"]
print("while collecting:", TOKEN)

def test_prints():
    print(os.environ)
    assert [TOKEN] * 9 == []

def test_is_cut_short():
    raise ValueError("".join(f"{TOKEN[:length]}... " for length in range(len(TOKEN))))

def test_skips():
    pytest.skip(TOKEN)

@pytest.mark.parametrize("value", [TOKEN, os.environ["DB_PASSWORD"]])
def test_named_after(value):
    assert value == ""
"""


def leaks(*contents):
    pieces = {secret[start : start + 8] for secret in (TOKEN, OTHER) for start in range(len(secret) - 7)}
    return {piece for piece in pieces for content in contents if piece.encode() in content}


def files_in(folder):
    contents = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    assert contents
    return contents


@pytest.fixture
def careless(project):
    project.env |= {"HF_TOKEN": TOKEN, "DB_PASSWORD": OTHER}
    project.suite(CARELESS)
    return project


def test_what_tests_print_raise_or_are_named_after_is_masked(careless):
    (out := careless.folder / "out").mkdir()
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": out / "step.md", "GITHUB_OUTPUT": out / "outputs"}
    arguments = ("--engine", "venv", "--out", "out/reports", "--", "-k", f"not only_{TOKEN}")

    printed = careless.run("run", "paddle_cpu", *arguments, env=github, code=1)

    assert not leaks(printed.encode(), *files_in(out))
    assert careless.outcomes(out="out/reports").keys() == {
        *("test_prints", "test_is_cut_short", "test_skips"),
        *("test_named_after[****(HF_TOKEN)]", "test_named_after[****(DB_PASSWORD)]"),
    }
    # The masked file is still whole.
    careless.run("merge", "out/reports", "--out", "merged", code=1)


@pytest.mark.parametrize("engine", ["venv", "docker"])
def test_nor_do_the_files_of_a_dry_run_hold_one(careless, tmp_path, engine):
    careless.matrix(paddle_cpu={"packages": ["paddlepaddle=={version}", f"one @ https://me:{OTHER}@a.example/1.whl"]})
    arguments = ("--install", f"two @ https://{TOKEN}@a.example/2.whl", "--", "-k", TOKEN)
    cache = tmp_path / "cache"

    printed = careless.run("run", "paddle_cpu", "--dry-run", "--engine", engine, "--cache-dir", cache, *arguments)

    assert not leaks(printed.encode(), *files_in(cache))
