// The controls, and the start.

const MENUS = {
  framework: cells.map((cell) => cell.framework),
  device: cells.map((cell) => cell.device),
  mode: columns.map((column) => column.mode),
  topic: [...topics.keys()],
};
const MOST_CHOICES = 1000;
let opener = null;

function open(address) {
  opener = address.case ? null : document.activeElement;
  Object.assign(view, address);
  writeAddress();
  drawPanel();
  byId("panel").focus({ preventScroll: true });
}

function close() {
  Object.assign(view, NOTHING_OPEN);
  writeAddress();
  drawPanel();
  (opener ?? grid.cursor)?.focus();
}

function filter(changes) {
  Object.assign(view, changes);
  writeAddress();
  drawGrid();
}

function drawGrid() {
  const { hidden, ...selection } = select();
  Object.assign(grid, selection);
  drawFrom(0);
  for (const key of ["q", ...Object.keys(MENUS)]) byId(key).value = view[key];
  byId("differences").checked = Boolean(view.differences);
  for (const chip of byId("legend").querySelectorAll("button")) {
    chip.setAttribute("aria-pressed", chosenMarks().includes(chip.value));
  }
  const filtered = FILTERS.some((key) => view[key]);
  byId("reset").hidden = !filtered;
  byId("count").replaceChildren(make(
    "span",
    filtered && `${number(grid.lines.length)} of ${counted(rows.size, "case")}.`,
    !grid.columns.some((column) => column.ran) && " Nothing ran there.",
    hidden && make("b.reason", ` The filters hide ${counted(hidden, "unexpected outcome")}.`),
  ));
}

function legendChip(mark) {
  const total = cells.reduce((sum, cell) => sum + (cell.counts.get(mark) ?? 0), 0);
  const toggle = () => {
    const others = chosenMarks().filter((key) => key !== mark.key);
    filter({ show: (chosenMarks().includes(mark.key) ? others : [...others, mark.key]).join(",") });
  };
  const attributes = { value: mark.key, title: mark.meaning };
  return total && button("button.chip", toggle, attributes, badge(mark), mark.name, " ", make("small", number(total)));
}

function followAddress() {
  readAddress();
  drawGrid();
  drawPanel();
  if (!byId("panel").hidden) byId("panel").focus({ preventScroll: true });
}

for (const [key, values] of Object.entries(MENUS)) {
  const choices = [...new Set(values)].filter(Boolean);
  const useful = choices.length > 1 && choices.length <= MOST_CHOICES;
  byId(key).hidden = !useful;
  if (useful) byId(key).append(...choices.map((choice) => new Option(choice, choice)));
  byId(key).addEventListener("change", ({ target }) => filter({ [key]: target.value }));
}
byId("q").addEventListener("input", ({ target }) => filter({ q: target.value }));
byId("differences").addEventListener("change", ({ target }) => filter({ differences: target.checked ? "1" : "" }));
byId("reset").addEventListener("click", () => {
  filter(Object.fromEntries(FILTERS.map((key) => [key, ""])));
  byId("q").focus();
});
byId("close").addEventListener("click", close);
addEventListener("hashchange", followAddress);
addEventListener("resize", coverPage);
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !byId("panel").hidden) close();
  else if (event.key === "/" && !event.target.matches("#q, select")) byId("q").focus();
  else return;
  event.preventDefault();
});

const hatched = columns.some(({ cell, ran }) => !ran || !cell.finished);
byId("legend").append(...[...MARKS.values()].map(legendChip).filter(Boolean));
if (hatched) byId("legend").append(make("span.chip.plain", make("span.mark.void"), "not run, or does not count"));
byId("behaviours").hidden = !rows.size;
drawFacts();
drawCells();
followAddress();
byId("pending").remove();
