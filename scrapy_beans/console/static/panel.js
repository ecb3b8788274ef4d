// A part of the page that follows the crawl, and holds still while someone reads it.

import { byId } from "./dom.js";

const AIMING = 1500;

function isInUse(node) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(node, true);
  return isSelected || node.querySelector("details[open], :focus-visible") !== null;
}

/** Returns a function that shows data as `draw(data, node)` renders it. */
export function panel(id, draw) {
  const node = byId(id);
  let shown, latest;
  let pointed = -Infinity;
  // A row must not move from under a pointer that is about to click it.
  for (const type of ["pointermove", "pointerdown"]) node.addEventListener(type, () => (pointed = performance.now()));

  /** What is `final` is shown at once, since no later call would show it. */
  function show(data, final = false) {
    latest = data;
    const key = JSON.stringify([data, node.clientWidth]);
    const isHeld = !final && key !== shown && shown !== undefined && isInUse(node);
    (node.closest(".card") ?? node).classList.toggle("held", isHeld);
    if (key === shown || isHeld || (!final && performance.now() - pointed < AIMING)) return;
    shown = key;
    node.replaceChildren(...[draw(data, node)].flat());
  }

  for (const type of ["resize", "hashchange"]) addEventListener(type, () => latest && show(latest));
  return show;
}
