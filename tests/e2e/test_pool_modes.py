"""When a server goes back to the pool, and in what state."""

import socket

import pytest

from support.process import wait_until
from support.wire import SYNC, errors, extended, outline, parse, query, run

PID = "SELECT pg_backend_pid()"


def test_transaction_mode_lends_a_server_for_one_transaction(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    pid = a.value(f"BEGIN; {PID}")
    b.send(query(PID))
    pooler.wait_for_pools(cl_waiting=1)
    assert a.outline(query("SELECT 1 / 0")) == "E:22012 Z:E"
    assert pooler.pool_count("cl_waiting") == 1
    a.query("ROLLBACK")
    assert b.outline() == f"T D:{pid} C Z:I"


def test_session_mode_is_the_default_and_lends_until_the_client_leaves(start_pooler):
    pooler = start_pooler(pool_mode=None, default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    pid = a.value(PID)
    b.send(query(PID))
    pooler.wait_for_pools(cl_waiting=1)
    assert a.value(PID) == pid
    a.close()
    assert b.outline() == f"T D:{pid} C Z:I"


def test_session_mode_shows_no_unnamed_statement_of_the_poolers(start_pooler):
    pooler = start_pooler(pool_mode="session", default_pool_size=1)
    for _ in range(2):  # the second is greeted without a server, so its settings go ahead unawaited
        with pooler.connect(application_name="mine") as client:
            assert client.outline(run(""), SYNC) == "E:26000 Z:I"
            client.query("PREPARE pgsluice AS SELECT 1")
            client.query("RESET application_name")
            assert client.outline(run(""), SYNC) == "E:26000 Z:I"
            client.query("BEGIN; RESET application_name")
            assert client.value("EXECUTE pgsluice") == "1"


def test_session_mode_shows_no_unnamed_statement_of_another_mode(start_pooler, direct):
    shared = f"host={direct.host} port={direct.port} dbname=app user=app"
    pooler = start_pooler(databases={"app": shared}, users={"other": "pool_mode=session"},
                          passwords={"app": direct.password, "other": "x"}, default_pool_size=1)
    assert pooler.connect().outline(extended("SELECT 1"), SYNC) == "1 2 D:1 C Z:I"
    assert pooler.connect("other", "x").outline(run(""), SYNC) == "E:26000 Z:I"


def test_a_slow_reader_gets_all_that_its_server_said_before_it_ended(start_pooler):
    pooler = start_pooler(pool_mode="session", tcp_socket_buffer=16384)
    reader = pooler.connect()
    reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    pid = reader.value(PID)

    # More than the sockets hold, and too little to pause its server.
    reader.send(query("SELECT repeat('x', 250000)"))
    reader.send(query("SELECT pg_terminate_backend(pg_backend_pid())"))
    wait_until(lambda: pid not in [row["remote_pid"] for row in pooler.console("SHOW SERVERS")],
               "its server to go")
    replies = reader.until_closed()
    assert [reply.kind for reply in replies][:4] == ["T", "D", "C", "Z"]
    assert errors(replies)[0]["C"] == "57P01"


def test_session_state_lasts_for_the_session_and_no_longer(start_pooler):
    pooler = start_pooler(pool_mode="session", default_pool_size=1)
    state = """SELECT current_setting('work_mem'), to_regclass('scratch') IS NOT NULL,
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'),
        (SELECT count(*) FROM pg_listening_channels())"""
    for _ in range(2):
        with pooler.connect() as client:
            assert client.query(state) == [("4MB", "f", "0", "0")]
            client.query("SET work_mem = '7MB'; CREATE TEMP TABLE scratch (); LISTEN news")
            client.query("SELECT pg_advisory_lock(1); PREPARE q AS SELECT 1")
            assert client.outline(parse("s", "SELECT 2"), run("s"), SYNC) == "1 2 D:2 C Z:I"
            assert client.value("EXECUTE q") == "1"
            assert client.query(state) == [("7MB", "t", "1", "1")]


def test_an_idle_session_hears_notifications(start_pooler, superuser):
    a = start_pooler(pool_mode="session").connect()
    a.query("LISTEN news")
    superuser.query("NOTIFY news, 'extra'")
    kind, body = a.receive()
    assert (kind, body[4:]) == ("A", b"news\0extra\0")


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_the_reset_query_runs_between_sessions_only(start_pooler, direct, mode):
    with direct.connect() as owner:
        owner.query("CREATE TABLE resets ()")
    pooler = start_pooler(
        pool_mode=mode, default_pool_size=1, server_reset_query="INSERT INTO resets DEFAULT VALUES"
    )
    for _ in range(3):
        with pooler.connect() as client:
            count = client.value("SELECT count(*) FROM resets")
    assert (int(count) >= 2) if mode == "session" else (count == "0")


def test_a_server_whose_reset_fails_is_not_lent_again(start_pooler):
    pooler = start_pooler(pool_mode="session", default_pool_size=1, server_reset_query="SELEC")
    with pooler.connect() as a:
        a.query("SET work_mem = '7MB'")
    assert pooler.connect().value("SHOW work_mem") == "4MB"


def test_statement_mode_shares_a_server_between_statements(start_pooler):
    pooler = start_pooler(pool_mode="statement", default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    a.ask(parse("s", PID), SYNC)
    pid = b.value(f"BEGIN; {PID}; COMMIT")
    assert a.outline(run("s"), SYNC) == f"2 D:{pid} C Z:I"


@pytest.mark.parametrize(
    "begin",
    [query("BEGIN; INSERT INTO t VALUES (1)"), extended("BEGIN") + SYNC],
    ids=["simple", "extended"],
)
def test_statement_mode_refuses_an_open_transaction(start_pooler, begin):
    pooler = start_pooler(pool_mode="statement", default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    b.query("CREATE TABLE t (k int)")
    a.send(begin)
    replies = a.until_closed()
    assert "transaction blocks not allowed in statement pooling mode" in errors(replies)[0]["M"]
    assert "Z:T" not in outline(replies)
    assert b.outline(query("SELECT count(*) FROM t")) == "T D:0 C Z:I"


def test_a_users_mode_beats_the_databases_which_beats_the_global_one(start_pooler, postgres):
    server = f"host=127.0.0.1 port={postgres.port}"
    pooler = start_pooler(
        {"app": f"{server} pool_mode=statement", "second": server},
        users={"other": "pool_mode=session"},
    )
    want = {("app", "app"): "statement", ("app", "other"): "session"}
    want["second", "app"] = "transaction"
    for database, user in want:
        pooler.connect(user, database=database).query("SELECT 1")
    modes = {(p["database"], p["user"]): p["pool_mode"] for p in pooler.console("SHOW POOLS")}
    assert {pool: modes[pool] for pool in want} == want


@pytest.mark.parametrize("own, role, want", [
    (None, "session", "session"), (None, "transaction", "transaction"),
    ("transaction", "session", "transaction"),
])
def test_the_mode_of_an_entrys_user_is_that_of_its_clients(start_pooler, direct, own, role, want):
    entry = f"host={direct.host} port={direct.port} user=app pool_mode=statement"
    users = {"app": f"pool_mode={role}", "other": f"pool_mode={own}" if own else "pool_size=1"}
    pooler = start_pooler({"app": entry}, {"app": direct.password, "other": "x"}, users)
    early = pooler.connect("other")
    pooler.reload()
    for client in early, pooler.connect("other"):
        assert client.outline(query("BEGIN; SELECT 1")) == "C T D:1 C Z:T"
        client.query("COMMIT")
    pooler.wait_for_pools(sv_active=2 if want == "session" else 0)


@pytest.mark.parametrize("reset", ["DISCARD ALL", "RESET ALL"])
def test_settings_outlive_a_reset_query_that_always_runs(start_pooler, reset):
    pooler = start_pooler(
        default_pool_size=1, server_reset_query_always=1, server_reset_query=reset
    )
    a = pooler.connect(search_path="tenant")
    assert [a.value("SHOW search_path") for _ in range(3)] == ["tenant"] * 3


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_what_discard_all_leaves_of_connect_query_stays_so(start_pooler, postgres, mode):
    entry = f"host=127.0.0.1 port={postgres.port} connect_query='SET work_mem = 7777'"
    pooler = start_pooler({"app": entry}, default_pool_size=1, pool_mode=mode)
    a = pooler.connect()
    a.query("DISCARD ALL")
    first = a.value("SHOW work_mem")
    if mode == "transaction":
        pooler.connect().query("SELECT 1")
    assert a.value("SHOW work_mem") == first


def test_a_reload_changes_the_mode_of_connected_clients(start_pooler):
    pooler = start_pooler(pool_mode="session", default_pool_size=1)
    a = pooler.connect()
    pooler.settings["pool_mode"] = "transaction"
    pooler.reload()
    assert a.value(PID) == pooler.connect().value(PID)


def test_one_clients_idle_session_timeout_ends_no_shared_server(start_pooler, direct):
    pooler = start_pooler(default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    if not a.query("SELECT FROM pg_settings WHERE name = 'idle_session_timeout'"):
        pytest.skip("needs PostgreSQL 14")
    pid = a.value(f"SET idle_session_timeout = 800; {PID}")
    with direct.connect(idle_session_timeout="900") as clock:
        clock.until_closed()
    assert b.value(PID) == pid
