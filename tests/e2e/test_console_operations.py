"""The console's commands on connections, and the settings that turn clients away."""

import signal

import pytest

from support import wire
from support.client import ServerError
from support.pooler import ADMIN
from support.process import wait_until
from test_console_commands import is_silent, issue, paused_databases, pending_pause, tags


def state(pooler):
    return [each["key"] for each in pooler.console("SHOW STATE") if each["value"] == "yes"]


def last_words(client):
    return wire.errors(client.until_closed())[-1]["M"]


def error_of(console):
    return wire.errors(console.until("Z"))[0]["M"]


@pytest.mark.parametrize(
    "command, message",
    [
        ("DISABLE", "a database is required"),
        ("DISABLE pgbouncer", "cannot disable admin db: pgbouncer"),
        ("KILL pgbouncer", "cannot kill admin db: pgbouncer"),
        ('KILL ""', "bad arguments"),
        ("KILL x", "no such database: x"),
        ("RECONNECT x", "no such database: x"),
        ("WAIT_CLOSE x", "no such database: x"),
        ("KILL_CLIENT x", "invalid client pointer supplied"),
        ("KILL_CLIENT 1000", "client not found"),
        ("PAUSE TIMEOUT soon", "bad TIMEOUT"),
        ("PAUSE app TIMEOUT 0", "bad TIMEOUT"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(pooler, command, message):
    client = pooler.connect()
    with pytest.raises(ServerError, match=message):
        pooler.console(command)
    assert client.value("SELECT 1") == "1"


def test_disable_refuses_new_clients_alone(pooler):
    old = pooler.connect()
    pooler.console("DISABLE app")
    pooler.reload()
    with pytest.raises(ServerError, match='database "app" is disabled'):
        pooler.connect()
    assert [row["name"] for row in pooler.console("SHOW DATABASES") if row["disabled"] == "1"] == [
        "app"
    ]
    assert old.value("SELECT 1") == pooler.connect(database="second").value("SELECT 1")
    pooler.console("ENABLE app")
    assert pooler.connect().value("SELECT 1") == "1"


def test_reconnect_replaces_servers_as_they_come_free(pooler, backends):
    holder = pooler.hold_server()
    pooler.connect().query("SELECT 1")
    old = backends.pids()
    console = issue(pooler, "RECONNECT app", "WAIT_CLOSE app")
    pooler.wait_for_log("WAIT_CLOSE 'app' command issued")
    backends.wait_for(1)
    assert holder.value("SELECT pg_backend_pid()") in old
    holder.query("COMMIT")
    assert tags(console, 2) == ["RECONNECT", "WAIT_CLOSE"]
    assert holder.value("SELECT pg_backend_pid()") not in old


def test_fast_close_ends_a_session_after_its_transaction(start_pooler):
    pooler = start_pooler(pool_mode="session", server_fast_close="on")
    idle, holder = pooler.connect(), pooler.hold_server()
    idle.query("SELECT 1")
    pooler.console("RECONNECT")
    assert last_words(idle) == "database configuration changed"
    console = issue(pooler, "WAIT_CLOSE")
    assert holder.value("SELECT 1") == "1" and is_silent(console)
    assert holder.outline(wire.query("COMMIT")) == "C Z:I"
    assert last_words(holder) == "database configuration changed"
    assert tags(console) == ["WAIT_CLOSE"]


def test_kill_drops_a_database_and_leaves_it_paused(pooler, backends):
    idle, busy, other = pooler.connect(), pooler.connect(), pooler.connect(database="second")
    busy.send(wire.query("SELECT pg_sleep(30)"))
    backends.wait_until_blocked()
    pooler.console("KILL app")
    assert last_words(idle) == last_words(busy) == "database removed"
    backends.wait_for(0, "datname = 'app'")
    assert other.value("SELECT 1") == "1" and paused_databases(pooler) == ["app"]

    pooler.console("KILL")
    assert last_words(other) == "database removed"
    pooler.console("RESUME app")
    assert pooler.connect().value("SELECT 1") == "1" and paused_databases(pooler) == ["second"]


@pytest.mark.parametrize("login", [{}, {"user": ADMIN, "database": "pgbouncer"}])
def test_kill_client_drops_that_client(pooler, login):
    bystander = pooler.connect()
    victim = pooler.connect(application_name="victim", **login)
    (row,) = [row for row in pooler.console("SHOW CLIENTS") if row["application_name"] == "victim"]
    pooler.console(f"KILL_CLIENT {row['id']}")
    assert last_words(victim) == "admin forced disconnect"
    assert bystander.value("SELECT 1") == "1"


@pytest.mark.parametrize("scope", ["", "app"])
def test_a_pause_that_misses_its_deadline_undoes_itself(pooler, scope):
    pooler.hold_server()
    with pytest.raises(ServerError, match="57014: PAUSE was undone by its TIMEOUT"):
        pooler.console(f"PAUSE {scope} timeout 50ms")
    assert pooler.connect().value("SELECT 1") == "1"


def test_the_deadline_outlasts_the_command_but_ends_no_other_pause(pooler):
    client = pooler.connect()
    pooler.console("PAUSE second TIMEOUT 0.3")
    pooler.console("PAUSE second")
    with pytest.raises(ServerError, match="already suspended/paused"):
        pooler.console("PAUSE second TIMEOUT 0.1")
    pooler.console("PAUSE app TIMEOUT 0.5")
    assert client.value("SELECT 1") == "1"
    pooler.wait_for_log("resuming app: the TIMEOUT of its PAUSE has passed")
    assert paused_databases(pooler) == ["second"]


@pytest.mark.parametrize("database", [None, "app"])
def test_cancelling_a_pending_pause_undoes_it(pooler, database):
    holder = pooler.hold_server()
    console = pending_pause(pooler, database)
    console.cancel(console.key[:4] + bytes(byte ^ 1 for byte in console.key[4:]))
    holder.query("SELECT pg_sleep(0.05)")
    assert is_silent(console)
    console.cancel()
    assert error_of(console) == "canceling statement due to user request"
    assert pooler.connect().value("SELECT 1") == "1"


def test_pause_waits_for_an_abandoned_statement_to_stop(start_relayed, backends):
    pooler, relay = start_relayed()
    client = pooler.connect()
    client.send(wire.query("SELECT pg_sleep(30)"))
    backends.wait_until_blocked()
    relay.gate.clear()
    client.reset()
    pooler.wait_for_pools(sv_being_canceled=1, sv_active_cancel=1)
    console = pending_pause(pooler, "app")
    pooler.connect(database="second").query("SELECT pg_sleep(0.05)")
    assert is_silent(console)
    relay.gate.set()
    assert tags(console) == ["PAUSE"]
    assert backends.count("wait_event = 'PgSleep'") == 0


@pytest.mark.parametrize("ending", ["RESUME", "signal", "leaving"])
def test_suspend_reads_no_request_until_it_ends(pooler, superuser, ending):
    holder = pooler.hold_server()
    console = issue(pooler, "SUSPEND")
    assert tags(console) == ["SUSPEND"] and state(pooler) == ["suspended"]
    holder.send(wire.query("COMMIT"))
    with pytest.raises(ServerError, match="already suspended/paused"):
        pooler.console("PAUSE")
    superuser.query("SELECT pg_sleep(0.05)")
    assert is_silent(holder)
    if ending == "RESUME":
        console.query("RESUME")
    elif ending == "signal":
        pooler.send_signal(signal.SIGUSR2)
    else:
        console.close()
    assert wire.outline(holder.until("Z")) == "C Z:I"
    assert state(pooler) == ["active"]


def test_suspend_drops_a_client_that_takes_no_replies(start_pooler):
    pooler = start_pooler(suspend_timeout="50ms")
    client = pooler.connect(host=str(pooler.directory))
    client.send(wire.query("SELECT repeat('x', 1000) FROM generate_series(1, 20000)"))
    wait_until(
        lambda: any(
            int(row["send_avail"]) >= 256 * 1024 for row in pooler.console("SHOW ACTIVE_SOCKETS")
        ),
        "the replies to be stuck",
    )
    pooler.console("SUSPEND")
    assert "closing because: suspend_timeout" in pooler.log


@pytest.mark.parametrize("limit", ["max_db_client_connections", "max_user_client_connections"])
def test_clients_are_limited_by_database_and_by_user(start_pooler, limit):
    pooler = start_pooler(stats_users="app", **{limit: 2})
    first, _ = pooler.connect(), pooler.connect()
    with pytest.raises(ServerError, match=rf"client connections exceeded \({limit}\)"):
        pooler.connect()
    pooler.connect("other", database="second")
    admins = [pooler.connect(ADMIN, database="pgbouncer") for _ in range(3)]
    with pytest.raises(ServerError, match=limit):
        pooler.connect(database="pgbouncer")
    users = {row["name"]: row for row in admins[0].table("SHOW USERS")}
    assert [users[name]["current_client_connections"] for name in (ADMIN, "app")] == ["3", "2"]
    first.send(wire.TERMINATE)
    first.until_closed()
    assert pooler.connect().value("SELECT 1") == "1"


@pytest.mark.parametrize("sql", ["SELECT 1", "BEGIN"])
def test_disable_pqexec_refuses_simple_queries(start_pooler, sql):
    client = start_pooler(disable_pqexec="on").connect()
    assert client.outline(wire.extended("SELECT 1"), wire.SYNC) == "1 2 D:1 C Z:I"
    client.send(wire.query(sql))
    assert last_words(client) == "PQexec disallowed"


def test_a_login_gets_the_configured_notice(start_pooler):
    greeting = start_pooler(login_notify_message="Mind the gap; really").connect().greeting
    assert [each.fields()["M"] for each in greeting if each.kind == "N"] == ["Mind the gap; really"]


def test_the_tables_of_sockets_agree_and_hold_no_secret(start_pooler):
    pooler = start_pooler(users={"app": "pool_size=3"})
    pooler.hold_server()
    with pooler.app().open_socket() as logging_in:
        logging_in.sendall(b"\0")
        console = pooler.connect(ADMIN, database="pgbouncer")
        sockets = console.table("SHOW SOCKETS")
        lists = dict(console.query("SHOW LISTS"))
    assert sorted(row["state"] for row in sockets) == ["cl_active"] * 2 + ["cl_login", "sv_active"]
    assert len({row["id"] for row in sockets}) == 4 and len(sockets[0]) == 28
    assert (lists["used_clients"], lists["login_clients"], lists["used_servers"]) == ("3", "1", "1")
    assert {row["name"]: row["used"] for row in console.table("SHOW MEM")}["server_cache"] == "1"

    user = {row["name"]: row for row in console.table("SHOW USERS")}["app"]
    assert (user["pool_size"], user["current_connections"]) == ("        3", "1")

    fds = console.table("SHOW FDS")
    (server,) = [row for row in fds if row["task"] == "server"]
    (client,) = [row for row in fds if row["fd"] == server["link"]]
    assert (client["user"], client["client_encoding"]) == ("app", "UTF8")
    assert sorted(row["addr"] for row in fds if row["task"] == "pooler") == ["127.0.0.1", "unix"]
    assert {(row["cancel"], row["password"], row["scram_client_key"]) for row in fds} == {
        ("0", None, None)
    }
