"""SHOW HOLDERS, SHOW TOP and SHOW INCIDENTS name who holds the pool, and so does the log."""

import re
import threading
import time

import psycopg
import pytest

from support.process import wait_until
from support.wire import FLUSH, SYNC, bind, errors, execute, extended, parse, query, run

MODES = pytest.mark.parametrize("mode", ["transaction", "session"])


def holders(pooler):
    return {row["application_name"]: row for row in pooler.console("SHOW HOLDERS")}


def top(pooler, kind, command="SHOW TOP_TOTALS"):
    """By shape, or else by application. The figures are numbers."""
    rows = [row for row in pooler.console(command) if row["kind"] == kind]
    return {
        row["shape"] or row["application_name"]: {
            key: float(value) if value and re.fullmatch(r"[\d.]+", value) else value
            for key, value in row.items()
        }
        for row in rows
    }


def includes(row, **expected):
    return {key: row[key] for key in expected} == expected


def incidents(pooler, kind):
    return [row for row in pooler.console("SHOW INCIDENTS") if row["kind"] == kind]


def test_holders_are_described_in_each_state(start_pooler, backends):
    pooler = start_pooler()
    pooler.connect(application_name="resting").query("SELECT 1")
    pinned = pooler.connect(application_name="pinned")
    pinned.query("SELECT pg_advisory_lock(7)")
    idle = pooler.connect(user="other", application_name="idle")
    idle.query("BEGIN")
    pid = idle.value("SELECT pg_backend_pid()")
    idle.query("SELECT 'secret' /*controller='cart',traceparent='00-1',route='%2Fcart%2F%3Aid'*/")
    running = pooler.connect(application_name="running")
    running.send(extended("BEGIN"), extended("SELECT pg_advisory_xact_lock($1)", "7"), SYNC)
    backends.wait_until_blocked()

    rows = holders(pooler)
    assert list(rows) == ["pinned", "idle", "running"]
    assert includes(rows["pinned"], state="pinned", detail="advisory lock", statements="1")
    assert includes(
        rows["idle"], database="app", user="other", addr="127.0.0.1", backend_pid=pid,
        port=str(idle.socket.getsockname()[1]), state="idle in transaction", statements="2",
        shape="select ?", tags="controller=cart, route=/cart/:id")
    assert includes(
        rows["running"], state="running", statements="1", shape="select pg_advisory_xact_lock(?)",
        wait_event=None, blocked_by=None, blocker_id=None)
    assert int(rows["idle"]["held_ms"]) >= int(rows["idle"]["state_ms"])

    pooler.console(f"KILL_CLIENT {rows['pinned']['id']}")
    running.until("Z")
    running.query("COMMIT")
    idle.query("COMMIT")
    wait_until(lambda: not holders(pooler), "no holders")


def test_a_lock_wait_names_the_client_at_the_head_of_the_chain(start_pooler, backends):
    pooler = start_pooler(monitor_user="other", monitor_interval="1h")
    wait_until(lambda: pooler.console("SHOW MONITOR")[0]["role"], "the monitor")
    first, second, third = (pooler.connect(application_name=name) for name in "abc")
    first.query("CREATE TABLE t (k int); INSERT INTO t VALUES (1)")
    first.query("BEGIN; UPDATE t SET k = 2")
    for count, client in enumerate([second, third], 1):
        client.send(query("UPDATE t SET k = 3"))
        backends.wait_until_blocked(count)

    with psycopg.connect(pooler.endpoint("admin").uri, autocommit=True) as console:
        cursor = console.cursor(row_factory=psycopg.rows.dict_row)
        by_extended = cursor.execute("SHOW HOLDERS", prepare=True).fetchall()
    assert [row["wait_event"] for row in by_extended[1:]] == ["Lock:transactionid", "Lock:tuple"]

    rows = holders(pooler)
    assert includes(rows["a"], blocked_by=None, blocker_id=None)
    assert rows["b"]["blocked_by"] == (
        f"{rows['a']['backend_pid']} (app, a) of client "
        f"127.0.0.1:{first.socket.getsockname()[1]} (id {rows['a']['id']})")
    assert rows["c"]["blocked_by"].startswith(rows["b"]["backend_pid"] + " (app, b)")
    assert rows["b"]["blocker_id"] == rows["c"]["blocker_id"] == rows["a"]["id"]

    first.query("COMMIT; BEGIN; SELECT 1")
    for client in second, third:
        client.until("Z")
    second.query("BEGIN; SELECT 1")
    assert not any(row["blocked_by"] for row in holders(pooler).values())


