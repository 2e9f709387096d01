"""The time-outs of queries and transactions, and the notice of a long wait."""

import pytest

from support import wire
from support.client import ServerError
from support.process import wait_until

STUBBORN = """DO $$ BEGIN
    BEGIN PERFORM pg_sleep(30); EXCEPTION WHEN query_canceled THEN NULL; END;
    INSERT INTO t VALUES (1);
END $$"""


def farewell(client):
    error = wire.errors(client.until_closed())[-1]
    assert error["S"] == "FATAL"
    return error["M"]


def with_table(pooler, **settings):
    """A client whose server is open, and has read the catalogs, before the time-outs are set."""
    client = pooler.connect()
    for sql in "CREATE TABLE t (k int)", "SELECT FROM t", "SELECT FROM t":
        client.query(sql)
    for name, value in settings.items():
        pooler.console(f"SET {name} = '{value}'")
    return client


def rows_in_table(superuser):
    return int(superuser.value("SELECT count(*) FROM t"))


@pytest.mark.parametrize("mode", ["session", "transaction"])
@pytest.mark.parametrize("send", [wire.query, lambda sql: wire.extended(sql) + wire.SYNC])
def test_a_query_that_times_out_is_cancelled_and_never_commits(
    start_pooler, superuser, backends, mode, send
):
    pooler = start_pooler(pool_mode=mode)
    client = with_table(pooler, query_timeout="300ms")
    (error,) = wire.errors(client.ask(send("INSERT INTO t SELECT 1 FROM pg_sleep(30)")))
    assert (error["S"], error["C"], error["M"]) == ("ERROR", "57014", "query timeout")
    assert backends.count("wait_event = 'PgSleep'") == 0
    pooler.console("SET query_timeout = 0")
    assert client.value("SELECT 1") == "1"
    assert rows_in_table(superuser) == 0


@pytest.mark.parametrize("setting", ["query_timeout", "transaction_timeout"])
def test_a_statement_that_commits_despite_the_cancel_is_reported_as_a_success(
    pooler, superuser, setting
):
    client = with_table(pooler, **{setting: "600ms"})
    assert client.outline(wire.query(STUBBORN)) == "C Z:I"
    assert rows_in_table(superuser) == 1


def test_a_late_cancel_does_not_hit_the_next_statement(start_relayed, superuser, backends):
    pooler, relay = start_relayed(default_pool_size=1)
    client = pooler.hold_server()
    superuser.query("SELECT pg_advisory_lock(1)")
    relay.gate.clear()
    client.send(wire.query("SELECT 1 FROM pg_advisory_xact_lock(1)"))
    backends.wait_until_blocked()
    pooler.console("SET query_timeout = '10ms'")
    pooler.wait_for_pools(sv_active_cancel=1)
    superuser.query("SELECT pg_advisory_unlock(1)")
    assert wire.outline(client.until("Z")) == "T D:1 C Z:T"
    pooler.console("SET query_timeout = 0")
    client.send(wire.query("SELECT 2 FROM pg_sleep(0.1)"))
    pooler.wait_for_pools(sv_active_cancel=1, cl_active_cancel_req=0)
    relay.gate.set()
    assert wire.outline(client.until("Z")) == "T D:2 C Z:T"


def test_a_statement_that_cannot_be_stopped_has_an_unknown_outcome(start_relayed, backends):
    pooler, relay = start_relayed(default_pool_size=1)
    client = with_table(pooler, cancel_wait_timeout="200ms")
    relay.gate.clear()
    client.send(wire.query("INSERT INTO t SELECT 1 FROM pg_sleep(30)"))
    backends.wait_until_blocked()
    pooler.console("SET query_timeout = '10ms'")
    (error,) = wire.errors(client.until_closed())
    assert error["C"] == "08007" and "unknown" in error["M"]


def test_a_query_that_times_out_in_the_queue_is_never_sent(start_pooler, superuser):
    pooler = start_pooler(default_pool_size=1)
    client = with_table(pooler)
    holder = pooler.hold_server()
    pooler.console("SET query_timeout = '200ms'")
    (error,) = wire.errors(client.ask(wire.query("INSERT INTO t VALUES (1)")))
    assert (error["S"], error["C"], error["M"]) == ("ERROR", "57014", "query_timeout")
    pooler.console("SET query_timeout = 0")
    holder.query("COMMIT")
    assert holder.value("SELECT count(*) FROM t") == "0"


