// A failing message, with the field that broke the rule marked.

import { h } from "../dom.js";
import { linesOf, unquote } from "../json.js";

/** @import { Row } from "../api.js" */
/** @import { Line } from "../json.js" */

const MAX_LINES = 2_000;

/**
 * Whether a field's path, in which `[]` stands for any item or map value, leads to a line.
 * @param {string} field @param {Line["path"]} path
 */
function leadsTo(field, path) {
  let rest = `.${field}`;
  for (const key of path) {
    const step = rest.startsWith("[]") || key === null ? "[]" : `.${unquote(key)}`;
    if (!rest.startsWith(step)) return false;
    rest = rest.slice(step.length);
  }
  return rest === "";
}

/** @param {Line[]} lines @param {Row} violation */
function culprits(lines, { field, observed }) {
  // A rule over several fields tells what it saw as `a = 1, b = 2`.
  const named = field ? [field] : [...String(observed ?? "").matchAll(/(?:^|, )([^ ,]+) = /g)].map((found) => found[1]);
  const values = lines.filter(({ value }) => value !== "}" && value !== "]");
  const found = values.filter(({ path }) => named.some((name) => leadsTo(name, path)));
  const seen = found.filter(({ value }) => value === observed || unquote(value) === observed);
  if (field && seen.length) return seen;
  // Of equal keys the last one counts. Among items, one that is there is not the one that is missing.
  if (!field?.includes("[]")) return field ? found.slice(-1) : found;
  return observed === null ? found.filter(({ value }) => value === "null") : found;
}

/** @param {Line} line @param {boolean} isCulprit */
function lineOf({ path, key, value, comma }, isCulprit) {
  const kind = value.startsWith('"') ? "string" : /^[-\w]/.test(value) ? "figure" : null;
  const member = [key && `${key}: `, h("span", { class: kind }, value)];
  return h(
    "span",
    { class: isCulprit ? "line culprit" : "line" },
    "  ".repeat(path.length),
    isCulprit ? h("mark", {}, member) : member,
    comma && ",",
    "\n",
  );
}

/** @param {Row} violation a row of `monitor.violations` */
export function payloadOf(violation) {
  const { payload, kind } = violation;
  if (payload === null) return null;
  const lines = kind !== "decode" && /^\s*[{[]/.test(payload) ? linesOf(payload) : [];
  const marked = new Set(culprits(lines, violation));
  const isLaidOut = lines.length > 0 && lines.length <= MAX_LINES;
  const content = isLaidOut
    ? lines.map((line) => lineOf(line, marked.has(line)))
    : h("span", { class: "line" }, payload);
  return h("pre", { class: "code payload", tabindex: 0, role: "group", "aria-label": "Payload" }, content);
}
