// The flame graph, and the callers, callees and lines of whatever is selected in it.
"use strict";
/* global view, shownPanel */
/* exported setUpFlame */

/**
 * @typedef { { index: number, parent: Call | null, place: number, total: number, own: number, children: Call[], price?: Price } } Call
 * @typedef { { tone: string, gain: number, words: string } } Price
 * @typedef { Price & { row: HTMLElement } } Result
 */

const FRAME_HEIGHT = 22;
/** In percent of the width. */
const NARROWEST_FRAME = 0.15;
const MOST_NEIGHBOURS = 10;

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {number} percent */
const asShare = (percent) => `${percent.toFixed(1)}%`;

/**
 * A call and its callers, innermost first.
 * @param {Call | null} call
 * @returns {Call[]}
 */
const lineage = (call) => (call ? [call, ...lineage(call.parent)] : []);

/** The shown ranking's results, by place. */
function shownResults() {
  /** @type {Map<number, Result>} */
  const results = new Map();
  for (const row of shownPanel()?.querySelectorAll("tr[data-place]") ?? []) {
    if (!(row instanceof HTMLTableRowElement)) continue;
    const words = [row.querySelector(".gain"), row.querySelector(".interval"), row.querySelector(".verdict")];
    results.set(Number(row.dataset.place), {
      row,
      tone: row.classList[0],
      gain: row.querySelector(".gain") ? Number(row.cells[3].dataset.value) : NaN,
      words: words.flatMap((part) => part?.textContent ?? []).join(" "),
    });
  }
  return results;
}

class Flame {
  /** @param {HTMLElement} section */
  constructor(section) {
    /** @type { { places: [string, string][], nodes: [number, number, number, number][], prices: ([number, string, string] | null)[] } } */
    const { places, nodes, prices } = JSON.parse(section.dataset.tree ?? "");
    this.places = places;
    /** @type {Call} */
    this.all = { index: -1, parent: null, place: -1, total: 100, own: 0, children: [] };
    /** @type {Call[]} */
    this.calls = [];
    for (const [above, place, total, own] of nodes) {
      const parent = this.calls[above] ?? this.all;
      const priced = prices[this.calls.length];
      const price = priced ? { gain: priced[0], words: `${priced[1]} on this path`, tone: priced[2] } : undefined;
      this.calls.push({ index: this.calls.length, parent, place, total, own, children: [], price });
      parent.children.push(this.calls[this.calls.length - 1]);
    }
    this.results = shownResults();
    /** @type {Map<Element, { call: Call, depth: number, left: number, width: number }>} */
    this.drawn = new Map();
  }

  /** @param {number} place */
  name = (place) => this.places[place]?.[0] ?? "all";
  /** @param {Call} call */
  isLine = (call) => this.places[call.place]?.[1] === "line";

  /**
   * What a call gains: on its own path where that is known, which it is for the first progress point.
   * @param {Call} call
   * @returns {Price | undefined}
   */
  priceOf = (call) => (shownPanel()?.id === "point-1" && call.price) || this.results.get(call.place);

  /**
   * What is drawn under a call. A line that is not in the ranking gives its room to what it calls.
   * @param {Call} call
   * @returns {Call[]}
   */
  shownChildren(call) {
    const isShown = (/** @type {Call} */ child) =>
      !this.isLine(child) || this.results.has(child.place) || String(child.place) === view.get("place");
    const children = call.children.flatMap((child) => (isShown(child) ? [child] : this.shownChildren(child)));
    return children.sort((a, b) => b.total - a.total);
  }

  /**
   * The time in a call's own code, its lines included.
   * @param {Call} call
   */
  ownTime = (call) => call.children.filter(this.isLine).reduce((own, line) => own + line.own, call.own);

  /**
   * The time under the calls that match, each moment counted once.
   * @param {(call: Call) => boolean} matches
   */
  timeIn(matches) {
    const outermost = this.calls.filter((call) => matches(call) && !lineage(call.parent).some(matches));
    return outermost.reduce((time, call) => time + call.total, 0);
  }

