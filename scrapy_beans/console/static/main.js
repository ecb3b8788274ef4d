// Starts the page, and keeps it up to date.

import { get } from "./api.js";
import { wireControls } from "./controls.js";
import { announce, byId, note } from "./dom.js";
import { wireDraft } from "./draft.js";
import { awaitEnding } from "./ending.js";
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
let endedAt = -Infinity;

const view = () => (["#new", "#rules"].includes(location.hash) ? location.hash.slice(1) : "overview");

/** One route that fails leaves the others working, and is named. */
async function refreshView(status, asked) {
  const jobs = status.can.includes("rules") ? { rules: loadRules() } : {};
  if (view() === "overview") for (const [route, draw] of Object.entries(PANELS)) jobs[route] = get(route).then((data) => asked > endedAt && (draw(data), announce(route, data)));
  const results = await Promise.allSettled(Object.values(jobs));
  const faults = results.flatMap(({ reason }, at) => (reason ? [`${Object.keys(jobs)[at]} (${reason.message})`] : []));
  note("connection", faults.length && asked > endedAt ? `Not up to date: ${faults.join(", ")}` : "", "warn");
}

function show(status, asked) {
  showStatus(status, asked);
  showFigures(status);
  announce("status", status);
}

/** Every panel is filled, in sight or not, since there may be nobody left to ask. */
function showAccount({ status, ...panels }) {
  endedAt = performance.now();
  note("connection");
  show(status, endedAt);
  for (const [route, data] of Object.entries(panels)) {
    PANELS[route]?.(data);
    announce(route, data);
  }
}

async function poll() {
  if (isPolling) return;
  isPolling = true;
  clearTimeout(timer);
  try {
    const asked = performance.now();
    const status = await get("status");
    if (asked > endedAt) show(status, asked);
    if (status.live && !status.ending) awaitEnding(showAccount, poll);
    // A tab in the background needs only its title.
    if (!document.hidden) await refreshView(status, asked);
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
