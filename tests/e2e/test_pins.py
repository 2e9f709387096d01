"""State that cannot be replayed holds a server exactly while it exists."""

import psycopg
import pytest

from support import wire
from support.client import ServerError
from support.process import wait_until

# The reason in SHOW PINS: what makes the state, and what ends it.
STATES = {
    "temporary objects": ("CREATE TEMP TABLE t (k int)", "DROP TABLE t"),
    "advisory lock": ("SELECT pg_advisory_lock(1)", "SELECT pg_advisory_unlock(1)"),
    "held cursor": ("DECLARE c CURSOR WITH HOLD FOR SELECT 1", "CLOSE c"),
}
LOCK, UNLOCK = STATES["advisory lock"]
HIDDEN_LOCK = "DO $$BEGIN EXECUTE 'SELECT pg_advisory' || '_lock(2)'; END$$"


def wait_for_pins(pooler, count):
    wait_until(lambda: len(pooler.console("SHOW PINS")) == count, f"{count} pins")
    return pooler.console("SHOW PINS")


def assert_refused(client, sql, sqlstate, setting, severity="ERROR"):
    with pytest.raises(ServerError, match=f"{severity} {sqlstate}") as refusal:
        client.query(sql)
        client.query("SELECT 1")
    assert setting in str(refusal.value.fields)


@pytest.mark.parametrize("discards", [False, True])
@pytest.mark.parametrize("reason", STATES)
def test_a_pin_lasts_as_long_as_its_state(start_pooler, reason, discards):
    make, end = STATES[reason]
    pooler = start_pooler(default_pool_size=1)
    owner, waiter = pooler.connect(application_name="owner"), pooler.connect()
    pid = owner.value("SELECT pg_backend_pid()")
    owner.query(make)
    (pin,) = wait_for_pins(pooler, 1)
    assert (pin["application_name"], pin["reasons"], pin["backend_pid"]) == ("owner", reason, pid)
    assert pin["pin_time"]
    waiter.send(wire.query("SELECT pg_backend_pid()"))
    pooler.wait_for_pools(cl_waiting=1)
    owner.query("DISCARD ALL" if discards else end)
    assert wire.rows(waiter.until("Z")) == [(pid,)]
    assert not pooler.console("SHOW PINS")


@pytest.mark.parametrize(
    "sql",
    [
        "BEGIN; CREATE TEMP TABLE t (k int); ROLLBACK",
        "CREATE TEMP TABLE t (k int) ON COMMIT DROP",
        "BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT 1; ROLLBACK",
        f"{LOCK}; {UNLOCK}",
        "PREPARE p AS SELECT 1",
    ],
)
def test_what_is_gone_or_can_be_replayed_pins_nothing(route, sql):
    route.connect().query(sql)
    assert route.connect().value("SELECT 1") == "1"


@pytest.mark.parametrize("prefix", ["", "pg_catalog."])
def test_an_advisory_lock_excludes_and_is_released(pooler, prefix):
    a, b = pooler.connect(), pooler.connect()
    a.query(f"SELECT {prefix}pg_advisory_lock(1), {prefix}pg_advisory_lock(1)")
    for _ in range(2):
        assert b.value(f"BEGIN; SELECT {prefix}pg_try_advisory_lock(1); COMMIT") == "f"
        assert a.value(f"SELECT {prefix}pg_advisory_unlock(1)") == "t"
    assert b.value("SELECT pg_try_advisory_lock(1)") == "t"


def test_a_client_that_vanishes_takes_its_state_along(route):
    owner, heir = route.connect(), route.connect()
    owner.query("; ".join(make for make, _ in STATES.values()))
    owner.reset()
    for make, _ in STATES.values():
        heir.query(make)
    heir.query(UNLOCK)
    assert heir.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "0"


def test_a_client_whose_pinned_server_is_lost_is_disconnected(pooler, backends):
    owner = pooler.connect()
    owner.query(LOCK)
    wait_for_pins(pooler, 1)
    backends.terminate()
    assert [error["S"] for error in wire.errors(owner.until_closed())] == ["FATAL"]


def test_psycopg_keeps_a_held_cursor_and_a_temporary_table(pooler):
    with psycopg.connect(pooler.app().uri, autocommit=True) as a:
        with a.cursor("held", withhold=True) as cursor:
            cursor.execute("SELECT generate_series(1, 3)")
            a.execute("CREATE TEMP TABLE t (k int)")
            b = pooler.hold_server()
            assert cursor.fetchall() == [(1,), (2,), (3,)]
            assert b.query("SELECT to_regclass('t'), count(*) FROM pg_cursors") == [(None, "0")]
        assert a.execute("INSERT INTO t VALUES (1)").rowcount == 1


@pytest.fixture(params=["global", "database"])
def start_with(request, start_pooler, postgres):
    def start(name, value):
        if request.param == "global":
            return start_pooler(**{name: value})
        return start_pooler({"app": f"host=127.0.0.1 port={postgres.port} {name}={value}"})

    return start


def test_pinning_can_be_refused(start_with, superuser):
    client = start_with("pinning", "refuse").connect()
    client.query("SET app.tenant = 'a'; CREATE TEMP TABLE brief (k int) ON COMMIT DROP")
    for make, _ in STATES.values():
        assert_refused(client, make, "0A000", "pinning")
        assert client.outline(wire.extended(make), wire.SYNC).endswith("E:0A000 Z:I")
    assert client.outline(wire.query("BEGIN"), wire.query(LOCK), ready=2) == "C Z:T E:0A000 Z:E"
    assert client.value("ROLLBACK; SHOW app.tenant") == "a"
    assert_refused(client, HIDDEN_LOCK, "0A000", "pinning", "FATAL")
    superuser.query("SELECT pg_advisory_lock(1), pg_advisory_lock(2)")


def test_pins_can_be_capped(start_with):
    pooler = start_with("max_pinned_connections", 1)
    first, second = pooler.connect(), pooler.connect()
    first.query(LOCK)
    wait_for_pins(pooler, 1)
    first.query(STATES["held cursor"][0])
    assert_refused(second, STATES["temporary objects"][0], "53400", "max_pinned_connections")
    assert_refused(pooler.connect(), HIDDEN_LOCK, "53400", "max_pinned_connections", "FATAL")
    pooler.connect("other").query("SELECT pg_advisory_lock(3)")  # another pool
    first.query("DISCARD ALL")
    wait_for_pins(pooler, 1)
    second.query(LOCK)