@MODES
def test_each_protocol_counts_under_one_shape(start_pooler, mode):
    pooler = start_pooler(pool_mode=mode)
    client = pooler.connect(application_name="web")
    client.ask(parse("s", "SELECT $1::int + 1"), parse("other", "SELECT 'x' || $1"), SYNC)
    for n in range(5):
        client.query(f"select {n}::INT+1 -- {n}")
        client.ask(extended("SELECT $1::int + 1", str(n)), SYNC)
        client.ask(run("s", str(n)), SYNC)
    client.ask(*[run("s", "1"), run("other", "1")] * 20, SYNC)
    client.ask(*[run("s", "1"), SYNC, query("SELECT 'x' || 'y'")] * 30, ready=60)

    shapes = top(pooler, "shape")
    assert {shape: row["calls"] for shape, row in shapes.items()} == {
        "select ?::int + ?": 65, "select ? || ?": 50}
    web = top(pooler, "application")["web"]
    assert includes(web, calls=115, transactions=76, repeated_calls=0, errors=0)
    assert web["running_ms"] == pytest.approx(sum(r["running_ms"] for r in shapes.values()), 0.1)


@MODES
def test_time_is_split_between_the_database_and_the_application(start_pooler, mode):
    pooler = start_pooler(pool_mode=mode)
    client = pooler.connect()
    client.query("SET application_name = web")
    began = time.monotonic()
    client.ask(query("BEGIN"), query("SELECT pg_sleep(0.15)"), ready=2)
    client.query("SELECT 1")
    time.sleep(0.1)
    assert top(pooler, "shape")["select ?"]["idle_in_transaction_ms"] >= 100
    client.query("COMMIT")
    elapsed = (time.monotonic() - began) * 1000
    client.query("CREATE TEMP TABLE t ()")
    wait_until(lambda: holders(pooler)["web"]["state"] != "running", "the probe to end")
    time.sleep(0.05)

    sleep = top(pooler, "shape")["select pg_sleep(?)"]
    assert 110 <= sleep["p50_ms"] <= 1.34 * elapsed and sleep["running_ms"] <= elapsed - 100
    web = top(pooler, "application")["web"]
    assert web["running_ms"] >= 140 and 100 <= web["idle_in_transaction_ms"] <= elapsed - 140
    assert web["pinned_ms" if mode == "transaction" else "idle_ms"] >= 50
    assert includes(web, calls=3, transactions=2)


def test_a_portal_that_is_left_open_is_idle_in_its_transaction(pooler):
    client = pooler.connect(application_name="cursor")
    client.send(parse("", "SELECT generate_series(1, 9)"), bind(""), execute("", 2), FLUSH)
    client.until("s")
    assert includes(holders(pooler)["cursor"], state="idle in transaction",
                    shape="select generate_series(?)")


