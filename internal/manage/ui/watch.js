// Keeps each part of the page current, apart from the others.

const leastPauseMs = 2000, mostPauseMs = 30_000;
// A part rests for so many times as long as its update took, so that a costly
// view takes only a small share of the service's time.
const restFactor = 5;

// watch updates a part again and again, and returns a function that does so at once.
//
// subject says what the part is to show, and is falsy while it is out of sight.
// update(signal, isNew) loads and shows that; isNew is set for a new subject. Its
// signal ends when a later update begins, so a slow reply never replaces a newer one.
// fail shows a refusal. A service that does not answer is for the header to report.
export function watch({ subject, update, fail = () => {} }) {
  let timer, latest, asked, shown;

  async function run() {
    clearTimeout(timer);
    latest?.abort();
    const { signal } = (latest = new AbortController()), began = performance.now();
    asked = subject();
    if (!asked) shown = undefined;
    if (!asked || document.hidden) return;
    try {
      await update(signal, asked !== shown);
      shown = asked;
    } catch (error) {
      if (signal.aborted) return;
      if (error.cause) fail(error);
      else if (!error.unanswered) reportError(error);
    }
    const pause = Math.min(mostPauseMs, Math.max(leastPauseMs, restFactor * (performance.now() - began)));
    if (!signal.aborted) timer = setTimeout(run, pause);
  }

  window.addEventListener("hashchange", () => subject() !== asked && run());
  document.addEventListener("outdated", run);
  document.addEventListener("visibilitychange", run);
  run();
  return run;
}

// refreshAll is for when any part may have changed, as after an action.
export const refreshAll = () => document.dispatchEvent(new Event("outdated"));
