// The text editor: CodeMirror, with one state, and so one undo history, for each file.

import * as cm from "./codemirror.min.js";
import { byId } from "./dom.js";
import { schemaHelp } from "./schema-help.js";

const tint = (colour, share) => `color-mix(in srgb, var(--${colour}) ${share}%, transparent)`;

const theme = cm.EditorView.theme({
  "&": { height: "100%" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "13px/20px var(--mono)" },
  ".cm-content": { caretColor: "var(--text)" },
  ".cm-gutters, .cm-panels": { borderColor: "var(--line)", background: "var(--page)", color: "var(--muted)" },
  ".cm-panels": { zIndex: 1 },
  ".cm-button, .cm-textfield": { background: "var(--card)", color: "var(--text)" },
  ".cm-searchMatch": { background: tint("warn", 30) },
  ".cm-line:has(.cm-lintRange, .cm-lintPoint)": { background: tint("bad", 14) },
  ".cm-tooltip": { maxWidth: "min(440px, 90vw)", border: "1px solid var(--line)", background: "var(--card)" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--accent)", color: "var(--card)" },
  ".help": { padding: "4px 8px" },
});

const colours = cm.HighlightStyle.define([
  { tag: cm.tags.propertyName, color: "var(--accent)" },
  { tag: cm.tags.string, color: "var(--good)" },
  { tag: cm.tags.labelName, color: "var(--warn)" },
  { tag: [cm.tags.comment, cm.tags.punctuation], color: "var(--muted)" },
]);

/** A new line stays under the one above, or goes a step in after a key that has no value yet. */
function indentation({ state, simulatedBreak }) {
  if (simulatedBreak == null) return null;
  const above = state.sliceDoc(state.doc.lineAt(simulatedBreak).from, simulatedBreak);
  const opens = /^[^#]*:\s*$/.test(above);
  return above.match(opens ? /^ *(- +)*/ : /^ */)[0].length + (opens ? 2 : 0);
}

/** Left to type over a selection, Chromium copies its colours into a style attribute, which the security policy forbids. */
function typeOver(event, view) {
  if (event.inputType !== "insertText" || event.data === null || view.state.selection.main.empty) return false;
  view.dispatch(view.state.replaceSelection(event.data), { userEvent: "input.type", scrollIntoView: true });
  return true;
}

let onChange = () => {};

// Tab is left unbound, so that it moves the focus on.
const extensions = [
  cm.lineNumbers(),
  cm.history(),
  cm.highlightSpecialChars({ addSpecialChars: /[\t\u00a0\u3000]/ }),
  cm.bracketMatching(),
  cm.search({ top: true }),
  cm.keymap.of([...cm.defaultKeymap, ...cm.historyKeymap, ...cm.searchKeymap]),
  cm.indentService.of(indentation),
  cm.yaml(),
  cm.syntaxHighlighting(colours),
  cm.EditorView.contentAttributes.of({ "aria-label": "Rules" }),
  cm.EditorView.updateListener.of((update) => update.docChanged && onChange()),
  cm.EditorView.domEventHandlers({ beforeinput: typeOver }),
  schemaHelp,
  theme,
];

// In a shadow root CodeMirror uses a constructed style sheet. The content security policy forbids a <style>.
const root = byId("editor").attachShadow({ mode: "open" });
const view = new cm.EditorView({ parent: root, root });
const states = new Map();
let shownName = null;

/** Its lines end in \n. */
export const text = () => view.state.doc.toString();
export const focus = () => view.focus();

/** Shows a file, with the undo history that it had when it was last shown. */
export function show(name, value) {
  states.set(shownName, view.state);
  shownName = name;
  view.setState(states.get(name) ?? cm.EditorState.create({ doc: value, extensions }));
  replace(value);
}

/** One edit that can be undone. What is the same at both ends is not touched, so the cursor keeps its place. */
export function replace(value) {
  const [old, wanted] = [text(), view.state.toText(value).toString()];
  if (old === wanted) return;
  const shortest = Math.min(old.length, wanted.length);
  let [head, tail] = [0, 0];
  while (head < shortest && old[head] === wanted[head]) head++;
  while (head + tail < shortest && old.at(-1 - tail) === wanted.at(-1 - tail)) tail++;
  const changes = { from: head, to: old.length - tail, insert: wanted.slice(head, wanted.length - tail) };
  view.dispatch({ changes, annotations: cm.isolateHistory.of("full") });
}

/** Marks the line of an error. Without one, takes the mark away. */
export function mark(error = null, { scroll = false } = {}) {
  const { doc } = view.state;
  const line = error?.line ? doc.line(Math.min(error.line, doc.lines)) : null;
  const found = line ? [{ from: line.from, to: line.to, severity: "error", message: error.message }] : [];
  view.dispatch(cm.setDiagnostics(view.state, found));
  if (line && scroll) view.dispatch({ effects: cm.EditorView.scrollIntoView(line.from, { y: "nearest", yMargin: 60 }) });
}

export function wireEditor(handler) {
  onChange = handler;
}
