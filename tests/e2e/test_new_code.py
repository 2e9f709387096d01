"""A custom setting follows its client even if the code that sets it is not in the hazard list."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.process import PATIENCE, wait_until
from support.wire import SYNC, extended

SETS = "PERFORM set_config('my.x', 'mine', false)"
TRIGGER = f"""CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
    AS $$BEGIN {SETS}; RETURN NEW; END$$"""
ATTACH = "CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()"
DEFINITIONS = {
    "trigger": [TRIGGER, ATTACH],
    "quoted": [
        """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN EXECUTE ''SET SESSION "My".x = mine''; RETURN NEW; END'""", ATTACH],
    "dynamic": [
        f"""DO $do$DECLARE body text := $$BEGIN {SETS}; RETURN NEW; END$$; BEGIN EXECUTE
            format('CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS %L', body); END$do$""",
        ATTACH],
    "default": ["ALTER TABLE t ALTER v SET DEFAULT set_config('my.x', 'mine', false)"],
}


class SlowList:
    """Holds up one reading of the hazard list, at a name that only such a reply has."""

    def __init__(self):
        self.is_armed = False
        self.is_held, self.may_go = threading.Event(), threading.Event()

    def __call__(self, data):
        if self.is_armed and b"pg_advisory_unlock" in data:
            self.is_armed = False
            self.is_held.set()
            self.may_go.wait(PATIENCE)
        return [data]

    def wait_until_held(self, pooler):
        """A list is read only while its database is in use."""

        def is_held():
            pooler.connect().query("SELECT FROM pg_am")
            return self.is_held.wait(0.1)

        wait_until(is_held, "the hazard list to be read")


@pytest.fixture
def slow_list():
    slow = SlowList()
    yield slow
    slow.may_go.set()


def setting_of(client):
    return client.value("SELECT coalesce(current_setting('my.x', true), '')")


def check_it_is_kept(pooler, owner):
    """In a pool with one free server."""
    assert setting_of(pooler.connect()) == ""
    assert setting_of(owner) == "mine"


def wait_for_list(pooler, client):
    def is_current():
        client.query("SELECT FROM pg_am")
        return any(row["state"] == "current" for row in pooler.console("SHOW HAZARDS"))

    wait_until(is_current, "a current hazard list")


@pytest.mark.threaded
@pytest.mark.parametrize("mode, how", [
    *(("transaction", how) for how in DEFINITIONS), ("session", "trigger"), ("session", "quoted")])
def test_while_the_list_is_rebuilt(start_relayed, slow_list, superuser, mode, how):
    superuser.query("CREATE TABLE t (v text); ALTER TABLE t OWNER TO app")
    pooler, _ = start_relayed(slow_list, default_pool_size=2, users={"other": f"pool_mode={mode}"})
    author, owner = pooler.connect("other"), pooler.connect()
    wait_for_list(pooler, owner)
    slow_list.is_armed = True
    author.query("BEGIN")
    for sql in DEFINITIONS[how]:
        if how == "quoted":
            assert "E:" not in author.outline(extended(sql), SYNC)
        else:
            author.query(sql)
    author.query("COMMIT")
    slow_list.wait_until_held(pooler)
    owner.query("INSERT INTO t DEFAULT VALUES")
    check_it_is_kept(pooler, owner)


def test_after_more_new_names_than_are_remembered(start_pooler, superuser):
    superuser.query("CREATE TABLE t (v text); ALTER TABLE t OWNER TO app")
    pooler = start_pooler(default_pool_size=1, users={"other": "pool_mode=session"})
    author, owner = pooler.connect("other"), pooler.connect()
    wait_for_list(pooler, owner)
    author.query(f"{TRIGGER}; {ATTACH}")
    for n in range(3):
        body = "".join(f"SET my.{'x' * 50}_{n}_{k} = 1;" for k in range(200))
        author.query(f"CREATE FUNCTION g{n}() RETURNS void LANGUAGE sql AS '{body}'")
    owner.query("BEGIN; INSERT INTO t DEFAULT VALUES; CREATE TABLE u (); COMMIT")
    check_it_is_kept(pooler, owner)


@pytest.mark.threaded
def test_before_the_first_list(start_relayed, slow_list, direct):
    """The pool whose server reads it waits, but the database's other pools serve."""
    with direct.connect() as author:
        author.query(f"CREATE TABLE t (v text); {TRIGGER}; {ATTACH}")
    pooler, _ = start_relayed(slow_list, default_pool_size=2)
    slow_list.is_armed = True
    with ThreadPoolExecutor() as executor:
        first = executor.submit(pooler.connect, "other")
        assert slow_list.is_held.wait(PATIENCE)
        owner = pooler.connect()
        owner.query("INSERT INTO t DEFAULT VALUES")
        assert setting_of(owner) == "mine"
        slow_list.may_go.set()
        first.result()
    for stranger in [pooler.hold_server(), pooler.hold_server()]:
        assert setting_of(stranger) == ""
        stranger.query("COMMIT")
    assert setting_of(owner) == "mine"


@pytest.mark.parametrize("texts", [
    ["BEGIN", TRIGGER, ATTACH, "INSERT INTO t DEFAULT VALUES", "DROP FUNCTION f CASCADE", "COMMIT"],
    [TRIGGER.replace("f()", "pg_temp.f()"), ATTACH.replace("f()", "pg_temp.f()"),
     "INSERT INTO t DEFAULT VALUES", "DISCARD TEMP"],
], ids=["dropped", "temporary"])
def test_code_that_no_list_will_ever_have(route, texts):
    owner = route.connect()
    for sql in ["CREATE TABLE t (v text)", *texts]:
        owner.query(sql)
    assert setting_of(route.connect()) == ""
    route.displace()
    assert setting_of(owner) == "mine"


def test_nobody_waits_for_a_list_whose_reading_costs_the_server(start_pooler, superuser):
    superuser.query(f"CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1{' ' * 20000}'")
    superuser.query("ALTER FUNCTION f OWNER TO app")
    pooler = start_pooler(default_pool_size=1, max_packet_size=10000, server_login_retry=0.05)
    for client in [pooler.connect(), pooler.connect()]:
        assert client.value("SELECT count(*) > 0 FROM pg_am") == "t"
    assert "failing" in [row["state"] for row in pooler.console("SHOW HAZARDS")]
