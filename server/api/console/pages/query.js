// The SQL page: the views, an editor, and the result.

import { ApiError, query, queryAsCsv } from "../api.js";
import { h, show } from "../dom.js";
import { count, counted } from "../format.js";
import { links } from "../links.js";
import { Editor } from "../parts/editor.js";
import { icon } from "../parts/marks.js";
import { box, empty, problem, reporting } from "../parts/panel.js";
import { table } from "../parts/table.js";
import { identifier, sql } from "../sql.js";

/** @import { Answer, Row } from "../api.js" */

const MAX_ROWS = 1_000;
const MAX_CELL_CHARACTERS = 2_000;
const MAX_VIEWS = 200;
const FIRST_QUERY = sql`
  SELECT contract, rule, checked, violations, last_violation_at
  FROM monitor.rules
  ORDER BY violations DESC, contract, rule
  LIMIT 100`;
const VIEWS = sql`
  SELECT table_schema, table_name,
    array_agg(make_array(column_name, data_type) ORDER BY ordinal_position) AS columns
  FROM information_schema.columns
  GROUP BY 1, 2 ORDER BY 1, 2`;

/** @param {Row} view */
function viewEntry({ table_schema: schema, table_name: name, columns }) {
  /** @type {string[][]} */
  const pairs = JSON.parse(columns);
  const href = links.query(sql`SELECT * FROM ${identifier(schema, name)} LIMIT 100`);
  const entries = pairs.map(([column, type]) => h("li", {}, column, h("span", { class: "faint" }, type)));
  return h(
    "details",
    { "data-key": `${schema}.${name}` },
    h("summary", {}, name),
    h("ul", {}, h("li", {}, h("a", { href }, "Show its rows")), entries),
  );
}

function viewList() {
  /** @type {Row[] | null} */
  let views = null;
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search views", oninput: draw });
  const [failure, list] = [h("div"), h("div", { class: "views" })];
  function draw() {
    const word = search.value.trim().toLowerCase();
    const matching = (views ?? []).filter((view) => `${view.table_name} ${view.columns}`.toLowerCase().includes(word));
    const groups = ["monitor", "public"].map((schema) => {
      const own = matching.filter((view) => view.table_schema === schema);
      const more = own.length > MAX_VIEWS && empty(`Search to see ${count(own.length - MAX_VIEWS)} more.`);
      const entries = own.slice(0, MAX_VIEWS).map(viewEntry);
      return h("div", {}, own.length > 0 && h("h3", {}, schema), entries, more);
    });
    show(list, matching.length ? groups : empty("No view matches."));
  }
  /** @param {AbortSignal} signal */
  async function load(signal) {
    views = (await query(VIEWS, signal)).rows;
    draw();
  }
  return {
    element: box("Views", h("div", { class: "tools" }, search), failure, list),
    /** @param {AbortSignal} signal */
    refresh: async (signal) => (views ? undefined : reporting(failure, () => load(signal))),
  };
}

/** @param {Answer} answer */
function resultOf({ columns, rows, notices }) {
  /** @param {unknown} value */
  const cell = (value) => {
    if (value === null) return h("i", { class: "faint" }, "NULL");
    const text = String(value);
    return h("span", {}, text.length > MAX_CELL_CHARACTERS ? `${text.slice(0, MAX_CELL_CHARACTERS)}…` : text);
  };
  const shown = columns.map(({ name, type }) => ({
    title: [name, h("span", { class: "second" }, type)],
    kind: /^(int|bigint|double|decimal)/.test(type) ? "number" : undefined,
    cell: (/** @type {Row} */ row) => cell(row[name]),
  }));
  return [
    ...notices.map((notice) => h("p", { class: "note" }, icon("info"), notice)),
    table("Rows", shown, rows.slice(0, MAX_ROWS)),
    rows.length > MAX_ROWS && h("footer", {}, `These are the first ${count(MAX_ROWS)} rows. The CSV has them all.`),
  ];
}

/** @param {string} text */
async function download(text) {
  const href = URL.createObjectURL(new Blob([await queryAsCsv(text)], { type: "text/csv" }));
  h("a", { href, download: "stipule.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The editor and its result. Live results repeat the query that was last run, not what is being typed. */
class Workbench {
  #editor = new Editor(() => this.run(this.#editor.text));
  #isLive = h("input", { type: "checkbox", checked: true });
  #said = h("span", { class: "faint", role: "status" });
  #size = h("span", { class: "faint" });
  #failure = h("div");
  #result = h("div", { class: "result" });
  /** The query whose result is shown. */
  #shown = "";
  /** @type {AbortController | null} */
  #running = null;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    signal.addEventListener("abort", () => this.#running?.abort());
    const run = h("button", { class: "primary", onclick: () => this.run(this.#editor.text) }, "Run");
    const share = h("button", { class: "small", onclick: () => this.#share() }, "Copy link");
    const save = h("button", { class: "small", onclick: () => this.#save() }, "Download CSV");
    const live = h("label", { class: "choice" }, this.#isLive, "Live");
    const keys = h("span", { class: "faint minor" }, h("kbd", {}, "Ctrl"), " ", h("kbd", {}, "Enter"));
    this.element = h(
      "div",
      { class: "stack" },
      box(
        "Query",
        h("div", { class: "tools" }, this.#said, share),
        this.#editor.element,
        this.#failure,
        h("footer", {}, keys, run),
      ),
      box("Result", h("div", { class: "tools" }, this.#size, live, save), this.#result),
    );
  }

  /** @param {string} text */
  async run(text) {
    this.#editor.text = text;
    history.replaceState(null, "", links.query({ text }));
    show(this.#said);
    show(this.#size, "Running…");
    const error = await this.#ask(text);
    if (!error) return;
    this.#shown = "";
    show(this.#size);
    show(this.#result, empty("The query has no result."));
    if (error.position && this.#editor.text === text) this.#editor.pointAt(error.position);
  }

  async refresh() {
    if (this.#isLive.checked && this.#shown && !this.#running) await this.#ask(this.#shown);
  }

  /** @param {string} text */
  async #ask(text) {
    this.#running?.abort();
    const [running, began] = [new AbortController(), performance.now()];
    this.#running = running;
    try {
      const answer = await query({ text }, running.signal);
      this.#shown = text;
      show(this.#size, `${counted(answer.rows.length, "row")} in ${count(Math.round(performance.now() - began))} ms`);
      show(this.#result, resultOf(answer));
      show(this.#failure);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (running.signal.aborted) return;
      const { message, position } = error;
      show(this.#failure, problem(position ? `Line ${position.line}, column ${position.column}: ${message}` : error));
      return error;
    } finally {
      if (this.#running === running) this.#running = null;
    }
  }

  async #share() {
    history.replaceState(null, "", links.query(this.#editor));
    try {
      await navigator.clipboard.writeText(location.href);
      show(this.#said, "Copied");
    } catch {
      // Browsers keep the clipboard from pages that come over plain HTTP.
      show(this.#said, "The link is in the address bar");
    }
  }

  #save() {
    download(this.#shown || this.#editor.text).catch((error) => show(this.#failure, problem(error)));
  }
}

/**
 * @param {import("../live.js").Visit} visit
 * @returns {import("../live.js").Page}
 */
export function queryPage({ parameters, signal }) {
  const [views, workbench] = [viewList(), new Workbench(signal)];
  workbench.run(parameters.get("query") ?? FIRST_QUERY.text);
  const content = [
    h("h1", { class: "unseen" }, "SQL"),
    h("div", { class: "workbench" }, workbench.element, views.element),
  ];
  return { title: "SQL", content, parts: [views, workbench] };
}
