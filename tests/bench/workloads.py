"""The workloads, one a row."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from . import scripts
from .loads import Copy, HugeResult, Idle, Load, LoginWaves, ManyPools, Pgbench, Starved, Storm
from .outages import DroppedLink, Failover, Restart
from .scaling import Scaling
from .reports import Reports
from .surges import JobFlood, Surge
from .upgrades import Upgrades

ROUNDS = 3
DIRECT_CLIENTS = 200
SERVER_SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "4GB", "autovacuum": "off",
                   "max_connections": DIRECT_CLIENTS + 50}

# For both poolers, over transaction mode and a pool of 20. Clients are trusted, so that a thousand
# connect quickly; how they logged in makes no difference afterwards.
SETTINGS = {
    "auth_type": "trust",
    "max_client_conn": 2000,
    "listen_backlog": 4096,
    "log_connections": 0,
    "log_disconnections": 0,
    "server_tls_sslmode": "disable",
}
TLS_SETTINGS: dict[str, object] = {"client_tls_sslmode": "require", "server_tls_sslmode": "require"}


@dataclass(frozen=True)
class Workload:
    name: str
    summary: str
    load: Load
    settings: Mapping[str, object] = field(default_factory=dict)  # for both, over SETTINGS
    oldest_pgbouncer: tuple[int, ...] = ()
    tls: bool = False  # required on both hops, with a 2,048-bit RSA certificate
    round_trip_us: int = 0  # added on the way to the server
    rounds: int = ROUNDS  # fewer where setting up takes long; --rounds overrides it
    tenants: int = 0  # more users, of the POOLS roles that the server trusts
    variants: Sequence[Mapping[str, object]] = ({},)  # a pgsluice runs with each of these settings
    tunings: Sequence[Mapping[str, object]] = ()  # and one more PgBouncer with each of these
    workloads: Mapping[str, str] = field(default_factory=dict)  # that section, for pgsluice
    ours_only: bool = False  # no peer has what it measures


LARGE_RESULTS = Pgbench(20, "SELECT repeat('x', 1000) FROM generate_series(1, 100)")
POOLS = 2000

WORKLOADS = [
    Workload("read-1", "pgbench -S, 1 client", Pgbench(1)),
    Workload("read-200", "pgbench -S, 200 clients", Pgbench(200)),
    Workload("read-1000", "pgbench -S, 1,000 clients", Pgbench(1000)),
    Workload("extended", "pgbench -S -M extended, 200 clients", Pgbench(200, protocol="extended")),
    Workload("prepared", "pgbench -S -M prepared, 200 clients", Pgbench(200, protocol="prepared"),
             {"max_prepared_statements": 200}, oldest_pgbouncer=(1, 21)),
    Workload("extended-1000", "extended, 1,000 clients", Pgbench(1000, protocol="extended")),
    Workload("prepared-1000", "prepared, 1,000 clients",
             Pgbench(1000, scripts.READ_WITH_FIRST_PAUSE, "prepared", warm_up_runs=5),
             {"max_prepared_statements": 200}, oldest_pgbouncer=(1, 21)),
    Workload("statements", "1,000 distinct prepared reads, of which a server keeps 200; 30 clients",
             Pgbench(30, scripts.distinct_reads(1000), "prepared", warm_up_runs=1100),
             {"max_prepared_statements": 200}, oldest_pgbouncer=(1, 21), rounds=2),
    Workload("distant", "read-200 with the server 1 ms away and a pool of 10", Pgbench(200),
             {"default_pool_size": 10}, round_trip_us=1000),
    Workload("unsaturated", "pgbench -S, 10 clients for the 20 servers", Pgbench(10)),
    Workload("read-in-txn", "BEGIN, one read, COMMIT; 200 clients",
             Pgbench(200, scripts.READ_IN_TRANSACTION)),
    Workload("orm", "an ORM's mix of 85% reads and 15% writes, extended protocol, 200 clients",
             Pgbench(200, scripts.ORM_MIX, "extended", writes=True)),
    Workload("write", "BEGIN, one UPDATE, COMMIT; 200 clients",
             Pgbench(200, scripts.SHORT_WRITE, writes=True)),
    Workload("tenant-local", "BEGIN, a local set_config, one read, COMMIT; 200 clients",
             Pgbench(200, scripts.LOCAL_TENANT)),
    Workload("tenant-session", "a session's set_config, which only pgsluice keeps with the client, "
             "then one read; 200 clients", Pgbench(200, scripts.SESSION_TENANT)),
    Workload("asyncpg-reset", "one read, then the reset query of asyncpg's pool; 200 clients",
             Pgbench(200, scripts.READ_THEN_RESET)),
    Workload("starved", "read-200 beside two busy loops for each core", Starved(Pgbench(200)),
             variants=({}, {"read_batching": "off"})),
    Workload("workers", "read-200 with two workers, and with one", Pgbench(200),
             variants=({"workers": 2}, {"workers": 1})),
    Workload("pools", "read-200 beside 2,000 pools that each have an idle client",
             ManyPools(Pgbench(200), POOLS),
             {"max_client_conn": POOLS + 300, "max_db_connections": 40}, tenants=POOLS, rounds=1),
    Workload("reports", "the slowest query during each SHOW or scrape; 10,000 clients, 2,000 pools",
             Reports(10_000, POOLS), {"max_client_conn": 10_100, "max_user_connections": 40},
             tenants=1, rounds=1),
    Workload("overload", "6 s at three times capacity; callers with a 1 s deadline try 3 times",
             Surge(servers=10, clients=5000),
             {"default_pool_size": 10, "query_wait_timeout": 1, "max_client_conn": 5000,
              "log_pooler_errors": 0},
             rounds=1, tunings=[{"query_wait_timeout": limit} for limit in (0.05, 0.2, 0.5, 0.7)]),
    Workload("job-flood", "web requests of 10 ms, alone and then beside a flood of 2 s jobs",
             JobFlood(clients=1000), {"query_wait_timeout": 1, "log_pooler_errors": 0}, rounds=1,
             workloads={"jobs": "application_name=jobs max_servers=10 priority=low"}),
    Workload("restart", "a fast shutdown and a start, under a checked load of 200 clients",
             Restart(200, signal.SIGINT), rounds=3, ours_only=True),
    Workload("crash", "the same with an immediate shutdown",
             Restart(200, signal.SIGQUIT), rounds=3, ours_only=True),
    Workload("failover", "the primary is killed and its standby promoted, under that load",
             Failover(200), rounds=3, ours_only=True),
    Workload("dropped-link", "the primary's link is dropped, with server_silence_timeout = 3",
             DroppedLink(200, timeout=3), rounds=1, ours_only=True),
    Workload("instances", "from 1 to 6 instances and back, with one killed, under a checked load",
             Scaling(most=6, clients=20), rounds=1, ours_only=True),
    Workload("upgrades", "ten live upgrades with 1,000 clients, half of them on TLS, checked",
             Upgrades(count=10, clients=1000, rate=2000),
             {"client_tls_sslmode": "allow", "server_tls_sslmode": "disable"},
             tls=True, rounds=1, ours_only=True),
    Workload("upgrades-tls", "upgrades, with TLS to the server too",
             Upgrades(count=10, clients=1000, rate=2000), {"client_tls_sslmode": "allow"},
             tls=True, rounds=1, ours_only=True),
    Workload("tpcb", "pgbench's TPC-B, 100 clients", Pgbench(100, "@tpcb-like", writes=True)),
    Workload("large", "100 KB results (100 rows of 1,000 bytes), 20 clients", LARGE_RESULTS),
    Workload("parameter-1mb", "a parameter of 1 MB, 4 clients",
             Pgbench(4, scripts.LARGE_PARAMETER, "extended")),
    Workload("result-1gb", "one result of 1 GB, in rows of 1,000 bytes", HugeResult(1_000_000)),
    # pgbench logs in synchronously, so more clients would only queue inside it.
    Workload("login", "a SCRAM login for each read (pgbench -S -C), 2 clients",
             Pgbench(2, reconnect=True), {"auth_type": "scram-sha-256"}),
    Workload("storm", "pgbench -S, 20 clients, alone and then beside 500 SCRAM logins a second",
             LoginWaves(Pgbench(20), size=50, per_second=10), {"auth_type": "scram-sha-256"}),
    Workload("copy-in", "COPY FROM STDIN, rows of 100 bytes", Copy(inwards=True)),
    Workload("copy-out", "COPY TO STDOUT, rows of 100 bytes", Copy(inwards=False)),
    Workload("idle", "10,000 idle clients", Idle(10_000), {"max_client_conn": 10_100}),
    Workload("tls-read", "read-200 over TLS on both hops", Pgbench(200), tls=True),
    Workload("tls-large", "large over TLS", LARGE_RESULTS, tls=True),
    Workload("tls-login", "login over TLS", Pgbench(2, reconnect=True),
             {"auth_type": "scram-sha-256"}, tls=True),
    Workload("tls-storm", "pgbench -S, 4 clients, while 16 others log in over TLS without a rest",
             Storm(Pgbench(4), 16), tls=True),
    Workload("tls-idle", "1,000 idle TLS clients", Idle(1000), tls=True),
]
