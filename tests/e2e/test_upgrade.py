"""A live upgrade, as each kind of client sees it."""

import dataclasses
import os
import re
import resource
import signal
import threading
from pathlib import Path

import pytest

from support import wire
from support.certificates import LOOPBACK_NAMES, Authority
from support.checked_load import CheckedLoad
from support.client import Client, ServerError
from support.pooler import ADMIN
from support.postgres import Postgres
from support.process import PATIENCE, scratch_directory, wait_until

PID = "SELECT pg_backend_pid()"


@pytest.fixture(scope="module")
def pki():
    with scratch_directory("pki-", unprivileged=True) as directory:
        authority = Authority(directory, "ours")
        yield authority, authority.issue("host", LOOPBACK_NAMES)


@pytest.fixture
def start(start_pooler, pki):
    def start(*arguments, **settings):
        tls = {"client_tls_sslmode": "allow", **pki[1].settings("client")}
        return start_pooler(*arguments, **tls | settings)

    return start


@pytest.fixture(params=["plain", "tls"])
def way(request, pki):
    """Gives an Endpoint the kind of connection under test."""
    context = pki[0].client() if request.param == "tls" else None
    return lambda endpoint: dataclasses.replace(endpoint, tls=context)


def upgrade(pooler, times=1):
    for _ in range(times):
        assert pooler.take_over()


def wait_until_handed_over(pooler):
    for old in pooler.retired:
        pooler.wait_for_log(f"old process {old.pid} has nothing more to hand over")


def test_a_session_goes_on_with_all_that_it_had(start, way):
    pooler = start(default_pool_size=1)
    with way(pooler.app()).connect(application_name="mine") as client:
        client.query("CREATE SEQUENCE numbers; SET work_mem = '7MB'; PREPARE q AS SELECT 5")
        client.ask(wire.parse("named", "SELECT $1::int + 1"), wire.SYNC)
        backend = client.value("SELECT pg_backend_pid() FROM nextval('numbers')")
        client.ask(wire.parse("", "SELECT 'unnamed'"), wire.SYNC)
        (before,) = [row for row in pooler.console("SHOW CLIENTS") if row["user"] == "app"]

        upgrade(pooler, 3)
        wait_until_handed_over(pooler)
        (after,) = [row for row in pooler.console("SHOW CLIENTS") if row["user"] == "app"]
        for column in ("id", "addr", "port", "tls", "prepared_statements"):
            assert after[column] == before[column]
        assert wire.rows(client.ask(wire.run(""), wire.SYNC)) == [("unnamed",)]
        assert wire.rows(client.ask(wire.run("named", "1"), wire.SYNC)) == [("2",)]
        assert client.value("SELECT currval('numbers')") == "1"
        assert client.query("EXECUTE q; SHOW work_mem") == [("5",), ("7MB",)]
        client.query("RESET ALL")
        assert client.value("SHOW application_name") == "mine"
        assert client.value(PID) == backend
        assert pooler.connect().value("SHOW work_mem") != "7MB"

        # Only the process that has its TLS is needed.
        first, *others = pooler.retired
        assert [old.wait(PATIENCE) for old in others] == [0, 0]
        assert not client.endpoint.tls or first.poll() is None
    assert first.wait(PATIENCE) == 0


def test_a_server_moves_with_the_statements_that_the_pooler_keeps_on_it(start):
    pooler = start(default_pool_size=1)
    with pooler.connect() as changed, pooler.connect() as plain:
        backend = plain.value("SELECT pg_backend_pid()")
        for size in "7MB", "8MB", "9MB":
            changed.query(f"SET work_mem = '{size}'")
            assert plain.value("SHOW work_mem") == "4MB"
            assert changed.value("SHOW work_mem") == size
            assert plain.value("SELECT count(*) > 0 FROM pg_prepared_statements") == "t"
            upgrade(pooler)
        assert plain.value("SELECT pg_backend_pid()") == backend


def test_large_statements_and_unread_replies_move(start, way):
    pooler = start()
    text = "x" * 300_000
    with way(pooler.app()).connect() as client:
        client.ask(wire.parse("large", f"SELECT '{text}' FROM generate_series(1, 30)"), wire.SYNC)
        client.send(wire.run("large"), wire.SYNC, wire.run("large"), wire.SYNC)
        for _ in range(2):
            upgrade(pooler)
            assert wire.rows(client.until("Z")) == [(text,)] * 30
        wait_until_handed_over(pooler)
        assert client.value(f"SELECT length('{text * 10}')") == "3000000"
        assert wire.rows(client.ask(wire.run("large"), wire.SYNC)) == [(text,)] * 30


