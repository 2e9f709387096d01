"""Named and unnamed statements belong to their client, on whichever server it runs."""

import pytest

from support.process import wait_until
from support.wire import (
    COPY_DONE,
    FLUSH,
    SYNC,
    bind,
    close,
    describe,
    errors,
    execute,
    extended,
    function_call,
    masked,
    message,
    outline,
    parse,
    query,
    rows,
    run,
)


@pytest.fixture(params=["same server", "other server"])
def move(request, route):
    """Call it where the client may change server."""
    return route.displace if request.param == "other server" else lambda: None


def prepared(route, name, sql, types=()):
    client = route.connect()
    assert client.outline(parse(name, sql, types), SYNC) == "1 Z:I"
    return client


def test_a_statement_follows_its_client(route):
    a = prepared(route, "s", "SELECT $1::int + 1")
    for n in range(3):
        route.displace()
        assert a.outline(describe("s"), run("s", str(n)), SYNC) == f"t T 2 D:{n + 1} C Z:I"


@pytest.mark.parametrize("name", ["s", ""])
def test_two_clients_can_give_one_name_to_different_statements(route, move, name):
    a = prepared(route, name, "SELECT 'a'")
    b = prepared(route, name, "SELECT 'b'")
    move()
    assert a.outline(run(name), SYNC) == "2 D:a C Z:I"
    assert b.outline(run(name), SYNC) == "2 D:b C Z:I"


@pytest.mark.parametrize("name", ["s", ""])
def test_a_client_cannot_run_the_statement_of_another(route, name):
    prepared(route, name, "SELECT 'secret'")
    assert route.connect().outline(run(name), SYNC) == "E:26000 Z:I"


def test_nor_after_a_query_that_was_refused_unread(route):
    """PostgreSQL checks a query's encoding before it drops the unnamed statement."""
    a, b = prepared(route, "", "SELECT 'secret'"), route.connect()
    assert b.outline(message("Q", b"\xff\0"), run(""), SYNC, ready=2) == "E:22021 Z:I E:26000 Z:I"
    assert a.outline(run(""), SYNC) == "2 D:secret C Z:I"


def test_closing_a_statement_leaves_the_same_text_to_others(route):
    a, b = (prepared(route, "s", "SELECT 1") for _ in range(2))
    assert a.outline(close("s"), SYNC) == "3 Z:I"
    assert b.outline(run("s"), SYNC) == "2 D:1 C Z:I"


def test_one_text_with_other_parameter_types_is_another_statement(route):
    a = prepared(route, "s", "SELECT pg_typeof($1)", [23])
    b = prepared(route, "s", "SELECT pg_typeof($1)", [25])
    assert a.outline(run("s", "1"), SYNC) == "2 D:integer C Z:I"
    assert b.outline(run("s", "1"), SYNC) == "2 D:text C Z:I"


@pytest.mark.parametrize(
    "setting, values, sql, results",
    [
        ("DateStyle", ["ISO,DMY", "ISO,MDY"], "date '01/02/2003'", ["2003-02-01", "2003-01-02"]),
        ("standard_conforming_strings", ["on", "off"], r"length('\\')", ["2", "1"]),
        ("transform_null_equals", ["on", "off"], "NULL = NULL", ["t", "None"]),
    ],
)
def test_a_text_means_what_its_own_clients_settings_make_of_it(
    route, setting, values, sql, results
):
    clients = [route.connect(**{setting: value}, escape_string_warning="off") for value in values]
    for client in clients:
        assert client.outline(parse("s", f"SELECT {sql}"), SYNC) == "1 Z:I"
    for _ in range(2):
        for client, result in zip(clients, results):
            assert client.outline(run("s"), SYNC) == f"2 D:{result} C Z:I"
        route.displace()


def test_a_failed_parse_is_not_remembered(route):
    a = route.connect()
    assert a.outline(parse("s", "SELECT * FROM t"), SYNC) == "E:42P01 Z:I"
    a.query("CREATE TABLE t AS SELECT 1")
    assert a.outline(parse("s", "SELECT * FROM t"), run("s"), SYNC) == "1 2 D:1 C Z:I"


