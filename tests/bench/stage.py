"""What every round shares: one PostgreSQL, near or far, and certificates."""

import contextlib
import signal
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from support import sample
from support.certificates import LOOPBACK_NAMES, RSA_KEY, Authority, Identity
from support.postgres import Postgres
from support.process import end, reserved_port, scratch_directory, spawn, wait_until

from .loads import tenant_names
from .scripts import SCALE
from .workloads import POOLS, SERVER_SETTINGS


@dataclass(frozen=True)
class Stage:
    postgres: Postgres
    authority: Authority
    identity: Identity  # the server's, and each pooler's
    relay: str  # the program built from delay.c
    callers: str  # and from callers.c
    directory: Path

    @contextlib.contextmanager
    def server_port(self, round_trip_us: int) -> Iterator[int]:
        """Where the server answers after that much more time."""
        if not round_trip_us:
            yield self.postgres.port
            return
        with reserved_port() as port:
            arguments = map(str, (port, self.postgres.port, round_trip_us // 2))
            relay = spawn([self.relay, *arguments], self.directory / "relay.log", False)
            try:
                wait_until(replace(sample.endpoint(self.postgres), port=port).accepts, "the relay")
                yield port
            finally:
                end(relay, signal.SIGKILL)


def add_tenants(postgres: Postgres) -> None:
    """They are trusted, or opening their pools would measure little but PBKDF2."""
    postgres.sql("CREATE ROLE tenants;" + "".join(
        f"CREATE ROLE {name} LOGIN IN ROLE tenants;" for name in tenant_names(POOLS)))
    rules = postgres.directory / "data/pg_hba.conf"
    rules.write_text("host all +tenants 127.0.0.1/32 trust\n" + rules.read_text())
    postgres.sql("SELECT pg_reload_conf()")


@contextlib.contextmanager
def set_stage(relay: str, callers: str) -> Iterator[Stage]:
    with scratch_directory("bench-", unprivileged=True) as directory:
        authority = Authority(directory, "bench", RSA_KEY)
        identity = authority.issue("host", LOOPBACK_NAMES, RSA_KEY)
        with sample.database(SCALE, SERVER_SETTINGS | identity.postgres_settings()) as postgres:
            add_tenants(postgres)
            # Writes out the new tables and sets their hint bits now, not in the first round.
            for command in ("VACUUM FREEZE", "CHECKPOINT"):
                postgres.sql(command, sample.DATABASE)
            yield Stage(postgres, authority, identity, relay, callers, directory)