  /** @param {HTMLElement} frames */
  draw(frames) {
    const focused = this.drawn.get(document.activeElement ?? frames)?.call;
    const zoom = this.calls[Number(view.get("zoom") || -1)] ?? this.all;
    const wanted = view.get("search").toLowerCase();
    const matches = (/** @type {Call} */ call) => call !== this.all && this.name(call.place).toLowerCase().includes(wanted);
    const gains = this.calls.map(this.priceOf).flatMap((price) => (price?.tone === "worth-optimising" ? [price.gain] : []));
    const best = Math.max(0, ...gains);
    this.drawn.clear();
    /** @type {(call: Call, depth: number, left: number, width: number) => void} */
    const put = (call, depth, left, width) => {
      const result = this.priceOf(call);
      const frame = make("button", `frame ${result?.tone ?? "untried"}`, this.name(call.place));
      if (result && !Number.isNaN(result.gain)) {
        frame.append(" ", make("b", "", asShare(result.gain)));
      }
      frame.classList.toggle("unmatched", Boolean(wanted) && !matches(call));
      frame.classList.toggle("selected", String(call.place) === view.get("place"));
      frame.classList.toggle("strong", result?.tone === "worth-optimising" && result.gain > 0.6 * best);
      const times = `${asShare(call.total)} of the time, ${asShare(this.ownTime(call))} its own`;
      frame.title = frame.ariaLabel = `${this.name(call.place)}: ${times}; ${result?.words ?? "not tried"}`;
      frame.tabIndex = call === zoom ? 0 : -1;
      frame.style.cssText = `left:${left}%;width:${width}%;top:${depth * FRAME_HEIGHT}px`;
      frame.style.setProperty("--strength", `${Math.round(25 + (75 * (result?.gain || 0)) / (best || 1))}%`);
      this.drawn.set(frame, { call, depth, left, width });
    };
    /** @type {(call: Call, depth: number, left: number) => void} */
    const descend = (call, depth, left) => {
      for (const child of this.shownChildren(call)) {
        const width = (100 * child.total) / zoom.total;
        if (width < NARROWEST_FRAME) break;
        put(child, depth, left, Math.min(width, 100 - left));
        descend(child, depth + 1, left);
        left += width;
      }
    };
    const above = lineage(zoom).filter((call) => call === zoom || !this.isLine(call) || this.results.has(call.place));
    above.reverse().forEach((call, depth) => put(call, depth, 0, 100));
    descend(zoom, above.length, 0);
    frames.replaceChildren(...this.drawn.keys());
    frames.style.height = `${(1 + Math.max(...[...this.drawn.values()].map(({ depth }) => depth))) * FRAME_HEIGHT}px`;
    const again = [...this.drawn].find(([, { call }]) => call === focused)?.[0] ?? frames.querySelector("[tabindex='0']");
    if (focused && again instanceof HTMLElement) again.focus({ preventScroll: true });
    document.getElementById("best")?.replaceChildren(asShare(best));
    document.getElementById("found")?.replaceChildren(wanted && `${asShare(this.timeIn(matches))} of the time matches`);
  }

  /**
   * The frame that an arrow key leads to.
   * @param {Element} from
   * @param {string} key
   */
  neighbour(from, key) {
    const here = this.drawn.get(from);
    if (!here) return undefined;
    const level = (/** @type {number} */ step) => [...this.drawn].filter(([, { depth }]) => depth === here.depth + step);
    const overlaps = (/** @type {[Element, { left: number, width: number }]} */ [, { left, width }]) =>
      left < here.left + here.width - 1e-6 && here.left < left + width - 1e-6;
    const ways = {
      ArrowUp: level(-1).find(overlaps),
      ArrowDown: level(1).find(overlaps),
      ArrowLeft: level(0).filter(([, { left }]) => left < here.left).pop(),
      ArrowRight: level(0).find(([, { left }]) => left > here.left),
    };
    return Object.entries(ways).find(([way]) => way === key)?.[1]?.[0];
  }