def test_a_parse_is_checked_even_if_the_server_has_seen_its_text(route):
    route.connect().query("CREATE TABLE t ()")
    a = prepared(route, "s", "SELECT * FROM t")
    a.query("DROP TABLE t")
    assert a.outline(parse("again", "SELECT * FROM t"), SYNC) == "E:42P01 Z:I"


def test_a_parse_fixes_the_snapshot_of_a_repeatable_read_transaction(pooler):
    a, b = pooler.connect(), pooler.connect()
    a.query("CREATE TABLE t (k int)")
    a.ask(parse("first", "SELECT count(*) FROM t"), SYNC)
    a.query("BEGIN ISOLATION LEVEL REPEATABLE READ")
    a.ask(parse("s", "SELECT count(*) FROM t"), SYNC)
    b.query("INSERT INTO t VALUES (1)")
    assert a.outline(run("s"), SYNC) == "2 D:0 C Z:T"


def test_a_prepare_that_ends_in_flush_is_answered(route):
    a = route.connect()
    a.send(parse("s", "SELECT 1"), describe("s"), FLUSH)
    assert [reply.kind for reply in a.until("T")] == ["1", "t", "T"]
    assert a.outline(run("s"), SYNC) == "2 D:1 C Z:I"


ONE = parse("s", "SELECT 1") + SYNC
UNNAMED = parse("", "SELECT 1") + SYNC
FAIL = extended("SELECT 1 / 0")
FAILED_TRANSACTION = query("BEGIN; SELECT 1 / 0")
LONG = "n" * 63

# Each request earns one ReadyForQuery. The last one must give the SQLSTATE, or no error.
DIALOGUES = {
    "duplicate name": ([ONE, parse("s", "SELECT 2") + SYNC], "42P05"),
    "duplicate name and text": ([ONE, ONE], "42P05"),
    "duplicate in one group": ([parse("s", "SELECT 1") + ONE], "42P05"),
    "duplicate with bad text": ([ONE, parse("s", "SELECT missing") + SYNC], "42703"),
    "duplicate keeps the first": ([ONE, parse("s", "SELECT 2") + SYNC, run("s") + SYNC], None),
    "duplicate in 63 bytes": ([parse(LONG + n, "") + SYNC for n in "ab"], "42P05"),
    "name cut to 63 bytes": ([parse(LONG + "a", "SELECT 1") + SYNC, run(LONG) + SYNC], None),
    "bind unknown": ([run("s") + SYNC], "26000"),
    "describe unknown": ([describe("s") + SYNC], "26000"),
    "close unknown": ([close("s") + SYNC], None),
    "bind closed": ([ONE, close("s") + SYNC, run("s") + SYNC], "26000"),
    "name with quotes": ([run("it's \"x\" %s") + SYNC], "26000"),
    "wrong parameter count": ([ONE, run("s", "1") + SYNC], "08P01"),
    "two commands": ([parse("s", "SELECT 1; SELECT 2") + SYNC], "42601"),
    "misuse fails the transaction": ([query("BEGIN"), run("s") + SYNC, query("SELECT")], "25P02"),
    "misuse skips the group": ([run("x") + ONE, run("s") + SYNC], "26000"),
    "skipped parse": ([FAIL + ONE, run("s") + SYNC], "26000"),
    "skipped close": ([ONE, FAIL + close("s") + SYNC, run("s") + SYNC], None),
    "rollback keeps it": ([query("BEGIN"), ONE, query("ROLLBACK"), run("s") + SYNC], None),
    "parse in failed transaction": ([FAILED_TRANSACTION, ONE], "25P02"),
    "bind in failed transaction": ([ONE, FAILED_TRANSACTION, run("s") + SYNC], "25P02"),
    "describe in failed transaction": ([ONE, FAILED_TRANSACTION, describe("s") + SYNC], "25P02"),
    "prepared rollback": (
        [parse("s", "ROLLBACK") + SYNC, FAILED_TRANSACTION, run("s") + SYNC],
        None,
    ),
    "empty statement": ([parse("s", "") + SYNC, describe("s") + run("s") + SYNC], None),
    "unnamed outlives sync": ([UNNAMED, describe("") + SYNC, run("") + SYNC], None),
    "unnamed outlives named": ([UNNAMED, ONE, run("s") + SYNC, run("") + SYNC], None),
    "unnamed outlives call": ([UNNAMED, function_call(177, "1", "2"), run("") + SYNC], None),
    "unnamed outlives skipped query": (
        [UNNAMED, run("x") + query("SELECT 2") + SYNC, run("") + SYNC],
        None,
    ),
    "query ends unnamed": ([UNNAMED, query("SELECT 2"), run("") + SYNC], "26000"),
    "empty query ends unnamed": ([UNNAMED, query(""), run("") + SYNC], "26000"),
    "bad parse ends unnamed": ([UNNAMED, parse("", "SELEC") + SYNC, run("") + SYNC], "26000"),
    "close ends unnamed": ([UNNAMED, close("") + SYNC, run("") + SYNC], "26000"),
    "deallocate": ([ONE, query("DEALLOCATE s"), run("s") + SYNC], "26000"),
    "deallocate frees the name": ([ONE, query("deallocate prepare S;"), ONE], None),
    "deallocate quoted": ([parse("S 1", "") + SYNC, query('DEALLOCATE "S 1"')], None),
    "deallocate extended": ([ONE, extended("DEALLOCATE s") + SYNC, ONE], None),
    "deallocate in transaction": (
        [ONE, query("BEGIN"), query("DEALLOCATE s"), query("ROLLBACK"), ONE],
        None,
    ),
    "deallocate in failed transaction": (
        [ONE, FAILED_TRANSACTION, query("DEALLOCATE s"), query("ROLLBACK"), run("s") + SYNC],
        None,
    ),
    "deallocate unknown": ([query("DEALLOCATE s")], "26000"),
    "deallocate all": ([ONE, query("DEALLOCATE ALL"), run("s") + SYNC], "26000"),
    "discard all": ([ONE, query("DISCARD ALL"), run("s") + SYNC], "26000"),
    "discard all frees the name": ([ONE, query("DISCARD ALL"), ONE, run("s") + SYNC], None),
    "execute": ([parse("s", "SELECT $1::int + 1") + SYNC, query("EXECUTE s(41)")], None),
    "execute unknown": ([query("EXECUTE s")], "26000"),
}


