// The built-in queue's states and filter, as the command "list" has them.

import { h } from "../dom.js";
import { linkTo, linkWith, pick, readPlace } from "../place.js";

export const unfinished = ["waiting", "queued", "submitted", "running"];
export const unsuccessful = ["failed", "cancelled", "skipped"];
export const states = [...unfinished, "succeeded", ...unsuccessful];

export const sum = (counts, which = states) => which.reduce((total, state) => total + (counts[state] ?? 0), 0);

// The names in the address that pick tasks are the flags of "list".
export const filters = ["id", "run", "batch", "state", "reason", "tag", "name", "queue", "host", "search"];

// queryOf turns a filter, as a person gives it, into the API's parameters.
export function queryOf({ state = "", name = "", ...rest }) {
  const named = String(name).endsWith("*") ? { name_prefix: String(name).slice(0, -1) } : { name };
  return { ...rest, ...named, state: String(state).toLowerCase().split(",").flatMap((one) => (one === "unfinished" ? unfinished : one)) };
}

// isListing is false on the opening view, of runs and batches.
export const isListing = () => readPlace().view === "tasks" || Object.keys(pick(filters)).length > 0;

// openRun returns {run} or {batch} if the address names one, and else null.
export function openRun() {
  const { run, batch } = readPlace();
  return (batch && { batch }) || (run && { run }) || null;
}

export const labelOf = (task) => task.name || task.command;
export const stateOf = (task) => (task.cancelling ? "cancelling" : task.state);

export const taskLink = (id, label) => h("a", { href: linkWith({ task: id, attempt: "" }), title: id }, label);

export const tagLinks = (tags = []) => tags.map((tag) => h("a.tag", { key: tag, href: linkTo({ ...openRun(), tag }) }, tag));

// withLinks shows a sentence with a link, by name, in place of each task's id.
export function withLinks(sentence, labels = {}) {
  const ids = Object.keys(labels);
  if (ids.length === 0) return sentence;
  // An id has only letters, digits and a dash.
  return sentence.split(new RegExp(`(${ids.join("|")})`)).map((part, i) => (i % 2 ? taskLink(part, labels[part]) : part));
}