@MODES
def test_no_value_is_shown_and_only_tags_that_name_code_split_a_shape(start_pooler, mode):
    pooler = start_pooler(pool_mode=mode, hold_warning_time="1ms")
    client = pooler.connect()
    long_list = ", ".join(["'hunter2'"] * 900)
    texts = [
        "ALTER ROLE nobody PASSWORD 'hunter2'", 'ALTER ROLE nobody PASSWORD "hunter2"',
        "SET app.key = hunter2", "DO $a$ BEGIN PERFORM 'hunter2'; END $a$",
        r"SELECT E'\'hunter2', U&'hunter2' /* hunter2 /* hunter2 */ */ -- hunter2",
        "SELECT 'hunter2", "SELECT '/*route:hunter2,' -- */", "SELECT 1 /*user='hunter2'*/",
        f"SELECT 'x' IN ({long_list}) /*job='long'*/",
    ]
    for text in texts:
        client.query("BEGIN")
        client.ask(query(text))
        wait_until(lambda: any(not row["ended"] for row in incidents(pooler, "long hold")), text)
        assert "hunter2" not in str(pooler.console("SHOW HOLDERS"))
        client.query("ROLLBACK")
    for n in range(6):
        client.ask(extended(f"SELECT 2 + $1 /*route='r{n % 2}',traceparent='{n}'*/;", "2"), SYNC)
        client.query(f"/*request_id:{n},route:r{n % 2}*/ SELECT 2 + 3")

    rows = pooler.console("SHOW TOP_TOTALS")
    assert "hunter2" not in str(rows) + str(pooler.console("SHOW INCIDENTS")) + pooler.log
    assert {(row["shape"], row["tags"], row["calls"]) for row in rows if row["tags"]} == {
        ("select ? + ?", "route=r0", "6"), ("select ? + ?", "route=r1", "6"),
        ("select ? in (?, ...", "job=long", "1")}


def test_a_shape_that_repeats_in_a_transaction_is_counted(pooler):
    client = pooler.connect(application_name="orm")
    for repeats in 9, 25:
        client.query("BEGIN")
        for n in range(repeats):
            client.query(f"SELECT {n}")
        client.query("SELECT now()")
        client.query("COMMIT")
    shapes = top(pooler, "shape")
    assert includes(shapes["select ?"], calls=34, transactions=2, repeated_calls=25)
    assert includes(shapes["select now()"], calls=2, repeated_calls=0)
    assert includes(top(pooler, "application")["orm"], calls=36, transactions=2, repeated_calls=25)


