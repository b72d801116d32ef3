import codecs
import itertools
import json
import textwrap
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import Chosen, select
from hookmatrix.settings import Settings
from hookmatrix.system import resources
from hookmatrix.system.platforms import Platform

CLEAN = """\
schema: 1
defaults:
  python: ["3.10"]
devices:
  cpu: {}
  cuda:
    runner: [gpu]
frameworks:
  torch:
    version: ["2.10"]
    packages: ["torch=={version}"]
cells:
  torch_cuda:
    env: {A: "1"}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, **settings):
        (tmp_path / "matrix.yaml").write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return {cell.id: cell for cell in load_cells(Settings(**settings))}

    return load


def test_the_clean_file_gives_its_cells(load):
    cells = load(CLEAN)
    assert list(cells) == ["torch_cpu", "torch_cuda"]
    cell = cells["torch_cuda"]
    assert (cell.python, cell.packages, cell.runner, cell.env) == ("3.10", ("torch==2.10",), ("gpu",), {"A": "1"})


UNTIDY = {
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Chinese comments": "# 测试矩阵\n" + CLEAN.replace("[gpu]", "[gpu]  # 显卡"),
    "Chinese comments in GBK": ("# 测试矩阵\n" + CLEAN).encode("gbk"),
    "unquoted versions": CLEAN.replace('"3.10"', "3.10").replace('"2.10"', "2.10").replace('"1"', "1"),
    "single values": CLEAN.replace('["3.10"]', "3.10").replace('["2.10"]', "2.10").replace("[gpu]", "gpu"),
    "capitals": CLEAN.replace("  cuda:", "  CUDA:").replace("  torch:", "  Torch:"),
    "a hyphen in a cell's name": CLEAN.replace("torch_cuda", "torch-CUDA"),
    "an empty block": CLEAN.replace("cpu: {}", "cpu:"),
    "document markers": f"---\n{CLEAN}...\n",
    "anchors and merge keys": "x-gpu: &gpu {runner: [other], env: {A: 0}}\nx-labels: &labels [gpu]\n"
    + CLEAN.replace("runner: [gpu]", "<<: *gpu\n    runner: *labels"),
}


@pytest.mark.parametrize("content", UNTIDY.values(), ids=UNTIDY)
def test_an_untidy_file_gives_the_same_cells(load, content):
    assert load(content) == load(CLEAN)


MISTAKES = [
    ("packages:", "pakages:", 11, 'unknown key "pakages"; did you mean "packages"'),
    ("frameworks:", "framework:", 8, 'did you mean "frameworks"'),
    ("  torch:", "  pytorch:", 9, 'unknown framework "pytorch"; did you mean "torch"'),
    ("  cuda:", "  cuad:", 6, 'unknown device "cuad"; did you mean "cuda"?'),
    ("torch_cuda", "torch_cude", 13, 'did you mean "torch_cuda"'),
    ("  cpu: {}", "  cpu: {}\n  cpu: {}", 6, '"cpu" is already set on line 5'),
    ("  torch_cuda:", "  torch-cuda: {}\n  torch_cuda:", 14, "are the same cell"),
    ('["2.10"]', "[2.10, 2.10.0]", 10, "two cells one name"),
    ("    runner", "\trunner", 7, "does not allow a tab"),
    ("cells:", "exclude:\n  - {device: cpu}\n  - {device: npu}\ncells:", 14, "matches no cell"),
    ("cells:", "exclude: {framework: torch}\ncells:", 12, "every cell is excluded"),
    ("cells:", "exclude: {devise: cpu}\ncells:", 12, 'did you mean "device"'),
    ("schema: 1", "schema: 2\nnovelty: 1", 1, "upgrade hookmatrix"),
    ("schema: 1", "", 1, 'add "schema: 1"'),
    ("schema: 1", "schema:\u00a01", 1, "no-break space"),
    ("schema: 1", "schema\uff1a1", 1, "fullwidth colon"),
    ("schema: 1", "```yaml\nschema: 1", 1, "code fence"),
    ("runner: [gpu]", "experimental:", 7, "empty value"),
    ("cells:", "python: 3.11\ncells:", 12, "move it under defaults"),
    ('"3.10"', "3.9", 3, "from 3.10 on"),
    ('"2.10"', "newest", 10, "not a version"),
    ("{version}", "{verison}", 11, 'did you mean "version"'),
    ("=={version}", "", 11, "would not install version 2.10"),
    ('"torch=={version}"', "torch=={version}", 11, "put quotes around"),
    ('"torch=={version}"', '"torch {version}"', 11, "not a requirement"),
    ('    packages: ["torch=={version}"]\n', "", 9, "installs no framework"),
    ("runner: [gpu]", "modes: [eagre]", 7, 'did you mean "eager"'),
    ("runner: [gpu]", "limits: {memory: 4}", 7, "such as 512m or 4g"),
    ("runner: [gpu]", "limits: {memmory: 4g}", 7, 'did you mean "memory"'),
    ("runner: [gpu]", "platforms: [linux/sparc]", 7, "unknown platform"),
    ("runner: [gpu]", "experimental: perhaps", 7, "valid boolean"),
    ('{A: "1"}', "[A=1]", 14, "write it as {NAME: value}"),
    ('{A: "1"}', "*nowhere", 14, "undefined alias"),
    ('{A: "1"}', "{A: \0}", 14, "control character"),
]


@pytest.mark.parametrize(("old", "new", "line", "message"), MISTAKES, ids=[mistake[3] for mistake in MISTAKES])
def test_a_mistake_gets_its_file_line_and_remedy(load, old, new, line, message):
    with pytest.raises(UsageError) as caught:
        load(CLEAN.replace(old, new))
    assert str(caught.value).startswith(f"matrix.yaml:{line}: ")
    assert message in str(caught.value)


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
MERGE_BOMB = "x-0: &a0 {k: v}\n" + "".join(f"x-{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 12))
BEYOND_LIMITS = {
    "larger than": CLEAN + "#" * 300_000,
    "nested more than": CLEAN + "x-deep: " + "[" * 5000 + "]" * 5000,
    "deep; flatten": CLEAN + "x-loop: &loop [*loop]",
    "aliases expand": CLEAN + BOMB,
    "use fewer": CLEAN + MERGE_BOMB,
    "over 2048 cells": CLEAN.replace('["2.10"]', str([f"2.{n}" for n in range(1100)])),
    "a matrix has the keys": "",
    "not UTF-8": CLEAN.replace("gpu", "显卡").encode("gbk"),
}


@pytest.mark.parametrize(("message", "content"), BEYOND_LIMITS.items(), ids=BEYOND_LIMITS)
def test_what_cannot_be_a_matrix_is_refused_quickly(load, message, content):
    started = time.process_time()
    with pytest.raises(UsageError, match=message):
        load(content)
    assert time.process_time() - started < 5


def test_a_further_version_can_have_a_block_of_its_own(load):
    cells = load(CLEAN.replace('["2.10"]', "[2.10, 2.9]") + "  torch_cuda-2.9: {env: {A: , B: '${A}'}}\n")
    assert cells["torch_cuda"].env == {"A": "1"}
    assert cells["torch_cuda-2.9"].env == {"B": "${A}"}
    assert cells["torch_cuda-2.9"].packages == ("torch==2.9",)


def test_paths_start_from_the_matrix_file_and_settings_win(load, tmp_path):
    content = CLEAN + "suite: mine\nexpectations: known.toml\n"
    assert load(content)["torch_cpu"].suite == tmp_path / "mine"
    cell = load(content, suite=tmp_path / "other", case_timeout=7)["torch_cpu"]
    assert (cell.suite, cell.expectations, cell.case_timeout) == (tmp_path / "other", (tmp_path / "known.toml",), 7)


VERSIONS, PYTHONS = ["1.0", "1.10", "2.0"], ["3.10", "3.11", "3.12"]
BLOCKS = st.fixed_dictionaries(
    {},
    optional={
        "version": st.lists(st.sampled_from(VERSIONS), min_size=1, unique=True),
        "python": st.lists(st.sampled_from(PYTHONS), min_size=1, unique=True),
        "runner": st.lists(st.sampled_from("abc")),
        "env": st.dictionaries(st.sampled_from("XYZ"), st.sampled_from(["1", "2", None])),
    },
)
AXES = {"framework": ["torch", "paddle"], "device": ["cpu", "npu"], "version": VERSIONS, "python": PYTHONS}


@given(
    defaults=BLOCKS,
    devices=st.fixed_dictionaries(dict.fromkeys(AXES["device"], BLOCKS)),
    frameworks=st.fixed_dictionaries(dict.fromkeys(AXES["framework"], BLOCKS)),
    cells=st.dictionaries(st.sampled_from(["torch_cpu", "paddle_npu"]), BLOCKS),
    exclude=st.lists(st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in AXES.items()}), max_size=2),
)
def test_expansion_follows_its_rules(tmp_path_factory, defaults, devices, frameworks, cells, exclude):
    defaults = {"version": ["1.0"], "python": ["3.11"], "packages": ["it=={version}"]} | defaults
    expected, used = {}, set()
    for framework, device in itertools.product(frameworks, devices):
        merged, env = {}, {}
        for block in (defaults, devices[device], frameworks[framework], cells.get(f"{framework}_{device}", {})):
            merged |= block
            env |= block.get("env", {})
        for (i, version), (j, python) in itertools.product(enumerate(merged["version"]), enumerate(merged["python"])):
            facts = {"framework": framework, "device": device, "version": version, "python": python}
            hits = {index for index, rule in enumerate(exclude) if rule.items() <= facts.items()}
            used |= hits
            if not hits:
                name = f"{framework}_{device}" + (f"-{version}" if i else "") + (f"-py{python}" if j else "")
                expected[name] = (
                    f"it=={version}",
                    python,
                    merged.get("runner", []),
                    {k: v for k, v in env.items() if v},
                )

    path = tmp_path_factory.getbasetemp() / "generated.yaml"
    blocks = {"defaults": defaults, "devices": devices, "frameworks": frameworks, "cells": cells, "exclude": exclude}
    path.write_text(json.dumps({"schema": 1} | blocks))
    if not expected or len(used) < len(exclude):
        with pytest.raises(UsageError, match="exclude"):
            load_cells(Settings(matrix=path))
    else:
        found = [(c.id, (c.packages[0], c.python, list(c.runner), c.env)) for c in load_cells(Settings(matrix=path))]
        assert found == list(expected.items())


@pytest.fixture(scope="module")
def twelve():
    return load_cells(Settings(matrix=resources.DEFAULT_MATRIX))


def test_the_default_matrix_has_four_frameworks_on_three_devices(twelve):
    cells = {cell.id: cell for cell in twelve}
    assert list(cells) == [
        f"{f}_{d}" for f in ("torch", "paddle", "mindspore", "jittor") for d in ("cpu", "cuda", "npu")
    ]
    assert [name for name, cell in cells.items() if cell.experimental] == ["jittor_npu"]
    assert not cells["paddle_cpu"].supports(Platform.parse("aarch64"))
    assert cells["torch_npu"].packages[0].endswith("+cpu")
    assert cells["torch_npu"].modes
    assert "inductor" not in cells["torch_npu"].modes


def test_the_chip_is_a_setting():
    cells = {cell.id: cell for cell in load_cells(Settings(matrix=resources.DEFAULT_MATRIX, chip="a3"))}
    assert "-a3-" in cells["torch_npu"].base_image
    assert "ascend-a3" in cells["torch_npu"].runner
    assert cells["torch_cpu"].chip is None


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["Torch-NPU"], {"torch_npu": Chosen.NAME}),
        (["paddle_c*"], {"paddle_cpu": Chosen.DEFAULT, "paddle_cuda": Chosen.DEFAULT}),
        (["[jt]*_npu", "jittor_npu"], {"torch_npu": Chosen.DEVICE, "jittor_npu": Chosen.NAME}),
    ],
)
def test_cells_are_selected_by_name_and_by_glob(twelve, patterns, expected):
    assert {choice.cell.id: choice.chosen for choice in select(twelve, patterns)} == expected


def test_an_unknown_cell_gets_the_nearest_names(twelve):
    with pytest.raises(UsageError, match='did you mean "paddle_cpu"'):
        select(twelve, ["padle_cpu"])
