// The table of tasks, with the filter of the command "list".

import { getJSON } from "../api.js";
import { $, fill, h } from "../dom.js";
import { actionButton } from "../drawer.js";
import { choiceField, startFilter, textField } from "../filter.js";
import { pageSize, row, startListing } from "../listing.js";
import { pick } from "../place.js";
import { may } from "../service.js";
import { reasonTitles, sentence } from "../words.js";
import { confirmCancel, confirmRetry } from "./actions.js";
import { filters, isListing, labelOf, openRun, queryOf, stateOf, states, tagLinks, unfinished, unsuccessful, withLinks } from "./terms.js";

const commonCauses = ["exit 1", "memory_limit", "run_limit", "signal", "host_lost", "killed_by_owner"];

export function startTasks() {
  $("reasons").append(...commonCauses.map((value) => h("option", { value })),
    ...Object.entries(reasonTitles).map(([value, label]) => h("option", { value, label })));
  startFilter([
    textField("search", may.seeAll ? "Search name, command, tag, id or job" : "Search name, id or job", { extra: false }),
    choiceField("state", "State", [...states, "unfinished", "retired"].map((state) => [state, sentence(state)])),
    textField("reason", "Reason", { suggestions: "reasons" }),
    textField("tag", "Tag"),
    textField("name", "Name"),
    textField("queue", "Queue"),
    textField("host", "Host"),
  ], () => ({ view: !openRun() && "tasks" }));
  startListing({
    title: "Tasks", filters, isShown: isListing, row: taskRow,
    load: (filter, after, signal, showSoFar) => gather({ ...queryOf(filter), newest: true, after }, pageSize, signal, showSoFar),
    async startBefore(filter, id, signal) {
      const { items } = await gather({ ...queryOf(filter), after: id }, pageSize + 1, signal);
      return items[pageSize]?.id ?? "";
    },
  });
  window.addEventListener("hashchange", showActions);
  showActions();
}

// gather asks again for as long as the service answers that it is still searching.
async function gather(query, limit, signal, showSoFar = () => {}) {
  const items = [];
  for (let after = query.after; ;) {
    const { tasks, next, searching } = await getJSON("page/tasks", { ...query, after, limit: limit - items.length }, signal);
    items.push(...tasks);
    if (!searching || items.length === limit) return { items, next };
    showSoFar(items);
    after = next;
  }
}

const taskRow = (task) => row(task, {
  open: { task: task.id, attempt: "" },
  title: labelOf(task),
  below: [h("code", {}, task.id), tagLinks(task.tags)],
  state: stateOf(task),
  why: [task.state === "failed" && task.brief && h("span.cause.failed", {}, task.brief), withLinks(task.sentence, task.labels)],
});

// showActions offers what can apply to all that the filter matches, on every page.
function showActions() {
  const query = queryOf(pick(filters)), chosen = query.state.filter(Boolean);
  const includes = (eligible) => chosen.length === 0 || chosen.some((state) => eligible.includes(state));
  const retry = may.retry && includes(unsuccessful), cancel = may.steer && includes(unfinished);
  fill($("selection"),
    (retry || cancel) && h("span.muted.small", {}, "All that match:"),
    retry && actionButton("Retry", () => confirmRetry(query)),
    cancel && actionButton("Cancel", () => confirmCancel(query)));
}
