// Building elements. A string only ever becomes a text node, so scraped markup stays text.

export const byId = (id) => document.getElementById(id);

export const announce = (name, detail = null) => document.dispatchEvent(new CustomEvent(name, { detail }));
export const on = (name, handler) => document.addEventListener(name, (event) => handler(event.detail));

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Writing the same text again would end a selection, and make a screen reader repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function link(url) {
  if (!/^https?:\/\//i.test(url)) return el("span", { class: "url" }, url);
  return el("a", { class: "url", href: url, target: "_blank", rel: "noopener noreferrer" }, url);
}

export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);
export const muted = (text) => el("span", { class: "muted" }, text);
export const empty = (text) => el("p", { class: "empty" }, text);

/** A heading that starts with "#" is over a column of numbers. */
export function table(headings, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const kinds = headings.map((heading) => (heading.startsWith("#") ? { class: "number" } : {}));
  const head = headings.map((heading, at) => el("th", { scope: "col", ...kinds[at] }, heading.replace("#", "")));
  const body = rows.map((cells) => el("tr", {}, cells.map((cell, at) => el("td", kinds[at], cell))));
  return el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, body));
}

const SECONDS_TO_CONFIRM = 20;
/** The notes that actions have left, by id, each with a test of whether the crawl's status has outdated it. */
const leftNotes = new Map();
let status = null;

on("status", (latest) => {
  status = latest;
  for (const [id, { isStale }] of leftNotes) if (isStale()) note(id);
});
document.addEventListener("input", ({ target }) => {
  for (const [id, { control, error }] of leftNotes) if (error && control.contains(target)) note(id);
});

/**
 * An error goes when its form is edited or the crawl's state changes, and one of silence when the console answers.
 * A confirmation goes after a while.
 */
function outdateLater(id, control, error) {
  const [then, time] = [status, performance.now()];
  const isOutdated = error
    ? () => error.status === 0 || status.state !== then?.state || status.spider !== then.spider
    : () => performance.now() - time > SECONDS_TO_CONFIRM * 1000;
  // Whatever happens, there is time to read it.
  const isStale = () => performance.now() - time > 3000 && isOutdated();
  if (error || byId(id).classList.contains("good")) leftNotes.set(id, { control, error, isStale });
}

/** Without a text, the note is hidden. */
export function note(id, text = "", tone = "") {
  const node = byId(id);
  leftNotes.delete(id);
  node.hidden = !text;
  node.className = `note ${tone}`;
  setText(node, text);
}

/** Resolves to whether the user agreed. */
export function ask(title, text, yes) {
  const dialog = byId("question");
  setText(byId("question-title"), title);
  setText(byId("question-text"), text);
  setText(byId("question-yes"), yes);
  byId("question-yes").onclick = () => dialog.close("yes");
  byId("question-no").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** Runs one action of a control at a time. Its error goes to the note. */
export async function act(control, noteId, action) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  note(noteId);
  try {
    await action();
    outdateLater(noteId, control);
  } catch (error) {
    note(noteId, error.message, "bad");
    outdateLater(noteId, control, error);
  } finally {
    control.ariaBusy = "false";
  }
}