def test_each_query_of_a_transaction_has_its_own_time(pooler):
    client = with_table(pooler, query_timeout=1, idle_transaction_timeout=1)
    client.query("BEGIN")
    for _ in range(11):
        client.query("SELECT pg_sleep(0.1)")
    client.query("COMMIT")


def test_a_users_own_time_out_is_for_that_user_alone(start_pooler):
    pooler = start_pooler(users={"other": "query_timeout=300ms"})
    bystander = pooler.connect()
    bystander.send(wire.query("SELECT 1 FROM pg_sleep(0.6)"))
    with pytest.raises(ServerError, match="query timeout"):
        pooler.connect("other").query("SELECT pg_sleep(30)")
    assert wire.outline(bystander.until("Z")) == "T D:1 C Z:I"


@pytest.mark.parametrize("work", ["BEGIN", "BEGIN; INSERT INTO t VALUES (1)"])
@pytest.mark.parametrize("setting", ["idle_transaction_timeout", "transaction_timeout"])
def test_a_transaction_left_open_is_rolled_back(pooler, superuser, backends, setting, work):
    idle = pooler.connect()
    idle.query("SELECT 1")
    client = with_table(pooler, **{setting: "500ms"})
    client.query(work)
    assert farewell(client) == setting.replace("_", " ")
    backends.wait_for(0, "xact_start IS NOT NULL")
    assert idle.value("SELECT count(*) FROM t") == "0"


@pytest.mark.parametrize(
    "table, rest",
    [("missing", wire.COPY_DONE), ("t", wire.SYNC + wire.copy_data(b"one\n"))],
    ids=["never begun", "with a sync"],
)
def test_a_client_is_idle_after_a_failed_copy(pooler, table, rest):
    client = with_table(pooler, idle_transaction_timeout="100ms")
    assert client.outline(wire.query(f"BEGIN; COPY {table} FROM STDIN") + rest).endswith("Z:E")
    assert farewell(client) == "idle transaction timeout"


@pytest.mark.parametrize(
    "mode, before",
    [
        ("transaction", "SELECT 1"),
        ("transaction", "SELECT pg_advisory_lock(1)"),
        ("transaction", "BEGIN; SELECT 1"),
        ("session", "SELECT 1"),
    ],
)
def test_no_time_runs_after_a_close_that_has_no_sync(start_pooler, mode, before):
    def waits():
        rows = pooler.console("SHOW CLIENTS")
        return [(row["wait"], row["wait_us"]) for row in rows if row["database"] == "app"]

    pooler = start_pooler(pool_mode=mode)
    client = pooler.connect()
    client.query(before)
    client.send(wire.close("s") + wire.FLUSH)
    client.until("3")
    wait_until(lambda: waits() == [("0", "0")], "the client's clock to stop")


def test_a_deferred_begin_that_has_no_server_times_out_too(start_pooler):
    pooler = start_pooler(default_pool_size=1, users={"app": "idle_transaction_timeout=200ms"})
    client, holder = pooler.connect(), pooler.connect()
    client.query("SELECT 1")
    holder.send(wire.query("SELECT pg_sleep(30)"))
    pooler.wait_for_pools(sv_active=1)
    client.send(wire.query("BEGIN"))
    assert farewell(client) == "idle transaction timeout"


def test_a_transaction_that_times_out_in_a_statement_is_cancelled_and_closed(pooler, superuser):
    client = with_table(pooler, transaction_timeout=1)
    client.query("BEGIN; INSERT INTO t VALUES (1)")
    client.send(wire.query("SELECT pg_sleep(30)"))
    errors = [(each["S"], each["M"]) for each in wire.errors(client.until_closed())]
    assert errors == [("ERROR", "transaction timeout"), ("FATAL", "transaction timeout")]
    assert rows_in_table(superuser) == 0


def test_a_long_wait_gets_one_notice_each_time(start_pooler):
    pooler = start_pooler(default_pool_size=1, query_wait_notify="30ms")
    client = pooler.connect()
    for _ in range(2):
        holder = pooler.hold_server()
        client.send(wire.query("SELECT 1"))
        assert "client being queued" in client.receive().fields()["M"]
        holder.query("SELECT pg_sleep(0.1); COMMIT")
        assert wire.outline(client.until("Z")) == "T D:1 C Z:I"


def test_an_empty_pool_is_forgotten(start_pooler):
    pooler = start_pooler(pool_idle_timeout=1, server_idle_timeout="10ms")
    pooler.connect().close()
    wait_until(lambda: len(pooler.console("SHOW POOLS")) == 1, "the pool to go")
    assert "cleaning up idle pool for user app on db app" in pooler.log
