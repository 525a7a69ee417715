// Shows what a program printed for a terminal: its colours as colours, and no other codes.

import { h } from "./dom.js";

// A control sequence, a title or link with its ending, or a short escape.
const escapes = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])/g;
const otherControls = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;
// Black and white would vanish in one theme or the other.
const colours = ["grey", "red", "green", "amber", "blue", "magenta", "cyan", ""];
// Beyond so many changes of style the rest is plain, which keeps the page quick.
const mostPieces = 2000;

export const withoutCodes = (text) => text.replace(escapes, "").replace(otherControls, "");

// A progress bar redraws its line after each carriage return. Only the last drawing counts.
const lastDrawing = (line) => line.split("\r").findLast(withoutCodes) ?? line;

// coloured returns text and elements to show in place of the output.
export function coloured(output) {
  const text = output.split("\n").map(lastDrawing).join("\n"), pieces = [];
  let style = {}, from = 0;
  const add = (part) => pieces.push(styled(withoutCodes(part), style));
  for (const match of text.matchAll(escapes)) {
    if (match[2] !== "m" || pieces.length === mostPieces) continue;
    add(text.slice(from, match.index));
    from = match.index + match[0].length;
    style = pieces.length === mostPieces ? {} : restyled(style, match[1].split(";").map((code) => parseInt(code) || 0), match[1].includes(":"));
  }
  add(text.slice(from));
  return pieces;
}

function styled(text, { colour, bold }) {
  const classes = [colour && `.ink-${colour}`, bold && ".bold"].filter(Boolean).join("");
  return text && classes ? h(`span${classes}`, {}, text) : text;
}

// restyled applies the numbers of one sequence. With colons, a colour's own numbers are not among them.
function restyled(style, codes, hasColons) {
  while (codes.length > 0) {
    const code = codes.shift();
    if (code === 0) style = {};
    else if (code === 1 || code === 22) style = { ...style, bold: code === 1 };
    else if ((code >= 30 && code <= 39) || (code >= 90 && code <= 97)) style = { ...style, colour: colours[code % 10] };
    // One of 256 colours, or of millions, shows as plain text.
    if ((code === 38 || code === 48) && !hasColons) codes.splice(0, codes[0] === 5 ? 2 : 4);
  }
  return style;
}
