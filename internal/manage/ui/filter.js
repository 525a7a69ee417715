// The form above the table. The address holds its values.

import { $, h } from "./dom.js";
import { go, readPlace } from "./place.js";

const typingMs = 200;
const form = $("filter");

// textField and choiceField make the controls. One that is extra is folded away on a phone.
export const textField = (name, title, { extra = true, suggestions } = {}) => {
  const input = h(extra ? "input.extra" : "input", { name, type: "search", placeholder: title, ariaLabel: title, maxLength: 1024, autocomplete: "off" });
  if (suggestions) input.setAttribute("list", suggestions);
  return input;
};

export const choiceField = (name, title, choices, { extra = false } = {}) => h(extra ? "select.extra" : "select", { name, ariaLabel: title },
  h("option", { value: "" }, `Any ${title.toLowerCase()}`), choices.map(([value, label]) => h("option", { value }, label)));

// startFilter shows the controls. Every change also makes the given ones to the place.
export function startFilter(controls, alongside) {
  const change = (values, options) => go({ ...alongside(), ...values, after: "", page: "" }, options);
  // Typing on in one field makes one step of the history, not one for each letter.
  const apply = ({ name, value, tagName }) => change({ [name]: value.trim() },
    { replace: tagName === "INPUT" && history.state?.typedIn === name, state: { typedIn: name } });
  const typing = new Map();

  for (const control of controls) {
    control.oninput = () => {
      clearTimeout(typing.get(control));
      typing.set(control, setTimeout(() => typing.delete(control) && apply(control), typingMs));
    };
  }
  $("clear").onclick = () => {
    typing.clear();
    change(Object.fromEntries(controls.map(({ name }) => [name, ""])));
    followPlace();
  };

  function followPlace() {
    const place = readPlace();
    for (const control of controls.filter((control) => !typing.has(control))) {
      const value = String(place[control.name] ?? "");
      if (control.value.trim() === value) continue;
      // An address may name several states, which no choice stands for.
      if (control.options && ![...control.options].some((option) => option.value === value)) control.add(h("option", { value }, value));
      control.value = value;
      if (value && control.matches(".extra")) $("more").ariaExpanded = "true";
    }
  }

  $("fields").append(...controls);
  window.addEventListener("hashchange", followPlace);
  followPlace();
}

form.onsubmit = (event) => event.preventDefault();
$("more").onclick = () => ($("more").ariaExpanded = String($("more").ariaExpanded !== "true"));