def test_transactions_and_queues_span_upgrades_within_pool_size(start, way, server_limit):
    server_limit("ROLE app", 1)
    pooler = start(default_pool_size=1)
    connect = way(pooler.app()).connect
    with connect() as writer, connect() as queued, connect() as torn, connect() as begun:
        writer.query("CREATE TABLE spans (n int)")
        writer.query("BEGIN; INSERT INTO spans VALUES (1)")
        queued.send(wire.query("SELECT count(*) FROM spans"), wire.extended("SELECT 2"), wire.SYNC)
        request = wire.query("SELECT 'torn'")
        torn.send(request[:9])
        begun.query("BEGIN")
        pooler.wait_for_pools(cl_waiting=2)

        upgrade(pooler, 3)
        pooler.wait_for_pools(cl_waiting=2, sv_active=1)
        assert [old.wait(PATIENCE) for old in pooler.retired[1:]] == [0, 0]
        begun.send(wire.query("INSERT INTO spans SELECT 2 WHERE false"), wire.query("ROLLBACK"))
        writer.query("COMMIT")
        assert wire.outline(begun.until("Z", 2)).count("Z:T") == 1
        assert wire.rows(queued.until("Z", 2)) == [("1",), ("2",)]
        assert wire.rows(torn.ask(request[9:])) == [("torn",)]
        wait_until_handed_over(pooler)


def test_a_queue_keeps_its_order_and_its_waits(start, way):
    pooler = start(default_pool_size=1, query_wait_notify=1)
    connect = way(pooler.app()).connect
    holder = pooler.hold_server()
    holder.query("CREATE TABLE turns (turn serial, client int)")
    with connect() as first, connect() as second, connect() as third:
        clients = [third, first, second]
        for number, client in enumerate(clients):
            client.send(wire.query(f"INSERT INTO turns (client) VALUES ({number})"))
            pooler.wait_for_pools(cl_waiting=number + 1)
        for client in clients:
            assert client.receive().kind == "N"
        upgrade(pooler, 2)
        pooler.wait_for_pools(cl_waiting=3)
        assert pooler.pool_count("maxwait") >= 1
        holder.query("COMMIT")
        assert [wire.outline(client.until("Z")) for client in clients] == ["C Z:I"] * 3
    assert holder.query("SELECT client FROM turns ORDER BY turn") == [("0",), ("1",), ("2",)]


def test_a_wait_and_the_transaction_that_it_has_failed_go_on(start, way):
    pooler = start(default_pool_size=1, query_wait_notify=1, defer_begin="off")
    pooler.hold_server()
    with way(pooler.app()).connect() as client:
        client.send(wire.query("BEGIN"))
        assert client.receive().kind == "N"
        pooler.settings["query_wait_timeout"] = "100ms"
        pooler.write_config()
        upgrade(pooler)
        (error,) = [each.fields() for each in client.until("Z") if each.kind == "E"]
        assert int(re.findall(r"It waited (\d+) ms", error["D"])[0]) >= 1000
        upgrade(pooler)
        assert pooler.retired[1].wait(PATIENCE) == 0
        assert client.outline(wire.query("SELECT 1")) == "E:25P02 Z:E"
        assert client.outline(wire.query("ROLLBACK")) == "C Z:I"


def test_a_pin_that_comes_late_is_kept_and_counted(start):
    pooler = start(max_pinned_connections=1)
    late, other = pooler.connect(), pooler.connect()
    late.query("CREATE TEMP TABLE mine ()")
    late.query("BEGIN; TABLE mine")
    upgrade(pooler)
    other.query("CREATE TEMP TABLE mine ()")
    late.query("COMMIT")
    wait_until_handed_over(pooler)
    assert late.query("TABLE mine") == []
    other.query("DROP TABLE mine")
    with pytest.raises(ServerError, match="max_pinned_connections"):
        other.query("CREATE TEMP TABLE mine ()")


