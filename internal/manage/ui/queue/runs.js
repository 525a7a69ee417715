// Runs and batches, each with its progress and its failures by cause.

import { getJSON } from "../api.js";
import { $, fill, h } from "../dom.js";
import { age } from "../parts.js";
import { linkTo, readPlace } from "../place.js";
import { watch } from "../watch.js";
import { counted, number, sentence } from "../words.js";
import { isListing, openRun, states, sum, unfinished } from "./terms.js";

const pageSize = 12;
// How many causes a run has in the list. Its own view has them all.
const causesListed = 5;
// The bar fills from the left as tasks finish.
const barOrder = ["succeeded", "failed", "cancelled", "skipped", "running", "submitted", "queued", "waiting"];

export function startRuns() {
  watch({
    subject: () => !isListing() && `after ${readPlace().older}`,
    async update(signal) {
      const { older } = readPlace();
      const { runs, next } = await getJSON("page/runs", { after: older, limit: pageSize }, signal);
      fill($("runs"), runs.map((run) => h("li.run", { key: run.run ?? run.batch }, describe(run, true))), runs.length === 0 && noRuns(older));
      fill($("runs-pages"), older && h("a.button", { key: "newest", href: linkTo({}) }, "Newest"),
        next && h("a.button", { key: "older", href: linkTo({ older: next }) }, "Older"));
    },
    fail: (error) => fill($("runs"), h("li.empty", {}, sentence(error.message))),
  });
  watch({
    subject: () => openRun() && JSON.stringify(openRun()),
    async update(signal, isNew) {
      if (isNew) fill($("run"), h("p.empty", {}, "Loading…"));
      const { runs: [run] } = await getJSON("page/runs", openRun(), signal);
      fill($("run"), run ? h("div.run", {}, describe(run, false)) : h("p.empty", {}, `The queue has no such ${Object.keys(openRun())}.`));
    },
    fail: (error) => fill($("run"), h("p.empty", {}, sentence(error.message))),
  });
}

const noRuns = (older) => h("li.empty", {}, older ? "There is nothing older." :
  ["Nothing has been submitted yet. Try ", h("code", {}, "lsf-dispatch submit -- hostname")]);

function describe(run, inList) {
  const { counts, failures } = run, scope = run.run ? { run: run.run } : { batch: run.batch };
  const total = sum(counts), left = sum(counts, unfinished), title = run.run ?? `Batch ${run.batch}`;
  const causes = inList ? failures.slice(0, causesListed) : failures;
  return [
    h("div.run-head", {},
      inList ? h("a.run-name.text", { href: linkTo(scope) }, title) : h("h2.run-name.text", {}, title),
      h("span.run-label.text.muted", {}, run.label, run.label && total > 1 && ", …"),
      h("span.run-tally", {}, left > 0 ? `${number(total - left)} of ${number(total)} finished` : counted(total, "task")),
      h("span.run-age.muted", {}, age(run.created_at), " ago")),
    bar(counts),
    h("div.chips", {}, states.filter((state) => counts[state]).map((state) =>
      h(`a.count.${state}`, { key: state, href: linkTo({ ...scope, state }) }, h("i.swatch"), h("b", {}, number(counts[state])), ` ${state}`))),
    failures.length > 0 && h("div.causes", {},
      causes.map(({ cause, count }) => h("a.cause.failed", {
        key: cause, href: linkTo({ ...scope, state: "failed", reason: cause }), title: `List the ${counted(count, "task")} that failed this way`,
      }, h("b", {}, number(count)), ` × ${cause || "other"}`)),
      failures.length > causes.length && h("a.more-causes", { href: linkTo(scope) }, `and ${counted(failures.length - causes.length, "other cause")}`)),
  ];
}

function bar(counts) {
  const present = barOrder.filter((state) => counts[state]);
  return h("div.bar", { role: "img", ariaLabel: present.map((state) => `${counts[state]} ${state}`).join(", ") },
    present.map((state) => h(`span.${state}`, { key: state, style: `flex-grow: ${counts[state]}` })));
}
