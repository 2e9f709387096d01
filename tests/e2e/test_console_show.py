"""What SHOW reports: PgBouncer 1.25's columns, and values that agree with what clients did."""

import concurrent.futures
import re
import struct
import time

import pytest

from support import wire
from support.pooler import ADMIN
from support.process import wait_until

# Text unless marked: the type's OID and size.
TYPES = {"": (25, -1), "i": (23, 4), "n": (1700, -1)}

CONNECTION = """type user database replication state addr port:i local_addr local_port:i
    connect_time request_time wait:i wait_us:i close_needed:i ptr link remote_pid:i tls
    application_name prepared_statements:i id:i"""
FIRST_STATS = """database server_assignment_count:n xact_count:n query_count:n bytes_received:n
    bytes_sent:n xact_time:n query_time:n wait_time:n"""
COLUMNS = {
    "VERSION": "version",
    "CONFIG": "key value default changeable",
    "CLIENTS": CONNECTION,
    "SERVERS": CONNECTION,
    "POOLS": """database user cl_active:i cl_waiting:i cl_active_cancel_req:i
        cl_waiting_cancel_req:i sv_active:i sv_active_cancel:i sv_being_canceled:i sv_idle:i
        sv_used:i sv_tested:i sv_login:i maxwait:i maxwait_us:i pool_mode load_balance_hosts""",
    "DATABASES": """name host port:i database force_user pool_size:i min_pool_size:i
        reserve_pool_size:i server_lifetime:i pool_mode load_balance_hosts max_connections:i
        current_connections:i max_client_connections:i current_client_connections:i paused:i
        disabled:i""",
    "STATS": """database total_server_assignment_count:n total_xact_count:n total_query_count:n
        total_received:n total_sent:n total_xact_time:n total_query_time:n total_wait_time:n
        total_client_parse_count:n total_server_parse_count:n total_bind_count:n
        avg_server_assignment_count:n avg_xact_count:n avg_query_count:n avg_recv:n avg_sent:n
        avg_xact_time:n avg_query_time:n avg_wait_time:n avg_client_parse_count:n
        avg_server_parse_count:n avg_bind_count:n""",
    "STATS_TOTALS": FIRST_STATS + " client_parse_count:n server_parse_count:n bind_count:n",
    "STATS_AVERAGES": FIRST_STATS
    + " avg_client_parse_count:n avg_server_parse_count:n avg_bind_count:n",
    "TOTALS": "name value:n",
}
TOTALS = """server_assignment_count xact_count query_count client_bytes server_bytes xact_time
    query_time wait_time ps_client_parse_count ps_server_parse_count ps_bind_count""".split()


def row(pooler, table, **wanted):
    (found,) = [each for each in pooler.console(f"SHOW {table}") if wanted.items() <= each.items()]
    return found


def text(found, columns):
    return " ".join(str(found[column]) for column in columns.split())


def totals(pooler, database="app"):
    found = row(pooler, "STATS_TOTALS", database=database)
    return {name: int(value) for name, value in found.items() if name != "database"}


def growth(pooler, before):
    return {name: value - before[name] for name, value in totals(pooler).items()}


@pytest.mark.parametrize("table", COLUMNS)
def test_columns_and_types_are_pgbouncers(pooler, table):
    pooler.connect().query("SELECT 1")
    console = pooler.connect(ADMIN, database="pgbouncer")
    description, *rows, tag, _ = console.ask(wire.query(f"SHOW {table}"))
    expected = [column.partition(":") for column in COLUMNS[table].split()]
    assert description.columns() == [
        (name, struct.pack("!IHIhih", 0, 0, *TYPES[kind], -1, 0)) for name, _, kind in expected
    ]
    assert tag == ("C", b"SHOW\0")
    assert rows
    for values in wire.rows(rows):
        for (name, _, kind), value in zip(expected, values, strict=True):
            assert not kind or value.isdigit(), name


