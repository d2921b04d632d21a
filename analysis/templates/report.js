// Sorting, folding, the switch between progress points, and the theme. The page reads whole without any of it.
"use strict";

/**
 * What a cell sorts by: a number, text, or null if it has no value.
 * @param {HTMLTableCellElement} cell
 * @returns {number | string | null}
 */
function sortKey(cell) {
  const { value, text } = cell.dataset;
  return text ?? (value ? Number(value) : null);
}

/** @param {HTMLTableCellElement} heading */
function sortBy(heading) {
  const table = heading.closest("table");
  if (!table) return;
  const current = heading.getAttribute("aria-sort");
  const reversed = current === "ascending" ? "descending" : "ascending";
  const order = current ? reversed : (heading.dataset.first ?? "ascending");
  table.querySelectorAll("[aria-sort]").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", order);

  const sign = order === "ascending" ? 1 : -1;
  const collator = new Intl.Collator("en", { numeric: true });
  const body = table.tBodies[0];
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => sortKey(row.cells[heading.cellIndex]));
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return sign * (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b)));
  });
  body.append(...rows);
}

function setUpSorting() {
  for (const heading of document.querySelectorAll("th")) {
    heading.querySelector("button")?.addEventListener("click", () => sortBy(heading));
  }
}

function setUpFolding() {
  for (const button of document.querySelectorAll(".unfold")) {
    const table = button.parentElement?.querySelector(".ranking");
    const toggle = () => button.setAttribute("aria-expanded", String(!table?.classList.toggle("folded")));
    button.addEventListener("click", toggle);
    button.removeAttribute("hidden");
    toggle();
  }
}

function setUpSwitch() {
  const fieldset = document.getElementById("switch");
  if (!fieldset) return;
  const choices = [...fieldset.querySelectorAll("input")];
  const showChosen = () => {
    for (const choice of choices) document.getElementById(choice.value)?.toggleAttribute("hidden", !choice.checked);
  };
  // A link, or the back button, may lead into a panel that is hidden.
  const followLink = () => {
    const target = document.getElementById(location.hash.slice(1));
    const choice = choices.find(({ value }) => value === target?.closest(".panel")?.id);
    if (!choice || choice.checked) return;
    choice.checked = true;
    showChosen();
    target?.scrollIntoView();
  };
  fieldset.hidden = false;
  fieldset.addEventListener("change", showChosen);
  addEventListener("hashchange", followLink);
  // A reload restores the checked button without an event.
  addEventListener("pageshow", showChosen);
  showChosen();
  followLink();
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

setUpSorting();
setUpFolding();
setUpSwitch();
setUpTheme();
