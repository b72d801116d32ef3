"""Put packages on top of the running environment without changing it: `overlay.py PREFIX SPECS_JSON`.

PREFIX becomes a virtual environment that sees this one's packages behind its own. SPECS_JSON holds `files`
(wheels, archives and folders, with any extras), `times` (of the files in those folders), `requirements` (upgraded if
possible), `support` (installed only if missing), `framework` (its module) and `pinned` (the packages that the matrix
holds to a version).
"""

from __future__ import annotations

import base64
import importlib.metadata
import json
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import urllib.parse
import venv
from pathlib import Path
from typing import Any

LOG = Path("pip.log")


def create(prefix: Path) -> Path:
    venv.create(prefix, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": prefix, "platbase": prefix}))
    if not packages.is_dir():
        packages = next(prefix.glob("lib/python*/site-packages"))
    behind = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        behind.append(site.getusersitepackages())
    lines = [f"import site; site.addsitedir({folder!a})\n" for folder in behind]
    (packages / "00-behind.pth").write_text("".join(lines))
    for config in Path(sys.executable).parent.glob("python3*-config"):
        (prefix / "bin" / config.name).write_text(f'#!/bin/sh\nexec {shlex.quote(str(config))} "$@"\n')
        (prefix / "bin" / config.name).chmod(0o755)
    return packages


def pip_command(prefix: Path) -> list[str]:
    program = [os.environ["OVERLAY_PIP"]] if "OVERLAY_PIP" in os.environ else ["-m", "pip"]
    return [str(prefix / "bin/python"), *program]


def pip(prefix: Path, options: list[str], requirements: list[str], held: dict[str, str]) -> list[dict[str, Any]]:
    """Run `pip install` in the overlay, and return what it reports of each package installed."""
    # In a file, because a process listing would show a login on the command line.
    Path("requirements.txt").write_text("\n".join(requirements), encoding="utf-8")
    Path("held.txt").write_text("\n".join(f"{name}==={version}" for name, version in held.items()))
    report = prefix / "report.json"
    command = [*pip_command(prefix), "install", *options, "-r", "requirements.txt", "-c", "held.txt"]
    command += ["--no-cache-dir", "--progress-bar=off", "--no-warn-script-location"]
    # An old pip would run `setup.py install`, which records a project's sources in place of what it installed.
    command.append("--use-pep517")
    command += [f"--report={report}", f"--log={LOG}"]
    status = subprocess.run(command).returncode
    if status and "VENDOR_INDEXES" in os.environ:
        print("trying again with the vendors' indexes for every package", flush=True)
        indexes = f"{os.environ.get('PIP_EXTRA_INDEX_URL', '')} {os.environ['VENDOR_INDEXES']}"
        status = subprocess.run(command, env=os.environ | {"PIP_EXTRA_INDEX_URL": indexes}).returncode
    if status:
        sys.exit(explain_failure(LOG.read_text(errors="replace"), held) or 1)
    installed: list[dict[str, Any]] = json.loads(report.read_text(encoding="utf-8"))["install"]
    report.unlink()
    return installed


def explain_failure(log: str, held: dict[str, str]) -> str:
    for name, version in held.items():
        spelled = "[-_.]".join(map(re.escape, name.split("-")))
        conflicts = re.findall(rf"(?i)(\S+ \S+ depends on|The user requested) ({spelled}(?![\w.-]).*)", log)
        if conflicts and re.search(rf"(?i)\(constraint\) {spelled}===", log):
            who, what = conflicts[0]
            who = who.replace("The user requested", "the suite's requirements.txt asks for")
            return (
                f"error: a conflict: {who} {what}, but the cell has {name} {version}; "
                f"choose a release that suits it, or move it with --install {name}==VERSION"
            )
    # pip says only in its log why an index gave nothing.
    return "\n".join(re.findall(r"Could not fetch URL(?!.* 404 ).*", log)[-2:])


def move_git_login(requirement: str) -> str:
    """pip would hand a login to git on its command line. git also takes one through its environment."""
    match = re.search(r"git\+(https?://\S+)", requirement)
    address = urllib.parse.urlsplit(match[1] if match else "")
    if address.username is None:
        return requirement
    login, _, host = address.netloc.rpartition("@")
    plain = urllib.parse.unquote(f"{address.username}:{address.password or ''}")
    number = int(os.environ.get("GIT_CONFIG_COUNT", 0))
    os.environ[f"GIT_CONFIG_KEY_{number}"] = (
        f"http.{address.scheme}://{host}{address.path.partition('@')[0]}.extraHeader"
    )
    os.environ[f"GIT_CONFIG_VALUE_{number}"] = f"Authorization: Basic {base64.b64encode(plain.encode()).decode()}"
    os.environ["GIT_CONFIG_COUNT"] = str(number + 1)
    return requirement.replace(f"{login}@", "", 1)


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_in(requirement: str) -> str:
    return normal(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def distributions(path: list[str]) -> dict[str, importlib.metadata.Distribution]:
    """By name. The first on the path is the one that is imported."""
    found: dict[str, importlib.metadata.Distribution] = {}
    for each in importlib.metadata.distributions(path=path):
        if each.version:
            found.setdefault(normal(each.metadata["Name"] or ""), each)
    return found


def providers(module: str, among: dict[str, importlib.metadata.Distribution]) -> list[str]:
    return [name for name, each in among.items() if f"\n{module}/__init__.py," in f"\n{each.read_text('RECORD')}"]


def build_label(distribution: importlib.metadata.Distribution | None) -> str:
    """The local part of a version, such as the `cpu` of 2.13.0+cpu."""
    return distribution.version.partition("+")[2] if distribution else ""


def same_build(requirement: str, before: dict[str, importlib.metadata.Distribution]) -> str:
    label = build_label(before.get(name_in(requirement)))
    if label and re.fullmatch(r"[\w.-]+\s*==\s*[\w.]+", requirement.strip()):
        return f"{requirement.strip()}+{label}"
    return requirement


def release_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version.partition("+")[0])]


