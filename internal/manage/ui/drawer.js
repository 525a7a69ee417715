// The panel at the side, which shows the one task or container that the address names.

import { $, fill, h, setText } from "./dom.js";
import { go, readPlace } from "./place.js";
import { watch } from "./watch.js";
import { sentence } from "./words.js";

const dialog = $("detail");

// startDrawer follows the id under that name in the address. load(id, signal)
// returns {title, actions, explanation, past}: text, and three lists of children.
export function startDrawer(name, load) {
  const close = () => go({ [name]: "", attempt: "" });
  let id;

  function followPlace() {
    const previous = id;
    id = readPlace()[name];
    if (id === previous) return;
    show({ title: id });
    if (id) return dialog.open || dialog.showModal();
    dialog.close();
    [...$("rows").children].find((row) => row.key === previous)?.querySelector(".open").focus({ preventScroll: true });
  }

  window.addEventListener("hashchange", followPlace);
  followPlace();
  watch({
    subject: () => id,
    update: async (signal) => show(await load(id, signal)),
    fail: (error) => setText($("detail-error"), sentence(error.message)),
  });
  $("close").onclick = close;
  // Esc closes the dialog itself, and the address then has to follow.
  dialog.onclose = () => id && !dialog.open && close();
  dialog.onpointerdown = (event) => event.clientX < dialog.getBoundingClientRect().left && close();
}

function show({ title, actions, explanation, past }) {
  setText($("detail-title"), title);
  setText($("detail-error"), "");
  fill($("detail-actions"), actions);
  fill($("explanation"), explanation);
  fill($("past"), past);
}

// actionButton leads to a question, as its dots say.
export const actionButton = (verb, onclick) =>
  h(verb === "Cancel" ? "button.danger" : "button", { type: "button", key: verb, name: verb.toLowerCase(), onclick }, `${verb}…`);
