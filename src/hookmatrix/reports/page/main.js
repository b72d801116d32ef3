// The controls, and the start.

const MENUS = {
  framework: cells.map((cell) => cell.framework),
  device: cells.map((cell) => cell.device),
  mode: columns.map((column) => column.mode),
  topic: [...topics.keys()],
};
const NO_FILTERS = Object.fromEntries(FILTERS.map((key) => [key, ""]));
const MOST_CHOICES = 1000;
const ROOM_FOR_RESULTS = 200;
/** What has the focus again when the panel closes. Null for a square, since the grid's cursor is on it. */
let opener = null;
/** The tab and the filters that are drawn. */
let drawnView = null;

function open(address) {
  if (!byId("panel").contains(document.activeElement)) opener = address.case ? null : document.activeElement;
  Object.assign(view, NOTHING_OPEN, address);
  writeAddress("opening");
  drawPanel();
  byId("panel").focus({ preventScroll: true });
}

function close() {
  Object.assign(view, NOTHING_OPEN);
  writeAddress();
  draw();
}

function filter(changes, run = null) {
  Object.assign(view, changes);
  if (isOpenElsewhere()) Object.assign(view, NOTHING_OPEN);
  writeAddress(run);
  draw();
  // On a phone the cards and the filters can fill the screen.
  const room = innerHeight - byId("shown").getBoundingClientRect().bottom;
  if (room < ROOM_FOR_RESULTS) byId("behaviours").scrollIntoView();
}

/** Bring the page up to date with the view. The results are drawn again only if they changed, to keep the place. */
function draw() {
  const hadFocus = byId("panel").contains(document.activeElement);
  const wanted = JSON.stringify(["tab", ...FILTERS].map((key) => view[key]));
  if (wanted !== drawnView) {
    drawnView = wanted;
    drawResults();
    showTop();
  }
  drawPanel();
  if (hadFocus && byId("panel").hidden) (opener?.isConnected ? opener : grid.cursor)?.focus({ preventScroll: true });
}

/** Scroll back to the first result, if the reader is past it. */
function showTop() {
  byId("scroller").scrollTop = 0;
  if (byId("filters").getBoundingClientRect().top < 0) byId("behaviours").scrollIntoView();
}

function drawResults() {
  const tab = TABS.includes(view.tab) ? view.tab : "";
  byId("scroller").hidden = byId("keys").hidden = tab !== "";
  byId("listing").replaceChildren();
  const count = tab ? drawListing(tab) : drawGrid();
  byId("count").replaceChildren(make("span", count, causeFilterNote()));
  for (const each of byId("tabs").children) each.setAttribute("aria-pressed", each.value === tab);
  byId("q").value = view.q;
  for (const key of Object.keys(MENUS)) drawMenu(key);
  byId("differences").checked = Boolean(view.differences);
  byId("reset").hidden = !isFiltered();
  drawLegend();
}

/** A filter that is in force always shows, even if the address gave it a value that these results lack. */
function drawMenu(key) {
  const menu = byId(key);
  const isOffered = [...menu.options].some(({ value }) => value === view[key]);
  if (!isOffered) menu.append(new Option(view[key], view[key]));
  menu.value = view[key];
  menu.hidden = menu.options.length === 1;
}

const causeFilterNote = () => view.of && ` Only the cause: ${causes.get(view.of)?.summary ?? view.of}`;
const isFiltered = () => FILTERS.some((key) => view[key]);
const nearNote = (near) => near && make("b", " Nothing has all of these words, so these are the nearest matches.");

/** Return the words that go above the grid. */
function drawGrid() {
  const { hidden, near, ...selection } = select();
  Object.assign(grid, selection);
  drawFrom(0);
  return [
    isFiltered() && `${number(grid.lines.length)} of ${counted(rows.size, "case")}.`,
    nearNote(near),
    !grid.columns.some((column) => column.ran) && " Nothing ran there.",
    hidden && make("b.reason", ` The filters hide ${counted(hidden, "unexpected outcome")}.`),
  ];
}

