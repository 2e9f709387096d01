"""The monitor connection: its login, its life, and what it reads."""

import pytest

from support.process import wait_until

WATCHER = "watcher"


@pytest.fixture(scope="module")
def watcher(cluster):
    cluster.sql(f"CREATE ROLE {WATCHER} LOGIN PASSWORD 'watcher-secret' IN ROLE pg_monitor")
    yield
    cluster.sql(f"DROP ROLE {WATCHER}")


@pytest.fixture
def start_monitored(start_pooler, watcher):
    def start(databases=None, password="watcher-secret", **settings):
        passwords = {"app": "app-secret", "other": "other-secret", WATCHER: password}
        settings = {"monitor_user": WATCHER, "monitor_interval": "50ms"} | settings
        return start_pooler(databases, passwords, **settings)

    return start


def wait_for_monitor(pooler, **expected):
    """The first row of SHOW MONITOR that has these values."""
    return wait_until(
        lambda: next((row for row in pooler.console("SHOW MONITOR")
                      if expected.items() <= row.items()), None),
        f"SHOW MONITOR to give {expected}")


def test_a_server_gets_one_connection_however_it_is_named(start_monitored, postgres, backends):
    pooler = start_monitored({
        name: f"host={host} port={postgres.port} dbname=app"
        for name, host in {"app": "localhost", "v6": "::1", "local": postgres.directory}.items()})
    wait_until(lambda: all(row["role"] == "primary" for row in pooler.console("SHOW MONITOR")),
               "every address to be known")
    row = wait_for_monitor(pooler, state="connected", lag_ms="0", instances="1")
    backends.wait_for(1, f"usename = '{WATCHER}'")
    assert backends.count(f"application_name = '{row['application_name']}'") == 1
    assert "WARNING" not in pooler.log.replace("WARNING running as root", "")
