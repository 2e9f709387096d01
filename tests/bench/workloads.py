"""The workloads, one a row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .loads import Copy, Idle, Load, Pgbench, Storm

SCALE = 10
SERVER_SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "4GB", "autovacuum": "off"}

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


LARGE_RESULTS = Pgbench(20, "SELECT repeat('x', 1000) FROM generate_series(1, 100)")

WORKLOADS = [
    Workload("read-1", "pgbench -S, 1 client", Pgbench(1)),
    Workload("read-200", "pgbench -S, 200 clients", Pgbench(200)),
    Workload("read-1000", "pgbench -S, 1,000 clients", Pgbench(1000)),
    Workload("extended", "pgbench -S -M extended, 200 clients", Pgbench(200, protocol="extended")),
    Workload("prepared", "pgbench -S -M prepared, 200 clients", Pgbench(200, protocol="prepared"),
             {"max_prepared_statements": 200}, oldest_pgbouncer=(1, 21)),
    Workload("tpcb", "pgbench's TPC-B, 100 clients", Pgbench(100, "@tpcb-like", writes=True)),
    Workload("large", "100 KB results (100 rows of 1,000 bytes), 20 clients", LARGE_RESULTS),
    # pgbench logs in synchronously, so more clients would only queue inside it.
    Workload("login", "a SCRAM login for each read (pgbench -S -C), 2 clients",
             Pgbench(2, reconnect=True), {"auth_type": "scram-sha-256"}),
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
