"""COPY in both directions and both protocols frees its server, however it ends."""

import pytest

from support.wire import (
    COPY_DONE,
    FLUSH,
    SYNC,
    copy_data,
    copy_fail,
    extended,
    outline,
    parse,
    query,
    run,
)

GOOD, BAD = copy_data(b"1\n"), copy_data(b"one\n")

# For each way to end: the table, what follows CopyInResponse, the outcome and the rows kept.
ENDINGS = {
    "success": ("t", [GOOD, copy_data(b"2"), copy_data(b"\n"), COPY_DONE], "C", 2),
    "no data": ("t", [COPY_DONE], "C", 0),
    "end marker": ("t", [GOOD, copy_data(b"\\.\n"), COPY_DONE], "C", 1),
    "ignored sync": ("t", [GOOD, SYNC, FLUSH, SYNC, COPY_DONE], "C", 1),
    "fail at once": ("t", [copy_fail("no")], "E:57014", 0),
    "fail after data": ("t", [GOOD, copy_fail("no")], "E:57014", 0),
    "bad first row": ("t", [BAD, GOOD, COPY_DONE], "E:22P02", 0),
    "bad row, then fail": ("t", [GOOD, BAD, copy_fail("no")], "E:22P02", 0),
    "bad last row": ("t", [GOOD, copy_data(b"one"), COPY_DONE], "E:22P02", 0),
    "duplicate key": ("t", [GOOD, GOOD, COPY_DONE], "E:23505", 0),
    "trigger afterwards": ("late", [GOOD, COPY_DONE], "E:P0001", 0),
    "trigger beforehand": ("early", [GOOD, COPY_DONE], "E:P0001", 0),
}


@pytest.fixture
def a(route):
    client = route.connect()
    client.query(
        """
        CREATE TABLE t (k int PRIMARY KEY);
        CREATE TABLE early (k int);
        CREATE TABLE late (k int);
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
        CREATE TRIGGER refuse BEFORE INSERT ON early EXECUTE FUNCTION refuse();
        CREATE TRIGGER refuse AFTER INSERT ON late EXECUTE FUNCTION refuse();
        """
    )
    return client


def assert_free_and_in_step(route, client, rows=0):
    route.displace()
    assert client.outline(query("SELECT count(*) FROM t")) == f"T D:{rows} C Z:I"


@pytest.mark.parametrize("ending", ENDINGS)
def test_copy_in_ends_cleanly(route, a, ending):
    table, data, outcome, rows = ENDINGS[ending]
    sql = f"COPY {table} FROM STDIN"
    # libpq sends a Sync that COPY ignores, unless a trigger has ended the COPY before that.
    libpq_ready = "Z:I Z:I" if table == "early" else "Z:I"
    styles = [
        (query(sql), b"", f"G {outcome} Z:I"),
        (extended(sql), SYNC, f"1 2 G {outcome} Z:I"),
        (extended(sql) + SYNC, SYNC, f"1 2 G {outcome} {libpq_ready}"),
    ]
    for start, finish, want in styles:
        for waits_for_response in (True, False):
            a.send(start)
            replies = a.until("G") if waits_for_response else []
            replies += a.ask(*data, finish, ready=want.count("Z"))
            assert outline(replies) == want
            assert_free_and_in_step(route, a, rows)
            a.query("DELETE FROM t")


def test_copy_that_never_starts_drops_the_data_sent_ahead(route, a):
    sql = "COPY missing FROM STDIN"
    assert a.outline(query(sql), GOOD, COPY_DONE) == "E:42P01 Z:I"
    assert a.outline(extended(sql), SYNC, GOOD, COPY_DONE, SYNC, ready=2) == "1 2 E:42P01 Z:I Z:I"
    assert_free_and_in_step(route, a)


def test_a_failed_copy_frees_its_server_before_the_client_stops_sending(route, a):
    assert a.outline(query("COPY t FROM STDIN"), BAD) == "G E:22P02 Z:I"
    route.displace()
    a.send(GOOD, GOOD, COPY_DONE)
    assert_free_and_in_step(route, a)


def test_a_sync_that_follows_bad_data_is_answered(route, a):
    replies = a.outline(extended("COPY t FROM STDIN"), SYNC, GOOD, SYNC, BAD, SYNC)
    assert replies == "1 2 G E:22P02 Z:I"
    assert_free_and_in_step(route, a)


