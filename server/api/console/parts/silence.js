// Making and ending silences.

import { ApiError, call } from "../api.js";
import { h, show } from "../dom.js";
import { moment } from "../format.js";
import { sql } from "../sql.js";
import { problem } from "./panel.js";
import { table } from "./table.js";

/** @import { Row } from "../api.js" */

const NAME_KEY = "stipule.name";
const DURATIONS = ["30 minutes", "1 hour", "2 hours", "4 hours", "12 hours", "1 day", "7 days"];

export const SILENCES = sql`
  SELECT id, contract, slo, starts_at, ends_at, reason, created_by
  FROM monitor.silences
  WHERE ends_at > now()
  ORDER BY ends_at`;

/** The name that the reader last signed a silence with. */
export const readerName = () => localStorage.getItem(NAME_KEY) || undefined;

/**
 * Changes something on the server, and says whether that worked. If not, the reason stays in `place`.
 * @param {HTMLElement} place @param {string} path @param {import("../api.js").Call} change
 */
export async function act(place, path, change) {
  try {
    await call(path, change);
    show(place);
    return true;
  } catch (error) {
    const isRead = error instanceof ApiError && error.status === 403;
    show(place, problem(isRead ? `${error.message}. Sign out, and sign in with an admin token.` : error));
    return false;
  }
}

/** @param {Row} silence @param {Row} incident */
export function covers(silence, { contract, slo }) {
  /** @param {string} pattern @param {string} name */
  const matches = (pattern, name) => {
    const [head, ...pieces] = pattern.split("*");
    const tail = pieces.pop();
    if (tail === undefined || !name.startsWith(head)) return pattern === name;
    let from = head.length;
    for (const piece of pieces) {
      const found = name.indexOf(piece, from);
      if (found < 0) return false;
      from = found + piece.length;
    }
    return name.slice(from).endsWith(tail);
  };
  return matches(silence.contract, contract) && matches(silence.slo, slo);
}

/**
 * Asks for the terms of a silence, and makes it.
 * @param {{contract: string, slo?: string}} subject @param {import("../live.js").Visit} visit
 */
export function askToSilence({ contract, slo }, { refresh, signal }) {
  const scopes = [
    slo && h("option", { value: slo }, `Only ${slo}`),
    h("option", { value: "*" }, `All objectives of ${contract || "all contracts"}`),
  ];
  const lengths = DURATIONS.map((length) => h("option", { selected: length === "2 hours" }, length));
  const [scope, length] = [h("select", {}, scopes), h("select", {}, lengths)];
  const reason = h("input", { required: true, maxlength: 250, autofocus: true });
  const name = h("input", { maxlength: 100, value: readerName(), autocomplete: "name" });
  const [failure, submit] = [h("div"), h("button", { class: "primary" }, "Silence")];
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    localStorage.setItem(NAME_KEY, name.value.trim());
    const terms = { slo: scope.value, duration: length.value, reason: reason.value, created_by: readerName() };
    submit.disabled = true;
    if (await act(failure, "silences", { method: "POST", body: { contract: contract || "*", ...terms } }))
      dialog.close();
    submit.disabled = false;
    refresh();
  }
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { onsubmit },
    h("h2", {}, `Silence ${contract || "all contracts"}`),
    h("p", { class: "faint" }, "Incidents are still recorded, and told if they outlast the silence."),
    h("label", {}, "Objectives", scope),
    h("label", {}, "Duration", length),
    h("label", {}, "Reason", reason),
    h("label", {}, "Your name (optional)", name),
    failure,
    h("div", { class: "actions" }, h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"), submit),
  );
  const dialog = h("dialog", { "aria-label": "Silence" }, form);
  dialog.onclose = () => dialog.remove();
  signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {Row[]} silences @param {HTMLElement} failure @param {() => void} refresh */
export function silenceTable(silences, failure, refresh) {
  /** @param {Row} row */
  const end = ({ id }) => {
    const onclick = () => act(failure, `silences/${id}`, { method: "DELETE" }).then(refresh);
    return h("button", { class: "small", onclick }, "End silence");
  };
  return table(
    "Silences",
    [
      { title: "Covers", kind: "prose", cell: (row) => h("code", {}, `${row.contract}: ${row.slo}`) },
      { title: "Reason", kind: "prose", cell: (row) => row.reason },
      { title: "By", kind: "minor", cell: (row) => row.created_by },
      { title: "From", kind: "minor number narrow", cell: (row) => moment(row.starts_at) },
      { title: "Until", kind: "number narrow", cell: (row) => moment(row.ends_at) },
      { title: h("span", { class: "unseen" }, "Action"), kind: "narrow", cell: end },
    ],
    silences,
    (row) => row.id,
  );
}
