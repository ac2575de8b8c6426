// What the server has learned: contracts that can be adopted, what is usual, and the topics without a contract.

import { ApiError, call } from "../api.js";
import { h, show } from "../dom.js";
import { sql } from "../sql.js";
import { statusBadge } from "./marks.js";
import { panel, problem } from "./panel.js";
import { table, twoLines } from "./table.js";

/** @import { Column } from "./table.js" */

/** @param {string} name @param {string} text */
function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/yaml" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Saves a learned contract as a file: on the server, or else as a download. What became of it stays in `outcome`.
 * @param {string} topic @param {HTMLElement} outcome
 */
export async function adopt(topic, outcome) {
  /** @param {string} text */
  const say = (text) => show(outcome, h("p", { class: "lead", role: "status" }, text));
  say("Saving…");
  try {
    const [{ path, file_name, text }] = (await call("adopt", { method: "POST", body: { topics: [topic] } })).adopted;
    if (path === null) download(file_name, text);
    say(
      path === null
        ? `The server has no folder to write to, so ${file_name} was downloaded. Put it among the server's contracts.`
        : `Saved as ${path}. The contract can now page.`,
    );
  } catch (error) {
    const isRead = error instanceof ApiError && error.status === 403;
    show(outcome, problem(isRead ? `${error.message}. Sign out, and sign in with an admin token.` : error));
  }
}

/** @param {string} contract */
export function baselinesQuery(contract) {
  return sql`
    SELECT b.slo, b.segment, b.status, s.severity, b.reason
    FROM monitor.baselines b JOIN monitor.slos s ON s.contract = b.contract AND s.slo = b.slo
    WHERE b.contract = ${contract}
    ORDER BY b.status <> 'breached', b.slo NOT LIKE 'sla.%', b.slo, b.segment, b.measure LIMIT 500`;
}

/** @param {import("../api.js").Row[]} rows */
export function baselineTable(rows) {
  /** @type {Column[]} */
  const columns = [
    { title: "Status", kind: "narrow", cell: statusBadge },
    { title: "Objective", kind: "prose", cell: (row) => twoLines(h("b", {}, row.slo), row.segment) },
    { title: "Reason", kind: "prose", cell: (row) => row.reason },
  ];
  return table("What is usual", columns, rows);
}

export function uncoveredTopicsPanel() {
  /** @type {Column[]} */
  const columns = [
    { title: "Topic", kind: "prose", cell: (row) => h("code", {}, row.topic) },
    { title: "Reason", kind: "prose", cell: (row) => row.reason },
  ];
  return panel({
    title: "Topics without a contract",
    sql: sql`SELECT topic, reason FROM monitor.topics WHERE contract IS NULL ORDER BY starts_with(topic, '_'), topic LIMIT 100`,
    onlyWithRows: true,
    render: (rows) => table("Topics", columns, rows),
  });
}
