// What a save would lose on recent pages.

import { send } from "./api.js";
import { byId, el, link, note, on, setText } from "./dom.js";
import { plural } from "./format.js";

let lastState = null;

on("rules-edited", () => note("trial-note"));
on("status", ({ state }) => {
  if (lastState && state !== lastState) note("trial-note");
  lastState = state;
});

function confirmLosses({ pages, losses }) {
  const dialog = byId("trial");
  setText(byId("trial-lead"), `The edit was tried on ${plural(pages, "page")} that the crawl has read.`);
  byId("trial-losses").replaceChildren(...losses.map((loss) => el("li", {}, el("b", {}, loss.text), loss.pages.map(link))));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "save")));
}

function showHarmless({ pages, untried }) {
  if (!pages) return note("trial-note", "No run has read a page yet, so there was nothing to compare the edit with.");
  const gap = untried.length ? ` There was no page of ${untried.join(", ")} to try it on.` : "";
  note("trial-note", `The edit loses nothing on ${plural(pages, "page")} that the crawl has read.${gap}`, gap && "warn");
}

/** Resolves to whether the save should go ahead. */
export async function mayReplace(draft) {
  note("trial-note", "Trying the edit on recent pages…");
  try {
    const trial = await send("trial", draft);
    note("trial-note");
    if (trial.losses.length) return await confirmLosses(trial);
    showHarmless(trial);
  } catch (error) {
    // The save itself reports a text that is refused.
    note("trial-note", error.status === 400 ? "" : `The edit could not be tried. ${error.message}`, "warn");
  }
  return true;
}
