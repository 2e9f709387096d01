"""The extended query protocol on the console."""

import asyncio

import asyncpg
import psycopg
import pytest

from support import wire
from support.pooler import ADMIN
from test_drivers import DRIVERS, JDBC_JAR, run


@pytest.fixture
def console(pooler):
    return pooler.connect(ADMIN, database="pgbouncer")


def test_binary_results_equal_the_text_ones(start_pooler, direct):
    pooler = start_pooler({"app": f"host=localhost port={direct.port}"}, dns_max_ttl=5000000000)
    client = pooler.connect()
    client.query("SELECT repeat('x', 123456)")
    pooler.wait_for_pools(sv_active=0, sv_login=0)
    with psycopg.connect(pooler.endpoint(ADMIN).uri, autocommit=True) as connection:
        for table in ["STATS_TOTALS", "DATABASES", "FDS", "CONFIG"]:
            text = connection.execute(f"SHOW {table}").fetchall()
            assert text and connection.execute(f"SHOW {table}", binary=True).fetchall() == text
        ((name, ttl, addresses),) = connection.execute("SHOW DNS_HOSTS", binary=True).fetchall()
    assert name == "localhost" and 4999999000 < ttl < 5000000000 and "127.0.0.1:0" in addresses


def test_asyncpg_can_use_it(pooler):
    async def use():
        connection = await asyncpg.connect(pooler.endpoint(ADMIN).uri)
        counts = [(await connection.fetchrow("SHOW POOLS"))["cl_active"] for _ in range(2)]
        await connection.fetch("PAUSE")
        await connection.close()
        return counts

    assert asyncio.run(use()) == [1, 1]
    assert {"key": "paused", "value": "yes"} in pooler.console("SHOW STATE")


def test_jdbc_can_use_it(pooler):
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", JDBC_JAR]
    output = run(pooler.endpoint(ADMIN), *java, DRIVERS / "Console.java")
    assert output.splitlines() == ["app 7 0"] * 8


def test_a_command_runs_at_execute_and_only_once(pooler, console):
    steps = [wire.parse("p", "RELOAD"), wire.describe("p"), wire.bind("p"), wire.describe("", "P")]
    assert console.outline(*steps, wire.SYNC) == "1 t n 2 n Z:I"
    assert "RELOAD command issued" not in pooler.log
    assert console.outline(wire.run("p"), wire.execute(), wire.SYNC) == "2 C E:55000 Z:I"
    assert pooler.log.count("RELOAD command issued") == 1


def test_rows_can_be_fetched_a_few_at_a_time(console):
    steps = [wire.parse("", "SHOW STATE"), wire.bind(""), *[wire.execute(limit=2)] * 2, wire.SYNC]
    assert console.outline(*steps) == "1 2 D:active,yes D:paused,no s D:suspended,no C Z:I"
    assert console.outline(wire.execute(), wire.SYNC) == "E:34000 Z:I"


def test_an_error_skips_to_the_sync(console):
    console.ask(wire.parse("s", "SHOW POOLS"), wire.SYNC)
    for request, replies in [
        (wire.parse("s", "SHOW POOLS"), "E:42P05"),
        (wire.parse("", "SHOW POOLS", [25]), "E:0A000"),
        (wire.bind("unknown"), "E:26000"),
        (wire.bind("s", ["1"]), "E:0A000"),
        (wire.bind("s", result_formats=[1, 1]) + wire.execute(), "2 E:08P01"),
        (wire.bind("s", result_formats=[2]) + wire.execute(), "2 E:22023"),
        (wire.message("B", b"\0s"), "E:08P01"),
        (wire.describe("s", "X"), "E:08P01"),
        (wire.extended("SHOW nonsense"), "1 2 E:08P01"),
        (wire.close("s") + wire.describe("s"), "3 E:26000"),
    ]:
        assert console.outline(request, wire.extended("SHUTDOWN"), wire.SYNC) == f"{replies} Z:I"


def test_a_command_that_waits_holds_back_what_follows(pooler, console):
    pooler.hold_server()
    steps = [wire.extended("PAUSE TIMEOUT 30ms"), wire.extended("SHUTDOWN"), wire.SYNC]
    assert console.outline(*steps) == "1 2 E:57014 Z:I"


def test_statements_are_limited(console):
    replies = console.ask(*(wire.parse(f"s{i}", "SHOW POOLS") for i in range(1025)), wire.SYNC)
    assert wire.outline(replies) == "1 " * 1024 + "E:54000 Z:I"


def test_portals_are_limited(console):
    binds = [wire.bind("s", portal=f"p{i}") for i in range(17)]
    assert console.outline(wire.parse("s", "SHOW POOLS"), *binds, wire.SYNC) == (
        "1 " + "2 " * 16 + "E:54000 Z:I")
    assert console.outline(*binds[:16], wire.SYNC) == "2 " * 16 + "Z:I"


def test_the_bytes_of_statements_are_limited(console):
    """Each has 8 KiB, with its name and the two terminators."""
    text = "SHOW POOLS".ljust(8192 - 4)
    parses = [wire.parse(f"{i:02}", text) for i in range(32)]
    assert console.outline(*parses[1:], wire.parse("00", text + " "), wire.SYNC) == (
        "1 " * 31 + "E:54000 Z:I")
    assert console.outline(parses[0], wire.parse("", ""), wire.SYNC) == "1 E:54000 Z:I"
    assert console.outline(wire.close("00"), parses[0], wire.SYNC) == "3 1 Z:I"


def test_the_bytes_of_portals_are_limited(console):
    """Each has 16 KiB, or one byte more, with its name and its statement's text."""
    def binds(excess):
        names = [str(i).ljust(8191 + (excess if i == 15 else 0)) for i in range(16)]
        return [wire.bind("s", portal=name) for name in names]

    console.ask(wire.parse("s", "SHOW POOLS".ljust(8191)), wire.SYNC)
    assert console.outline(*binds(0), wire.SYNC) == "2 " * 16 + "Z:I"
    assert console.outline(*binds(1), wire.SYNC) == "2 " * 15 + "E:54000 Z:I"
