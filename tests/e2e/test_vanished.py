"""A client or a server that goes away leaves no work and no state behind."""

import signal
import time

import pytest

from support.client import Client
from support.wire import (
    FLUSH,
    SYNC,
    TERMINATE,
    copy_data,
    errors,
    extended,
    outline,
    query,
)

pytestmark = pytest.mark.threaded

INSERT = "INSERT INTO t VALUES (1)"
SLEEPING = "wait_event = 'PgSleep'"


@pytest.fixture
def pooler(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    pooler.connect().query("CREATE TABLE t (k int)")
    return pooler


@pytest.fixture(params=[Client.close, Client.reset])
def vanish(request):
    return request.param


def test_its_running_query_is_cancelled(pooler, backends, vanish):
    a = pooler.connect()
    a.send(query("SELECT pg_sleep(60)"))
    backends.wait_until_blocked()
    vanish(a)
    backends.wait_for(0, SLEEPING)
    assert pooler.connect().value("SELECT 1") == "1"


def test_the_queries_pipelined_behind_it_are_cancelled_too(pooler, backends):
    a = pooler.connect()
    a.send(query("SELECT pg_sleep(60)") * 3)
    backends.wait_until_blocked()
    a.close()
    assert pooler.connect().value("SELECT 1") == "1"
    assert backends.count(SLEEPING) == 0


@pytest.mark.parametrize("padding", [0, 30000])
def test_its_queued_work_is_dropped(pooler, vanish, padding):
    a, holder = pooler.connect(), pooler.hold_server()
    a.send(query(INSERT + " " * padding))
    pooler.wait_for_pools(cl_waiting=1)
    vanish(a)
    pooler.wait_for_pools(cl_waiting=0)
    holder.query("COMMIT")
    assert holder.value("SELECT count(*) FROM t") == "0"


@pytest.mark.parametrize(
    "sent, last_reply",
    [
        pytest.param(query(f"BEGIN; {INSERT}"), "Z", id="in a transaction"),
        pytest.param(query("BEGIN; SELECT 1 / 0"), "Z", id="in a failed transaction"),
        pytest.param(extended(INSERT) + FLUSH, "C", id="before sync"),
        pytest.param(extended("SELEC"), "E", id="while skipping"),
        pytest.param(query("COPY t FROM STDIN") + copy_data(b"1\n"), "G", id="in copy in"),
        pytest.param(extended(INSERT) + FLUSH + SYNC[:3], "C", id="in a header"),
        pytest.param(
            query("SELECT 1") + query(INSERT + " " * 100000)[:-10], "Z", id="in a message"
        ),
        pytest.param(
            query("COPY (SELECT generate_series(1, 1e12)) TO STDOUT"), "d", id="in copy out"
        ),
    ],
)
def test_unfinished_work_is_rolled_back(pooler, vanish, sent, last_reply):
    a, b = pooler.connect(), pooler.connect()
    a.send(sent)
    a.until(last_reply)
    vanish(a)
    assert b.outline(query("SELECT count(*) FROM t")) == "T D:0 C Z:I"


@pytest.mark.parametrize("sent", [query(f"BEGIN; {INSERT}"), extended(INSERT)], ids=["T", "group"])
def test_terminate_commits_nothing(pooler, sent):
    a = pooler.connect()
    a.send(sent, TERMINATE)
    a.until_closed()
    assert pooler.connect().outline(query("SELECT count(*) FROM t")) == "T D:0 C Z:I"


def test_an_idle_client_that_leaves_costs_no_server(pooler, vanish):
    a = pooler.connect()
    pid = a.value("SELECT pg_backend_pid()")
    vanish(a)
    assert pooler.connect().value("SELECT pg_backend_pid()") == pid


def test_departed_clients_never_push_backends_past_the_limit(start_pooler, backends, server_limit):
    server_limit("ROLE app", 2)
    pooler = start_pooler(default_pool_size=2)
    for n in range(20):
        client = pooler.connect()
        client.send(query(f"SELECT pg_sleep(60), {n} AS round"))
        backends.wait_for(1, f"{SLEEPING} AND query LIKE '% {n} AS round'")
        client.close()
    backends.wait_for(0, SLEEPING)


def test_a_backend_that_ignores_the_cancel_keeps_its_slot(pooler, superuser, backends):
    a, b = pooler.connect(), pooler.connect()
    superuser.query("SELECT pg_advisory_lock(1); CREATE SEQUENCE cancels")
    superuser.query("GRANT ALL ON cancels TO app")
    a.send(
        query(
            """DO 'BEGIN LOOP BEGIN
                PERFORM pg_advisory_xact_lock(1); RETURN;
            EXCEPTION WHEN query_canceled THEN PERFORM nextval(''cancels'');
            END; END LOOP; END'"""
        )
    )
    backends.wait_until_blocked()
    a.close()
    backends.wait_for(1, "(SELECT is_called FROM cancels)")
    b.send(query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)
    assert backends.count() == 1
    superuser.query("SELECT pg_advisory_unlock(1); DROP SEQUENCE cancels")
    assert b.outline() == "T D:1 C Z:I"


def test_an_idle_server_that_dies_is_replaced_unseen(pooler, backends):
    a = pooler.connect()
    pooler.wait_for_pools(sv_active=0)
    pooler.wait_until_dropped(backends.terminate())
    assert a.outline(query("SELECT 1")) == "T D:1 C Z:I"


@pytest.mark.parametrize("sql", ["BEGIN; SELECT 1", "SELECT pg_sleep(60)"])
def test_a_server_that_dies_takes_only_its_own_client(pooler, backends, sql):
    a, b = pooler.connect(), pooler.connect()
    a.send(query(sql))
    backends.wait_for(1, f"state = 'idle in transaction' OR {SLEEPING}")
    backends.terminate()
    assert errors(a.until_closed())[0]["C"] == "57P01"
    assert b.value("SELECT 1") == "1"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["shutdown", "crash"])
def test_clients_wait_through_a_restart_and_are_served_soon_after(pooler, postgres, how):
    a = pooler.connect()
    pid = a.value("SELECT pg_backend_pid()")
    pooler.wait_for_pools(sv_active=0)
    postgres.stop(how)
    try:
        pooler.wait_until_dropped({pid})
        a.send(query("SELECT 1"))
        pooler.wait_for_pools(cl_waiting=1)
    finally:
        postgres.start()
    back = time.monotonic()
    assert outline(a.until("ZE")) == "T D:1 C Z:I"
    assert time.monotonic() - back < 8, "server_login_retry is 15 s, and must not be waited out"
