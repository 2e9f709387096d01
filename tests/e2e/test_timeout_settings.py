"""Where each time-out can be set, its SQLSTATE, and the limit on waits for locks."""

import socket

import psycopg
import pytest

from support.wire import errors, query

SHOW = "SHOW lock_timeout"
LOCK = "SELECT pg_advisory_xact_lock(1)"

# What provokes each, and its code.
TIMEOUTS = {
    "query_wait_timeout": ("SELECT 1", "53S01"),
    "query_timeout": (LOCK, "57014"),
    "lock_wait_timeout": (LOCK, "55P03"),
    "idle_transaction_timeout": ("BEGIN; SELECT 1", "57S01"),
    "transaction_timeout": (LOCK, "57S02"),
    "client_idle_timeout": (None, "57P05"),
}


def configure(pooler, entry, place, setting, limit):
    """Every wider place has a long limit, which the short one must override."""
    places = ["global", "database", "user", "workload"]
    values = dict.fromkeys(places[: places.index(place)], "1h") | {place: limit}
    keys = {each: f"{setting}={values[each]}" if each in values else "" for each in places}
    pooler.settings[setting] = values["global"]
    pooler.databases["app"] = f"{entry} {keys['database']}"
    pooler.users["app"] = f"pool_size=1 {keys['user']}"
    pooler.workloads["job"] = f"application_name=job {keys['workload']}"
    pooler.reload()
    del pooler.settings[setting]


@pytest.mark.parametrize("place", ["global", "database", "user", "workload"])
def test_each_can_be_set_anywhere_and_has_its_own_code(start_pooler, superuser, place):
    pooler = start_pooler(users={"app": "pool_size=1"}, auth_type="plain")
    entry = pooler.databases["app"]
    superuser.query("SELECT pg_advisory_lock(1)")
    for setting, (sql, code) in TIMEOUTS.items():
        with pooler.connect(application_name="job") as client, pooler.connect() as holder:
            client.query("SELECT 1")
            if setting == "query_wait_timeout":
                holder.query("BEGIN; SELECT 1")
            configure(pooler, entry, place, setting, "30ms")
            if sql:
                client.send(query(sql))
            assert errors(client.until("E"))[0]["C"] == code, setting
        configure(pooler, entry, place, setting, "1h")


def test_a_client_is_not_idle_while_its_result_waits_for_it(start_pooler):
    pooler = start_pooler(tcp_socket_buffer=16384)
    reader = pooler.connect()
    reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)

    # More than the sockets hold, and too little to keep its server.
    reader.send(query("SELECT repeat('x', 250000)"))
    reader.until("T")
    pooler.wait_for_pools(sv_active=0)
    clock = pooler.connect()
    pooler.console("SET client_idle_timeout = '30ms'")
    clock.until_closed()
    assert [reply.kind for reply in reader.until_closed()][:3] == ["D", "C", "Z"]


def test_psycopg_takes_the_end_of_an_idle_transaction_for_an_operational_error(start_pooler):
    pooler = start_pooler(idle_transaction_timeout="30ms")
    with psycopg.connect(pooler.app().uri, autocommit=True) as connection:
        connection.execute("BEGIN")
        pooler.wait_for_pools(cl_active=0, cl_waiting=0)
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT 1")


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_the_lock_limit_counts_only_waits_for_locks_and_outlasts_resets(
    start_pooler, superuser, mode
):
    client = start_pooler(lock_wait_timeout="20ms", pool_mode=mode).connect()
    superuser.query("SELECT pg_advisory_lock(1)")
    assert client.outline(query("SELECT 1 FROM pg_sleep(0.06)")) == "T D:1 C Z:I"
    for reset in "RESET lock_timeout", "RESET ALL", "DISCARD ALL":
        client.query("SET lock_timeout = 0")
        assert client.value(SHOW) == "0"
        client.query(reset)
        assert client.outline(query(LOCK)) == "T E:55P03 Z:I"


def test_the_lock_limit_reaches_no_other_client_of_the_server(make_pooler):
    pooler = make_pooler(default_pool_size=1)
    pooler.workloads["job"] = "application_name=job lock_wait_timeout=90s"
    pooler.write_config()
    pooler.start()
    job, web = pooler.connect(application_name="job"), pooler.connect()
    for _ in range(2):
        assert (job.value(SHOW), web.value(SHOW)) == ("90s", "0")
    job.query("SET application_name = other")
    web.query("SET application_name = job")
    assert (job.value(SHOW), web.value(SHOW)) == ("0", "90s")


def test_a_new_lock_limit_reaches_the_clients_that_chose_none(start_pooler):
    pooler = start_pooler(default_pool_size=1, lock_wait_timeout=60)
    plain, undecided, setter = (pooler.connect() for _ in range(3))
    chooser = pooler.connect(lock_timeout="7s")
    undecided.query("SET lock_timeout = '8s'")
    undecided.query("RESET lock_timeout")
    setter.query("SET lock_timeout = '9s'")
    for value, shown in ("1500us", "2ms"), ("0", "0"), ("1000h", "2147483647ms"):
        pooler.console(f"SET lock_wait_timeout = '{value}'")
        clients = plain, undecided, chooser, setter
        assert [client.value(SHOW) for client in clients] == [shown, shown, "7s", "9s"]


def test_a_login_with_a_lock_limit_needs_no_server(start_pooler):
    pooler = start_pooler(default_pool_size=1, lock_wait_timeout=1, query_wait_timeout=5)
    holder = pooler.hold_server()
    client = pooler.connect()
    holder.query("COMMIT")
    assert client.value(SHOW) == "1s"
