"""Put packages on top of the running environment without changing it: `overlay.py PREFIX SPECS_JSON`.

PREFIX becomes a virtual environment that sees this one's packages behind its own. SPECS_JSON holds `files`
(wheels, archives and folders), `requirements` (upgraded if possible) and `support` (installed only if missing).
"""

from __future__ import annotations

import importlib.metadata
import json
import os
import re
import shlex
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import Any


def create(prefix: Path) -> Path:
    venv.create(prefix, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": prefix, "platbase": prefix}))
    packages = packages if packages.is_dir() else next(prefix.glob("lib/python*/site-packages"))
    behind = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    lines = [f"import site; site.addsitedir({folder!a})\n" for folder in behind]
    (packages / "00-behind.pth").write_text("".join(lines))
    for config in Path(sys.executable).parent.glob("python3*-config"):
        (prefix / "bin" / config.name).write_text(f'#!/bin/sh\nexec {shlex.quote(str(config))} "$@"\n')
        (prefix / "bin" / config.name).chmod(0o755)
    return packages


def pip(prefix: Path, *arguments: str) -> list[dict[str, Any]]:
    """Run `pip install` in the overlay, and return what it reports of each package installed."""
    report = prefix / "report.json"
    own = [os.environ["OVERLAY_PIP"]] if "OVERLAY_PIP" in os.environ else ["-m", "pip"]
    options = ["--no-cache-dir", "--progress-bar=off", "--no-warn-script-location", f"--report={report}"]
    if subprocess.run([prefix / "bin/python", *own, "install", *options, "--log=pip.log", *arguments]).returncode:
        # pip says only in its log why an index gave nothing.
        causes = re.findall(r"Could not fetch URL(?!.* 404 ).*", Path("pip.log").read_text(errors="replace"))
        sys.exit("\n".join(causes[-2:]) or 1)
    installed: list[dict[str, Any]] = json.loads(report.read_text(encoding="utf-8"))["install"]
    report.unlink()
    return installed


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def builds(path: list[str]) -> dict[str, str]:
    """Each package's local version label, such as the `cpu` of 2.13.0+cpu."""
    found = reversed(list(importlib.metadata.distributions(path=path)))
    return {normal(each.metadata["Name"] or ""): each.version.partition("+")[2] for each in found if each.version}


def same_build(requirement: str, before: dict[str, str]) -> str:
    match = re.fullmatch(r"([\w.-]+)\s*==\s*[\w.]+", requirement.strip())
    label = before.get(normal(match[1])) if match else None
    return f"{requirement.strip()}+{label}" if label else requirement


def modules(packages: Path, name: str) -> dict[str, str]:
    """The top-level modules of an installed distribution, and their files."""
    found = {}
    for distribution in importlib.metadata.distributions(name=name, path=[str(packages)]):
        for file in distribution.files or ():
            if match := re.fullmatch(r"(\w+)(/__init__)?\.py", str(file)):
                found[match[1]] = str(packages / file)
    return found


def main(prefix: Path, specs: dict[str, list[str]]) -> None:
    before = builds(sys.path)
    packages = create(prefix)
    requirements = [same_build(requirement, before) for requirement in specs["requirements"]]
    # pip would keep an installed package of the same version.
    own = pip(prefix, "--ignore-installed", "--no-deps", *specs["files"]) if specs["files"] else []
    pins = [f"{entry['metadata']['name']}==={entry['metadata']['version']}" for entry in own]
    moved = pip(prefix, "--upgrade", *requirements, *pins) if requirements else []
    if pins or specs["support"]:
        pip(prefix, *pins, *requirements, *specs["support"])

    named = [normal(entry["metadata"]["name"]) for entry in own + moved if entry["requested"]]
    chosen = {normal(pin.partition("==")[0]) for pin in [*pins, *(r for r in specs["requirements"] if "+" in r)]}
    for name, label in builds([str(packages)]).items():
        if before.get(name) and label != before[name] and name not in chosen:
            sys.exit(
                f"error: this would replace the +{before[name]} build of {name} with another build; "
                f"put a +{before[name]} wheel in a find-links folder, or name the exact build to install"
            )
    record = {name: modules(packages, name) for name in named}
    (prefix / "hookmatrix-installed.json").write_text(json.dumps(record), encoding="utf-8")


if __name__ == "__main__":
    target, specs_file = (Path(argument).absolute() for argument in sys.argv[1:])
    os.chdir(specs_file.parent)
    main(target, json.loads(specs_file.read_text(encoding="utf-8")))
