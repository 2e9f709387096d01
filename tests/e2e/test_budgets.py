"""Budgets, judged by the backends that PostgreSQL really runs."""

import contextlib
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.postgres import Postgres
from support.process import wait_until
from support.wire import errors, query

pytestmark = pytest.mark.threaded

PID = "SELECT pg_backend_pid()"
SLOTS = 97  # max_connections less superuser_reserved_connections


def budgets(pooler, level):
    return [row for row in pooler.console("SHOW BUDGETS") if row["level"] == level]


def usage(pooler):
    return {row["database"]: int(row["used"]) for row in budgets(pooler, "database")}


def entries(postgres, names, more=""):
    return dict.fromkeys(names, f"host=127.0.0.1 port={postgres.port} dbname=app {more}")


@contextlib.contextmanager
def busy(pooler, databases, seconds=0.005):
    """A client for each of these, in one transaction after another. Any error fails the test."""
    done = threading.Event()

    def work(database):
        with pooler.app(database=database).connect() as client:
            while not done.is_set():
                client.query(f"SELECT pg_sleep({seconds})")

    with ThreadPoolExecutor(len(databases)) as threads:
        results = threads.map(work, databases)
        try:
            yield
        finally:
            done.set()
        list(results)


def test_twelve_pools_of_fifteen_leave_room_for_an_administrator(
    start_pooler, postgres, backends, direct
):
    names = [f"app{i}" for i in range(12)]
    refusals = postgres.log.count("FATAL")
    pooler = start_pooler(
        entries(postgres, names), default_pool_size=15, max_client_conn=200, workers=4
    )
    with contextlib.ExitStack() as stack:
        backends.superuser.query("SELECT pg_advisory_lock(1)")
        clients = [pooler.connect(database=name) for name in names for _ in range(15)]
        for client in clients:
            client.send(query("SELECT pg_advisory_xact_lock_shared(1)"))
        backends.wait_until_blocked(87)
        (host,) = budgets(pooler, "host")
        assert [host[column] for column in ("limit", "used", "waiting", "max_connections")] == [
            "87", "87", "93", "100"
        ]
        assert backends.count() == 87
        for _ in range(5):
            assert stack.enter_context(direct.connect()).value("SELECT 1") == "1"
        backends.superuser.query("SELECT pg_advisory_unlock(1)")
        assert not any(errors(client.until("Z")) for client in clients)
    assert postgres.log.count("FATAL") == refusals


def test_abandoned_queries_and_reloads_never_pass_the_budget(
    start_pooler, postgres, backends, server_limit
):
    names = ["a", "b", "c"]
    server_limit("ROLE app", 5)
    pooler = start_pooler(entries(postgres, names), host_headroom=SLOTS - 5, workers=4)
    with busy(pooler, names * 3):
        for turn in range(24):
            client = pooler.connect(database=names[turn % 3])
            client.send(query(f"SELECT pg_sleep(60), {turn}"))
            backends.wait_for(1, f"query LIKE '%, {turn}'")
            client.reset()
            assert backends.count() <= 5
            if turn % 4 == 0:
                pooler.databases |= entries(postgres, ["b"], f"application_name=turn{turn}")
                pooler.settings["max_host_connections"] = 3 + turn % 3
                pooler.reload()


def test_the_addresses_of_one_server_share_its_budget(start_pooler, postgres, backends):
    hosts = {"v4": "127.0.0.1", "v6": "::1", "unix": postgres.directory}
    databases = {name: f"host={hosts[name]} port={postgres.port} dbname=app" for name in hosts}
    pooler = start_pooler(databases, host_headroom=SLOTS - 6)
    with busy(pooler, list(hosts) * 5):
        wait_until(lambda: usage(pooler) == dict.fromkeys(hosts, 2), "equal shares")
        backends.wait_for(6)
        assert [host["limit"] for host in budgets(pooler, "host")] == ["6"]


def test_a_new_address_of_a_full_server_gets_no_server_of_its_own(start_pooler, postgres, backends):
    unix = {"unix": f"host={postgres.directory} port={postgres.port} dbname=app"}
    pooler = start_pooler(entries(postgres, ["app"]) | unix, host_headroom=SLOTS - 2)
    holders = [pooler.hold_server() for _ in range(2)]
    with ThreadPoolExecutor(1) as threads:
        late = threads.submit(lambda: pooler.connect(database="unix").value(PID))
        pooler.wait_for_log("too many servers in the pool")
        backends.wait_for(2)
        assert not late.done()
        holders[0].query("COMMIT")
        assert late.result()


