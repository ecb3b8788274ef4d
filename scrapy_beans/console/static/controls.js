// Pause, resume, stop, new starts and retries.

import { send } from "./api.js";
import { act, ask, byId, note } from "./dom.js";
import { plural } from "./format.js";
import { showStatus } from "./header.js";

const command = (name) => act(byId(name), "control-note", async () => showStatus(await send(name)));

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

async function addStarts() {
  const typed = byId("starts").value;
  const starts = typed.split("\n").map((line, at) => entry(line.trim(), at)).filter(Boolean);
  const { added } = await send("starts", { starts });
  if (byId("starts").value === typed) byId("starts").value = "";
  note("starts-note", `Added ${plural(added, "start")}.`, added ? "good" : "warn");
}

async function retry() {
  const { queued } = await send("retry");
  note("retry-note", `Queued ${plural(queued, "request")} again.`, queued ? "good" : "warn");
}

export function wireControls() {
  byId("pause").onclick = () => command("pause");
  byId("resume").onclick = () => command("resume");
  byId("stop").onclick = async () => {
    const text = "Requests in flight finish first. The crawl cannot be started again from this page.";
    if (await ask("Stop the crawl?", text, "Stop the crawl")) await command("stop");
  };
  byId("retry").onclick = () => act(byId("retry"), "retry-note", retry);
  byId("starts-form").onsubmit = (event) => {
    event.preventDefault();
    act(event.target, "starts-note", addStarts);
  };
}
