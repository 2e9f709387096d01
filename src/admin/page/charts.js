// The charts, from the pooler's timeline: one array for each figure, oldest point first.

import { html, svg } from "./dom.js";
import { count, duration } from "./format.js";

const SIZE = 1000; // of the drawing, which CSS stretches
const SPANS_MS = [60e3, 120e3, 300e3];

// Every chart has a line at each third of its height.
const THIRDS = [3, 2, 1, 0];

function linearScale(highest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(highest / 3, 1)));
  const step = power * [1, 2, 3, 4, 5, 6, 7, 8, 10].find((each) => each * power * 3 >= highest);
  return { place: (value) => value / (3 * step), ticks: THIRDS.map((third) => third * step) };
}

// Waits run from microseconds to minutes.
function logScale(highest) {
  const top = Math.max(2, Math.ceil(Math.log10(highest)));
  const step = top > 3 ? 2 : 1;
  const bottom = top - 3 * step;
  return {
    place: (value) => Math.max(0, Math.log10(value) - bottom) / (3 * step),
    ticks: THIRDS.map((third) => 10 ** (bottom + third * step)),
  };
}

// The stretches of a series without a gap, as lists of indexes. Nobody looked during a gap.
function stretches(values, timeline) {
  const found = [];
  values.forEach((value, index) => {
    if (value === null) return;
    const follows = found.at(-1)?.at(-1) === index - 1;
    if (follows && timeline.transactions_per_s[index] !== null) found.at(-1).push(index);
    else found.push([index]);
  });
  return found;
}

function paths(series, timeline, span, scale) {
  const x = (index) => Math.round(SIZE * (1 - timeline.age_ms[index] / span));
  const y = (value) => Math.round(SIZE * (1 - scale.place(value)));
  const trace = (indexes, values) => indexes.map((i) => `${x(i)},${y(values[i])}`).join("L");
  const drawn = series.tops ?? series.values;
  const parts = stretches(drawn, timeline);

  if (series.tops) {
    const area = (part) => `M${trace(part, drawn)}L${trace([...part].reverse(), series.bases)}Z`;
    return svg("path", { class: `area ${series.colour}`, d: parts.map(area).join("") });
  }
  // "h0" makes a dot of a lone point.
  const d = parts.map((part) => `M${trace(part, drawn)}h0`).join("");
  return svg("path", { class: `line ${series.colour}`, d });
}

function stack(layers) {
  let bases = layers[0].values.map(() => 0);
  return layers.map((layer) => {
    const tops = layer.values.map((value, index) => bases[index] + value);
    const stacked = { ...layer, bases, tops };
    bases = tops;
    return stacked;
  });
}

function highestOf(allSeries) {
  return Math.max(0, ...allSeries.flatMap((series) => series.tops ?? series.values));
}

function chart({ title, headline, allSeries, format = count, makeScale = linearScale }, timeline) {
  const span = SPANS_MS.find((each) => each >= timeline.age_ms[0]) ?? SPANS_MS.at(-1);
  const scale = makeScale(highestOf(allSeries));
  const grid = THIRDS.map((third) => `M0,${(third * SIZE) / 3}h${SIZE}`).join("");
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": true },
    svg("path", { class: "grid", d: grid }),
    allSeries.map((series) => !series.isHidden && paths(series, timeline, span, scale)),
  );
  const key = ({ label, colour, values }) =>
    html(`li.${colour}`, `${label} `, html("b", format(values.at(-1))));

  return html(
    "figure.card",
    html("figcaption", html("h2", title), html("strong", headline)),
    html(
      "div.plot",
      html("div.y", scale.ticks.map((tick) => html("span", format(tick)))),
      drawing,
      html("div.x", html("span", `${span / 60e3} min ago`), html("span", "now")),
    ),
    html("ul.key", allSeries.map(key)),
  );
}

const series = (label, colour, values) => ({ label, colour, values });

// Drawn only once there has been any, so that a healthy chart has no red in it.
const trouble = (label, colour, values) =>
  ({ label, colour, values, isHidden: !values.some(Boolean) });

function servers({ active, idle_in_transaction: stalled, pinned, idle, pool_size: size }) {
  // The figures are read one after another, so the parts can exceed the whole.
  const rest = active.map((value, index) => Math.max(0, value - stalled[index] - pinned[index]));
  const allSeries = stack([
    series("idle in transaction", "amber", stalled),
    series("pinned", "violet", pinned),
    series("active", "blue", rest),
    series("free", "grey", idle),
  ]);
  // The sizes of many quiet pools would flatten the chart.
  const showsSize = size.at(-1) > 0 && Math.max(...size) <= Math.max(100, 3 * highestOf(allSeries));
  if (showsSize) allSeries.push(series("pool size", "limit", size));
  return {
    title: "Servers in use",
    headline: count(active.at(-1)) + (showsSize ? ` of ${count(size.at(-1))}` : ""),
    allSeries,
  };
}

function queue({ waiting }) {
  return {
    title: "Queue",
    headline: count(waiting.at(-1)),
    allSeries: stack([series("clients waiting", "red", waiting)]),
  };
}

function waits(timeline) {
  // When a pool is stuck no wait ends, and only the oldest one in progress shows it.
  const oldest = timeline.oldest_wait_ms.map((value) => value || null);
  return {
    title: "Wait for a server, p99",
    headline: duration(timeline.wait_p99_ms.at(-1)),
    format: duration,
    makeScale: logScale,
    allSeries: [
      series("p50", "green", timeline.wait_p50_ms),
      series("p95", "violet", timeline.wait_p95_ms),
      series("p99", "blue", timeline.wait_p99_ms),
      series("oldest in queue", "red", oldest),
    ],
  };
}

function throughput(timeline) {
  return {
    title: "Transactions a second",
    headline: count(timeline.transactions_per_s.at(-1)),
    allSeries: [
      series("done", "blue", timeline.transactions_per_s),
      trouble("refused", "amber", timeline.refusals_per_s),
      trouble("timed out", "red", timeline.timeouts_per_s),
    ],
  };
}

export function drawCharts(timeline) {
  return [servers, queue, waits, throughput].map((plan) => chart(plan(timeline), timeline));
}
