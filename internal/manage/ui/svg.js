// What the charts share.

import { clock, moment } from "./words.js";

// svg makes an element of a drawing, with its attributes and its children.
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// roundStep returns the least of 1, 2, 5, 10, 20 and so on that is at least n.
export function roundStep(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, n)));
  return [1, 2, 5, 10].map((m) => m * power).find((step) => step >= n);
}

const daySeconds = 86_400;
const stepSeconds = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 28_800];

// timeAxis labels round times along the bottom of a drawing, which x places.
export function timeAxis(first, last, x, width, height) {
  const least = (last - first) / 1000 / Math.max(1, width / 90);
  const seconds = stepSeconds.find((s) => s >= least) ?? daySeconds * roundStep(least / daySeconds);
  const step = seconds * 1000, labels = [];
  for (let time = Math.ceil(first / step) * step; time <= last; time += step) {
    const label = seconds < daySeconds ? clock(time, seconds < 60) : moment(time).replace(/:\d\d$/, "");
    if (x(time) > 26 && x(time) < width - 26) labels.push(svg("text", { x: x(time), y: height - 5, "text-anchor": "middle" }, label));
  }
  return labels;
}
