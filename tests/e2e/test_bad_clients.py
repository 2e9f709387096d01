"""Bad bytes from a client close that connection and nothing else."""

import contextlib
import random
import struct

import pytest

from support import wire
from support.client import Client, sasl_initial_response
from support.wire import SYNC, header, message

VERSION = struct.pack("!I", wire.PROTOCOL_3_0)
STARTUP = wire.startup({"user": "app"})

BEFORE_LOGIN = {
    "http": b"GET / HTTP/1.1\r\n\r\n",
    "length 0": bytes(8),
    "length 7": struct.pack("!I", 7) + VERSION,
    "negative length": b"\xff\xff\xff\xff" + VERSION,
    "over 10,000 bytes": struct.pack("!I", 10100) + VERSION,
    "protocol 2": wire.startup({"user": "app"}, 0x20000),
    "protocol 4": wire.startup({"user": "app"}, 0x40000),
    "no user": wire.startup({"database": "app"}),
    "no terminator": message("", VERSION + b"user\0app"),
    "name without value": message("", VERSION + b"user\0app\0x\0"),
    "short cancel": wire.cancel_request(b"1234"),
    "long cancel": wire.cancel_request(bytes(300)),
    "ssl twice": wire.SSL_REQUEST * 2,
    "query for password": STARTUP + wire.query("SELECT 1"),
    "huge password": STARTUP + header("p", 1 << 20),
    "empty password message": STARTUP + message("p"),
    "unknown mechanism": STARTUP + sasl_initial_response(b"n,,n=,r=x", "PLAIN"),
    "bad scram": STARTUP + sasl_initial_response(b"\xff,,,"),
    "channel binding": STARTUP + sasl_initial_response(b"p=tls-server-end-point,,n=,r=x"),
    "wrong nonce": STARTUP + sasl_initial_response(b"n,,n=,r=x") + message("p", b"c=biws,r=y,p="),
}

AFTER_LOGIN = {
    "unknown type": message("?"),
    "type 0": message("\0"),
    "a server's type": message("Z", b"I"),
    "password": message("p", b"x\0"),
    "length 3": header("Q", -1),
    "negative length": header("Q", -100),
    "over 1 GB": header("Q", (1 << 30) + 100),
    "huge sync": header("S", 1 << 20),
    "huge describe": header("D", 1 << 20),
}

MALFORMED = {
    "query without end": message("Q", b"SELECT 1"),
    "parse without end": message("P", b"s"),
    "parse with too few types": message("P", b"s\0SELECT 1\0\0\5"),
    "empty bind": message("B"),
    "bind cut short": wire.parse("s", "SELECT $1") + message("B", b"\0s\0\0\0\0\1\0\0\1\0x"),
    "empty describe": message("D"),
    "describe of no kind": wire.describe("s", "X"),
    "close without end": message("C", b"Ss"),
    "empty execute": message("E"),
    "empty function call": message("F"),
}


@pytest.fixture
def pooler(start_pooler):
    """With a neighbour that shares the one server and must still be served at the end."""
    pooler = start_pooler(default_pool_size=1, max_client_conn=1000)
    neighbour = pooler.connect()
    yield pooler
    assert neighbour.outline(wire.query("SELECT 'unharmed'")) == "T D:unharmed C Z:I"


def everything_sent_to(client):
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while more := client.socket.recv(4096):
            data += more
    return data


@pytest.mark.parametrize("case", BEFORE_LOGIN)
def test_a_bad_login_is_closed_without_waiting_for_more(pooler, case):
    with Client(pooler.app()) as client:
        client.send(BEFORE_LOGIN[case])
        assert message("R", bytes(4)) not in everything_sent_to(client)


@pytest.mark.parametrize("case", AFTER_LOGIN)
def test_bad_framing_is_fatal(pooler, case):
    for start in (pooler.connect, pooler.hold_server):
        client = start()
        client.send(AFTER_LOGIN[case])
        (error,) = wire.errors(client.until_closed())
        assert (error["S"], error["C"]) == ("FATAL", "08P01")


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_body_is_a_protocol_error(pooler, case):
    with pooler.connect() as client:
        client.send(MALFORMED[case], SYNC)
        assert client.until("E")[-1].fields()["C"] == "08P01"


@pytest.mark.threaded
def test_damaged_conversations_harm_nobody_else(pooler):
    rng = random.Random(1)
    conversation = b"".join(
        [wire.parse("s", "SELECT $1::int"), wire.describe("s"), wire.run("s", "1"), SYNC]
        + [wire.query("BEGIN"), wire.extended("SELECT 2"), wire.close("s"), SYNC]
    )
    neighbour = pooler.connect()
    for n in range(40):
        damaged = bytearray(conversation)
        damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 255, rng.randrange(256)])
        with pooler.connect() as client:
            client.send(wire.query("SELECT 1"), damaged)
            client.until("ZE")
        assert neighbour.outline(wire.extended(f"SELECT {n}"), SYNC) == f"1 2 D:{n} C Z:I"


def test_unfinished_logins_hold_little_memory(pooler):
    count = 300
    nearly_whole = wire.startup({"user": "app", "application_name": "x" * 9000})[:-1]
    pooler.connect().query("SELECT 1")  # the first login pages libraries in
    with pooler.growing_less_than(count * 24000), contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(Client(pooler.app())).send(nearly_whole)
        assert pooler.connect().value("SELECT 1") == "1"


@pytest.mark.parametrize("sent", [STARTUP[:5], STARTUP], ids=["in startup", "before password"])
def test_an_unfinished_login_times_out(start_pooler, sent):
    with Client(start_pooler(client_login_timeout=0.3).app()) as client:
        client.send(sent)
        assert message("R", bytes(4)) not in everything_sent_to(client)
