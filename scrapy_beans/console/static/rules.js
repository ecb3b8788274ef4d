// Opening and saving rule files, and following what others do to them.

import { get, send } from "./api.js";
import { drawDifference } from "./difference.js";
import { act, announce, ask, byId, el, note, on, setText as label } from "./dom.js";
import * as editor from "./editor.js";
import { showVersions, wireVersions } from "./rule-versions.js";
import { mayReplace } from "./trial.js";

const CHECK_AFTER = 600;

/** The open file as it was last read or saved: `{name, version, text}`, with its own line ends. */
let file = null;
/** The file as the warning of a conflict shows it. Only this version may be overwritten. */
let theirs = null;
let spider = null;
let isSaving = false;
let checkTimer = null;

const path = (name) => `rules/${encodeURIComponent(name)}`;
const plain = (text) => text.replace(/\r\n?/g, "\n");
const isEdited = () => file !== null && editor.text() !== plain(file.text);
const run = (action) => act(byId("editor-tools"), "rule-note", action);

function textToSave() {
  return isEdited() ? editor.text().replaceAll("\n", file.text.match(/\r\n?|\n/)?.[0] ?? "\n") : file.text;
}

/** The tab's own storage outlives a reload, and no other tab reads it. */
function remember() {
  byId("unsaved").hidden = !isEdited();
  try {
    sessionStorage.setItem("rules", JSON.stringify({ spider, file, edit: isEdited() ? editor.text() : null }));
  } catch {
    // It is full. An older edit must not come back in place of this one.
    sessionStorage.removeItem("rules");
  }
}

function clearNotes() {
  note("rule-note");
  byId("changed-elsewhere").hidden = true;
}

function markFault(fault, options) {
  editor.mark(fault, options);
  note("rule-fault", fault?.message, "bad");
}

export function showFault(error) {
  clearTimeout(checkTimer);
  markFault(error, { scroll: true });
}

async function check() {
  const { name, text } = openDraft();
  // A console that does not answer is reported at the top of the page.
  const answer = await send(`${path(name)}/check`, { text }).catch(() => null);
  if (answer && name === file?.name && text === editor.text()) markFault(answer.fault);
}

function showConflict(current = null, words = "") {
  theirs = current;
  byId("conflict").hidden = !theirs;
  if (!theirs) return;
  if (words) label(byId("conflict-text"), `${file.name} ${words}`);
  byId("conflict-difference").replaceChildren(drawDifference(theirs.text, "in the file", editor.text(), "in your edit"));
}

function take({ name, version, text }) {
  file = { name, version, text };
  showConflict();
  editor.show(name, text);
  byId("rule-name").value = name;
  clearNotes();
  markFault(null);
  remember();
  showVersions(path(name));
  check();
}

async function open(name) {
  const [before, shown] = [file, editor.text()];
  const current = await get(path(name));
  // What was opened, saved or typed meanwhile is newer than this answer.
  if ((file !== before && name === file.name) || (isEdited() && editor.text() !== shown)) return;
  const isOther = file !== null && name !== file.name;
  take(current);
  if (isOther) announce("rules-edited");
}

async function switchTo(name) {
  const warning = `Your changes to ${file?.name} are not saved.`;
  if (!isEdited() || (await ask("Discard your edit?", warning, "Discard"))) await run(() => open(name));
  if (file) byId("rule-name").value = file.name;
}

async function warnOfConflict() {
  const current = await get(path(file.name));
  const isAgain = theirs !== null && theirs.version !== current.version;
  showConflict(current, `has changed ${isAgain ? "again since this warning" : "since you opened it"}. Nothing was saved.`);
  byId("conflict").focus();
}

function showSaved({ name, reread, warning, trial }) {
  const again = reread ? `${reread} ${reread === 1 ? "page is" : "pages are"} being read again.` : "";
  const changed = trial?.changed?.length ? `Other values now come from ${trial.changed.join(", ")}.` : "";
  const warnings = [...(trial?.losses ?? []).map((loss) => loss.text), warning].filter(Boolean);
  note("rule-note", [`Saved ${name}.`, changed, again, ...warnings].filter(Boolean).join(" "), warnings.length ? "warn" : "good");
}

async function save(version) {
  if (isSaving) return false;
  const [name, text] = [file.name, textToSave()];
  isSaving = true;
  try {
    if (!(await mayReplace(openDraft()))) return false;
    const saved = await send(path(name), { text, version }, "PUT");
    if (name !== file.name) return true;
    file = { name, text, version: saved.version };
    if (byId("conflict").contains(document.activeElement)) editor.focus();
    showConflict();
    clearNotes();
    markFault(null);
    showSaved(saved);
    remember();
    showVersions(path(name));
    announce("rules-saved");
    return true;
  } catch (error) {
    if (error.status === 409) await warnOfConflict();
    else if (error.line != null) showFault(error);
    if (error.status !== 409) note("rule-note", `Not saved${error.line == null ? `: ${error.message}` : `, because of the error in line ${error.line}.`}`, "bad");
    return false;
  } finally {
    isSaving = false;
  }
}

