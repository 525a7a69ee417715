// Why work waits: a bar for each reason.

import { $, fill, h } from "./dom.js";
import { number, reasonTitle } from "./words.js";

// Waits that do not pass by themselves, or mean that something is broken.
const troubles = new Set([
  "scheduler_down", "upstream_down", "site_fault", "jobs_dying", "jobs_vanished",
  "job_held", "no_suitable_host", "supervisor_deadlock", "host_unreachable",
]);

// showWaits takes counts by state and reason. link(reason, states) is where they are listed.
export function showWaits(counts, link) {
  const waits = [...Map.groupBy(counts.filter((c) => c.reason !== "running" && c.count > 0), (c) => c.reason)]
    .map(([reason, parts]) => ({ reason, states: parts.map((c) => c.state), count: parts.reduce((sum, c) => sum + c.count, 0) }));
  // Trouble goes first, so that a few stuck tasks are not lost below a long queue.
  waits.sort((a, b) => troubles.has(b.reason) - troubles.has(a.reason) || b.count - a.count || a.reason.localeCompare(b.reason));
  const most = Math.max(...waits.map((wait) => wait.count));
  fill($("waits"), waits.length === 0 && h("li.empty", {}, "Nothing is waiting."), waits.map(({ reason, states, count }) =>
    h("li", { key: reason }, h(troubles.has(reason) ? "a.trouble" : "a", { href: link(reason, states) },
      h("span.share", { style: `width: ${(100 * count) / most}%` }), h("span.text", {}, reasonTitle(reason)), h("b", {}, number(count))))));
}
