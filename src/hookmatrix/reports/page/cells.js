// The cells above the grid: their status, their outcomes and where their time went.

const CARDS_AT_FIRST = 24;

const tallied = (cell) => [...MARKS.values()].filter((mark) => cell.counts.has(mark));
const phases = (cell) => cell.times.filter(([, seconds]) => seconds >= 0.05);

function statusOf(cell) {
  const calm = { passed: "good", "not-run": "idle" }[cell.status] ?? "excused";
  return make(`span.status.${cell.failsRun ? "bad" : calm}`, cell.wording);
}

function cellButton(tag, cell, ...parts) {
  return button(tag, () => open({ ...NOTHING_OPEN, cell: cell.id }), { "aria-haspopup": "dialog" }, ...parts);
}

function tally(marks, countOf, category) {
  return make("span.tally", marks.map((mark) => {
    const count = number(countOf(mark));
    const attributes = { title: mark.name, role: "img", "aria-label": `${count} ${mark.name}` };
    return make("span", attributes, badge(mark, category), count);
  }));
}

function card(cell) {
  const marks = tallied(cell);
  return cellButton(
    `button.card${cell.failsRun ? ".bad" : ""}${cell.finished ? "" : ".void"}`,
    cell,
    make("span.title", make("b", cell.id), statusOf(cell)),
    cell.framework_version && make("small.version", `${cell.framework} ${cell.framework_version}`),
    marks.length && bar(marks.map((mark) => [mark.style, cell.counts.get(mark)])),
    marks.length && tally(marks, (mark) => cell.counts.get(mark)),
    cell.causeTally && make("small", cell.causeTally),
    cell.reason && make("span.reason", firstLine(cell.reason)),
    cell.notes.map((note) => make("small", note)),
    cell.failedControls.map(({ title }) => make("span.reason", title)),
    cell.modes_not_run.length && make("small", `Modes not run: ${cell.modes_not_run.join(", ")}`),
    make("small", phases(cell).map(([phase, , text]) => `${phase}\u00a0${text}`).join(", ")),
  );
}

function drawCells(limit = CARDS_AT_FIRST) {
  const idle = cells.filter((cell) => cell.status === "not-run" && !cell.failsRun);
  const rank = (cell) => (cell.failsRun ? 0 : cell.status === "passed" ? 2 : 1);
  const others = cells.filter((cell) => !idle.includes(cell)).sort((a, b) => rank(a) - rank(b));
  const earlier = overview.earlier.map(({ id, status, stale, started }) =>
    make("span.chip", `${id} (${joined([status, stale && "stale", started?.slice(0, 10)], ", ")})`));
  const content = make(
    "div",
    make("div.cards", others.slice(0, limit).map(card)),
    others.length > limit && button("button.more", () => drawCells(Infinity), `Show all ${others.length} cells`),
    idle.length && make("p.aside", "Not run here:", idle.map((cell) => cellButton("button.chip", cell, cell.id))),
    earlier.length && make("p.aside", "Not counted, from earlier runs:", earlier),
  );
  byId("cells").replaceChildren(content);
}

function drawFacts() {
  const started = cells.map((cell) => cell.started).filter(Boolean).sort()[0];
  const time = new Date(started ?? NaN);
  byId("facts").textContent = joined([
    "hookmatrix",
    `${counted(rows.size, "case")} in ${counted(cells.filter((cell) => cell.cases.length).length, "cell")}`,
    counted(cells.reduce((sum, cell) => sum + cell.cases.length, 0), "result"),
    !Number.isNaN(time.getTime()) && `${time.toISOString().slice(0, 16).replace("T", " ")} UTC`,
  ]);
}
