// One container: why it is where it is, its jobs and its timeline.

import { getJSON, post } from "../api.js";
import { withoutCodes } from "../codes.js";
import { ask } from "../confirm.js";
import { h } from "../dom.js";
import { actionButton } from "../drawer.js";
import { age, explanation, facts, section, statePill, timeline } from "../parts.js";
import { may } from "../service.js";
import { bytes, describeSize, listed, sentence } from "../words.js";

const pathOf = (id) => `containers/${encodeURIComponent(id)}`;

export async function loadDetail(id, signal) {
  const c = await getJSON(pathOf(id), {}, signal);
  return {
    title: c.name || c.id,
    actions: may.steer && ["queued", "locked", "running"].includes(c.state) && actionButton("Cancel", () => confirmCancel(c)),
    explanation: [
      h(c.needs_person ? "div.notice.warn" : "div.notice", {},
        h("div", {}, statePill(c.state), c.since && h("span.muted", {}, " for ", age(c.since))), explanation(c)),
      facts({
        Id: h("code", {}, c.id), "Asks for": describeSize(c.size), Priority: c.priority,
        Attempt: c.attempt > 0 && String(c.attempt), Queue: c.queue, Host: c.host,
      }),
    ],
    past: [
      c.jobs.length > 0 && section("Jobs", facts(Object.fromEntries(c.jobs.map((job) => [job.id, describeJob(job)])))),
      timeline(c.timeline),
    ],
  };
}

const confirmCancel = (c) => ask({
  title: `Cancel ${c.name || c.id}?`,
  text: "Its job, if it has one, will be killed. Arvados may start a replacement; to prevent that, cancel the container request.",
  verb: "Cancel it", action: () => post(`${pathOf(c.id)}/cancel`),
});

const describeJob = (job) => [
  listed(
    sentence(job.phase) + (job.host ? ` on ${job.host}` : ""),
    job.cause !== "exit_code" && job.cause?.replaceAll("_", " "),
    job.exit_known && `exit code ${job.exit_code ?? 0}`,
    job.peak_memory && `peak memory ${bytes(job.peak_memory)}`,
  ),
  job.text && h("blockquote", {}, withoutCodes(job.text)),
];
