// A page's source, with search. It is cut into pieces, of which the browser lays out only those in view.

import { byId, el } from "./dom.js";

const PIECE = 4000;
const MARKED_AROUND = 200;
let source = "";
let starts = [];
let matches = [];
let length = 0;
let current = -1;

const box = () => byId("picker-source");

export function draw(text, pick) {
  [source, starts, matches, current] = [text, [], [], -1];
  const pieces = document.createDocumentFragment();
  for (let start = 0; start < text.length; ) {
    let piece = text.slice(start, start + PIECE);
    if (piece.length === PIECE) piece = piece.slice(0, piece.lastIndexOf("\n") + 1 || piece.lastIndexOf(">") + 1 || piece.lastIndexOf(",") + 1 || PIECE);
    starts.push(start);
    pieces.append(el("div", {}, piece));
    start += piece.length;
  }
  box().replaceChildren(pieces);
  box().onmouseup = () => selected() && pick({ value: selected() }, false);
}

function selected() {
  const selection = getSelection();
  return selection.rangeCount && box().contains(selection.anchorNode) ? selection.getRangeAt(0).toString().trim() : "";
}

function rangeAt(offset) {
  const point = (at) => {
    const index = starts.findLastIndex((start) => start <= at);
    return [box().children[index].firstChild, at - starts[index]];
  };
  const range = new Range();
  range.setStart(...point(offset));
  range.setEnd(...point(offset + length));
  return range;
}

export function find(text) {
  const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  [matches, length] = [[], text.length];
  while (text && pattern.test(source)) matches.push(pattern.lastIndex - length);
  return matches.length;
}

export function show(index) {
  current = index;
  const near = matches.slice(Math.max(0, index - MARKED_AROUND), index + MARKED_AROUND);
  const ranges = index in matches ? [rangeAt(matches[index])] : [];
  CSS.highlights.set("source-matches", new Highlight(...near.map(rangeAt)));
  CSS.highlights.set("source-match", Object.assign(new Highlight(...ranges), { priority: 1 }));
  if (!ranges.length) return;
  const scroll = () => {
    if (current !== index) return;
    box().scrollTop += ranges[0].getBoundingClientRect().top - box().getBoundingClientRect().top - box().clientHeight / 3;
  };
  scroll();
  // The pieces around it get their real heights once they are in view.
  requestAnimationFrame(() => requestAnimationFrame(scroll));
}

export function chosen() {
  const value = selected() || (current in matches && source.slice(matches[current], matches[current] + length));
  return value ? { value } : null;
}
