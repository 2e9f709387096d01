"""PAUSE, RESUME, RELOAD and SHUTDOWN."""

import concurrent.futures
import select
import signal
import threading

import pytest

from support import wire
from support.client import ServerError
from support.pooler import ADMIN
from support.process import wait_until


def issue(pooler, *commands):
    """Sends commands on a new console connection, without waiting for their replies."""
    console = pooler.connect(ADMIN, database="pgbouncer")
    console.send(*map(wire.query, commands))
    return console


def tags(console, count=1):
    return [reply.body[:-1].decode() for reply in console.until("Z", count) if reply.kind == "C"]


def is_silent(client):
    return not select.select([client.socket], [], [], 0)[0]


def pending_pause(pooler, database=None, then=()):
    console = issue(pooler, f"PAUSE {database or ''}", *then)
    scope = f"'{database}' " if database else ""
    pooler.wait_for_log(f"PAUSE {scope}command issued")
    return console


def paused_databases(pooler):
    return [each["name"] for each in pooler.console("SHOW DATABASES") if each["paused"] == "1"]


def setting(pooler, key):
    return {each["key"]: each["value"] for each in pooler.console("SHOW CONFIG")}[key]


@pytest.mark.parametrize("database", [None, "app"])
def test_pause_answers_when_transactions_have_ended_and_queues_new_ones(pooler, backends, database):
    later = pooler.connect()
    holder = pooler.hold_server()
    console = pending_pause(pooler, database, then=["SHOW timezone"])
    later.send(wire.query("SELECT 'served'"))
    pooler.wait_for_pools(cl_waiting=1)
    holder.query("SELECT pg_sleep(0.05)")
    assert is_silent(console)

    holder.query("COMMIT")
    assert tags(console, 2) == ["PAUSE", "SHOW"]
    backends.wait_for(0)
    assert is_silent(later)

    assert tags(issue(pooler, f"RESUME {database or ''}")) == ["RESUME"]
    assert wire.rows(later.until("Z")) == [("served",)]


def test_pausing_one_database_leaves_the_others_alone(start_pooler, direct):
    entry = f"host=127.0.0.1 port={direct.port} dbname=app"
    pooler = start_pooler({"app": entry, "my-db": entry})
    holder = pooler.hold_server()
    pooler.console("PAUSE my-db")
    assert paused_databases(pooler) == ["my-db"]
    assert pooler.connect().value("SELECT 1") == "1"

    holder.query("COMMIT")
    assert tags(issue(pooler, "PAUSE", "RESUME", "RELOAD"), 3) == ["PAUSE", "RESUME", "RELOAD"]
    assert paused_databases(pooler) == ["my-db"]
    pooler.console('RESUME "my-db"')
    assert paused_databases(pooler) == []


def test_pause_and_resume_fail_in_pgbouncers_words(pooler):
    def refused(command):
        with pytest.raises(ServerError) as caught:
            pooler.console(command)
        assert caught.value.sqlstate == "08P01"
        return caught.value.fields["M"]

    assert refused("RESUME") == "pooler is not paused/suspended"
    assert refused("RESUME app") == "database app is not paused"
    assert refused("RESUME App") == "no such database: App"
    assert refused("PAUSE missing") == "no such database: missing"
    assert refused("PAUSE pgbouncer") == "cannot pause admin db: pgbouncer"
    pooler.console("PAUSE")
    assert refused("PAUSE") == refused("PAUSE app") == "already suspended/paused"


@pytest.mark.parametrize(
    "database, resume",
    [
        (None, lambda pooler: pooler.console("RESUME")),
        ("app", lambda pooler: pooler.console("RESUME app")),
        (None, lambda pooler: pooler.send_signal(signal.SIGUSR2)),
    ],
    ids=["all", "one", "signal"],
)
def test_a_pause_that_is_undone_meanwhile_does_not_report_success(pooler, database, resume):
    holder = pooler.hold_server()
    console = pending_pause(pooler, database)
    resume(pooler)
    assert wire.outline(console.until("Z")) == "E:57014 Z:I"
    holder.query("COMMIT")
    assert console.outline(wire.query(f"PAUSE {database or ''}")) == "C Z:I"


