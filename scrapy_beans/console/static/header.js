// The crawl's state and verdict, and which controls are on offer.

import { byId, note, setText } from "./dom.js";
import { duration, moment, plural } from "./format.js";

const STATES = {
  running: ["Running", "good"],
  paused: ["Paused", "warn"],
  closing: ["Closing", "warn"],
  stopped: ["Stopped", ""],
};
const VERDICTS = { healthy: ["Healthy", "good"], broken: ["Broken", "bad"], none: ["No verdict", ""] };

let last = null;
let lastSeen = null;
let lastAsked = 0;

function setBadge(id, [text, tone]) {
  Object.assign(byId(id), { className: `badge ${tone}`, hidden: false });
  setText(byId(id), text);
}

function setState(state) {
  setBadge("state", state);
  const words = [last?.verdict === "broken" && "Broken", state[0], last?.spider, "scrapy-beans"];
  document.title = words.filter(Boolean).join(" · ");
}

function offer({ can, state }) {
  const pointless = state === "paused" ? "pause" : "resume";
  const wasOnToggle = document.activeElement === byId(pointless);
  for (const control of document.querySelectorAll("[data-needs]")) {
    control.hidden = !can.includes(control.dataset.needs) || control.dataset.needs === pointless;
  }
  if (wasOnToggle) byId(pointless === "pause" ? "resume" : "pause").focus();
}

function setOffline(isOffline) {
  document.body.classList.toggle("offline", isOffline);
  // Forms stay, so that what was typed into them is not lost from sight.
  for (const button of document.querySelectorAll("header button, form button, #save")) button.disabled = isOffline;
  if (isOffline) byId("retry").disabled = true;
}

export function showStatus(status, asked = performance.now()) {
  // A slow refresh must not undo the answer to a later command.
  if (asked < lastAsked) return;
  [last, lastSeen, lastAsked] = [status, Date.now() / 1000, asked];
  const about = [
    status.frontier && `${status.frontier} frontier`,
    status.workers > 1 && plural(status.workers, "worker"),
    status.live ? status.seconds != null && `up ${duration(status.seconds)}` : "seen from outside the crawl",
  ];
  setText(byId("spider"), status.spider ?? "scrapy-beans");
  setText(byId("about"), about.filter(Boolean).join(" · "));
  setState(STATES[status.state] ?? [status.state, ""]);
  setBadge("verdict", VERDICTS[status.verdict] ?? VERDICTS.none);
  offer(status);
  setOffline(false);
}

/** Silence alone does not tell a crawl that finished from one that died. */
export function showLoss(error) {
  const age = lastSeen ? ` These figures are from ${moment(lastSeen)}.` : "";
  if (error.status === 401) {
    setState(["Signed out", "bad"]);
    note("connection", `The token is missing or no longer valid. Open the link that was printed at start-up.${age}`, "bad");
  } else if (error.status) {
    setState(["No status", "bad"]);
    note("connection", `${error.message}${age}`, "bad");
  } else if (last?.live && ["closing", "stopped"].includes(last.state)) {
    setState(["Finished", ""]);
    note("connection", `The crawl has closed, and its log has the final report.${age}`);
  } else {
    setState(["Disconnected", "bad"]);
    note("connection", `No answer: the crawl has ended or is out of reach. Still trying.${age}`, "warn");
  }
  setOffline(true);
}
