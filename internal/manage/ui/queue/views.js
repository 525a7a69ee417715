// The page for the built-in queue, which speaks of tasks. It has three views:
// the runs and batches, one of those, and all tasks.

import { startChart } from "../chart.js";
import { $, fill, h } from "../dom.js";
import { startDrawer } from "../drawer.js";
import { linkTo, pick } from "../place.js";
import { loadDetail } from "./detail.js";
import { startOverview } from "./overview.js";
import { startPlots } from "./plots.js";
import { startRuns } from "./runs.js";
import { startTasks } from "./tasks.js";
import { filters, isListing, openRun } from "./terms.js";

export { showStatus } from "./overview.js";

export function start() {
  document.body.classList.add("tasks");
  window.addEventListener("hashchange", showView);
  showView();
  startOverview();
  startChart({ running: "running", submitted: "submitted", queued: "queued" }, () => !isListing());
  startRuns();
  startPlots();
  startTasks();
  startDrawer("task", loadDetail);
}

// What was last on show, to tell a move to another view from a change within one.
let shownView;

function showView() {
  const run = openRun(), listing = isListing();
  $("figures").hidden = Boolean(run);
  $("runs-card").hidden = $("activity").hidden = listing;
  $("run").hidden = !run;
  $("plots").hidden = !run;
  // A link to some of a run's tasks puts them first. The form stays where it is while in use.
  if (!$("filter").contains(document.activeElement)) $("plots").classList.toggle("last", Object.keys(pick(filters)).length > 1);
  $("listing").hidden = !listing;
  const tab = (title, place, isCurrent) => h("a", { key: title, href: linkTo(place), ariaCurrent: isCurrent ? "page" : null }, title);
  fill($("views"), tab("Runs", {}, !listing || run), tab("Tasks", { view: "tasks" }, listing && !run));

  const view = JSON.stringify([listing, run]);
  if (shownView && view !== shownView) window.scrollTo(0, 0);
  shownView = view;
}
