// The view: its filters and the open square, as the address keeps them, and the rows and columns that they leave.

const FILTERS = ["q", "framework", "device", "mode", "topic", "show", "differences"];
const NOTHING_OPEN = { cell: "", case: "", in: "" };
const view = {};

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of [...FILTERS, ...Object.keys(NOTHING_OPEN)]) view[key] = given.get(key) ?? "";
}

function writeAddress() {
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`);
}

const chosenMarks = () => view.show.split(",").filter((key) => MARKS.has(key));
const addressOf = (row, column) => ({ cell: column.cell.id, case: row.key, in: column.mode ?? "" });

function openSquare() {
  const row = rows.get(view.case);
  const column = columns.find(({ cell, mode }) => cell.id === view.cell && (mode ?? "") === view.in);
  return row && column ? { row, column } : null;
}

function searchText(row) {
  row.text ??= joined([row.key, row.topic, row.summary, ...Array.from(row.squares.values(), (each) => each.reason)])
    .toLowerCase();
  return row.text;
}

/**
 * The lines with an unexpected outcome come first, as one group, and `failure` is the first such column.
 * `hidden` counts the unexpected outcomes that the filters leave out.
 */
function select() {
  const fits = (key, value) => !view[key] || view[key] === value;
  const shown = new Set(columns.filter(({ cell, mode }) =>
    fits("framework", cell.framework) && fits("device", cell.device) && fits("mode", mode)));
  const words = view.q.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = chosenMarks();
  const [first, rest] = [[], []];
  let hidden = 0;
  for (const [topic, members] of topics) {
    const group = { name: topic || "no topic", size: 0 };
    for (const row of members) {
      let [present, departs, matches, failure, failures, visible] = [false, false, !wanted.length, null, 0, 0];
      for (const [column, result] of row.squares) {
        const mark = markOf(result);
        failures += mark.unexpected;
        if (!shown.has(column)) continue;
        present = true;
        departs ||= mark.departs;
        matches ||= wanted.includes(mark.key);
        visible += mark.unexpected;
        if (mark.unexpected) failure ??= column;
      }
      const kept = present && matches && (departs || !view.differences) && fits("topic", topic)
        && words.every((word) => searchText(row).includes(word));
      hidden += failures - (kept ? visible : 0);
      if (!kept) continue;
      if (!failure) group.size += 1;
      (failure ? first : rest).push({ row, group, failure });
    }
  }
  const unexpected = { name: "Unexpected", size: first.length, alarming: true };
  for (const line of first) line.group = unexpected;
  return { columns: [...shown], lines: first.concat(rest), hidden };
}
