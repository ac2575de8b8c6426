// The list of incidents, and the silences in force.

import { h } from "../dom.js";
import { incidentsWhere, incidentTable } from "../parts/incident-table.js";
import { empty, panel } from "../parts/panel.js";
import { SILENCES, silenceTable } from "../parts/silence.js";
import { sql } from "../sql.js";

/**
 * @param {import("../live.js").Visit} visit
 * @returns {import("../live.js").Page}
 */
export function incidentsPage({ refresh }) {
  const failure = h("div");
  const parts = [
    panel({
      title: "Open",
      sql: incidentsWhere(sql`resolved_at IS NULL`, 1_000),
      render: (rows) => (rows.length ? incidentTable(rows) : empty("No incident is open.")),
    }),
    panel({
      title: "Silences",
      sql: SILENCES,
      onlyWithRows: true,
      render: (rows) => silenceTable(rows, failure, refresh),
    }),
    panel({
      title: "Recently resolved",
      sql: incidentsWhere(sql`resolved_at IS NOT NULL`, 100),
      render: (rows) => (rows.length ? incidentTable(rows) : empty("No incident has been resolved yet.")),
    }),
  ];
  const content = [h("h1", {}, "Incidents"), failure, parts.map((part) => part.element)];
  return { title: "Incidents", content, parts };
}
