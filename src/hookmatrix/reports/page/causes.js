// The two other views: the causes, and what changed between versions.

const CAUSES_AT_FIRST = 300;

/** The causes that the filters leave, each with its squares that they leave. Silent and large ones come first. */
function selectCauses() {
  const isWanted = verdictFilter();
  const isShown = ({ row, column, result }) =>
    isColumnShown(column) && fits("topic", row.topic) && isWanted(result.verdict);
  // A cause of another release or device has no squares, so only its framework can be asked for.
  const asksForSquares = FILTERS.some((key) => view[key] && key !== "q" && key !== "framework");
  const isShownAlone = (cause) => !cause.squares.length && !asksForSquares && fits("framework", cause.framework);
  const isSilent = ({ squares }) => squares.some(({ result }) => result.verdict.kind === "silent");
  const isReported = ({ cause }) => Boolean(view.q && cause.link);
  const candidates = Array.from(causes.values(), (cause) => ({ cause, squares: cause.squares.filter(isShown) }))
    .filter(({ cause, squares }) => squares.length || isShownAlone(cause))
    .sort((a, b) => isReported(b) - isReported(a) || isSilent(b) - isSilent(a) || b.squares.length - a.squares.length);
  const textsOf = ({ cause, squares }) => [
    causeDetailText(cause),
    ...squares.flatMap(({ row, column, result }) => [rowText(row), columnText(column), verdictText(result.verdict)]),
  ];
  return search(view.q, candidates, ({ cause }) => causeText(cause), textsOf);
}

function causeButton(tag, cause, ...parts) {
  const attributes = { "aria-haspopup": "dialog", "data-cause": cause.key };
  return button(tag, () => open({ ...NOTHING_OPEN, cause: cause.key }), attributes, ...parts);
}

/** A badge and a count for each outcome among the squares. */
function tallyOf(squares, category) {
  const byMark = Map.groupBy(squares, ({ result }) => result.verdict.mark);
  return tally([...MARKS.values()].filter((mark) => byMark.has(mark)), (mark) => byMark.get(mark).length, category);
}

function causeLine({ cause, squares }) {
  const modes = [...new Set(squares.map(({ column }) => column.mode))];
  const offers = [cause.script && "script", cause.workaround && "workaround", cause.link && "upstream link"];
  const names = [view.q && cause.category.name, cause.name];
  return causeButton(
    "button.cause",
    cause,
    make("b", cause.framework),
    make("span", cause.summary, make("small", joined([...names, joined(modes, ", "), cause.releases, ...offers]))),
    tallyOf(squares, cause.category),
  );
}

const MATCHES = { key: "matches", title: "Matches", meaning: "The best come first." };

/** By category, unless a search has ranked them. */
function drawCauses(found, limit = CAUSES_AT_FIRST) {
  const sections = (view.q ? [MATCHES] : [...CATEGORIES.values()]).map((category) => {
    const members = found.filter(({ cause }) => category === MATCHES || cause.category === category);
    return members.length && make(
      `section.${category.key}`,
      make("h2", category.title, " ", make("small", `${number(members.length)} · ${category.meaning}`)),
      members.slice(0, limit).map(causeLine),
      members.length > limit && button("button.more", () => drawCauses(found, Infinity), "Show all"),
    );
  });
  byId("listing").replaceChildren(make("div", sections));
}

/** The releases as columns. `states` are those that `hookmatrix history` prints. */
function releaseCells(states) {
  return states.map((state) => make(`td.state.${{ no: "absent", "?": "unknown" }[state] ?? "holds"}`, state));
}

const releaseHeads = (releases) => releases.map((release) => make("th", { scope: "col" }, release));

/** Draw the causes that changed or may have, among those found. Return how many they are. */
function drawChanges(found) {
  const kept = new Set(found.map(({ cause }) => cause.key));
  let total = 0;
  const sections = overview.histories.filter(isCellShown).map(({ framework, device, releases, timelines }) => {
    const told = timelines.filter(({ cause, story }) => story && kept.has(cause));
    const changed = told.filter((timeline) => timeline.changed);
    const unknown = told.filter((timeline) => !timeline.changed);
    const counts = joined([
      `${counted(changed.length, "cause")} changed`,
      unknown.length && `${number(unknown.length)} could not be compared in full`,
    ]);
    total += told.length;
    const lines = [...changed, ...unknown].map(({ cause: key, states, story }) => {
      const cause = causes.get(key);
      const title = causeButton("button", cause, cause.summary, make("small", joined([cause.category.name, story])));
      return make("tr", make("th", { scope: "row" }, title), releaseCells(states));
    });
    const head = make("tr", make("th", { scope: "col" }, "Does the cause hold?"), releaseHeads(releases));
    return make(
      "section",
      make("h2", `${framework} on ${device}`, " ", make("small", counts)),
      lines.length && make("div.wide", make("table.releases", make("thead", head), make("tbody", lines))),
    );
  });
  byId("listing").replaceChildren(make("div", sections));
  return total;
}