def test_a_server_that_moves_with_its_client_counts_for_its_workload(start):
    pooler = start(pool_mode="session")
    pooler.workloads = {"jobs": "application_name=cron max_servers=1"}
    pooler.reload()
    owner, other = (pooler.connect(application_name="cron") for _ in range(2))
    owner.query("SELECT 1")
    upgrade(pooler)
    wait_until_handed_over(pooler)
    other.send(wire.query("SELECT 2"))
    pooler.wait_for_pools(cl_waiting=1, sv_active=1)
    (row,) = (row for row in pooler.console("SHOW WORKLOADS") if row["workload"] == "jobs")
    assert row["cl_capped"] == "1"
    owner.close()
    assert wire.rows(other.until("Z")) == [("2",)]


def test_a_listener_moves_within_the_smallest_budget(start, superuser):
    pooler = start(max_db_connections=2)
    client = pooler.connect()
    client.query("LISTEN news")
    upgrade(pooler)
    wait_until_handed_over(pooler)
    superuser.query("NOTIFY news")
    client.until("A")
    assert client.value("SELECT 2") == "2"


def test_a_first_listener_that_commits_in_the_old_process_frees_its_slot(start, superuser):
    pooler = start(default_pool_size=1)
    client = pooler.connect()
    client.query("BEGIN; LISTEN news")
    upgrade(pooler)
    client.query("COMMIT")
    superuser.query("NOTIFY news")
    client.until("A")
    assert pooler.connect().value("SELECT 2") == "2"
    wait_until_handed_over(pooler)


def test_the_portal_of_a_deferred_begin_moves(start):
    pooler = start(default_pool_size=1)
    client, holder = pooler.connect(), pooler.connect()
    holder.ask(wire.query("SELECT 1"), wire.query("BEGIN; SELECT 1"), ready=2)
    assert client.outline(wire.extended("BEGIN"), wire.SYNC).endswith("C Z:T")
    upgrade(pooler)
    pooler.wait_for_pools(cl_waiting=1)
    holder.query("COMMIT")
    assert client.outline(wire.describe("", "P"), wire.SYNC) == "n Z:T"


def test_it_is_refused_if_there_are_no_descriptors_to_relay_with(start, pki):
    pooler = start()
    endpoint = dataclasses.replace(pooler.app(), tls=pki[0].client())
    clients = [endpoint.connect() for _ in range(10)]
    resource.prlimit(pooler.pid, resource.RLIMIT_NOFILE, (80, 80))
    assert not pooler.take_over()
    assert "could not relay TLS: the connections need" in pooler.log
    for client in clients:
        with client:
            assert client.value("SELECT 2") == "2"


@pytest.mark.parametrize("pool_mode", ["session", "transaction"])
def test_a_client_that_owns_its_server_takes_it_along(start, way, pool_mode):
    pooler = start(pool_mode=pool_mode, default_pool_size=1)
    with way(pooler.app()).connect() as client:
        client.query("CREATE TEMP TABLE mine AS SELECT 1; SELECT pg_advisory_lock(1)")
        client.ask(wire.parse("named", "TABLE mine"), wire.SYNC)
        upgrade(pooler, 2)
        wait_until_handed_over(pooler)
        assert wire.rows(client.ask(wire.run("named"), wire.SYNC)) == [("1",)]
        backend = client.value(PID)
    other = pooler.connect()
    assert other.query("SELECT pg_backend_pid(), to_regclass('mine')") == [(backend, None)]


def test_a_session_moves_after_a_reset_in_a_portal(start):
    pooler = start(pool_mode="session")
    client = pooler.connect(application_name="mine")
    client.ask(wire.extended("RESET ALL"), wire.SYNC)
    upgrade(pooler)
    wait_until_handed_over(pooler)
    assert client.value("SHOW application_name") == "mine"


