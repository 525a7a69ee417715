// One container: why it is where it is, its jobs, its timeline and its output.

import { containerPath, getJSON, getText, latest, post } from "./api.js";
import { $, age, ask, explanation, fill, focusKey, h, setText, statePill } from "./dom.js";
import { go, readPlace } from "./place.js";
import { bytes, moment, sentence } from "./words.js";

const tailBytes = 64 * 1024;
const dialog = $("detail");

// The id of the open container, and the service's status.
let id, service;

export async function refreshDetail(status) {
  service = status;
  const wanted = readPlace().container, previous = id;
  id = wanted;
  if (!wanted) {
    dialog.close();
    // Its row may have been redrawn, and the browser then has no focus to restore.
    if (previous) focusKey($("rows"), previous);
    return;
  }
  if (wanted !== previous) reset();
  await Promise.all([refreshExplanation(), service.has_output && refreshOutput()]);
}

function reset() {
  setText($("detail-title"), id);
  setText($("detail-error"), "");
  setText($("output"), "");
  fill($("explanation"), null, () => []);
  $("cancel").hidden = true;
  $("output-section").hidden = !service.has_output;
  if (!dialog.open) dialog.showModal();
}

const refreshExplanation = latest(
  () => getJSON(containerPath(id)),
  (c) => {
    setText($("detail-title"), c.name || c.id);
    setText($("detail-error"), "");
    $("cancel").hidden = !["queued", "locked", "running"].includes(c.state);
    $("cancel").onclick = () => confirmCancel(c);
    fill($("explanation"), c, describe);
  },
  (error) => setText($("detail-error"), sentence(error.message)),
);

const refreshOutput = latest(
  () => getText(`${containerPath(id)}/output`, { stream: $("stream").value, tail: tailBytes }),
  showOutput,
  (error) => showOutput(error.cause === "no_output" ? "" : `(${error.message})`),
);

// showOutput follows the end of the output, unless the user has scrolled away from it.
function showOutput(text) {
  const pre = $("output");
  const atEnd = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 8;
  setText(pre, text);
  if (atEnd) pre.scrollTop = pre.scrollHeight;
}

function confirmCancel(c) {
  const replacement = service.upstream === "arvados" ? " Arvados may start a replacement; to prevent that, cancel the container request." : "";
  ask({
    title: `Cancel ${c.id}?`, text: `Its job, if it has one, will be killed.${replacement}`,
    verb: "Cancel it", action: () => post(`${containerPath(c.id)}/cancel`),
  });
}

const listed = (...parts) => parts.filter(Boolean).join(", ");
const counted = (n, unit) => n > 0 && `${n} ${unit}${n === 1 ? "" : "s"}`;

function describe(c) {
  const { cpus, memory, scratch, gpus } = c.size ?? {};
  const facts = {
    Id: h("code", {}, c.id),
    "Asks for": listed(counted(cpus, "CPU"), memory > 0 && `${bytes(memory)} memory`, scratch > 0 && `${bytes(scratch)} scratch`, counted(gpus, "GPU")),
    Priority: c.priority,
    Attempt: c.attempt > 0 && String(c.attempt),
    Queue: c.queue,
    Host: c.host,
  };
  return [
    h(c.needs_person ? "div.notice.warn" : "div.notice", {},
      h("div", {}, statePill(c.state), c.since && h("span.muted", {}, " for ", age(c.since))), explanation(c)),
    h("dl.facts", {}, Object.entries(facts).flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []))),
    c.jobs.length > 0 && h("h3", {}, "Jobs"),
    h("dl.facts", {}, c.jobs.flatMap((job) => [h("dt", {}, h("code", {}, job.id)), h("dd", {}, describeJob(job))])),
    c.timeline.length > 0 && h("h3", {}, "Timeline"),
    h("ol.timeline", {}, c.timeline.map((event) =>
      h(`li.${event.state}`, {}, h("time.muted", { dateTime: event.time }, moment(event.time)), h("div", {}, explanation(event))))),
  ];
}

const describeJob = (job) => [
  listed(
    sentence(job.phase) + (job.host ? ` on ${job.host}` : ""),
    job.cause !== "exit_code" && job.cause?.replaceAll("_", " "),
    job.exit_known && `exit code ${job.exit_code ?? 0}`,
    job.peak_memory && `peak memory ${bytes(job.peak_memory)}`,
  ),
  job.text && h("blockquote", {}, job.text),
];

const close = () => go({ container: "" });

$("stream").onchange = refreshOutput;
$("close").onclick = close;
// Esc closes the dialog itself, and the address then has to follow.
dialog.onclose = () => id && !dialog.open && close();
dialog.onpointerdown = (event) => event.clientX < dialog.getBoundingClientRect().left && close();
