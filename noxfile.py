# /// script
# dependencies = [
#   "charset-normalizer>=3.4", "docker[ssh]>=7.2", "lxml>=5.3", "nox>=2026.10.20",
#   "packaging>=26.1", "pip>=24.0", "platformdirs>=4.3", "pydantic>=2.10", "rich>=13.9", "ruamel.yaml>=0.19.1",
#   "tomli>=2.0; python_version < '3.11'", "tomli-w>=1.2", "uv>=0.9",
# ]
# ///
"""One session for each cell of matrix.yaml. Settings come from HOOKMATRIX_* variables: see docs/reference.md."""

import logging
import sys
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "src"))

from hookmatrix import sessions  # noqa: E402

nox.needs_version = ">=2026.10.20"
nox.options.envdir = str(ROOT / ".nox")
nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"


def install(session: nox.Session, *arguments: str) -> None:
    """Install with uv, through the mirrors that pip or uv is set to use."""
    from hookmatrix.mirrors.discovery import user_sources

    session.install(*user_sources().uv_arguments(), *arguments, env=user_sources().uv_variables())


def run_hookmatrix(session: nox.Session, command: str, *arguments: str) -> None:
    """Run a command of hookmatrix, with the session's own arguments last."""
    from hookmatrix.cli import main
    from hookmatrix.sessions.invocation import in_users_folder

    logging.getLogger().setLevel(logging.WARNING)  # nox prints every library's debug messages
    with in_users_folder():
        status = main([command, *arguments, *session.posargs])
    if status:
        session.error(f"hookmatrix {command} exited with {status}")


@nox.session(default=False)
def tests(session: nox.Session) -> None:
    """The project's own tests. Those that need a container engine skip without one: see docs/contributing.md."""
    install(session, "--editable=.", "--group=tests", "--compile-bytecode")
    # Many CI images set this. The tests start Python some thousand times, and each would compile all that it imports.
    with_bytecode = {"PYTHONDONTWRITEBYTECODE": None}
    session.run("pytest", "--numprocesses=2", "--dist=loadgroup", *session.posargs, env=with_bytecode)


@nox.session(python=["3.10", "3.14"], default=False)
def host(session: nox.Session) -> None:
    """The project's own tests, on the oldest and the newest Python that it supports."""
    tests(session)


@nox.session(python=False, default=False)
def pythons(session: nox.Session) -> None:
    """Each CPU cell on the oldest and the newest Python of its framework: -- [CELL...] [-- PYTEST_ARGS...]."""
    run_hookmatrix(session, "run", f"--matrix={ROOT / 'examples/pythons/matrix.yaml'}", "--out=reports-pythons")


@nox.session(default=False)
def lint(session: nox.Session) -> None:
    """ruff, on all code."""
    install(session, "--group=lint")
    session.run("ruff", "check", ".", "scripts/nox")
    session.run("ruff", "format", "--check", ".", "scripts/nox")


@nox.session(default=False)
def types(session: nox.Session) -> None:
    """mypy, strict, on the source."""
    install(session, "--editable=.", "--group=types")
    session.run("mypy")


@nox.session(python=False, default=False)
@nox.parametrize("framework", [nox.param(name, id=name) for name in ("torch", "paddle", "mindspore", "jittor")])
def faults(session: nox.Session, framework: str) -> None:
    """Plant faults in the framework's hook machinery, and require a case to catch each: -- [FAULT...]."""
    from hookmatrix.sessions.bodies import run_script

    run_script(session, f"{framework}_cpu", ROOT / "tests/faults/run.py", "--framework", framework, *session.posargs)


@nox.session(python=False, default=False)
@nox.parametrize("framework", [nox.param(name, id=name) for name in ("torch", "paddle", "mindspore", "jittor")])
def causes(session: nox.Session, framework: str) -> None:
    """Require each cause's script to show its difference, and its workaround to cure it: -- [CAUSE...]."""
    from hookmatrix.sessions.bodies import run_script

    run_script(session, f"{framework}_cpu", ROOT / "tests/causes/run.py", "--framework", framework, *session.posargs)


@nox.session(python=False, default=False)
def gaps(session: nox.Session) -> None:
    """Take operators away from torch, and require that no hook is blamed: -- [--operators N] [--seed N]."""
    from hookmatrix.sessions.bodies import run_script

    run_script(session, "torch_cpu", ROOT / "tests/faults/gaps.py", *session.posargs)


@nox.session(python=False, default=False)
def hunt(session: nox.Session) -> None:
    """Look for new differences in hooks with generated programs: -- [CELL...] [--minutes N] [--seed N]."""
    run_hookmatrix(session, "hunt")


@nox.session(default=False)
def campaign(session: nox.Session) -> None:
    """Inject faults into real runs at random moments: -- [--faults N] [--seed N]. It needs .ci/testbed's engine."""
    install(session, "--editable=.", "--group=tests", "--compile-bytecode")
    session.run("python", "-m", "campaign", *session.posargs, env={"PYTHONPATH": str(ROOT / "tests")})


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Measure the overhead beside its baselines: -- [NAME...] [--pairs N]."""
    install(session, "--editable=.", "--group=bench", "--compile-bytecode")
    session.run("python", "-m", "benchmarks", *session.posargs)


sessions.register()
