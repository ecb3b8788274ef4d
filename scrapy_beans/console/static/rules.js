// Opening and saving rule files.

import { get, send } from "./api.js";
import { act, announce, ask, byId, el, note } from "./dom.js";
import * as editor from "./editor.js";
import { mayReplace } from "./trial.js";

/** The open file as it was last read or saved. */
let file = null;
let isListed = false;

const path = (name) => `rules/${encodeURIComponent(name)}`;
const isEdited = () => file !== null && editor.text() !== file.text;
const showEdited = () => (byId("unsaved").hidden = !isEdited());
const run = (action) => act(byId("editor-tools"), "rule-note", action);

async function open(name) {
  const { text, version } = await get(path(name));
  editor.show(name, text);
  // The editor turns every line end into \n.
  file = { name, version, text: editor.text(), newline: text.includes("\r\n") ? "\r\n" : "\n" };
  byId("conflict").hidden = true;
  showEdited();
}

async function switchTo(name) {
  const warning = `Your changes to ${file?.name} are not saved.`;
  if (!isEdited() || (await ask("Discard your edit?", warning, "Discard"))) await run(() => open(name));
  if (file) byId("rule-name").value = file.name;
}

export function showFault(error) {
  editor.mark(error, { scroll: true });
  note("rule-note", error.message, "bad");
}

async function save(version) {
  const text = editor.text();
  if (!(await mayReplace(openDraft()))) return false;
  try {
    const saved = await send(path(file.name), { text: text.replaceAll("\n", file.newline), version }, "PUT");
    file = { ...file, text, version: saved.version };
    byId("conflict").hidden = true;
    note("rule-note", `Saved ${file.name}.`, "good");
    editor.mark();
    showEdited();
    announce("rules-saved");
    return true;
  } catch (error) {
    byId("conflict").hidden = error.status !== 409;
    if (error.status !== 409) showFault(error);
    return false;
  }
}

/** Lists the files and opens the first, once. */
export async function loadRules() {
  if (isListed) return;
  const names = (await get("rules")).map((each) => each.name);
  isListed = true;
  if (!names.length) return;
  byId("rule-name").replaceChildren(...names.map((name) => el("option", { value: name }, name)));
  byId("no-rules").hidden = true;
  await run(() => open(names[0]));
  byId("editor").hidden = byId("editor-tools").hidden = false;
}

export const openDraft = () => file && { name: file.name, text: editor.text() };
export const saveFile = () => save(file.version);

export function setText(text) {
  editor.replace(text);
  showEdited();
  announce("rules-edited");
}

export async function openFile(name) {
  isListed = false;
  await loadRules();
  await switchTo(name);
}

export function wireRules() {
  editor.wireEditor(() => {
    showEdited();
    announce("rules-edited");
    if (byId("rule-note").classList.contains("good")) note("rule-note");
  });
  byId("rule-name").onchange = byId("reload").onclick = () => switchTo(byId("rule-name").value);
  byId("save").onclick = () => file && run(() => save(file.version));
  byId("take-theirs").onclick = () => run(() => open(file.name));
  byId("overwrite").onclick = () => run(async () => save((await get(path(file.name))).version));
  byId("rules-view").onkeydown = (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    byId("save").click();
  };
  addEventListener("beforeunload", (event) => isEdited() && event.preventDefault());
}
