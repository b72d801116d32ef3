// The panel that a square or a cell opens.

const section = (title, ...content) => make("section", make("h3", title), content);
const folded = (title, unfolded, content) => make("details", unfolded && { open: "" }, make("summary", title), content);
const block = (text) => make("pre", { tabindex: 0 }, text);
const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

function facts(pairs) {
  return make("dl", pairs.filter(([, value]) => value).map(([name, value]) => [make("dt", name), make("dd", value)]));
}

/** What is unsupported is no failure, so none of its checks is marked as wrong. */
function comparison({ expected, observed, observation }, { outcome, missing }) {
  const keyed = [expected, observed].every((value) => value === undefined || isRecord(value));
  const byLabel = (value) => new Map(Object.entries(keyed ? (value ?? {}) : { value }));
  const [wanted, seen] = [expected, observed].map(byLabel);
  if (missing) seen.delete("(missing)");
  const shown = (value) => (value === undefined ? "—" : JSON.stringify(value, null, 1)
    .replace(/,\n */g, ", ").replace(/\n */g, ""));
  // Numbers are compared within a tolerance, so the cell's own list of wrong checks counts where there is one.
  const wrong = (label) => outcome !== "unsupported" && (observation?.kind && wanted.has(label) && seen.has(label)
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

function webLink(link) {
  return /^https?:\/\//i.test(link) ? make("a", { href: link, rel: "noreferrer", target: "_blank" }, link) : link;
}

/** What each release of the cause's framework did, if the results hold several. */
function releasesOf(cause) {
  return overview.histories.flatMap(({ device, releases, timelines }) =>
    timelines.filter((timeline) => timeline.cause === cause.key).map(({ states, story }) => [
      make("p.meaning", `Does it hold on ${device}?`),
      make("div.wide", make("table.releases", make("tr", releaseHeads(releases)), make("tr", releaseCells(states)))),
      story && make("p.meaning", story),
    ]));
}

/** What a square and a cause both show of the cause. */
function causeDetails(cause) {
  const releases = releasesOf(cause);
  return [
    section(
      "Review",
      make("p.meaning", `${cause.category.name}: ${cause.category.meaning}`),
      facts([["Library", cause.library], ["Evidence", cause.evidence]]),
    ),
    cause.workaround && section("Workaround", make("p.text.workaround", cause.workaround)),
    (cause.releases || releases.length) && section("Releases", cause.releases && make("p", cause.releases), releases),
    cause.script && copyable("Script", "pre.script", cause.script),
  ];
}

function causeOfSquare({ cause, reason, mark, link }) {
  if (!cause || cause.category.key === "unexplained") return null;
  const caveat = "No expectation covers this outcome. The same case has this cause in another cell.";
  const name = joined([cause.category.name, cause.name, counted(cause.squares.length, "square")]);
  const isRecorded = cause.squares.some(({ result }) => !result.verdict.mark.unexpected);
  return [
    section(
      "Cause",
      mark.unexpected && isRecorded && make("p.caveat", caveat),
      cause.summary !== reason && make("p.text", cause.summary),
      causeButton("button.link", cause, name),
      cause.link !== link && facts([["Upstream", webLink(cause.link)]]),
    ),
    causeDetails(cause),
  ];
}

function aboutCause(cause) {
  const itsCases = { ...NO_FILTERS, ...NOTHING_OPEN, tab: "", framework: cause.framework, of: cause.key };
  const cases = new Set(cause.squares.map(({ row }) => row));
  const showCases = button("button.link", () => filter(itsCases), `Show ${counted(cases.size, "case")}`);
  return [
    make("p.outcome", make("b", cause.category.name), make("span", joined([cause.framework, cause.name]))),
    make("h2", { id: "panel-title" }, cause.summary),
    facts([["Upstream", webLink(cause.link)]]),
    cases.size && section("Seen in", tallyOf(cause.squares, cause.category), showCases),
    causeDetails(cause),
  ];
}

function environment(cell) {
  // The rest was only asked for, unless the cell's interpreter started.
  if (!cell.python && !cell.cases.length) return null;
  const packages = Object.entries(cell.packages);
  const known = facts([
    ["Framework", joined([cell.framework, cell.framework_version], " ")],
    ["Device", joined([cell.device, cell.device_name, cell.card && `card ${cell.card}`])],
    ["Driver", cell.driver],
    ["Python", cell.python],
    ["Platform", joined([cell.platform, cell.engine])],
    ["Image", cell.image_digest ?? cell.image],
    ["Settings", joined(Object.entries(cell.settings).map(([name, value]) => `${name} = ${value}`), ", ")],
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
  const ran = cell.cases.length > 0;
  const notes = [
    ran && !cell.finished && `This cell is ${cell.wording}, so its outcomes do not count as a pass.`,
    cell.experimental && !cell.failsRun && "This cell is experimental: it does not fail the run.",
    ran && (cell.partial || cell.shard) && "Only a part of the suite ran in this cell.",
    ran && cell.hunt_minutes !== null && "This cell hunted with generated programs. It did not run the suite.",
    ...cell.notes.map((note) => `This cell ${note}.`),
  ];
  return notes.filter(Boolean).map((note) => make("p.caveat", note));
}

/** The code that a result names by its keys. */
function code(cell, keys) {
  return keys.filter((key) => Object.hasOwn(cell.texts, key)).map((key) => detail(cell.texts[key])).join("\n\n");
}

function whatHappened({ mark, kind, reason, link, intended, missing, failedControl }) {
  const silent = mark.unexpected && kind === "silent" && "The framework gave no warning and no error.";
  return section(
    "What happened",
    make("p.meaning", joined([mark.meaning, silent], " ")),
    reason && make("p.text", reason),
    facts([
      ["Missing API", missing && make("code", missing)],
      ["Fails without any hook", !missing && failedControl],
      ["Upstream", webLink(link)],
      ["Intended", intended && "Yes, by upstream"],
    ]),
  );
}

function aboutSquare({ row, column }) {
  const { cell } = column;
  const result = row.squares.get(column);
  const { mark, category } = result?.verdict ?? {};
  const requires = result?.about.summary ?? row.summary;
  const outcome = make("b", mark?.name ?? absence(column));
  const head = [
    make("p.outcome", mark && badge(mark, category), outcome, make("span", placeOf(column))),
    make("h2", { id: "panel-title" }, foldable(row.key)),
    caveats(cell),
    requires && section("Requires", make("p", requires)),
  ];
  if (!result) return [head, section("Why", make("p.text", cell.reason ?? "Nothing ran here, so nothing is known."))];
  const { about, verdict } = result;
  if (verdict.outcome === "lost") return [head, whatHappened(verdict), reproduction(cell), environment(cell)];
  const evidence = evidenceOf(result);
  const script = evidence.observation?.script ?? evidence.caseScript;
  const [source, calls] = [code(cell, detail(result.source)), code(cell, evidence.calls)];
  return [
    head,
    typeof script === "string" && copyable("Script", "pre.script", script),
    whatHappened(verdict),
    comparison(evidence, verdict),
    causeOfSquare(verdict),
    reproduction(cell, result),
    source && folded("The case's source", false, block(source)),
    calls && folded("The calls that it made", false, block(calls)),
    evidence.traceback && folded("Traceback", mark.unexpected, block(evidence.traceback)),
    evidence.output && folded("Output", mark.unexpected && !evidence.traceback, block(evidence.output)),
    facts([
      ["Source", about.file && joined([about.file, about.line], ":")],
      ["Retries", verdict.retries && String(verdict.retries)],
      ["Second run", typeof verdict.repeated === "boolean" && (verdict.repeated ? "The same" : "Did not repeat")],
      ["Took", result.milliseconds && `${(result.milliseconds / 1000).toFixed(3)}s`],
    ]),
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

function panelContent() {
  const square = openSquare();
  if (square) return aboutSquare(square);
  if (causes.has(view.cause)) return aboutCause(causes.get(view.cause));
  const cell = cells.find(({ id }) => id === view.cell);
  return cell && !view.case ? aboutCell(cell) : null;
}

function drawPanel() {
  const content = panelContent();
  const place = byId("scroller").hidden ? document.activeElement.closest("#listing *") ?? opener : readersPlace();
  keepingPlace(place, () => {
    byId("panel").hidden = !content;
    byId("detail").replaceChildren(make("div", content));
    byId("panel").scrollTop = 0;
    document.body.classList.toggle("opened", Boolean(content));
    coverPage();
  });
  markOpenSquare();
}

/** On a narrow screen the panel covers the page, which the Tab key must then leave alone. */
function coverPage() {
  document.querySelector("main").inert = !byId("panel").hidden && byId("panel").offsetLeft === 0;
}
