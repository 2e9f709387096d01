"""A streaming standby of a throwaway cluster."""

import contextlib
import signal
from collections.abc import Iterator, Mapping
from typing import Self

from .postgres import SUPERUSER, Postgres
from .process import reserved_port, scratch_directory, wait_until

# For a primary whose acknowledged commits must outlive its crash.
DURABLE: dict[str, object] = {"synchronous_commit": "on"}

REPLICATION_RULE = f"local replication {SUPERUSER} trust"


class Standby(Postgres):
    """Runs inside a `with` block. The primary needs REPLICATION_RULE among its `hba` lines."""

    def __init__(self, primary: Postgres, settings: Mapping[str, object] | None = None) -> None:
        eager = {"wal_retrieve_retry_interval": "50ms"}
        super().__init__({**primary.settings, **eager, **(settings or {})})
        self.primary = primary
        self.password = primary.password

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.port = stack.enter_context(reserved_port())
            self.directory = stack.enter_context(scratch_directory("standby-", unprivileged=True))
            self._copy()
            stack.callback(self.stop, signal.SIGQUIT)
            self.start()
            wait_until(self.is_streaming, "the standby to stream")
            self._cleanup = stack.pop_all()
        return self

    def _copy(self) -> None:
        source = ["-h", str(self.primary.directory), "-p", str(self.primary.port), "-U", SUPERUSER]
        options = ["--no-sync", "--no-manifest", "--checkpoint=fast", "--write-recovery-conf"]
        with self._spawn("pg_basebackup", *source, *options) as copying:
            if copying.wait() != 0:
                raise RuntimeError(f"pg_basebackup failed:\n{self.log}")

    def is_streaming(self) -> bool:
        return self.sql("SELECT status FROM pg_stat_wal_receiver") == [("streaming",)]

    def make_synchronous(self) -> None:
        """Then a DURABLE primary acknowledges no commit that a promotion would lose."""
        self.primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.primary.sql("SELECT pg_reload_conf()")
        wait_until(
            lambda: ("sync",) in self.primary.sql("SELECT sync_state FROM pg_stat_replication"),
            "the standby to be synchronous")

    def promote(self) -> None:
        """Returns as soon as it takes writes."""
        with self.endpoint(host=str(self.directory)).connect() as superuser:
            superuser.query("SELECT pg_promote(false)")
            wait_until(lambda: superuser.value("SELECT pg_is_in_recovery()") == "f", "promotion")


@contextlib.contextmanager
def new_primary(role: str, password: str, database: str) -> Iterator[Postgres]:
    """A DURABLE server that can have standbys, with a role that owns a database."""
    settings = DURABLE | {"autovacuum": "off", "jit": "off", "shared_buffers": "16MB"}
    with Postgres(settings, [REPLICATION_RULE]) as primary:
        primary.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
        primary.sql(f"CREATE DATABASE {database} OWNER {role}")
        yield primary


def entry_for(*servers: Postgres, **keys: object) -> str:
    """A line of [databases] that lists them."""
    hosts = ",".join("127.0.0.1" for _ in servers)
    ports = ",".join(str(server.port) for server in servers)
    return " ".join([f"host={hosts} port={ports}", *(f"{k}={v}" for k, v in keys.items())])
