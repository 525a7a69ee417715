// Small pieces that many views show.

import { withoutCodes } from "./codes.js";
import { h, setText } from "./dom.js";
import { duration, moment, sentence } from "./words.js";

// Ages go by the service's clock, which may differ from the browser's.
let skewMs = 0;

export function setClock(time) {
  skewMs = Date.parse(time) - Date.now();
}

export const now = () => Date.now() + skewMs;

// age shows the time between now and another, and is kept current by updateAges.
export function age(time) {
  if (!time) return "–";
  return showAge(h("time.ticking", { dateTime: time, title: new Date(time).toLocaleString() }));
}

export const updateAges = () => document.querySelectorAll("time.ticking").forEach(showAge);

function showAge(element) {
  setText(element, duration(Math.abs(now() - Date.parse(element.dateTime))));
  return element;
}

export const statePill = (state) => h(`span.pill.${state}`, {}, sentence(state.replace("_", " ")));

// explanation shows a reason: our sentence, the scheduler's words, and what would help.
// say may add links to our own words.
export const explanation = (why, say = (text) => text) => [
  h("p.sentence", {}, say(why.sentence)),
  why.quote && h("blockquote", {}, withoutCodes(why.quote)),
  why.help && h("p.help", {}, say(why.help)),
];

// facts lists the values by name, but for those that are empty.
export const facts = (values) => h("dl.facts", {}, Object.entries(values)
  .map(([key, value]) => value && [h("dt", { key }, key), h("dd", { key }, value)]));

// section is a titled part of a detail.
export const section = (title, ...children) => h("section", { key: title }, h("h3", {}, title), children);

export const timeline = (events, say) => events.length > 0 && section("Timeline",
  h("ol.timeline", {}, events.map((event) => h(`li.${event.state}`, { key: event.time },
    h("time.muted", { dateTime: event.time }, moment(event.time)), h("div", {}, explanation(event, say))))));

// figure is one of the large numbers at the top. With a link, all of it is that link.
export const figure = ({ title, value, note, href, tone }) => h("div", { key: title },
  h("dt", {}, href ? h("a", { href, title: "List them" }, h(`i.swatch.${tone}`), title) : title),
  h("dd", {}, value), note && h("dd.muted", {}, note));
