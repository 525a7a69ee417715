// The service as a whole: health, figures, waits by reason and avoided hosts.

import { post } from "./api.js";
import { $, age, ask, explanation, fill, h, setText } from "./dom.js";
import { go } from "./place.js";
import { moment, number, reasonTitle, sentence } from "./words.js";

// Waits that do not pass by themselves, or mean that something is broken.
const troubles = new Set([
  "scheduler_down", "upstream_down", "site_fault", "jobs_dying", "jobs_vanished",
  "job_held", "no_suitable_host", "supervisor_deadlock", "host_unreachable",
]);

export function showOverview(status, hosts) {
  const upstream = status.upstream === "arvados" ? "Arvados" : "Built-in queue";
  setText($("about"), `${upstream} → ${status.scheduler} · ${status.version}`);
  setText($("containers-title"), status.upstream === "arvados" ? "Containers" : "Tasks");
  if (!status.healthy) showHealth("Unhealthy", "bad");
  else if (status.standby) showHealth("Standby", "idle");
  else if (status.paused) showHealth("Paused", "warn");
  else showHealth("Healthy", "good");
  $("app").classList.remove("stale");
  showNotices(status);
  showPause(status.paused);
  showFigures(status);
  showWaits(status.counts);
  showHosts(hosts);
}

// showLost says that what is on the page is no longer current.
export function showLost(status, error) {
  showHealth("No contact", "bad");
  $("app").classList.add("stale");
  fill($("notices"), error.message, (message) => [
    notice("bad", "No contact", { sentence: `${sentence(message)}. This is how things stood at ${moment(status.now)}.` }),
  ]);
}

function showHealth(word, tone) {
  setText($("health"), word);
  $("health").className = `pill ${tone}`;
  document.title = `${word} · lsf-dispatch`;
}

const notice = (tone, title, why) => h(`div.notice.${tone}`, {}, h("strong", {}, title), explanation(why));

function showNotices({ problems, paused, standby }) {
  fill($("notices"), [problems, paused, standby], () => [
    ...problems.map((problem) => notice("bad", reasonTitle(problem.reason), problem)),
    paused && notice("warn", "Paused", { sentence: "No new work is started. Unwanted jobs are still killed, and ended ones settled." }),
    standby && notice("idle", "Standby", { sentence: "This dispatcher does not hold the cluster lock. It takes over as soon as it can." }),
  ]);
}

function showPause(paused) {
  setText($("pause"), paused ? "Resume" : "Pause");
  $("pause").classList.toggle("primary", paused);
  $("pause").onclick = () => ask(paused ? {
    title: "Resume dispatching?", text: "Queued work will be submitted again.",
    verb: "Resume", action: () => post("resume"),
  } : {
    title: "Pause dispatching?", text: "Jobs already submitted carry on. The pause lasts until you resume, across restarts too.",
    verb: "Pause", action: () => post("pause"),
  });
}

// list shows the table with this filter alone.
function list(filter) {
  go({ reason: "", state: "", search: "", queue: "", host: "", ...filter });
  $("filter").scrollIntoView({ block: "nearest" });
}

function showFigures({ counts, jobs, scheduler, oldest_wait, snapshot_at }) {
  const queued = counts.reduce((sum, c) => sum + (c.state === "queued" ? c.count : 0), 0);
  const figure = (title, value, note) => h("div", {}, h("dt", {}, title), h("dd", {}, value), h("dd.muted", {}, note));
  const count = (series, state, n, note) => figure(
    h("button", { type: "button", key: state, value: state, title: "List them", onclick: () => list({ state }) },
      h(`i.swatch.${series}`), sentence(series)),
    number(n), note);
  const others = ["suspended", "unreachable", "missing"].filter((phase) => jobs[phase]).map((phase) => `${number(jobs[phase])} ${phase}`);
  fill($("figures"), [queued, jobs, oldest_wait, snapshot_at], () => [
    count("queued", "queued", queued, "not yet submitted"),
    count("pending", "locked", (jobs.accepted ?? 0) + (jobs.pending ?? 0), `jobs waiting in ${scheduler}`),
    count("running", "running", jobs.running ?? 0, others.length ? `and ${others.join(", ")}` : `jobs in ${scheduler}`),
    figure("Oldest wait", age(oldest_wait), "for a start"),
    figure("Snapshot age", age(snapshot_at), `since ${scheduler} answered`),
  ]);
}

function showWaits(counts) {
  const byReason = new Map();
  for (const { reason, count } of counts) {
    if (reason !== "running" && count > 0) byReason.set(reason, (byReason.get(reason) ?? 0) + count);
  }
  // Trouble goes first, so that a few stuck containers are not lost below a long queue.
  const order = ([a, m], [b, n]) => troubles.has(b) - troubles.has(a) || n - m || a.localeCompare(b);
  fill($("waits"), [...byReason].sort(order), (waits) => {
    if (waits.length === 0) return [h("li.empty", {}, "Nothing is waiting.")];
    return waits.map(([reason, count]) => {
      const bar = h("span.bar");
      bar.style.width = `${(100 * count) / Math.max(...byReason.values())}%`;
      const onclick = () => list({ reason });
      return h("li", {}, h(troubles.has(reason) ? "button.trouble" : "button", { type: "button", key: reason, value: reason, onclick },
        bar, h("span", {}, reasonTitle(reason)), h("b", {}, number(count))));
    });
  });
}

function showHosts(hosts) {
  $("hosts-card").hidden = hosts.length === 0;
  fill($("hosts"), hosts, () => hosts.map(({ host, deaths, until }) => h("li", {},
    h("b.text", {}, host),
    h("span.muted", {}, `${number(deaths)} jobs died there before starting. It is tried again in `, age(until), "."),
    h("button", {
      type: "button", key: host, ariaLabel: `Release ${host}`,
      onclick: () => ask({
        title: `Release ${host}?`, text: "New jobs may land on it again. If they go on dying there, it is avoided again.",
        verb: "Release", action: () => post(`avoided-hosts/${encodeURIComponent(host)}/release`),
      }),
    }, "Release"),
  )));
}
