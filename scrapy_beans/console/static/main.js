// Starts the page, and keeps it up to date.

import { get } from "./api.js";
import { wireControls } from "./controls.js";
import { announce, byId, note } from "./dom.js";
import { wireDraft } from "./draft.js";
import { showLoss, showStatus } from "./header.js";
import { PANELS, showFigures } from "./overview.js";
import { wirePicker } from "./picker.js";
import { wireRepair } from "./repair.js";
import { loadRules, wireRules } from "./rules.js";
import { wireRun } from "./run.js";
import { wireTrying } from "./trying.js";

const INTERVAL = { seen: 1500, unseen: 15_000 };

let timer = null;
let isPolling = false;

const view = () => (["#new", "#rules"].includes(location.hash) ? location.hash.slice(1) : "overview");

/** One route that fails leaves the others working, and is named. */
async function refreshView(status) {
  const jobs = status.can.includes("rules") ? { rules: loadRules() } : {};
  if (view() === "overview") for (const [route, show] of Object.entries(PANELS)) jobs[route] = get(route).then((data) => (show(data), announce(route, data)));
  const results = await Promise.allSettled(Object.values(jobs));
  const faults = results.flatMap(({ reason }, at) => (reason ? [`${Object.keys(jobs)[at]} (${reason.message})`] : []));
  note("connection", faults.length ? `Not up to date: ${faults.join(", ")}` : "", "warn");
}

async function poll() {
  if (isPolling) return;
  isPolling = true;
  clearTimeout(timer);
  try {
    const asked = performance.now();
    const status = await get("status");
    showStatus(status, asked);
    showFigures(status);
    announce("status", status);
    // A tab in the background needs only its title.
    if (!document.hidden) await refreshView(status);
  } catch (error) {
    showLoss(error);
  }
  isPolling = false;
  timer = setTimeout(poll, document.hidden ? INTERVAL.unseen : INTERVAL.seen);
}

function showView() {
  for (const tab of document.querySelectorAll("nav a")) {
    const name = tab.hash.slice(1);
    tab.ariaCurrent = name === view() ? "page" : null;
    byId(`${name}-view`).hidden = name !== view();
  }
  poll();
}

for (const wire of [wireControls, wireRules, wireTrying, wirePicker, wireDraft, wireRepair, wireRun]) wire();
addEventListener("hashchange", showView);
document.addEventListener("visibilitychange", poll);
showView();