def test_the_console_is_listed_in_its_place_among_the_databases(start_pooler, direct):
    entry = f"host=127.0.0.1 port={direct.port} dbname=app"
    pooler = start_pooler({"zoo": entry, "app": entry})
    for database in pooler.databases:
        pooler.connect(database=database).query("SELECT 1")
    for table, column in [("POOLS", "database"), ("STATS", "database"), ("DATABASES", "name")]:
        names = [each[column] for each in pooler.console(f"SHOW {table}")]
        assert names == ["app", "pgbouncer", "zoo"]

    database = row(pooler, "DATABASES", name="pgbouncer")
    columns = "host port database force_user pool_size pool_mode"
    assert text(database, columns) == f"None {pooler.port} pgbouncer pgbouncer 2 statement"
    pool = row(pooler, "POOLS", database="pgbouncer")
    assert text(pool, "user sv_idle pool_mode") == "pgbouncer 0 statement"
    assert int(pool["cl_active"]) >= 1


def test_databases_gives_each_entrys_settings_and_use(start_pooler, direct):
    server = f"host=127.0.0.1 port={direct.port}"
    own = "dbname=app user=app pool_size=3 pool_mode=session max_db_connections=4"
    pooler = start_pooler({"app": server, "shop": f"{server} {own}"}, default_pool_size=7)
    pooler.connect("other", database="shop").query("SELECT 1")
    columns = """host port database force_user pool_size pool_mode max_connections server_lifetime
        current_connections current_client_connections paused"""
    rows = {name: row(pooler, "DATABASES", name=name) for name in pooler.databases}
    assert {name: text(each, columns) for name, each in rows.items()} == {
        "app": f"127.0.0.1 {direct.port} app None 7 None 0 3600 0 0 0",
        "shop": f"127.0.0.1 {direct.port} app app 3 session 4 3600 1 1 0",
    }


def test_config_is_sorted_and_gives_values_beside_defaults(start_pooler):
    pooler = start_pooler(query_wait_timeout=2.5)
    settings = {each["key"]: each for each in pooler.console("SHOW CONFIG")}
    assert list(settings) == sorted(settings)
    assert text(settings["query_wait_timeout"], "value default changeable") == "2.5 120 yes"
    assert text(settings["listen_port"], "value default changeable") == f"{pooler.port} 6432 no"


def test_no_table_shows_a_password(start_pooler, direct):
    entry = f"host=127.0.0.1 port={direct.port} user=app password={direct.password}"
    pooler = start_pooler({"app": entry})
    pooler.connect().query("SELECT 1")
    for table in COLUMNS:
        assert "-secret" not in str(pooler.console(f"SHOW {table}"))


def test_pools_clients_and_servers_say_who_holds_and_who_waits(start_pooler, direct):
    pooler = start_pooler(default_pool_size=1)
    clients = {name: pooler.connect(application_name=name) for name in ("holds", "waits", "idles")}
    pid = clients["holds"].value("BEGIN; SELECT pg_backend_pid()")
    clients["waits"].send(wire.query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)

    pool = row(pooler, "POOLS", database="app")
    assert text(pool, "user cl_active sv_active sv_idle pool_mode") == "app 2 1 0 transaction"
    assert int(pool["maxwait"]) + int(pool["maxwait_us"]) > 0
    rows = {name: row(pooler, "CLIENTS", application_name=name) for name in clients}
    assert [each["state"] for each in rows.values()] == ["active", "waiting", "idle"]
    assert len({each["id"] for each in rows.values()}) == 3
    for name, each in rows.items():
        port = clients[name].socket.getsockname()[1]
        assert text(each, "type user database addr port") == f"C app app 127.0.0.1 {port}"
        assert text(each, "local_addr local_port replication") == f"127.0.0.1 {pooler.port} none"
        connected = time.strptime(each["connect_time"].rpartition(" ")[0], "%Y-%m-%d %H:%M:%S")
        assert abs(time.mktime(connected) - time.time()) < 120

    server = row(pooler, "SERVERS", type="S")
    assert text(server, "state port remote_pid") == f"active {direct.port} {pid}"
    assert (server["link"], server["ptr"]) == (rows["holds"]["ptr"], rows["holds"]["link"])
    assert rows["waits"]["link"] == ""

    clients["holds"].query("COMMIT")
    clients["waits"].until("Z")
    pooler.wait_for_pools(cl_active=3, cl_waiting=0, sv_active=0, sv_idle=1, maxwait_us=0)