/** Another tab, another worker or another program has changed the open file. */
async function followChange() {
  const before = file;
  const current = await get(path(file.name));
  if (file !== before || isSaving || current.version === file.version) return;
  if (plain(current.text) === editor.text()) return take(current);
  if (isEdited()) return showConflict(current, "was changed elsewhere while you were editing it.");
  take(current);
  note("rule-note", `${file.name} was changed elsewhere, and this is its new text. The old one is under Earlier versions.`, "warn");
  byId("changed-elsewhere").replaceChildren(drawDifference(before.text, "before", current.text, "now"));
  byId("changed-elsewhere").hidden = false;
}

function showRefusals(states) {
  const refused = states.filter((each) => each.not_in_force);
  const lines = refused.map(({ name, not_in_force }) => `${name} is not in force. ${not_in_force.message}`);
  note("not-in-force", lines.join("\n"), "bad");
  byId("refused").hidden = !refused.some((each) => each.name === file?.name);
}

function listFiles(names) {
  const list = byId("rule-name");
  if (String(names) === String([...list.options].map((each) => each.value))) return;
  list.replaceChildren(...names.map((name) => el("option", { value: name }, name)));
  list.value = file?.name;
}

/** Opens what this tab had open before it was reloaded, or else the first file. */
async function openFirst(names) {
  const kept = JSON.parse(sessionStorage.getItem("rules"));
  const isKept = kept?.spider === spider && names.includes(kept.file?.name);
  if (isKept && kept.edit !== null) {
    take(kept.file);
    editor.replace(kept.edit);
  } else await open(isKept ? kept.file.name : names[0]);
}

/** Brings the list of files, and what is said of them, up to date. */
export async function loadRules() {
  const [before, warned] = [file, theirs];
  const states = await get("rule-states");
  // The answer may be older than what the page has learnt meanwhile.
  if (file !== before || theirs !== warned) return;
  const names = states.map((each) => each.name);
  listFiles(names);
  if (names.length && !names.includes(file?.name) && !isEdited()) await openFirst(names);
  byId("no-rules").hidden = file !== null;
  byId("editor").hidden = byId("editor-tools").hidden = byId("versions").hidden = file === null;
  showRefusals(states);
  const state = states.find((each) => each.name === file?.name);
  if (!state || isSaving) return;
  if (state.version === file.version) showConflict();
  // A warning stays as the user read it, so that Overwrite never replaces what they have not seen.
  else if (!theirs) await followChange();
}

export const openDraft = () => file && { name: file.name, text: editor.text() };
export const saveFile = () => save(file.version);
export const setText = (text) => editor.replace(text);

export async function openFile(name) {
  await loadRules();
  if (name !== file?.name) await switchTo(name);
}

function edited() {
  clearNotes();
  remember();
  showConflict(theirs);
  clearTimeout(checkTimer);
  checkTimer = setTimeout(check, CHECK_AFTER);
  announce("rules-edited");
}

function saveOnShortcut(event) {
  if (event.key?.toLowerCase() !== "s" || !(event.ctrlKey || event.metaKey) || event.altKey || event.shiftKey) return;
  event.preventDefault();
  if (!file || document.querySelector("dialog[open]") || (byId("rules-view").hidden && !isEdited())) return;
  location.hash = "#rules";
  byId("save").click();
}

export function wireRules() {
  editor.wireEditor(edited);
  wireVersions((text) => {
    editor.replace(text);
    editor.focus();
    if (isEdited()) note("rule-note", "That version is in the editor. Save to put it in force.");
  });
  // It is true of the whole crawl, so every view shows it.
  byId("connection").after(el("p", { id: "not-in-force", class: "note", role: "alert", hidden: "" }));
  on("status", (status) => (spider = status.spider));
  byId("rule-name").onchange = byId("reload").onclick = () => switchTo(byId("rule-name").value);
  byId("save").onclick = () => file && run(saveFile);
  byId("take-theirs").onclick = () => run(() => open(file.name).then(editor.focus));
  byId("overwrite").onclick = () => run(() => save(theirs.version));
  document.addEventListener("keydown", saveOnShortcut);
  addEventListener("beforeunload", (event) => isEdited() && event.preventDefault());
}
