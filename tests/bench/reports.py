"""How long a query can be held up while the pooler reports on very many clients and pools."""

import contextlib
import functools
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from support import sample, wire
from support.client import Client
from support.pooler import ADMIN, ADMIN_PASSWORD, Pooler
from support.process import reserved_port, wait_until
from support.web import Web

from .loads import Pgbench, Round, conninfo, tenant_names
from .metrics import Figures

SHARED_TABLES = "CLIENTS SOCKETS FDS SERVERS LISTS MEM POOLS DATABASES STATS USERS".split()
OWN_TABLES = "BUDGETS WORKLOADS BATCHING HAZARDS PINS HOLDERS TOP INCIDENTS ADVICE".split()
REPEATS = 7
REST = 0.02
STATUS_IS_KEPT = 1.0  # asked any sooner, /api/status repeats its last reply
READY = wire.message("Z", b"I")

Interval = tuple[float, float]


def show(console: Client, table: str) -> None:
    """Parsing the rows would take a core from those who are measured."""
    console.send(wire.query(f"SHOW {table}"))
    tail = b""
    while not tail.endswith(READY):
        if not (received := console.socket.recv(1 << 20)):
            sys.exit(f"the console closed during SHOW {table}")
        tail = tail[-len(READY):] + received[-len(READY):]


def timed(action: Callable[[], object]) -> Interval:
    time.sleep(REST)
    start = time.time()
    action()
    return start, time.time()


def timed_turn(reports: dict[str, Callable[[], object]]) -> dict[str, Interval]:
    time.sleep(STATUS_IS_KEPT)
    return {name: timed(report) for name, report in reports.items()}


@dataclass(frozen=True)
class Reports:
    """One client queries without a rest and another logs in again and again, as a login that
    waits for a lock holds up its worker. A figure is the slowest query that overlapped a report,
    as the median of several reports. Each pool is a database of its own."""

    clients: int
    pools: int

    def measure(self, this: Round) -> Figures:
        pooler = this.target.pooler
        assert pooler
        with contextlib.ExitStack() as stack:
            web = Web(stack.enter_context(reserved_port()))
            self._fill(this, pooler, web, stack)
            console = stack.enter_context(pooler.endpoint(ADMIN).connect())
            reports: dict[str, Callable[[], object]] = {"no report": lambda: time.sleep(REST)}
            for table in SHARED_TABLES + ([] if pooler.is_pgbouncer else OWN_TABLES):
                reports[table] = functools.partial(show, console, table)
            if not pooler.is_pgbouncer:
                reports["/metrics"] = web.metrics_text
                reports["/api/status"] = lambda: web.table("status", ADMIN, ADMIN_PASSWORD)
            with self._probes(this):
                turns = [timed_turn(reports) for _ in range(REPEATS)]
        queries = list(Pgbench(1).transactions(this.directory))

        def slowest(start: float, stop: float) -> float:
            return max((ms for end, ms in queries if start <= end <= stop + ms / 1e3), default=0)

        return {f"max ms, {name}": statistics.median(slowest(*turn[name]) for turn in turns)
                for name in reports}

    def _fill(self, this: Round, pooler: Pooler, web: Web, stack: contextlib.ExitStack) -> None:
        names = tenant_names(self.pools)
        pooler.stop()
        entry = f"{pooler.databases[sample.DATABASE]} dbname={sample.DATABASE}"
        pooler.databases |= dict.fromkeys(names, entry)
        pooler.settings["http_port"] = None if pooler.is_pgbouncer else web.port
        pooler.write_config()
        pooler.start()
        for number in range(self.clients):
            endpoint = replace(this.endpoint, user=names[0], database=names[number % self.pools])
            stack.callback(endpoint.connect().reset)

    @contextlib.contextmanager
    def _probes(self, this: Round) -> Iterator[None]:
        common = ["--select-only", "--no-vacuum", "--time=120", conninfo(this)]
        with (
            sample.running(this.endpoint, "pgbench", "--connect", "--rate=500", *common) as logins,
            sample.running(this.endpoint, "pgbench", "--log",
                           f"--log-prefix={this.directory}/log", *common) as queries,
        ):
            wait_until(lambda: any(log.stat().st_size for log in this.directory.glob("log.*")),
                       "pgbench to begin")
            yield
            for probe in (queries, logins):
                probe.send_signal(signal.SIGALRM)  # how pgbench learns that time is up
