// What is wrong with stipule itself. Each panel is hidden while all is well.

import { call } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { sql } from "../sql.js";
import { box, empty, panel, problem, reporting } from "./panel.js";
import { table, twoLines } from "./table.js";

/** @import { Column } from "./table.js" */

/** @returns {import("../live.js").Part} */
export function checkpointsPanel() {
  const body = h("div");
  const element = box("Checkpoints are failing", null, body);
  element.hidden = true;
  /** @param {AbortSignal} signal */
  async function load(signal) {
    const { error, written_at } = await call("checkpoints", { signal });
    element.hidden = error === null;
    if (error === null) return null;
    const last = written_at ? ["the one of ", moment(written_at)] : "the last one that was written";
    return [problem(`a checkpoint cannot be written: ${error}`), empty("A restart would go back to ", last, ".")];
  }
  return { element, refresh: (signal) => reporting(body, () => load(signal)) };
}

export function failedViewsPanel() {
  /** @type {Column[]} */
  const columns = [
    { title: "View", kind: "prose", cell: (row) => h("code", {}, row.name) },
    { title: "Kind", kind: "minor", cell: (row) => (row.built_in ? "Part of a contract's checks" : "Your own view") },
    { title: "Cause", kind: "prose", cell: (row) => row.last_error },
  ];
  return panel({
    title: "Failed views",
    // Those that failed by themselves come before those that only read them.
    sql: sql`
      SELECT name, built_in, last_error FROM monitor.views WHERE status = 'failed'
      ORDER BY last_error LIKE 'it reads %', name LIMIT 100`,
    onlyWithRows: true,
    render: (rows) => [problem("these have stopped, so what they check is not checked"), table("Views", columns, rows)],
  });
}

export function loadErrorsPanel() {
  /** @type {Column[]} */
  const columns = [
    { title: "Place", kind: "prose", cell: (row) => h("code", {}, `${row.file}:${row.line}`) },
    { title: "Mistake", kind: "prose", cell: (row) => twoLines(row.message, row.hint) },
  ];
  return panel({
    title: "Files that keep their last version",
    sql: sql`SELECT file, line, message, hint FROM monitor.load_errors LIMIT 100`,
    onlyWithRows: true,
    render: (rows) => table("Mistakes", columns, rows),
  });
}