def test_a_server_with_tls_stays_with_its_client_or_is_replaced(start, pki):
    with Postgres(pki[1].postgres_settings()) as server:
        server.sql("CREATE ROLE app LOGIN PASSWORD 'app-secret' CONNECTION LIMIT 2")
        server.sql("CREATE DATABASE app OWNER app")
        pooler = start({"app": f"host=127.0.0.1 port={server.port} sslmode=require pool_size=2"})
        pinned, other = pooler.connect(), pooler.connect()
        pinned.query("CREATE TEMP TABLE mine ()")
        backend = other.value(PID)
        upgrade(pooler, 2)
        other.send(wire.query("SELECT pg_sleep(60)"))
        with server.endpoint().connect() as watcher:
            wait_until(lambda: watcher.query(
                "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "the query")
        other.cancel()
        assert wire.outline(other.until("Z")) == "T E:57014 Z:I"
        wait_until(lambda: other.value(PID) != backend, "a new server")
        assert pinned.query("TABLE mine") == []
        pinned.query("DROP TABLE mine")
        assert pooler.retired[0].wait(PATIENCE) == 0
        assert pinned.value("SELECT 2") == "2"
        assert "too many connections" not in server.log


@pytest.mark.threaded
def test_cancel_keys_work_wherever_the_query_runs(start, way, backends):
    pooler = start(workers=4)
    clients = [way(pooler.app()).connect() for _ in range(4)]

    def cancel_all():
        backends.wait_until_blocked(len(clients))
        for client in clients:
            client.cancel()
            assert wire.outline(client.until("Z")) == "T E:57014 Z:I"

    for client in clients:
        client.send(wire.query("SELECT pg_sleep(60)"))
    backends.wait_until_blocked(len(clients))
    pooler.settings["workers"] = 3
    pooler.write_config()
    upgrade(pooler, 2)
    cancel_all()
    wait_until_handed_over(pooler)
    for client in clients:
        client.send(wire.query("SELECT pg_sleep(60)"))
    cancel_all()
    for client in clients:
        client.close()


@pytest.mark.threaded
def test_no_notification_is_lost_or_doubled(start, way, direct):
    pooler = start(default_pool_size=3)
    clients = [way(pooler.app()).connect() for _ in range(12)]
    for client in clients:
        client.query("LISTEN news")
    clients[0].query("BEGIN; SELECT 1")
    is_over = threading.Event()
    sent = []

    def notify():
        with direct.connect() as sender:
            while not is_over.wait(0.001):
                sender.query(f"NOTIFY news, '{len(sent)}'")
                sent.append(str(len(sent)))
            sender.query("NOTIFY news, 'end'")

    sender = threading.Thread(target=notify)
    sender.start()
    try:
        upgrade(pooler, 2)
        clients[0].send(wire.query("COMMIT"))
        upgrade(pooler, 2)
        wait_until_handed_over(pooler)
    finally:
        is_over.set()
        sender.join()
    for client in clients:
        with client:
            heard = []
            while heard[-1:] != ["end"]:
                heard.append(client.until("A")[-1].body[4:].split(b"\0")[1].decode())
            assert heard == [*sent, "end"]
    assert sent


def test_logins_that_are_under_way_finish(start, way, postgres):
    postgres.sql("CREATE ROLE looker LOGIN SUPERUSER PASSWORD 'looker-secret'")
    try:
        pooler = start(passwords={"looker": "looker-secret", "app": "app-secret"},
                       auth_user="looker", default_pool_size=1)
        holders = [pooler.hold_server(), pooler.hold_server(user="looker")]
        silent, ungreeted = Client(way(pooler.app())), Client(way(pooler.app()))
        unknown = Client(way(pooler.app("other", "other-secret")))
        ungreeted.start(TimeZone="Asia/Tokyo")
        greeting = threading.Thread(target=ungreeted.finish_login)
        greeting.start()
        unknown.start()
        pooler.wait_for_pools(cl_waiting=2)

        upgrade(pooler, 2)
        for holder in holders:
            holder.query("COMMIT")
        greeting.join()
        silent.start()
        silent.finish_login()
        unknown.finish_login()
        for client in (silent, ungreeted, unknown):
            with client:
                assert client.value("SELECT user") == client.endpoint.user
        assert ungreeted.parameters["TimeZone"] == "Asia/Tokyo"

        # Its secret and its key are known only from its login.
        with pooler.app("other", "other-secret").connect() as client:
            backend = client.value(PID)
            upgrade(pooler)
            pooler.console("RECONNECT")
            wait_until(lambda: client.value(PID) != backend, "a new server")
    finally:
        postgres.sql("DROP ROLE looker")


def test_a_client_that_logged_in_by_a_scram_secret_gets_new_servers(start, superuser, backends):
    secret = superuser.value("SELECT rolpassword FROM pg_authid WHERE rolname = 'app'")
    assert secret.startswith("SCRAM-SHA-256$")
    pooler = start(passwords={"app": secret})
    client = pooler.connect(password="app-secret")
    pooler.wait_until_dropped(backends.terminate())
    upgrade(pooler, 2)
    assert client.value("SELECT 2 + 2") == "4"


def test_the_address_of_a_proxy_header_lasts(start):
    pooler = start(proxy_protocol_networks="127.0.0.0/8")
    with Client(pooler.app()) as client:
        client.send(b"PROXY TCP4 192.0.2.7 127.0.0.1 4321 6432\r\n")
        client.start()
        client.finish_login()
        upgrade(pooler)
        wait_until_handed_over(pooler)
        console = pooler.connect(ADMIN, database="pgbouncer", host=str(pooler.directory))
        assert "192.0.2.7" in [row["addr"] for row in console.table("SHOW CLIENTS")]
        assert client.value("SELECT 2") == "2"


def test_replication_stays_in_the_old_process_until_it_is_killed(start, postgres):
    postgres.sql("ALTER ROLE app REPLICATION")
    try:
        pooler = start()
        client = pooler.connect(replication="database")
        upgrade(pooler, 2)
        assert client.table("IDENTIFY_SYSTEM")[0]["dbname"] == "app"
        pooler.console("KILL app")
        client.until_closed()
        assert pooler.retired[0].wait(PATIENCE) == 0
    finally:
        postgres.sql("ALTER ROLE app NOREPLICATION")


def test_the_console_and_its_switches_last(start, way):
    pooler = start()
    client = pooler.connect()
    with way(pooler.endpoint(ADMIN)).connect() as console:
        console.ask(wire.parse("dbs", "SHOW DATABASES"), wire.SYNC)
        console.query("PAUSE app")
        console.query("DISABLE second")
        client.send(wire.query("SELECT 2"))
        upgrade(pooler, 2)
        assert wire.rows(console.ask(wire.run("dbs"), wire.SYNC))
        pooler.wait_for_pools(cl_waiting=1)
        with pytest.raises(ServerError, match="is disabled"):
            pooler.connect(database="second")
        console.query("RESUME app")
        assert wire.rows(client.until("Z")) == [("2",)]

        console.query("PAUSE TIMEOUT 1")
        upgrade(pooler)
        assert client.value("SELECT 3") == "3"


def test_a_drain_reaches_the_old_process(start, way):
    pooler = start()
    with way(pooler.app()).connect() as writer, way(pooler.app()).connect() as idle:
        writer.query("BEGIN; SELECT 1")
        upgrade(pooler)
        idle.query("SELECT 2")
        pooler.console("DRAIN")
        assert idle.until_closed()[-1].fields()["C"] == "57P01"
        writer.query("COMMIT")
        assert writer.until_closed()[-1].fields()["C"] == "57P01"
    assert pooler.wait() == pooler.retired[0].wait(PATIENCE) == 0


def test_a_drain_reaches_a_client_that_is_between_the_two(start):
    pooler = start()
    client = pooler.hold_server()
    upgrade(pooler)
    pooler.send_signal(signal.SIGSTOP)
    try:
        pooler.send_signal(signal.SIGPWR)
        client.query("COMMIT")
        assert pooler.retired[0].wait(PATIENCE) == 0
    finally:
        pooler.send_signal(signal.SIGCONT)
    assert client.until_closed()[-1].fields()["C"] == "57P01"
    assert pooler.wait() == 0
    assert "drain_timeout" not in pooler.log


@pytest.mark.threaded
def test_upgrades_under_load(start, direct, server_limit):
    server_limit("ROLE app", 6)
    pooler = start(default_pool_size=5, max_client_conn=200)

    def descriptors():
        pooler.wait_for_pools(cl_active=0, cl_waiting=0)
        sockets = sum(os.readlink(each).startswith(("socket:", "/memfd"))
                      for each in Path(f"/proc/{pooler.pid}/fd").iterdir() if each.exists())
        return sockets - len(pooler.console("SHOW SERVERS"))

    before = min(descriptors() for _ in range(3))
    with CheckedLoad(pooler.app(), clients=60, silent=20, tls_share=0.5, prepared=True, sets=True,
                     rate=1500) as load:
        for _ in range(5):
            load.wait_for_progress(1)
            upgrade(pooler)
        load.wait_for_progress(1)
    assert not load.report.failures
    load.report.check(direct)
    assert [old.wait(PATIENCE) for old in pooler.retired] == [0] * 5
    wait_until(lambda: descriptors() <= before, "no descriptor to be left over")
    # On a slow machine a client may really wait for a second.
    assert not re.search(" ERROR | WARNING (?!running as root|.* longest wait [1-9])", pooler.log)
