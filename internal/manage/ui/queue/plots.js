// A run's timeline, and its plot of memory asked against used. Each mark leads to its task.

import { getJSON } from "../api.js";
import { $, fill, h, setText } from "../dom.js";
import { now } from "../parts.js";
import { linkWith } from "../place.js";
import { roundStep, svg, timeAxis } from "../svg.js";
import { watch } from "../watch.js";
import { bytes, counted, duration, number } from "../words.js";
import { openRun } from "./terms.js";

// Up to so many tasks have their names beside their bars.
const mostNamed = 14;
const nameWidth = 130, nameLength = 18;

let sample = null;

export function startPlots() {
  watch({
    subject: () => openRun() && JSON.stringify(openRun()),
    async update(signal, isNew) {
      if (isNew) draw((sample = null));
      sample = await getJSON("page/sample", openRun(), signal);
      draw();
    },
  });
  new ResizeObserver(draw).observe($("plots"));
  window.addEventListener("hashchange", draw); // The links keep the rest of the address.
}

function draw() {
  if ($("plots").hidden) return;
  const tasks = sample?.tasks.filter((task) => task.attempts.length > 0) ?? [];
  const isSample = sample && sample.tasks.length < sample.of;
  fill($("timeline-note"), isSample && `${number(sample.tasks.length)} of ${number(sample.of)} tasks `, h("i.swatch.pended"), "pending");
  drawTimeline(tasks);
  drawMemory(tasks);
}

const nothing = (text) => h("p.empty", {}, sample ? text : "Loading…");

const markOf = (task, title, ...shapes) =>
  svg("a", { href: linkWith({ task: task.id, attempt: "" }), tabindex: -1 }, svg("title", {}, `${task.label}: ${title}`), ...shapes);

// toneOf is the state of a task for its last attempt. Those before it did not succeed.
const toneOf = (task, attempt) => (attempt === task.attempts.at(-1) ? task.state : "failed");

const timesOf = (attempt) => {
  const ended = attempt.ended_at ? Date.parse(attempt.ended_at) : now();
  // A node's clock may differ from the service's.
  const started = Math.min(ended, attempt.started_at ? Date.parse(attempt.started_at) : ended);
  return { submitted: Math.min(started, Date.parse(attempt.created_at)), started, ended };
};

function drawTimeline(tasks) {
  const box = $("timeline"), { clientWidth: width, clientHeight: height } = box;
  if (tasks.length === 0) return fill(box, nothing("No task has reached the scheduler yet."));
  const times = tasks.flatMap((task) => task.attempts.map(timesOf));
  const first = Math.min(...times.map((t) => t.submitted)), last = Math.max(first + 1000, ...times.map((t) => t.ended));
  const isNamed = tasks.length <= mostNamed, left = isNamed ? nameWidth : 14;
  const x = (time) => left + ((time - first) / (last - first)) * (width - left - 8);
  const pitch = Math.min(26, (height - 28) / tasks.length), thickness = Math.max(1, pitch * 0.7);
  const span = (tone, from, to, y) => svg("rect", { class: tone, x: x(from), y, width: Math.max(2, x(to) - x(from)), height: thickness, rx: Math.min(3, thickness / 3) });

  const byStart = tasks.toSorted((a, b) => timesOf(a.attempts[0]).started - timesOf(b.attempts[0]).started);
  const marks = byStart.map((task, i) => {
    const y = 4 + i * pitch, { started, ended } = timesOf(task.attempts.at(-1));
    const name = [...task.label].length > nameLength ? `${[...task.label].slice(0, nameLength - 1).join("")}…` : task.label;
    return markOf(task, ended > started ? `${task.state}, ran for ${duration(ended - started)}` : task.state,
      isNamed && svg("text", { x: left - 8, y: y + thickness / 2 + 4, "text-anchor": "end" }, name),
      ...task.attempts.map((attempt) => {
        const t = timesOf(attempt);
        return [span("pended", t.submitted, t.started, y), (attempt.started_at || attempt.ended_at) && span(toneOf(task, attempt), t.started, t.ended, y)];
      }));
  });
  fill(box, svg("svg", { width, height, role: "img", "aria-label": `When ${counted(tasks.length, "task")} waited and ran` },
    timeAxis(first, last, x, width, height), marks));
}

// sizeAxis returns round sizes from zero up to one that is at least most.
function sizeAxis(most) {
  const unit = 1024 ** Math.floor(Math.log2(most / 4 + 1) / 10), step = unit * roundStep(most / unit / 4);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

function drawMemory(tasks) {
  const box = $("memory"), { clientWidth: width, clientHeight: height } = box;
  const measured = tasks.flatMap((task) => task.attempts.filter((a) => a.peak_memory).map((a) => ({ task, a, asked: a.memory ?? 0, used: a.peak_memory })));
  const shares = measured.filter((m) => m.asked).map((m) => m.used / m.asked).sort((a, b) => a - b);
  setText($("memory-note"), shares.length ? `typically ${Math.round(100 * shares[shares.length >> 1])}% of what was asked is used` : "");
  if (measured.length === 0) return fill(box, nothing("No task's memory has been measured yet."));

  const margin = { top: 22, right: 26, bottom: 38, left: 66 };
  const ups = sizeAxis(Math.max(...measured.map((m) => Math.max(m.used, m.asked)))), top = ups.at(-1);
  const x = (size) => margin.left + (size / top) * (width - margin.left - margin.right);
  const y = (size) => margin.top + (1 - size / top) * (height - margin.top - margin.bottom);
  const label = (text, atX, atY, anchor) => svg("text", { x: atX, y: atY, "text-anchor": anchor }, text);
  fill(box, svg("svg", { width, height, role: "img", "aria-label": `Memory asked against used, for ${counted(measured.length, "attempt")}` },
    ups.flatMap((size) => [
      svg("line", { class: "grid", x1: x(0), x2: x(top), y1: y(size), y2: y(size) }),
      label(size ? bytes(size) : "0", margin.left - 8, y(size) + 4, "end"),
      label(size ? bytes(size) : "none", x(size), y(0) + 16, "middle"),
    ]),
    svg("line", { class: "equal", x1: x(0), y1: y(0), x2: x(top), y2: y(top) }),
    label("used", margin.left - 8, 10, "end"), label("asked", x(top / 2), height - 4, "middle"),
    measured.map(({ task, a, asked, used }) => markOf(task, `used ${bytes(used)}, asked for ${asked ? bytes(asked) : "none"}`,
      svg("circle", { class: `dot ${toneOf(task, a)}`, cx: x(asked), cy: y(used), r: 4.5 })))));
}
