// Trying the rules in the editor on one page.

import { send } from "./api.js";
import { announce, byId, el, note, on } from "./dom.js";
import { drawDryRun } from "./dry-run.js";
import { openDraft, showFault } from "./rules.js";

const CHANGES = { name: "another file is open", text: "the rules have changed", url: "the URL has changed", bean: "the bean has changed", carried: "the carried values have changed" };

/** The id of the try under way, and what the result or error on show was asked with. */
let running = null;
let shownFor = null;
let suggested = [];
/** What a suggested URL has put among the carried values. Its own types are sent while the text is unchanged. */
let filled = { text: "", values: {} };

const inputs = () => ({ ...openDraft(), url: byId("try-url").value, bean: byId("try-bean").value || null, carried: byId("try-carried").value });

function readCarried(text) {
  if (text === filled.text) return filled.values;
  const lines = text.split("\n").filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line) => {
      const at = line.indexOf("=");
      if (at < 1) throw new Error(`Write the carried value "${line}" as name=value.`);
      return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
    }),
  );
}

function markStale() {
  const now = inputs();
  const change = shownFor && Object.keys(CHANGES).find((key) => now[key] !== shownFor[key]);
  const isStale = Boolean(change) && byId("dry-run").hasChildNodes();
  byId("dry-run").classList.toggle("stale", isStale);
  note("try-stale", isStale ? `This result is out of date: ${CHANGES[change]}. Try again.` : "", "warn");
  if (change && !running) note("try-note");
}

function setRunning(id) {
  running = id;
  if (!id && document.activeElement === byId("try-cancel")) byId("try-button").focus();
  byId("try-cancel").hidden = !id;
  byId("try-form").ariaBusy = String(Boolean(id));
}

function cancel() {
  if (running) send("try/cancel", { id: running }).catch((error) => note("try-note", error.message, "bad"));
  setRunning(null);
}

/** Tries `url`, or else the URL in the form, with the text in the editor. It takes the place of a try under way. */
export async function tryAgain(url) {
  if (url && url !== byId("try-url").value) {
    byId("try-url").value = url;
    fillCarried();
  }
  if (!byId("try-url").value) return;
  cancel();
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  setRunning(id);
  shownFor = inputs();
  // Values from an earlier try must not pass for those of this one.
  byId("dry-run").replaceChildren();
  markStale();
  announce("tried");
  note("try-note", "Fetching…");
  try {
    const dryRun = await send("try", { ...shownFor, carried: readCarried(shownFor.carried), id });
    if (running !== id) return;
    byId("dry-run").replaceChildren(drawDryRun(dryRun));
    note("try-note");
    announce("tried", dryRun);
  } catch (error) {
    if (running !== id) return;
    if (error.line != null) showFault(error);
    note("try-note", error.line == null ? error.message : `Not tried: the rules have an error in line ${error.line}.`, "bad");
  }
  markStale();
  setRunning(null);
}

/** Values that the user has typed stay. */
function fillCarried() {
  const field = byId("try-carried");
  if (field.value && field.value !== filled.text) return;
  const values = suggested.find((page) => page.url === byId("try-url").value)?.carried ?? {};
  const line = ([name, value]) => `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`;
  field.value = Object.entries(values).map(line).join("\n");
  filled = { text: field.value, values };
  if (field.value) byId("try-options").open = true;
}

async function loadChoices() {
  // A text with an error has no beans, so the earlier choices stay. Try reports the error.
  const choices = await send("try/choices", { ...openDraft() }).catch(() => null);
  if (!choices) return;
  suggested = choices.pages;
  byId("try-urls").replaceChildren(...suggested.map(({ url, bean }) => el("option", { value: url }, bean)));
  const select = byId("try-bean");
  const [any, ...listed] = select.options;
  if (listed.map((option) => option.value).join() === choices.beans.join()) return;
  const chosen = select.value;
  select.replaceChildren(any, ...choices.beans.map((name) => el("option", { value: name }, name)));
  select.value = choices.beans.includes(chosen) ? chosen : "";
  markStale();
}

export function wireTrying() {
  const form = byId("try-form");
  form.onsubmit = (event) => {
    event.preventDefault();
    tryAgain();
  };
  form.oninput = markStale;
  form.addEventListener("focusin", (event) => form.contains(event.relatedTarget) || loadChoices());
  byId("try-options").ontoggle = loadChoices;
  byId("try-url").oninput = fillCarried;
  byId("try-cancel").onclick = () => {
    cancel();
    note("try-note", "Cancelled.");
  };
  on("rules-edited", markStale);
  on("status", markStale);
}
