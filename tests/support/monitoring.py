"""What tests and benchmarks of the monitor and of several instances share."""

from collections.abc import Mapping

from .pooler import Pooler
from .postgres import Postgres
from .process import wait_until

WATCHER = "watcher"
WATCHER_PASSWORD = "watcher-secret"
Row = Mapping[str, str | None]


def add_watcher(postgres: Postgres) -> None:
    if not postgres.sql(f"SELECT 1 FROM pg_roles WHERE rolname = '{WATCHER}'"):
        postgres.sql(
            f"CREATE ROLE {WATCHER} LOGIN PASSWORD '{WATCHER_PASSWORD}' IN ROLE pg_monitor")


def wait_for_monitor(pooler: Pooler, **expected: str | None) -> Row:
    """The first row of SHOW MONITOR to have these values."""
    return wait_until(
        lambda: [row for row in pooler.console("SHOW MONITOR") if expected.items() <= row.items()],
        f"SHOW MONITOR to give {expected}")[0]


def share(pooler: Pooler) -> tuple[int, int]:
    """The limit of its only host, and how much of that it uses."""
    hosts = [row for row in pooler.console("SHOW BUDGETS") if row["level"] == "host"]
    return (int(hosts[0]["limit"] or 0), int(hosts[0]["used"] or 0)) if hosts else (0, 0)


def wait_for_shares(poolers: list[Pooler], limit: int) -> None:
    """Until each has that limit, and is within it."""
    wait_until(lambda: all(used <= own == limit for own, used in map(share, poolers)),
               f"{len(poolers)} instances to have a share of {limit}")
