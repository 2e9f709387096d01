"""A wait for a server that times out costs its request, and never half of a transaction."""

import contextlib

import psycopg
import psycopg2
import pytest

from support.process import wait_until
from support.wire import (
    COPY_DONE,
    FLUSH,
    SYNC,
    close,
    copy_data,
    errors,
    extended,
    masked,
    outline,
    parse,
    query,
    run,
)

BEGIN, COMMIT, ROLLBACK = query("BEGIN"), query("COMMIT"), query("ROLLBACK")
ADD = "INSERT INTO t VALUES (1)"
INSERT = query(ADD)
ATOMIC = "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END"


class Crowded:
    """A pool of one, whose waits time out quickly while it is full."""

    def __init__(self, pooler):
        self.pooler = pooler
        with pooler.connect() as client:
            client.query("CREATE TABLE t (n int)")

    @contextlib.contextmanager
    def full(self, setting="query_wait_timeout"):
        with self.pooler.hold_server() as holder:
            self.pooler.console(f"SET {setting} = '20ms'")
            yield
            self.pooler.console(f"SET {setting} = 0")
            holder.query("COMMIT")


@pytest.fixture
def make_crowded(start_pooler):
    return lambda **settings: Crowded(start_pooler(default_pool_size=1, **settings))


@pytest.fixture
def crowded(make_crowded):
    return make_crowded(defer_begin="off")


@pytest.mark.parametrize("mode", ["session", "transaction", "statement"])
def test_the_error_describes_the_pool_and_keeps_the_connection(start_pooler, backends, mode):
    pooler = start_pooler(default_pool_size=1, pool_mode=mode)
    holder, client = pooler.connect(), pooler.connect()
    holder.send(query("SELECT 'private', pg_sleep(60)"))
    backends.wait_until_blocked()
    pooler.console("SET query_wait_timeout = '20ms'")
    replies = client.ask(query("SELECT 1"))
    (error,) = errors(replies)
    assert outline(replies) == "E:53S01 Z:I"
    assert (error["S"], error["M"]) == ("ERROR", "query_wait_timeout")
    assert "1 in use, 0 opening, 0 closing, pool_size 1. Other clients waiting: 0." in error["D"]
    assert "pool_size" in error["H"] and "private" not in str(error)
    assert client.outline(extended("SELECT 1"), SYNC) == "E:53S01 Z:I"
    assert client.outline(SYNC) == "E:53S01 Z:I"
    pooler.console("SET query_wait_timeout = 0")
    holder.close()
    assert client.value("SELECT 1") == "1"


@pytest.mark.parametrize("sqlstate", ["53S01", "57014"])
def test_closes_before_a_query_are_refused_with_it(crowded, sqlstate):
    """pgjdbc sends these with no Sync, since PostgreSQL never fails a Close."""
    pooler = crowded.pooler
    client = pooler.connect()
    client.ask(parse("kept", "SELECT 1"), SYNC)
    with pooler.hold_server() as holder:
        for first, rest in [(close("kept") * 2 + INSERT, b""), (close("kept"), INSERT)]:
            client.send(first)
            pooler.wait_for_pools(cl_waiting=1)
            if sqlstate == "57014":
                client.cancel()
            else:
                pooler.console("SET query_wait_timeout = '20ms'")
            assert outline(client.until("E")) == f"E:{sqlstate}"
            assert client.outline(rest) == "Z:I"
            pooler.console("SET query_wait_timeout = 0")
        holder.query("COMMIT")
    assert client.outline(run("kept"), SYNC) == "2 D:1 C Z:I"
    assert client.query("TABLE t") == []


def test_the_error_says_that_the_pool_is_paused(crowded):
    client = crowded.pooler.connect()
    crowded.pooler.console("SET query_wait_timeout = '20ms'")
    crowded.pooler.console("PAUSE app")
    assert errors(client.ask(INSERT))[0]["D"].endswith("The pool is paused.")


def test_the_status_is_failed_if_the_request_would_have_left_a_transaction_open(crowded):
    opening = [
        BEGIN,
        query("/* orm */ start transaction read write"),
        query(f"{ADD}; BEGIN; {ADD}"),
        query("BEGIN; COMMIT AND CHAIN"),
        query("BEGIN; SAVEPOINT s; ROLLBACK TO s"),
        query(f"BEGIN; {ATOMIC}"),
        query("SELECT 1" + " " * 5_000_000 + "; BEGIN"),
        extended("BEGIN") + extended(ADD) + SYNC,
        extended(ADD) + run("begin") + SYNC,
        extended("BEGIN") + parse("unused", "COMMIT") + extended(ADD) + SYNC,
    ]
    whole = [
        query("SELECT 'BEGIN'"),
        query(ATOMIC),
        query(f"BEGIN; {ADD}; COMMIT"),
        query("BEGIN; ROLLBACK AND NO CHAIN"),
        query("BEGIN; PREPARE TRANSACTION 'x'"),
        extended("BEGIN") + extended(ADD) + extended("END") + SYNC,
    ]
    client = crowded.pooler.connect()
    client.ask(parse("begin", "BEGIN"), SYNC)
    with crowded.full():
        for request in opening:
            assert client.outline(request) == "E:53S01 Z:E", request[:80]
            assert client.outline(ROLLBACK) == "C Z:I"
        for request in whole:
            assert client.outline(request) == "E:53S01 Z:I", request


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_what_follows_a_refused_begin_later_goes_as_in_any_failed_transaction(
    make_crowded, direct, mode
):
    sequels = [
        [INSERT, extended(ADD) + SYNC, SYNC, query(""), BEGIN, INSERT, COMMIT],
        [query(f"{ADD}; COMMIT"), extended("COMMIT") + SYNC],
        [query("COPY t FROM STDIN") + copy_data(b"1\n") + COPY_DONE + FLUSH, ROLLBACK],
        [query(ADD + " " * 100_000), INSERT, ROLLBACK],
        [query("ROLLBACK AND CHAIN"), INSERT, ROLLBACK],
        [query("ROLLBACK; SELECT 1")],
        [parse("end", "END") + run("end") + SYNC],
    ]

    def converse(client, sequel):
        requests = [*sequel, query("TABLE t")]
        replies = client.ask(*requests, ready=len(requests))
        return [outline([r]) if r.kind == "E" else masked(r) for r in replies]

    crowded = make_crowded(defer_begin="off", pool_mode=mode, auth_type="plain")
    for sequel in sequels:
        with crowded.pooler.connect() as client, direct.connect() as oracle:
            with crowded.full():
                assert client.outline(BEGIN) == "E:53S01 Z:E"
            oracle.ask(query("BEGIN; SELECT 1 / 0"))
            assert converse(client, sequel) == converse(oracle, sequel), sequel[0][:80]