def comparable(replies):
    """Before 14, DISCARD ALL also reports parameters that have not changed."""
    return [masked(reply) for reply in replies if reply.kind != "S"]


@pytest.mark.parametrize("name", DIALOGUES)
def test_replies_are_postgres_own_word_for_word(pooler, direct, make_route, name):
    requests, sqlstate = DIALOGUES[name]
    route = make_route(pooler.app())
    with direct.connect() as oracle:
        want = comparable(oracle.ask(*requests[:-1], ready=len(requests) - 1))
        last = comparable(oracle.ask(requests[-1]))
    assert [error["C"] for error in errors(last)] == ([sqlstate] if sqlstate else [])
    want += last

    for how in ("in turn", "pipelined", "displaced"):
        client = route.connect()
        got = client.ask(*requests, ready=len(requests)) if how == "pipelined" else []
        for request in [] if got else requests:
            got += client.ask(request)
            if how == "displaced" and client.status == "I":
                route.displace()
        assert comparable(got) == want, how
        assert client.outline(query("ROLLBACK; SELECT 7")).endswith("D:7 C Z:I"), how


@pytest.mark.parametrize("sql", ["DEALLOCATE s", "DEALLOCATE ALL", "DISCARD ALL"])
def test_deallocating_leaves_other_clients_statements(route, sql):
    a, b = (prepared(route, "s", "SELECT 1") for _ in range(2))
    a.query(sql)
    assert b.outline(run("s"), SYNC) == "2 D:1 C Z:I"


