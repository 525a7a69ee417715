// Builds elements and keeps them current. Strings only ever become text nodes, never markup.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

// h makes an element from "tag.class.class", its properties and its children.
// A child that is undefined, false or empty is left out.
export function h(spec, properties, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

// setText leaves equal text alone, so that a screen reader does not repeat itself.
export const setText = (element, text) => fill(element, text);

// fill gives an element these children by changing only what differs, so that
// selected text, the focus and scrolling outlast a refresh. Children that come
// and go, such as rows, need the property `key` to be told apart.
export function fill(element, ...children) {
  const spare = [...element.childNodes];
  const nodes = present(children).map((child) => {
    const fresh = child instanceof Node ? child : new Text(child);
    const at = spare.findIndex((old) => isSamePart(old, fresh));
    return at < 0 ? fresh : update(spare.splice(at, 1)[0], fresh);
  });
  spare.forEach((old) => old.remove());
  nodes.forEach((node, i) => element.childNodes[i] === node || element.insertBefore(node, element.childNodes[i] ?? null));
}

const isSamePart = (old, fresh) => old.nodeName === fresh.nodeName && old.key === fresh.key &&
  (fresh.key !== undefined || old.classList?.[0] === fresh.classList?.[0]);

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // What is unfolded is the user's choice.
    if (name === "style") old.style.cssText = fresh.style.cssText; // The page's policy forbids setting the attribute.
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  fill(old, [...fresh.childNodes]);
  return old;
}