def without_other_builds(
    prefix: Path, requirement: str, before: dict[str, importlib.metadata.Distribution]
) -> list[str]:
    """A further requirement that rules out the releases which lack the installed build, such as +cu126.

    There is none unless a newer release has that build: staying on the installed one must not pass for an upgrade.
    """
    name = name_in(requirement)
    label = build_label(before.get(name))
    if not label or "==" in requirement or "@" in requirement:
        return []
    listing = subprocess.run([*pip_command(prefix), "index", "versions", name], capture_output=True, text=True)
    found = re.search(r"Available versions: (.*)", listing.stdout)
    versions = found[1].split(", ") if found else []
    wanted = [version for version in versions if version.endswith(f"+{label}")]
    if not any(release_numbers(version) > release_numbers(before[name].version) for version in wanted):
        return []
    # "!=2.14.0" would rule out 2.14.0+cu126 as well, which pip prefers to it anyway.
    others = [version for version in versions if version not in wanted and f"{version}+{label}" not in wanted]
    if not others:
        return []
    print(f"the newest release of {name} with a +{label} build is {wanted[0]}", flush=True)
    return [name + ",".join(f"!={version}" for version in others)]


def modules(distribution: importlib.metadata.Distribution) -> dict[str, str]:
    """A distribution's outermost modules and packages, with their files. Namespace packages are looked into."""
    found: dict[str, str] = {}
    for file in sorted(distribution.files or (), key=lambda file: (len(file.parts), file.name != "__init__.py")):
        parts = [*file.parts[:-1], file.name.partition(".")[0]]
        if file.suffix not in (".py", ".so") or not all(part.isidentifier() for part in parts):
            continue
        if parts[-1] == "__init__":
            parts.pop()
        inside_one_found = any(".".join(parts[:length]) in found for length in range(1, len(parts) + 1))
        # Scripts and libraries for the linker also come in folders without an __init__.py.
        is_module = file.suffix == ".py" or ".cpython-" in file.name or ".abi3." in file.name
        if parts and is_module and not inside_one_found:
            found[".".join(parts)] = str(distribution.locate_file(file))
    return found


