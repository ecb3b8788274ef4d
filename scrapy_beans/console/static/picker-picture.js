// The picture of a page. It is built node by node in a frame that may run and load nothing.

import { byId } from "./dom.js";

const STYLE = `
  html, body { overflow: visible !important; visibility: visible !important; opacity: 1 !important; }
  body { display: block !important; }
  * { cursor: crosshair !important; pointer-events: auto !important; animation: none !important; transition: none !important; scroll-behavior: auto !important; }
  :where(a) { color: #1a4fa0; }
  :where(img) { max-width: 100%; }
  :where(img:not([src])) { display: inline-block; min-width: 24px; min-height: 24px; overflow: hidden; background: #8882; }
  .beans-data { font: 13px/1.7 ui-monospace, monospace; overflow-wrap: anywhere; }
  .beans-data i { color: #646b70; font-style: normal; }
  [beans-read] { outline: 2px solid #216e4e !important; outline-offset: -1px !important; }
  [beans-over], [beans-current] { outline: 2px dashed #d9730d !important; outline-offset: -1px !important; }`;

const frame = () => byId("picker-frame").contentDocument;
let nodes = [];
let places = new Map();
let matches = [];
let current = null;

const ownTexts = (element) => [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
const isValue = (element) => element.localName === "img" || ownTexts(element).length > 0;
const values = () => [...places.keys()].filter((each) => isValue(each) && each.checkVisibility({ visibilityProperty: true }));

function mark(name, elements) {
  for (const each of frame().querySelectorAll(`[${name}]`)) each.removeAttribute(name);
  for (const each of elements) each?.setAttribute(name, "");
}

function moveTo(element) {
  current = element;
  mark("beans-current", [element]);
  // Not scrollIntoView, which would move the console too.
  const view = frame().defaultView;
  const box = element?.getBoundingClientRect();
  if (box && (box.top < 0 || box.bottom > view.innerHeight)) view.scrollBy(0, box.top - view.innerHeight / 3);
}

/** What the user sees at a point, also under the empty layers that many pages spread over their content. */
function valueAt({ clientX: x, clientY: y, target }) {
  const isHit = (text) => {
    const range = frame().createRange();
    range.selectNodeContents(text);
    return [...range.getClientRects()].some((box) => x >= box.left && x <= box.right && y >= box.top && y <= box.bottom);
  };
  const stack = frame().elementsFromPoint(x, y);
  return stack.find((each) => each.localName === "img" || ownTexts(each).some(isHit)) ?? target;
}

function listen(page, pick) {
  const choose = (element, byKey) => {
    if (!places.has(element)) return;
    current = element;
    mark("beans-current", [element]);
    pick({ place: places.get(element) }, byKey);
  };
  page.onmousemove = (event) => mark("beans-over", [valueAt(event)]);
  page.documentElement.onmouseleave = () => mark("beans-over", []);
  page.onmousedown = (event) => event.target.closest("select, input, textarea") && event.preventDefault();
  page.onclick = (event) => {
    event.preventDefault();
    choose(valueAt(event), false);
  };
  page.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (!step && event.key !== "Enter") return;
    event.preventDefault();
    if (!step) return choose(current, true);
    const all = values();
    moveTo(all[Math.max(0, Math.min(all.length - 1, all.indexOf(current) + step))]);
  };
}

export async function draw(copy, pick) {
  const holder = byId("picker-frame");
  if (!frame()?.URL.endsWith("/frame") || frame().readyState !== "complete") {
    await new Promise((resolve) => holder.addEventListener("load", resolve, { once: true }));
  }
  const page = frame();
  [nodes, places, matches, current] = [[], new Map(), [], null];
  for (const [parent, name, attributes, place] of copy) {
    const node = attributes ? page.createElement(name) : page.createTextNode(name);
    for (const [key, value] of Object.entries(attributes ?? {})) node.setAttribute(key, value);
    if (node.matches?.("button, input, select, textarea, summary")) node.tabIndex = -1;
    if (place != null) places.set(node, place);
    nodes[parent]?.append(node);
    nodes.push(node);
  }
  const root = nodes[0] ?? page.createElement("html");
  root.append(Object.assign(page.createElement("style"), { textContent: STYLE }));
  page.documentElement.replaceWith(root);
  listen(page, pick);
}

export function addFiles({ sheets, images }) {
  for (const sheet of sheets) for (const index of sheet.nodes) nodes[index].textContent = sheet.text;
  for (const image of images) for (const index of image.nodes) nodes[index].src = image.data;
}

/** Without its styles, a page also shows what it hides until a script runs. */
export function setStyled(isStyled) {
  for (const node of nodes) {
    if (node.localName === "style") node.disabled = !isStyled;
    if (!places.has(node) || nodes[1].className === "beans-data") continue;
    for (const name of ["style", "hidden"]) {
      const [from, to] = isStyled ? [`beans-${name}`, name] : [name, `beans-${name}`];
      if (!node.hasAttribute(from)) continue;
      node.setAttribute(to, node.getAttribute(from));
      node.removeAttribute(from);
    }
  }
}

export function markRead(wanted) {
  const numbers = new Set(wanted);
  mark("beans-read", [...places].filter(([, place]) => numbers.has(place)).map(([element]) => element));
}

/** Returns the number of matches: the innermost elements that show the text. */
export function find(text) {
  const plain = (each) => each.replace(/\s+/g, " ").toLowerCase();
  const wanted = plain(text);
  const has = (element) => places.has(element) && plain(element.textContent + (element.alt ?? "")).includes(wanted);
  const innermost = (element) => ![...element.children].some(has);
  matches = text ? [...places.keys()].filter((each) => has(each) && innermost(each) && each.checkVisibility()) : [];
  return matches.length;
}

export const isBlank = () => !values().length;
export const scrollToTop = () => frame().defaultView.scrollTo(0, 0);
export const show = (index) => moveTo(matches[index] ?? null);
export const chosen = () => (current ? { place: places.get(current) } : null);
