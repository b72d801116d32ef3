// The results as columns (a cell in one mode) and rows (a case).

const judgement = JSON.parse(byId("judgement").textContent);
const results = JSON.parse(byId("results").textContent);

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
    ["unsupported", "–", "unsupported", "The framework has no such API."],
    ["skipped", "○", "skipped", "The case did not run here."],
    ["pass", "✓", "pass", "Matches the case."],
  ].map(([key, glyph, name, meaning]) => {
    const unexpected = key === "lost" || judgement.unexpected.includes(key);
    const departs = key !== "pass" && key !== "skipped";
    return [key, { key, glyph, name, meaning, unexpected, departs, style: unexpected ? "unexpected" : key }];
  }),
);

const markOf = (result) => MARKS.get(result.outcome === "differs" ? (result.kind ?? "differs") : result.outcome);
const badge = (mark) => make(`span.mark.${mark.style}`, { "aria-hidden": true }, mark.glyph);
const labelOf = (result) => (result.mode ? `${result.id}@${result.mode}` : result.id);

const cells = results.cells.map((cell, index) => ({
  ...cell,
  ...judgement.cells[index],
  finished: cell.status === "passed" || cell.status === "failed",
  counts: new Map(),
}));
const columns = [];
const rows = new Map();

function lostCases(cell) {
  if (!cell.collected.length) return [];
  const reported = new Set(cell.cases.map(labelOf));
  const modes = [...new Set([...(cell.definition?.modes ?? []), ...cell.cases.map((result) => result.mode)])];
  return cell.collected
    .filter((label) => !reported.has(label))
    .map((label) => {
      const mode = modes.find((name) => label.endsWith(`@${name}`)) ?? null;
      return { id: mode ? label.slice(0, -mode.length - 1) : label, mode, outcome: "lost" };
    });
}

function addColumns(cell, cases) {
  const ran = new Set(cases.map((result) => result.mode));
  const known = new Set([...ran, ...cell.modes_not_run]);
  const listed = (cell.definition?.modes ?? []).filter((mode) => known.has(mode));
  const own = new Map();
  for (const mode of ran.size ? new Set([...listed, ...known]) : [null]) {
    own.set(mode, { cell, mode, ran: ran.has(mode), index: columns.length });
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
  if (!rows.has(key)) rows.set(key, { key, squares: new Map() });
  return rows.get(key);
}

for (const cell of [...Map.groupBy(cells, (each) => each.framework).values()].flat()) {
  const cases = cell.cases.concat(lostCases(cell));
  const own = addColumns(cell, cases);
  for (const result of cases) {
    const column = own.get(result.mode);
    const row = rowFor(result, column);
    const mark = markOf(result);
    row.squares.set(column, result);
    row.topic ||= result.topic ?? "";
    row.summary ||= result.summary;
    cell.counts.set(mark, (cell.counts.get(mark) ?? 0) + 1);
  }
}

const topics = Map.groupBy(rows.values(), (row) => row.topic);
const placeOf = (column) => joined([column.cell.id, column.mode]);

/** Why a square is empty. */
function absence({ cell, ran }) {
  if (!ran && !cell.cases.length) return cell.wording;
  return ran ? "not among the cases run here" : "mode not run";
}