def test_servers_left_behind_by_a_reload_starve_nobody(start_pooler, postgres, tiny):
    pooler = start_pooler(entries(postgres, ["app", "busy", "late"]), max_host_connections=3)
    holders = [pooler.hold_server() for _ in range(2)]
    pooler.databases |= entries(tiny, ["app"])
    pooler.reload()
    with busy(pooler, ["busy"] * 3):
        wait_until(lambda: usage(pooler)["busy"] == 1, "the last slot to be taken")
        assert pooler.connect(database="late").value(PID)
        assert [host["limit"] for host in budgets(pooler, "host")] == ["3"]
    assert all(holder.value(PID) for holder in holders)


@pytest.mark.parametrize("level, name", [("host", "host"), ("database", "db"), ("user", "user")])
def test_a_wait_that_times_out_names_the_budget_in_its_way(start_pooler, level, name):
    pooler = start_pooler(**{f"max_{name}_connections": 1})
    holder, client = pooler.hold_server(), pooler.connect()
    pooler.console("SET query_wait_timeout = '50ms'")

    def names_it():
        (error,) = errors(client.ask(query("SELECT 1 FROM pg_sleep(0)")))
        return f"The budget of its {level} is in use" in error["D"]

    wait_until(names_it, "an error that names the budget")
    assert holder.value(PID)


def test_a_wait_names_the_host_even_as_its_pool_looks_for_another(start_pooler):
    """It looks once a second, which is just when these waits end."""
    pooler = start_pooler(max_host_connections=1)
    client = pooler.connect(database="second")
    pooler.hold_server()
    pooler.console("SET query_wait_timeout = 1")
    for _ in range(2):
        (error,) = errors(client.ask(query("SELECT 1 FROM pg_sleep(0)")))
        assert "The budget of its host is in use" in error["D"]


@pytest.mark.parametrize("limit", ["max_db_connections", "max_user_connections"])
def test_a_listener_is_not_locked_out_by_its_own_connection(start_pooler, limit):
    pooler = start_pooler(**{limit: 1})
    listener = pooler.connect()
    listener.query("LISTEN news")
    assert listener.outline(query("NOTIFY news")) == "C A Z:I"
    listener.query("UNLISTEN news")
    assert pooler.connect().value(PID)


@pytest.fixture(scope="module")
def tiny():
    with Postgres({"max_connections": 10}) as server:
        server.sql("CREATE ROLE app LOGIN PASSWORD 'app-secret'")
        server.sql("CREATE DATABASE app")
        yield server


def test_a_restart_with_other_limits_needs_no_reload(start_pooler, tiny):
    pooler = start_pooler(entries(tiny, ["app"]))
    for max_connections, budget in [(20, "13"), (10, "6")]:
        tiny.settings["max_connections"] = max_connections
        tiny.restart()
        wait_until(lambda: usage(pooler) == {"app": 0}, "the servers to go")
        assert pooler.connect().value("SELECT 1") == "1"
        assert [host["limit"] for host in budgets(pooler, "host")] == [budget]


def test_too_many_clients_only_makes_clients_wait(start_pooler, tiny):
    pooler = start_pooler(entries(tiny, ["app"]))
    with contextlib.ExitStack() as stack:
        first = pooler.hold_server()
        for _ in range(6):
            stack.enter_context(tiny.endpoint("app", "app-secret", "app").connect())
        second, third = pooler.connect(), pooler.connect()
        second.send(query("BEGIN; SELECT 1"))
        pooler.wait_for_log("server has no room")
        first.query("COMMIT")
        assert not errors(second.until("Z"))
        third.send(query("SELECT 1"))
        pooler.wait_for_pools(cl_waiting=1)
    assert not errors(third.until("Z"))


@pytest.mark.parametrize(
    "what, sibling", [("ROLE app", {"database": "second"}), ("DATABASE app", {"user": "other"})]
)
def test_pools_take_turns_under_a_connection_limit(start_pooler, postgres, what, sibling):
    pooler = start_pooler()
    postgres.sql(f"ALTER {what} CONNECTION LIMIT 1")
    try:
        for client in [pooler.connect(), pooler.connect(**sibling)] * 2:
            assert client.value("SELECT 1 FROM pg_sleep(0)") == "1"
    finally:
        postgres.sql(f"ALTER {what} CONNECTION LIMIT -1")


