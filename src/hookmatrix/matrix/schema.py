"""The keys of a matrix file and the values that each takes."""

from __future__ import annotations

import json
import re
from typing import Annotated, Any, Literal, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from hookmatrix.system.platforms import Platform

SCHEMA = 1
T = TypeVar("T")


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _as_mapping(value: Any) -> Any:
    return {} if value is None else value


def _typed(value: Any) -> Any:
    """The file gives only text, and a back end wants numbers and booleans. Text that is JSON stands for its value."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if value is None:
        return None
    if value.lower() in {"true", "false"}:
        return value.lower() == "true"
    try:
        return json.loads(value)
    except ValueError:
        return value


def _matching(pattern: str, meaning: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f'"{text}" is not {meaning}')
        return text

    return AfterValidator(check)


def _version(text: str) -> str:
    try:
        Version(text)
    except InvalidVersion:
        raise ValueError(f'"{text}" is not a version; write one such as 2.13.0, or a list of them') from None
    return text


def _requirement(text: str) -> str:
    try:
        Requirement(re.sub(r"\{\w+\}", "1", text))
    except InvalidRequirement:
        raise ValueError(f'"{text}" is not a requirement; write one such as "torch=={{version}}"') from None
    return text


Many = Annotated[list[T], BeforeValidator(_as_list)]
Release = Annotated[str, AfterValidator(_version)]
Python = Annotated[str, _matching(r"3\.[1-9]\d", "a Python from 3.10 on; write major.minor, such as 3.11")]
Package = Annotated[str, AfterValidator(_requirement)]
PlatformName = Annotated[str, AfterValidator(lambda text: str(Platform.parse(text)))]
Image = Annotated[str, _matching(r"[\w{][\w.:/@{}-]*", "an image; write one such as python:3.11-slim")]
Index = Annotated[str, _matching(r"https?://\S+", "an index; give its http:// or https:// address")]
SystemPackage = Annotated[str, _matching(r"\w[\w.+:=~{}-]*", "one system package; write a list such as [g++, make]")]
Size = Annotated[str, _matching(r"(?i)[1-9]\d*[kmg]i?b?", "a size; write one such as 512m or 4g")]
Variable = Annotated[str, _matching(r"[A-Za-z_]\w*", "the name of a variable; use letters, digits and _")]
Script = Annotated[str, _matching(r"/[^:]+", "an absolute path without a colon")]
Mount = Annotated[
    str,
    _matching(
        r"(/[^:]*|[^:]+:/[^:]*)(:r[ow])?",
        "a mount; write /HOST[:/CONTAINER][:ro|:rw], with /CONTAINER if HOST is relative or starts with ~",
    ),
]
DeviceNode = Annotated[str, _matching(r"/[^:]+(:/[^:]+)?", "a device node; write /dev/HOST[:/dev/CONTAINER]")]
User = Annotated[str, _matching(r"[\w.-]+(:[\w.-]+)?", "a user; write NAME, UID or UID:GID")]
Name = Annotated[str, _matching(r"[A-Za-z_][\w.-]*", "a name; use letters, digits, _, . and -")]
SetupStep = Annotated[str, _matching(r"\w+(\.\w+)*(:\w+(\.\w+)*)?", "a set-up step; write module or module:function")]
AdapterName = Annotated[str, _matching(r"\w+(\.\w+)*:\w+", "an adapter; write one such as my_package:MyAdapter")]
NodePattern = Annotated[
    str, _matching(r"(?!.*\*\*)(/[^:/]+)+", "a pattern of device nodes; write one such as /dev/xyz[0-9]*")
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Limits(_Strict):
    memory: Size | None = Field(None, description="The container's memory.")
    cpus: Positive | None = Field(None, description="The container's processor cores.")
    shm: Size | None = Field(None, description="The container's shared memory.")
    case_timeout: Positive | None = Field(None, description="Seconds for one case.")
    cell_timeout: Positive | None = Field(None, description="Seconds for the cell's tests, imports included.")


class ExtraMode(_Strict):
    like: str = Field(description="The compiled mode whose cases and expectations this one inherits.")
    backend: Name | None = Field(None, description="torch.compile's back end. Default: the mode's name.")
    mode: str | None = Field(None, description="torch.compile's mode, such as max-autotune.")
    dynamic: bool | None = Field(None, description="Whether torch.compile takes sizes to be dynamic.")
    options: Annotated[dict[str, Any], AfterValidator(_typed)] | None = Field(None, description="The back end's own.")


class Block(_Strict):
    """Settings for the cells that a block covers."""

    version: Many[Release] = Field([], description="The framework's versions. The first keeps the cell's bare name.")
    python: Many[Python] = Field([], description="Python versions. The first keeps the cell's bare name.")
    platforms: Many[PlatformName] = Field([], description="The platforms that have wheels. Empty means all.")
    base_image: Image | None = Field(None, description="The image to build on.")
    image: Image | None = Field(None, description="A ready-made image, used as it is.")
    packages: Many[Package] = Field([], description="Requirements. The first is the framework.")
    test_packages: Many[Package] = Field([], description="The suite's requirements. pytest and NumPy are implied.")
    indexes: Annotated[dict[str, Index | None], BeforeValidator(_as_mapping)] = Field(
        {}, description="For a package, the vendor's index that has it."
    )
    system_packages: Many[SystemPackage] = Field([], description="apt packages for the image.")
    needs: Many[str] = Field([], description="Commands, libraries (*.so*) and Python.h that a venv needs of its host.")
    env: Annotated[dict[Variable, str | None], BeforeValidator(_as_mapping)] = Field(
        {}, description="Environment variables for the tests."
    )
    source: Many[Script] = Field([], description="Shell scripts to source, where they exist, in builds and runs.")
    limits: Annotated[Limits, BeforeValidator(_as_mapping)] = Field(default_factory=Limits.model_construct)
    modes: Many[str] = Field([], description="The modes to run. Empty means all that the device has but the slow.")
    extra_modes: Annotated[dict[Name, ExtraMode | None], BeforeValidator(_as_mapping)] = Field(
        {}, description="torch.compile back ends, each run as a mode of its name."
    )
    extra_cases: Many[str] = Field([], description="Folders or files of cases to run beside the hook suite.")
    deselect: Many[str] = Field([], description="Cases not to run, as ID or ID@MODE. They show as not run.")
    adapter: AdapterName | None = Field(None, description="The framework's adapter, as module:class.")
    device_type: Name | None = Field(None, description="What the framework calls the device. Default: its name.")
    setup: Many[SetupStep] = Field([], description="Modules to import, or module:function to call, at the start.")
    card_nodes: NodePattern | None = Field(None, description="A glob for the nodes of the cards to lease and pass in.")
    visible_variable: Variable | None = Field(None, description="The variable that lists the visible cards.")
    suite: str | None = Field(None, description="A pytest folder to run in place of the hook suite.")
    install: Many[str] = Field([], description="What to put on top, as with --install, relative to this file.")
    expectations: Many[str] = Field([], description="Expectation files, or folders of them, laid over the suite's.")
    experimental: bool = Field(False, description="Reported, but fails a run only when selected by name.")
    chip: Annotated[str, AfterValidator(str.lower)] | None = Field(None, description="The Ascend chip.")
    mounts: Many[Mount] | None = Field(None, description="Host paths to mount, in place of the driver's usual ones.")
    nodes: Many[DeviceNode] | None = Field(None, description="Device nodes, in place of the usual control nodes.")
    card_count: int = Field(1, ge=1, le=64, description="How many cards the cell leases. The CPU has none.")
    user: User | None = Field(None, description="The container's user.")
    runner: Many[str] = Field([], description="GitHub runner labels.")
    runner_engine: Literal["docker", "podman", "venv", "host"] = Field("docker", description="The engine on GitHub.")
    shards: int = Field(1, ge=1, le=256, description="How many GitHub jobs share the cell.")


class Exclusion(_Strict):
    """Drops every cell that matches all the keys given."""

    framework: Annotated[str, AfterValidator(str.lower)] | None = None
    device: Annotated[str, AfterValidator(str.lower)] | None = None
    version: Release | None = None
    python: Python | None = None


def _as_blocks(value: Any) -> Any:
    """Names alone stand for empty blocks: `devices: [cpu, cuda]`."""
    names = _as_list(value)
    return dict.fromkeys(names) if all(isinstance(name, str) for name in names) else value


OptionalBlock = Annotated[Block, BeforeValidator(_as_mapping)]
Blocks = Annotated[dict[str, OptionalBlock], BeforeValidator(_as_blocks)]


class MatrixFile(_Strict):
    """A hookmatrix matrix: frameworks on devices."""

    schema_version: int = Field(alias="schema", ge=SCHEMA, le=SCHEMA)
    suite: str | None = Field(None, description="The same as under defaults.")
    install: Many[str] = Field([], description="The same as under defaults.")
    expectations: Many[str] = Field([], description="The same as under defaults.")
    defaults: OptionalBlock = Field(default_factory=Block.model_construct)
    devices: Blocks = Field(min_length=1)
    frameworks: Blocks = Field(min_length=1)
    cells: Blocks = {}
    exclude: Many[Exclusion] = []
