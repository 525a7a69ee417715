// What one attempt of the open task printed: every stream that has anything, errors first.

import { getJSON } from "../api.js";
import { coloured } from "../codes.js";
import { $, fill, h } from "../dom.js";
import { go, readPlace } from "../place.js";
import { may } from "../service.js";
import { watch } from "../watch.js";
import { bytes, sentence } from "../words.js";

const titles = { stderr: "Standard error", stdout: "Standard output", report: "The scheduler's report" };

// The id as the address has it, and the task as it was last loaded.
let open = {};

// The attempt on show is the latest, unless the address names another.
function subject() {
  const { task: id, attempt } = readPlace();
  const count = id && id === open.id ? open.task.attempts.length : 0;
  const number = Math.min(count, Math.max(0, parseInt(attempt)) || count);
  return count > 0 && { count, number, path: `page/tasks/${open.task.id}/output` };
}

const refresh = watch({
  subject: () => subject() && JSON.stringify(subject()),
  async update(signal, isNew) {
    const { count, number, path } = subject();
    if (may.seeAll) showTabs(count, number);
    if (isNew) fill($("streams"));
    const streams = Object.keys(titles).filter((stream) => may.seeAll || stream !== "report");
    const tails = await Promise.all(streams.map(async (stream) =>
      ({ stream, ...await getJSON(path, { stream, attempt: may.seeAll && number }, signal) })));
    // Output that grows would slide away from under a selection.
    const selection = getSelection();
    if (selection.isCollapsed || !$("streams").contains(selection.anchorNode)) showStreams(tails.filter((tail) => tail.text));
  },
  fail: (error) => fill($("streams"), h("p.error", {}, sentence(error.message))),
});

// followOutput is told of the open task each time that it is loaded.
export function followOutput(id, task) {
  const before = JSON.stringify(subject());
  open = { id, task };
  $("output").hidden = !subject();
  if (JSON.stringify(subject()) !== before) refresh();
}

window.addEventListener("hashchange", () => ($("output").hidden = !subject()));

function showTabs(count, shown) {
  const numbers = count > 1 ? Array.from({ length: count }, (_, i) => i + 1) : [];
  fill($("attempt-tabs"), count > 1 && h("span.muted.small", {}, "Attempt"), numbers.map((n) => h("button", {
    type: "button", key: n, value: n, ariaPressed: String(n === shown), onclick: () => go({ attempt: n < count && n }, { replace: true }),
  }, String(n))));
}

// showStreams follows the end of each, unless the user has scrolled away from it.
function showStreams(tails) {
  const boxes = () => [...$("streams").querySelectorAll("pre")];
  const scrolledAway = boxes().filter((pre) => pre.scrollHeight - pre.scrollTop - pre.clientHeight >= 8);
  fill($("streams"),
    tails.every((tail) => tail.stream === "report") && h("p.silence.muted", {}, "Nothing has been printed."),
    tails.map(({ stream, text, omitted }) => h(`details.${stream}`, { key: stream, open: stream !== "report" },
      h("summary", {}, titles[stream], omitted > 0 && h("span.muted", {}, `, without its first ${bytes(omitted)}`)),
      h("pre", { tabIndex: 0, ariaLabel: titles[stream] }, coloured(omitted > 0 ? fromWholeLine(text) : text)))));
  for (const pre of boxes()) if (!scrolledAway.includes(pre)) pre.scrollTop = pre.scrollHeight;
}

// fromWholeLine drops the part of a line, and so of a character or a code, that a cut has left.
const fromWholeLine = (text) => text.slice(text.slice(0, 1000).indexOf("\n") + 1);
