"""Write docs/catalogue.md and docs/support.md from the merged results.json of a whole, green run."""

import argparse
import ast
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "src"))

from hookmatrix_cell.protocol.expectations import CONTROL  # noqa: E402
from hookmatrix_cell.protocol.frameworks import FRAMEWORKS  # noqa: E402

NOTICE = "<!-- Written by scripts/generate_docs.py. Change the cases or the expectations, not this page. -->"
# A behaviour with more cases than this is shown by the parts of its parameters, not case by case.
MANY = 12

CATALOGUE = """\
# Catalogue of cases

{notice}

{behaviours} behaviours, which their parameters make {cases} cases. A case's id is the name below, followed by its
parameter in brackets if it has one: `hooks_chain_in_registration_order[forward]`. Every case runs in eager mode, and
the last columns say where else, and whether it is for some frameworks only. The [support table](support.md) gives each
framework's results.

Unless a case says otherwise, its model is `5 * leaf(2 * x)` with `leaf(h) = 3 * h`. The parameters `forward_pre`,
`forward`, `backward_pre`, `backward` and `parameter` say where the leaf is hooked. A crossed case has two parameters,
joined by a hyphen: `observer_with_aliases[output_is_a_view-forward]`. Its row lists the values of each.

{modes}"""

SUPPORT = """\
# Support table

{notice}

What each framework did with each [case](catalogue.md) under `hookmatrix run`. Counts are of a case in a mode.

{totals}

| Entry | Meaning |
|---|---|
| ✓ | Right in every mode in which the case runs. |
| **silent** | A wrong result, with no error and no warning about hooks. |
| warns, raises, crashes | A wrong result with a warning; an exception; the death of the process. |
| no API | The framework has no such hook or option. |
| fails without hooks | A feature that the case leans on does not work, so the case says nothing about hooks. |
| skipped | The case does not apply on this device. |
| (empty) | The case does not exist for this framework. |

Modes after an entry limit it to those; the other modes are right. A crossed case has a row for each first parameter
with a departure, and the second parameters that depart are in brackets. A number points to the reason, under
[departures](#departures)."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS_JSON")
    parser.add_argument("--out", type=Path, default=CHECKOUT / "docs", help="the folder to write to (default: docs)")
    options = parser.parse_args()
    cells = read_cells(options.results)
    options.out.mkdir(parents=True, exist_ok=True)
    for name, sections in [("catalogue.md", catalogue(cells)), ("support.md", support(cells))]:
        (options.out / name).write_text("\n\n".join(sections) + "\n", encoding="utf-8")
        print(f"wrote {options.out / name}")


def read_cells(path):
    try:
        cells = [cell for cell in json.loads(path.read_text(encoding="utf-8"))["cells"] if cell["status"] != "not-run"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} is not a results file ({error}); give the results.json that `hookmatrix run` wrote")
    for cell in cells:
        if cell["status"] != "passed" or cell.get("partial") or cell.get("stale"):
            sys.exit(f"{cell['id']} did not pass the whole of the present suite; run it again, unfiltered")
    if absent := [name for name in FRAMEWORKS if all(cell["framework"] != name for cell in cells)]:
        sys.exit(f"{path} has no cell for {', '.join(absent)}; run every framework")
    return sorted(cells, key=lambda cell: (list(FRAMEWORKS).index(cell["framework"]), cell["id"]))


def table(heading, rows):
    lines = ["| " + " | ".join(str(text).replace("|", r"\|") for text in row) + " |" for row in [heading, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(heading), *lines[1:]])


def topics(cells):
    """Each topic's title, description and behaviours, in the order of the source. A behaviour has its cases by id."""
    results = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        for case in cell["cases"]:
            results[case["id"].partition("[")[0]][case["id"]].append(case | {"cell": cell})
    for path in sorted((CHECKOUT / "tests" / "hooks").rglob("test_*.py")):
        module = ast.parse(path.read_text(encoding="utf-8"))
        functions = [node.name for node in module.body if isinstance(node, ast.FunctionDef)]
        names = [name.removeprefix("test_") for name in functions if name.startswith("test_")]
        if unrun := [name for name in names if name not in results]:
            sys.exit(f"the results lack {unrun[0]}, so they are older than the suite; run it again")
        title = path.stem.removeprefix("test_").replace("_", " ").capitalize()
        yield title, ast.get_docstring(module), {name: dict(sorted(results[name].items())) for name in names}


def catalogue(cells):
    found = list(topics(cells))
    behaviours = [cases for _, _, by_name in found for cases in by_name.values()]
    modes = [(name, ", ".join(f.compiled) or "none", ", ".join(f.saved) or "none") for name, f in FRAMEWORKS.items()]
    yield CATALOGUE.format(
        notice=NOTICE,
        behaviours=len(behaviours),
        cases=sum(map(len, behaviours)),
        modes=table(["Framework", "Compiled modes", "Saved modes"], modes),
    )
    for title, description, by_name in found:
        rows = []
        for name, cases in by_name.items():
            runs = [run for runs in cases.values() for run in runs]
            families = [
                family
                for family in ("compiled", "saved")
                if any(run["mode"] in getattr(FRAMEWORKS[run["cell"]["framework"]], family) for run in runs)
            ]
            frameworks = list(dict.fromkeys(run["cell"]["framework"] for run in runs))
            only = "" if len(frameworks) == len(FRAMEWORKS) else ", ".join(frameworks)
            rows.append([f"`{name}`", runs[0]["summary"], parameters_of(cases), ", ".join(families), only])
        heading = ["Case", "What it checks", "Parameters", "Also", "Only"]
        yield f"## {title}\n\n{description}\n\n" + table(heading, rows)


