// What is shown lives in the address, as `#ELEMENT&KEY=VALUE…`, so that back, reload and a copied link all keep it.
"use strict";
/* exported view, shownPanel */

const view = (() => {
  /** @type {(() => void)[]} */
  const listeners = [];
  const read = () => {
    const [element, ...rest] = location.hash.slice(1).split("&");
    return { element, values: new URLSearchParams(rest.join("&")) };
  };
  const point = () => ({ point: document.getElementById("switch") ? (shownPanel()?.id.replace("point-", "") ?? "") : "" });
  const show = () => listeners.forEach((listener) => listener());

  /** Shows the view, and takes the page and the keyboard to its element. */
  function arrive() {
    show();
    const element = document.getElementById(read().element);
    document.querySelector(".current")?.classList.remove("current");
    if (!element) return;
    element.closest("details")?.setAttribute("open", "");
    element.classList.add("current");
    element.scrollIntoView({ block: element.offsetHeight > innerHeight / 2 ? "start" : "center" });
    element.focus({ preventScroll: true });
  }

  /**
   * @param {string} element
   * @param {Record<string, string>} changes
   */
  function address(element, changes) {
    const { values } = read();
    for (const [key, value] of Object.entries(changes)) {
      if (value) values.set(key, value);
      else values.delete(key);
    }
    return `#${[element, values.toString()].join("&").replace(/&$/, "")}`;
  }

  /**
   * Goes to an element, as a link does.
   * @param {string} element
   * @param {Record<string, string>} changes
   */
  function go(element, changes) {
    // Back leads to where the link was.
    const origin = document.activeElement?.closest("[id][tabindex]");
    history.replaceState(null, "", address(origin?.id ?? "", point()));
    history.pushState(null, "", address(element, changes));
    arrive();
  }

  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    link.focus({ preventScroll: true });
    const { place } = link.dataset;
    go(link.hash.slice(1), place ? { place, zoom: "" } : {});
  });
  addEventListener("popstate", arrive);

  return {
    /** @param {string} key */
    get: (key) => read().values.get(key) ?? "",
    element: () => document.getElementById(read().element),
    /**
     * Changes the view, and leaves the page and the keyboard where they are.
     * @param {Record<string, string>} changes
     * @param {boolean} isStep Whether back undoes it.
     */
    set(changes, isStep = false) {
      history[isStep ? "pushState" : "replaceState"](null, "", address("", { ...point(), ...changes }));
      show();
    },
    /** @param {() => void} listener */
    watch: (listener) => listeners.push(listener),
    arrive,
  };
})();

/** The panel of the progress point that is shown. */
function shownPanel() {
  return document.querySelector(".panel:not([hidden])");
}
