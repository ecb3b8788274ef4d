// The crawl's state and verdict, and which controls are on offer.

import { byId, note, setText } from "./dom.js";
import { duration, moment, plural } from "./format.js";

const STATES = {
  running: ["Running", "good"],
  pausing: ["Pausing", "warn"],
  paused: ["Paused", "warn"],
  closing: ["Closing", "warn"],
  stopped: ["Stopped", ""],
  idle: ["Not started", ""],
  starting: ["Starting", "warn"],
};
const ENDINGS = {
  finished: ["Finished", "good", "finished"],
  stopped: ["Stopped", "warn", "was stopped"],
  broken: ["Broken", "bad", "ended broken"],
  failed: ["Failed", "bad", "failed"],
  lost: ["Lost", "bad", "was killed or crashed before it had closed"],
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
  const words = [last?.verdict === "broken" && state[0] !== "Broken" && "Broken", state[0], last?.spider, "scrapy-beans"];
  document.title = words.filter(Boolean).join(" · ");
}

export const steersAll = () => Boolean(last?.can.includes("all_workers")) && (!last.live || byId("workers").value === "all");

function offer({ can, state, live, workers }) {
  // Some workers may be paused while others run.
  const isMixed = workers > 1 && steersAll();
  const pointless = isMixed ? "" : state === "paused" ? "pause" : "resume";
  byId("workers").hidden = !(live && can.includes("all_workers"));
  byId("workers").onchange = () => offer(last);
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

const isDurable = ({ frontier }) => frontier && frontier !== "memory";

function endingInWords(status) {
  const { ending, total, failed, workers } = status;
  const { pages, items } = total ?? status;
  // The queue has neither the starts that were not yet read, nor the links on the pages that wait.
  const left = ending.left ? ` with at least ${plural(ending.left, "page")} left` : "";
  const goesOn = ending.left > 0 && workers > 0;
  const sentences = [
    `${goesOn ? "This worker" : "The crawl"} ${ENDINGS[ending.kind][2]}${left}${ending.why ? `: ${ending.why}` : ""}.`.replace(/([?!.])\.$/, "$1"),
    pages != null && ending.kind !== "lost" && `${goesOn ? "The crawl" : "It"} read ${plural(pages, "page")} and gave ${plural(items, "item")}.`,
    failed > 0 && `${plural(failed, "page")} failed.`,
    ending.kind === "lost" && "These are the last figures that it gave.",
    goesOn && `It goes on in ${plural(workers, "other worker")}.`,
    ending.left > 0 && !workers && isDurable(status) && "Run it again to go on from there.",
  ];
  return sentences.filter(Boolean).join(" ");
}

export function showStatus(status, asked = performance.now()) {
  // A slow refresh must not undo the answer to a later command.
  if (asked < lastAsked) return;
  [last, lastSeen, lastAsked] = [status, Date.now() / 1000, asked];
  const about = [
    status.frontier && `${status.frontier} frontier`,
    status.workers > 1 && plural(status.workers, "worker"),
    status.total?.runs > 1 && `totals of ${status.total.runs} runs`,
    status.seconds != null && `${status.ending ? "ran" : "up"} ${duration(status.seconds)}`,
    !status.live && isDurable(status) && "seen from outside the crawl",
  ];
  setText(byId("spider"), status.spider ?? "scrapy-beans");
  setText(byId("about"), about.filter(Boolean).join(" · "));
  const ending = ENDINGS[status.ending?.kind];
  setState(ending ?? STATES[status.pausing && status.state === "paused" ? "pausing" : status.state] ?? [status.state, ""]);
  setBadge("verdict", VERDICTS[status.verdict] ?? VERDICTS.none);
  byId("verdict").hidden = status.ending?.kind === "broken";
  note("ending", ending && endingInWords(status), ending?.[1]);
  offer(status);
  setOffline(false);
}

/** A crawl that closes gives its ending first, so silence without one is a loss. */
export function showLoss(error) {
  if (last?.live && last.ending && !error.status) {
    note("connection");
    offer({ can: [] });
    return;
  }
  const age = lastSeen ? ` These figures are from ${moment(lastSeen)}.` : "";
  if (error.status === 401) {
    setState(["Signed out", "bad"]);
    note("connection", `The token is missing or no longer valid. Open the link that was printed at start-up.${age}`, "bad");
  } else if (error.status) {
    setState(["No status", "bad"]);
    note("connection", `${error.message}${age}`, "bad");
  } else if (last?.live) {
    setState(["Lost", "bad"]);
    const when = last.state === "closing" ? " while it was closing, so its last items may not be saved" : "";
    note("connection", `The crawl was killed or went out of reach${when}. Still trying.${age}`, "bad");
  } else {
    setState(["Disconnected", "bad"]);
    note("connection", `The console has been closed or is out of reach. Still trying.${age}`, "warn");
  }
  setOffline(true);
}
