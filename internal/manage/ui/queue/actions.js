// Retry and cancel, of one task or of all that a filter matches. The user first
// learns what would follow.

import { getJSON, post } from "../api.js";
import { askOnceKnown } from "../confirm.js";
import { h } from "../dom.js";
import { counted, number } from "../words.js";
import { labelOf } from "./terms.js";

// In both, label names the one task that the query is for, if it is for one.

export const confirmCancel = (query, label) => askOnceKnown(`Cancel ${label ?? "tasks"}?`, async () => {
  const { count, skips, skips_more: skipsMore } = await getJSON("page/cancel", query);
  if (count === 0) return { title: "Nothing to cancel", text: label ? "It has finished already." : "No unfinished task matches." };
  return {
    title: `Cancel ${label ?? counted(count, "task")}?`,
    text: [
      h("p", {}, label ? "Its job, if it has one, will be killed." : "That is every unfinished task that matches, on all pages. Their jobs will be killed."),
      skips.count > 0 && skipWarning(skips, skipsMore, count),
    ],
    verb: count === 1 ? "Cancel it" : "Cancel them",
    async action() {
      const { changed, dependents } = await post("page/cancel", { ...query, most: count });
      return `Cancelled ${counted(changed, "task")}${dependents ? `, and skipped ${number(dependents)}` : ""}.`;
    },
  };
});

function skipWarning({ tasks, count }, isMore, cancelled) {
  const many = `${isMore ? "More than " : ""}${counted(count, "task")} that ${count === 1 ? "comes" : "come"}`;
  return h("div.notice.warn", {},
    h("strong", {}, `${many} after ${cancelled === 1 ? "it" : "them"} will be skipped`),
    h("ul", {}, tasks.map((task) => h("li.text", {}, labelOf(task))),
      count > tasks.length && h("li.muted", {}, isMore ? "and others" : `and ${number(count - tasks.length)} more`)));
}

export const confirmRetry = (query, label) => askOnceKnown(`Retry ${label ?? "tasks"}?`, async () => {
  const { count } = await getJSON("page/retry", query);
  if (count === 0) return { title: "Nothing to retry", text: label ? "It has been retried already." : "No failed, cancelled or skipped task matches." };
  const memory = h("input", { name: "memory", placeholder: "as before, or 8G" }), time = h("input", { name: "time", placeholder: "as before, or 2h" });
  return {
    title: `Retry ${label ?? counted(count, "task")}?`,
    text: [
      h("p", {}, label ? "It runs again, and tasks that were skipped for its sake come back." :
        "That is every failed, cancelled or skipped task that matches, on all pages. Tasks that were skipped for their sake come back too."),
      h("div.amounts", {}, h("label", {}, "Memory", memory), h("label", {}, "Time limit", time)),
    ],
    verb: count === 1 ? "Retry it" : "Retry them",
    async action() {
      const { changed, dependents, replaced } = await post("page/retry", { ...query, memory: memory.value.trim(), time: time.value.trim() });
      const leftAlone = replaced ? `${counted(replaced, "task")} that newer ones of the same name have replaced` : "";
      if (changed === 0) throw new Error(`nothing was retried: ${replaced ? `a retry leaves alone ${leftAlone}` : "a skipped task runs only once the task before it is retried"}`);
      return `Retried ${counted(changed, "task")}${dependents ? `, and brought back ${number(dependents)}` : ""}.${leftAlone && ` Left alone ${leftAlone}.`}`;
    },
  };
});
