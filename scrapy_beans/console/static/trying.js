// Trying the rules in the editor on one page.

import { send } from "./api.js";
import { act, announce, byId, note } from "./dom.js";
import { drawDryRun } from "./dry-run.js";
import { openDraft, showFault } from "./rules.js";

async function tryPage() {
  // Values from an earlier try must not pass for those of this one.
  byId("dry-run").replaceChildren();
  announce("tried");
  note("try-note", "Fetching…");
  try {
    const dryRun = await send("try", { url: byId("try-url").value, ...openDraft() });
    byId("dry-run").replaceChildren(drawDryRun(dryRun));
    note("try-note");
    announce("tried", dryRun);
  } catch (error) {
    if (error.line == null) throw error;
    showFault(error);
    note("try-note", `Not tried: the rules have an error in line ${error.line}.`, "bad");
  }
}

/** Tries `url`, or else the URL in the form, with the text in the editor. */
export function tryAgain(url) {
  if (url) byId("try-url").value = url;
  if (byId("try-url").value) return act(byId("try-form"), "try-note", tryPage);
}

export function wireTrying() {
  byId("try-form").onsubmit = (event) => {
    event.preventDefault();
    tryAgain();
  };
}
