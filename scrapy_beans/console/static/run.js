// Opening a crawl, running it, and downloading its items. Only `scrapy beans console` offers these.

import { get, send } from "./api.js";
import { act, ask, byId, el, note, on, setText } from "./dom.js";
import { moment, plural } from "./format.js";
import { openDraft, openFile, saveFile } from "./rules.js";

const FORMATS = { csv: "CSV", xlsx: "Excel", jsonl: "JSON Lines", parquet: "Parquet" };

let datasets = [];
let opened = null;
let lastState = null;

/** Rebuilding a list that has not changed would close it under the user's pointer. */
function setOptions(select, options, chosen) {
  const key = JSON.stringify([options, chosen]);
  if (select.dataset.shown === key) return;
  select.dataset.shown = key;
  select.replaceChildren(...options.map(([value, text]) => el("option", { value }, text)));
  select.value = chosen;
}

function showCaveat() {
  const { caveat, repeats } = datasets.find(({ id }) => id === byId("dataset").value) ?? {};
  const sentences = [
    caveat && `This download is not complete. ${caveat}`,
    repeats && "Some pages were read again, so an item may be in it twice. The later row is the newer. Give each bean a key to get only that one.",
  ];
  note("dataset-note", sentences.filter(Boolean).join(" "), "warn");
}

function showDownloads(run) {
  datasets = run.datasets;
  const label = ({ items, started, caveat }) => `${plural(items, "item")}, ${moment(started)}${caveat ? ", not complete" : ""}`;
  setOptions(byId("dataset"), datasets.map((each) => [each.id, label(each)]), datasets[0]?.id);
  byId("downloads").hidden = !datasets.length;
  if (!byId("formats").children.length) byId("formats").append(...run.formats.map(formatButton));
  showCaveat();
}

/** A link could not send the token. */
async function download(path) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(`api/${path}`, { headers }).catch(() => null);
  if (!response?.ok) throw new Error(response ? (await response.json()).error : "The console did not answer.");
  const [, name] = response.headers.get("Content-Disposition").match(/filename="(.*)"/);
  const href = URL.createObjectURL(await response.blob());
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function formatButton(format) {
  const button = el("button", { id: `download-${format}` }, FORMATS[format]);
  button.onclick = () => act(button, "run-note", () => download(`datasets/${byId("dataset").value}/${format}`));
  return button;
}

function showChoices({ open, choices }, isRunning) {
  opened = open;
  const options = choices.map((name) => [name, name]);
  setOptions(byId("crawl-choice"), open ? options : [["", "Open…"], ...options], open ?? "");
  byId("crawl-choice").disabled = isRunning;
  byId("run-card").hidden = !choices.length;
}

async function refresh(status) {
  const [run, crawls] = await Promise.all([get("run"), get("crawls")]);
  showChoices(crawls, run.running);
  showDownloads(run);
  const button = byId("run");
  button.hidden = !crawls.open;
  // Not `disabled`, which would drop the keyboard's focus.
  button.ariaDisabled = String(run.running);
  setText(button, run.running ? "Running…" : run.resumes ? "Resume the crawl" : status.ending ? "Run again" : "Run");
  byId("run-fault").hidden = !run.fault;
  if (run.fault) setText(byId("run-log"), `${run.fault.log}\n\nThe whole log: ${run.fault.file}`);
  const state = JSON.stringify([crawls.open, run.running, run.fault?.file]);
  // The header tells how a crawl ended. A stored crawl knows nothing of a run that never opened it.
  const isUntold = run.fault?.why && status.ending?.why !== run.fault.why;
  if (state !== lastState) note("run-note", isUntold ? `The run failed: ${run.fault.why}`.replace(/(?<![?!.])$/, ".") : "", "bad");
  lastState = state;
}

/** Resolves to whether the rules on disk are those in the editor. */
async function settleEdits(action) {
  if (byId("unsaved").hidden) return true;
  if (!(await ask("Save your edit first?", `${openDraft().name} has changes that are not saved.`, `Save and ${action}`))) return false;
  // The editor shows there why a text cannot be saved.
  location.hash = "#rules";
  return saveFile();
}

async function run() {
  if (byId("run").ariaDisabled === "true" || !(await settleEdits("run"))) return;
  await send("run");
  byId("run").ariaDisabled = "true";
  location.hash = "#overview";
}

async function open() {
  const select = byId("crawl-choice");
  const name = select.value;
  try {
    if (!name || !(await settleEdits("open"))) return;
    opened = (await send("crawls/open", { name })).open;
    const [file] = await get("rules");
    location.hash = file ? "#rules" : "#overview";
    // Or the editor would keep the file of the crawl before.
    await (file ? openFile(file.name) : location.reload());
  } finally {
    select.value = opened ?? "";
  }
}

export function wireRun() {
  // The header reports a console that does not answer.
  on("status", (status) => status.workspace && refresh(status).catch(() => {}));
  on("rules-saved", () => note("run-note"));
  byId("run").onclick = () => act(byId("run"), "run-note", run);
  byId("crawl-choice").onchange = () => act(byId("crawl-choice"), "run-note", open);
  byId("dataset").onchange = showCaveat;
}
