// The top of the page: whether all is well, and if not, the cause and the culprit.
//
// A concern has a severity, a title and a summary, and may have a culprit, evidence and a cure.

import { html } from "./dom.js";
import { count, duration, plural, poolName, sentence, timeOfDay } from "./format.js";

const SEVERITIES = ["critical", "warning", "ok"];
const WELL = "All is well";

const PROCESS_STATES = {
  leaving: {
    title: "Shutting down",
    summary: "The pooler takes no new clients, and exits when its work is done.",
  },
  suspended: {
    title: "Suspended",
    summary: "The pooler does not read its clients' requests.",
    cure: "Run RESUME on the console.",
  },
  paused: {
    title: "Paused",
    summary: "No server is lent, so every query waits.",
    cure: "Run RESUME on the console.",
  },
  "partly paused": {
    title: "A database is paused",
    summary: "No server is lent there, so its queries wait.",
    cure: "SHOW DATABASES says which. Run RESUME with its name on the console.",
  },
};

function ofProcess({ state, timeline }) {
  const severity = timeline.waiting.at(-1) > 0 ? "critical" : "warning";
  return state === "active" ? [] : [{ severity, ...PROCESS_STATES[state] }];
}

function ofHosts({ hosts }) {
  const failing = hosts.rows.filter(({ state }) => state !== "up" && state !== "untried");
  if (failing.length === 0) return [];

  const name = (host) => host.address ?? host.host;
  const since = (host) => (host.since ? ` since ${host.since}` : "");
  return [{
    severity: hosts.rows.some(({ state }) => state === "up") ? "warning" : "critical",
    title: failing.length > 1 ? "PostgreSQL hosts are failing" : "A PostgreSQL host is failing",
    summary: failing.map((host) => `${name(host)} is ${host.state}${since(host)}.`).join(" "),
    evidence: failing[0].last_error,
  }];
}

function ofClients({ clients, max_clients: most }) {
  if (clients < most) return [];
  return [{
    severity: "critical",
    title: "New clients are refused",
    summary: `All ${count(most)} places of max_client_conn are taken.`,
    cure: "Raise max_client_conn, or make the applications' own pools smaller.",
  }];
}

function ofFinding(row) {
  if (row.finding === "healthy") {
    return { ...row, title: WELL, summary: row.summary.replace(`${WELL}.`, "").trim() };
  }
  return { ...row, title: sentence(row.finding), culprit: row.application, pool: poolName(row) };
}

function ofAdvice({ advice, state }) {
  // ofProcess() tells of a pause once, and not for each pool.
  const isNews = ({ finding }) => finding !== "paused" || !state.endsWith("paused");
  const concerns = advice.rows.filter(isNews).map(ofFinding);
  if (advice.count > advice.rows.length) {
    const title = plural(advice.count - advice.rows.length, "more finding");
    concerns.push({ severity: "warning", title, summary: "SHOW ADVICE lists them." });
  }
  return concerns;
}

function ofIncident(row) {
  const isExhaustion = row.kind === "exhaustion";
  const time = duration(row.duration_ms);
  return {
    severity: isExhaustion ? "critical" : "warning",
    title: isExhaustion ? "A pool is exhausted" : "A server is held for long",
    summary: isExhaustion
      ? `It has lasted ${time}, with up to ${plural(row.most_waiting, "client")} waiting.`
      : `One client has had it for ${time}.`,
    culprit: row.application_name,
    pool: poolName(row),
    evidence: row.holders,
  };
}

// Worst first. The advice needs a while to be sure of a cause. Until it is, an incident is shown
// as it stands, so that "All is well" never heads a pool that is exhausted.
export function concernsOf(status) {
  const advice = ofAdvice(status);
  const isExplained = ({ pool, severity }) =>
    advice.some((each) => each.pool === pool && [severity, "critical"].includes(each.severity));
  const incidents = status.incidents.rows.filter((row) => !row.ended).map(ofIncident);
  const all = [
    ...ofProcess(status),
    ...advice,
    ...ofHosts(status),
    ...incidents.filter((incident) => !isExplained(incident)).slice(0, 1),
    ...ofClients(status),
  ];
  return all
    .filter(({ severity }) => severity !== "ok" || all.length === 1)
    .sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
}

export function outage(cause, isLockedOut, heardAt) {
  const age = heardAt ? ` The figures below are from ${timeOfDay(heardAt)}.` : "";
  return isLockedOut
    ? { severity: "warning", title: "The password is refused", summary: `Reload to log in.${age}` }
    : {
        severity: "critical",
        title: "The pooler is unreachable",
        summary: `${cause}${age}`,
        cure: "Check that pgsluice runs, and read its log. This page keeps trying.",
      };
}

function details({ evidence, cure }) {
  const entries = Object.entries({ Evidence: evidence, Cure: cure })
    .filter(([, text]) => text)
    .flatMap(([term, text]) => [html("dt", term), html("dd", text)]);
  return entries.length > 0 && html("dl", entries);
}

function blame({ culprit, pool }) {
  return [
    culprit && html("span", "application ", html("b.culprit", culprit)),
    pool && html("span", "pool ", html("b", pool)),
  ];
}

// The first in full; the others open on a click.
export function drawVerdict([first, ...others]) {
  const brief = (each) =>
    html("summary", html("h2", each.title), blame(each), html("p", each.summary));
  return [
    html(
      `article.${first.severity}`,
      html("div.heading", html("h1", first.title), blame(first)),
      html("p", first.summary),
      details(first),
    ),
    ...others.map((each) =>
      html(`article.${each.severity}`, html("details", brief(each), details(each))),
    ),
  ];
}
