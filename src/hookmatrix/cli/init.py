"""`hookmatrix init`."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import re
import subprocess
import textwrap
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hookmatrix.errors import ExitCode, UsageError, suggest
from hookmatrix.matrix import editing, load_cells
from hookmatrix.matrix.document import read_document
from hookmatrix.payload.repository import Repository
from hookmatrix.settings import Settings
from hookmatrix.system import resources
from hookmatrix.system.files import replace_files

MATRIX = Path("matrix.yaml")
WORKFLOW = Path(".github/workflows/hookmatrix.yml")

_TEMPLATE = Path(__file__).resolve().parents[1] / "templates" / "workflow.yml"
_REPOSITORY = r"[A-Za-z0-9][\w-]*/[\w.-]+?"
_REF = r"\w[\w./+-]*"
_GITHUB = rf"(?:[a-z+]+://)?(?:[^/@]+@)?github\.com[:/](?P<repository>{_REPOSITORY})"
_NO_TOOL = (
    "the workflow gets hookmatrix from GitHub, and this copy does not say where; "
    "name the repository with --tool OWNER/REPO@REF, such as acme/hookmatrix@v1"
)
_MATRIX_HEAD = """\
# Each framework under `frameworks` runs on each device under `devices`. To drop one, delete it there and under `cells`.
# `hookmatrix list` shows the cells. `suite` names your own pytest folder, and `install` what to put on top.
# On GitHub, `runner` gives a cell's runner labels. The manual: {docs}
#
"""


@dataclass(frozen=True)
class Tool:
    repository: str
    ref: str

    @property
    def docs(self) -> str:
        return f"https://github.com/{self.repository}/tree/{self.ref}/docs"


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    if options.no_workflow and options.tool is not None:
        raise UsageError("--tool is for the workflow; leave out either it or --no-workflow")
    tool = _own_source() if options.tool is None else _parse(options.tool)
    known = editing.names_in(resources.DEFAULT_MATRIX)
    frameworks = _chosen("framework", options.frameworks, known["frameworks"])
    devices = _chosen("device", options.devices, known["devices"])

    repository = Repository(Path.cwd())
    if os.path.lexists(MATRIX):
        _add_to_matrix(repository, frameworks, devices)
    else:
        # The repository's tests would show nothing in the cell of a framework that they never import.
        if repository.suite and not frameworks:
            frameworks = repository.frameworks
        _write_matrix(repository, frameworks or known["frameworks"], devices or known["devices"], tool)
    for cause in repository.passed_over:
        print(f"passed over {cause}")

    if not options.no_workflow:
        _write_workflow(tool)
    print("Next: `hookmatrix list` shows the cells, and `hookmatrix run` runs them.")
    return ExitCode.OK


def _write_matrix(repository: Repository, frameworks: list[str], devices: list[str], tool: Tool | None) -> None:
    keys = _keys_for(repository)
    head = _MATRIX_HEAD.format(docs=tool.docs if tool else "docs/ in hookmatrix's source")
    text = editing.built_in_with(frameworks, devices).replace("schema: 1\n", f"schema: 1\n{editing.key_lines(keys)}")
    replace_files(MATRIX.parent, {MATRIX.name: (head + text).encode()})
    print(f"wrote {MATRIX}")
    _print_keys(keys)


def _add_to_matrix(repository: Repository, frameworks: list[str], devices: list[str]) -> None:
    cells = load_cells(Settings(matrix=MATRIX))
    # A key that stands anywhere in the file, even with no value, is the user's choice.
    written = {place[-1] for place in read_document(MATRIX).lines}
    if any(cell.extra_cases or cell.expectations for cell in cells):  # these go with the hook suite
        written.add("suite")
    keys = {key: value for key, value in _keys_for(repository).items() if key not in written}
    blocks = editing.missing_blocks(editing.names_in(MATRIX), frameworks, devices)
    names = [name for section in blocks.values() for name in section]
    if not keys and not names:
        print(f"kept {MATRIX}, to which there is nothing to add")
        return
    target = MATRIX.resolve()  # it may be a link
    mode = target.stat().st_mode
    replace_files(target.parent, {target.name: editing.with_additions(MATRIX, keys, blocks)})
    target.chmod(mode)
    print(f"added to {MATRIX}: {', '.join([*keys, *names])}")
    _print_keys(keys)


def _keys_for(repository: Repository) -> dict[str, object]:
    keys = {"install": repository.installs, "suite": repository.suite}
    return {key: value for key, value in keys.items() if value}


def _print_keys(keys: dict[str, object]) -> None:
    print(textwrap.indent(editing.key_lines(keys), "  "), end="")


def _write_workflow(tool: Tool | None) -> None:
    if os.path.lexists(WORKFLOW):
        print(f"kept {WORKFLOW}, which exists already")
    elif tool is None:
        print(f"No workflow was written: {_NO_TOOL}.")
    else:
        replace_files(WORKFLOW.parent, {WORKFLOW.name: _workflow(tool).encode()})
        print(f"wrote {WORKFLOW}")
        print(f"The workflow gets hookmatrix from {tool.repository}@{tool.ref}, which must be public on GitHub.")
        print(f'Commit it with {MATRIX}, and require the check "hooks / merge".')


def _chosen(noun: str, given: str | None, known: Collection[str]) -> list[str]:
    if given is None:
        return []
    names = re.findall(r"[^\s,]+", given.lower())
    if not names:
        raise UsageError(f"--{noun}s is empty; choose from {', '.join(known)}")
    for name in names:
        if name not in known:
            raise UsageError(f'--{noun}s: the built-in matrix has no {noun} "{name}"; {suggest(name, known)}')
    return names


def _workflow(tool: Tool) -> str:
    default = _git(Path.cwd(), "symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
    branch = default or _git(Path.cwd(), "symbolic-ref", "--short", "HEAD") or "main"
    values = {"repository": tool.repository, "ref": tool.ref, "docs": tool.docs, "branch": json.dumps(branch)}
    return re.sub(r"<(\w+)>", lambda match: values[match[1]], _TEMPLATE.read_text(encoding="utf-8"))


def _parse(text: str) -> Tool:
    match = re.fullmatch(rf"({_REPOSITORY})@({_REF})", text, re.ASCII)
    if not match:
        raise UsageError("--tool takes OWNER/REPO@REF, such as acme/hookmatrix@v1; REF is a commit, a tag or a branch")
    return Tool(match[1], match[2])


def _own_source() -> Tool | None:
    """Where this copy of hookmatrix came from, by the installer's record (PEP 610)."""
    try:
        record = json.loads(importlib.metadata.distribution("hookmatrix").read_text("direct_url.json") or "{}")
    except (importlib.metadata.PackageNotFoundError, ValueError):
        record = {}
    url, tool = record.get("url", ""), None
    if "vcs_info" in record:
        tool = _on_github(url, record["vcs_info"]["commit_id"])
    elif match := re.fullmatch(rf"{_GITHUB}/archive/(?:refs/\w+/)?(?P<ref>{_REF})\.(?:zip|tar\.gz)", url):
        tool = Tool(match["repository"], match["ref"])
    elif "dir_info" in record:
        tool = _of_checkout(Path(unquote(urlsplit(url).path)))
    elif not record:
        tool = _of_checkout(resources.DEFAULT_MATRIX.parent)
    return tool


def _of_checkout(folder: Path) -> Tool | None:
    # Without a .git of its own, git would answer for the repository around the folder.
    if not (folder / ".git").exists():
        return None
    commit = _git(folder, "rev-parse", "--verify", "HEAD")
    if not commit:
        return None
    remotes = sorted(_git(folder, "remote").split(), key=lambda name: name != "origin")
    tools = (_on_github(_git(folder, "config", f"remote.{name}.url"), commit) for name in remotes)
    return next(filter(None, tools), None)


def _on_github(url: str, commit: str) -> Tool | None:
    match = re.fullmatch(rf"{_GITHUB}(?:\.git)?/?", url)
    return Tool(match["repository"], commit) if match else None


def _git(folder: Path, *arguments: str) -> str:
    try:
        output = subprocess.check_output(["git", "-C", folder, *arguments], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return output.decode(errors="replace").strip()
