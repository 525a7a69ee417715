// Has the user confirm an action.

import { $, fill, h, setText } from "./dom.js";
import { refreshAll } from "./watch.js";
import { sentence } from "./words.js";

const doneMs = 6000;
const dialog = $("confirm"), yes = $("confirm-yes");

// Each question has a number, so that a slow reply cannot disturb the next one.
let asked = 0, doneTimer;

// ask shows a question, {title, text, verb, action}, and any failure of its action.
// One with no action only informs. An action may return a sentence on what it did.
export function ask({ title, text, verb, action }) {
  const mine = ++asked;
  setText($("confirm-title"), title);
  $("confirm-text").replaceChildren(); // Nothing typed for another question may stay.
  fill($("confirm-text"), typeof text === "string" ? h("p", {}, text) : text);
  setText($("confirm-error"), "");
  setText(yes, verb);
  yes.hidden = !action;
  yes.disabled = false;
  yes.onclick = async () => {
    yes.disabled = true;
    const error = await action().then(sayDone, (error) => error);
    refreshAll();
    if (asked !== mine) return;
    yes.disabled = false;
    if (!error) return dialog.close();
    setText($("confirm-error"), sentence(error.message));
    if (!dialog.open) dialog.showModal();
  };
  if (!dialog.open) dialog.showModal();
}

// askOnceKnown is ask for a question that takes a request to put.
export async function askOnceKnown(title, prepare) {
  ask({ title, text: "Counting…" });
  const mine = asked;
  const question = await prepare().catch((error) => ({ title, text: `${sentence(error.message)}.` }));
  if (asked === mine && dialog.open) ask(question);
}

function sayDone(result) {
  if (typeof result !== "string") return;
  setText($("done"), result);
  clearTimeout(doneTimer);
  doneTimer = setTimeout(() => setText($("done"), ""), doneMs);
}

$("confirm-no").onclick = () => dialog.close();
dialog.addEventListener("input", () => setText($("confirm-error"), ""), { capture: true });
