// Drafting a crawl from a URL and example values.

import { send } from "./api.js";
import { act, badge, byId, el, link, muted, note, on, table } from "./dom.js";
import { shownValue } from "./repair.js";
import { openFile } from "./rules.js";
import { tryAgain } from "./trying.js";

/** The draft that is shown, with the form's content when it was asked for. */
let shown = null;
/** Counts the drafts, so that the answer to one that was given up is dropped. */
let attempt = 0;
let isFirstStatus = true;

function addValue(example = []) {
  const name = el("input", { "aria-label": "Name", placeholder: example[0] ?? "name", spellcheck: "false", autocapitalize: "off" });
  const value = el("input", { "aria-label": "Value", placeholder: example[1] ?? "value" });
  const remove = el("button", { type: "button", "aria-label": "Remove this value" }, "Remove");
  const row = el("div", { class: "given-value" }, name, value, remove);
  remove.onclick = () => {
    row.remove();
    byId("draft-add").focus();
    formChanged();
  };
  byId("draft-values").append(row);
  return name;
}

function wanted() {
  const rows = [...byId("draft-values").children].map((row) => [...row.querySelectorAll("input")].map((input) => input.value.trim()));
  return {
    urls: [byId("draft-list").value.trim(), byId("draft-item").value.trim()].filter(Boolean),
    values: rows.filter((row) => row.some(Boolean)).map(([name, value]) => ({ name, value })),
    bean: byId("draft-bean").value.trim(),
  };
}

function formChanged() {
  byId("drafted-stale").hidden = !shown || shown.form === JSON.stringify(wanted());
  if (byId("draft-cancel").hidden) note("draft-note");
}

function draw({ url, fields, missing, problems, notes, text }) {
  const rows = fields.map(({ name, value, evidence }) => [el("b", {}, name), [shownValue(value), el("span", { class: "below" }, evidence)]]);
  return [
    el("p", {}, muted("Read from "), link(url)),
    missing.map(({ name, reason }) => el("p", {}, badge("Not found", "bad"), " ", el("b", {}, name), ": ", reason)),
    problems.map((problem) => el("p", { class: "note warn" }, problem)),
    text === null ? [] : table(["Field", "Value, and why it is believed"], rows, "No field was found."),
    notes.map((each) => el("p", { class: "muted" }, each)),
    text === null ? [] : el("pre", { tabindex: 0, "aria-label": "The rule file" }, text),
  ].flat();
}

function show(draft) {
  shown = draft;
  byId("drafted").replaceChildren(...(draft ? draw(draft) : []));
  byId("drafted-none").hidden = draft !== null;
  byId("drafted-stale").hidden = true;
  byId("keep-form").hidden = !draft?.text;
  byId("keep-name").value = draft?.file ?? "";
  const nothing = "No field was found, so there is no draft. Give a name and a value, exactly as the page shows it.";
  note("keep-note", draft && !draft.text ? nothing : "", "bad");
}

function setBusy(isBusy) {
  byId("draft-start").ariaBusy = String(isBusy);
  if (!isBusy && document.activeElement === byId("draft-cancel")) byId("draft-start").focus();
  byId("draft-cancel").hidden = !isBusy;
}

async function start() {
  if (!byId("draft-cancel").hidden) return;
  const [own, form] = [++attempt, wanted()];
  show(null);
  setBusy(true);
  note("draft-note", "Fetching the pages, and looking for the values…");
  const [draft, error] = await send("draft", form).then((made) => [made], (fault) => [null, fault]);
  if (own !== attempt) return;
  setBusy(false);
  if (error) return note("draft-note", error.message, "bad");
  show({ ...draft, form: JSON.stringify(form) });
  formChanged();
  byId("drafted-card").focus();
}

async function cancel() {
  attempt++;
  await send("draft", {}, "DELETE").finally(() => setBusy(false));
  note("draft-note", "Cancelled.");
}

async function keep() {
  const { url, text } = shown;
  const { name } = await send("draft/keep", { name: byId("keep-name").value.trim(), text });
  show(null);
  location.hash = "#rules";
  await openFile(name);
  byId("try-url").value = url;
  byId("try-url").focus();
  await tryAgain(url);
}

export function wireDraft() {
  addValue(["title", "Dragon Well"]);
  addValue(["price", "12.50"]);
  on("status", ({ spider, can }) => {
    const isNew = location.hash === "#new";
    if (isFirstStatus && spider === null && can.includes("draft")) location.replace("#new");
    else if (isNew && !can.includes("draft")) location.replace("#overview");
    isFirstStatus = false;
  });
  byId("draft-add").onclick = () => addValue().focus();
  byId("draft-form").oninput = formChanged;
  byId("draft-form").onsubmit = (event) => {
    event.preventDefault();
    start();
  };
  byId("draft-cancel").onclick = () => act(byId("draft-cancel"), "draft-note", cancel);
  byId("keep-name").oninput = () => note("keep-note");
  byId("keep-form").onsubmit = (event) => {
    event.preventDefault();
    act(event.target, "keep-note", keep);
  };
}
