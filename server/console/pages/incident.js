// One incident: what a page links to. It reads from the top as what broke, why, and what to do.

import { call, now, query } from "../api.js";
import { h, show } from "../dom.js";
import { count, lapse, moment, percent } from "../format.js";
import { links } from "../links.js";
import { trafficPanel } from "../parts/history.js";
import { incidentName } from "../parts/incident-table.js";
import { badge, factList, icon, incidentBadge, meter, runbookLink, tag } from "../parts/marks.js";
import { messagesPanel } from "../parts/messages.js";
import { box, empty, panel, queryLink, reporting } from "../parts/panel.js";
import { act, askToSilence, covers, readerName, SILENCES, silenceTable } from "../parts/silence.js";
import { table } from "../parts/table.js";
import { sql } from "../sql.js";

/** @import { Row } from "../api.js" */
/** @import { Page, Visit } from "../live.js" */

/** @param {Row} incident @param {Row} context @param {Visit} visit @param {HTMLElement} failure */
function heading(incident, { owner, oncall, isSilenced }, visit, failure) {
  const { id, contract, slo, status, severity, started_at, resolved_at } = incident;
  const acknowledge = () =>
    act(failure, `incidents/${id}/ack`, { method: "POST", body: { by: readerName() } }).then(visit.refresh);
  const actions = [
    status === "open" && h("button", { "data-key": "ack", class: "primary", onclick: acknowledge }, "Acknowledge"),
    h(
      "button",
      { "data-key": "silence", onclick: () => askToSilence({ contract, slo }, visit) },
      icon("silenced"),
      "Silence",
    ),
  ];
  return [
    h(
      "div",
      { class: "title" },
      h("h1", {}, h("span", { class: "faint" }, `#${id} `), incidentName(incident)),
      h(
        "span",
        { class: "badges" },
        incidentBadge(incident),
        tag(severity),
        isSilenced && badge("skipped", "silenced", "silenced"),
      ),
      h("div", { class: "actions" }, actions),
    ),
    h("p", { class: "lead" }, incident.summary),
    factList({
      Contract: contract && h("a", { href: links.contract(contract) }, contract),
      Started: moment(started_at),
      [resolved_at ? "Lasted" : "Going on for"]: lapse(started_at, resolved_at),
      Reading: incident.reading,
      Owner: [owner, oncall].filter(Boolean).join(" · "),
      Affects: incident.consumers.join(", "),
      Runbook: runbookLink(incident.runbook),
    }),
  ];
}

/** @param {Row} cause */
function causeOf(cause) {
  const { dimension, name, value, against_earlier, is_first, kafka_partition, kafka_offset } = cause;
  const what = value === null ? `no ${name}` : name === null ? value : `${name} = ${value || '""'}`;
  /** @param {string} label @param {string} share @param {string} tone */
  const bar = (label, share, tone) => [h("span", {}, label), meter(Number(share), tone), h("b", {}, percent(share, 0))];
  return h(
    "li",
    {},
    h("p", {}, h("span", { class: "faint" }, `${dimension.replace("_", " ")} `), h("code", {}, what)),
    h(
      "div",
      { class: "shares" },
      bar("Failing messages", cause.failing_share, "critical"),
      bar(against_earlier ? "Earlier messages" : "Passing messages", cause.passing_share, "ok"),
    ),
    h(
      "p",
      { class: "second" },
      `${is_first ? "First" : "Seen"} at partition ${kafka_partition}, offset ${kafka_offset}`,
    ),
  );
}

/** @param {Row} incident */
function blameBox({ id, blame, examples, promise }) {
  const causes = sql`SELECT * FROM monitor.blame WHERE incident = ${Number(id)} ORDER BY rank`;
  const reason = examples.length
    ? "Nothing sets the failing messages apart: no header, partition, schema id or field value stands out."
    : `No single message is at fault. The promise is: ${promise}.`;
  return box(
    "Blame",
    queryLink("Blame", causes),
    blame.length ? h("ol", { class: "blame" }, blame.map(causeOf)) : empty(reason),
  );
}

/** @param {Row} notification */
function delivery({ kind, result, receiver, consumer, attempts, error }) {
  const what = { firing: "Page", acknowledged: "Acknowledgement", resolved: "All-clear" }[String(kind)] ?? kind;
  const to = [consumer && ` for ${consumer}`, receiver && ` to ${receiver}`].filter(Boolean).join("");
  const outcome = { unrouted: "not sent: no route", shadow: "not sent: shadow mode" }[String(result)] ?? result;
  return `${what}${to} ${outcome}${attempts > 1 ? `, ${count(attempts)} attempts` : ""}${error ? `: ${error}` : ""}`;
}

