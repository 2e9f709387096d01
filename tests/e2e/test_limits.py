"""Limits and time-outs, judged by the backends that PostgreSQL really runs."""

import contextlib
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.client import ServerError
from support.process import reserved_port, wait_until
from support.wire import errors, query

PID = "SELECT pg_backend_pid()"


def load(pooler, logins, rounds=15):
    """Short transactions from all of these logins at once. Returns the backends that ran them."""

    def work(login):
        with pooler.app(**login).connect() as client:
            return {client.value(f"{PID} FROM pg_sleep(0.002)") for _ in range(rounds)}

    with ThreadPoolExecutor(len(logins)) as threads:
        return set.union(*threads.map(work, logins))


def queue(pooler, sql="SELECT 1", **login):
    """A client that is waiting for a server."""
    waiting = pooler.pool_count("cl_waiting")
    client = pooler.connect(**login)
    client.send(query(sql))
    pooler.wait_for_pools(cl_waiting=waiting + 1)
    return client


@pytest.mark.threaded
def test_a_pool_grows_to_its_size_and_no_further(start_pooler, server_limit):
    server_limit("ROLE app", 3)
    assert len(load(start_pooler(default_pool_size=3), [{}] * 20, rounds=30)) == 3


@pytest.mark.threaded
def test_max_db_connections_is_shared_by_a_databases_pools(start_pooler, server_limit):
    server_limit("DATABASE second", 3)
    logins = [{"user": user, "database": "second"} for user in ("app", "other")] * 6
    assert len(load(start_pooler(max_db_connections=3), logins)) >= 3


@pytest.mark.threaded
def test_max_user_connections_is_shared_by_a_users_pools(start_pooler, server_limit):
    server_limit("ROLE app", 3)
    logins = [{"database": database} for database in ("app", "second")] * 6
    assert len(load(start_pooler(max_user_connections=3), logins)) >= 3


@pytest.mark.threaded
@pytest.mark.parametrize(
    "limit, sibling",
    [("max_db_connections", {"user": "other"}), ("max_user_connections", {"database": "second"})],
)
def test_an_idle_server_makes_way_for_a_sibling_pool(start_pooler, backends, limit, sibling):
    pooler = start_pooler(**{limit: 1})
    for client in [pooler.connect(), pooler.connect(**sibling)] * 2:
        assert client.value("BEGIN; SELECT 1") == "1"
        assert backends.count() == 1
        client.query("COMMIT")


@pytest.mark.parametrize(
    "entry, user",
    [
        ("pool_size=2", ""),
        ("pool_size=5", "pool_size=2"),
        ("max_db_connections=2", ""),
        ("", "max_user_connections=2"),
    ],
)
def test_a_database_or_a_user_can_have_its_own_limit(start_pooler, postgres, backends, entry, user):
    databases = {"app": f"host=127.0.0.1 port={postgres.port} {entry}"}
    pooler = start_pooler(databases, users={"app": user} if user else {})
    holders = [pooler.hold_server(), pooler.hold_server()]
    waiter = queue(pooler)
    assert backends.count() == 2
    holders[0].query("COMMIT")
    assert waiter.outline() == "T D:1 C Z:I"
    assert backends.count() == 2


