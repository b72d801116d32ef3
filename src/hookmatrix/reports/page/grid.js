// The grid. Only the lines from `from` to `to` are in the page, and more are added as the reader nears the end.
// The first `pinned` lines, which are failures, stay in it wherever the reader goes.

const SQUARES_AT_ONCE = 4000;
const table = byId("grid");
const grid = { columns: [], lines: [], failing: 0, pinned: 0, from: 0, to: 0, drawn: new Map(), cursor: null };

const batchSize = () => Math.max(10, Math.min(200, Math.floor(SQUARES_AT_ONCE / grid.columns.length)));

function columnStyle(column, index) {
  const edge = column.cell !== grid.columns[index - 1]?.cell;
  return `${edge ? ".edge" : ""}${column.ran && column.cell.finished ? "" : ".void"}`;
}

function spanning(keyOf, tag, content) {
  return [...Map.groupBy(grid.columns, keyOf).values()].map((run) =>
    make(tag, { colspan: run.length, scope: "colgroup" }, content(run[0].cell, run.length)));
}

/** A cell's name without its framework. Where a framework has several versions, each cell's stands under its name. */
function cellHeading(cell) {
  if (!cell.framework) return "";
  const { id, framework, version } = cell;
  const name = id.startsWith(`${framework}_`) ? id.slice(framework.length + 1) : id;
  const siblings = cells.filter((other) => other.framework === framework && other.cases.length);
  const varies = siblings.some((other) => other.version !== version);
  if (!version || !varies) return make("span", { title: id }, name);
  const rest = name.split("-").filter((part) => part !== version.split("+")[0] && part !== cell.definition?.version);
  return make("span", { title: id }, rest.join("-"), make("b.version", version));
}

function heading() {
  const modes = grid.columns.map((column, index) => {
    const { cell, mode, ran } = column;
    const name = mode ?? (cell.framework ? ran && "no mode" : cell.id);
    const note = cell.finished ? !ran && "not run" : cell.stale ? "stale" : cell.status.replace("-", " ");
    const label = make("span", name, note && make("small", name && " ", note));
    return make(`th${columnStyle(column, index)}`, { scope: "col", title: joined([placeOf(column), note]) }, label);
  });
  const corner = () => make("td.name");
  const frameworks = grid.columns.some(({ cell }) => cell.framework) && [
    make("tr.frameworks", corner(), spanning(({ cell }) => cell.framework, "th.edge", (cell) => cell.framework)),
    make("tr.devices", corner(), spanning(({ cell }) => cell, "th.edge", cellHeading)),
  ];
  return make("thead", frameworks, make("tr.modes", make("th.name", { scope: "col" }, "Behaviour"), modes));
}

function square(row, column, index) {
  const result = row.squares.get(column);
  const { mark, category, reason } = result?.verdict ?? {};
  const caveat = mark && !column.cell.finished && `but the cell is ${column.cell.wording}`;
  const outcome = mark ? joined([mark.name, isMeant(category) && (category.ofSquares ?? category.name), caveat], ", ") : absence(column);
  const label = `${placeOf(column)}: ${outcome}`;
  const attributes = { tabindex: -1, "aria-label": label, title: joined([label, firstLine(reason)], "\n") };
  if (row.key === view.case && column === openSquare()?.column) attributes["aria-selected"] = true;
  return make(`td.square${columnStyle(column, index)}`, attributes, mark && badge(mark, category));
}

function drawLine({ row, group, failure }, index) {
  const above = grid.drawn.has(index - 1) && grid.lines[index - 1];
  const repeated = above && above.group === group && above.row.summary === row.summary;
  const name = failure || row.summary ? row.key : row.key.replace(`${row.topic}::`, "");
  const reason = row.squares.get(failure)?.verdict.reason;
  const title = make(
    "th.name",
    { scope: "row" },
    make("code", foldable(name)),
    row.summary && !repeated && make("small", row.summary),
    failure && make("span.reason", joined([placeOf(failure), firstLine(reason)], ": ")),
  );
  const element = make("tr", { "data-line": index }, title, grid.columns.map((column, at) => square(row, column, at)));
  grid.drawn.set(index, element);
  return element;
}

function appendLine(index) {
  const line = grid.lines[index];
  if (!grid.drawn.has(index - 1) || line.group !== grid.lines[index - 1].group) {
    const { name, size, alarming } = line.group;
    const title = make("span", name, " ", make("small", number(size)));
    const header = make("th", { scope: "rowgroup", colspan: grid.columns.length + 1 }, title);
    table.append(make(alarming ? "tbody.alarming" : "tbody", make("tr.topic", header)));
  }
  table.lastChild.append(drawLine(line, index));
}

function drawMore() {
  const end = Math.min(grid.lines.length, grid.to + batchSize());
  for (; grid.to < end; grid.to++) appendLine(grid.to);
  byId("later").hidden = grid.to === grid.lines.length;
}

