"""What a client can make grow has the limit that docs/limits.md gives, and others go on."""

import pytest

from support import wire
from support.client import ServerError
from support.wire import SYNC, bind, close, execute, parse, query, run

MB = 1 << 20


def pins(pooler):
    return {row["reasons"] for row in pooler.console("SHOW PINS")}


def set_many(count):
    return "".join(f"SET my.s{n} = {n};" for n in range(count))


def test_a_client_may_have_100000_statements(pooler):
    a = pooler.connect()
    for chunk in range(25):
        a.send(*(parse(f"s{chunk}_{n}", "") for n in range(4000)), SYNC)
        assert a.read(5 * 4000 + 6) == wire.message("1") * 4000 + wire.message("Z", b"I")
    assert a.outline(parse("more", "SELECT 1"), run("more"), SYNC) == "E:54000 Z:I"
    assert a.outline(parse("more", "BEGIN"), SYNC) == "E:54000 Z:I"
    with pytest.raises(ServerError, match="at most 100000 prepared statements"):
        a.query("PREPARE more AS SELECT 1")
    assert a.outline(wire.extended("SELECT 1"), SYNC).endswith("D:1 C Z:I")
    assert a.outline(close("s0_0"), parse("more", "SELECT 2"), run("more"), SYNC) == (
        "3 1 2 D:2 C Z:I")
    a.query("DEALLOCATE more; PREPARE more AS SELECT 3")
    assert a.value("EXECUTE more") == "3"


def test_texts_from_sql_prepare_count_against_the_same_64_mib(pooler):
    a = pooler.connect()
    padding = "x" * (4 * MB - 100)
    for n in range(18):
        assert not pins(pooler)
        a.query(f"PREPARE s{n} AS SELECT /*{padding if n < 17 else ''}*/ {n}")
    assert pins(pooler) == {"statement too large to keep"}
    assert a.value("EXECUTE s17") == "17"
    a.query("DEALLOCATE ALL")
    a.query("SELECT 1")
    assert not pins(pooler)


def test_the_columns_of_statements_count_too(pooler):
    a = pooler.connect()
    columns = ",".join(f"c{n:062} int" for n in range(1600))
    a.query(f"CREATE TABLE wide ({columns})")
    for n in range(570):
        a.ask(parse(f"s{n}", "TABLE wide"), SYNC)
    assert a.outline(run("s569"), SYNC) == "2 C Z:I"
    assert pins(pooler) == {"statement too large to keep"}


def test_hundreds_of_sql_statements_stay_usable_while_servers_list_few(route):
    a = route.connect()
    a.query("".join(f"PREPARE s{n}(int) AS SELECT $1 + {n};" for n in range(300)))
    assert [a.value(f"EXECUTE s{n}(1)") for n in (0, 299)] == ["1", "300"]
    with pytest.raises(ServerError, match="already exists"):
        a.query("PREPARE s7 AS SELECT 1")
    route.displace()
    assert a.value("EXECUTE s150(1)") == "151"


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_closed_portals_are_not_kept(start_pooler, mode):
    pooler = start_pooler(pool_mode=mode)
    a = pooler.connect(application_name="mine")
    a.query("BEGIN")
    with pooler.growing_less_than(40 * MB):
        for n in range(64):
            a.ask(parse("", f"RESET application_name /*{'x' * MB}*/"), bind("", portal=f"p{n}"),
                  close(f"p{n}", "P"), SYNC)
    a.query("SET application_name = changed")
    a.ask(parse("", "RESET application_name"), bind("", portal="last"), execute("last"), SYNC)
    assert a.value("SHOW application_name") == "mine"


def test_settings_up_to_the_limits_follow_their_client(route):
    a = route.connect()
    a.query(set_many(1023) + "SELECT set_config('my.big', repeat('x', 1000000), false) IS NULL")
    route.displace()
    assert a.query("SELECT current_setting('my.s1022'), length(current_setting('my.big'))") == [
        ("1022", "1000000")]


@pytest.mark.parametrize("sql, reason", [
    (set_many(1025), "settings too large to keep"),
    (f"SELECT set_config('my.s0', repeat('0', {20 * MB}), false) IS NULL",
     "settings too large to keep"),
    (f"SET my.s0 = 0; DO $$BEGIN PERFORM set_config('my.s0', repeat('0', {MB}), false); END$$",
     "settings too large to keep"),
    ("SET my.s0 = 0;" + "".join(f"SET my.s{n:060} = 1;" for n in range(1020)),
     "state that cannot be reset"),
], ids=["count", "value", "unseen value", "names"])
def test_settings_beyond_them_stay_on_a_server_that_nobody_else_gets(start_pooler, sql, reason):
    pooler = start_pooler(default_pool_size=1)
    a = pooler.connect()
    with pooler.growing_less_than(16 * MB):
        a.query(sql)
        assert a.value("SELECT left(current_setting('my.s0'), 1)") == "0"
    assert reason in pins(pooler).pop()
    a.close()
    assert pooler.connect().value("SELECT current_setting('my.s0', true)") is None


def test_a_start_up_packet_may_give_256_settings(pooler):
    settings = {f"my.s{n}": str(n) for n in range(256)}
    a = pooler.connect(**settings)
    a.query("SET my.s255 = 0;" + "RESET ALL;" * 10)
    assert a.value("SHOW my.s255") == "255"
    with pytest.raises(ServerError, match="54000: a start-up packet may give at most 256"):
        pooler.connect(**settings, options="-c my.more=1")


def test_a_client_may_listen_on_10000_channels(pooler):
    a, b = pooler.connect(), pooler.connect()
    b.query("LISTEN c0")
    a.query("".join(f"LISTEN c{n};" for n in range(10000)))
    a.query("LISTEN c1")
    b.query("NOTIFY c9999")
    assert b"c9999" in a.until("A")[-1].body
    a.send(query("LISTEN more"))
    (error,) = wire.errors(a.until_closed())
    assert (error["C"], error["M"]) == ("54000", "a client may listen on at most 10000 channels")
    pooler.connect().query("NOTIFY c0")
    assert b"c0" in b.until("A")[-1].body
