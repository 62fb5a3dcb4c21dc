// Builds elements. Text only ever becomes text nodes, so no name can turn into markup.

export const $ = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== null && child !== false));
  return element;
}

/** An attribute whose value is a function is a listener for that event. */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const icon = (name) => svg("svg", { class: "icon", "aria-hidden": true }, svg("use", { href: `#icon-${name}` }));

/** A word with a colour and a shape of its own. */
export const badge = (tone, text) => html("span", { class: "badge", "data-tone": tone }, icon(tone), text);

export const row = (...cells) =>
  html(
    "tr",
    {},
    cells.map((cell) => html("td", {}, cell)),
  );

/** Leaves alone each child that is as it should be: a tap on it is not lost, and a screen reader does not repeat it. */
export function show(parent, ...wanted) {
  const children = wanted.flat().map((child) => (child instanceof Node ? child : new Text(child)));
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