/** @param {Row} incident @param {Row[]} notifications */
function timeline(incident, notifications) {
  const { severity, acknowledged_by: by } = incident;
  const events = [
    [incident.started_at, "warning", "The fault began"],
    [incident.opened_at, severity, incident.in_backlog ? "Found in a backlog" : "Incident opened"],
    [incident.escalated_at, "critical", "Escalated"],
    [incident.acknowledged_at, "seen", by ? `Acknowledged by ${by}` : "Acknowledged"],
    [incident.resolved_at, "ok", "Resolved"],
    ...notifications.map((row) => [row.created_at, "bell", delivery(row)]),
  ];
  const entries = events
    .filter(([time]) => time)
    .sort(([a], [b]) => Date.parse(a) - Date.parse(b))
    .map(([time, shape, text]) => h("li", { class: shape }, icon(shape), h("span", {}, text), moment(time)));
  return h("ol", { class: "timeline" }, entries);
}

/**
 * What the incident itself kept, which outlasts `monitor.violations`.
 * @param {Row[]} examples
 */
function exampleTable(examples) {
  return table(
    "Examples",
    [
      { title: "Rule", cell: (row) => row.rule },
      { title: "Observed", kind: "prose", cell: (row) => row.observed && h("code", {}, row.observed) },
      { title: "Message", kind: "prose", cell: (row) => row.message },
      { title: "Partition", kind: "number", cell: (row) => row.kafka_partition },
      { title: "Offset", kind: "number", cell: (row) => row.kafka_offset },
    ],
    examples,
  );
}

/** @param {Row} incident */
function violationsOf({ contract, slo, started_at, resolved_at, examples }) {
  const rules = sql`SELECT rule FROM monitor.rules WHERE contract = ${contract} AND slo = ${slo}`;
  const named = [...new Set(/** @type {Row[]} */ (examples).map((example) => String(example.rule)))];
  const until = resolved_at ? sql` AND detected_at <= TIMESTAMP ${resolved_at}` : sql``;
  return sql`
    contract = ${contract} AND detected_at >= TIMESTAMP ${started_at}${until}
      AND rule IN (${rules} UNION SELECT unnest(make_array${named}))`;
}

/**
 * The incident, with as long again before and after it.
 * @param {Row} incident
 */
function surroundings(incident) {
  const [start, end] = [Date.parse(incident.started_at), Date.parse(incident.resolved_at) || now()];
  const margin = Math.max(end - start, 10 * 60_000);
  const last = Math.min(end + margin, now());
  const minutes = Math.ceil((last - start + margin) / 60_000);
  return { contract: incident.contract, minutes, end: last, incidents: [incident] };
}

/**
 * @param {Visit} visit
 * @returns {Page}
 */
export function incidentPage(visit) {
  /** @type {Row | null} */
  let incident = null;
  const [head, failure, blame] = [h("div", { class: "heading" }), h("div"), h("div", { class: "fill" })];
  const missing = h("div");
  const context = { owner: null, oncall: null, isSilenced: false };
  const drawHeading = () => incident && show(head, heading(incident, context, visit, failure));
  const silences = panel({
    title: "Silenced",
    sql: SILENCES,
    onlyWithRows: true,
    render(rows) {
      const covering = rows.filter((row) => incident && covers(row, incident));
      context.isSilenced = covering.some((row) => Date.parse(row.starts_at) <= now() + 3_000);
      silences.element.hidden = !covering.length;
      drawHeading();
      return silenceTable(covering, failure, visit.refresh);
    },
  });
  const events = panel({
    title: "Timeline",
    sql: () =>
      incident &&
      sql`
        SELECT created_at, kind, receiver, consumer, result, attempts, error
        FROM monitor.notifications
        WHERE ',' || incidents || ',' LIKE ${`%,${incident.id},%`}
        ORDER BY id LIMIT 100`,
    render: (rows) => incident && timeline(incident, rows),
  });
  const traffic = trafficPanel(() => (incident?.contract ? surroundings(incident) : null), visit.signal);
  const messages = messagesPanel({
    where: () => (incident?.examples.length ? violationsOf(incident) : null),
    first: "oldest",
    otherwise: () => exampleTable(incident?.examples),
  });
  /** @param {AbortSignal} signal */
  async function load(signal) {
    const found = await call(`incidents/${encodeURIComponent(visit.name)}`, { signal });
    if (!incident) {
      const owners = sql`SELECT owner, oncall FROM monitor.contracts WHERE contract = ${found.contract}`;
      Object.assign(context, (await query(owners, signal)).rows[0]);
    }
    incident = found;
    drawHeading();
    show(blame, blameBox(found));
  }
  show(head, h("h1", {}, `Incident ${visit.name}`));
  const columns = h(
    "div",
    { class: "columns" },
    h("div", { class: "stack" }, blame, messages.element),
    h("div", { class: "stack" }, traffic.element, events.element),
  );
  return {
    title: `Incident ${visit.name}`,
    content: [head, missing, failure, silences.element, columns],
    first: { refresh: (signal) => reporting(missing, () => load(signal)) },
    parts: [messages, traffic, events, silences],
  };
}
