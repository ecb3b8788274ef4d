// A short way through the page for the keyboard, and a focus that is never lost.

import { byId, el } from "./dom.js";

const PANELS = "#overview-view .scroll";
const ROWS = "a[href], summary";
const STEPS = { ArrowDown: 1, ArrowUp: -1 };

const isUsable = (node) => node.isConnected && !node.disabled && node.checkVisibility();

function focusOn(node, options) {
  if (!node.matches("a, button, input, select, textarea, [tabindex], [contenteditable]")) node.tabIndex = -1;
  node.focus(options);
}

/** A panel is one tab stop, and the arrow keys go through its rows. Its buttons stay stops of their own. */
function foldRows(panel) {
  const rows = panel.querySelectorAll(ROWS);
  for (const row of rows) row.tabIndex = -1;
  if (rows.length) panel.tabIndex = 0;
}

function moveInPanel(event) {
  const panel = event.currentTarget;
  const rows = [...panel.querySelectorAll(ROWS)].filter(isUsable);
  const at = rows.indexOf(document.activeElement);
  const moves = { Home: rows[0], End: rows.at(-1), Escape: panel };
  const target = event.key in STEPS ? rows[at + STEPS[event.key]] : moves[event.key];
  if (!target) return;
  event.preventDefault();
  target.focus();
}

function showSkipLinks() {
  const cards = [...document.querySelectorAll("main .card")].filter((card) => card.querySelector("h2") && isUsable(card));
  const links = cards.map((card) => {
    const link = el("a", { href: location.hash || "#", tabindex: -1 }, card.querySelector("h2").firstChild.textContent.trim());
    link.onclick = (event) => {
      event.preventDefault();
      focusOn(card);
    };
    return link;
  });
  byId("skip-links").replaceChildren(...links);
}

/** When the control in focus is hidden, disabled or removed, the focus goes to the nearest part around it. */
function keepFocus() {
  let path = [];
  document.addEventListener("focusin", (event) => (path = event.composedPath().filter((node) => node instanceof Element)));
  document.addEventListener("pointerdown", () => (path = []));
  const rescue = () => {
    const [lost] = path;
    if (!lost || isUsable(lost) || ![lost, document.body].includes(document.activeElement)) return;
    const heir = path.find((node) => node.matches(".scroll, .card, header") && isUsable(node));
    focusOn(heir ?? document.querySelector("main"), { preventScroll: true });
  };
  const watched = { subtree: true, childList: true, attributeFilter: ["hidden", "disabled"] };
  new MutationObserver(rescue).observe(document.body, watched);
}

export function wireKeyboard() {
  for (const panel of document.querySelectorAll(PANELS)) {
    Object.assign(panel, { role: "group", onkeydown: moveInPanel });
    panel.ariaLabel = `Rows of ${panel.closest(".card").querySelector("h2").firstChild.textContent.trim()}`;
    new MutationObserver(() => foldRows(panel)).observe(panel, { childList: true });
  }
  byId("skip").addEventListener("focus", showSkipLinks);
  byId("skip").onkeydown = moveInPanel;
  keepFocus();
}
