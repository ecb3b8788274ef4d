// Offering the repair of broken fields.

import { send } from "./api.js";
import { act, badge, byId, el, link, muted, note, on, setText, table } from "./dom.js";
import { plural } from "./format.js";

let status = { can: [] };
/** The repair that is shown, or null. */
let offered = null;
let isSaved = false;
/** Counts the searches, so that the answer to one that was given up is dropped. */
let search = 0;
let isSearching = false;
let opener = null;

/** One search covers all the beans, whichever field it is asked for. A subject such as "requests" is no field. */
export function repairButton(subject) {
  if (!subject.includes(".")) return null;
  const button = el("button", { class: "repair", "data-needs": "repair", "aria-label": `Repair ${subject}` }, "Repair…");
  button.hidden = !status.can.includes("repair");
  button.onclick = () => find(button);
  return button;
}

export const shownValue = (value) =>
  value == null ? muted("no value") : el("span", { class: "value" }, typeof value === "string" ? value : JSON.stringify(value));

function change({ name, old, new: mended, evidence, pages }) {
  const before = (page) => (page.is_kept ? shownValue(page.before) : muted("not kept"));
  const rows = pages.map((page) => [link(page.url), before(page), shownValue(page.broken), shownValue(page.mended)]);
  return el(
    "div",
    { class: "change" },
    el("p", {}, badge("Found", "good"), " ", el("b", {}, name), ": ", evidence, "."),
    el("dl", {}, el("dt", {}, "Old"), el("dd", {}, el("code", {}, old)), el("dt", {}, "New"), el("dd", {}, el("code", {}, mended))),
    rows.length > 0 && table(["Page", "Before", "Now", "Repaired"], rows),
  );
}

function diff(text) {
  const tone = (line) => ({ "+": "good", "-": "bad" })[line[0]] ?? "";
  const lines = text.split(/\r\n?|\n/).slice(0, -1).map((line) => el("span", { class: tone(line) }, `${line}\n`));
  return el("pre", { class: "changed-lines", tabindex: 0, "aria-label": "The change" }, lines);
}

function draw(repair) {
  const command = ["The console does not write Python. To apply this change, run ", el("code", {}, repair.command), ", and start the crawl again."];
  return [
    repair.changes.map(change),
    repair.faults.map(({ name, reason }) => el("p", {}, badge("No repair", "bad"), " ", el("b", {}, name), ": ", reason)),
    repair.notes.map((text) => el("p", { class: "muted" }, `Note: ${text}`)),
    repair.diff ? diff(repair.diff) : [],
    repair.command ? el("p", { class: "note" }, command) : [],
  ].flat();
}

function showActions() {
  const isIdle = isSaved && status.state !== "running" && status.state !== "paused";
  byId("repair-save").hidden = !offered?.files.length;
  setText(byId("repair-save"), status.live ? "Save and read again" : "Save the repair");
  byId("repair-run").hidden = !(isIdle && status.can.includes("run"));
  byId("repair-retry").hidden = !(isSaved && !status.live && status.failed && status.can.includes("retry"));
  setText(byId("repair-close"), isSearching ? "Cancel" : "Close");
}

function clear() {
  [offered, isSaved, isSearching] = [null, false, false];
  byId("repair").replaceChildren();
  showActions();
  return ++search;
}

async function find(button) {
  const own = clear();
  [opener, isSearching] = [button, true];
  byId("repair-card").hidden = false;
  byId("repair-card").focus();
  note("repair-note", "Fetching the pages that were read well before, to compare them…");
  showActions();
  const [repair, error] = await send("repair").then((found) => [found], (fault) => [null, fault]);
  if (own !== search) return;
  [offered, isSearching] = [repair, false];
  if (error) note("repair-note", error.message, "bad");
  else {
    const nothing = `Nothing to repair: the rules read ${plural(repair.pages, "page")} of today as they read the kept ones.`;
    note("repair-note", repair.changes.length || repair.faults.length ? "" : nothing);
    byId("repair").replaceChildren(...draw(repair));
  }
  showActions();
}

async function save() {
  const { files } = await send("repair/save", { id: offered.id });
  const reread = files.reduce((sum, file) => sum + (file.reread ?? 0), 0);
  const next = reread ? `Reading ${plural(reread, "page")} again.` : status.live ? "It is in force." : "It applies from the next run.";
  const warnings = files.flatMap((file) => file.warning ?? []);
  [offered, isSaved] = [null, true];
  note("repair-note", [`Saved ${files.map((file) => file.name).join(", ")}.`, next, ...warnings].join(" "), "good");
  showActions();
  byId("repair-card").focus();
}

async function retry() {
  const { queued } = await send("retry");
  note("repair-note", `Queued ${plural(queued, "failed page")} again.`, "good");
  byId("repair-card").focus();
}

function hide() {
  // A search that cannot be reached has ended already.
  if (isSearching) send("repair", {}, "DELETE").catch(() => {});
  clear();
  byId("repair-card").hidden = true;
}

function close() {
  hide();
  (opener?.isConnected ? opener : document.querySelector("nav [aria-current]")).focus();
}

export function wireRepair() {
  byId("findings-card").after(byId("repair-card"));
  on("status", (latest) => {
    const before = status;
    status = latest;
    if (latest.spider !== before.spider || (isSaved && latest.live !== before.live)) hide();
    // Only the process that found a repair can save it, and a run that starts or ends brings another.
    else if (offered && latest.live !== before.live && latest.can.includes("repair")) find(opener);
    showActions();
  });
  on("rules-saved", hide);
  byId("repair-save").onclick = () => act(byId("repair-save"), "repair-note", save);
  byId("repair-retry").onclick = () => act(byId("repair-retry"), "repair-note", retry);
  byId("repair-run").onclick = () => {
    close();
    byId("run").click();
  };
  byId("repair-close").onclick = close;
}
