"""The monitor connection: its login, its life, and what it reads."""

import os
import signal

import pytest

from support.certificates import LOOPBACK_NAMES, Authority
from support.monitoring import WATCHER, WATCHER_PASSWORD, add_watcher, share, wait_for_monitor
from support.postgres import Postgres
from support.process import scratch_directory, wait_until
from support.relay import MockServer
from support.standby import DURABLE, REPLICATION_RULE, Standby

MONITORS = f"usename = '{WATCHER}'"


@pytest.fixture
def start_monitored(start_pooler, postgres):
    add_watcher(postgres)

    def start(databases=None, password=WATCHER_PASSWORD, **settings):
        passwords = {"app": "app-secret", "other": "other-secret", WATCHER: password}
        settings = {"monitor_user": WATCHER, "monitor_interval": "50ms"} | settings
        return start_pooler(databases, passwords, **settings)

    return start


def test_a_server_gets_one_connection_however_it_is_named(start_monitored, postgres, backends):
    pooler = start_monitored({
        name: f"host={host} port={postgres.port} dbname=app"
        for name, host in {"app": "localhost", "v6": "::1", "local": postgres.directory}.items()})
    wait_until(lambda: [row["role"] for row in pooler.console("SHOW MONITOR")] == ["primary"] * 3,
               "every address to be known")
    row = wait_for_monitor(pooler, state="connected", lag_ms="0", instances="1")
    backends.wait_for(1, MONITORS)
    assert backends.count(f"application_name = '{row['application_name']}'") == 1
    assert "WARNING monitor" not in pooler.log


def test_it_counts_in_the_budget_and_comes_back(start_monitored, backends):
    pooler = start_monitored(max_host_connections=3, query_wait_timeout=0)
    for _ in range(2):
        wait_for_monitor(pooler, state="connected", error=None)
        holders = [pooler.hold_server(), pooler.hold_server()]
        pooler.connect().send(b"Q\0\0\0\x0dSELECT 1\0")
        pooler.wait_for_pools(cl_waiting=1)
        assert (backends.count(), share(pooler)) == (3, (3, 3))
        pooler.wait_until_dropped(backends.terminate())
        assert all(holder.until_closed() for holder in holders)
        pooler.wait_for_log("monitor: lost its connection")
        pooler.wait_for_pools(cl_waiting=0)


def test_it_follows_reloads(start_monitored, backends):
    pooler = start_monitored(password="wrong")
    pooler.wait_for_log(f'password authentication failed for user "{WATCHER}"')
    assert pooler.connect().value("SELECT 1") == "1"
    pooler.passwords[WATCHER] = WATCHER_PASSWORD
    pooler.reload()
    wait_for_monitor(pooler, role="primary")
    first = backends.pids(MONITORS)

    pooler.console("SET default_pool_size = 7")
    wait_for_monitor(pooler, role="primary")
    assert backends.pids(MONITORS) == first
    pooler.console("SET monitor_dbname = 'second'")
    backends.wait_for(1, f"{MONITORS} AND datname = 'second'")
    pooler.console("SET monitor_user = ''")
    backends.wait_for(0, MONITORS)
    assert not pooler.console("SHOW MONITOR")
    assert pooler.log.count("could not log in") == 1 and WATCHER_PASSWORD not in pooler.log


def test_a_pause_lets_go_of_the_server(start_monitored, backends):
    pooler = start_monitored()
    backends.wait_for(1, MONITORS)
    pooler.console("PAUSE")
    backends.wait_for(0)
    pooler.console("RESUME")
    backends.wait_for(1, MONITORS)


def test_the_log_says_what_the_role_lacks(start_monitored, postgres):
    start_monitored(monitor_user="other").wait_for_log('role "other" lacks pg_monitor')
    ((secret,),) = postgres.sql(f"SELECT rolpassword FROM pg_authid WHERE rolname = '{WATCHER}'")
    start_monitored(password=secret).wait_for_log("the configuration has no plain one")
    start_monitored(monitor_dbname="absent").wait_for_log('database "absent" does not exist')


def test_a_host_that_hangs_holds_nothing_up(start_monitored, postgres, backends):
    with MockServer(b"") as mute:
        pooler = start_monitored(
            {"app": f"host=127.0.0.1 port={postgres.port}",
             "mute": f"host=127.0.0.1 port={mute.port}"}, server_connect_timeout=0.5)
        wait_for_monitor(pooler, role="primary")
        assert wait_until(lambda: [row for row in pooler.console("SHOW MONITOR")
                                   if row["error"] and str(mute.port) in row["host"]], "a time-out")


def test_lag_and_roles_over_verified_tls(start_monitored):
    with scratch_directory("certificates-", unprivileged=True) as directory:
        authority = Authority(directory, "servers")
        settings = authority.issue("host", LOOPBACK_NAMES).postgres_settings()
        hba = [REPLICATION_RULE, "hostnossl all all all reject"]
        with Postgres(settings | DURABLE, hba) as primary:
            add_watcher(primary)
            with Standby(primary) as standby:
                def start(*servers, **more):
                    return start_monitored(
                        {"app": f"host={','.join('127.0.0.1' for _ in servers)} "
                                f"port={','.join(str(each.port) for each in servers)}"},
                        server_tls_sslmode="verify-full", **more)

                start(primary).wait_for_log("certificate verify failed")
                check_lag(primary, standby,
                          *(start(*servers, server_tls_ca_file=authority.certificate)
                            for servers in [(standby,), (primary, standby)]))


def check_lag(primary, standby, alone, both):
    """`alone` watches only the standby."""
    host = f"127.0.0.1:{standby.port}"

    def wait_for_lag(*poolers):
        for pooler in poolers:
            wait_until(lambda: int(wait_for_monitor(pooler, host=host)["lag_ms"] or 0) >= 200,
                       "the lag to grow")

    def wait_for_none():
        for pooler in (alone, both):
            wait_for_monitor(pooler, host=host, role="standby", lag_ms="0")

    wait_for_none()
    standby.sql("SELECT pg_wal_replay_pause()")
    primary.sql("CREATE TABLE t (x text)")
    wait_for_lag(alone, both)
    standby.sql("SELECT pg_wal_replay_resume()")
    wait_for_none()

    # The last commit grows old, and the log ends within a record.
    with primary.endpoint(host=str(primary.directory)).connect() as writer:
        writer.query("BEGIN; INSERT INTO t SELECT repeat('x', 999) FROM generate_series(1, 2000)")
        quiet = "SELECT now() - pg_last_xact_replay_timestamp() > '0.7 s'"
        wait_until(lambda: standby.sql(quiet) == [("t",)], "a quiet spell")
        wait_for_none()

    # Only the primary can tell that a link has gone silent.
    ((sender,),) = primary.sql("SELECT pid FROM pg_stat_replication")
    os.kill(int(sender), signal.SIGSTOP)
    try:
        primary.sql("INSERT INTO t VALUES ('unsent')")
        wait_for_lag(both)
    finally:
        os.kill(int(sender), signal.SIGCONT)
    wait_for_none()

    primary.stop(signal.SIGQUIT)
    wait_for_lag(alone, both)
    wait_for_monitor(both, host=f"127.0.0.1:{primary.port}", role=None)
    standby.promote()
    wait_for_monitor(both, host=host, role="primary", lag_ms="0")
    assert "monitor: role" not in alone.log + both.log
