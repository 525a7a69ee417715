// One task: why it is where it is, what it runs, its output, its attempts and its neighbours.

import { getJSON } from "../api.js";
import { h } from "../dom.js";
import { actionButton } from "../drawer.js";
import { age, explanation, facts, now, section, statePill, timeline } from "../parts.js";
import { linkTo } from "../place.js";
import { may } from "../service.js";
import { bytes, describeSize, duration, listed, moment, number } from "../words.js";
import { confirmCancel, confirmRetry } from "./actions.js";
import { followOutput } from "./output.js";
import { labelOf, stateOf, tagLinks, taskLink, unfinished, unsuccessful, withLinks } from "./terms.js";

export async function loadDetail(id, signal) {
  const task = await getJSON(`page/tasks/${encodeURIComponent(id)}`, {}, signal);
  followOutput(id, task);
  const label = labelOf(task), query = { id: task.id };
  return {
    title: label,
    actions: [
      may.retry && unsuccessful.includes(task.state) && actionButton("Retry", () => confirmRetry(query, label)),
      may.steer && unfinished.includes(task.state) && !task.cancelling && actionButton("Cancel", () => confirmCancel(query, label)),
    ],
    explanation: [outcome(task), request(task)],
    past: [
      task.attempts.length > 0 && section("Attempts", h("ol.attempts", {}, task.attempts.map(attempt))),
      neighbours("Comes after", task.after),
      neighbours("Holds up", task.holds_up),
      timeline(task.timeline.map(inTaskWords(task)), (text) => withLinks(text, task.labels)),
    ],
  };
}

// The timeline has the dispatcher's states, for which a failed task is complete.
const inTaskWords = (task) => (event) => ({ ...event, help: "", state: ["complete", "cancelled"].includes(event.state) ? task.state : event.state });

function outcome(task) {
  const tone = (task.state === "failed" && ".bad") || (task.needs_person && ".warn") || "";
  const since = unfinished.includes(task.state) ? [" for ", age(task.since)] : [" ", age(task.since), " ago"];
  return h(`div.notice${tone}`, {},
    h("div", {}, statePill(stateOf(task)), !task.cancelling && h("span.muted", {}, since)),
    explanation(task, (text) => withLinks(text, task.labels)),
    may.steer && !may.retry && task.state === "failed" && h("p.muted", {},
      "The management token cannot retry. Sign in with the link from ", h("code", {}, "lsf-dispatch ui"), ", or run ",
      h("code", {}, `lsf-dispatch retry ${task.id}`), "."));
}

function request(task) {
  const code = (text) => text && h("code", {}, text);
  return facts({
    Command: may.seeAll ? h("pre.command", { tabIndex: 0 }, task.whole_command) : h("span.muted", {}, "Not shown to the management token"),
    Directory: code(task.dir),
    Id: code(task.id),
    "Part of": [task.run && [h("a", { href: linkTo({ run: task.run }) }, task.run), ", "], h("a", { href: linkTo({ batch: task.batch }) }, `batch ${task.batch}`)],
    Tags: task.tags && tagLinks(task.tags),
    "Asks for": listed(describeSize(task.size), task.time_limit && `${duration(task.time_limit * 1000)} to run`),
    Queue: task.queue,
    Image: code(task.image),
    Options: code(task.options),
    "Output file": code(task.output_file),
    "Error file": code(task.error_file),
    Priority: task.priority && String(task.priority),
    Retries: task.retries && String(task.retries),
  });
}

function attempt(a) {
  const end = a.ended_at ? Date.parse(a.ended_at) : now();
  const memory = a.peak_memory ? `peak memory ${bytes(a.peak_memory)}${a.memory ? ` of ${bytes(a.memory)}` : ""}` : "";
  return h("li", { key: a.number }, h("b", {}, String(a.number)), h("div", {},
    h("p", {}, a.sentence || (a.started_at ? "It has started." : "It has yet to start.")),
    h("p.muted.small", {}, listed(
      a.job_id && `job ${a.job_id}`, a.worker && "in a worker", a.queue && `queue ${a.queue}`, a.host && `on ${a.host}`,
      a.started_at && `from ${moment(a.started_at)} for ${duration(Math.max(0, end - Date.parse(a.started_at)))}`, memory,
    ))));
}

const neighbours = (title, { tasks, count }) => count > 0 && section(title, h("ul.neighbours", {},
  tasks.map((task) => h("li", { key: task.id }, statePill(stateOf(task)), h("span.text", {}, taskLink(task.id, labelOf(task))))),
  count > tasks.length && h("li.muted", {}, `and ${number(count - tasks.length)} that are not shown`)));
