// The table of tasks or containers. The service filters and pages, so the page
// holds few rows however many there are.

import { withoutCodes } from "./codes.js";
import { $, fill, h, setText } from "./dom.js";
import { age, statePill } from "./parts.js";
import { go, linkWith, pick, readPlace } from "./place.js";
import { watch } from "./watch.js";
import { number, sentence } from "./words.js";

export const pageSize = 50;

// startListing shows what a source lists. A source has:
//
//   title, and filters: the names in the address that narrow it.
//   isShown().
//   load(filter, after, signal, showSoFar): one page, as {items, next}.
//   startBefore(filter, id, signal): the `after` of the page that ends just before
//     that item, or of the last page if there is no id.
//   row(item).
export function startListing(source) {
  // What is on show, or null while another page loads: a second click must not skip one.
  let page = null;
  const pageNumber = () => (readPlace().after ? Math.max(2, parseInt(readPlace().page) || 0) : 1);
  const turnTo = (after, n, options) => go({ after, page: after && Math.max(2, n) }, options);

  function show({ items, next }, note) {
    const before = (pageNumber() - 1) * pageSize;
    fill($("rows"), items.map(source.row));
    setText($("no-rows"), note);
    setText($("range"), items.length ? `${number(before + 1)}–${number(before + items.length)}` : "");
    // Unlike a disabled button, these keep the focus at the last page.
    $("previous").ariaDisabled = String(pageNumber() === 1);
    $("next").ariaDisabled = String(!next);
  }

  watch({
    subject: () => source.isShown() && JSON.stringify(pick([...source.filters, "after"])),
    async update(signal, isNew) {
      const filter = pick(source.filters), { after } = readPlace();
      if (isNew) page = null;
      $("listing").ariaBusy = String(isNew);
      const loaded = await source.load(filter, after, signal, (items) => isNew && show({ items }, "Searching further…"));
      if (after && loaded.items.length === 0) { // What was on this page has moved on.
        const last = await source.startBefore(filter, "", signal);
        if (last !== after) return turnTo(last, pageNumber() - 1, { replace: true });
      }
      page = loaded;
      $("listing").ariaBusy = "false";
      const whenEmpty = Object.keys(filter).length ? "Nothing matches." : "Nothing here yet.";
      show(page, page.items.length ? "" : whenEmpty);
    },
    fail(error) {
      $("listing").ariaBusy = "false";
      show({ items: [] }, sentence(error.message));
    },
  });

  setText($("listing-title"), source.title);
  // A row's link keeps the rest of the address, and so has to follow it.
  window.addEventListener("hashchange", () => page && fill($("rows"), page.items.map(source.row)));
  $("next").onclick = () => page?.next && turnTo(page.next, pageNumber() + 1);
  $("previous").onclick = async () => {
    if (pageNumber() === 1) return;
    const from = location.hash;
    const start = await source.startBefore(pick(source.filters), page?.items[0]?.id ?? "").catch(() => "");
    if (location.hash === from) turnTo(start, pageNumber() - 1);
  };
}

// row lays out one item. Its title is a link that makes the changes `open` to the place.
export function row(item, { open, title, below, state, why }) {
  const word = (text) => h("td.word.text", { title: text ?? "" }, text);
  function onclick(event) {
    if (!event.target.closest("a") && getSelection().type !== "Range") go(open);
  }
  return h("tr", { key: item.id, onclick },
    h("td.who", {}, h("a.open.text", { href: linkWith(open), title }, title), h("div.below.text.muted", {}, below)),
    h("td.state", {}, statePill(state)),
    h("td.why", { title: item.sentence },
      h(item.needs_person ? "div.said.attention" : "div.said", {}, why),
      item.quote && h("div.text.muted", {}, withoutCodes(item.quote))),
    h("td.age", {}, age(item.since)),
    word(item.queue), word(item.host), word(item.job_id),
  );
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("app").hidden || document.querySelector("dialog[open]")) return;
  const stops = [$("filter").elements.search, ...$("rows").querySelectorAll(".open")];
  const at = stops.indexOf(event.target), move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  let target;
  if (event.key === "/" && !event.target.matches("input, select")) target = stops[0];
  else if (move && at >= 0) target = stops[at + move];
  if (!target) return;
  event.preventDefault();
  if ($("listing").hidden) go({ view: "tasks" });
  target.focus();
});
