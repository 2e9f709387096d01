"""Several requests in flight, Flush, error skipping, portals and FunctionCall."""

import pytest

from support.wire import (
    FLUSH,
    SYNC,
    bind,
    execute,
    extended,
    function_call,
    outline,
    parse,
    query,
)

INT4PL = 177


def test_the_server_is_kept_until_the_last_of_several_syncs(route, superuser, backends):
    a, b = route.connect(), route.connect()
    superuser.query("SELECT pg_advisory_lock(1)")
    a.send(extended("SELECT 1"), SYNC)
    a.send(extended("SELECT 2 FROM pg_advisory_xact_lock(1)"), SYNC, extended("SELECT 3"), SYNC)
    assert a.outline() == "1 2 D:1 C Z:I"
    backends.wait_until_blocked()
    b.send(query("SELECT 'b'"))
    superuser.query("SELECT pg_advisory_unlock(1)")
    assert a.outline(ready=2) == "1 2 D:2 C Z:I 1 2 D:3 C Z:I"
    assert b.outline() == "T D:b C Z:I"


@pytest.mark.parametrize(
    "requests, replies",
    [
        pytest.param([SYNC, SYNC], "Z:I Z:I", id="bare syncs"),
        pytest.param([FLUSH, SYNC], "Z:I", id="bare flush"),
        pytest.param([query(""), query(";")], "I Z:I I Z:I", id="empty queries"),
        pytest.param(
            [query("SELECT 1"), extended("SELECT 2"), SYNC, function_call(INT4PL, "1", "2")],
            "T D:1 C Z:I 1 2 D:2 C Z:I V Z:I",
            id="every kind",
        ),
        pytest.param(
            [parse("", "SELEC"), extended("SELECT 1"), SYNC, extended("SELECT 2"), SYNC],
            "E:42601 Z:I 1 2 D:2 C Z:I",
            id="an error skips to sync",
        ),
        pytest.param(
            [parse("", "SELEC"), query("SELECT 1"), function_call(INT4PL, "1", "2"), SYNC],
            "E:42601 Z:I",
            id="skipped queries get no ready",
        ),
        pytest.param(
            [query("SELEC"), function_call(0), extended("SELECT 1"), SYNC],
            "E:42601 Z:I E:42883 Z:I 1 2 D:1 C Z:I",
            id="simple errors skip nothing",
        ),
        pytest.param(
            # From PostgreSQL 18, one that follows an Execute does not.
            [parse("", "SELECT 1"), query("SELECT 2")],
            "1 T D:2 C Z:I",
            id="a query ends a group",
        ),
        pytest.param(
            [query("BEGIN; COMMIT AND CHAIN"), query("COMMIT; BEGIN"), query("END")],
            "C C Z:T C C Z:T C Z:I",
            id="chained transactions",
        ),
    ],
)
def test_a_pipeline_is_answered_and_then_frees_its_server(route, requests, replies):
    a = route.connect()
    assert a.outline(*requests, ready=replies.count("Z")) == replies
    route.displace()
    assert a.outline(query("SELECT 7")) == "T D:7 C Z:I"


def test_a_lone_flush_holds_no_server(route):
    a = route.connect()
    a.send(query("SELECT 1"), FLUSH)
    a.until("Z")
    route.displace()
    assert a.value("SELECT 2") == "2"


def test_skipping_lasts_until_a_sync_that_is_sent_later(route):
    a = route.connect()
    a.send(parse("", "SELEC"))
    assert outline(a.until("E")) == "E:42601"
    assert a.outline(query("SELECT 1"), extended("SELECT 2"), SYNC) == "Z:I"
    route.displace()


def test_a_group_is_one_transaction_however_slowly_it_arrives(route):
    a, b = route.connect(), route.connect()
    a.query("CREATE TABLE t (k int)")
    a.send(extended("INSERT INTO t VALUES (1)"), FLUSH)
    assert outline(a.until("C")) == "1 2 C"
    b.send(query("SELECT count(*) FROM t"))
    assert a.outline(extended("SELECT 1 / 0"), SYNC) == "1 E:22012 Z:I"
    assert b.outline() == "T D:0 C Z:I"


def test_an_error_can_come_at_the_commit(route):
    a = route.connect()
    a.query("CREATE TABLE t (k int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    assert a.outline(extended("INSERT INTO t VALUES (1), (1)"), SYNC) == "1 2 C E:23505 Z:I"
    route.displace()


def test_a_portal_outlives_sync_inside_a_transaction(route):
    a = route.connect()
    a.query("BEGIN")
    a.ask(parse("s", "SELECT generate_series(1, 3)"), bind("s", portal="p"), SYNC)
    a.ask(*(parse(f"evict{n}", f"SELECT {n}") for n in range(10)), SYNC)
    assert a.outline(execute("p", 2), SYNC) == "D:1 D:2 s Z:T"
    assert a.outline(execute("p", 2), SYNC) == "D:3 C Z:T"
    a.query("COMMIT")
    assert a.outline(execute("p"), SYNC) == "E:34000 Z:I"


def test_a_statement_that_must_run_alone_can_follow_a_change_of_settings(route):
    a = route.connect(application_name="maintenance")
    route.connect(application_name="other").query("CREATE TABLE t (k int)")
    assert a.outline(extended("CREATE INDEX CONCURRENTLY ON t (k)"), SYNC) == "1 2 C Z:I"


def test_a_function_call_returns_its_value(route):
    replies = route.connect().ask(function_call(INT4PL, "40", "2"))
    assert replies == [("V", b"\0\0\0\x0242"), ("Z", b"I")]


def test_a_notice_arrives_while_its_query_runs(route, superuser):
    a = route.connect()
    superuser.query("SELECT pg_advisory_lock(1)")
    a.send(query("DO 'BEGIN RAISE NOTICE ''early''; PERFORM pg_advisory_xact_lock(1); END'"))
    assert a.receive().fields()["M"] == "early"
    superuser.query("SELECT pg_advisory_unlock(1)")
    assert a.outline() == "C Z:I"


@pytest.mark.parametrize("opening", [parse("s", "SELECT 1"), extended("SELECT 1"), extended("")])
def test_a_query_after_an_open_group_ends_as_on_a_direct_connection(start_pooler, direct, opening):
    def outcome(endpoint, table):
        with endpoint.connect() as a, endpoint.connect() as b:
            b.query(f"CREATE TABLE {table} (n serial)")
            b.query(f"INSERT INTO {table} DEFAULT VALUES")
            write = query(f"INSERT INTO {table} DEFAULT VALUES RETURNING lastval()")
            return a.outline(opening, FLUSH, write)

    assert outcome(start_pooler(default_pool_size=1).app(), "t") == outcome(direct, "u")


def test_a_statement_prepared_again_under_old_settings_is_still_first_in_its_group(route):
    a = route.connect()
    a.query("CREATE TABLE t (k int)")
    assert a.outline(parse("s", "VACUUM (TRUNCATE 'off') t"), SYNC) == "1 Z:I"
    a.query("SET TimeZone = 'Asia/Tokyo'")
    route.displace()
    assert a.outline(bind("s"), execute(), SYNC) == "2 C Z:I"
