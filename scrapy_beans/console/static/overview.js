// What each panel of the overview shows.

import { progress, rate } from "./charts.js";
import { badge, byId, el, empty, link, muted, setText, table } from "./dom.js";
import { count, decimal, duration, moment, percent, plural } from "./format.js";
import { panel } from "./panel.js";

const alarming = (number) => (number ? el("span", { class: "alarming" }, count(number)) : count(number));
const time = (seconds) => el("time", { class: "muted" }, moment(seconds));

export const showFigures = panel("figures", (status) =>
  [
    ["Pages", count(status.pages)],
    ["Items", count(status.items)],
    ["Pages a second", decimal(status.pages_per_second)],
    ["Queued", count(status.queued)],
    ["Lanes", count(status.lanes)],
    ["Starts waiting", count(status.starts)],
    ["Failed", alarming(status.failed)],
    ["Errors", alarming(status.errors)],
  ].map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))),
);

function finding({ subject, text, broken, selector, examples }) {
  const title = [badge(broken ? "Broken" : "Warning", broken ? "bad" : "warn"), " ", el("b", {}, subject), " ", text];
  return el(
    "div",
    { class: "finding" },
    el("p", {}, title, " ", selector && el("code", {}, selector)),
    examples.slice(0, broken ? 3 : 1).map(([url, seen]) => el("p", { class: "example" }, link(url), " ", muted(seen))),
  );
}

function field({ name, selector, required, found, missing, failed, broken }) {
  const tries = found + missing + failed;
  const tone = broken ? "bad" : failed || (required && missing) ? "warn" : "good";
  const title = [el("b", {}, name), " ", broken ? badge("Broken", "bad") : !required && muted("optional")];
  const share = el("progress", { class: tone, max: tries || 1, value: found, "aria-hidden": "true" });
  return [
    [title, el("code", { class: "below" }, selector ?? "")],
    el("span", { title: `${count(found)} of ${count(tries)}` }, share, percent(found, tries)),
    count(missing),
    alarming(failed),
  ];
}

function item({ time: seconds, bean, url, data }) {
  const values = data && typeof data === "object" ? Object.values(data) : [data];
  const preview = values.filter((value) => value != null).map((value) => (typeof value === "string" ? value : JSON.stringify(value)));
  return el(
    "details",
    { class: "item" },
    el("summary", {}, time(seconds), " ", el("b", {}, bean), " ", preview.join(" · ").slice(0, 200)),
    link(url),
    el("pre", {}, JSON.stringify(data, null, 2)),
  );
}

function proxy({ proxy: name, hosts }) {
  const struck = Object.entries(hosts).filter(([, health]) => health.strikes);
  const lines = struck.map(([host, { strikes, rest_seconds: rest }]) =>
    el(
      "p",
      {},
      badge(rest ? `Rests ${duration(Math.ceil(rest))}` : "On trial", "warn"),
      el("span", { class: "below" }, `${plural(strikes, "strike")} at ${host === "*" ? "every host" : host}`),
    ),
  );
  return [name, lines.length ? lines : badge("No strikes", "good")];
}

const tabulate = (id, headings, row, whenEmpty) => panel(id, (rows) => table(headings, rows.map(row), whenEmpty));

const showProgress = panel("progress", progress);
const showRate = panel("rate", rate);
const showFindings = panel("findings", (findings) => findings.map(finding));
const showFields = tabulate("fields", ["Field", "#Found", "#Missing", "#Failed"], field, "No field has been read yet.");
const showFailures = tabulate(
  "failures",
  ["Time", "Request"],
  (each) => [time(each.time), [link(each.url), el("span", { class: "below" }, each.reason)]],
  "No failed requests.",
);

/** For each route of the API, the function that shows its answer. */
export const PANELS = {
  history(history) {
    showProgress(history);
    showRate(history);
  },
  health({ findings, fields }) {
    byId("findings-card").hidden = !findings.length;
    byId("findings-card").classList.toggle("broken", findings.some((each) => each.broken));
    showFindings(findings);
    showFields(fields);
  },
  failures({ total, failures }) {
    const part = total > failures.length ? `the newest ${count(failures.length)} of ` : "";
    setText(byId("failure-count"), total ? part + count(total) : "");
    byId("retry").disabled = !total;
    showFailures(failures);
  },
  items: panel("items", (items) => (items.length ? items.map(item) : empty("No recent items."))),
  lanes: tabulate(
    "lanes",
    ["Start", "#Queued", "#In flight"],
    (each) => [link(each.url), count(each.queued), count(each.leased)],
    "No start is being crawled just now.",
  ),
  hosts: tabulate(
    "hosts",
    ["Host", "#OK", "#HTTP errors", "#Exceptions"],
    (each) => [each.host, count(each.successes), alarming(each.http_errors), alarming(each.exceptions)],
    "No host has been asked yet.",
  ),
  proxies: tabulate("proxies", ["Proxy", "Health"], proxy, "No proxy pool is in use."),
  days: tabulate(
    "days",
    ["Day", "#Pages", "#Items", "#Failed"],
    (each) => [el("time", {}, each.day), count(each.pages), count(each.items), alarming(each.failed)],
    "Nothing has been counted yet.",
  ),
};
