// SQL in colour.

import { h } from "../dom.js";

const KEYWORDS =
  "all and as asc between by case cast cross desc describe distinct else end except exists explain false filter from " +
  "full group having in inner intersect interval is join left like limit not null offset on or order over partition " +
  "right select show then timestamp true union using values when where with";
const KINDS = ["comment", "string", "name", "figure", "keyword"];
const TOKEN = new RegExp(
  String.raw`(--.*|/\*[^]*?(?:\*/|$))|('[^']*'?)|("[^"]*"?)|\b(\d+(?:\.\d+)?)\b|\b(${KEYWORDS.replaceAll(" ", "|")})\b`,
  "gi",
);
/** Longer text stays plain, so that typing stays quick. */
const MAX_COLOURED = 20_000;

/** @param {string} text */
export function coloured(text) {
  if (text.length > MAX_COLOURED) return [text];
  // `split` gives the text between two tokens, and then each group of the pattern.
  const pieces = text.split(TOKEN).map((piece, index) => {
    const kind = KINDS[(index % (KINDS.length + 1)) - 1];
    return piece && kind ? h("span", { class: kind }, piece) : piece;
  });
  return pieces.filter(Boolean);
}

/** @param {string} text */
export const sqlBlock = (text) => h("pre", { class: "code" }, coloured(text));
