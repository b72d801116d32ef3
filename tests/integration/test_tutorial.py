"""Follow docs/tutorial.md: save its file, run its commands, and find the output that it quotes."""

import re
import shlex

from support import ROOT


def test_the_tutorial_does_what_it_says(project):
    tutorial = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", tutorial)
    commands = []
    output = ""
    for language, text in blocks:
        if language == "python":
            project.write(re.search(r"Save this as `(.*?)`", tutorial)[1], text)
        elif language == "sh":
            program, *arguments = shlex.split(text)
            assert program == "scripts/hookmatrix"
            output = project.run(*arguments)
            commands.append(arguments[0])
        else:
            assert [line for line in text.splitlines() if line not in output] == [], output

    assert commands == ["run", "repro", "explain", "run"]
    cell = project.cell()
    silent = [case for case in cell["cases"] if case.get("kind") == "silent"]
    assert (len(silent), len({case["cause"] for case in silent})) == (2, 1)
    assert "handle1.remove()" in cell["sources"][silent[0]["calls"][0]]
    assert "def test_removed_hook_stops_firing" in cell["sources"][silent[0]["source"][0]]
