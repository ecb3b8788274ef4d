// Adding starts, and telling what becomes of them.

import { get, send } from "./api.js";
import { act, byId, el, link, on } from "./dom.js";
import { count, plural } from "./format.js";
import { panel } from "./panel.js";

const LISTED = 10;
const SECONDS_TO_SHOW_SUCCESS = 15;
const WORDS = { queued: "queued", read: "read", seen: "already seen", skipped: "skipped", failed: "failed" };

let isFollowing = false;
let readSince = null;
let turn = 0;

// A double would round a 64-bit id.
function keepDigits(_key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context?.source ? JSON.rawJSON(context.source) : value;
}

function entry(line, at) {
  try {
    return line.startsWith("{") ? JSON.parse(line, keepDigits) : line;
  } catch (error) {
    throw new Error(`Line ${at + 1} is not JSON: ${error.message}`);
  }
}

const showOutcome = panel("starts-outcome", ({ counts, troubles }) => [
  el("p", {}, counts),
  ...troubles.map(({ url, state, reason }) => el("p", {}, link(url), ` ${state === "failed" ? "failed" : `was ${WORDS[state]}`}${reason && `: ${reason}`}`)),
]);

function forget() {
  [isFollowing, readSince, turn] = [false, null, turn + 1];
  byId("starts-outcome").hidden = byId("starts-again").hidden = true;
}

async function follow() {
  const asked = ++turn;
  const rows = await get("starts");
  if (asked !== turn) return;
  const having = (...states) => rows.filter((row) => states.includes(row.state));
  readSince = having("read").length === rows.length ? (readSince ?? performance.now()) : null;
  if (!rows.length || (readSince && performance.now() - readSince > SECONDS_TO_SHOW_SUCCESS * 1000)) return forget();
  const parts = Object.entries(WORDS).map(([state, words]) => having(state).length && `${count(having(state).length)} ${words}`);
  const troubles = [...having("failed"), ...having("skipped", "seen")];
  const tone = having("failed").length ? "bad" : troubles.length ? "warn" : readSince ? "good" : "";
  Object.assign(byId("starts-outcome"), { hidden: false, className: `note ${tone}` });
  showOutcome({ counts: `${plural(rows.length, "start")}: ${parts.filter(Boolean).join(", ")}.`, troubles: troubles.slice(0, LISTED) }, true);
  byId("starts-again").hidden = !having("seen").length;
}

async function add(path, body) {
  await send(path, body);
  forget();
  isFollowing = true;
  await follow();
}

async function addTyped() {
  const typed = byId("starts").value;
  const starts = typed.split("\n").map((line, at) => entry(line.trim(), at)).filter(Boolean);
  if (!starts.length) throw new Error("Type a URL first.");
  await add("starts", { starts });
  if (byId("starts").value === typed) byId("starts").value = "";
}

export function wireStarts() {
  byId("starts-form").onsubmit = (event) => {
    event.preventDefault();
    act(event.target, "starts-note", addTyped);
  };
  byId("starts-again").onclick = () => act(byId("starts-form"), "starts-note", () => add("starts/again"));
  byId("starts").oninput = () => readSince && forget();
  // The page says elsewhere that the console does not answer.
  on("status", () => isFollowing && follow().catch(() => {}));
}