  /**
   * A list of links to places, by the time that each stands for.
   * @param {string} title
   * @param {[number, number][]} times
   */
  list(title, times) {
    /** @type {Map<number, number>} */
    const sums = new Map();
    times.forEach(([place, time]) => place >= 0 && sums.set(place, (sums.get(place) ?? 0) + time));
    const items = [...sums].sort((a, b) => b[1] - a[1]).slice(0, MOST_NEIGHBOURS).map(([place, time]) => {
      const link = make("a", "name", this.name(place));
      link.setAttribute("href", "#selection");
      link.dataset.place = String(place);
      const gain = this.results.get(place)?.row.querySelector(".gain")?.textContent;
      return make("li", "", make("span", "hot figure", asShare(time)), " ", link, " ", make("span", "matters figure", gain ? `gains ${gain}` : ""));
    });
    return items.length ? [make("div", "", make("h4", "", title), make("ul", "", ...items))] : [];
  }

  /** @param {HTMLElement} box */
  describeSelection(box) {
    const place = Number(view.get("place") || -1);
    const calls = this.calls.filter((call) => call.place === place);
    box.hidden = !calls.length;
    if (!calls.length) return;
    /** @type {(call: Call) => [number, number]} */
    const timed = (call) => [call.place, call.total];
    const children = calls.flatMap((call) => call.children);
    const callees = children.flatMap((child) => (this.isLine(child) ? child.children : [child]));
    const own = calls.reduce((time, call) => time + this.ownTime(call), 0);
    const total = this.timeIn((call) => call.place === place);
    const result = this.results.get(place);
    const link = make("a", "", result?.words ?? "");
    link.setAttribute("href", `#${result?.row.id}`);
    const callerOf = (/** @type {Call} */ call) => lineage(call.parent).find((above) => !this.isLine(above))?.place ?? -1;
    const fromLines = calls.flatMap((call) => (call.parent && this.isLine(call.parent) ? [[call.parent.place, call.total]] : []));
    box.replaceChildren(
      make("h3", "name", this.name(place)),
      make("p", "", `${asShare(total)} of the time with what it calls, ${asShare(own)} in its own code. `, result ? link : (calls[0].price?.words ?? "Not tried.")),
      make(
        "div",
        "neighbours",
        ...this.list(this.isLine(calls[0]) ? "In" : "Callers", calls.map((call) => [callerOf(call), call.total])),
        ...this.list("Called at", fromLines.map(([line, time]) => [line, time])),
        ...this.list("Lines", children.filter(this.isLine).map(timed)),
        ...this.list("Callees", callees.map(timed)),
      ),
    );
  }
}

function setUpFlame() {
  const [section, frames, box, search] = ["flame", "frames", "selection", "search"].map((id) => document.getElementById(id));
  if (!section || !frames || !box || !(search instanceof HTMLInputElement)) return;
  const flame = new Flame(section);
  section.hidden = false;
  box.tabIndex = -1;
  view.watch(() => {
    const curves = shownPanel()?.querySelector(".curves");
    if (curves && curves.previousElementSibling !== section) curves.before(section);
    if (search.value !== view.get("search")) search.value = view.get("search");
    flame.results = shownResults();
    flame.draw(frames);
    flame.describeSelection(box);
  });
  search.addEventListener("input", () => view.set({ search: search.value }));
  document.getElementById("unzoom")?.addEventListener("click", () => view.set({ zoom: "" }, true));
  frames.addEventListener("click", ({ target }) => {
    const call = target instanceof Element ? flame.drawn.get(target.closest(".frame") ?? target)?.call : undefined;
    if (call) view.set(call === flame.all ? { zoom: "", place: "" } : { zoom: String(call.index), place: String(call.place) }, true);
  });
  frames.addEventListener("keydown", (event) => {
    if (event.key === "Escape") view.set({ zoom: "" }, true);
    if (!event.key.startsWith("Arrow") || event.altKey || !(event.target instanceof Element)) return;
    event.preventDefault();
    const next = flame.neighbour(event.target, event.key);
    if (next instanceof HTMLElement) next.focus();
  });
}
