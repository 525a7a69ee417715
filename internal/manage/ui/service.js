// The service as a whole: its health, the pause, who is signed in, and avoided hosts.

import { post } from "./api.js";
import { ask } from "./confirm.js";
import { $, fill, h, setText } from "./dom.js";
import { age, explanation } from "./parts.js";
import { moment, number, reasonTitle, sentence } from "./words.js";

// What the token allows. The service checks every action too.
export const may = { steer: false, retry: false, seeAll: false };

export function showService(status, hosts) {
  const { name, role } = status.caller;
  may.steer = role !== "view";
  // The management token sees no command, tag or report, and no earlier attempt's output.
  may.seeAll = name !== "management";
  may.retry = may.steer && name !== "management";
  const upstream = status.upstream === "arvados" ? "Arvados" : "Built-in queue";
  setText($("about"), `${upstream} → ${status.scheduler} · ${status.version}`);
  setText($("caller"), name === "management" ? "" : `${name} · ${may.steer ? role : "view only"}`);
  if (!status.healthy) showHealth("Unhealthy", "bad");
  else if (status.standby) showHealth("Standby", "idle");
  else if (status.paused) showHealth("Paused", "warn");
  else showHealth("Healthy", "good");
  document.body.classList.remove("stale");
  showNotices(status);
  showPause(status.paused);
  showHosts(hosts);
}

// showLost says that what is on the page is no longer current.
export function showLost(status, error) {
  showHealth("No contact", "bad");
  document.body.classList.add("stale");
  fill($("notices"), notice("bad", "No contact", { sentence: `${sentence(error.message)}. This is how things stood at ${moment(status.now)}.` }));
}

function showHealth(word, tone) {
  setText($("health"), word);
  $("health").className = `pill ${tone}`;
  document.title = `${word} · lsf-dispatch`;
}

const notice = (tone, title, why) => h(`div.notice.${tone}`, { key: title }, h("strong", {}, title), explanation(why));

function showNotices({ problems, paused, standby }) {
  fill($("notices"),
    problems.map((problem) => notice("bad", reasonTitle(problem.reason), problem)),
    paused && notice("warn", "Paused", { sentence: "No new work is started. Unwanted jobs are still killed, and ended ones settled." }),
    standby && notice("idle", "Standby", { sentence: "This dispatcher does not hold the cluster lock. It takes over as soon as it can." }));
}

function showPause(paused) {
  setText($("pause"), paused ? "Resume" : "Pause");
  $("pause").hidden = !may.steer;
  $("pause").classList.toggle("primary", paused);
  $("pause").onclick = () => ask(paused ? {
    title: "Resume dispatching?", text: "Queued work will be submitted again.",
    verb: "Resume", action: () => post("resume"),
  } : {
    title: "Pause dispatching?", text: "Jobs already submitted carry on. The pause lasts until you resume, across restarts too.",
    verb: "Pause", action: () => post("pause"),
  });
}

function showHosts(hosts) {
  $("hosts-card").hidden = hosts.length === 0;
  fill($("hosts"), hosts.map(({ host, deaths, until }) => h("li", { key: host },
    h("b.text", {}, host),
    h("span.muted", {}, `${number(deaths)} jobs died there before starting. It is tried again in `, age(until), "."),
    may.steer && h("button", {
      type: "button", ariaLabel: `Release ${host}`,
      onclick: () => ask({
        title: `Release ${host}?`, text: "New jobs may land on it again. If they go on dying there, it is avoided again.",
        verb: "Release", action: () => post(`avoided-hosts/${encodeURIComponent(host)}/release`),
      }),
    }, "Release"),
  )));
}
