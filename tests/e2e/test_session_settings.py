"""Settings follow their client from server to server, cost others nothing, and never pin."""

import random

import pytest

from support import crowd, wire
from support.process import wait_until


def test_read_only_mode_and_isolation_stay_with_their_client(route):
    a, b = route.connect(), route.connect()
    b.query("CREATE TABLE t (k int)")
    a.query("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY")
    a.query("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE")
    b.query("INSERT INTO t VALUES (1)")
    assert b.value("SHOW transaction_isolation") == "read committed"
    route.displace()
    assert a.value("SHOW transaction_isolation") == "serializable"
    assert a.outline(wire.query("DELETE FROM t")) == "E:25006 Z:I"


@pytest.mark.parametrize(
    "call",
    [
        wire.extended("SELECT set_config('app.tenant', $1, false)", "a"),
        wire.extended("SELECT set_config($1, $2, $3)", "app.tenant", "a", "f"),
    ],
    ids=["value", "everything"],
)
def test_set_config_with_bound_arguments_reaches_no_other_client(route, call):
    a, b = route.connect(), route.connect()
    a.ask(call, wire.SYNC)
    assert not b.value("SELECT current_setting('app.tenant', true)")
    route.displace()
    assert a.value("SHOW app.tenant") == "a"


def test_changed_role_defaults_show_once_servers_are_recycled(start_pooler, superuser, backends):
    pooler = start_pooler(default_pool_size=1)
    assert pooler.connect().value("SHOW TimeZone") == "UTC"
    superuser.query("ALTER ROLE app SET TimeZone = 'Asia/Tokyo'")
    try:
        pooler.wait_until_dropped(backends.terminate())
        client = pooler.connect()
        assert client.value("SHOW TimeZone") == "Asia/Tokyo"
        assert client.parameters["TimeZone"] == "Asia/Tokyo"
    finally:
        superuser.query("ALTER ROLE app RESET ALL")


@pytest.mark.threaded
def test_a_thousand_tenants_share_ten_servers(start_pooler, superuser, server_limit):
    superuser.query(
        """CREATE TABLE t AS SELECT generate_series(0, 999)::text AS tenant;
           ALTER TABLE t OWNER TO app, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY,
               ADD PRIMARY KEY (tenant);
           CREATE POLICY own ON t USING (tenant = current_setting('app.tenant'))"""
    )
    server_limit("ROLE app", 10)
    crowd.make_room()
    pooler = start_pooler(default_pool_size=10, **crowd.SETTINGS)
    clients = [pooler.connect() for _ in range(crowd.SIZE)]
    tenants = [str(number) for number in range(crowd.SIZE)]
    read = wire.parse("read", "TABLE t") + wire.SYNC
    rng = random.Random(1)

    def everyone(request):
        for client, tenant in zip(clients, tenants):
            client.send(request(tenant))
        replies = [client.until("Z") for client in clients]
        assert not any(map(wire.errors, replies))
        return [wire.rows(reply) for reply in replies]

    def choose(tenant):
        bound = wire.extended("SELECT set_config('app.tenant', $1, false)", tenant) + wire.SYNC
        return rng.choice([wire.query(f"SET app.tenant = '{tenant}'"), bound])

    everyone(lambda _: read)
    for _ in range(2):
        rng.shuffle(tenants)
        everyone(choose)
        for request in (wire.query("TABLE t"), wire.run("read") + wire.SYNC):
            assert everyone(lambda _: request) == [[(tenant,)] for tenant in tenants]
        assert not pooler.console("SHOW PINS")


ORDINARY = [
    "SELECT * FROM t WHERE id = 1",
    "INSERT INTO t (a) VALUES (1)",
    "UPDATE t SET a = a + 1 WHERE id = 1",
    "BEGIN; SET LOCAL app.tenant = 'b'; SELECT pg_advisory_xact_lock(1); COMMIT",
    "SELECT set_config('app.tenant', 'b', true)",
]


@pytest.mark.parametrize("protocol", ["simple", "extended"])
def test_ordinary_statements_cost_no_extra_round_trip(start_relayed, superuser, protocol):
    """Two clients with different settings take turns on one server."""
    superuser.query(
        """SET ROLE app;
           CREATE TABLE t (id serial, a int, updated_at timestamptz);
           CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN NEW.updated_at := now(); RETURN NEW; END';
           CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch()"""
    )
    replies = bytearray()

    def record(data):
        replies.extend(data)
        return [data]

    pooler, _ = start_relayed(record, default_pool_size=1)
    clients = [pooler.connect(), pooler.connect(application_name="second")]
    clients[0].query("SET app.tenant = 'a'")

    def extra_round_trips(sql):
        if protocol == "simple":
            request = wire.query(sql)
        else:
            request = b"".join(map(wire.extended, sql.split(";"))) + wire.SYNC
        replies.clear()
        for client in clients * 10:
            assert not wire.errors(client.ask(request))
        return replies.count(wire.header("Z", 1)) - 20

    # Now and then a run includes the check of the catalogs.
    for sql in ORDINARY:
        wait_until(lambda: extra_round_trips(sql) == 0, f"a run of only {sql}", timeout=5)


@pytest.fixture
def start_connecting_with(start_pooler, postgres):
    def start(sql):
        entry = f"host=127.0.0.1 port={postgres.port} connect_query='{sql}'"
        return start_pooler({"app": entry}, default_pool_size=1)

    return start


def make_resetter(direct, statement):
    with direct.connect() as client:
        client.query(f"CREATE FUNCTION f() RETURNS void LANGUAGE sql AS '{statement}'")


@pytest.mark.parametrize("sql", ["SET ROLE NONE", "SET ROLE other", "SELECT f()"])
def test_leaving_the_role_of_connect_query_is_for_one_client(start_connecting_with, direct, sql):
    make_resetter(direct, "SET ROLE NONE")
    pooler = start_connecting_with("SET ROLE app")
    a, b = pooler.connect(user="other"), pooler.connect(user="other")
    a.query(sql)
    assert b.value("SELECT current_user") == "app"
    assert a.value("SELECT current_user") == "other"


@pytest.mark.parametrize("name", ["work_mem", "app.size"])
def test_code_cannot_reset_what_connect_query_set_for_others(start_connecting_with, direct, name):
    make_resetter(direct, "RESET ALL")
    pooler = start_connecting_with(f'SET {name} = "7MB"')
    a, b = pooler.connect(), pooler.connect()
    for _ in range(3):
        a.query("SELECT f()")
        assert b.value(f"SHOW {name}") == "7MB"


def test_code_resets_a_pinned_client_to_its_startup_value(route, direct):
    make_resetter(direct, "RESET work_mem")
    a, b = route.connect(work_mem="7MB"), route.connect(work_mem="7MB")
    for _ in range(3):
        a.query("SELECT pg_advisory_lock(1)")
        a.query("SELECT f()")
        own = a.value("SHOW work_mem")
        a.query("SELECT pg_advisory_unlock(1)")
        assert (own, b.value("SHOW work_mem")) == ("7MB", "7MB")
