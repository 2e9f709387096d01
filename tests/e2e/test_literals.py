"""A prepared statement keeps the meaning of its literals, whatever has been set since."""

import pytest

from support.wire import SYNC, extended, parse, rows, run

DATE = "SELECT date '01/02/2003' - date '2003-01-01'"
DAY_FIRST, MONTH_FIRST = "31", "1"
SETS = "SET DateStyle = 'ISO, MDY'"
SETS_LOCALLY = "SET LOCAL DateStyle = 'ISO, MDY'"
CALLS = "SELECT set_config('DateStyle', 'ISO, MDY', true)"

# What is run beforehand, what in the pipeline, and the order that holds after that.
CHANGES = [
    ([], [SETS], "MDY"),
    (["BEGIN"], [SETS_LOCALLY], "MDY"),
    ([], [CALLS], "MDY"),
    ([], ["SELECT sets()"], "MDY"),
    ([], [CALLS.replace("'DateStyle'", "'Date' || 'Style'")], "MDY"),
    ([], [f"DO $$BEGIN EXECUTE $e${SETS_LOCALLY}$e$ || ''; END$$"], "MDY"),
    ([], [SETS, "RESET ALL"], "DMY"),
    ([SETS], ["SET work_mem = '5MB'"], "MDY"),
    ([SETS, "BEGIN"], ["COMMIT"], "MDY"),
    ([SETS, "BEGIN", "SET LOCAL DateStyle = 'ISO, DMY'"], ["COMMIT"], "MDY"),
    ([SETS, "BEGIN", "SET DateStyle = 'ISO, DMY'"], ["ROLLBACK"], "MDY"),
    (["BEGIN", "SAVEPOINT p", SETS], ["ROLLBACK TO p"], "DMY"),
]


def test_after_a_change_in_the_same_pipeline(route):
    stranger = route.connect()
    stranger.query(f"CREATE FUNCTION sets() RETURNS text LANGUAGE sql AS $${CALLS}$$")
    for before, within, order in CHANGES:
        a = route.connect(DateStyle="ISO,DMY")
        a.query("SELECT sets()")
        a.ask(parse("s", DATE), SYNC)
        stranger.query("DEALLOCATE ALL")
        for sql in before:
            a.query(sql)
        replies = a.ask(*map(extended, within), run("s"), extended("SHOW DateStyle"), SYNC)
        assert rows(replies)[-2:] == [(DAY_FIRST,), (f"ISO, {order}",)], (before, within)
        a.query("COMMIT")
        a.query(SETS)
        stranger.query("DEALLOCATE ALL")
        assert rows(a.ask(run("s"), SYNC)) == [(DAY_FIRST,)], (before, within)


@pytest.mark.parametrize("sets", ["SET", "SET LOCAL"])
def test_after_a_change_that_the_server_does_not_report(route, sets):
    a = route.connect()
    a.ask(parse("s", "SELECT ('{NULL}'::text[])[1] IS NULL"), SYNC)
    route.connect().query("DEALLOCATE ALL")
    a.query(f"BEGIN; {sets} array_nulls = off")
    assert rows(a.ask(run("s"), extended("SHOW array_nulls"), SYNC)) == [("t",), ("off",)]


def test_a_local_change_reaches_no_other_client(route):
    a, b = route.connect(DateStyle="ISO,DMY"), route.connect(DateStyle="ISO,DMY")
    b.ask(parse("s", DATE), SYNC)
    route.connect().query("DEALLOCATE ALL")
    assert rows(a.ask(extended(CALLS), parse("s", DATE), run("s"), SYNC))[-1] == (MONTH_FIRST,)
    assert rows(b.ask(run("s"), SYNC)) == [(DAY_FIRST,)]


def test_preparing_a_command_again_takes_no_snapshot(route):
    a = route.connect(DateStyle="ISO,DMY")
    a.ask(parse("s", "SET LOCAL work_mem = '5MB'"), SYNC)
    a.query(SETS)
    route.connect().query("DEALLOCATE ALL")
    isolate = extended("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
    assert "E:" not in a.outline(extended("BEGIN"), run("s"), isolate, SYNC)


def test_a_failed_transaction_can_be_left_whatever_it_has_set(route):
    a = route.connect(DateStyle="ISO,MDY")
    a.ask(parse("s", 'ROLLBACK TO "é"'), parse("date", DATE), SYNC)
    a.query(SETS.replace("MDY", "DMY"))
    route.connect().query("DEALLOCATE ALL")
    a.query('BEGIN; SET LOCAL array_nulls = off; SAVEPOINT "é"')
    assert a.outline(extended("SELECT 1 / 0"), SYNC).endswith("Z:E")
    assert a.outline(run("date"), SYNC) == "E:25P02 Z:E"
    assert rows(a.ask(run("s"), run("date"), SYNC)) == [(MONTH_FIRST,)]
