// What the beans made of one page.

import { badge, el, link, muted, table } from "./dom.js";
import { count, plural } from "./format.js";

const MOST_ROWS = 50;
const MOST_LINKS = 200;
const TONES = { found: "good", failed: "bad", missing: "warn" };

const fault = (text, tone = "bad") => el("p", { class: `note ${tone}` }, text);
const json = (value) => el("pre", {}, JSON.stringify(value, null, 2));
const fold = (isOpen, title, ...body) => el("details", isOpen ? { open: "" } : {}, el("summary", {}, title), body);
const rest = (all, most) => all.length > most && el("p", { class: "muted" }, `and ${count(all.length - most)} more`);

function hint({ selector, prefix, count: matches }) {
  const words = prefix === null ? ["No part of ", el("code", {}, selector), " matches."] : [el("code", {}, prefix), ` matches ${count(matches)}.`];
  return el("p", { class: "muted" }, words);
}

function field({ name, state, value, error, hints }) {
  const outcome = error ? el("p", { class: "alarming" }, error) : (state === "found" || value !== null) && json(value);
  return [el("b", { class: "whole" }, name), badge(state, TONES[state]), [outcome, hints.map(hint)]];
}

function row({ bean, dropped, fields }, at, rows) {
  const body = [table(["Field", "State", "Value"], fields.map(field), "The bean has no fields."), dropped && fault(`Dropped: ${dropped}`)];
  return rows.length === 1 ? body : fold(at === 0, [`${at + 1}. ${bean} `, dropped && badge("dropped", "bad")], body);
}

function links(found) {
  const rows = found.slice(0, MOST_LINKS).map((each) => [link(each.url), each.source, each.beans.join(", ") || badge("no bean", "warn")]);
  return fold(true, plural(found.length, "link"), table(["URL", "From", "Read by"], rows), rest(found, MOST_LINKS));
}

function bean(report, faults) {
  const told = [...faults, ...report.rows.flatMap((each) => [each.dropped, ...each.fields.map(({ error }) => error)])];
  return el(
    "section",
    {},
    el("h3", {}, report.bean, " ", report.template && el("code", {}, report.template), " ", muted(plural(report.items.length, "item"))),
    report.each_hints.map(hint),
    report.rows.slice(0, MOST_ROWS).map(row),
    rest(report.rows, MOST_ROWS),
    report.problems.filter((text) => !told.includes(text)).map((text) => fault(text, "warn")),
    report.links.length > 0 && links(report.links),
    report.items.length > 0 && fold(false, "Items as JSON", json(report.items)),
  );
}

export function drawDryRun({ url, status, redirects, nearest_template: nearest, beans, faults }) {
  return el(
    "div",
    {},
    el("p", {}, badge(status, status >= 200 && status < 300 ? "good" : "bad"), " ", link(url)),
    redirects.map((from) => el("p", { class: "muted" }, "Redirected from ", link(from))),
    faults.map((text) => fault(text)),
    nearest && el("p", {}, "The nearest template is ", el("code", {}, nearest)),
    beans.map((each) => bean(each, faults)),
  );
}
