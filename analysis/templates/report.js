// The ranking's order and filter, the curves' readouts, the switch between progress points, and the theme. The page reads
// whole without any of it.
"use strict";
/* global view, setUpFlame */

const UNFOLDED_ROWS = 12;

/**
 * What a cell sorts by: a number, text, or null if it has no value.
 * @param {HTMLTableCellElement} cell
 * @returns {number | string | null}
 */
function sortKey(cell) {
  const { value, text } = cell.dataset;
  return text ?? (value ? Number(value) : null);
}

/**
 * Sorts by a column, counted from 1; a negative number sorts downwards.
 * @param {HTMLTableElement} table
 * @param {number} order
 */
function sortBy(table, order) {
  const heading = table.rows[0].cells[Math.abs(order) - 1];
  const direction = order > 0 ? "ascending" : "descending";
  if (!heading || heading.ariaSort === direction) return;
  table.querySelectorAll("[aria-sort]").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", direction);

  const collator = new Intl.Collator("en", { numeric: true });
  const body = table.tBodies[0];
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => sortKey(row.cells[heading.cellIndex]));
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return Math.sign(order) * (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b)));
  });
  body.append(...rows);
}

/** @param {HTMLTableElement} table */
function setUpRanking(table) {
  const section = table.closest("section");
  const [filter, unfold] = [section?.querySelector("input"), section?.querySelector(".unfold")];
  if (!section || !filter) return;
  const order = () => Number(view.get("sort")) || 1;
  for (const heading of table.rows[0].cells) {
    const first = (heading.cellIndex + 1) * (heading.dataset.first ? -1 : 1);
    const next = () => (Math.abs(order()) === Math.abs(first) ? -order() : first);
    heading.querySelector("button")?.addEventListener("click", () => view.set({ sort: String(next()) }));
  }
  filter.addEventListener("input", () => view.set({ filter: filter.value }));
  unfold?.addEventListener("click", () => view.set({ all: view.get("all") ? "" : "1" }));
  section.querySelector(".tools")?.removeAttribute("hidden");
  view.watch(() => {
    sortBy(table, order());
    if (filter.value !== view.get("filter")) filter.value = view.get("filter");
    const wanted = filter.value.trim().toLowerCase();
    const rows = [...table.tBodies[0].rows];
    const textOf = (/** @type {HTMLTableRowElement} */ row) =>
      [...row.cells[1].querySelectorAll("[title]"), row.cells[5]].map((part) => `${part.getAttribute("title") ?? ""} ${part.textContent}`);
    const matching = rows.filter((row) => textOf(row).join(" ").toLowerCase().includes(wanted));
    const isFolded = Boolean(unfold) && !wanted && !view.get("all");
    rows.forEach((row, place) => {
      const isLinked = row === view.element();
      row.hidden = !isLinked && !matching.includes(row);
      row.classList.toggle("folded", isFolded && !isLinked && place >= UNFOLDED_ROWS);
    });
    unfold?.setAttribute("aria-expanded", String(!isFolded));
    unfold?.toggleAttribute("hidden", Boolean(wanted));
    section.querySelector("output")?.replaceChildren(wanted && `${matching.length} of ${rows.length} targets`);
  });
}

/** @param {HTMLElement} readout */
function setUpReadout(readout) {
  const [slider, chart] = [readout.querySelector("input"), readout.parentElement?.querySelector("svg")];
  if (!slider || !chart) return;
  const points = (readout.dataset.values ?? "").split(" ").map((point) => point.split(",").map(Number));
  // The plotting area, in the units of the chart's viewBox.
  const [left, width, reach] = [46, 276, Number(readout.dataset.reach)];
  const show = () => {
    const speedup = slider.valueAsNumber;
    const after = Math.max(1, points.findIndex(([tried]) => tried >= speedup));
    const [from, to] = [points[after - 1], points[after]];
    const along = (speedup - from[0]) / (to[0] - from[0]);
    const [gain, low, high] = [1, 2, 3].map((part) => (from[part] + along * (to[part] - from[part])).toFixed(1));
    readout.querySelector("output")?.replaceChildren(`At ${speedup}%: ${gain}% (${low} to ${high})`);
    chart.querySelector(".cursor")?.setAttribute("d", `M${left + (width * speedup) / reach} 10V170`);
  };
  chart.addEventListener("pointermove", ({ clientX }) => {
    const box = chart.getBoundingClientRect();
    slider.value = String(((((clientX - box.left) / box.width) * chart.viewBox.baseVal.width - left) / width) * reach);
    show();
  });
  slider.addEventListener("input", show);
  readout.hidden = false;
  show();
}

function setUpSwitch() {
  const fieldset = document.getElementById("switch");
  if (!fieldset) return;
  const choices = [...fieldset.querySelectorAll("input")];
  fieldset.hidden = false;
  choices.forEach((choice, index) => choice.addEventListener("change", () => view.set({ point: String(index + 1) }, true)));
  view.watch(() => {
    // The flame graph moves from panel to panel.
    const linked = view.element()?.closest("#flame") ? null : view.element()?.closest(".panel");
    const chosen = choices.find(({ value }) => value === (linked?.id ?? `point-${view.get("point")}`)) ?? choices[0];
    chosen.checked = true;
    for (const choice of choices) document.getElementById(choice.value)?.toggleAttribute("hidden", choice !== chosen);
  });
}

function setUpTheme() {
  const button = document.getElementById("theme");
  if (!button) return;
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const showState = () => button.setAttribute("aria-pressed", String(isDark()));
  button.addEventListener("click", () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    showState();
  });
  system.addEventListener("change", showState);
  button.hidden = false;
  showState();
}

setUpSwitch();
for (const table of document.querySelectorAll("table")) if (table.matches(".ranking")) setUpRanking(table);
for (const readout of document.querySelectorAll("label")) if (readout.matches(".readout")) setUpReadout(readout);
setUpFlame();
setUpTheme();
history.scrollRestoration = view.element() ? "manual" : "auto";
view.arrive();
