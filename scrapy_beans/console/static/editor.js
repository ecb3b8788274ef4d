// A text area with line numbers, and a mark on the line of an error.

import { byId, el } from "./dom.js";

const area = byId("rule-text");
const lines = byId("lines");

const follow = () => (lines.style.translate = `0 ${-area.scrollTop}px`);

function number() {
  const wanted = area.value.split("\n").length;
  while (lines.childElementCount > wanted) lines.lastChild.remove();
  for (let line = lines.childElementCount + 1; line <= wanted; line++) lines.append(el("div", {}, line));
  follow();
}

/** Without a line, takes the mark away. */
export function mark(line = null) {
  lines.querySelector(".marked")?.classList.remove("marked");
  area.ariaInvalid = String(line !== null);
  if (line === null) return;
  const row = lines.children[line - 1] ?? lines.lastChild;
  row.classList.add("marked");
  area.scrollTop = row.offsetTop - area.clientHeight / 2;
}

export const text = () => area.value;

export function replace(value) {
  area.value = value;
  number();
  mark();
}

function keepIndent(event) {
  if (event.key !== "Enter" || event.isComposing) return;
  const [indent] = area.value.slice(0, area.selectionStart).split("\n").at(-1).match(/^ */);
  // Unlike setRangeText, this keeps the undo history.
  if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
}

export function wireEditor(onChange) {
  area.onscroll = follow;
  area.onkeydown = keepIndent;
  area.oninput = () => {
    number();
    mark();
    onChange();
  };
}