@pytest.mark.parametrize("name", ["s", ""])
@pytest.mark.parametrize("change", ["ADD b int", "ALTER a TYPE bigint", "RENAME a TO b"])
def test_a_changed_result_type_gives_the_error_that_drivers_know(route, move, name, change):
    other = route.connect()
    other.query("CREATE TABLE t AS SELECT 1 AS a")
    a = prepared(route, name, "SELECT * FROM t")
    other.query(f"ALTER TABLE t {change}")
    for request in (run(name), describe(name), run(name)):
        move()
        replies = a.ask(request, SYNC)
        assert [(e["C"], e["R"]) for e in errors(replies)] == [("0A000", "RevalidateCachedQuery")]
        assert not any(reply.kind in "TD" for reply in replies)
    assert a.outline(parse("new", "SELECT * FROM t"), run("new"), SYNC).startswith("1 2 D:1")


def test_a_read_is_prepared_again_without_a_round_trip_of_its_own(start_relayed):
    """PostgreSQL sends nothing before a Sync or Flush, so each of its writes is a round trip."""
    writes = []

    def record(data):
        writes.append(data)
        return [data]

    pooler, _ = start_relayed(record, default_pool_size=1, max_prepared_statements=1)
    a = pooler.connect()
    a.ask(parse("one", "SELECT 1"), parse("two", "SELECT 2"), SYNC)

    def round_trips():
        writes.clear()
        for name, value in [("one", 1), ("two", 2)] * 2:
            assert a.outline(run(name), SYNC).startswith(f"2 D:{value} C Z")
        return len(writes)

    # Now and then a run includes the check of the catalogs.
    wait_until(lambda: round_trips() == 4, "a run of only the reads")
    a.query("BEGIN; SELECT 1")
    assert round_trips() == 4


@pytest.mark.parametrize("begin", [[], ["BEGIN", "INSERT INTO log VALUES (1)"]])
@pytest.mark.parametrize("added", ["2", "repeat('x', 20000000)", "1 / (a - 1)"])
def test_a_stale_read_that_has_run_is_refused_as_if_it_had_not(start_pooler, direct, begin, added):
    pooler = start_pooler(default_pool_size=1, max_prepared_statements=1)
    with direct.connect() as oracle:
        clients = [pooler.connect(), oracle]
        clients[0].query("""CREATE TABLE log (n int); CREATE TABLE t AS SELECT 1 AS a;
                            CREATE VIEW v AS SELECT a FROM t""")
        for client in clients:
            client.ask(parse("s", "SELECT * FROM v"), parse("next", "SELECT 7"), SYNC)
        clients[0].query(f"CREATE OR REPLACE VIEW v AS SELECT a, {added} AS b FROM t")

        def outlines(client):
            for sql in ["SELECT * FROM t", *begin]:
                client.query(sql)
            client.send(run("s"), SYNC)
            client.send(describe("next"), SYNC, query("COMMIT"))
            return [outline(client.until("Z")) for _ in range(3)]

        got, want = map(outlines, clients)
        assert got == want and want[0].startswith("E:0A000")
        assert oracle.value("SELECT count(*) FROM log") == "0"


