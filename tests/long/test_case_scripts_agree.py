"""Each script that can be written for the hook suite exits as its case ends, on the real frameworks."""

import os
import re
import subprocess

import pytest

from support import ROOT
from support.watching import python_with


@pytest.mark.parametrize("framework", ["torch", "paddle", "mindspore"])
def test_the_scripts_agree_with_their_cases(framework, tmp_path):
    command = [python_with(framework), "-m", "pytest", ROOT / "tests/hooks", f"--framework={framework}"]
    command += ["-p", "support.case_scripts", "-p", "no:cacheprovider"]
    variables = os.environ | {"PYTHONPATH": f"{ROOT}/src:{ROOT}/tests"}

    ended = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    assert ended.returncode == 0, ended.stdout
    assert int(re.search(r"(\d+) scripts, of which 0 disagree", ended.stdout)[1]) > 300
