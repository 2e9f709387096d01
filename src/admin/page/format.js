// Numbers and names as people read them. What is unknown is a dash.

const UNKNOWN = "–";
const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

export function count(value) {
  if (value === null) return UNKNOWN;
  return (value < 10 ? brief : plain).format(value);
}

export function duration(ms) {
  if (ms === null) return UNKNOWN;
  if (ms < 0.05) return "0 ms";
  if (ms < 999.5) return `${count(ms)} ms`;
  if (ms < 120e3) return `${count(ms / 1e3)} s`;
  if (ms < 7200e3) return `${count(ms / 60e3)} min`;
  return `${count(ms / 3600e3)} h`;
}

export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function poolName(row) {
  return [row.database, row.user].filter(Boolean).join("/");
}

export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function timeOfDay(date) {
  return date.toLocaleTimeString("en-GB");
}
