"""lastval() and currval() give the client's own value or an error, never another client's."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wire

INSERT = "INSERT INTO t DEFAULT VALUES RETURNING id"
READS = [
    "SELECT lastval()",
    "SELECT currval('t_id_seq')",
    "SELECT latest()",
    "BEGIN; SELECT lastval(); COMMIT",
]


@pytest.fixture(autouse=True)
def schema(superuser):
    superuser.query(
        """SET ROLE app;
           CREATE TABLE t (id serial);
           CREATE FUNCTION latest() RETURNS bigint LANGUAGE sql AS 'SELECT lastval()'"""
    )


def read(client, sql):
    """The value, or None if the session is said to have none."""
    replies = client.ask(wire.query(sql))
    if not wire.errors(replies):
        return wire.rows(replies)[0][0]
    assert wire.errors(replies)[0]["C"] == "55000"
    client.query("ROLLBACK")
    return None


@pytest.mark.parametrize("sql", READS)
def test_a_client_never_gets_the_value_of_another(route, sql):
    a, b = route.connect(), route.connect()
    own = a.value(INSERT)
    assert read(b, sql) is None
    b.value(INSERT)
    assert read(a, sql) in (own, None)


@pytest.mark.parametrize(
    "messages",
    [
        wire.query("ROLLBACK; SELECT lastval()"),
        wire.extended("ROLLBACK") + wire.query("SELECT lastval()"),
        wire.extended("ROLLBACK") + wire.extended("SELECT lastval()") + wire.SYNC,
    ],
    ids=["one text", "mixed", "pipeline"],
)
def test_nor_right_behind_the_end_of_a_failed_transaction(route, messages):
    a, b = route.connect(), route.connect()
    a.query("SELECT FROM t")
    a.query(INSERT)
    b.ask(wire.query("BEGIN; SELECT 1 / 0"))
    assert not wire.rows(b.ask(messages))
    b.query("ROLLBACK")
    assert read(b, "SELECT lastval()") is None


@pytest.mark.parametrize("sql", READS[:3])
def test_a_value_from_the_same_transaction_is_always_there(route, sql):
    route.connect().query(INSERT)
    client = route.connect()
    own = client.value(f"BEGIN; {INSERT}")
    assert client.value(sql) == own


@pytest.mark.parametrize("sql", READS)
def test_once_a_pool_has_met_the_pattern_the_server_waits_for_it(pooler, sql):
    # Both servers are open, or one would not wait for long while the other client queues.
    a, b = pooler.hold_server(), pooler.hold_server()
    for client in (a, b):
        client.query("COMMIT")
    read(a, sql)
    for _ in range(3):
        own = [a.value(INSERT), b.value(INSERT)]
        assert [read(a, sql), read(b, sql)] == own


@pytest.mark.parametrize("sql", ["SET work_mem = 999", "INSERT INTO log VALUES (1) RETURNING n"])
def test_clearing_the_values_of_another_commits_nothing_of_a_pipeline(route, sql):
    a, b = route.connect(), route.connect()
    a.query("CREATE TABLE log (n int)")
    a.query("SELECT FROM log")
    a.query(INSERT)
    unfinished = wire.parse("", sql) + wire.bind("") + wire.execute(limit=1)
    replies = b.outline(wire.extended("COMMIT"), unfinished, wire.query("SELECT lastval()"))
    assert replies.endswith("E:55000 Z:I")
    assert b.query("SELECT current_setting('work_mem'), count(*) FROM log") == [("4MB", "0")]


@pytest.mark.threaded
def test_values_are_not_mixed_up_under_contention(pooler):
    def work(sql):
        client = pooler.connect()
        pairs = [(client.value(INSERT), read(client, sql)) for _ in range(15)]
        client.close()
        return pairs

    with ThreadPoolExecutor(len(READS)) as threads:
        pairs = [pair for pairs in threads.map(work, READS) for pair in pairs]
    assert all(got in (own, None) for own, got in pairs)
    assert any(got for _, got in pairs)