def parameter_of(case):
    return case.partition("[")[2][:-1]


def is_crossed(cases):
    return len(cases) > MANY and all("-" in parameter_of(case) for case in cases)


def parameters_of(cases):
    parameters = [parameter_of(case) for case in cases]
    if not is_crossed(cases):
        return ", ".join(parameters)
    firsts, _, seconds = zip(*(parameter.partition("-") for parameter in parameters), strict=True)
    return f"{', '.join(sorted(set(firsts)))}; each with {', '.join(sorted(set(seconds)))}"


def support(cells):
    outcomes = ["pass", "differs", "unsupported", "skipped"]
    totals = []
    for cell in cells:
        counts = Counter(case["outcome"] for case in cell["cases"])
        silent = sum(case.get("kind") == "silent" for case in cell["cases"])
        where = f"{cell['device']}, {cell.get('platform')}, Python {cell.get('python')}"
        totals.append([cell["id"], cell["framework_version"], where, *(counts[name] for name in outcomes), silent])
    yield SUPPORT.format(notice=NOTICE, totals=table(["Cell", "Version", "Run on", *outcomes, "silent"], totals))

    notes = {cell["id"]: {} for cell in cells}
    for title, _, by_name in topics(cells):
        rows = []
        for name, cases in by_name.items():
            rows += (crossed_rows if is_crossed(cases) else plain_rows)(name, cases, cells, notes)
        yield f"## {title}\n\n" + table(["Case", *(cell["id"] for cell in cells)], rows)

    yield "## Departures\n\nThe last column is empty where it is not known whether the framework's authors intend it."
    for cell in cells:
        rows = [
            [number, reason + (f" [Report]({link})" if link else ""), {True: "yes", False: "no", None: ""}[intended]]
            for (reason, link, intended), number in notes[cell["id"]].items()
        ]
        yield f"### {cell['id']}\n\n" + table(["No.", "Reason", "Intended"], rows)


def plain_rows(name, cases, cells, notes):
    entries = {case: [entry(cell, {"": runs}, notes) for cell in cells] for case, runs in cases.items()}
    if len({tuple(row) for row in entries.values()}) == 1:
        entries = {name: next(iter(entries.values()))}
    return [[f"`{case}`", *row] for case, row in entries.items()]


def crossed_rows(name, cases, cells, notes):
    """A row for each first parameter with a departure, and one for all the others."""
    by_first = defaultdict(dict)
    for case, runs in cases.items():
        first, _, second = parameter_of(case).partition("-")
        by_first[first][second] = runs
    rows, right = [], []
    for first, by_second in by_first.items():
        row = [entry(cell, by_second, notes) for cell in cells]
        if set(row) <= {"✓", ""}:
            right.append(row)
        else:
            rows.append([f"`{name}[{first}-…]`", *row])
    if right:
        label = f"`{name}`, the others" if rows else f"`{name}`"
        rows.append([label, *(max(column) for column in zip(*right, strict=True))])
    return rows


def entry(cell, runs_by_parameter, notes):
    """One cell's results for one case, or for several that differ in their second parameter."""
    parameters_with = defaultdict(list)
    present = []
    for parameter, runs in runs_by_parameter.items():
        runs = [run for run in runs if run["cell"] is cell and not has_nothing_to_compile(run)]
        if runs:
            present.append(parameter)
        for text in departures(cell, runs, notes[cell["id"]]):
            parameters_with[text].append(parameter)
    if not parameters_with:
        return "✓" if present else ""
    return "; ".join(
        text if parameters == present else f"{text} [{', '.join(parameters)}]"
        for text, parameters in parameters_with.items()
    )


def has_nothing_to_compile(run):
    """A case with no backward pass is skipped in a mode that compiles only those."""
    return run["outcome"] == "skipped" and run["mode"] == "compiled_autograd"


def departures(cell, runs, notes):
    modes_of = defaultdict(list)
    for run in sorted(runs, key=lambda run: FRAMEWORKS[cell["framework"]].modes.index(run["mode"])):
        if run["outcome"] != "pass":
            modes_of[word_for(run, notes)].append(run["mode"])
    return [text if len(modes) == len(runs) else f"{text}: {', '.join(modes)}" for text, modes in modes_of.items()]


def word_for(run, notes):
    observation = run.get("observation") or {}
    if run["outcome"] == "skipped":
        return "skipped"
    if "missing" in observation:
        return "no API"
    number = notes.setdefault((run["reason"], run.get("link"), run.get("intended")), len(notes) + 1)
    if CONTROL in observation:
        return f"fails without hooks ({number})"
    if run["kind"] == "silent":
        return f"**silent** ({number})"
    return f"{run['kind']} ({number})"


if __name__ == "__main__":
    main()
