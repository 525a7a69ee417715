// Builds elements. Strings only ever become text nodes, never markup.

import { duration, sentence } from "./words.js";

export const $ = (id) => document.getElementById(id);

// h makes an element from "tag.class.class", its properties and its children.
// A child that is undefined, false or empty is left out.
export function h(spec, properties, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// setText leaves equal text alone, so that a selection outlasts a refresh and a
// screen reader does not repeat itself.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const drawn = new WeakMap();

// fill redraws an element if its data has changed. The focus stays on the
// control with the same `key` property.
export function fill(element, data, draw) {
  const version = JSON.stringify(data);
  if (drawn.get(element) === version) return;
  drawn.set(element, version);
  const key = element.contains(document.activeElement) && document.activeElement.key;
  element.replaceChildren(...draw(data).filter(Boolean));
  if (key) focusKey(element, key);
}

export function focusKey(within, key) {
  [...within.querySelectorAll("button")].find((button) => button.key === key)?.focus({ preventScroll: true });
}

// Ages go by the service's clock, which may differ from the browser's.
let skewMs = 0;

export function setClock(now) {
  skewMs = Date.parse(now) - Date.now();
}

// age shows the time between now and a moment, and is kept current by updateAges.
export function age(moment) {
  if (!moment) return "–";
  return showAge(h("time.ticking", { dateTime: moment, title: new Date(moment).toLocaleString() }));
}

export const updateAges = () => document.querySelectorAll("time.ticking").forEach(showAge);

function showAge(element) {
  setText(element, duration(Math.abs(Date.now() + skewMs - Date.parse(element.dateTime))));
  return element;
}

export const statePill = (state) => h(`span.pill.${state}`, {}, sentence(state.replace("_", " ")));

// explanation shows a reason: our sentence, the scheduler's words, and what would help.
export const explanation = (why) => [
  h("p.sentence", {}, why.sentence),
  why.quote && h("blockquote", {}, why.quote),
  why.help && h("p.help", {}, why.help),
];

// ask has the user confirm an action, and shows its failure in the same dialog.
export function ask({ title, text, verb, action }) {
  const dialog = $("confirm"), yes = $("confirm-yes");
  setText($("confirm-title"), title);
  setText($("confirm-text"), text);
  setText($("confirm-error"), "");
  setText(yes, verb);
  yes.disabled = false;
  yes.onclick = async () => {
    const mine = yes.onclick;
    yes.disabled = true;
    const error = await action().then(() => null, (error) => error);
    document.dispatchEvent(new Event("acted"));
    if (yes.onclick !== mine) return; // The dialog now asks something else.
    yes.disabled = false;
    if (!error) return dialog.close();
    setText($("confirm-error"), sentence(error.message));
    if (!dialog.open) dialog.showModal();
  };
  $("confirm-no").onclick = () => dialog.close();
  dialog.showModal();
}
