// Pause, resume, stop and retries.

import { send } from "./api.js";
import { act, ask, byId, note, on } from "./dom.js";
import { plural } from "./format.js";
import { showStatus, steersAll } from "./header.js";
import { wireKeyboard } from "./keyboard.js";
import { wireStarts } from "./starts.js";

let workers = 0;

function command(name) {
  const body = steersAll() ? { workers: "all" } : {};
  return act(byId(name), "control-note", async () => showStatus(await send(name, body)));
}

async function stop() {
  const whom = workers < 2 ? "the crawl" : steersAll() ? `all ${workers} workers` : "this worker";
  const others = whom === "this worker" ? " The other workers go on." : "";
  if (await ask(`Stop ${whom}?`, `Pages that have been begun are finished first.${others}`, `Stop ${whom}`)) await command("stop");
}

async function retry() {
  const { queued } = await send("retry");
  note("retry-note", `Queued ${plural(queued, "request")} again.`, "good");
}

export function wireControls() {
  byId("pause").onclick = () => command("pause");
  byId("resume").onclick = () => command("resume");
  byId("stop").onclick = stop;
  byId("retry").onclick = () => act(byId("retry"), "retry-note", retry);
  on("status", (status) => (workers = status.workers ?? 0));
  wireStarts();
  wireKeyboard();
}
