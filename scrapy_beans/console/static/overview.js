// What each panel of the overview shows.

import { progress, rate } from "./charts.js";
import { badge, byId, el, empty, link, muted, setText, table } from "./dom.js";
import { count, decimal, duration, moment, percent, plural } from "./format.js";
import { panel } from "./panel.js";
import { repairButton } from "./repair.js";

const OUTSIDE = "Only the console of a running crawl shows this.";
const NO_FRONTIER = "This crawl has another scheduler, which does not tell.";

let status = {};

const alarming = (number) => (number ? el("span", { class: "alarming" }, count(number)) : count(number));
const time = (seconds) => el("time", { class: "muted" }, moment(seconds));

const showTiles = panel("figures", (tiles) =>
  tiles.map(([name, value, format]) => el("div", {}, el("dt", {}, name), el("dd", {}, { count, decimal, alarming }[format](value)))),
);

/** All count the whole crawl, or say that they do not. */
export function showFigures(latest) {
  status = latest;
  const { changes, ending } = status;
  const total = status.total ?? status;
  const own = total.runs > 1 ? (status.workers > 1 ? "this worker" : "this run") : "";
  const tiles = [
    ["Pages", total.pages, "count"],
    ["Items", total.items, "count"],
    ["Pages a second", ending ? null : total.pages_per_second, "decimal"],
    ["Queued", status.queued, "count"],
    ["Lanes", status.lanes, "count"],
    ["Starts waiting", status.starts, "count"],
    ["Failed", status.failed, "alarming"],
    [own && status.errors != null ? `Errors, ${own}` : "Errors", status.errors, "alarming"],
  ];
  showTiles(tiles, isFinal());
  setText(byId("items-scope"), own && status.live ? `of ${own}` : "");
  byId("changes").hidden = !changes;
  setText(byId("changes"), changes ? changesInWords(changes, ending) : "");
}

function changesInWords({ gone, remark, ...counts }, ending) {
  const seen = `Changes since the last crawl: ${count(counts.new)} new, ${count(counts.changed)} changed`;
  if (gone || ending?.kind === "finished") return `${seen}, ${count(gone)} gone. ${remark}`;
  return `${seen}. ${remark || "Only a finished crawl tells what is gone."}`;
}

const isFinal = () => Boolean(status.live && status.ending);

function finding({ subject, text, broken, selector, examples }) {
  const title = [badge(broken ? "Broken" : "Warning", broken ? "bad" : "warn"), " ", el("b", {}, subject), " ", text];
  return el(
    "div",
    { class: "finding" },
    el("p", {}, title, " ", selector && el("code", {}, selector), broken && repairButton(subject)),
    examples.slice(0, broken ? 3 : 1).map(([url, seen]) => el("p", { class: "example" }, link(url), " ", muted(seen))),
  );
}

function field({ name, selector, required, found, missing, failed, broken }) {
  const tries = found + missing + failed;
  const tone = broken ? "bad" : failed || (required && missing) ? "warn" : "good";
  const title = [el("b", {}, name), " ", broken ? badge("Broken", "bad") : !required && muted("optional"), broken && repairButton(name)];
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
  const lines = struck.map(([host, { strikes, rest_seconds: rest, why }]) =>
    el(
      "p",
      {},
      badge(rest ? `Rests ${duration(Math.ceil(rest))}` : "On trial", "warn"),
      el("span", { class: "below" }, `${plural(strikes, "strike")} at ${host === "*" ? "every host" : host}${why ? `: ${why}` : ""}`),
    ),
  );
  return [name, lines.length ? lines : badge("No strikes", "good")];
}

/** A panel whose words may depend on the status, and which never holds back the final figures. */
function follow(id, draw) {
  const show = panel(id, ([data], node) => draw(data, node));
  return (data) => show([data, status.live, status.beans, status.frontier, status.ending?.kind], isFinal());
}

const tabulate = (id, headings, row, whenEmpty) => follow(id, (rows) => table(headings, rows.map(row), whenEmpty()));
const ifBeans = (text, otherwise) => () => (status.beans === false ? otherwise : text);
const ifFrontier = (text) => () => (status.live && !status.frontier ? NO_FRONTIER : text);
const ifLive = (text) => () => (status.live || status.errors != null ? text : OUTSIDE);

const chartOf = (draw) => (history, node) => (isFinal() && history.length < 3 ? empty("The crawl was too short for a chart.") : draw(history, node));
const showProgress = follow("progress", chartOf(progress));
const showRate = follow("rate", chartOf(rate));
const showFindings = follow("findings", (findings) => findings.map(finding));
const showFields = tabulate(
  "fields",
  ["Field", "#Found", "#Missing", "#Failed"],
  field,
  ifBeans("No field has been read yet.", "This spider has no beans, so its fields are not watched."),
);
const showFailures = tabulate(
  "failures",
  ["Time", "Request"],
  (each) => [time(each.time), [link(each.url), el("span", { class: "below" }, each.reason)]],
  ifFrontier("No failed requests."),
);

/** For each route of the API, the function that shows its answer. */
export const PANELS = {
  history(history) {
    showProgress(history);
    showRate(history);
  },
  health({ findings, fields, remark }) {
    byId("findings-card").hidden = !findings.length;
    byId("findings-card").classList.toggle("broken", findings.some((each) => each.broken));
    setText(byId("remark"), remark ?? "");
    showFindings(findings);
    showFields(fields);
  },
  failures({ total, failures }) {
    const part = total > failures.length ? `the newest ${count(failures.length)} of ` : "";
    setText(byId("failure-count"), total ? part + count(total) : "");
    byId("retry").disabled = !total;
    showFailures(failures);
  },
  items: follow("items", (items) => (items.length ? items.map(item) : empty(ifLive("No recent items.")()))),
  lanes: tabulate(
    "lanes",
    ["Start", "#Queued", "#Begun"],
    ({ url, queued, leased }) => [link(url), ...(status.ending && !status.workers ? [queued + leased, 0] : [queued, leased]).map(count)],
    ifFrontier("No start is being crawled just now."),
  ),
  hosts: tabulate(
    "hosts",
    ["Host", "#OK", "#HTTP errors", "#Exceptions"],
    (each) => [each.host, count(each.successes), alarming(each.http_errors), alarming(each.exceptions)],
    () => (status.pages == null ? "No answers have been counted." : "No host has answered yet."),
  ),
  proxies: tabulate("proxies", ["Proxy", "Health"], proxy, ifLive("No proxy pool is in use.")),
  days: tabulate(
    "days",
    ["Day", "#Pages", "#Items", "#Failed"],
    (each) => [el("time", {}, each.day), count(each.pages), count(each.items), alarming(each.failed)],
    ifBeans("Nothing has been counted yet.", "Only a spider with beans keeps daily totals."),
  ),
};
