"""`make demo`: 1,000 clients over 20 servers, on a throwaway PostgreSQL."""

import contextlib
import os
import signal
import sys

from . import sample
from .pooler import ADMIN, ADMIN_PASSWORD, Pooler, Table
from .postgres import Postgres
from .process import reserved_port, wait_until

CLIENTS = 1000
QUERIES_EACH = 100
POOL_COLUMNS = ("database", "user", "cl_active", "cl_waiting", "sv_active", "sv_idle", "pool_mode")


def say(text: str) -> None:
    print(text, flush=True)


def show_pools(pools: Table) -> None:
    rows = [POOL_COLUMNS, *([str(pool[column]) for column in POOL_COLUMNS] for pool in pools)]
    say("\nSHOW POOLS, under load (some of its columns):\n")
    for row in rows:
        say("  " + "".join(f"{cell:12}" for cell in row).rstrip())


def pools_at_work(pooler: Pooler) -> Table:
    """SHOW POOLS once every client is connected and every server is open; empty until then."""
    pools = pooler.console("SHOW POOLS")
    for pool in pools:
        clients = int(pool["cl_active"] or 0) + int(pool["cl_waiting"] or 0)
        servers = int(pool["sv_active"] or 0) + int(pool["sv_idle"] or 0)
        if clients == CLIENTS and servers == sample.POOL_SIZE:
            return pools
    return []


def run_clients(postgres: Postgres, pooler: Pooler) -> None:
    say(f"Logging in {CLIENTS:,} pgbench clients by SCRAM, for {QUERIES_EACH} queries each")
    with sample.running(
        sample.endpoint(pooler), "pgbench", "--select-only", "--no-vacuum", f"--client={CLIENTS}",
        f"--jobs={sample.client_threads(CLIENTS)}", f"--transactions={QUERIES_EACH}",
    ) as pgbench:
        pools = wait_until(lambda: pools_at_work(pooler) or pgbench.poll() is not None,
                           "the clients to log in", timeout=120)
        if isinstance(pools, list):
            show_pools(pools)
        assert pgbench.stdout
        say("")
        for line in pgbench.stdout:
            if line.startswith(("number of", "latency", "tps", "pgbench: error")):
                say("  " + line.rstrip())
    ((backends,),) = postgres.sql(
        f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{sample.USER}'")
    say(f"\nPostgreSQL served those {CLIENTS:,} clients with {backends} connections.")


def trickle_until_interrupted(pooler: Pooler) -> None:
    """Gives the status page something to draw."""
    with contextlib.suppress(KeyboardInterrupt), sample.running(
        sample.endpoint(pooler), "pgbench", "--select-only", "--no-vacuum", "--client=50",
        "--rate=200", "--time=86400",
    ):
        while True:
            signal.pause()


def main() -> None:
    sample.prepare_process()
    say("Starting a throwaway PostgreSQL, and pgsluice in front of it")
    with (
        sample.database(scale=1) as postgres,
        reserved_port() as http_port,
        sample.pooler(os.environ["PGSLUICE"], postgres,
                      {"max_client_conn": 2 * CLIENTS, "http_port": http_port}) as pooler,
    ):
        run_clients(postgres, pooler)
        say(f"""
The status page is http://127.0.0.1:{http_port}/ (user {ADMIN}, password {ADMIN_PASSWORD}).

Try, in another terminal:

  psql {sample.endpoint(pooler).uri}
  psql {pooler.endpoint(ADMIN).uri} -c 'SHOW HELP'

The configuration is {pooler.ini}, and the log is beside it.
""")
        if os.isatty(0):
            say("A light load goes on. Press Ctrl-C to stop and clean up.")
            trickle_until_interrupted(pooler)
        else:
            say("There is no terminal, so the demo ends here.")
    say("\nStopped both, and removed their files.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("\nInterrupted; nothing is left running.")