def test_a_spare_end_of_copy_does_not_end_the_transaction(route, a):
    start = extended("BEGIN") + extended("COPY t FROM STDIN") + SYNC
    assert a.outline(start, GOOD, COPY_DONE, COPY_DONE, SYNC) == "1 2 C 1 2 G C Z:T"
    a.query("ROLLBACK")
    assert_free_and_in_step(route, a)


@pytest.mark.parametrize("waits_for_response", [True, False])
def test_a_sync_that_copy_ignores_lets_nothing_commit(route, a, waits_for_response):
    """A statement that is prepared again under its old settings may be followed by a Sync."""
    a.ask(parse("s", "SELECT date '01/02/2003'"), SYNC)
    a.query("SET DateStyle = 'ISO, DMY'")
    route.connect().query("DEALLOCATE ALL")
    a.send(extended("COPY t FROM STDIN"))
    if waits_for_response:
        a.until("G")
    replies = a.outline(SYNC, GOOD, COPY_DONE, run("s"), extended("SELECT 1 / 0"), SYNC)
    assert replies.endswith("C 2 D:2003-01-02 C 1 E:22012 Z:I")
    assert_free_and_in_step(route, a)


def test_nothing_is_put_into_the_middle_of_data_sent_ahead(route):
    """The start-up parameter is set again when the query has been answered."""
    a = route.connect(work_mem="5MB")
    data = copy_data(bytes(1000))
    assert a.outline(query("RESET work_mem"), data[:100]) == "C Z:I"
    assert a.outline(data[100:], query("SHOW work_mem")) == "T D:5MB C Z:I"


def test_data_sent_ahead_may_come_in_pieces(route, a):
    a.send(query("COPY t FROM STDIN"), GOOD[:-1])
    a.until("G")
    assert a.outline(GOOD[-1:], COPY_DONE) == "C Z:I"
    assert_free_and_in_step(route, a, 1)


def test_one_query_can_hold_several_copies(route, a):
    sql = "COPY t FROM STDIN; COPY t TO STDOUT; COPY t FROM STDIN"
    replies = a.outline(query(sql), GOOD, COPY_DONE, copy_data(b"2\n"), COPY_DONE)
    assert replies == "G C H d c C G C Z:I"
    assert_free_and_in_step(route, a, 2)


def test_a_failed_copy_fails_its_transaction(route, a):
    a.query("BEGIN")
    assert a.outline(query("COPY t FROM STDIN"), GOOD, copy_fail("no")) == "G E:57014 Z:E"
    a.query("ROLLBACK")
    assert_free_and_in_step(route, a)


@pytest.mark.parametrize("divisor, want", [("g", "H d d d c C"), ("(3 - g)", "H d d E:22012")])
def test_copy_out_ends_cleanly(route, a, divisor, want):
    sql = f"COPY (SELECT 6 / {divisor} FROM generate_series(1, 3) g) TO STDOUT"
    assert a.outline(query(sql)) == f"{want} Z:I"
    assert a.outline(extended(sql), SYNC) == f"1 2 {want} Z:I"
    assert_free_and_in_step(route, a)


def test_stray_copy_messages_take_no_server(route, a):
    a.send(GOOD, COPY_DONE, copy_fail("stray"))
    assert_free_and_in_step(route, a)


def test_a_query_in_the_middle_of_copy_costs_only_its_sender(route, a):
    a.send(query("COPY t FROM STDIN"), GOOD, query("SELECT 1"))
    assert outline(a.until("E")).endswith("E:08P01")
    a.close()
    assert_free_and_in_step(route, route.connect())


def test_a_long_copy_whose_data_gathers_ends_though_little_is_left(route, a):
    line = b"x" * 99_999 + b"\n"
    a.query("BEGIN; CREATE TABLE wide (line text)")
    data = [copy_data(line)] * 100 + [copy_data(b"end\n")]
    assert a.outline(query("COPY wide FROM STDIN"), *data, COPY_DONE) == "G C Z:T"
    replies = a.ask(query("COPY wide TO STDOUT; COMMIT"))
    assert b"".join(each.body for each in replies[1:102]) == line * 100 + b"end\n"
    assert_free_and_in_step(route, a)
