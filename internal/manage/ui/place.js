// Keeps the view, the filter, the page and the open task in the address, so that
// they can be shared, reloaded and gone back to.

import { encode } from "./api.js";

// readPlace has a list for a name that is given more than once.
export function readPlace() {
  const params = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([...params.keys()].map((name) => {
    const values = params.getAll(name);
    return [name, values.length > 1 ? values : values[0]];
  }));
}

// pick returns those of the named parts of the place that are set.
export function pick(names) {
  const place = readPlace();
  return Object.fromEntries(names.filter((name) => place[name]).map((name) => [name, place[name]]));
}

// linkTo is the address of a whole place, and linkWith that of the present one with some changes.
export const linkTo = (place) => `#${encode(place)}`;
export const linkWith = (changes) => linkTo({ ...readPlace(), ...changes });

// go changes some of the place. With replace, it adds no step to the history.
export function go(changes, { replace = false, state = null } = {}) {
  const link = linkWith(changes);
  if (link === linkWith({})) return;
  history[replace ? "replaceState" : "pushState"](state, "", link);
  window.dispatchEvent(new Event("hashchange"));
}
