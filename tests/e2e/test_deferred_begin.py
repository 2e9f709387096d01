"""A lone BEGIN is answered at once, and its transaction is still a direct connection's."""

import contextlib

import pytest

from support.process import wait_until
from support.wire import (
    COPY_DONE,
    FLUSH,
    SYNC,
    copy_data,
    describe,
    errors,
    execute,
    extended,
    function_call,
    masked,
    outline,
    parse,
    query,
    run,
)

INT4PL = 177
BEGIN, COMMIT, ROLLBACK = query("BEGIN"), query("COMMIT"), query("ROLLBACK")
INSERT = query("INSERT INTO t VALUES (1)")
MODES = query("SHOW transaction_isolation; SHOW transaction_read_only; SHOW timezone")

BEGINS = [
    BEGIN,
    query("/* orm */ begin work;"),
    query("START TRANSACTION"),
    query("BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY"),
    extended("BEGIN") + SYNC,
    run("begin") + SYNC,
]

# Each request earns one ReadyForQuery.
SEQUELS = {
    "commit": [MODES, INSERT, COMMIT],
    "rollback": [INSERT, ROLLBACK],
    "nothing": [COMMIT],
    "begin again": [BEGIN, INSERT, ROLLBACK],
    "isolation": [query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"), MODES, COMMIT],
    "syntax error": [query("SELEC 1"), INSERT, COMMIT],
    "extended": [extended("INSERT INTO t VALUES ($1)", "1") + SYNC, ROLLBACK],
    "extended error": [extended("SELECT 1 / $1::int", "0") + SYNC, INSERT, COMMIT],
    "prepared": [run("insert") + SYNC, ROLLBACK],
    "unnamed statement": [run("") + SYNC, ROLLBACK],
    "its portal": [describe("", "P") + SYNC, execute() + SYNC, ROLLBACK],
    "savepoint": [query("SAVEPOINT s"), INSERT, query("ROLLBACK TO s"), COMMIT],
    "health checks": [query(""), SYNC, INSERT, ROLLBACK],
    "function call": [function_call(INT4PL, "1", "2"), ROLLBACK],
    "copy": [query("COPY t FROM STDIN") + copy_data(b"1\n") + COPY_DONE, ROLLBACK],
    "not in a transaction": [query("DISCARD ALL"), ROLLBACK],
}


@pytest.fixture
def single(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    pooler.connect().query("CREATE TABLE t (n int)")
    return pooler


def converse(endpoint, neighbour, begin, sequel, pipelined):
    with endpoint.connect(timezone="Asia/Tokyo") as client:
        client.ask(parse("begin", "BEGIN"), parse("insert", "INSERT INTO t VALUES (2)"), SYNC)
        client.ask(run("begin"), SYNC, query("DELETE FROM t; COMMIT"), ready=2)
        client.ask(run("begin"), SYNC)
        client.ask(COMMIT)
        client.ask(parse("", "SELECT 5"), SYNC)
        neighbour.query("SELECT 1")
        replies = client.ask(begin)
        requests = [*sequel, query("TABLE t")]
        if pipelined:
            replies += client.ask(*requests, ready=len(requests))
        else:
            replies += [reply for request in requests for reply in client.ask(request)]
        return [masked(reply) for reply in replies]


@pytest.mark.parametrize("pipelined", [False, True])
def test_a_transaction_goes_as_on_a_direct_connection(start_pooler, direct, pipelined):
    pooler = start_pooler(default_pool_size=1, auth_type="plain")
    neighbour = pooler.connect()
    neighbour.query("CREATE TABLE t (n int)")
    for number, (name, sequel) in enumerate(SEQUELS.items()):
        for begin in BEGIN, BEGINS[1 + (number + pipelined) % (len(BEGINS) - 1)]:
            got, want = (
                converse(endpoint, neighbour, begin, sequel, pipelined)
                for endpoint in (pooler.app(), direct)
            )
            assert got == want, (name, begin)


def test_what_only_looks_like_a_begin_gets_the_servers_error(single, direct):
    with direct.connect() as oracle:
        client = single.connect()
        for sql in "BEGIN READ", "BEGIN ISOLATION LEVEL BEST", "START", "BEGIN /*", "BEGIN ,":
            for request in query(sql), parse("s", sql) + SYNC:
                client.query("SELECT 1")
                assert client.ask(request) == oracle.ask(request)


def begin_without_a_server(pooler, client):
    """Returns the client that holds the only server, whose first answer vouches for the pool."""
    holder = pooler.connect()
    holder.ask(query("SELECT 1"), query("BEGIN; SELECT 1"), ready=2)
    assert client.outline(BEGIN) == "C Z:T"
    return holder


def test_it_is_answered_while_every_server_is_busy(single):
    client = single.connect()
    holder = begin_without_a_server(single, client)
    client.send(INSERT)
    holder.query("COMMIT")
    assert client.outline() == "C Z:T"
    client.query("ROLLBACK")
    assert holder.query("TABLE t") == []


def test_it_reaches_the_server_even_if_nothing_follows(single, backends):
    client = single.connect()
    client.query("SELECT 1")
    client.query("BEGIN")
    backends.wait_for(1, "state = 'idle in transaction'")
    between = backends.superuser.value("SELECT clock_timestamp()")
    assert client.value(f"SELECT now() < '{between}'") == "t"


def test_a_flush_after_it_is_answered(single):
    client = single.connect()
    client.query("BEGIN")
    client.send(extended("SELECT 1"), FLUSH)
    assert outline(client.until("C")) == "1 2 D:1 C"
    assert client.outline(SYNC) == "Z:T"


def test_a_cancel_in_the_queue_aborts_the_transaction(single):
    client = single.connect()
    holder = begin_without_a_server(single, client)
    client.send(INSERT)
    client.cancel()
    assert client.outline() == "E:57014 Z:E"
    holder.query("COMMIT")
    assert client.outline(INSERT) == "E:25P02 Z:E"
    assert client.ask(COMMIT)[0].body == b"ROLLBACK\0"
    assert client.query("TABLE t") == []


def test_a_cancel_before_the_first_statement_does_nothing(single):
    client = single.connect()
    holder = begin_without_a_server(single, client)
    client.cancel()
    holder.query("COMMIT")
    assert client.outline(INSERT, COMMIT, ready=2) == "C Z:T C Z:I"


def test_a_cancel_of_the_first_statement_aborts_the_transaction(single, backends):
    client = single.connect()
    client.query("BEGIN")
    client.send(query("SELECT pg_sleep(60)"))
    backends.wait_until_blocked()
    client.cancel()
    assert client.outline() == "T E:57014 Z:E"


def test_a_client_that_leaves_after_it_leaves_no_transaction(single):
    client = single.connect()
    holder = begin_without_a_server(single, client)
    client.close()
    holder.query("COMMIT")
    assert holder.outline(query("SAVEPOINT s")) == "E:25P01 Z:I"


def test_the_switch_makes_it_wait_for_a_server(start_pooler):
    pooler = start_pooler(default_pool_size=1, defer_begin="off")
    client, holder = pooler.connect(), pooler.connect()
    holder.ask(query("SELECT 1"), query("BEGIN; SELECT 1"), ready=2)
    client.send(BEGIN)
    pooler.wait_for_pools(cl_waiting=1)
    client.cancel()
    assert client.outline() == "E:57014 Z:I"


@contextlib.contextmanager
def as_standby(postgres):
    postgres.stop()
    (postgres.directory / "data/standby.signal").touch()
    postgres.start()
    try:
        yield
    finally:
        postgres.sql("SELECT pg_promote()")


def test_one_that_a_standby_refuses_lets_no_statement_run(single, postgres):
    client, other = single.connect(), single.connect()
    begin = query("BEGIN READ WRITE")
    with as_standby(postgres):
        single.wait_for_pools(sv_idle=0, sv_used=0)
        assert other.value("SELECT pg_is_in_recovery()") == "t"
        assert other.outline(begin) == "E:0A000 Z:I"

        # This one has not yet heard that the server is a standby; before 14, nobody does.
        if client.outline(begin) == "C Z:T":
            with contextlib.suppress(ConnectionError):
                client.send(query("SELECT pg_sleep(60)"))
            replies = client.until_closed()
            assert outline(replies) == "E:0A000" and errors(replies)[0]["S"] == "FATAL"
        assert other.query("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == []


@pytest.mark.parametrize("held", [False, True])
def test_a_lone_begin_reaches_a_server_that_needs_other_settings(start_pooler, backends, held):
    pooler = start_pooler(default_pool_size=1)
    client, other = pooler.connect(timezone="Asia/Tokyo"), pooler.connect()
    other.query("SELECT 1")
    if held:
        other.query("BEGIN; SELECT 1")
    client.query("BEGIN")
    if held:
        pooler.wait_for_pools(cl_waiting=1)
        other.query("COMMIT")
    wait_until(lambda: backends.count("state = 'idle in transaction'"), "the BEGIN")


@pytest.mark.parametrize("check", [parse("s", "BEGIN") + SYNC])
def test_the_switch_leaves_the_parse_of_a_begin_to_the_server(start_pooler, check):
    pooler = start_pooler(default_pool_size=1, defer_begin="off")
    client, _ = pooler.connect(), pooler.hold_server()
    client.send(check)
    wait_until(lambda: pooler.pool_count("cl_waiting"), "the queue", 1)
