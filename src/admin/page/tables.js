// The tables. The pooler sends the rows of each that matter most, and how many there are.

import { html, svg } from "./dom.js";
import { count, duration, poolName } from "./format.js";

const STATE_COLOURS = {
  running: "blue",
  "idle in transaction": "amber",
  pinned: "violet",
  idle: "grey",
  up: "green",
  untried: "grey",
};

const note = (text) => text && html("small", text);
const badge = (text, colour) => html(`span.badge.${colour}`, text);
const state = (text) => badge(text, STATE_COLOURS[text] ?? "red");
const application = (row) => (row.application_name ? html("b", row.application_name) : "(unnamed)");
const aside = (text) => text && html("span.aside", text);
const statement = (row) => html("div.statement", html("code", row.shape), " ", aside(row.tags));
const ifAny = (value, format = count) => (value ? html("span.alarm", format(value)) : "0");

// Each part is a colour and a fraction of the width.
function bar(parts, label) {
  let x = 0;
  const rectangles = parts.map(([colour, fraction]) => {
    const rectangle = svg("rect", { class: colour, x, width: fraction, height: 1 });
    x += fraction;
    return rectangle;
  });
  const attributes = { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true };
  return html("span.bar", svg("svg", attributes, rectangles), label);
}

function use(used, limit, waiting) {
  if (!limit) return `${count(used)}, no limit`;
  const colour = used >= limit && waiting ? "red" : "blue";
  return bar([[colour, used / limit]], `${count(used)} of ${count(limit)}`);
}

function share(row) {
  const part = (ms) => (row.held_ms ? ((ms ?? 0) / row.held_ms) * (row.percent / 100) : 0);
  const parts = [
    ["amber", part(row.idle_in_transaction_ms)],
    ["violet", part(row.pinned_ms)],
    ["blue", part(row.running_ms)],
    ["grey", part(row.idle_ms)],
  ];
  return bar(parts, `${count(row.percent)}%`);
}

function idleShare(row) {
  return `${Math.round(row.held_ms && (100 * row.idle_in_transaction_ms) / row.held_ms)}%`;
}

const text = (heading, cell) => ({ heading, cell, kind: "text" });
const prose = (heading, cell) => ({ heading, cell, kind: "prose" });
const number = (heading, cell) => ({ heading, cell, kind: "number" });

const APPLICATION = text("Application", (row) => [application(row), aside(poolName(row))]);

const TABLES = [
  {
    name: "pools",
    title: "Pools",
    order: "most waiting, then fullest",
    command: "SHOW POOLS",
    empty: "No client has connected yet.",
    isNarrow: true,
    columns: [
      text("Pool", (row) => [
        html("b", poolName(row)),
        row.paused > 0 && badge("paused", "amber"),
        note(row.pool_mode !== "transaction" && `${row.pool_mode} mode`),
      ]),
      text("In use", (row) => use(row.active, row.pool_size, row.waiting)),
      number("Waiting", (row) => ifAny(row.waiting)),
      number("Oldest wait", (row) => duration(row.waiting ? row.oldest_wait_ms : null)),
      number("Clients", (row) => count(row.clients)),
    ],
  },
  {
    name: "applications",
    title: "Applications",
    order: "by recent server time",
    command: "SHOW TOP",
    empty: "No server has been used lately.",
    isNarrow: true,
    columns: [
      APPLICATION,
      text("Server time", share),
      number("Idle in txn", idleShare),
      number("p95", (row) => duration(row.p95_ms)),
      number("Failures", (row) => ifAny(row.errors + row.refusals)),
    ],
  },
  {
    name: "holders",
    title: "Holders",
    order: "longest first",
    command: "SHOW HOLDERS",
    empty: "No client holds a server.",
    columns: [
      APPLICATION,
      text("State", (row) => [state(row.state), note(row.detail), note(row.wait_event)]),
      number("Held", (row) => duration(row.held_ms)),
      prose("Last statement", (row) => [
        statement(row),
        row.blocked_by && html("small.alarm", `blocked by ${row.blocked_by}`),
      ]),
      text("Client", (row) => `${row.addr}:${row.port}`),
      number("Id", (row) => row.id),
      number("Backend", (row) => row.backend_pid),
    ],
  },
  {
    name: "shapes",
    title: "Statements",
    order: "by recent server time",
    command: "SHOW TOP",
    empty: "No statement has run lately.",
    columns: [
      prose("Shape", statement),
      APPLICATION,
      text("Server time", share),
      number("Idle after it", idleShare),
      number("Calls", (row) => count(row.calls)),
      number("p50", (row) => duration(row.p50_ms)),
      number("p99", (row) => duration(row.p99_ms)),
      number("Errors", (row) => ifAny(row.errors)),
    ],
  },
  {
    name: "incidents",
    title: "Incidents",
    order: "ongoing, then newest",
    command: "SHOW INCIDENTS",
    empty: "No pool has run out and no server has been held too long.",
    columns: [
      text("Kind", (row) => [row.kind, !row.ended && badge("ongoing", "red")]),
      text("Pool", poolName),
      text("Began", (row) => row.began),
      number("Duration", (row) => duration(row.duration_ms)),
      number("Most waiting", (row) => count(row.most_waiting)),
      number("Unserved", (row) => count(row.unserved)),
      prose("Top holder", (row) =>
        row.state ? [application(row), state(row.state), statement(row)] : "–",
      ),
    ],
  },
  {
    name: "budgets",
    title: "Budgets",
    order: "fullest first",
    command: "SHOW BUDGETS",
    empty: "No host has been used, and no database or user has a limit.",
    isNarrow: true,
    columns: [
      text("Budget", (row) => [html("b", row[row.level]), aside(row.level)]),
      text("Servers", (row) => use(row.used, row.limit, row.waiting)),
      number("Minimum", (row) => count(row.minimum || null)),
      number("Waiting", (row) => (row.limit && row.used >= row.limit ? ifAny : count)(row.waiting)),
    ],
  },
  {
    name: "hosts",
    title: "Hosts",
    order: "failing first",
    command: "SHOW HOSTS",
    empty: "No host is configured.",
    isNarrow: true,
    columns: [
      text("Host", (row) => [
        html("b", row.address ?? row.host),
        note(row.address && !row.address.includes(row.host) && row.host),
      ]),
      text("State", (row) => [state(row.state), note(row.state !== "up" && row.last_error)]),
      text("Role", (row) => row.role),
      number("Lag", (row) => duration(row.lag_ms)),
      number("Servers", (row) => count(row.servers)),
    ],
  },
];

function grid(columns, rows) {
  const cells = (row) =>
    columns.map(({ kind, cell, heading }) => {
      const node = html(`td.${kind}`, cell(row));
      node.dataset.heading = heading; // a narrow screen repeats it
      return node;
    });
  return html(
    "table",
    html("thead", html("tr", columns.map(({ kind, heading }) => html(`th.${kind}`, heading)))),
    html("tbody", rows.map((row) => html("tr", cells(row)))),
  );
}

function card(table, { rows, count: all }) {
  const extent = all > rows.length ? `${rows.length} of ${count(all)}, ` : "";
  const section = html(
    table.isNarrow ? "section.card" : "section.card.wide",
    html(
      "div.heading",
      html("h2", table.title),
      rows.length > 1 && html("span", extent + table.order),
      html("code", table.command),
    ),
    rows.length ? html("div.scroll", grid(table.columns, rows)) : html("p.empty", table.empty),
  );
  section.id = table.name;
  return section;
}

export function drawTables(status) {
  return TABLES.map((table) => card(table, status[table.name]));
}