def pin_of(entry: dict[str, Any]) -> str:
    """A requirement for what pip has installed from a file, with the extras that were asked of it."""
    name, version = entry["metadata"]["name"], entry["metadata"]["version"]
    offered = set(map(normal, entry["metadata"].get("provides_extra", ())))
    extras = entry.get("requested_extras", ())
    for extra in extras:
        if normal(extra) not in offered:  # pip only warns
            advice = f"choose among {', '.join(sorted(offered))}" if offered else "it has none, so leave that out"
            sys.exit(f'error: {name} has no extra "{extra}"; {advice}')
    if extras:
        name += f"[{','.join(extras)}]"
    return f"{name}==={version}"


def watch_imports(packages: Path, record: Path) -> None:
    module = "_hookmatrix_imports"
    shutil.copyfile("overlay_imports.py", packages / f"{module}.py")
    (packages / f"{module}.pth").write_text(f"import {module}; {module}.start({str(record)!a})\n")


def redirect_programs(prefix: Path) -> None:
    """A program such as pytest or torchrun names the interpreter below, which does not see the overlay."""
    below = os.fsencode(Path(sys.executable).with_name("python"))
    python = shlex.quote(str(prefix / "bin/python"))
    for folder in (Path(site.getuserbase(), "bin"), Path(sysconfig.get_path("scripts"))):
        for program in folder.glob("*"):
            target = prefix / "bin" / program.name
            if target.exists() or not program.is_file() or not os.access(program, os.R_OK | os.X_OK):
                continue
            with program.open("rb") as file:
                first, second = file.readline(4096), file.readline(4096)
            # Installers use the second line for a path that is long or has a space.
            interpreter = second if second.startswith(b"'''exec'") else first
            if first.startswith(b"#!") and below in interpreter:
                script = f'#!/bin/sh\nexec {python} {shlex.quote(str(program))} "$@"\n'
                target.write_bytes(os.fsencode(script))
                target.chmod(0o755)


def main(prefix: Path, specs: dict[str, Any]) -> None:
    before = distributions(sys.path)
    packages = create(prefix)
    requirements = [move_git_login(same_build(requirement, before)) for requirement in specs["requirements"]]
    for requirement in specs["requirements"]:
        requirements += without_other_builds(prefix, requirement, before)
    support = list(map(move_git_login, specs["support"]))

    for file, time in specs["times"].items():
        os.utime(file, ns=(time, time))

    pins = []
    if specs["files"]:
        # pip would keep an installed package of the same version.
        own = pip(prefix, ["--ignore-installed", "--no-deps", *specs["files"]], [], {})
        pins = list(map(pin_of, own))
    named = set(map(name_in, [*pins, *requirements]))

    # Only naming the framework moves it. Its other pins were chosen for it, so they are then free too.
    framework = providers(specs["framework"], before)
    held = {name: before[name].version for name in [*framework, *specs["pinned"]] if name in before.keys() - named}
    if named.intersection(framework):
        held = {}
    if requirements:
        pip(prefix, ["--upgrade"], [*requirements, *pins], held)
    if pins or support:
        pip(prefix, [], [*pins, *requirements, *support], held)

    added = distributions([str(packages)])
    for name in providers(specs["framework"], added):
        if framework and not named.intersection([name, *framework]):
            who = ", ".join(sorted(named)) or "the suite"
            sys.exit(
                f"error: a conflict: {who} brought in {name} {added[name].version}, "
                f"which would replace the cell's {specs['framework']}; to allow that, name {name} with --install"
            )
    exact = set(map(name_in, [*pins, *(requirement for requirement in specs["requirements"] if "+" in requirement)]))
    for name in added.keys() - exact:
        label = build_label(before.get(name))
        if label and label != build_label(added[name]):
            sys.exit(
                f"error: this would replace the +{label} build of {name} with another build; "
                f"put a +{label} wheel in a find-links folder, or name the exact build to install"
            )
    after = before | added
    installed = {name: modules(after[name]) for name in sorted(named) if name in after}
    record = prefix / "hookmatrix-installed.json"
    record.write_text(json.dumps(installed), encoding="utf-8")
    watch_imports(packages, record)
    redirect_programs(prefix)


if __name__ == "__main__":
    target, specs_file = (Path(argument).absolute() for argument in sys.argv[1:])
    os.chdir(specs_file.parent)
    main(target, json.loads(specs_file.read_text(encoding="utf-8")))