@pytest.mark.parametrize(
    "sql", ["DEALLOCATE ALL", "DISCARD ALL", "SELECT forget()", "DO 'BEGIN DEALLOCATE ALL; END'"]
)
def test_deallocating_does_not_stop_settings_from_following(start_pooler, sql):
    pooler = start_pooler(default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    a.query("""CREATE FUNCTION forget() RETURNS void LANGUAGE plpgsql
               AS 'BEGIN SET app.seen = 1; DEALLOCATE ALL; END'""")
    for tenant in "12":
        b.query(f"SET app.tenant = {tenant}")
        a.query("SET app.tenant = 0")
        a.query(sql)
        assert b.value("SHOW app.tenant") == tenant


def test_settings_follow_whatever_the_reset_query_deallocates(start_pooler):
    reset = "DO 'BEGIN DEALLOCATE ALL; END'"
    pooler = start_pooler(
        default_pool_size=1, server_reset_query=reset, server_reset_query_always=1
    )
    clients = {name: pooler.connect(application_name=name) for name in "ab"}
    for name in "abab":
        assert clients[name].value("SHOW application_name") == name


def test_a_login_is_not_refused_for_a_deallocation_that_went_unseen(start_pooler, direct):
    pooler = start_pooler(default_pool_size=1)
    define = "CREATE OR REPLACE FUNCTION f() RETURNS void LANGUAGE plpgsql AS 'BEGIN {} END'"
    with direct.connect() as bypass:
        bypass.query(define.format(""))
        a = pooler.connect(application_name="a")
        for _ in range(3):
            a.query("SELECT f()")
        bypass.query(define.format("DEALLOCATE ALL;"))
    a.query("SELECT f()")
    assert pooler.connect(work_mem="5MB").value("SHOW work_mem") == "5MB"


def test_logins_alone_pile_up_no_statements_on_a_server(start_relayed):
    replies = bytearray()

    def record(data):
        replies.extend(data)
        return [data]

    pooler, _ = start_relayed(record, default_pool_size=1, max_prepared_statements=0)
    for n in range(1, 6):
        pooler.connect(work_mem=f"{n}MB")
    assert replies.count(b"3\0\0\0\4") >= 4  # CloseComplete


@pytest.mark.parametrize("quote", ["'", "$$"])
def test_a_read_keeps_the_meaning_of_its_literals_through_a_transaction_that_sets(route, quote):
    a = route.connect(DateStyle="ISO,DMY")
    a.ask(parse("s", f"SELECT date {quote}01/02/2003{quote}"), SYNC)
    for texts in [], ["BEGIN", "SET work_mem = '5MB'"], ["SET DateStyle = 'ISO,MDY'"]:
        for sql in texts:
            a.query(sql)
        assert a.outline(run("s"), SYNC).startswith("2 D:2003-02-01 C")
        a.query("COMMIT")
        route.connect().query("DEALLOCATE ALL")


def test_a_statement_keeps_the_meaning_of_its_literals_late_in_a_pipeline(route):
    a, stranger = route.connect(DateStyle="ISO,DMY"), route.connect()
    a.ask(parse("s", "SELECT date '01/02/2003'"), SYNC)
    a.query("SET DateStyle = 'ISO,MDY'")
    for first, style in [("BEGIN", "ISO, MDY"), ("SELECT 1", "ISO, MDY"),
                         ("SELECT set_config('DateStyle', 'ISO, YMD', true)", "ISO, YMD")]:
        stranger.query("DEALLOCATE ALL")
        replies = a.ask(extended(first), run("s"), extended("SHOW DateStyle"), SYNC)
        assert rows(replies)[-2:] == [("2003-02-01",), (style,)]
        assert a.query("SELECT name FROM pg_cursors WHERE name > ''") == []
        a.query("COMMIT")
        assert a.value("SHOW DateStyle") == "ISO, MDY"


def test_preparing_under_older_settings_starts_no_pipeline(route):
    a, stranger = route.connect(), route.connect()
    a.query("CREATE TABLE t (d date)")
    index = "CREATE INDEX CONCURRENTLY ON t (d) WHERE d > '01/02/2003' -- é"
    for n, earlier in enumerate([parse("new", "SELECT 2"), parse("", "SELECT 2"), describe("2")]):
        a.query("SET DateStyle = 'ISO,DMY'")
        a.ask(parse(f"s{n}", index), parse(str(n), "SELECT 1"), SYNC)
        a.query("SET DateStyle = 'ISO,MDY'")
        stranger.query("DEALLOCATE ALL")
        assert a.outline(earlier, run(f"s{n}"), SYNC).endswith("2 C Z:I")
    stranger.query("DEALLOCATE ALL")
    assert a.outline(parse("", "SELECT 3"), describe("s0"), run(""), SYNC) == "1 t n 2 D:3 C Z:I"
    stranger.query("DEALLOCATE ALL")
    assert a.outline(bind("0", portal="p"), describe("s0"), execute("p"), SYNC) == (
        "2 t n D:1 C Z:I")


def test_a_stale_read_of_a_temporary_view_has_no_effect(route):
    a = route.connect()
    a.query("""CREATE TABLE log (n int);
               CREATE FUNCTION f() RETURNS int LANGUAGE sql
               AS 'INSERT INTO log VALUES (1) RETURNING n'""")
    a.query("CREATE TEMP VIEW v AS SELECT f()")
    a.ask(parse("s", "SELECT * FROM v"), SYNC)
    a.query("CREATE OR REPLACE TEMP VIEW v AS SELECT f(), 2 AS b")
    for n in range(3):
        a.ask(*(parse(f"{n} {k}", f"SELECT {n}, {k}") for k in range(5)), SYNC)
        assert a.outline(run("s"), SYNC) == "E:0A000 Z:I"
    assert a.value("SELECT count(*) FROM log") == "0"


@pytest.mark.parametrize("owed", [8188, 8189])
def test_a_stale_read_is_refused_at_the_end_of_the_longest_pipeline(start_pooler, direct, owed):
    """The pooler stops at 8,192 unanswered requests, which here is within the read's group."""
    with direct.connect() as locker:
        locker.query("CREATE TABLE t AS SELECT 1 AS a")
        pooler = start_pooler(default_pool_size=1, max_prepared_statements=1)
        a = pooler.connect()
        a.ask(parse("s", "SELECT * FROM t WHERE a = $1"), parse("next", "SELECT 7"), SYNC)
        a.query("SELECT * FROM t")
        locker.query("BEGIN; ALTER TABLE t ADD b int")
        a.send(query("SELECT * FROM t"))
        wait_until(lambda: locker.value("SELECT bool_and(granted) FROM pg_locks") == "f", "a wait")
        a.send(SYNC * (owed - 1), run("s", "no number"), SYNC)
        with pooler.endpoint("admin").connect() as console:
            console.query("SHOW POOLS")
        locker.query("COMMIT")
    for _ in range(owed):
        a.until("Z")
    assert outline(a.until("Z")).startswith("E:")
    assert a.outline(run("next"), SYNC) == "2 D:7 C Z:I"


def test_a_stale_read_is_refused_with_a_stray_end_of_copy_behind_it(start_pooler, direct):
    with direct.connect() as locker:
        locker.query("CREATE TABLE t AS SELECT 1 AS a")
        pooler = start_pooler(default_pool_size=1, max_prepared_statements=1)
        a = pooler.connect()
        a.ask(parse("s", "SELECT * FROM t"), parse("next", "SELECT 7"), SYNC)
        a.query("SELECT * FROM t")
        locker.query("BEGIN; ALTER TABLE t ADD b int")
        a.send(run("s"), SYNC)
        wait_until(lambda: locker.value("SELECT bool_and(granted) FROM pg_locks") == "f", "a wait")
        a.send(COPY_DONE)
        pooler.console("SHOW POOLS")
        locker.query("COMMIT")
    assert a.outline() == "E:0A000 Z:I"
    assert a.outline(run("next"), SYNC) == "2 D:7 C Z:I"


def test_queries_behind_a_statement_that_cannot_be_prepared_again_are_skipped(route):
    other = route.connect()
    other.query("CREATE TABLE t (a int); CREATE TABLE log (n int)")
    a = prepared(route, "s", "DELETE FROM t")
    other.query("DROP TABLE t")
    route.displace()
    queries = [query("SET app.x = 1"), *[query("INSERT INTO log VALUES (1)")] * 2]
    assert a.outline(run("s"), *queries, SYNC) == "E:42P01 Z:I"
    assert a.value("SELECT count(*) FROM log") == "0"


def test_a_fresh_parse_does_not_revive_a_stale_statement(route, move):
    route.connect().query("CREATE TABLE t AS SELECT 1 AS a")
    stale = prepared(route, "s", "SELECT * FROM t")
    stale.query("ALTER TABLE t ADD b int DEFAULT 2")
    fresh = prepared(route, "s", "SELECT * FROM t")
    for _ in range(2):
        assert fresh.outline(run("s"), SYNC) == "2 D:1,2 C Z:I"
        assert stale.outline(run("s"), SYNC) == "E:0A000 Z:I"
        move()


def test_a_stale_statement_writes_nothing(route, move):
    route.connect().query("CREATE TABLE t (a int)")
    a = prepared(route, "s", "INSERT INTO t VALUES (1) RETURNING *")
    a.query("ALTER TABLE t ADD b int")
    move()
    assert a.outline(run("s"), SYNC) == "E:0A000 Z:I"
    assert a.value("SELECT count(*) FROM t") == "0"


def test_a_statement_outlives_its_table(route, move):
    route.connect().query("CREATE TABLE t AS SELECT 1 AS a")
    a = prepared(route, "s", "SELECT a FROM t")
    a.query("DROP TABLE t")
    move()
    assert a.outline(run("s"), SYNC) == "E:42P01 Z:I"
    a.query("CREATE TABLE t AS SELECT 0 AS first, 2 AS a")
    move()
    assert a.outline(run("s"), SYNC) == "2 D:2 C Z:I"


def test_parameter_types_stay_as_they_were_inferred(route, move):
    route.connect().query("CREATE TABLE t (a int)")
    a = prepared(route, "s", "INSERT INTO t VALUES ($1)")
    a.query("ALTER TABLE t ALTER a TYPE bigint")
    move()
    assert a.outline(bind("s", [b"\0\0\0\7"], formats=[1]), SYNC) == "2 Z:I"


def test_a_client_may_have_more_statements_than_a_server_keeps(route):
    a = route.connect()
    numbers = range(30)
    a.ask(*(parse(f"s{n}", f"SELECT {n}") for n in numbers), SYNC)
    for _ in range(2):
        replies = a.outline(*(run(f"s{n}") for n in numbers), SYNC)
        assert replies == "".join(f"2 D:{n} C " for n in numbers) + "Z:I"
        route.displace()


def test_evicted_statements_are_closed_on_the_server(start_pooler, postgres):
    a = start_pooler(default_pool_size=1, max_prepared_statements=5).connect()
    for n in range(100):
        a.ask(parse(f"s{n}", f"SELECT {n}"), run(f"s{n}"), SYNC)
    # The margin is for statements of the pooler's own.
    assert int(a.value("SELECT count(*) FROM pg_prepared_statements")) <= 15


def test_a_login_is_not_stuck_behind_anothers_sql_prepare(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    a = pooler.connect()
    a.query("SET search_path = public")
    a.query("PREPARE p AS SELECT 1")
    assert pooler.connect(search_path="public").value("SELECT 1") == "1"


def test_a_change_of_zone_does_not_reach_the_same_text_of_another(route):
    sql = "SELECT extract(epoch FROM timestamptz '2000-01-01') FROM t"
    route.connect().query("CREATE TABLE t AS SELECT 1 AS k")
    a, b = prepared(route, "s", sql), prepared(route, "s", sql)
    first = b.outline(run("s"), SYNC)
    a.query("SET TimeZone = 'Asia/Tokyo'")
    for _ in range(2):
        # PostgreSQL then reads the literal again, for whoever comes first.
        a.query("GRANT SELECT ON t TO other; REVOKE SELECT ON t FROM other")
        a.ask(run("s"), SYNC)
        assert b.outline(run("s"), SYNC) == first


def test_a_statement_finds_a_table_that_has_come_to_hide_another(pooler):
    sql = "SELECT k FROM t"
    a, first, second = (pooler.connect(search_path="near, far") for _ in range(3))
    a.query("CREATE SCHEMA near; CREATE SCHEMA far; CREATE TABLE far.t AS SELECT 1 AS k")
    for name in ("a", "b", "c"):
        assert a.outline(parse(name, sql), run(name), SYNC) == "1 2 D:1 C Z:I"
    first.query("BEGIN")
    assert first.outline(parse("old", sql), run("old"), SYNC) == "1 2 D:1 C Z:T"
    a.query("CREATE TABLE near.t AS SELECT 2 AS k")
    a.ask(parse("new", sql), SYNC)
    second.query("BEGIN; SELECT 1")
    first.query("COMMIT")
    assert a.outline(run("new"), SYNC) == "2 D:2 C Z:I"


def test_now_is_never_earlier_than_the_parse(route):
    sql = "SELECT timestamptz 'Now' >= $1"
    a = prepared(route, "old", sql)
    route.displace()
    since = a.value("SELECT now()")
    a.ask(parse("new", sql), SYNC)
    route.displace()
    assert a.outline(run("new", since), SYNC) == "2 D:t C Z:I"