/** Return the words that go above the list. */
function drawListing(tab) {
  const { found, near } = selectCauses();
  let shown = found.length;
  if (tab === "causes") drawCauses(found);
  else shown = drawChanges(found);
  const failures = `${counted(UNEXPECTED_OUTCOMES, "unexpected outcome")}: see Cases.`;
  return [
    `${number(shown)} of ${counted(causes.size, "cause")}.`,
    nearNote(near),
    UNEXPECTED_OUTCOMES && make("b.reason", ` The run has ${failures}`),
  ];
}

function legendChip(choice) {
  const toggle = () => {
    const others = chosenKeys().filter((key) => key !== choice.key);
    filter({ show: (chosenKeys().includes(choice.key) ? others : [...others, choice.key]).join(",") });
  };
  const attributes = { value: choice.key, title: choice.meaning };
  const sign = choice.glyph ? badge(choice) : make(`span.mark.sample${isMeant(choice) ? ".intended" : ""}`);
  return button("button.chip", toggle, attributes, sign, choice.ofSquares ?? choice.name, " ", make("small"));
}

/** The counts are those of the columns that are shown. */
function drawLegend() {
  const shown = columns.filter(isColumnShown);
  for (const chip of byId("legend").querySelectorAll("button")) {
    const total = shown.reduce((sum, column) => sum + (column.counts.get(CHOICES.get(chip.value)) ?? 0), 0);
    const chosen = chosenKeys().includes(chip.value);
    chip.hidden = !total && !chosen;
    chip.lastChild.textContent = number(total);
    chip.setAttribute("aria-pressed", chosen);
  }
  byId("legend").lastChild.hidden = shown.every(({ cell, ran }) => ran && cell.finished);
}

function followAddress() {
  readAddress();
  draw();
  if (!byId("panel").hidden) byId("panel").focus({ preventScroll: true });
}

const TABS = ["", causes.size && "causes", overview.histories.length && "changes"];
for (const tab of byId("tabs").children) {
  tab.hidden = !TABS.includes(tab.value);
  tab.addEventListener("click", () => filter({ tab: tab.value }));
}
byId("tabs").hidden = !TABS.some(Boolean);

for (const [key, values] of Object.entries(MENUS)) {
  const choices = [...new Set(values)].filter(Boolean);
  const useful = choices.length > 1 && choices.length <= MOST_CHOICES;
  if (useful) byId(key).append(...choices.map((choice) => new Option(choice, choice)));
  byId(key).addEventListener("change", ({ target }) => filter({ [key]: target.value }));
}
byId("q").addEventListener("input", ({ target }) => filter({ q: target.value }, "typing"));
byId("differences").addEventListener("change", ({ target }) => filter({ differences: target.checked ? "1" : "" }));
byId("reset").addEventListener("click", () => {
  filter(NO_FILTERS);
  byId("q").focus();
});
byId("close").addEventListener("click", close);
// The page keeps the reader's place itself.
history.scrollRestoration = "manual";
addEventListener("hashchange", followAddress);
addEventListener("resize", coverPage);
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !byId("panel").hidden) close();
  else if (event.key === "/" && !event.target.matches("#q, select")) byId("q").focus();
  else return;
  event.preventDefault();
});

byId("legend").append(...Array.from(CHOICES.values(), legendChip));
byId("legend").append(make("span.chip.plain", make("span.mark.void"), "not run, or does not count"));
byId("behaviours").hidden = !rows.size;
if (overview.withoutRun) {
  const releases = cells.map((cell) => `${cell.framework} ${cell.framework_version}`).join(", ");
  byId("facts").textContent = `As recorded on the CPU with ${releases}. The reviews are model-labelled.`;
} else {
  drawFacts();
  drawCells();
}
followAddress();
byId("pending").remove();
