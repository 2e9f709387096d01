"""A server goes away: only what is in flight fails, and nothing is ever run twice."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import wire
from support.checked_load import IDLE, LOGIN, QUEUED, CheckedLoad
from support.monitoring import wait_for_monitor
from support.process import wait_until
from support.standby import entry_for
from support.wire import SYNC, errors, outline, query

INSERT = "INSERT INTO t VALUES (1)"
RECALLED = "its request will go to another"


@contextlib.contextmanager
def frozen(pid):
    def states():
        return {each.read_text().rpartition(")")[2].split()[0]
                for each in Path(f"/proc/{pid}/task").glob("*/stat")}

    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: states() == {"T"}, "the process to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


REQUESTS = {
    "query": (query(INSERT), "C Z:I"),
    "unnamed": (wire.extended(INSERT) + SYNC, "1 2 C Z:I"),
    "prepared": (wire.run("insert") + SYNC, "2 C Z:I"),
    "named": (wire.parse("new", INSERT) + wire.run("new") + SYNC, "1 2 C Z:I"),
    "pipeline": (query("BEGIN") + query(INSERT) + query("COMMIT"), "C Z:T C Z:T C Z:I"),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_request_that_is_given_to_a_dead_server_goes_to_another(
    start_pooler, backends, superuser, kind
):
    """The pooler wakes to find the request first, and the backend's end second."""
    request, expected = REQUESTS[kind]
    pooler = start_pooler(default_pool_size=1, workers=1)
    client = pooler.connect()
    client.query("CREATE TABLE t (n int); SET work_mem = '5MB'")
    client.ask(wire.parse("insert", INSERT), SYNC)
    pooler.wait_for_pools(sv_idle=1)
    with frozen(pooler.pid):
        client.send(request)
        backends.terminate()
    assert outline(client.until("Z", expected.count("Z"))) == expected
    assert RECALLED in pooler.log
    assert client.value("SHOW work_mem") == "5MB"
    assert superuser.value("SELECT count(*) FROM t") == "1"


def test_a_request_that_goes_to_another_is_not_sent_to_the_first_as_well(
    start_relayed, backends, superuser
):
    """Behind a proxy, the backend may outlive the end that the pooler sees."""
    pooler, relay = start_relayed(default_pool_size=1, workers=1)
    client = pooler.connect()
    first = client.value("CREATE TABLE t (n int); SELECT pg_backend_pid()")
    pooler.wait_for_pools(sv_idle=1)
    with frozen(pooler.pid):
        client.send(query(INSERT))
        relay.stop_sending()
    assert outline(client.until("Z")) == "C Z:I"
    backends.wait_for(0, f"pid = {first}")
    assert superuser.value("SELECT count(*) FROM t") == "1"


def cut_at(tag):
    def cut(data):
        if tag in data:
            raise OSError
        return [data]

    return cut


def test_a_write_whose_reply_is_lost_is_not_run_again(start_relayed, superuser):
    pooler, _ = start_relayed(cut_at(b"INSERT 0 1"))
    client = pooler.connect()
    client.query("CREATE TABLE t (n int)")
    client.send(query(INSERT))
    assert errors(client.until_closed())[0]["S"] == "FATAL"
    assert pooler.connect().value("SELECT count(*) FROM t") == "1"
    assert RECALLED not in pooler.log


NEW_TABLE = "DROP TABLE IF EXISTS u; CREATE TABLE u (n serial PRIMARY KEY)"
LOUD = "RETURNS int LANGUAGE sql AS $$SELECT set_config('app.n', '1', false)::int$$"


@pytest.mark.parametrize("ddl, value, overlaps, stays", [
    (NEW_TABLE, "1", False, True),
    ("ALTER TABLE t ALTER n SET DEFAULT 2", "quiet()", True, True),
    (NEW_TABLE, "loud()", False, False),
    (NEW_TABLE, "1 /* beside a large statement */", False, False),
    ("ALTER TABLE t ALTER n SET DEFAULT loud()", "DEFAULT", False, False),
    (f"CREATE OR REPLACE FUNCTION quiet() {LOUD}", "quiet()", True, False),
], ids=["table", "default", "loud call", "large", "loud default", "loud body"])
def test_a_client_outlives_the_reading_of_its_session_unless_it_may_have_made_state(
    start_relayed, direct, ddl, value, overlaps, stays
):
    """DDL has put the hazard list out of date, and the server goes just after the reply."""
    seen = []

    def cut_after_insert(data):
        if len(seen) == 1 or b"INSERT 0 1" in data:
            seen.append(data)
            if len(seen) == 2:
                raise OSError
        return [data]

    with direct.connect() as owner:
        owner.query(f"CREATE TABLE t (n int); CREATE FUNCTION loud() {LOUD};"
                    "CREATE FUNCTION quiet() RETURNS int LANGUAGE sql AS 'SELECT 1'")
    pooler, _ = start_relayed(cut_after_insert)
    client, migration = pooler.connect(), pooler.connect()

    # The list is refreshed as a server opens or is released, or after any transaction but DDL.
    migration.query("SELECT pg_advisory_lock(1)")
    client.query("SET work_mem = '5MB'")
    client.query("BEGIN; SELECT 1" if overlaps else "SELECT 1")

    def outdate():
        migration.query("ROLLBACK")
        migration.query(ddl)
        migration.query("BEGIN")
        return "outdated" in [row["state"] for row in pooler.console("SHOW HAZARDS")]

    wait_until(outdate, "the list to be out of date")
    if "large" in value:
        client.send(wire.parse("large", f"SELECT '{'x' * 5_000_000}'"))
    client.query(f"INSERT INTO t VALUES ({value})" + "; COMMIT" * overlaps)
    pooler.wait_for_log("closing because: server conn crashed?")
    if stays:
        assert client.value("SELECT count(*) || current_setting('work_mem') FROM t") == "15MB"
    else:
        assert errors(client.until_closed())[0]["S"] == "FATAL"


