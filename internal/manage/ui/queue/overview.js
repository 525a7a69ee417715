// The queue as a whole: its tasks by state, why they wait, and its workers.

import { getJSON } from "../api.js";
import { $, fill, h, setText } from "../dom.js";
import { age, figure, statePill } from "../parts.js";
import { linkTo } from "../place.js";
import { showWaits } from "../waits.js";
import { watch } from "../watch.js";
import { counted, listed, number, sentence } from "../words.js";
import { openRun, states, taskLink } from "./terms.js";

const workersShown = 8;

let scheduler = "";

export function showStatus(status) {
  scheduler = status.scheduler;
}

export function startOverview() {
  watch({
    subject: () => !openRun(),
    async update(signal) {
      const { counts, waits, oldest_wait: oldest, workers } = await getJSON("page/overview", {}, signal);
      showFigures(counts);
      showWaits(waits, (reason, inStates) => linkTo({ state: inStates.join(","), reason }));
      fill($("waits-note"), oldest && ["the first for ", age(oldest)]);
      showWorkers(workers);
    },
  });
}

function showFigures(counts) {
  const notes = {
    waiting: "for a task or a limit", queued: `not yet in ${scheduler}`, submitted: `pending in ${scheduler}`, skipped: "after a task that failed",
  };
  fill($("figures"), states.map((state) => {
    const tile = figure({ title: sentence(state), tone: state, value: number(counts[state] ?? 0), href: linkTo({ state }) });
    tile.classList.add(counts[state] ? state : "none");
    tile.querySelector("a").title = notes[state] ? sentence(notes[state]) : "List them";
    return tile;
  }));
}

function showWorkers(workers) {
  $("workers-card").hidden = workers.length === 0;
  setText($("workers-note"), workers.length > workersShown ? `${workersShown} of ${number(workers.length)}` : "");
  fill($("workers"), workers.slice(0, workersShown).map((w) => h("li", { key: w.id, title: w.id },
    statePill(w.state),
    h("span.text", { title: w.sentence ?? "" }, w.state === "running" ? listed(w.host, w.job_id && `job ${w.job_id}`) : w.sentence),
    w.task && taskLink(w.task, "its task"),
    h("span.muted", {}, `${counted(w.done ?? 0, "task")} done`))));
}
