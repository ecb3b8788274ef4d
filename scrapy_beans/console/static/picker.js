// The tried page as a picture and as source, and the fields that are proposed for a value in it.

import { send } from "./api.js";
import { act, badge, byId, el, muted, note, on, setText } from "./dom.js";
import * as picture from "./picker-picture.js";
import * as source from "./picker-source.js";
import { openDraft, setText as setRules } from "./rules.js";
import { tryAgain } from "./trying.js";

const HELP = new Map([
  [picture, "Click a value to get a field for it. With the keyboard, find it and choose “Pick this”, or use the arrow keys and Enter in the picture."],
  [source, "Select a value to get a field for it, or find it and choose “Pick this”."],
]);
const LONGEST_SHOWN = 200;

/** The tried page: its id, its URL, its first bean, whether it was tried again for a new field, and for each view the promise that it is drawn. */
let page = null;
let view = picture;
let found = { count: 0, at: 0 };
/** What was pointed at last, and the answer for it. */
let pointed = null;
let proposal = null;
let isAdding = false;
/** The files of the last picture, so that adding a field does not fetch them again. */
let kept = {};

const ask = (part, body) => send(`pages/${page.id}/${part}`, body);
const choice = () => proposal.choices[byId("picker-form").elements.choice.value];

async function drawPicture(shown) {
  const copy = await ask("picture");
  if (page !== shown) return;
  const outline = JSON.stringify([shown.url, copy.nodes.map(([parent, name, attributes]) => attributes && [parent, name])]);
  await picture.draw(copy.nodes, pick);
  byId("picker-styled-label").hidden = copy.kind !== "html";
  picture.setStyled(byId("picker-styled").checked);
  if (!shown.isAgain) picture.scrollToTop();
  if (picture.isBlank()) shown.remark = "This page shows nothing without its scripts. Turn off “Its own styles”, or look in the source.";
  if (copy.kind === "text") shown.remark = "This reply is not HTML, XML or JSON, so it has only its source.";
  if (copy.cut) shown.remark = "The page is too long for its picture to be whole. The source has all of it.";
  if (copy.has_files) addFiles(shown, outline).catch(() => {});
}

async function addFiles(shown, outline) {
  const files = shown.isAgain && kept.outline === outline ? kept.files : await ask("files");
  if (page !== shown) return;
  kept = { outline, files };
  picture.addFiles(files);
  picture.setStyled(byId("picker-styled").checked);
  if (!files.missing_sheets) return;
  shown.remark ??= "Some of the page's style sheets are on other hosts or did not come, so it looks plainer here.";
  if (view === picture) note("picker-view-note", shown.remark);
}

async function drawSource(shown) {
  const reply = await ask("source");
  if (page === shown) source.draw(reply.source, pick);
}

async function showView(wanted) {
  view = wanted;
  const shown = page;
  byId("picker-as-picture").ariaPressed = view === picture;
  byId("picker-as-source").ariaPressed = view === source;
  byId("picker-frame").hidden = view !== picture;
  byId("picker-source").hidden = view !== source;
  setText(byId("picker-help"), HELP.get(view));
  if (!shown) return;
  if (!shown.drawn.has(view)) shown.drawn.set(view, (view === picture ? drawPicture : drawSource)(shown));
  byId("picker-sides").inert = true;
  let remark;
  try {
    await shown.drawn.get(wanted);
    remark = [wanted === picture ? shown.remark : ""];
  } catch (error) {
    shown.drawn.delete(wanted);
    byId(wanted === picture ? "picker-frame" : "picker-source").hidden = true;
    remark = [error.message, "bad"];
  }
  if (page !== shown || view !== wanted) return;
  byId("picker-sides").inert = false;
  note("picker-view-note", ...remark);
  find();
}

function find() {
  found = { count: view.find(byId("picker-find").value), at: 0 };
  step(0);
}

function step(by) {
  found.at = found.count && (found.at + by + found.count) % found.count;
  const isAsked = byId("picker-find").value !== "";
  if (isAsked || view === source) view.show(found.at);
  const count = found.count ? `${(found.at + 1).toLocaleString("en")} of ${found.count.toLocaleString("en")}` : "No match";
  setText(byId("picker-count"), isAsked ? count : "");
}

function drawChoice(each, index) {
  const text = [each.value].flat().join(" · ");
  const isCut = text.length > LONGEST_SHOWN || each.count > each.value.length;
  return el(
    "label",
    {},
    el("input", { type: "radio", name: "choice", value: index, ...(index ? {} : { checked: "" }) }),
    el(
      "span",
      {},
      el("span", {}, el("b", {}, each.label, each.count != null && ` (${each.count})`), " ", badge(each.type)),
      el("span", { class: "picked" }, text.slice(0, LONGEST_SHOWN), isCut && " …"),
      each.rows && muted(`Has a value in ${each.rows.filled} of ${each.rows.all} rows.`),
      proposal.each && !each.rows && muted("Outside the rows, so every item gets this value."),
      each.by_position && muted("Found by its position, which may differ on other pages."),
      el("code", {}, each.written),
    ),
  );
}

