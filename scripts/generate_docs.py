"""From a whole, green run, write docs/catalogue.md, docs/support.md and the outcomes that `lookup` knows."""

import argparse
import ast
import json
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "src"))

from hookmatrix.results.categories import Category, category_of  # noqa: E402
from hookmatrix.results.known import behaviours as behaviours_file  # noqa: E402
from hookmatrix.results.merging import read_results  # noqa: E402
from hookmatrix_cell.frameworks import FRAMEWORKS  # noqa: E402
from hookmatrix_cell.protocol import expectation_file  # noqa: E402
from hookmatrix_cell.protocol.expectations import Cause  # noqa: E402
from hookmatrix_cell.protocol.modes import Family  # noqa: E402

NOTICE = "<!-- Written by scripts/generate_docs.py. Change the cases or the expectations, not this page. -->"
# A behaviour with more cases than this is shown by the parts of its parameters, not case by case.
MANY = 12

CATALOGUE = """\
# Catalogue of cases

{notice}

{behaviours} behaviours, which their parameters make {cases} cases. A case's id is the name below, followed by its
parameter in brackets if it has one: `hooks_chain_in_registration_order[forward]`. Every case runs in eager mode, and
the last columns say where else, and whether it is for some frameworks only. The [support table](support.md) says where
each framework departs from them.

Unless a case says otherwise, its model is `5 * leaf(2 * x)` with `leaf(h) = 3 * h`. The parameters `forward_pre`,
`forward`, `backward_pre`, `backward` and `parameter` say where the leaf is hooked. A crossed case has two parameters,
joined by a hyphen: `observer_with_aliases[output_is_a_view-forward]`. Its row lists the values of each.

{modes}"""

SUPPORT = """\
# Support table

{notice}

Where each framework departs from the [cases](catalogue.md), by cause. A run's `index.html` has the same case by case,
and `hookmatrix explain` writes a bug report for any of them. Counts are of a case in a mode.

{totals}

Each cause stands under what its [review](expectations.md#causes) found, with the evidence. The grouping and the reviews
are model-labelled.

{categories}

| Column | Meaning |
|---|---|
| Shows as | **silent**: a wrong result, with no error and no warning. Otherwise it warns, raises or crashes. |
| Modes, Cases | Where it showed in the run above. "none" is for a cause of other releases or devices. |
| Since, Until | The releases for which the expectations record it. Empty if they set no limit on that side. |"""

CATEGORIES = [category for category in Category if category is not Category.UNEXPLAINED]


@dataclass
class Group:
    """A cause with its entries, and the results that met it."""

    framework: str
    cause: Cause
    entries: list = field(default_factory=list)
    results: list = field(default_factory=list)

    @property
    def category(self):
        differences = [entry for entry in self.entries if entry.scope.cases and entry.kind != "unsupported"]
        if not differences:
            return Category.UNSUPPORTED
        intended = all(entry.intended for entry in differences)
        return category_of(self.framework, review=self.cause.review, intended=intended, library=self.cause.library)

    @property
    def kinds(self):
        recorded = {entry.kind for entry in self.entries}
        return [kind for kind in ("silent", "warns", "raises", "crashes") if kind in recorded]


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
    path = behaviours_file.PATH if options.out == CHECKOUT / "docs" else options.out / behaviours_file.PATH.name
    results = sorted(read_results(options.results).cells, key=lambda cell: list(FRAMEWORKS).index(cell.framework))
    path.write_text(behaviours_file.encode(results), encoding="utf-8")
    print(f"wrote {path}")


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
    modes = [
        (name, *(", ".join(spec.modes_in(family)) or "none" for family in (Family.COMPILED, Family.SAVED)))
        for name, spec in FRAMEWORKS.items()
    ]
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
                family.name.lower()
                for family in (Family.COMPILED, Family.SAVED)
                if any(run["mode"] in FRAMEWORKS[run["cell"]["framework"]].modes_in(family) for run in runs)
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
    yield SUPPORT.format(
        notice=NOTICE,
        totals=table(["Cell", "Version", "Run on", *outcomes, "silent"], totals),
        categories=table(["Heading", "Meaning"], [(f"*{each.heading}*", each.meaning) for each in CATEGORIES]),
    )

    for framework in FRAMEWORKS:
        yield f"## {framework}"
        groups = groups_of(framework, [cell for cell in cells if cell["framework"] == framework])
        groups.sort(key=lambda group: ("silent" not in group.kinds, -len(group.results), group.cause.summary))
        for category in CATEGORIES:
            rows = [cause_row(framework, group) for group in groups if group.category == category]
            if rows:
                yield table([category.heading, "Shows as", "Modes", "Cases", "Since", "Until"], rows)


def groups_of(framework, cells):
    """An entry that names no cause is grouped by its reason."""
    groups, by_reason = {}, {}
    file = expectation_file.read(CHECKOUT / f"tests/hooks/expectations/{framework}.toml", FRAMEWORKS, SpecifierSet)
    for entry in file.entries:
        cause = file.causes.get(entry.cause) or Cause(name="", summary=entry.reason, link=entry.link)
        group = groups.setdefault(entry.cause or entry.reason, Group(framework, cause))
        group.entries.append(entry)
        by_reason[entry.reason] = group
    for cell in cells:
        for case in cell["cases"]:
            if case["outcome"] not in ("differs", "unsupported"):
                continue
            group = groups.get(case.get("cause")) or by_reason.get(case["reason"])
            if group is None:
                sys.exit(f"{cell['id']} met an expectation for {case['id']} that is gone; run it again")
            group.results.append(case)
    return list(groups.values())


def cause_row(framework, group):
    cause = group.cause
    parts = [cause.summary]
    if cause.script_path:
        parts.append(f"[Script](../{cause.script_path.resolve().relative_to(CHECKOUT).as_posix()}).")
    if cause.link:
        parts.append(f"[Upstream]({cause.link}).")
    if cause.evidence:
        parts.append(f"*Evidence:* {cause.evidence}")
    if cause.workaround:
        parts.append(f"*Workaround:* {cause.workaround}")
    shows = ", ".join(group.kinds).replace("silent", "**silent**")
    if group.category is Category.UNSUPPORTED:
        shows = "fails without hooks" if any(entry.scope.features for entry in group.entries) else "no API"
    modes = [mode for mode in FRAMEWORKS[framework].mode_names if any(case["mode"] == mode for case in group.results)]
    ranges = [entry.scope.versions.get(framework, "") for entry in group.entries]
    return [" ".join(parts), shows, ", ".join(modes), len(group.results) or "none", *since_and_until(ranges)]


def since_and_until(ranges):
    """The first and the last release that any of the version ranges covers. Empty where one of them is open."""
    starts, ends = [], []
    for text in ranges:
        limits = {each.operator: each.version.removesuffix(".*") for each in SpecifierSet(text)}
        starts.append(limit(limits, {">=": "{}", "==": "{}", "~=": "{}", ">": "after {}"}))
        ends.append(limit(limits, {"<": "before {}", "<=": "{}", "==": "{}"}))
    since = "" if None in starts else min(starts)[1]
    until = "" if None in ends else max(ends, key=lambda end: (end[0], not end[1].startswith("before")))[1]
    return since, until


def limit(limits, wordings):
    """The version of the first operator that the range has, with its wording."""
    for operator, wording in wordings.items():
        if operator in limits:
            return Version(limits[operator]), wording.format(limits[operator])
    return None


if __name__ == "__main__":
    main()
