"""Lists of hosts with target_session_attrs, on a real primary and its streaming standby."""

import contextlib
import os
import signal
import subprocess
import time

import psycopg2
import pytest

from support.checked_load import IDLE, IN_FLIGHT, LOGIN, QUEUED, CheckedLoad
from support.client import ServerError
from support.network import FAR, Network
from support.process import wait_until
from support.relay import Relay
from support.standby import Standby, entry_for, new_primary
from support.wire import errors, outline, query

PORT = "SELECT inet_server_port()"
TARGETS = ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"]


def as_app(server):
    return server.endpoint("app", "app-secret", "app")


def host_row(pooler, server):
    return next(row for row in pooler.console("SHOW HOSTS") if row["port"] == str(server.port))


def set_read_only(server, value):
    server.sql(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
    server.sql("SELECT pg_reload_conf()")
    wait_until(lambda: server.sql("SHOW transaction_read_only") == [(value,)], "the reload")


def chosen_by_libpq(uri):
    with contextlib.closing(psycopg2.connect(uri)) as connection:
        return str(connection.info.port)


def test_each_target_chooses_as_libpq_does(start_pooler, primary, standby):
    def uri(servers, target):
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
        return f"postgresql://app:app-secret@{hosts}/app?target_session_attrs={target}"

    for servers in [(primary, standby), (standby, primary)]:
        pooler = start_pooler({target: uri(servers, target) for target in TARGETS})
        for target in TARGETS:
            port = pooler.connect(database=target).value(PORT)
            assert port == chosen_by_libpq(uri(servers, target)), target
    rows = [host_row(pooler, each) for each in (primary, standby)]
    assert [(row["state"], row["role"]) for row in rows] == [("up", "primary"), ("up", "standby")]

    # One host that cannot be used hides no error of the others.
    standby.stop()
    pooler = start_pooler({
        "wrong": entry_for(standby, primary, dbname="app", user="app", password="wrong"),
        "missing": entry_for(primary, standby, target_session_attrs="primary"),
    })
    for database, sqlstate in [("wrong", "28P01"), ("missing", "3D000")]:
        with pytest.raises(ServerError) as refusal:
            pooler.connect(database=database)
        assert refusal.value.sqlstate == sqlstate
    assert host_row(pooler, standby)["state"] == "down"


@pytest.mark.threaded
def test_writes_follow_a_promotion_and_stay_when_the_old_primary_returns(
    start_pooler, primary, standby
):
    standby.make_synchronous()
    entry = entry_for(primary, standby, target_session_attrs="read-write", dbname="app")
    pooler = start_pooler({"app": entry, "unused": entry}, default_pool_size=4, auth_type="plain")
    with CheckedLoad(pooler.app(), clients=20, silent=5, prepared=True, sets=True) as load:
        load.wait_for_progress()
        primary.stop(signal.SIGQUIT)
        gone = time.monotonic()
        wait_until(lambda: host_row(pooler, standby)["role"] == "standby", "it to be passed over")
        standby.promote()
        load.wait_for_progress()
        primary.start()
        pooler.console("RECONNECT")
        load.wait_for_progress()
    load.report.check(as_app(standby))
    assert not load.report.failed(IDLE, QUEUED, LOGIN)
    assert len(load.report.failures) <= 4
    assert all(each.sent < gone for each in load.report.failed(IN_FLIGHT))
    assert pooler.connect(database="unused").value(PORT) == str(standby.port)
    assert host_row(pooler, standby)["role"] == "primary"


@pytest.mark.parametrize("target", ["read-write", "any"])
def test_one_refused_login_does_not_move_writes_to_a_second_primary(
    start_pooler, primary, postgres, target
):
    """Only the second host has the role `other`."""
    entry = entry_for(primary, postgres, target_session_attrs=target, load_balance_hosts="disable")
    pooler = start_pooler({"app": entry})
    assert pooler.hold_server().value(PORT) == str(primary.port)
    with pytest.raises(ServerError) as refusal:
        pooler.connect(user="other")
    assert refusal.value.sqlstate == "28P01"
    assert pooler.hold_server().value(PORT) == str(primary.port)


def test_a_primary_that_is_made_read_only_is_left(start_pooler, primary, standby):
    pooler = start_pooler({"app": entry_for(primary, standby, target_session_attrs="read-write")})
    client, cautious, listener = pooler.connect(), pooler.connect(), pooler.connect()
    listener.query("LISTEN news")

    # A client's own setting says nothing of the host.
    cautious.query("SET default_transaction_read_only = on")
    assert cautious.value(PORT) == str(primary.port)
    assert "leaving its host" not in pooler.log

    set_read_only(primary, "on")
    standby.promote()
    wait_until(lambda: client.value(PORT) == str(standby.port), "the pool to move")
    assert client.value("SHOW transaction_read_only") == "off"
    assert cautious.value("SHOW transaction_read_only") == "on"
    assert errors(listener.until_closed())[0]["C"] == "08006"
    wait_until(lambda: host_row(pooler, primary)["servers"] == "0", "every server to leave")


def test_a_promotion_reaches_greetings_and_ends_the_use_as_a_standby(start_pooler, standby):
    pooler = start_pooler({
        "app": entry_for(standby),
        "reads": entry_for(standby, dbname="app", target_session_attrs="standby",
                           query_wait_timeout=1),
    })
    reader = pooler.connect(database="reads")
    with as_app(standby).connect() as direct:
        is_reported = "in_hot_standby" in direct.parameters  # from PostgreSQL 14
    assert pooler.connect().parameters.get("in_hot_standby") == ("on" if is_reported else None)
    unused = start_pooler({"app": entry_for(standby)}, monitor_user="app", monitor_interval="50ms")
    wait_until(lambda: host_row(unused, standby)["role"] == "standby", "the monitor to see it")
    standby.promote()
    wait_until(lambda: host_row(unused, standby)["role"] == "primary", "the monitor to see that")

    # A driver that wants a primary logs in, reads the greeting, and leaves.
    if is_reported:
        wait_until(lambda: pooler.connect().parameters["in_hot_standby"] == "off", "the greeting")
    wait_until(lambda: reader.outline(query(PORT)) == "E:53S01 Z:I", "the standby to be left")
    pooler.wait_for_log(f"host 127.0.0.1:{standby.port} is now a primary")
    assert "is a primary, and target_session_attrs=standby" in pooler.log


def test_a_server_that_reports_no_role_is_asked(start_pooler, primary, standby):
    def as_before_14(data):
        return [data.replace(b"in_hot_standby\0", b"xx_hot_standby\0")]

    with Relay(as_app(primary), as_before_14) as one, Relay(as_app(standby), as_before_14) as two:
        pooler = start_pooler({
            "app": entry_for(two, one, target_session_attrs="primary"),
            "reads": entry_for(one, two, target_session_attrs="standby", dbname="app",
                               query_wait_timeout=1),
        })
        reader = pooler.connect(database="reads")
        assert "in_hot_standby" not in reader.parameters
        assert reader.value(PORT) == str(standby.port)
        assert pooler.connect().value(PORT) == str(primary.port)
        standby.promote()
        wait_until(lambda: reader.outline(query(PORT)) == "E:53S01 Z:I", "the standby to be left")


def test_a_name_is_followed_while_its_servers_stay_open(make_pooler, postgres, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("no mount namespace can be made")
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.1 db.test\n")
    pooler = make_pooler({"app": f"host=db.test port={postgres.port}"}, dns_max_ttl="100ms")
    script = 'mount --bind "$0" /etc/hosts && exec "$@"'
    pooler.start(wrapper=["unshare", "-rm", "sh", "-c", script, hosts])
    client = pooler.connect()
    assert client.value("SELECT inet_server_addr()") == "127.0.0.1"
    with hosts.open("r+") as file:  # never empty, which would ask a name server
        file.write("::1       db.test\n")
    wait_until(lambda: client.value("SELECT inet_server_addr()") == "::1", "the new address")
    assert [row["address"] for row in pooler.console("SHOW HOSTS")] == [f"[::1]:{postgres.port}"]


@pytest.fixture
def distant(postgres):
    """The test runs in the near namespace, with a primary in the far one."""
    with contextlib.ExitStack() as stack:
        try:
            network = stack.enter_context(Network())
        except OSError as error:
            pytest.skip(f"no network namespaces: {error}")
        with network.far.entered():
            primary = stack.enter_context(new_primary("app", "app-secret", "app"))
            primary.settings["listen_addresses"] = f"127.0.0.1,{FAR}"
            primary.restart()
        yield network, primary


def test_a_dropped_link_is_noticed_and_its_host_passed_over(distant, start_pooler):
    network, primary = distant
    with Standby(primary, {"listen_addresses": "127.0.0.1"}) as standby:
        hosts = f"host={FAR},127.0.0.1 port={primary.port},{standby.port}"
        pooler = start_pooler(
            {"app": f"{hosts} target_session_attrs=primary",
             "alone": f"host={FAR} port={primary.port} dbname=app"},
            server_silence_timeout=2, server_connect_timeout=0, query_wait_notify=0)
        running, sending, blocked = pooler.connect(), pooler.hold_server(), pooler.hold_server()
        idle = pooler.connect(database="alone")

        # A live backend that reads nothing for longer than the time-out is no silence.
        ((pid,),) = blocked.query("SELECT pg_backend_pid()")
        os.kill(int(pid), signal.SIGSTOP)
        try:
            blocked.send(query(f"SELECT length('{'x' * 400_000}')"))
            assert sending.value("SELECT pg_sleep(2.5)") == ""
        finally:
            os.kill(int(pid), signal.SIGCONT)
        assert outline(blocked.until("Z")) == "T D:400000 C Z:T"

        running.send(query("SELECT pg_sleep(60)"))
        wait_until(lambda: primary.sql("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"),
                   "the query")
        network.drop()
        sending.send(query("SELECT 1"))
        for client in (running, sending, blocked):
            assert errors(client.until_closed())[0]["S"] == "FATAL"
        assert host_row(pooler, primary)["state"] == "silent"
        standby.promote()
        assert pooler.connect().value(PORT) == str(standby.port)

        # With no connect time-out, only the handshake's own can get a newcomer past it.
        newcomer = start_pooler(pooler.databases, server_connect_timeout=0)
        assert {newcomer.hold_server().value(PORT) for _ in range(3)} == {str(standby.port)}
        assert newcomer.log.count("connect timeout") == 1

        wait_until(lambda: host_row(pooler, primary)["servers"] == "0", "idle servers to go too")
        idle.send(query(PORT))
        network.mend()
        assert outline(idle.until("Z")) == f"T D:{primary.port} C Z:I"


def test_a_request_that_its_backend_never_received_goes_to_another(distant, start_pooler):
    network, primary = distant
    pooler = start_pooler({"app": f"host={FAR} port={primary.port}"}, query_wait_notify=0)
    client = pooler.connect()
    pooler.wait_for_pools(sv_idle=1)
    network.drop_outwards()
    client.send(query("CREATE TABLE once ()"))
    pooler.wait_for_pools(sv_active=1)
    primary.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'")
    pooler.wait_for_log("its request will go to another")
    network.mend()
    assert outline(client.until("Z")) == "C Z:I"