/** The row that stands for the lines between the pinned ones and `from`. */
function gap() {
  const failures = Math.min(grid.failing, grid.from) - grid.pinned;
  const text = `Show earlier rows${failures ? ` (${number(failures)} unexpected)` : ""}`;
  const earlier = button("button.link", () => drawFrom(grid.from - batchSize()), { id: "earlier" }, text);
  return make("tbody", make("tr.topic", make("th", { colspan: grid.columns.length + 1 }, make("span", earlier))));
}

function drawFrom(line) {
  const pinned = Math.min(grid.failing, batchSize());
  const hasGap = line > pinned;
  grid.pinned = hasGap ? pinned : 0;
  grid.from = grid.to = hasGap ? line : 0;
  grid.drawn.clear();
  table.replaceChildren(grid.lines.length ? heading() : "");
  for (let index = 0; index < grid.pinned; index++) appendLine(index);
  if (hasGap) table.append(gap());
  drawMore();
  if (grid.lines.length) moveCursor(grid.from, 0);
}

/** Make a square the grid's one stop for the Tab key, drawing its line if need be. */
function moveCursor(line, place) {
  const isJustAhead = line >= grid.to && line < grid.to + batchSize();
  if (!grid.drawn.has(line) && !isJustAhead) drawFrom(line - Math.floor(batchSize() / 2));
  if (!grid.drawn.has(line)) drawMore();
  grid.cursor?.setAttribute("tabindex", -1);
  grid.cursor = grid.drawn.get(line).cells[place + 1];
  grid.cursor.tabIndex = 0;
  return grid.cursor;
}

const positionOf = (element) => [Number(element.parentNode.dataset.line), element.cellIndex - 1];

function markOpenSquare() {
  table.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  const opened = openSquare();
  if (!opened || byId("scroller").hidden) return;
  const [line, place] = [grid.lines.findIndex(({ row }) => row === opened.row), grid.columns.indexOf(opened.column)];
  if (line < 0 || place < 0) return;
  moveCursor(line, place).setAttribute("aria-selected", true);
  fit();
  grid.cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function activate(element) {
  const [line, place] = positionOf(element);
  moveCursor(line, place);
  open(addressOf(grid.lines[line].row, grid.columns[place]));
}

/** A row's name stands for its gravest square, which may have scrolled out of sight. */
function gravest(line) {
  const squares = Array.from(MARKS.values(), (mark) => line.querySelector(`.mark.${mark.style}`)?.parentNode);
  return squares.find(Boolean);
}

table.addEventListener("click", ({ target }) => {
  const line = target.closest("[data-line]");
  const element = target.closest(".square") ?? (line && getSelection().isCollapsed && gravest(line));
  if (element) activate(element);
});

table.addEventListener("keydown", (event) => {
  if (!event.target.matches(".square") || event.altKey || event.metaKey) return;
  const [line, place] = positionOf(event.target);
  const goal = {
    ArrowUp: [line - 1, place],
    ArrowDown: [line + 1, place],
    ArrowLeft: [line, place - 1],
    ArrowRight: [line, place + 1],
    PageUp: [line - 10, place],
    PageDown: [line + 10, place],
    Home: event.ctrlKey ? [0, place] : [line, 0],
    End: event.ctrlKey ? [Infinity, place] : [line, Infinity],
  }[event.key];
  const within = (value, list) => Math.max(0, Math.min(value, list.length - 1));
  if (goal) moveCursor(within(goal[0], grid.lines), within(goal[1], grid.columns)).focus();
  else if (event.key === "Enter" || event.key === " ") activate(event.target);
  else return;
  event.preventDefault();
});

byId("later").addEventListener("click", drawMore);
new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && drawMore(), {
  rootMargin: "600px",
}).observe(byId("later"));

/** A heading sticks to the nearest box that scrolls, so the grid gets a box of its own only when it is too wide. */
function fit() {
  byId("scroller").classList.toggle("scrolls", table.offsetWidth > byId("scroller").clientWidth + 1);
  byId("scroller").style.scrollPaddingLeft = `${table.querySelector(".name")?.offsetWidth ?? 0}px`;
  for (const box of [byId("scroller"), document.documentElement]) {
    box.style.scrollPaddingTop = `${table.tHead?.offsetHeight ?? 0}px`;
  }
}

/** Make a change that moves the layout, such as opening the panel, and keep an element where it was on the screen. */
function keepingPlace(element, change) {
  const before = element?.getBoundingClientRect();
  change();
  fit();
  if (!before?.height || !element.isConnected) return;
  const drift = () => element.getBoundingClientRect().top - before.top;
  const scroller = byId("scroller");
  if (scroller.contains(element) && scroller.matches(".scrolls")) {
    scroller.scrollTop += drift();
  }
  scrollBy(0, drift());
}

/** The line that the reader is at: the cursor's if it is on the screen, or else the one in the middle. */
function readersPlace() {
  const isOnScreen = (element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  if (grid.cursor && isOnScreen(grid.cursor)) return grid.cursor;
  const onScreen = [...grid.drawn.values()].filter(isOnScreen);
  return onScreen[Math.floor(onScreen.length / 2)];
}

const fitting = new ResizeObserver(() => requestAnimationFrame(fit));
fitting.observe(table);
fitting.observe(byId("behaviours"));
