import { h } from "../dom.js";
import { lapse, moment } from "../format.js";
import { links } from "../links.js";
import { sql } from "../sql.js";
import { incidentBadge } from "./marks.js";
import { table, twoLines } from "./table.js";

/** @import { Row } from "../api.js" */

/** @param {import("../sql.js").Sql} condition @param {number} limit */
export const incidentsWhere = (condition, limit) => sql`
  SELECT id, contract, slo, severity, status, started_at, resolved_at, summary
  FROM monitor.incidents
  WHERE ${condition}
  ORDER BY resolved_at IS NOT NULL, resolved_at IS NULL AND severity = 'critical' DESC, id DESC
  LIMIT ${limit}`;

/**
 * An incident without a contract is an outage of Kafka, or a fault of stipule's own.
 * @param {Row} incident
 */
export const isOwnFault = ({ contract, slo }) => !contract && slo !== "source.readable";

/** @param {Row} incident */
export function incidentName(incident) {
  const subject = incident.contract || (isOwnFault(incident) ? "stipule" : "Kafka");
  return `${subject}: ${incident.slo}`;
}

/** @param {Row[]} incidents */
export function incidentTable(incidents) {
  /** @param {Row} row */
  const link = (row) => h("a", { class: "name", href: links.incident(row.id) }, `#${row.id} ${incidentName(row)}`);
  return table(
    "Incidents",
    [
      { title: "Status", kind: "narrow", cell: incidentBadge },
      { title: "Incident", kind: "prose", cell: (row) => twoLines(link(row), row.summary) },
      { title: "Severity", kind: "minor narrow", cell: (row) => row.severity },
      { title: "Started", kind: "minor number narrow", cell: (row) => moment(row.started_at) },
      { title: "Duration", kind: "minor number narrow", cell: (row) => lapse(row.started_at, row.resolved_at) },
    ],
    incidents,
    (row) => row.id,
  );
}
