// The results as columns (a cell in one mode) and rows (a case).

// page_data.py writes these three, and says what they hold.
const overview = JSON.parse(byId("overview").textContent);
const shared = JSON.parse(byId("shared").textContent);
let detailLines = null;

function detail(place) {
  detailLines ??= byId("details").textContent.split("\n");
  return JSON.parse(detailLines[place]);
}

/** What a square can show, gravest first. Each has a glyph of its own, so colour is never the only sign. */
const MARKS = new Map(
  [
    ["fail", "✕", "fail", "Wrong, and not in a recorded way."],
    ["crash", "!", "crash", "The process died."],
    ["timeout", "T", "timeout", "The case hung."],
    ["error", "E", "error", "The case could not be set up."],
    ["fixed", "F", "fixed", "A recorded difference no longer holds."],
    ["lost", "?", "no result", "The case was collected, but no outcome came."],
    ["silent", "S", "differs silently", "A recorded difference. The framework gives no warning and no error."],
    ["warns", "w", "differs, warns", "A recorded difference. The framework warns."],
    ["raises", "r", "differs, raises", "A recorded difference. The framework raises an error."],
    ["crashes", "c", "differs, crashes", "A recorded difference. The process dies."],
    ["differs", "d", "differs", "A recorded difference."],
    ["unsupported", "–", "unsupported", "The framework lacks an API or a feature that the case needs."],
    ["skipped", "○", "skipped", "The case did not run here."],
    ["pass", "✓", "pass", "Matches the case."],
  ].map(([key, glyph, name, meaning]) => {
    const unexpected = key === "lost" || overview.unexpected.includes(key);
    const departs = key !== "pass" && key !== "skipped";
    return [key, { key, glyph, name, meaning, unexpected, departs, style: unexpected ? "unexpected" : key }];
  }),
);

/** The kinds of cause, in the order in which they are listed. */
const CATEGORIES = new Map(overview.categories.map(([name, title, meaning]) =>
  [name, { name, key: name.replaceAll(" ", "-"), title, meaning }]));
const DEFECT = Object.assign(CATEGORIES.get("defect"), { ofSquares: "from a defect" });
const DESIGN = Object.assign(CATEGORIES.get("design difference"), { key: "design", ofSquares: "by design" });
/** Those that a `differs` can have. */
const OF_DIFFERENCES = [...CATEGORIES.values()].filter(({ name }) => !["unexplained", "unsupported"].includes(name));
const isMeant = (category) => category === DESIGN || category?.name === "documented";

const causes = new Map(overview.causes.map((cause) =>
  [cause.key, { ...cause, category: CATEGORIES.get(cause.category), squares: [] }]));

/** What many results have in common: the mode, the outcome and why. */
function verdictFrom(fields) {
  const mark = MARKS.get(fields.outcome === "differs" ? (fields.kind ?? "differs") : fields.outcome);
  const cause = causes.get(fields.cause);
  const category = CATEGORIES.get(fields.category);
  return { ...fields, mode: fields.mode ?? null, mark, cause, category };
}

const verdicts = new Map();

function unpack([id, about, verdict, evidence, source, milliseconds]) {
  if (!verdicts.has(verdict)) verdicts.set(verdict, verdictFrom(shared[verdict]));
  return { id: shared[id], about: shared[about], verdict: verdicts.get(verdict), evidence, source, milliseconds };
}

function evidenceOf(result) {
  const values = detail(result.evidence).map((value) => value ?? undefined);
  const [expected, observed, observation, traceback, output, calls, caseScript] = values;
  return { expected, observed, observation, traceback, output, calls, caseScript };
}

const lostResult = ([id, mode]) => ({ id, about: {}, verdict: verdictFrom({ mode, outcome: "lost" }) });
const labelOf = ({ id, verdict }) => (verdict.mode ? `${id}@${verdict.mode}` : id);

function badge(mark, category) {
  return make(`span.mark.${mark.style}${isMeant(category) ? ".intended" : ""}`, { "aria-hidden": true }, mark.glyph);
}

const cells = overview.cells.map((cell) => ({
  ...cell,
  finished: cell.status === "passed" || cell.status === "failed",
  counts: new Map(),
}));
const columns = [];
const rows = new Map();

function addColumns(cell, results) {
  const ran = new Set(results.map((result) => result.verdict.mode));
  const known = new Set([...ran, ...cell.modes_not_run]);
  const listed = (cell.definition?.modes ?? []).filter((mode) => known.has(mode));
  const own = new Map();
  for (const mode of ran.size ? new Set([...listed, ...known]) : [null]) {
    own.set(mode, { cell, mode, ran: ran.has(mode), index: columns.length, counts: new Map() });
    columns.push(own.get(mode));
  }
  return own;
}

const repeats = new Map();

/** Another tool's file can name two cases alike. The second gets a row of its own, lest a pass cover a failure. */
function rowFor(result, column) {
  let key = result.id;
  while (rows.get(key)?.squares.has(column)) {
    const place = `${column.index} ${result.id}`;
    repeats.set(place, (repeats.get(place) ?? 1) + 1);
    key = `${result.id} (${repeats.get(place)})`;
  }
  if (!rows.has(key)) rows.set(key, { key, squares: new Map(), failures: [] });
  return rows.get(key);
}

function countIn(counts, key) {
  counts.set(key, (counts.get(key) ?? 0) + 1);
}

for (const cell of [...Map.groupBy(cells, (each) => each.framework).values()].flat()) {
  const results = cell.cases.map(unpack).concat(cell.lost.map(lostResult));
  const own = addColumns(cell, results);
  for (const result of results) {
    const { mode, mark, cause, category } = result.verdict;
    const column = own.get(mode);
    const row = rowFor(result, column);
    row.squares.set(column, result);
    if (mark.unexpected) row.failures.push(column);
    row.topic ||= result.about.topic ?? "";
    row.summary ||= result.about.summary;
    cause?.squares.push({ row, column, result });
    countIn(cell.counts, mark);
    countIn(column.counts, mark);
    if (category) countIn(column.counts, category);
  }
}

const topics = Map.groupBy(rows.values(), (row) => row.topic);
const placeOf = (column) => joined([column.cell.id, column.mode]);

/** Why a square is empty. */
function absence({ cell, ran }) {
  if (!ran && !cell.cases.length) return cell.wording;
  return ran ? "not among the cases run here" : "mode not run";
}
