// Line charts of the crawl's history.

import { el, empty, svg } from "./dom.js";
import { clock, compact, count, day, decimal } from "./format.js";

const HEIGHT = 170;
const MARGIN = { top: 8, right: 8, bottom: 22, left: 42 };
const MOST_RATES = 90;
const DAY = 86400;
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY];

export const progress = (history, node) => chart(history, ["pages", "items", "queued", "failed"], count, node);
export const rate = (history, node) => chart(rates(history), ["pages", "items", "failed"], decimal, node);

function rates(history) {
  const stride = Math.ceil(history.length / MOST_RATES);
  const points = [];
  for (let at = history.length - 1; at >= stride && stride; at -= stride) {
    const [before, now] = [history[at - stride], history[at]];
    const seconds = now.time - before.time;
    const per = (name) => (now[name] == null || before[name] == null ? null : Math.max(0, now[name] - before[name]) / seconds);
    if (seconds > 0) points.unshift({ time: now.time, pages: per("pages"), items: per("items"), failed: per("failed") });
  }
  return points;
}

function valueTicks(most) {
  const rough = Math.max(most, 4) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= rough);
  return Array.from({ length: Math.max(1, Math.ceil(most / step)) + 1 }, (_, at) => at * step);
}

function timeTicks(first, last, room) {
  const rough = (last - first) / room;
  const step = TIME_STEPS.find((each) => each >= rough) ?? Math.ceil(rough / DAY) * DAY;
  const zone = new Date(first * 1000).getTimezoneOffset() * 60;
  const label = (time) => (step >= DAY ? day(time) : clock(time).slice(0, step < 60 ? 8 : 5));
  const ticks = [];
  for (let time = Math.ceil((first - zone) / step) * step + zone; time <= last; time += step) ticks.push([time, label(time)]);
  return ticks;
}

function chart(points, wanted, format, node) {
  if (points.length < 2 || points[0].time === points.at(-1).time) return empty("Waiting for the first measurements.");
  const names = wanted.filter((name) => points.some((point) => point[name] != null));
  const width = Math.max(node.clientWidth, 240);
  const [first, last] = [points[0], points.at(-1)];
  const ticks = valueTicks(points.reduce((most, point) => Math.max(most, ...names.map((name) => point[name] ?? 0)), 0));
  const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const x = (time) => left + ((right - left) * (time - first.time)) / (last.time - first.time);
  const y = (value) => bottom - ((bottom - MARGIN.top) * value) / ticks.at(-1);

  const valueAxis = ticks.map((value) => [
    svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, compact(value)),
  ]);
  const timeAxis = timeTicks(first.time, last.time, (right - left) / 80).map(([time, label]) => [
    svg("line", { x1: x(time), x2: x(time), y1: bottom, y2: bottom + 4 }),
    svg("text", { x: x(time), y: HEIGHT - 4, "text-anchor": x(time) > right - 20 ? "end" : "middle" }, label),
  ]);
  const lines = names.toReversed().map((name) => {
    const known = points.filter((point) => point[name] != null);
    return svg("polyline", { class: name, points: known.map((point) => `${x(point.time)},${y(point[name])}`).join(" ") });
  });
  const summary = names.map((name) => `${name} ${format(last[name])}`).join(", ");
  const legend = names.map((name) => el("li", { class: name }, `${name} `, el("b", {}, format(last[name]))));
  const picture = { viewBox: `0 0 ${width} ${HEIGHT}`, height: HEIGHT, role: "img", "aria-label": `Latest: ${summary}` };
  return [el("ul", { class: "legend" }, legend), svg("svg", picture, valueAxis, timeAxis, lines)];
}
