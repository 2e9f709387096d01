"""Drivers' empty requests need no server while the pool is known to be healthy, and only then."""

import pytest

from support.process import wait_until
from support.wire import SYNC, bind, describe, errors, execute, extended, parse, query, run

CHECKS = [
    query(""),
    query(";"),
    query("-- ping"),
    query("/* ping */ ;"),
    SYNC,
    extended("") + SYNC,
    parse("", "") + bind("") + describe("", "P") + execute() + SYNC,
]
NEAR_MISSES = [
    query("/* ping"),
    query("-- ping\nSELECT 1"),
    extended("", "too many") + SYNC,
    parse("", "", [23]) + run("") + SYNC,
    run("unknown") + SYNC,
]


def test_they_are_answered_while_every_server_is_busy(start_pooler, direct):
    pooler = start_pooler(default_pool_size=1)
    client, holder = pooler.connect(), pooler.connect()
    with direct.connect() as oracle:
        for check in CHECKS:
            holder.query("COMMIT")
            holder.query("BEGIN; SELECT 1")
            assert client.ask(check) == oracle.ask(check)


def test_what_follows_or_resembles_one_goes_as_on_a_direct_connection(pooler, direct):
    client = pooler.connect()
    with direct.connect() as oracle:
        for check in CHECKS + NEAR_MISSES:
            for request in extended("SELECT 1") + SYNC, check, run("") + SYNC:
                assert client.ask(request) == oracle.ask(request), check


def test_one_that_is_wrong_in_its_encoding_is_refused(route):
    assert route.connect().outline(query("-- \udcff")) == "E:22021 Z:I"


def test_they_tell_the_status_of_a_transaction(route):
    client = route.connect()
    client.query("BEGIN; SELECT 1")
    assert client.outline(query(""), SYNC, ready=2) == "I Z:T Z:T"
    client.ask(query("SELECT 1 / 0"))
    assert client.outline(query("")) == "I Z:E"


@pytest.mark.parametrize("check", [query(""), query("BEGIN")], ids=["empty", "begin"])
def test_none_is_answered_once_the_server_is_down(start_pooler, postgres, check):
    pooler = start_pooler(default_pool_size=1)
    client = pooler.connect()
    pooler.settings["query_wait_timeout"] = 0.2
    client.query("SELECT 1")
    pooler.reload()
    postgres.stop()
    try:
        wait_until(lambda: not pooler.console("SHOW SERVERS"), "the loss of the server")
        (error,) = errors(client.ask(check))
        assert error["M"] == "query_wait_timeout (server down)"
    finally:
        postgres.start()


def test_they_do_not_vouch_for_one_another(start_relayed):
    answers = []
    pooler, _ = start_relayed(lambda data: answers.append(data) or [data], default_pool_size=1)
    client = pooler.connect()
    client.query("SELECT 1")

    def has_reached_the_server():
        assert client.outline(query("")) == "I Z:I"
        return any(data.startswith(b"I\0\0\0\4") for data in answers)

    wait_until(has_reached_the_server, "a check to reach the server")


ASYNCPG_RESET = "SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;"


def test_a_reset_with_nothing_to_reset_needs_no_server(start_pooler, direct):
    pooler = start_pooler(default_pool_size=1)
    client = pooler.connect(timezone="Asia/Tokyo")
    with direct.connect(timezone="Asia/Tokyo") as oracle:
        expected = oracle.ask(query(ASYNCPG_RESET))

    def assignments():
        stats = pooler.console("SHOW STATS")
        return sum(int(row["total_server_assignment_count"]) for row in stats)

    def is_answered_alone():
        client.query("SELECT 1")
        before = assignments()
        assert client.ask(query(ASYNCPG_RESET)) == expected
        return assignments() == before

    wait_until(is_answered_alone, "a reset without a server")
    client.query("SET timezone = 'UTC'")
    client.query(ASYNCPG_RESET)
    assert client.value("SHOW timezone") == "Asia/Tokyo"
