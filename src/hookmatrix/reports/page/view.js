// The view: its tab, its filters and what is open, as the address keeps them, and the rows and columns that they leave.

const FILTERS = ["q", "framework", "device", "mode", "topic", "show", "differences", "of"];
const NOTHING_OPEN = { cell: "", case: "", in: "", cause: "" };
const view = {};

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of ["tab", ...FILTERS, ...Object.keys(NOTHING_OPEN)]) view[key] = given.get(key) ?? "";
}

/**
 * Add a step that Back undoes. Steps of one `run`, such as the letters of a search or the squares opened one after
 * another, count as one.
 */
function writeAddress(run = null) {
  const address = `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
  if (run && history.state === run) history.replaceState(run, "", address);
  else history.pushState(run, "", address);
}

/** What the legend offers as filters. */
const CHOICES = new Map([...MARKS.values(), ...OF_DIFFERENCES].map((choice) => [choice.key, choice]));

const chosenKeys = () => view.show.split(",").filter((key) => CHOICES.has(key));
const addressOf = (row, column) => ({ cell: column.cell.id, case: row.key, in: column.mode ?? "" });
const fits = (key, value) => !view[key] || view[key] === value;
const isCellShown = (cell) => fits("framework", cell.framework) && fits("device", cell.device);
const isColumnShown = ({ cell, mode }) => isCellShown(cell) && fits("mode", mode);

function openSquare() {
  const row = rows.get(view.case);
  const column = columns.find(({ cell, mode }) => cell.id === view.cell && (mode ?? "") === view.in);
  return row && column ? { row, column } : null;
}

/** Whether the filters leave out the framework, device or mode of what the panel shows. */
function isOpenElsewhere() {
  const square = openSquare();
  if (square) return !isColumnShown(square.column);
  const cell = cells.find(({ id }) => id === view.cell);
  if (cell) return !isCellShown(cell);
  return causes.has(view.cause) && !fits("framework", causes.get(view.cause).framework);
}

/** A test of whether a verdict is what the legend, "Differences only" and a chosen cause ask for. */
function verdictFilter() {
  const chosen = chosenKeys().map((key) => CHOICES.get(key));
  const marks = chosen.filter((choice) => choice.glyph);
  const categories = chosen.filter((choice) => !choice.glyph);
  return ({ mark, category, cause }) =>
    (!marks.length || marks.includes(mark))
    && (!categories.length || categories.includes(category))
    && (!view.differences || mark.departs)
    && fits("of", cause?.key);
}

/**
 * The lines with an unexpected outcome come first, as one group, and `failure` is the first such column.
 * `hidden` counts the unexpected outcomes that the filters leave out.
 */
function select() {
  const shown = new Set(columns.filter(isColumnShown));
  const isWanted = verdictFilter();
  const isCandidate = (row) => {
    for (const [column, { verdict }] of row.squares) if (shown.has(column) && isWanted(verdict)) return true;
    return false;
  };
  const textsOf = (row) => {
    const texts = [];
    for (const [column, { verdict }] of row.squares) {
      if (shown.has(column)) texts.push(columnText(column), verdictText(verdict));
    }
    return texts;
  };
  const candidates = ROWS_BY_TOPIC.filter((row) => fits("topic", row.topic) && isCandidate(row));
  const { found, near } = search(view.q, candidates, rowText, textsOf);

  const [first, rest] = [[], []];
  const unexpected = { name: "Unexpected", size: 0, alarming: true };
  const groups = new Map();
  let hidden = UNEXPECTED_OUTCOMES;
  // The topic with the best match comes first.
  for (const row of [...Map.groupBy(found, ({ topic }) => topic).values()].flat()) {
    const failures = row.failures.filter((column) => shown.has(column));
    hidden -= failures.length;
    if (!groups.has(row.topic)) groups.set(row.topic, { name: row.topic || "no topic", size: 0 });
    const group = failures.length ? unexpected : groups.get(row.topic);
    group.size += 1;
    (failures.length ? first : rest).push({ row, group, failure: failures[0] });
  }
  return { columns: [...shown], lines: first.concat(rest), failing: first.length, hidden, near };
}

const ROWS_BY_TOPIC = [...topics.values()].flat();
const UNEXPECTED_OUTCOMES = cells.flatMap((cell) => [...cell.counts])
  .reduce((sum, [mark, count]) => sum + (mark.unexpected ? count : 0), 0);
