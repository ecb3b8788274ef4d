// The lines in which two texts differ.

import { Chunk, Text } from "./codemirror.min.js";
import { el, muted } from "./dom.js";

const CONTEXT = 2;

const toText = (text) => Text.of(text.replace(/(\r\n?|\n)$/, "").split(/\r\n?|\n/));

/** Each label says where the lines of its text are, such as "in the file". */
export function drawDifference(oldText, oldLabel, newText, newLabel) {
  const [a, b] = [toText(oldText), toText(newText)];
  const chunks = Chunk.build(a, b, { timeout: 500 });
  if (!chunks.length) return muted(`The lines ${oldLabel} and ${newLabel} are the same.`);
  const lines = (text, from, to) => (to > from ? text.sliceString(from, to - 1).split("\n") : []);
  const rows = chunks.map(({ fromA, toA, fromB, toB }, at) => {
    const above = lines(a, chunks[at - 1]?.toA ?? 0, fromA).slice(-CONTEXT);
    return [
      muted(`Line ${a.lineAt(Math.min(fromA, a.length)).number - above.length}`),
      above.map((line) => el("span", {}, `  ${line}`)),
      lines(a, fromA, toA).map((line) => el("del", {}, `− ${line}`)),
      lines(b, fromB, toB).map((line) => el("ins", {}, `+ ${line}`)),
    ];
  });
  return el("div", {}, muted(`− only ${oldLabel}, + only ${newLabel}`), el("pre", { class: "difference" }, rows));
}
