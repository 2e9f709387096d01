// Polls the pooler while somebody is looking, and draws what it says.

import { drawCharts } from "./charts.js";
import { update } from "./dom.js";
import { count, plural, timeOfDay } from "./format.js";
import { drawTables } from "./tables.js";
import { concernsOf, drawVerdict, outage } from "./verdict.js";

const INTERVAL_MS = 2000;
const PATIENCE_MS = 5000;

const byId = (id) => document.getElementById(id);

let timer = null;
let isAsking = false;
let isFrozen = false;
let isLockedOut = false;
let heardAt = null;

async function ask() {
  // fetch() refuses an address with a password in it; the browser sends the one it remembers.
  const address = new URL("api/status", location.href);
  address.username = address.password = "";

  const reply = await fetch(address, {
    headers: { "X-Requested-With": "fetch" }, // so that a refusal comes here, not to a prompt
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  // Asking again would only fill the log with failed logins.
  isLockedOut = reply.status === 401;
  if (!reply.ok) throw new Error(`The reply was ${reply.status} ${reply.statusText}.`);
  return reply.json();
}

function announce(concerns) {
  update(byId("verdict"), drawVerdict(concerns));
  document.title = `${concerns[0].title} · pgsluice`;
}

// Holders come and go with every poll, and would shake all that is below them.
function keepRoomForHolders(height) {
  byId("tables").style.setProperty("--holders-height", height);
}

function show(status) {
  document.body.classList.add("stale"); // until all is drawn
  announce(concernsOf(status));
  update(byId("charts"), drawCharts(status.timeline));
  update(byId("tables"), drawTables(status));
  byId("about").textContent = [
    status.version,
    location.host,
    `${count(status.clients)} of ${count(status.max_clients)} clients`,
    plural(status.pools.count, "pool"),
  ].join(" · ");
  document.body.classList.remove("stale");
  heardAt = new Date();
  keepRoomForHolders(`${byId("holders").offsetHeight}px`);
}

function showFailure(error) {
  const causes = {
    TimeoutError: `It has sent nothing for ${PATIENCE_MS / 1000} s.`,
    TypeError: "The connection failed.",
  };
  announce([outage(causes[error.name] ?? error.message, isLockedOut, heardAt)]);
  document.body.classList.add("stale");
}

function showClock() {
  const label = isFrozen ? "Frozen at" : "Updated";
  byId("clock").textContent = heardAt ? `${label} ${timeOfDay(heardAt)}` : "";
  byId("freeze").textContent = isFrozen ? "Resume" : "Freeze";
}

const isWatched = () => !document.hidden && !isFrozen;

async function poll() {
  clearTimeout(timer);
  if (isAsking || isLockedOut || !isWatched()) return;
  isAsking = true;
  try {
    await ask().then(
      (status) => isWatched() && show(status),
      (error) => isWatched() && showFailure(error),
    );
  } finally {
    isAsking = false;
    timer = setTimeout(poll, INTERVAL_MS);
    showClock();
  }
}

byId("freeze").addEventListener("click", () => {
  isFrozen = !isFrozen;
  document.body.classList.toggle("frozen", isFrozen);
  showClock();
  poll();
});

document.addEventListener("visibilitychange", () => {
  // What nobody keeps up to date must not go on saying that all is well.
  if (document.hidden) {
    document.title = "pgsluice";
    if (!isFrozen) document.body.classList.add("stale");
  }
  poll();
});

addEventListener("resize", () => keepRoomForHolders("0px"));

poll();
