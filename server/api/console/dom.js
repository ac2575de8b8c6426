// Builds elements and brings them up to date. Nothing here parses HTML, so a string can only become text.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Content[]} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const leaf of content.flat(2)) {
    if (leaf !== false && leaf != null) element.append(typeof leaf === "number" ? String(leaf) : leaf);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  return fill(document.createElement(tag), attributes, content);
}

/** @param {string} tag @param {Attributes} attributes @param {Content[]} content */
export function svg(tag, attributes, ...content) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/**
 * Gives an element new content, but keeps the nodes that stay, and with them focus, selection and scrolling.
 * Siblings are matched by `data-key`, else in order. Of handlers only `onclick` is carried over.
 * @param {Element} element @param {Content[]} content
 */
export function show(element, ...content) {
  const focused = document.activeElement;
  matchChildren(element, h("div", {}, ...content));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @param {Element} present @param {Element} wanted */
function matchChildren(present, wanted) {
  const keyed = new Map([...present.childNodes].map((node) => [keyOf(node), node]));
  let place = present.firstChild;
  for (const node of [...wanted.childNodes]) {
    const key = keyOf(node);
    const candidate = key === null ? place : keyed.get(key);
    keyed.delete(key);
    const kept = candidate?.nodeName === node.nodeName && keyOf(candidate) === key ? candidate : null;
    if (kept) match(kept, node);
    if (place && kept === place) place = place.nextSibling;
    else present.insertBefore(kept ?? node, place);
  }
  while (place?.nextSibling) place.nextSibling.remove();
  place?.remove();
}

/** @param {Node} present @param {Node} wanted */
function match(present, wanted) {
  if (!(present instanceof Element && wanted instanceof Element)) {
    if (present.nodeValue !== wanted.nodeValue) present.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of present.getAttributeNames()) {
    // Whether a disclosure is open is the reader's choice.
    if (name !== "open" && !wanted.hasAttribute(name)) present.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name !== "open" && present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  if (present instanceof HTMLElement && wanted instanceof HTMLElement) present.onclick = wanted.onclick;
  matchChildren(present, wanted);
}
