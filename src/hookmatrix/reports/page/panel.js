// The panel that a square or a cell opens.

const section = (title, ...content) => make("section", make("h3", title), content);
const folded = (title, unfolded, content) => make("details", unfolded && { open: "" }, make("summary", title), content);
const block = (text) => make("pre", { tabindex: 0 }, text);
const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

function facts(pairs) {
  return make("dl", pairs.filter(([, value]) => value).map(([name, value]) => [make("dt", name), make("dd", value)]));
}

function comparison({ expected, observed, observation, outcome }) {
  const keyed = [expected, observed].every((value) => value === undefined || isRecord(value));
  const byLabel = (value) => new Map(Object.entries(keyed ? (value ?? {}) : { value }));
  const [wanted, seen] = [expected, observed].map(byLabel);
  const shown = (value) => (value === undefined ? "—" : JSON.stringify(value, null, 1)
    .replace(/,\n */g, ", ").replace(/\n */g, ""));
  // Numbers are compared within a tolerance, so the cell's own list of wrong checks counts where there is one.
  const wrong = (label) => (observation?.kind && wanted.has(label) && seen.has(label)
    ? Object.hasOwn(observation.observed ?? {}, label)
    : outcome !== "pass" && outcome !== "fixed" && shown(wanted.get(label)) !== shown(seen.get(label)));
  const checks = [...new Set([...wanted.keys(), ...seen.keys()])].map((label) => make(
    wrong(label) ? "tbody.wrong" : "tbody",
    make("tr", make("th", { colspan: 2, scope: "rowgroup" }, label, wrong(label) && make("b", " ≠ differs"))),
    make("tr", [wanted, seen].map((values) => make("td", make("code", shown(values.get(label)))))),
  ));
  const head = make("thead", make("tr", ["Expected", "Actual"].map((name) => make("th", { scope: "col" }, name))));
  return checks.length && make("table.checks", head, checks);
}

function reproduction(cell, result) {
  if (!cell.command) return null;
  const label = result && labelOf(result);
  const command = cell.command + (label ? ` --case${label.startsWith("-") ? "=" : " "}${shellWord(label)}` : "");
  return copyable("Reproduce", "pre.command", command);
}

function copyable(title, tag, content) {
  const text = make(tag, content);
  const copy = button("button.copy", async () => {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(content);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected";
    }
  }, { "aria-live": "polite" }, "Copy");
  return make("section", copy, make("h3", title), text);
}

function upstream({ link, intended }) {
  const onTheWeb = /^https?:\/\//i.test(link);
  const anchor = onTheWeb ? make("a", { href: link, rel: "noreferrer", target: "_blank" }, link) : link;
  return facts([["Upstream", anchor], ["Intended", intended !== undefined && (intended ? "Yes, by upstream" : "No")]]);
}

function environment(cell) {
  const packages = Object.entries(cell.packages);
  const known = facts([
    ["Framework", joined([cell.framework, cell.framework_version], " ")],
    ["Device", joined([cell.device, cell.device_name, cell.card && `card ${cell.card}`])],
    ["Driver", cell.driver],
    ["Python", cell.python],
    ["Platform", joined([cell.platform, cell.engine])],
    ["Image", cell.image_digest ?? cell.image],
    ["Installed", joined(cell.installs.map((install) => install.spec), ", ")],
    ["Suite", cell.suite && joined([cell.suite.builtin ? "built in" : cell.suite.path, cell.suite.hash])],
    ["pytest", cell.pytest_args.map(shellWord).join(" ")],
    ["Seed", cell.framework && String(cell.seed)],
    ["Run", cell.run],
  ]);
  const list = packages.length && folded(counted(packages.length, "package"), false, facts(packages));
  return (known.hasChildNodes() || list) && section("Versions", known, list);
}

function caveats(cell) {
  const notes = [
    !cell.finished && cell.cases.length && `This cell is ${cell.wording}, so its outcomes do not count as a pass.`,
    cell.experimental && !cell.failsRun && "This cell is experimental: it does not fail the run.",
    (cell.partial || cell.shard) && "Only a part of the suite ran in this cell.",
    typeof cell.hunt_minutes === "number" && "This cell hunted with generated programs. It did not run the suite.",
    ...cell.notes.map((note) => `This cell ${note}.`),
  ];
  return notes.filter(Boolean).map((note) => make("p.caveat", note));
}

function aboutSquare({ row, column }) {
  const { cell } = column;
  const result = row.squares.get(column);
  const mark = result && markOf(result);
  const requires = result?.summary ?? row.summary;
  const head = [
    make("p.outcome", mark && badge(mark), make("b", mark?.name ?? absence(column)), make("span", placeOf(column))),
    make("h2", { id: "panel-title" }, foldable(row.key)),
    caveats(cell),
    requires && section("Requires", make("p", requires)),
  ];
  if (!result) return [head, section("Why", make("p.text", cell.reason ?? "Nothing ran here, so nothing is known."))];
  const silent = mark.unexpected && result.kind === "silent" && "The framework gave no warning and no error.";
  const source = result.file && joined([result.file, result.line], ":");
  const script = result.observation?.script;
  return [
    head,
    typeof script === "string" && copyable("Script", "pre.script", script),
    section(
      "What happened",
      make("p.meaning", joined([mark.meaning, silent], " ")),
      result.reason && make("p.text", result.reason),
      upstream(result),
    ),
    comparison(result),
    reproduction(cell, result.outcome === "lost" ? null : result),
    result.traceback && folded("Traceback", mark.unexpected, block(result.traceback)),
    result.output && folded("Output", mark.unexpected && !result.traceback, block(result.output)),
    facts([["Source", source], ["Retries", result.retries && String(result.retries)]]),
    facts([["Took", result.duration && `${result.duration.toFixed(3)}s`]]),
    environment(cell),
  ];
}

function aboutCell(cell) {
  const longest = Math.max(...phases(cell).map(([, seconds]) => seconds));
  const times = phases(cell).map(([phase, seconds, text]) =>
    [phase, make("span.time", make("span", text), bar([["spent", seconds], ["rest", longest - seconds]]))]);
  const outcomes = tallied(cell).map((mark) =>
    make("li", badge(mark), `${number(cell.counts.get(mark))} ${mark.name}`));
  return [
    make("p.outcome", statusOf(cell)),
    make("h2", { id: "panel-title" }, cell.id),
    caveats(cell),
    cell.reason && section("Why", block(cell.reason)),
    cell.failedControls.map(({ title, reason }) => section(title, block(reason))),
    outcomes.length && section("Outcomes", make("ul", outcomes)),
    cell.modes_not_run.length && section("Modes not run", make("p", cell.modes_not_run.join(", "))),
    ["failed", "error"].includes(cell.status) && reproduction(cell),
    times.length && section("Time", facts(times)),
    environment(cell),
  ];
}

function drawPanel() {
  const square = openSquare();
  const cell = cells.find(({ id }) => id === view.cell);
  const content = square ? aboutSquare(square) : cell && !view.case && aboutCell(cell);
  byId("panel").hidden = !content;
  byId("detail").replaceChildren(make("div", content));
  byId("panel").scrollTop = 0;
  document.body.classList.toggle("opened", Boolean(content));
  coverPage();
  markOpenSquare();
}

/** On a narrow screen the panel covers the page, which the Tab key must then leave alone. */
function coverPage() {
  document.querySelector("main").inert = !byId("panel").hidden && byId("panel").offsetLeft === 0;
}