def test_clients_lists_the_consoles_own_as_utf8(pooler):
    console = pooler.connect(
        ADMIN, database="pgbouncer", host=str(pooler.directory), application_name="caf\udce9"
    )
    (own,) = console.table("SHOW CLIENTS")
    assert text(own, "user database addr application_name") == f"{ADMIN} pgbouncer unix caf?"


def test_pins_says_who_keeps_a_server_and_why(pooler):
    pooler.connect().query("SELECT 1")
    assert pooler.console("SHOW PINS") == []
    client = pooler.connect(application_name="locker")
    client.query("SELECT pg_advisory_lock(1)")
    (pin,) = wait_until(lambda: pooler.console("SHOW PINS"), "a pin")
    assert text(pin, "database user application_name") == "app app locker"
    assert pin["backend_pid"] == client.value("SELECT pg_backend_pid()")
    assert pin["id"] == row(pooler, "CLIENTS", application_name="locker")["id"]
    assert "lock" in pin["reasons"]
    assert int(pin["pinned"]) < 120
    client.close()
    wait_until(lambda: not pooler.console("SHOW PINS"), "the pin to end")


def test_stats_count_what_a_client_did(pooler):
    client = pooler.connect()
    client.query("SELECT 1")
    before = totals(pooler)
    requests = [wire.query(sql) for sql in ["SELECT 2", "BEGIN", "SELECT pg_sleep(0.05)", "END"]]
    requests += [wire.parse("s", "SELECT 3") + wire.SYNC, *[wire.run("s") + wire.SYNC] * 2]
    replies = [reply for request in requests for reply in client.ask(request)]

    grown = growth(pooler, before)
    assert text(grown, "query_count xact_count") == "7 5"
    assert text(grown, "client_parse_count bind_count") == "1 2"
    assert 1 <= grown["server_parse_count"] <= 2
    assert 1 <= grown["server_assignment_count"] <= 5
    assert grown["bytes_received"] == sum(map(len, requests))
    assert grown["bytes_sent"] == sum(5 + len(reply.body) for reply in replies)
    assert 50_000 <= grown["query_time"] <= grown["xact_time"] < 60_000_000
    assert not any(totals(pooler, "second").values())


def test_stats_count_the_time_spent_waiting(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    holder, waiter = pooler.connect(), pooler.connect()
    holder.query("BEGIN; SELECT 1")
    before = totals(pooler)
    waiter.send(wire.query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)
    holder.query("SELECT pg_sleep(0.05); COMMIT")
    waiter.until("Z")
    assert 50_000 <= growth(pooler, before)["wait_time"] < 60_000_000


@pytest.mark.threaded
def test_no_query_goes_uncounted_while_the_console_reads(pooler):
    clients = [pooler.connect(database=database) for database in ["app", "second"] * 4]
    with concurrent.futures.ThreadPoolExecutor(len(clients)) as threads:
        runs = [
            threads.submit(lambda c: [c.value("SELECT 1") for _ in range(200)], client)
            for client in clients
        ]
        console = pooler.connect(ADMIN, database="pgbouncer")
        while not all(run.done() for run in runs):
            for table in [*COLUMNS, "PINS"]:
                console.table(f"SHOW {table}")
        assert [run.result() for run in runs] == [["1"] * 200] * 8

    overall = dict(console.query("SHOW TOTALS"))
    assert list(overall) == [prefix + name for prefix in ("total_", "avg_") for name in TOTALS]
    assert text(overall, "total_query_count total_xact_count") == "1600 1600"
    for database in ("app", "second"):
        stats = list(row(pooler, "STATS", database=database).values())
        assert [int(value) for value in stats[1:12]] == list(totals(pooler, database).values())
        assert totals(pooler, database)["query_count"] == 800


def test_averages_and_the_log_line_follow_stats_period(pooler):
    pooler.settings["stats_period"] = 1
    pooler.reload()
    client = pooler.connect()

    def query_time():
        return int(row(pooler, "STATS_AVERAGES", database="app")["query_time"])

    def is_busy():
        client.query("SELECT pg_sleep(0.01)")
        return query_time() >= 10_000 and re.search(r"LOG stats: [1-9]\d* xacts/s, ", pooler.log)

    wait_until(is_busy, "averages of a busy pooler")
    wait_until(lambda: query_time() == 0, "the averages to forget")
    assert totals(pooler)["query_time"] >= 10_000
