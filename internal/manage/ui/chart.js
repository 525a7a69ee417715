// The chart of work over time.

import { getJSON, latest } from "./api.js";
import { $, h, setText } from "./dom.js";
import { clock, moment, number, sentence } from "./words.js";

const margin = { top: 10, right: 8, bottom: 24, left: 48 };
// A long queue would flatten the other two lines, so it starts hidden.
const shown = { running: true, pending: true, queued: false };

let samples = [];
// The index of the sample being read, or null.
let cursor = null;

export const refreshChart = latest(
  () => getJSON("history", { seconds: $("span").value }),
  (reply) => {
    samples = reply.samples.map((sample) => ({ ...sample, time: Date.parse(sample.time) }));
    draw();
  },
  () => {}, // The overview reports a lost service.
);

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// roundStep returns the least of 1, 2, 5, 10, 20 and so on that is at least n.
function roundStep(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, n)));
  return [1, 2, 5, 10].map((m) => m * power).find((step) => step >= n);
}

function timeTicks(first, last, most) {
  const step = 1000 * ([1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400].find((s) => (last - first) / s / 1000 <= most) ?? 28800);
  const ticks = [];
  for (let t = Math.ceil(first / step) * step; t <= last; t += step) ticks.push([t, clock(t, step < 60_000)]);
  return ticks;
}

// stretches splits the samples where there is a hole, as after a time on standby.
function stretches() {
  const gaps = samples.map((sample, i) => (i ? sample.time - samples[i - 1].time : 0));
  const usual = [...gaps].sort((a, b) => a - b)[gaps.length >> 1];
  const parts = [[]];
  samples.forEach((sample, i) => (gaps[i] > 5 * usual ? parts.push([sample]) : parts.at(-1).push(sample)));
  return parts;
}

function draw() {
  if (samples.length < 2) return $("chart").replaceChildren(h("p.empty", {}, "The chart starts after two polls."));
  const { clientWidth: width, clientHeight: height } = $("chart");
  const names = Object.keys(shown).filter((name) => shown[name]);
  const peak = Math.max(1, ...samples.flatMap((sample) => names.map((name) => sample[name])));
  const step = roundStep(peak / 4), top = Math.ceil(peak / step) * step;
  const first = samples[0].time, last = samples.at(-1).time;
  const x = (time) => margin.left + ((time - first) / (last - first)) * (width - margin.left - margin.right);
  const y = (n) => margin.top + (1 - n / top) * (height - margin.top - margin.bottom);

  const parts = [];
  for (let n = 0; n <= top; n += step) {
    parts.push(
      svg("line", { class: "grid", x1: x(first), x2: x(last), y1: y(n), y2: y(n) }),
      svg("text", { x: margin.left - 8, y: y(n) + 4, "text-anchor": "end" }, n.toLocaleString("en", { notation: "compact" })),
    );
  }
  for (const [time, label] of timeTicks(first, last, width / 90)) {
    if (x(time) < width - 26) parts.push(svg("text", { x: x(time), y: height - 5, "text-anchor": "middle" }, label));
  }
  for (const stretch of stretches()) {
    for (const name of names) {
      const line = `M${stretch.map((sample) => `${x(sample.time)},${y(sample[name])}`).join("L")}`;
      if (name === "running") parts.push(svg("path", { class: "area running", d: `${line}V${y(0)}H${x(stretch[0].time)}Z` }));
      parts.push(svg("path", { class: `line ${name}`, d: line }));
    }
  }
  const read = samples[cursor];
  if (read) {
    parts.push(
      svg("line", { class: "cursor", x1: x(read.time), x2: x(read.time), y1: y(0), y2: y(top) }),
      ...names.map((name) => svg("circle", { class: name, cx: x(read.time), cy: y(read[name]), r: 4 })),
    );
  }
  setText($("readout"), read ? `${moment(read.time)}: ${Object.keys(shown).map((name) => `${number(read[name])} ${name}`).join(", ")}` : "");
  $("chart").replaceChildren(svg("svg", { width, height, "aria-hidden": true }, ...parts));
}

function moveCursor(index) {
  cursor = index === null ? null : Math.max(0, Math.min(samples.length - 1, index));
  draw();
}

$("chart").onpointermove = (event) => {
  if (samples.length < 2) return;
  const { left, width } = $("chart").getBoundingClientRect();
  const share = Math.min(1, (event.clientX - left - margin.left) / (width - margin.left - margin.right));
  const time = samples[0].time + share * (samples.at(-1).time - samples[0].time);
  moveCursor(samples.findIndex((sample) => sample.time >= time));
};
$("chart").onkeydown = (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (!move) return;
  event.preventDefault();
  $("readout").ariaLive = "polite";
  moveCursor((cursor ?? samples.length) + move);
};
$("chart").onpointerleave = $("chart").onblur = () => {
  $("readout").ariaLive = "off";
  moveCursor(null);
};
$("span").onchange = refreshChart;
new ResizeObserver(draw).observe($("chart"));

$("legend").append(...Object.keys(shown).map((name) => h("button.quiet", {
  type: "button",
  ariaPressed: String(shown[name]),
  onclick() {
    shown[name] = !shown[name];
    this.ariaPressed = String(shown[name]);
    draw();
  },
}, h(`i.swatch.${name}`), sentence(name))));