def test_ddl_whose_reply_is_lost_puts_the_hazard_list_out_of_date(start_relayed):
    pooler, _ = start_relayed(cut_at(b"CREATE FUNCTION\0"))
    client = pooler.connect()
    client.send(query(f"CREATE FUNCTION loud() {LOUD}"))
    assert errors(client.until_closed())[0]["S"] == "FATAL"
    assert "outdated" in [row["state"] for row in pooler.console("SHOW HAZARDS")]


def kill_a_backend(server):
    ((pid,),) = server.sql("SELECT min(pid) FROM pg_stat_activity WHERE usename = 'app'")
    crashes = server.log.count("reinitializing")
    os.kill(int(pid), signal.SIGKILL)
    wait_until(lambda: server.log.count("reinitializing") > crashes, "the others to end")


def kill_the_postmaster(server):
    """A new one refuses to start while a process of the old one is left."""
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    server.stop(signal.SIGKILL)

    def has_ended(pid):
        with contextlib.suppress(OSError):
            return not Path(f"/proc/{pid}/maps").read_text()
        return True

    wait_until(lambda: all(map(has_ended, children)), "its children to end")


OUTAGES = {
    "fast": lambda server: server.stop(signal.SIGINT),
    "immediate": lambda server: server.stop(signal.SIGQUIT),
    "backend": kill_a_backend,
    "postmaster": kill_the_postmaster,
}


@pytest.mark.parametrize("kind", OUTAGES)
def test_only_what_is_in_flight_fails(start_pooler, primary, kind):
    pooler = start_pooler({"app": entry_for(primary)}, default_pool_size=3, auth_type="plain")
    with CheckedLoad(pooler.app(), clients=30, silent=5, prepared=True, sets=True) as load:
        load.wait_for_progress()
        OUTAGES[kind](primary)
        gone = time.monotonic()
        if kind != "backend":
            wait_until(lambda: pooler.pool_count("cl_waiting") >= 25, "clients to queue")
            primary.start()
        load.wait_for_progress()
    load.report.check(primary.endpoint("app", "app-secret", "app"))
    assert not load.report.failed(IDLE, QUEUED, LOGIN)
    assert len(load.report.failures) <= 3
    assert all(each.sent < gone for each in load.report.failures)


def test_a_smart_shutdown_gets_its_connections_back_and_logins_wait(start_pooler, primary):
    pooler = start_pooler({"app": entry_for(primary)}, query_wait_notify=0, monitor_user="app",
                          monitor_interval="50ms")
    wait_for_monitor(pooler, state="connected")
    listener = pooler.connect()
    listener.query("LISTEN news")
    holder, waiter = pooler.hold_server(), pooler.connect()
    os.kill(primary.pid, signal.SIGTERM)
    wait_until(lambda: "smart shutdown" in primary.log, "the shutdown to begin")
    waiter.send(query("SELECT 1"))
    wait_until(lambda: pooler.console("SHOW HOSTS")[0]["state"] == "refusing", "the refusal")
    wait_until(lambda: "1" in [row["close_needed"] for row in pooler.console("SHOW SERVERS")],
               "the news")
    assert holder.outline(query("COMMIT")) == "C Z:I"
    assert errors(listener.until_closed())[0]["C"] == "08006"
    primary.stop(signal.SIGTERM)
    assert "database system is shut down" in primary.log.rpartition("smart shutdown")[2]
    with ThreadPoolExecutor() as threads:
        newcomer = threads.submit(pooler.connect, search_path="public")
        pooler.wait_for_pools(cl_waiting=2)
        primary.start()
        assert newcomer.result().value("SELECT 1") == "1"
    assert outline(waiter.until("Z")) == "T D:1 C Z:I"
    assert holder.value("SELECT 1") == "1"