@pytest.mark.threaded
def test_waiters_are_served_in_order(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    pooler.connect().query("CREATE SEQUENCE turn")
    holder = pooler.hold_server()
    waiters = [queue(pooler, "SELECT nextval('turn')") for _ in range(8)]
    holder.query("COMMIT")
    assert [waiter.outline() for waiter in waiters] == [f"T D:{n} C Z:I" for n in range(1, 9)]


def test_min_pool_size_is_kept(start_pooler, backends):
    pooler = start_pooler(min_pool_size=3)
    pooler.connect()
    backends.wait_for(3)
    first = backends.pids()
    backends.superuser.query(f"SELECT pg_terminate_backend({min(first)})")
    wait_until(lambda: len(pids := backends.pids()) == 3 and pids != first, "a replacement")


def test_the_reserve_opens_for_a_client_that_has_waited(start_pooler, backends):
    pooler = start_pooler(default_pool_size=1, reserve_pool_size=1, reserve_pool_timeout=0.3)
    pooler.hold_server()
    start = time.monotonic()
    pooler.hold_server()
    assert time.monotonic() - start >= 0.25
    queue(pooler)
    assert backends.count() == 2


def test_the_reserve_is_announced_once_while_the_server_has_no_room(start_pooler, postgres):
    pooler = start_pooler(default_pool_size=1, reserve_pool_timeout=0.01)
    pooler.hold_server()
    waiter = pooler.connect()
    pooler.console("SET reserve_pool_size = 1")
    refusals = postgres.log.count("too many connections")
    postgres.sql("ALTER ROLE app CONNECTION LIMIT 1")
    try:
        waiter.send(query("SELECT 1"))
        wait_until(lambda: postgres.log.count("too many connections") > refusals + 1, "a retry")
    finally:
        postgres.sql("ALTER ROLE app CONNECTION LIMIT -1")
    pooler.wait_for_pools(cl_waiting=0)
    assert pooler.log.count("taking connection from reserve_pool") == 1


@pytest.mark.threaded
def test_max_client_conn_is_exact(start_pooler):
    pooler = start_pooler(max_client_conn=5)

    def try_login(_):
        try:
            return pooler.connect()
        except ServerError as error:
            assert "no more connections allowed (max_client_conn)" in str(error)
            return None

    admitted = [pooler.connect() for _ in range(5)]
    with ThreadPoolExecutor(8) as threads:
        assert not any(threads.map(try_login, range(16)))
    assert pooler.pool_count("cl_active") == 5, "the console is not subject to the limit"
    admitted[0].close()
    assert wait_until(lambda: try_login(0), "the place to be free").value("SELECT 1") == "1"


def test_query_wait_timeout_ends_the_wait_and_drops_the_query(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    b = pooler.connect()
    b.query("CREATE TABLE t (k int)")
    holder = pooler.hold_server()
    pooler.console("SET query_wait_timeout = 0.5")
    start = time.monotonic()
    b.send(query("INSERT INTO t VALUES (1)"))
    assert "query_wait_timeout" in errors(b.until("E"))[0]["M"]
    assert time.monotonic() - start >= 0.45
    holder.query("COMMIT")
    assert holder.value("SELECT count(*) FROM t") == "0"


def test_time_outs_spare_a_running_query_and_an_open_transaction(start_pooler):
    brief = ["query_wait_timeout", "server_idle_timeout", "server_lifetime", "client_login_timeout"]
    a = start_pooler(**dict.fromkeys(brief, 1)).connect()
    pid = a.value(f"BEGIN; {PID} FROM pg_sleep(1.3)")
    assert a.value(PID) == pid


def test_a_login_waits_for_an_unreachable_server_until_its_time_out(start_pooler):
    with reserved_port() as port:
        pooler = start_pooler({"app": f"host=127.0.0.1 port={port}"}, client_login_timeout=0.5)
        start = time.monotonic()
        with pytest.raises(ServerError, match="client_login_timeout"):
            pooler.connect()
        assert time.monotonic() - start >= 0.45


@pytest.mark.parametrize("floor", [0, 1])
def test_idle_servers_close_down_to_min_pool_size(start_pooler, backends, floor):
    pooler = start_pooler(server_idle_timeout=0.2, min_pool_size=floor)
    clients = [pooler.hold_server() for _ in range(3)]
    pids = backends.pids()
    for client in clients:
        client.query("COMMIT")
    backends.wait_for(floor)
    assert backends.pids() <= pids
    assert clients[0].value("SELECT 1") == "1"


def test_a_busy_server_is_replaced_after_its_lifetime(start_pooler):
    a = start_pooler(server_lifetime=0.3, default_pool_size=1).connect()
    first = a.value(PID)
    wait_until(lambda: a.value(PID) != first, "a new backend")


def test_a_server_that_fails_its_check_is_replaced_unseen(start_pooler, direct):
    with direct.connect() as owner:
        owner.query("CREATE TABLE sick (pid int); CREATE SEQUENCE checks")
        check = "SELECT nextval('checks'), 1 / (pid - pg_backend_pid()) FROM sick"
        a = start_pooler(server_check_query=check, server_check_delay=0).connect()
        owner.query("INSERT INTO sick VALUES (0)")
        first = a.value(PID)
        wait_until(lambda: a.value("SELECT is_called FROM checks") == "t", "a check")
        assert a.value(PID) == first
        owner.query(f"UPDATE sick SET pid = {first}")
        wait_until(lambda: a.value(PID) != first, "a new backend")


@pytest.mark.threaded
def test_servers_open_several_at_a_time_but_not_all_at_once(start_relayed):
    count = 60
    pooler, relay = start_relayed(default_pool_size=count)
    clients = [pooler.connect() for _ in range(count)]
    pooler.hold_server()
    relay.gate.clear()
    before = relay.accepted
    for client in clients:
        client.send(query("SELECT 1"))
    wait_until(lambda: pooler.pool_count("cl_waiting") > count - 10, "the clients to queue")
    wait_until(lambda: relay.accepted - before > 1, "a second connection")
    assert relay.accepted - before <= count // 2
    relay.gate.set()
    assert {client.outline() for client in clients} == {"T D:1 C Z:I"}


def descriptor_limit(pooler):
    limits = Path(f"/proc/{pooler.pid}/limits").read_text()
    return int(re.search(r"Max open files +(\d+)", limits)[1])


def test_the_descriptor_limit_is_raised_for_max_client_conn(make_pooler):
    pooler = make_pooler(max_client_conn=600)
    pooler.start(wrapper=["prlimit", "--nofile=200:1024"])
    assert pooler.connect().value("SELECT 1") == "1"
    assert descriptor_limit(pooler) > 600


def test_the_log_says_when_the_descriptor_limit_is_too_low(make_pooler):
    # More than any kernel allows, so that root cannot raise the limit either.
    pooler = make_pooler(max_client_conn=2_000_000_000)
    pooler.start(wrapper=["prlimit", "--nofile=200:1024"])
    assert pooler.connect().value("SELECT 1") == "1"
    assert re.search(r"WARNING.*max_client_conn", pooler.log)


def with_connect_query(postgres, sql):
    return {"app": f"host=127.0.0.1 port={postgres.port} connect_query='{sql}'"}


@pytest.mark.parametrize("sql", ["BEGIN", "SELECT pg_terminate_backend(pg_backend_pid())"])
def test_a_connect_query_that_spoils_its_server_is_backed_off(start_pooler, postgres, sql):
    pooler = start_pooler(with_connect_query(postgres, sql), query_wait_timeout=0.5)
    with pytest.raises(ServerError):
        pooler.connect()
    assert pooler.log.count("new connection to server") < 8


def test_a_slow_connect_query_keeps_its_slot(start_pooler, postgres, server_limit):
    server_limit("ROLE app", 1)
    pooler = start_pooler(
        with_connect_query(postgres, "SELECT pg_sleep(30)"),
        default_pool_size=1,
        server_connect_timeout=0.2,
        query_wait_timeout=0.8,
    )
    with pytest.raises(ServerError):
        pooler.connect()


def test_a_slow_check_keeps_its_slot(start_pooler, server_limit):
    server_limit("ROLE app", 1)
    pooler = start_pooler(
        default_pool_size=1,
        server_connect_timeout=0.5,
        server_check_delay=0,
        server_check_query="SELECT pg_sleep(30)",
    )
    a = pooler.connect()
    assert a.value(PID) != a.value(PID)


def test_a_locked_catalog_keeps_its_slots(start_pooler, superuser):
    pooler = start_pooler(default_pool_size=1, server_connect_timeout=0.2, query_wait_timeout=0.8)
    superuser.query("BEGIN; LOCK pg_catalog.pg_rewrite")
    with contextlib.suppress(ServerError):
        pooler.connect()
    assert int(superuser.value("SELECT count(*) FROM pg_lock_status() WHERE NOT granted")) <= 1


def test_max_packet_size_limits_replies_too(start_pooler):
    a = start_pooler(max_packet_size=10000).connect()
    a.send(query("SELECT repeat('x', 100000)"))
    assert "max_packet_size" in errors(a.until_closed())[0]["M"]
