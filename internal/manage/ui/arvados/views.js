// The page for Arvados: one view, which speaks of containers.

import { getJSON } from "../api.js";
import { startChart } from "../chart.js";
import { $, fill, h } from "../dom.js";
import { startDrawer } from "../drawer.js";
import { choiceField, startFilter, textField } from "../filter.js";
import { pageSize, row, startListing } from "../listing.js";
import { age, figure } from "../parts.js";
import { linkTo } from "../place.js";
import { showWaits } from "../waits.js";
import { number, reasonTitles, sentence } from "../words.js";
import { loadDetail } from "./detail.js";

const states = ["queued", "locked", "running", "complete", "cancelled"];
const longestPage = 1000;

export function start() {
  document.body.classList.add("containers");
  $("listing").hidden = false;
  $("figures").onclick = $("waits").onclick = (event) => event.target.closest("a") && $("filter").scrollIntoView({ block: "nearest" });
  startChart({ running: "running", pending: "locked", queued: "queued" }, () => true);
  startFilter([
    textField("search", "Search id, name or job", { extra: false }),
    choiceField("state", "State", states.map((state) => [state, sentence(state)])),
    choiceField("reason", "Reason", Object.entries(reasonTitles).sort((a, b) => a[1].localeCompare(b[1])), { extra: true }),
    textField("queue", "Queue"),
    textField("host", "Host"),
  ], () => ({}));
  startListing({
    title: "Containers",
    filters: ["search", "state", "reason", "queue", "host"],
    isShown: () => true,
    async load(filter, after, signal) {
      const { containers, next } = await getJSON("containers", { ...filter, after, limit: pageSize }, signal);
      return { items: containers, next };
    },
    startBefore,
    row: (c) => row(c, { open: { container: c.id }, title: c.name || c.id, below: c.name && h("code", {}, c.id), state: c.state, why: c.sentence }),
  });
  startDrawer("container", loadDetail);
}

// startBefore reads from the beginning, since containers are listed only in order of id.
async function startBefore(filter, id, signal) {
  let ids = [], after = "";
  do {
    const page = await getJSON("containers", { ...filter, after, limit: longestPage }, signal);
    ids = [...ids, ...page.containers.map((c) => c.id).filter((other) => !id || other < id)].slice(-pageSize - 1);
    after = page.next;
  } while (after && (!id || after < id));
  return ids.length > pageSize ? ids[0] : "";
}

// showStatus takes every number from the same counts of containers, which are also what the table lists.
export function showStatus({ counts, jobs, scheduler, oldest_wait, snapshot_at }) {
  const count = (tone, state, note) => figure({
    title: sentence(tone), tone, note, href: linkTo({ state }),
    value: number(counts.reduce((sum, c) => sum + (c.state === state ? c.count : 0), 0)),
  });
  const others = ["suspended", "unreachable", "missing"].filter((phase) => jobs[phase]).map((phase) => `${number(jobs[phase])} ${phase}`);
  fill($("figures"),
    count("queued", "queued", "not yet submitted"),
    count("pending", "locked", "locked, and not yet started"),
    count("running", "running", others.length ? `jobs: ${others.join(", ")}` : `in ${scheduler}`),
    figure({ title: "Oldest wait", value: age(oldest_wait), note: "for a start" }),
    figure({ title: "Snapshot age", value: age(snapshot_at), note: `since ${scheduler} answered` }));
  showWaits(counts, (reason) => linkTo({ reason }));
}