def test_a_pause_outlasts_the_admin_who_began_it(pooler):
    holder = pooler.hold_server()
    pending_pause(pooler, "app").close()
    wait_until(lambda: len(pooler.console("SHOW CLIENTS")) == 2, "the admin to be gone")
    holder.query("COMMIT")
    assert paused_databases(pooler) == ["app"]


@pytest.mark.threaded
def test_under_load_nothing_runs_during_a_pause_and_no_client_fails(start_pooler, superuser):
    pooler = start_pooler(default_pool_size=3)
    clients = [pooler.connect() for _ in range(8)]
    clients[0].query("CREATE TABLE work (n int)")
    stop = threading.Event()

    def work(client):
        done = 0
        while not stop.is_set():
            client.query("BEGIN; INSERT INTO work VALUES (1)")
            client.query("COMMIT")
            done += 1
        return done

    def committed():
        return int(superuser.value("SELECT count(*) FROM work"))

    with concurrent.futures.ThreadPoolExecutor(len(clients)) as threads:
        runs = [threads.submit(work, client) for client in clients]
        try:
            for scope in ["", "app"] * 4:
                pooler.console(f"PAUSE {scope}")
                before = committed()
                pooler.wait_for_pools(cl_waiting=len(clients), sv_active=0)
                assert committed() == before
                pooler.console(f"RESUME {scope}")
                wait_until(lambda: committed() > before + 20, "work to go on")
        finally:
            stop.set()
        assert sum(run.result() for run in runs) == committed()


def test_postgresql_can_restart_during_a_pause(pooler, postgres):
    client = pooler.connect()
    client.ask(wire.parse("s", "SELECT 'still here'"), wire.SYNC)
    pooler.console("PAUSE")
    client.send(wire.run("s"), wire.SYNC)
    postgres.restart()
    pooler.console("RESUME")
    assert wire.rows(client.until("Z")) == [("still here",)]


@pytest.mark.parametrize("fault", ["setting", "entry", "auth_file"])
def test_a_failed_reload_tells_the_cause_and_changes_nothing(pooler, fault):
    client = pooler.connect()
    pooler.settings["default_pool_size"] = 9
    pooler.passwords["app"] = "changed"
    del pooler.databases["app"]
    if fault == "setting":
        pooler.settings["pool_mod"] = "session"
    if fault == "entry":
        pooler.databases["third"] = "host=127.0.0.1 port=many"
    pooler.write_config()
    if fault == "auth_file":
        pooler.auth_file.unlink()

    with pytest.raises(ServerError, match="F0000: RELOAD failed, see logs") as caught:
        pooler.console("RELOAD")
    cause = caught.value.fields["D"]
    assert {"setting": "pool_mod", "entry": "third", "auth_file": "userlist.txt"}[fault] in cause
    assert cause in pooler.log
    assert setting(pooler, "default_pool_size") == "2"
    assert client.value("SELECT 1") == "1"
    assert pooler.connect(password="app-secret").value("SELECT 1") == "1"