def test_failures_are_counted_by_cause(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    client, waiter = (pooler.connect(application_name=name) for name in ("a", "b"))
    for sqlstate in "40P01", "55P03", "55P03", "22012":
        client.ask(query(f"DO $$ BEGIN RAISE SQLSTATE '{sqlstate}'; END $$"))
    client.query("BEGIN; SELECT 1")
    pooler.console("SET query_timeout = '50ms'")
    client.ask(query("SELECT pg_sleep(60)"))
    pooler.console("SET query_timeout = 0")
    pooler.console("SET query_wait_timeout = '50ms'")
    assert errors(waiter.ask(query("SELECT 1")))[0]["C"] == "53S01"

    shapes, applications = top(pooler, "shape"), top(pooler, "application")
    assert includes(shapes["do ?"], errors=4, deadlocks=1, lock_failures=2, timeouts=0)
    assert includes(shapes["select pg_sleep(?)"], errors=1, timeouts=1)
    assert includes(applications["a"], errors=5, deadlocks=1, lock_failures=2, timeouts=1)
    assert includes(applications["b"], refusals=1, calls=0) and applications["b"]["wait_ms"] >= 50


def test_batched_reads_are_charged_to_their_own_clients(start_pooler):
    pooler = start_pooler(workers=1, default_pool_size=1)
    clients = [pooler.connect(application_name=f"app{n % 2}") for n in range(8)]
    rounds = 0
    began = time.monotonic()

    def has_batched():
        nonlocal rounds
        for _ in range(20):
            rounds += 1
            for n, client in enumerate(clients):
                client.send(query(f"SELECT {n} /*route='r'*/"))
            for client in clients:
                client.until("Z")
        return int(pooler.console("SHOW BATCHING")[0]["batched_reads"]) > 50

    wait_until(has_batched, "batches")
    rows = pooler.console("SHOW TOP_TOTALS")
    assert sorted((r["application_name"], r["tags"] or "", int(r["calls"])) for r in rows) == [
        (name, tags, 4 * rounds) for name in ("app0", "app1") for tags in ("", "route=r")]
    held = sum(float(row["held_ms"]) for row in rows if row["kind"] == "application")
    assert 0 < held <= (time.monotonic() - began) * 1000


def test_heavy_hitters_survive_a_flood_and_a_slow_newcomer_gets_in(start_pooler):
    pooler = start_pooler(workers=1)
    heavy, flood = pooler.connect(application_name="heavy"), pooler.connect()
    heavy.query("SELECT pg_sleep(0.5)")
    with pooler.growing_less_than(24 << 20):
        for base in range(0, 6000, 100):
            flood.ask(*(query(f"SET application_name = 'n{n}'") + query(f"SELECT 1 AS c{n}")
                        for n in range(base, base + 100)), ready=200)
    heavy.query("BEGIN; SELECT 1 AS newcomer")
    assert holders(pooler)["heavy"]["shape"] == "begin; select ? as newcomer"
    wait_until(lambda: "begin; select ? as newcomer" in top(pooler, "shape"), "the newcomer")
    shapes, applications = top(pooler, "shape"), top(pooler, "application")
    assert shapes["select pg_sleep(?)"]["calls"] == 1 and shapes["(other)"]["calls"] > 9000
    assert applications["heavy"]["calls"] == 2 and applications["(other)"]["database"] == "app"


def test_top_forgets_what_is_not_recent_and_the_totals_do_not(start_pooler):
    pooler = start_pooler(stats_period=1)
    pooler.connect().query("SELECT 1")
    wait_until(lambda: not pooler.console("SHOW TOP"), "the window to pass")
    assert top(pooler, "shape")["select ?"]["calls"] == 1


@MODES
def test_a_long_hold_is_logged_once_and_so_is_its_end(start_pooler, mode):
    pooler = start_pooler(pool_mode=mode, hold_warning_time="1h")
    pooler.connect(application_name="resting").query("SELECT 1")
    leak = pooler.connect(application_name="leaky")
    leak.query("BEGIN")
    pid = leak.value("SELECT pg_backend_pid() /*job='report'*/")
    pooler.console("SET hold_warning_time = '100ms'")
    pooler.wait_for_log("(hold_warning_time)")
    assert re.search(
        r"WARNING .* server held for [\d.]+ s \(hold_warning_time\): idle in transaction for "
        rf'[\d.]+ s, application "leaky", user "app", client 127.0.0.1:\d+ \(id \d+\), backend pid '
        rf'{pid}, statements 1, shape "select pg_backend_pid\(\)", tags "job=report"', pooler.log)
    assert [row["ended"] for row in incidents(pooler, "long hold")] == [None]

    leak.query("SELECT pg_sleep(0.2)")
    leak.query("COMMIT")
    pooler.wait_for_log("long hold ended")
    (incident,) = incidents(pooler, "long hold")
    assert includes(incident, application_name="leaky", state="idle in transaction")
    assert incident["ended"] and int(incident["duration_ms"]) >= 300
    assert pooler.log.count("server held for") == pooler.log.count("long hold ended") == 1


@pytest.mark.threaded
def test_an_exhausted_pool_is_logged_with_its_holders_and_so_is_its_recovery(start_pooler):
    pooler = start_pooler(default_pool_size=3)
    waiters = [pooler.connect() for _ in range(2)]
    clients = [pooler.hold_server(application_name=name) for name in ("jobs", "jobs", "web")]
    pooler.console("SET exhaustion_warning_time = '100ms'")
    for waiter in waiters:
        waiter.send(query("SELECT 1"))
    pooler.wait_for_log("is exhausted")
    assert re.search(
        r"WARNING pool app/app is exhausted: in use 3, pool_size 3, waiting \d, .*; top holders: "
        r'2 x \[idle in transaction .*"jobs".*shape "begin; select \?"\]; 1 x \[.*"web"',
        pooler.log)
    wait_until(lambda: incidents(pooler, "exhaustion")[0]["most_waiting"] == "2", "both waiters")
    assert incidents(pooler, "exhaustion")[0]["ended"] is None

    clients[0].query("COMMIT")
    pooler.wait_for_log("pool app/app has recovered")
    (incident,) = incidents(pooler, "exhaustion")
    assert includes(incident, database="app", user="app", application_name="jobs", unserved="0")
    assert incident["ended"] and int(incident["longest_wait_ms"]) >= 100
    assert pooler.log.count("is exhausted") == pooler.log.count("has recovered") == 1


def test_a_refusal_is_exhaustion_and_a_shared_limit_blames_the_other_pool(start_pooler):
    pooler = start_pooler(max_db_connections=1, exhaustion_warning_time="1h")
    waiter = pooler.connect(user="other")
    pooler.hold_server(application_name="jobs")
    pooler.console("SET query_wait_timeout = '50ms'")
    wait_until(lambda: waiter.ask(query("SELECT 1")) and incidents(pooler, "exhaustion"), "a line")
    assert includes(incidents(pooler, "exhaustion")[0], user="other", application_name="jobs")


def test_a_short_wait_and_a_pause_are_not_exhaustion(start_pooler):
    pooler = start_pooler(default_pool_size=1, exhaustion_warning_time="1h")
    waiter, holder = pooler.connect(), pooler.hold_server()
    waiter.send(query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)
    holder.query("COMMIT")
    waiter.until("Z")
    pooler.console("PAUSE")
    pooler.console("SET exhaustion_warning_time = '20ms'")
    waiter.send(query("SELECT 1"))
    wait_until(lambda: pooler.pool_count("maxwait_us") > 150_000, "a long wait")
    assert pooler.console("SHOW INCIDENTS") == []


@pytest.mark.threaded
def test_reports_under_load_lose_no_call(start_pooler):
    pooler = start_pooler(default_pool_size=2, hold_warning_time="1ms",
                          exhaustion_warning_time="1ms")

    def work(client):
        for n in range(60):
            for text in "BEGIN", f"SELECT {n}", "COMMIT", f"SELECT {n}":
                client.query(text)

    threads = [threading.Thread(target=work, args=[pooler.connect(application_name="web")])
               for _ in range(6)]
    for thread in threads:
        thread.start()
    with pooler.endpoint("admin").connect() as console:
        while any(thread.is_alive() for thread in threads):
            for table in "HOLDERS", "TOP", "INCIDENTS":
                console.table(f"SHOW {table}")
    assert top(pooler, "shape")["select ?"]["calls"] == 720
    assert includes(top(pooler, "application")["web"], calls=720, transactions=720)


def test_session_mode_keeps_the_shapes_of_the_statements_that_are_in_use(start_pooler):
    pooler = start_pooler(pool_mode="session")
    client = pooler.connect()
    client.ask(parse("hot", "SELECT 1 AS hot"), parse("cold", "SELECT 1 AS cold"), SYNC)
    for base in range(0, 2500, 500):
        client.ask(run("hot"), *(parse(f"s{base + n}", "SELECT 1") for n in range(500)), SYNC)
    client.ask(run("hot"), run("cold"), SYNC)
    assert {shape: row["calls"] for shape, row in top(pooler, "shape").items()} == {
        "select ? as hot": 6, "select ? as cold": 0, "select ?": 0, "(no text)": 1}


def test_a_client_that_does_not_read_its_rows_is_told_from_a_slow_query(pooler):
    client = pooler.connect(application_name="slow")
    client.send(query("SELECT repeat('x', 1000), generate_series(1, 1000000)"))
    wait_until(lambda: holders(pooler).get("slow", {}).get("detail"), "its socket to fill")
    assert holders(pooler)["slow"]["state"] == "running"
    client.reset()
    wait_until(lambda: not holders(pooler), "the loan to end")
    assert top(pooler, "application")["slow"]["calls"] == 1