def test_a_pipelined_transaction_fails_whole_without_a_server(crowded):
    client = crowded.pooler.connect()
    with crowded.full():
        replies = client.outline(BEGIN, INSERT, extended(ADD), SYNC, COMMIT, INSERT, ready=5)
        assert replies == "E:53S01 Z:E E:25P02 Z:E E:25P02 Z:E C Z:I E:53S01 Z:I"
    assert client.query("TABLE t") == []


def test_a_begin_that_comes_between_the_error_and_the_sync_counts(crowded):
    client = crowded.pooler.connect()
    with crowded.full():
        client.send(extended(ADD), FLUSH)
        assert outline(client.until("E")) == "E:53S01"
    assert client.outline(extended("BEGIN"), SYNC) == "Z:E"
    assert client.outline(INSERT) == "E:25P02 Z:E"


@pytest.mark.parametrize("first, status", [(INSERT, "E"), (COMMIT, "I")])
def test_a_deferred_begin_fails_with_its_first_request(make_crowded, first, status):
    crowded = make_crowded()
    client = crowded.pooler.connect()
    client.query("SELECT 1")
    with crowded.full():
        assert client.outline(BEGIN) == "C Z:T"
        assert client.outline(first) == f"E:53S01 Z:{status}"
    assert client.outline(BEGIN) == ("E:25P02 Z:E" if status == "E" else "C Z:T")
    assert client.outline(ROLLBACK) == "C Z:I"


def test_an_unnamed_commit_that_is_parsed_over_ends_no_refused_transaction(crowded):
    client = crowded.pooler.connect()
    client.ask(parse("begin", "BEGIN"), extended("COMMIT"), SYNC)
    with crowded.full():
        request = run("begin") + parse("", ADD) + parse("other", ADD) + run("")
        assert client.outline(request, SYNC) == "E:53S01 Z:E"
    assert client.outline(INSERT, COMMIT, ready=2) == "E:25P02 Z:E C Z:I"


def test_a_deferred_begin_that_waits_alone_loses_nothing(make_crowded):
    crowded = make_crowded()
    pooler, client = crowded.pooler, crowded.pooler.connect()
    client.query("SELECT 1")
    holder = pooler.hold_server()
    assert client.outline(BEGIN) == "C Z:T"
    pooler.wait_for_pools(cl_waiting=1)
    pooler.console("SET query_wait_timeout = '20ms'")
    wait_until(lambda: pooler.pool_count("cl_waiting") == 0, "the wait to end")
    pooler.console("SET query_wait_timeout = 0")
    holder.query("COMMIT")
    assert client.outline(INSERT, ROLLBACK, ready=2) == "C Z:T C Z:I"
    assert client.query("TABLE t") == []


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_a_driver_sees_an_operational_error_and_can_try_again(crowded, superuser, driver):
    with contextlib.closing(driver.connect(crowded.pooler.app().uri)) as connection:
        with crowded.full():
            for _ in range(2):
                with pytest.raises(driver.OperationalError, match="query_wait_timeout"):
                    connection.cursor().execute(ADD)
                connection.rollback()
        connection.cursor().execute(ADD)
        assert superuser.query("TABLE t") == []
        connection.commit()
    assert superuser.value("SELECT count(*) FROM t") == "1"


def test_a_client_that_never_ends_a_refused_transaction_is_closed(crowded):
    client = crowded.pooler.connect()
    with crowded.full():
        assert client.outline(BEGIN) == "E:53S01 Z:E"
    client.send(INSERT * 101)
    assert [error["S"] for error in errors(client.until_closed())] == ["ERROR"] * 100 + ["FATAL"]


def test_a_refused_transaction_is_subject_to_the_idle_limit(crowded):
    client = crowded.pooler.connect()
    with crowded.full():
        assert client.outline(BEGIN) == "E:53S01 Z:E"
    crowded.pooler.console("SET idle_transaction_timeout = '20ms'")
    assert outline(client.until_closed()) == "E:57S01"


def test_transaction_timeout_in_the_queue_leaves_the_connection_usable(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    client = pooler.connect()
    pooler.console("PAUSE app")
    pooler.console("SET transaction_timeout = '20ms'")
    for _ in range(2):
        assert client.outline(INSERT) == "E:57S02 Z:I"


def test_a_parse_that_times_out_leaves_no_older_unnamed_statement(start_pooler):
    crowded = Crowded(start_pooler(default_pool_size=1))
    client = crowded.pooler.connect()
    client.ask(parse("", ADD), SYNC)
    with crowded.full():
        assert errors(client.ask(parse("", "SELECT 1"), SYNC))
    assert [error["C"] for error in errors(client.ask(run(""), SYNC))] == ["26000"]