def test_reload_applies_a_new_pool_size_to_those_connected(start_pooler, backends):
    pooler = start_pooler(default_pool_size=1)
    waiter = pooler.connect()
    holder = pooler.hold_server()
    waiter.send(wire.query("BEGIN; SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)

    pooler.settings["default_pool_size"] = 2
    pooler.reload()
    assert wire.rows(waiter.until("Z")) == [("1",)]
    assert setting(pooler, "default_pool_size") == "2"

    pooler.settings["default_pool_size"] = 1
    pooler.reload()
    for client in (holder, waiter):
        assert client.outline(wire.query("COMMIT")) == "C Z:I"
    backends.wait_for(1)


def test_reload_moves_clients_to_a_new_target_between_transactions(pooler, backends):
    client = pooler.hold_server()
    pooler.databases["app"] += " dbname=second"
    pooler.reload()
    assert [each["close_needed"] for each in pooler.console("SHOW SERVERS")].count("1") >= 1
    assert client.value("SELECT current_database()") == "app"
    client.query("COMMIT")
    assert client.value("SELECT current_database()") == "second"
    backends.wait_for(0, "datname = 'app'")


def test_a_reload_that_changes_nothing_keeps_servers_and_counters(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    client = pooler.connect()
    pid = client.value("SELECT pg_backend_pid()")
    pooler.reload()
    assert client.value("SELECT pg_backend_pid()") == pid
    assert pooler.console("SHOW STATS")[0]["total_query_count"] == "2"


def test_reload_adds_and_removes_databases_and_users(pooler):
    pooler.databases["renamed"] = pooler.databases.pop("second") + " dbname=second"
    del pooler.passwords["other"]
    pooler.reload()
    assert pooler.connect(database="renamed").value("SELECT current_database()") == "second"
    with pytest.raises(ServerError, match="no such database: second"):
        pooler.connect(database="second")
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.connect("other", "other-secret")


def test_shutdown_exits_at_once_and_answers_by_closing(pooler, backends):
    pooler.hold_server()
    pausing = pending_pause(pooler)
    assert issue(pooler, "SHUTDOWN", "SHOW VERSION").until_closed() == []
    assert pausing.until_closed() == []
    assert pooler.wait() == 0
    backends.wait_for(0)


def test_shutdown_wait_for_servers_lets_a_transaction_finish(pooler):
    pooler.connect()
    holder = pooler.hold_server()
    console = issue(pooler, "shutdown wait_for_servers")
    assert tags(console) == ["SHUTDOWN"]
    with pytest.raises(ServerError, match="pooler is shutting down"):
        console.query("RESUME")
    assert holder.outline(wire.query("COMMIT")) == "C Z:I"
    assert pooler.wait() == 0


def test_shutdown_wait_for_clients_serves_them_until_they_leave(pooler):
    client = pooler.connect()
    assert tags(issue(pooler, "SHUTDOWN WAIT_FOR_CLIENTS")) == ["SHUTDOWN"]
    assert client.value("SELECT 1") == "1"
    console = pooler.connect(ADMIN, database="pgbouncer", host=str(pooler.directory))
    assert console.table("SHOW POOLS")
    client.close()
    assert pooler.wait() == 0


def test_set_changes_one_setting_until_the_next_reload(pooler):
    pooler.settings["max_client_conn"] = 77
    pooler.write_config()
    assert tags(issue(pooler, "SET default_pool_size = 1")) == ["SET default_pool_size=1"]
    later = pooler.connect()
    pooler.hold_server()
    pooler.console("set Query_Wait_Timeout to '50ms'")
    assert setting(pooler, "max_client_conn") == "100"
    with pytest.raises(ServerError, match="query_wait_timeout"):
        later.query("SELECT 1")

    pooler.console("RELOAD")
    assert setting(pooler, "default_pool_size") == "2"
    assert setting(pooler, "max_client_conn") == "77"


@pytest.mark.parametrize(
    "assignment, cause",
    [
        ("pool_mod = session", 'did you mean "pool_mode"'),
        ("pool_mode = often", "bad value"),
        ("listen_port = 1", "needs a restart"),
        ("client_tls_sslmode = require", "needs client_tls_cert_file"),
    ],
)
def test_a_refused_set_names_the_cause_and_changes_nothing(pooler, assignment, cause):
    before = pooler.console("SHOW CONFIG")
    with pytest.raises(ServerError, match="SET failed") as refusal:
        pooler.console(f"SET {assignment}")
    assert cause in refusal.value.fields["D"]
    assert pooler.console("SHOW CONFIG") == before
