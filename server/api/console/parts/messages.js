// Failing messages: a list, and the one that is chosen from it.

import { h, show } from "../dom.js";
import { moment } from "../format.js";
import { sql } from "../sql.js";
import { factList } from "./marks.js";
import { panel } from "./panel.js";
import { payloadOf } from "./payload.js";

/** @import { Row } from "../api.js" */

/** @param {Row} row */
const keyOf = (row) => [row.rule, row.kafka_partition, row.kafka_offset, row.detected_at, row.observed].join();

/** @param {Row} row */
function detail(row) {
  const { message, observed, topic, kafka_partition, kafka_offset, message_key, schema_id } = row;
  return h(
    "div",
    { class: "message", "data-key": keyOf(row) },
    h("p", { class: "verdict" }, message),
    payloadOf(row) ?? (observed && h("pre", { class: "code" }, observed)),
    factList({ Topic: topic, Partition: kafka_partition, Offset: kafka_offset, Key: message_key, Schema: schema_id }),
  );
}

/**
 * The list holds still while it is read: messages that would push others out wait behind a button.
 * @param {object} options
 * @param {() => import("../sql.js").Sql | null} options.where
 * @param {"newest" | "oldest"} options.first
 * @param {() => import("../dom.js").Content} options.otherwise what to show if there are none
 * @param {import("../dom.js").Content} [options.tools]
 */
export function messagesPanel({ where, first, otherwise, tools }) {
  /** @type {Row[]} */
  let shown = [];
  let chosen = "";
  const newer = h("button", { class: "small", hidden: true }, "Show newer");

  /** @param {HTMLElement} body */
  function draw(body) {
    const current = shown.find((row) => keyOf(row) === chosen) ?? shown[0];
    if (!current) return show(body, otherwise());
    chosen = keyOf(current);
    const entries = shown.map((row) => {
      const onclick = () => {
        chosen = keyOf(row);
        draw(body);
      };
      const label = [h("b", {}, row.rule), moment(row.detected_at), h("code", {}, row.observed ?? row.message)];
      return h("li", { "data-key": keyOf(row) }, h("button", { onclick, "aria-pressed": `${row === current}` }, label));
    });
    show(body, h("div", { class: "messages" }, h("ul", {}, entries), detail(current)));
  }

  return panel({
    title: "Failing messages",
    tools: [newer, h("span", {}, tools)],
    sql() {
      const [condition, order] = [where(), first === "newest" ? sql` DESC` : sql``];
      if (!condition) return null;
      return sql`
        SELECT detected_at, rule, kind, field, observed, message, payload,
          topic, kafka_partition, kafka_offset, message_key, schema_id
        FROM monitor.violations
        WHERE ${condition}
        ORDER BY detected_at${order}, message_seq${order}, rule
        LIMIT 25`;
    },
    render(rows, body) {
      const adopt = () => {
        [shown, newer.hidden] = [rows, true];
        draw(body);
      };
      const keys = new Set(rows.map(keyOf));
      if (shown.every((row) => keys.has(keyOf(row)))) return adopt();
      newer.hidden = false;
      newer.onclick = () => {
        chosen = "";
        adopt();
        body.querySelector("button")?.focus();
      };
    },
  });
}
