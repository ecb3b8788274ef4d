// What the beans made of one page.

import { badge, el, link, muted, table } from "./dom.js";
import { count, plural } from "./format.js";

const MOST_ROWS = 50;
const MOST_LINKS = 200;
const TONES = { found: "good", failed: "bad", missing: "warn" };
const LEFT_BY = { when: "its when is false", undecided: "its when cannot be decided", exclude: "exclude fits it" };

const fault = (text, tone = "bad") => el("p", { class: `note ${tone}` }, text);
const json = (value) => el("pre", {}, JSON.stringify(value, null, 2));
const fold = (isOpen, title, ...body) => el("details", isOpen ? { open: "" } : {}, el("summary", {}, title), body);
const rest = (all, most) => all.length > most && el("p", { class: "muted" }, `and ${count(all.length - most)} more`);

function hint({ selector, prefix, count: matches, why }) {
  const words = prefix === null ? ["No part of ", el("code", {}, selector), " matches."] : [el("code", {}, prefix), ` matches ${count(matches)}.`];
  return el("p", { class: "muted" }, words, why && ` It gave no value: ${why}.`);
}

function field({ name, state, value, error, hints }) {
  const outcome = error ? el("p", { class: "alarming" }, error) : (state === "found" || value !== null) && json(value);
  return [el("b", { class: "whole" }, name), badge(state, TONES[state]), [outcome, hints.map(hint)]];
}

function row({ bean, dropped, left_out: isLeftOut, fields }, at, rows) {
  const body = [table(["Field", "State", "Value"], fields.map(field), "The bean has no fields."), dropped && fault(`Dropped: ${dropped}`)];
  const leftOut = isLeftOut && badge("left out by when");
  if (rows.length === 1) return [leftOut && el("p", {}, leftOut), body];
  return fold(at === 0, [`${at + 1}. ${bean} `, dropped && badge("dropped", "bad"), leftOut], body);
}

function readBy({ beans, left_by: leftBy }) {
  return leftBy ? muted(`Not followed, as ${LEFT_BY[leftBy]}`) : beans.join(", ") || badge("no bean", "warn");
}

function list({ rows, total, lacks_total: lacksTotal, cut_short: cutShort, next }) {
  const size = total === null ? plural(rows, "row") : `${count(rows)} of ${plural(total, "row")}`;
  const lead = `List: ${size}${lacksTotal ? ", and the total was not found" : ""}. `;
  if (cutShort) return fault(`${lead}It is cut short, as ${cutShort}`, "warn");
  if (!next) return el("p", {}, lead, "There is no next page.");
  const body = next.body_bytes > 0 && `, with a body of ${plural(next.body_bytes, "byte")}`;
  return el("p", {}, lead, `The next page is ${next.method} `, link(next.url), body);
}

function links(found) {
  const rows = found.slice(0, MOST_LINKS).map((each) => [link(each.url), each.source, readBy(each)]);
  return fold(true, plural(found.length, "link"), table(["URL", "From", "Read by"], rows), rest(found, MOST_LINKS));
}

function bean(report, faults) {
  const told = [...faults, ...report.rows.flatMap((each) => [each.dropped, ...each.fields.map(({ error }) => error)])];
  return el(
    "section",
    {},
    el("h3", {}, report.bean, " ", report.template && el("code", {}, report.template), " ", muted(plural(report.items.length, "item"))),
    report.only_if && el("p", {}, "only_if: ", el("code", {}, report.only_if), " matches nothing, so this is a page of another kind."),
    report.each_hints.map(hint),
    report.rows.slice(0, MOST_ROWS).map(row),
    rest(report.rows, MOST_ROWS),
    report.problems.filter((text) => !told.includes(text)).map((text) => fault(text, "warn")),
    report.links.length > 0 && links(report.links),
    report.list && list(report.list),
    report.items.length > 0 && fold(false, "Items as JSON", json(report.items)),
  );
}

export function drawDryRun({ url, status, redirects, nearest_template: nearest, beans, faults, without_cookies: withoutCookies }) {
  return el(
    "div",
    {},
    el("p", {}, badge(status, status >= 200 && status < 300 ? "good" : "bad"), " ", link(url)),
    redirects.map((from) => el("p", { class: "muted" }, "Redirected from ", link(from))),
    withoutCookies && fault("This page might sign the crawl out, so it was fetched without the crawl's cookies.", "warn"),
    faults.map((text) => fault(text)),
    nearest && el("p", {}, "The nearest template is ", el("code", {}, nearest)),
    beans.map((each) => bean(each, faults)),
  );
}
