// Looking at the earlier versions of the open rule file, and going back to one.

import { get } from "./api.js";
import { drawDifference } from "./difference.js";
import { byId, el, note, on } from "./dom.js";
import * as editor from "./editor.js";

let path = null;
let chosenText = null;

function compare() {
  byId("go-back").disabled = chosenText === null;
  const shown = byId("versions").open && chosenText !== null;
  byId("version-difference").replaceChildren(shown ? drawDifference(editor.text(), "in the editor", chosenText, "in this version") : "");
}

async function choose() {
  const wanted = () => `${path}/versions/${byId("version-id").value}`;
  const asked = wanted();
  chosenText = null;
  compare();
  note("version-note");
  const { text } = await get(asked);
  if (asked === wanted()) chosenText = text;
  compare();
}

async function list() {
  if (!byId("versions").open) return;
  const versions = await get(`${path}/versions`);
  const label = ({ time }, at) => `${new Date(time).toLocaleString()} (${at ? `${at} back` : "latest"})`;
  byId("version-id").replaceChildren(...versions.map((each, at) => el("option", { value: each.id }, label(each, at))));
  byId("version-id").parentNode.hidden = !versions.length;
  if (!versions.length) return note("version-note", "None yet. A version is kept each time the file changes.");
  byId("version-id").selectedIndex = Math.min(1, versions.length - 1);
  await choose();
}

const reporting = (action) => () => action().catch((error) => note("version-note", error.message, "bad"));

/** Call it whenever the file at this API path is opened or has changed. */
export function showVersions(filePath) {
  [path, chosenText] = [filePath, null];
  compare();
  reporting(list)();
}

export function wireVersions(putInEditor) {
  byId("versions").ontoggle = reporting(list);
  byId("version-id").onchange = reporting(choose);
  byId("go-back").onclick = () => putInEditor(chosenText);
  on("rules-edited", compare);
}
