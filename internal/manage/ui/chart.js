// The chart of work over time.

import { getJSON } from "./api.js";
import { $, fill, h, setText } from "./dom.js";
import { roundStep, svg, timeAxis } from "./svg.js";
import { watch } from "./watch.js";
import { moment, number, sentence } from "./words.js";

const margin = { top: 10, right: 8, bottom: 24, left: 48 };

// Whether each line is drawn, by its name.
let shown = {};
let samples = [];
// The index of the sample being read, or null.
let cursor = null;

// startChart draws a line for each name, from the count of the state that it stands
// for. A long queue would flatten the other lines, so "queued" starts hidden.
export function startChart(states, isShown) {
  const names = Object.keys(states);
  shown = Object.fromEntries(names.map((name) => [name, name !== "queued"]));
  $("legend").append(...names.map(toggle));
  $("span").onchange = watch({
    subject: isShown,
    async update(signal) {
      const reply = await getJSON("history", { seconds: $("span").value }, signal);
      samples = reply.samples.map(({ time, by_state: counts = {} }) =>
        ({ time: Date.parse(time), ...Object.fromEntries(names.map((name) => [name, counts[states[name]] ?? 0])) }));
      draw();
    },
  });
}

const toggle = (name) => h("button.quiet", {
  type: "button",
  ariaPressed: String(shown[name]),
  onclick() {
    shown[name] = !shown[name];
    this.ariaPressed = String(shown[name]);
    draw();
  },
}, h(`i.swatch.${name}`), sentence(name));

// stretches splits the samples where there is a hole, as after a time on standby.
function stretches() {
  const gaps = samples.map((sample, i) => (i ? sample.time - samples[i - 1].time : 0));
  const usual = [...gaps].sort((a, b) => a - b)[gaps.length >> 1];
  const parts = [[]];
  samples.forEach((sample, i) => (gaps[i] > 5 * usual ? parts.push([sample]) : parts.at(-1).push(sample)));
  return parts;
}

function draw() {
  if (samples.length < 2) return fill($("chart"), h("p.empty", {}, "The chart starts after two polls."));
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
  parts.push(...timeAxis(first, last, x, width, height));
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
  fill($("chart"), svg("svg", { width, height, "aria-hidden": true }, ...parts));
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
new ResizeObserver(draw).observe($("chart"));
