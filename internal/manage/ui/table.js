// The table of containers. The service filters and pages, so the page holds few
// rows however many there are.

import { getJSON, latest } from "./api.js";
import { $, age, fill, h, setText, statePill } from "./dom.js";
import { go, readPlace } from "./place.js";
import { number, reasonTitles, sentence } from "./words.js";

const pageSize = 50;
const typingMs = 200;
const fields = ["search", "state", "reason", "queue", "host"];
const form = $("filter");

let filter = {};
// The id that each page up to the present one comes after, and that of the next.
let starts = [""], next = "";

export const refreshTable = latest(
  () => {
    followPlace();
    return getJSON("containers", { ...filter, after: starts.at(-1), limit: pageSize });
  },
  (page) => {
    const isFiltered = Object.values(filter).some(Boolean);
    show(page, isFiltered ? "Nothing matches." : "Nothing here yet.");
  },
  (error) => {
    // A lost service, which has no cause, leaves the last rows on show.
    if (error.cause) show({ containers: [] }, sentence(error.message));
  },
);

function followPlace() {
  const place = readPlace();
  for (const name of fields) {
    const value = place[name] ?? "";
    if (filter[name] === value) continue;
    filter[name] = value;
    starts = [""];
    if (form.elements[name].value.trim() !== value) form.elements[name].value = value;
  }
}

function show({ containers, next: after = "" }, whenEmpty) {
  next = after;
  const before = (starts.length - 1) * pageSize;
  fill($("rows"), containers, () => containers.map(row));
  setText($("no-rows"), containers.length ? "" : whenEmpty);
  setText($("range"), containers.length ? `${number(before + 1)}–${number(before + containers.length)}` : "");
  // Unlike a disabled button, these keep the focus at the last page.
  $("previous").ariaDisabled = String(starts.length === 1);
  $("next").ariaDisabled = String(!next);
}

function row(c) {
  const word = (text) => h("td.text", { title: text ?? "" }, text);
  return h("tr", { onclick: () => getSelection().type !== "Range" && go({ container: c.id }) },
    h("td", {},
      h("button.open.text", { type: "button", key: c.id, title: c.name || c.id, onclick: (event) => open(event, c.id) }, c.name || c.id),
      c.name && h("code.text.muted", {}, c.id)),
    h("td", {}, statePill(c.state)),
    h("td", { title: c.sentence },
      h(c.needs_person ? "div.text.attention" : "div.text", {}, c.sentence),
      c.quote && h("div.text.muted", {}, c.quote)),
    h("td.age", {}, age(c.since)),
    word(c.queue), word(c.host), word(c.job_id),
  );
}

function open(event, id) {
  event.stopPropagation();
  go({ container: id });
}

function turn(change) {
  change();
  next = ""; // Until the page has loaded, a second click must not skip or repeat one.
  refreshTable();
}

const applyForm = () => go(Object.fromEntries(fields.map((name) => [name, form.elements[name].value.trim()])), { replace: true });

let typing;
form.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(applyForm, typingMs);
};
form.onsubmit = (event) => event.preventDefault();
form.elements.reason.append(...Object.entries(reasonTitles)
  .sort((a, b) => a[1].localeCompare(b[1]))
  .map(([value, title]) => h("option", { value }, title)));

$("clear").onclick = () => {
  form.reset();
  applyForm();
};
$("next").onclick = () => next && turn(() => starts.push(next));
$("previous").onclick = () => starts.length > 1 && turn(() => starts.pop());

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const stops = [form.elements.search, ...$("rows").querySelectorAll("button")];
  const at = stops.indexOf(event.target), move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  let target;
  if (event.key === "/" && !event.target.matches("input, select")) target = stops[0];
  else if (move && at >= 0) target = stops[at + move];
  if (!target) return;
  event.preventDefault();
  target.focus();
});