function forget() {
  pointed = proposal = null;
  byId("picker-form").hidden = true;
}

async function pick(where, byKey, bean = proposal?.bean ?? page?.bean) {
  if (!page) return;
  const asked = (pointed = { ...where });
  byId("picker-form").inert = document.activeElement !== byId("picker-bean");
  note("picker-note", "Looking…");
  try {
    const reply = await ask("pick", { ...where, bean, ...openDraft() });
    if (pointed !== asked) return;
    proposal = reply;
  } catch (error) {
    if (pointed !== asked) return;
    forget();
    if (error.status !== 404) return note("picker-note", error.message, "bad");
    // The crawl that fetched the page has ended. The page may have changed, so the place is not used again.
    await tryAgain(page.url);
    return note("picker-note", page ? "The page had to be fetched again. Pick the value once more." : "", "warn");
  }
  byId("picker-form").inert = false;
  byId("picker-form").hidden = !proposal.choices.length;
  if (!proposal.choices.length) return note("picker-note", "No field reads a value there. Pick a whole text, a link or an image.", "warn");
  note("picker-note", proposal.bean ? "" : "No bean of an open rule file can take the field, so it can only be copied.");
  byId("picker-choices").replaceChildren(...proposal.choices.map(drawChoice));
  byId("picker-adding").hidden = !proposal.bean;
  byId("picker-bean").replaceChildren(...proposal.beans.map((name) => el("option", {}, name)));
  byId("picker-bean").value = proposal.bean;
  byId("picker-fields").replaceChildren(...proposal.fields.map((name) => el("option", { value: name })));
  showChoice();
  if (byKey) byId("picker-choices").querySelector("input").focus();
  else byId("picker-choices").firstChild.scrollIntoView({ block: "nearest" });
}

async function pickChosen() {
  // Until the view is drawn, what is chosen is a place in the earlier page.
  await Promise.allSettled([page?.drawn.get(view)]);
  if (view.chosen()) pick(view.chosen(), true);
  else note("picker-note", "Find or select a value first.");
}

function showChoice() {
  const input = byId("picker-name");
  // A field is replaced only if the user names it.
  if (!input.dataset.typed) input.value = proposal.fields.includes(choice().name) ? "" : choice().name;
  if (view === picture) picture.markRead(choice().places);
  showAction();
}

function showAction() {
  const name = byId("picker-name").value.trim();
  setText(byId("picker-add"), proposal.fields.includes(name) ? `Replace ${name}` : "Add field");
}

async function add() {
  const [draft, field, { bean, fields }] = [openDraft(), byId("picker-name").value.trim(), proposal];
  const { text } = await send("fields", { ...draft, bean, field, rule: choice().rule });
  if (openDraft()?.text !== draft.text) throw new Error("The rules changed meanwhile. Add the field again.");
  isAdding = true;
  try {
    setRules(text);
    forget();
    delete byId("picker-name").dataset.typed;
    byId("picker-find").focus({ preventScroll: true });
    note("picker-note", `${fields.includes(field) ? "Replaced" : "Added"} ${bean}.${field} in the editor. Save to keep it.`, "good");
    await tryAgain();
  } finally {
    isAdding = false;
  }
}

function showTried(dryRun) {
  forget();
  if (!isAdding) note("picker-note");
  // The picture stays while a new field is tried, so that the user keeps their place.
  if (!dryRun && isAdding) return;
  page = dryRun?.page ? { id: dryRun.page, url: dryRun.url, bean: dryRun.beans[0]?.bean, isAgain: isAdding, drawn: new Map() } : null;
  byId("picker").hidden = byId("picker-show").hidden = !page;
  note("picker-view-note");
  showView(view);
}

export function wirePicker() {
  on("tried", showTried);
  on("rules-saved", () => byId("picker-note").classList.contains("good") && note("picker-note"));
  on("rules-edited", () => {
    // The bean or its rows may be others now.
    forget();
    note("picker-note");
  });
  byId("picker-show").onclick = () => {
    byId("picker").scrollIntoView();
    byId("picker-find").focus({ preventScroll: true });
  };
  byId("picker-as-picture").onclick = () => showView(picture);
  byId("picker-as-source").onclick = () => showView(source);
  byId("picker-styled").onchange = (event) => {
    picture.setStyled(event.target.checked);
    find();
  };
  byId("picker-find").oninput = find;
  byId("picker-find").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) byId("picker-pick").click();
    else step(event.shiftKey ? -1 : 1);
  };
  byId("picker-finding").onsubmit = (event) => event.preventDefault();
  byId("picker-previous").onclick = () => step(-1);
  byId("picker-next").onclick = () => step(1);
  byId("picker-pick").onclick = pickChosen;
  byId("picker-choices").onchange = showChoice;
  byId("picker-bean").onchange = (event) => pick(pointed, false, event.target.value);
  byId("picker-name").oninput = (event) => {
    event.target.dataset.typed = event.target.value;
    showAction();
  };
  byId("picker-form").onsubmit = (event) => {
    event.preventDefault();
    act(byId("picker-form"), "picker-note", add);
  };
}