@pytest.mark.parametrize("balancing, servers", [("round-robin", 4), ("disable", 2)])
def test_a_full_host_spills_over_only_if_hosts_take_turns(
    start_pooler, postgres, tiny, balancing, servers
):
    """Each directory is a host; a link gives the second server a socket at the same port."""
    link = tiny.directory / f".s.PGSQL.{postgres.port}"
    link.unlink(missing_ok=True)
    link.symlink_to(f".s.PGSQL.{tiny.port}")
    entry = f"host={postgres.directory},{tiny.directory} port={postgres.port}"
    pooler = start_pooler(
        {"app": f"{entry} load_balance_hosts={balancing}"}, max_host_connections=2
    )
    for _ in range(servers):
        pooler.hold_server()
    pooler.connect().send(query("SELECT 1 FROM pg_sleep(0)"))
    pooler.wait_for_pools(cl_waiting=1)
    assert [host["used"] for host in budgets(pooler, "host")] == ["2"] * (servers // 2)


def test_a_server_that_cannot_report_is_still_used(start_pooler, postgres, superuser):
    function = "EXECUTE ON FUNCTION pg_postmaster_start_time()"
    superuser.query(f"REVOKE {function} FROM PUBLIC")
    try:
        pooler = start_pooler(entries(postgres, ["app"], "connect_query='SELECT 1'"))
        assert len({pooler.hold_server().value(PID) for _ in range(4)}) == 4
    finally:
        superuser.query(f"GRANT {function} TO PUBLIC")
    assert pooler.log.count("did not report its max_connections") == 1
    assert "connect_query failed" not in pooler.log


def test_a_server_that_hangs_up_on_the_question_is_still_used(start_relayed):
    def hang_up(data):
        if b"current_setting" in data:
            raise OSError
        return [data]

    pooler, _ = start_relayed(hang_up, server_tls_sslmode="disable")
    assert len({pooler.hold_server().value(PID) for _ in range(4)}) == 4
    assert "did not report its max_connections" in pooler.log


def test_a_minimum_is_lent_comes_back_and_yields_to_a_lower_limit(start_pooler, postgres):
    databases = entries(postgres, ["jobs"]) | entries(postgres, ["web"], "min_db_connections=6")
    pooler = start_pooler(databases, max_host_connections=8)
    with busy(pooler, ["jobs"] * 10):
        wait_until(lambda: usage(pooler) == {"jobs": 8, "web": 0}, "jobs to borrow everything")
        with busy(pooler, ["web"] * 10):
            wait_until(lambda: usage(pooler) == {"jobs": 2, "web": 6}, "web to get its minimum")
            assert [row["lent"] for row in budgets(pooler, "database")] == ["2", "0"]
            pooler.console("SET max_host_connections = 7")
            wait_until(lambda: usage(pooler) == {"jobs": 1, "web": 6}, "jobs to give one up")


def test_a_replacement_opens_before_the_old_server_closes(start_pooler, postgres):
    pooler = start_pooler(
        entries(postgres, ["app"], "user=app"), min_pool_size=1, server_lifetime=1
    )
    pooler.wait_for_log("server lifetime over")
    assert pooler.log.partition("server lifetime over")[0].count("new connection to server") == 2


def test_an_idle_server_that_has_gone_silent_is_dropped(start_relayed):
    silent = threading.Event()
    pooler, _ = start_relayed(
        lambda data: [] if silent.is_set() else [data],
        server_check_interval=0.05,
        server_connect_timeout=1,
    )
    pid = pooler.connect().value(PID)
    silent.set()
    pooler.wait_until_dropped({pid})


@pytest.mark.parametrize("settings, seconds", [({}, 60), ({"tcp_keepidle": 500}, 500)])
def test_keepalive_probes_begin_after_a_minute_by_default(start_pooler, settings, seconds):
    began = time.monotonic()
    client = start_pooler(**settings).connect()
    ports = client.socket.getpeername()[1], client.socket.getsockname()[1]
    pattern = re.compile(r":%04X \w+:%04X 01 \S+ 02:(\w+)" % ports)
    found = []

    def has_timer():
        found[:] = pattern.findall(Path("/proc/net/tcp").read_text())
        return found

    wait_until(has_timer, "the keepalive timer")
    assert 0 <= seconds - int(found[0], 16) / 100 <= time.monotonic() - began + 1
