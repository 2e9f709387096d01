"""Session state at the corners where a move between servers could show."""

import time

import pytest

from support import wire


def test_set_local_to_default_gives_the_startup_value(route):
    client = route.connect(TimeZone="Asia/Tokyo")
    client.query("BEGIN; SET LOCAL TimeZone TO DEFAULT")
    assert client.value("SHOW TimeZone") == "Asia/Tokyo"


def test_a_reset_may_continue_a_group_that_rolled_back(route):
    client = route.connect(TimeZone="Asia/Tokyo")
    client.query("BEGIN")
    client.ask(wire.extended("ROLLBACK"), wire.query("RESET TimeZone"))
    assert client.parameters["TimeZone"] == "Asia/Tokyo"


def test_a_reset_may_follow_a_rollback_in_one_query(route):
    client = route.connect(TimeZone="Asia/Tokyo")
    client.query("BEGIN")
    client.query("ROLLBACK; RESET ALL")
    assert client.parameters["TimeZone"] == client.value("SHOW TimeZone") == "Asia/Tokyo"


@pytest.mark.parametrize(
    "setting, text",
    [("client_encoding = LATIN1", "SELECT length('é')"),
     ("standard_conforming_strings = off", "SELECT length('\\n')"),
     ("TimeZone = 'Asia/Tokyo'", "SELECT extract(epoch FROM timestamptz '2000-01-01')")],
)
def test_a_statement_keeps_the_meaning_that_it_had_when_parsed(route, setting, text):
    client = route.connect()
    client.ask(wire.parse("s", text), wire.SYNC)
    first = client.outline(wire.run("s"), wire.SYNC)
    client.query(f"SET {setting}")
    route.displace()
    assert client.outline(wire.run("s"), wire.SYNC) == first


def heard_until_fence(route, client, replies):
    replies += client.ask(wire.query("LISTEN fence"))
    route.connect().query("NOTIFY c, 'late'; NOTIFY fence, 'end'")
    while not any(reply.body.endswith(b"end\0") for reply in replies):
        replies.append(client.receive())
    return [reply.body[4:].split(b"\0")[1].decode() for reply in replies if reply.kind == "A"][:-1]


@pytest.mark.parametrize("pipelined", [False, True])
@pytest.mark.parametrize(
    "steps, expected",
    [
        (["NOTIFY c, 'own'", "UNLISTEN c"], ["own"]),
        (["BEGIN", "SAVEPOINT a", "ROLLBACK TO a", "UNLISTEN c", "COMMIT"], []),
        (["BEGIN", "UNLISTEN c", "SAVEPOINT a", "ROLLBACK TO a", "COMMIT"], []),
        (["BEGIN", "UNLISTEN c", "COMMIT AND CHAIN", "ROLLBACK"], []),
        (["BEGIN", "UNLISTEN c", "COMMIT", "BEGIN", "ROLLBACK"], []),
        (["BEGIN", "UNLISTEN c", "ROLLBACK", "UNLISTEN c"], []),
        (["BEGIN", "SELECT 1 / 0", "ROLLBACK; UNLISTEN c"], []),
        (["BEGIN", "ROLLBACK; UNLISTEN c"], []),
        (["UNLISTEN *; NOTIFY c, 'own'"], []),
        (["UNLISTEN *; NOTIFY c, 'own'", "LISTEN c"], ["late"]),
        (["LISTEN d", "UNLISTEN *; NOTIFY c, 'own'"], []),
    ],
    ids=lambda value: "|".join(value),
)
def test_unlisten_takes_effect_at_its_commit(route, steps, expected, pipelined):
    route.connect().query("LISTEN company")
    client = route.connect()
    client.query("LISTEN c")
    bursts = [steps] if pipelined else [[sql] for sql in steps]
    replies = [m for b in bursts for m in client.ask(*map(wire.query, b), ready=len(b))]
    assert heard_until_fence(route, client, replies) == expected


def test_order_is_kept_between_an_old_channel_and_a_new_one(route):
    route.connect().query("LISTEN company")
    client = route.connect()
    client.query("LISTEN old")
    replies = client.ask(wire.query("LISTEN new; NOTIFY old, '1'; NOTIFY new, '2'"))
    assert heard_until_fence(route, client, replies) == ["1", "2"]


def test_a_hidden_custom_setting_is_kept_while_a_slow_list_rests(start_relayed):
    def slow(data):
        time.sleep(0.12)  # a build of over 100 ms, as in a large or busy database
        return [data]

    pooler, _ = start_relayed(slow, default_pool_size=1)
    owner, stranger = pooler.connect(), pooler.connect()
    owner.query("SELECT 1")
    owner.query(
        "CREATE FUNCTION f() RETURNS text LANGUAGE sql AS $$SELECT set_config('app.x','1',false)$$"
    )
    owner.query("SELECT f()")
    stranger.query("SELECT 1")
    assert owner.value("SHOW app.x") == "1"
