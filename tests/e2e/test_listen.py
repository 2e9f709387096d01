"""LISTEN through one shared connection for each pool."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import crowd, wire
from support.process import wait_until


def payload(notification):
    return notification.body[4:].decode().split("\0")[1]


def heard(client, last, replies=()):
    """The payloads up to `last`, among these replies and those to come."""
    payloads = [payload(reply) for reply in replies if reply.kind == "A"]
    while last not in payloads:
        payloads.append(payload(client.until("A")[-1]))
    return payloads


def test_only_an_idle_listener_hears_and_only_once(route):
    listener, deaf, notifier = route.connect(), route.connect(), route.connect()
    listener.query("LISTEN c")
    deaf.query("LISTEN d")
    route.displace()
    notifier.query("NOTIFY c, 'one'; NOTIFY e, 'astray'; NOTIFY c, 'two'; NOTIFY d, 'end'")
    notifier.query("NOTIFY c, 'end'")
    assert heard(listener, "end") == ["one", "two", "end"]
    assert heard(deaf, "end") == ["end"]
    assert notifier.outline(wire.query("SELECT 1")) == "T D:1 C Z:I"


@pytest.mark.parametrize(
    "steps, listens",
    [
        (["BEGIN", "LISTEN c", "COMMIT"], True),
        (["BEGIN", "LISTEN c", "ROLLBACK"], False),
        (["BEGIN; SAVEPOINT s; LISTEN c", "ROLLBACK TO s", "COMMIT"], False),
        (["LISTEN c; SELECT 1 / 0"], False),
        (["LISTEN c", "LISTEN C", 'UNLISTEN "c"'], False),
        (["LISTEN c", "BEGIN; UNLISTEN *", "ROLLBACK"], True),
        (["LISTEN c", "UNLISTEN *"], False),
        (["LISTEN c", "DISCARD ALL"], False),
    ],
)
def test_listening_starts_and_stops_at_commit(route, steps, listens):
    listener = route.connect()
    for sql in [*steps, "LISTEN fence"]:
        listener.ask(wire.query(sql))
    route.connect().query("NOTIFY c, 'c'; NOTIFY fence, 'end'")
    assert heard(listener, "end") == ["c"] * listens + ["end"]


# Behind this a transaction is under way, so the channels cannot move to its server first.
UNDER_WAY = wire.extended("SELECT 1")
MANY_CHANNELS = "".join(f"LISTEN c{number};" for number in range(65))


@pytest.mark.parametrize(
    "before, requests, expected",
    [
        ("LISTEN c",
         [UNDER_WAY + wire.extended("UNLISTEN c") + wire.SYNC, wire.query("SELECT 1 / 0")],
         []),
        ("LISTEN c; LISTEN d",
         [UNDER_WAY + wire.extended("UNLISTEN c") + wire.extended("SELECT 1 / 0") + wire.SYNC,
          wire.query("LISTEN c")],
         ["c", "d"]),
        (MANY_CHANNELS + "LISTEN c; LISTEN d",
         [*map(wire.query, ["BEGIN; LISTEN c; SAVEPOINT s", "UNLISTEN d", "ROLLBACK TO s; END"])],
         ["c", "d"]),
        (MANY_CHANNELS + "LISTEN c; LISTEN d",
         [*map(wire.query, ["BEGIN", "UNLISTEN d; SAVEPOINT s", "ROLLBACK TO s; END"])],
         ["c"]),
    ],
    ids=["error after", "undone, then LISTEN", "LISTEN, then undone", "savepoint after"],
)
def test_an_unlisten_in_a_transaction_that_is_under_way(route, before, requests, expected):
    listener = route.connect()
    listener.query(before)
    listener.ask(*requests, ready=len(requests))
    listener.query("LISTEN fence")
    route.connect().query("NOTIFY c, 'c'; NOTIFY d, 'd'; NOTIFY fence, 'end'")
    assert heard(listener, "end") == [*expected, "end"]


def test_what_waits_for_a_transaction_is_dropped_with_its_channel(route, superuser):
    listener, witness = route.connect(), route.connect()
    listener.query(MANY_CHANNELS + "LISTEN c")
    witness.query("LISTEN c")
    listener.query("BEGIN")
    listener.query("UNLISTEN c")
    superuser.query("NOTIFY c, 'late'; NOTIFY c0, 'end'")
    heard(witness, "late")
    assert heard(listener, "end", listener.ask(wire.query("COMMIT"))) == ["end"]


def test_a_notification_waits_for_the_end_of_the_listeners_transaction(pooler):
    busy, idle = pooler.connect(), pooler.connect()
    for listener in (busy, idle):
        listener.query("LISTEN c")
    busy.query("BEGIN")
    pooler.connect().query("NOTIFY c, 'one'")
    heard(idle, "one")
    assert busy.outline(wire.query("SELECT 1")) == "T D:1 C Z:T"
    assert heard(busy, "one", busy.ask(wire.query("COMMIT"))) == ["one"]


def test_a_notification_comes_in_the_listeners_encoding(route):
    listener = route.connect(client_encoding="LATIN1")
    listener.query("LISTEN \udce9")
    route.connect().query("NOTIFY é, 'ü'")
    assert listener.receive().body[4:] == b"\xe9\0\xfc\0"


@pytest.mark.threaded
@pytest.mark.parametrize("has_company", [False, True])
def test_a_listener_hears_what_follows_its_commit_and_nothing_older(pooler, direct, has_company):
    committed = -1
    done = threading.Event()
    if has_company:
        company = pooler.connect()
        company.query("LISTEN c")

    def notify():
        nonlocal committed
        with direct.connect() as notifier:
            for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                notifier.query(f"NOTIFY c, '{number}'; SELECT pg_sleep(0.0001)")
                committed = number

    with ThreadPoolExecutor(1) as thread:
        thread.submit(notify)
        try:
            for _ in range(25):
                with pooler.connect() as listener:
                    before = committed
                    replies = listener.ask(wire.query("LISTEN c"))
                    # The next may have committed already, but not the one after it.
                    after = committed + 2
                    numbers = [int(text) for text in heard(listener, str(after), replies)]
                assert before < numbers[0]
                assert numbers == list(range(numbers[0], numbers[-1] + 1))
        finally:
            done.set()


@pytest.mark.threaded
def test_a_thousand_listeners_use_one_server(start_pooler, server_limit, superuser):
    server_limit("ROLE app", 2)  # the pool's and the shared one
    crowd.make_room()
    pooler = start_pooler(default_pool_size=1, query_wait_notify=0, **crowd.SETTINGS)
    listeners = [pooler.connect() for _ in range(crowd.SIZE)]
    for number, listener in enumerate(listeners):
        listener.send(wire.query(f"LISTEN everyone; LISTEN only{number}"))
    for listener in listeners:
        assert wire.outline(listener.until("Z")) == "C C Z:I"
    assert not pooler.console("SHOW PINS")
    superuser.query("SELECT pg_notify('only' || g, g::text) FROM generate_series(0, 999) g")
    pooler.connect().query("NOTIFY everyone, 'end'")
    for number, listener in enumerate(listeners):
        assert heard(listener, "end") == [str(number), "end"]


def test_a_listen_on_a_server_that_is_being_replaced_ends_like_any_listener(pooler):
    client = pooler.connect()
    client.query("BEGIN; LISTEN c")
    pooler.console("RECONNECT")
    client.send(wire.query("COMMIT"))
    assert [error["C"] for error in wire.errors(client.until_closed())] == ["08006"]


def test_a_listener_that_does_not_read_is_disconnected(pooler, superuser):
    stuck, reader = pooler.connect(application_name="stuck"), pooler.connect()
    for listener in (stuck, reader):
        listener.query("LISTEN c")

    def is_gone_after_more():
        superuser.query(
            "SELECT pg_notify('c', lpad(g::text, 7000)) FROM generate_series(1, 30) g"
        )
        assert [int(payload(reader.receive())) for _ in range(30)] == list(range(1, 31))
        return "stuck" not in [row["application_name"] for row in pooler.console("SHOW CLIENTS")]

    # The 16 MB that may be unread, a copy of them should their buffer move, and some slack.
    with pooler.growing_less_than(48 << 20):
        wait_until(is_gone_after_more, "the listener to be dropped")
    assert stuck.until_closed()


def test_losing_the_shared_connection_disconnects_its_subscribers_only(pooler, backends):
    listener, former, bystander = pooler.connect(), pooler.connect(), pooler.connect()
    listener.query("LISTEN c")
    former.query("LISTEN c")
    former.query("UNLISTEN c")
    former.query("")  # answered once the pooler has read the state
    pooler.wait_until_dropped(backends.terminate())
    assert [error["S"] for error in wire.errors(listener.until_closed())] == ["FATAL"]
    former.query("LISTEN c")
    bystander.query("NOTIFY c, 'again'")
    assert heard(former, "again") == ["again"]
