// Keeps the filter and the open container in the address, so that a view can be
// shared, reloaded and gone back to.

export const readPlace = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// go changes some of the place. With replace, it adds no step to the history.
export function go(changes, { replace = false } = {}) {
  const kept = Object.entries({ ...readPlace(), ...changes }).filter(([, value]) => value);
  history[replace ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(kept)}`);
  window.dispatchEvent(new Event("hashchange"));
}
