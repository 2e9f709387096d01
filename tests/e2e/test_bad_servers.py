"""Bad bytes from a server close that connection and its client, and nothing else."""

import contextlib

import pytest

from support.client import Client, ServerError
from support.process import wait_until
from support.relay import MockServer
from support.wire import header, message, query, strings


def authentication(request, data=b""):
    return message("R", request.to_bytes(4, "big") + data)


WELCOME = authentication(0)
READY = message("Z", b"I")

AT_LOGIN = {
    "another protocol": b"SSH-2.0-OpenSSH_9.2\r\n",
    "length 3": header("R", -1),
    "huge message": header("R", 1 << 29),
    "empty request": message("R"),
    "unknown method": authentication(99),
    "md5 without salt": authentication(5),
    "unknown mechanism": authentication(10, strings("OTHER", "")),
    "scram out of order": authentication(12, b"v=AAAA"),
    "foreign nonce": authentication(10, strings("SCRAM-SHA-256", ""))
    + authentication(11, b"r=x,s=AAAA,i=4096"),
    "scram cut short": authentication(10, strings("SCRAM-SHA-256", "")) + WELCOME + READY,
    "ready before login": READY,
    "parameter without value": WELCOME + message("S", b"name") + READY,
    "short key": WELCOME + message("K", b"12") + READY,
    "row": WELCOME + message("D", b"\0\0") + READY,
    "huge error": header("E", 1 << 29),
    "error without end": message("E", b"SFATAL"),
}

IN_REPLY = {
    "unknown type": message("?"),
    "length 3": header("D", -1),
    "negative length": header("D", -100),
    "unknown status": message("Z", b"?"),
    "empty ready": message("Z"),
    "parameter without value": message("S", b"name"),
    "login request": authentication(3),
    "reply to nothing": message("1"),
}


@pytest.fixture
def start_mocked(start_pooler, direct):
    def start(mock, **settings):
        ports = {"app": mock.port, "second": direct.port}
        databases = {name: f"host=127.0.0.1 port={port}" for name, port in ports.items()}
        return start_pooler(databases, **settings)

    return start


@pytest.mark.parametrize("case", AT_LOGIN)
def test_a_bad_greeting_is_hung_up_on(start_mocked, case):
    with MockServer(AT_LOGIN[case]) as mock:
        pooler = start_mocked(mock, server_connect_timeout=60, auth_type="trust")
        with Client(pooler.app()) as client:
            client.start()
            wait_until(lambda: mock.finished, "the pooler to hang up")
        assert pooler.connect(database="second").value("SELECT 1") == "1"


def test_a_silent_server_is_given_up_on(start_mocked):
    with MockServer(b"") as mock:
        pooler = start_mocked(mock, server_connect_timeout=0.2, client_login_timeout=1)
        with pytest.raises(ServerError, match="FATAL"):
            pooler.connect()
        wait_until(lambda: mock.finished, "the pooler to hang up")


@pytest.mark.threaded
def test_a_server_that_cannot_prove_the_password_is_not_used(start_relayed):
    def forge_signature(data):
        before, found, after = data.partition(b"\0\0\0\x0cv=")
        return [before + found + b"A" * 43 + after[43:] if found else data]

    pooler, relay = start_relayed(forge_signature, client_login_timeout=1)
    with pytest.raises(ServerError, match="FATAL"):
        pooler.connect()
    assert relay.accepted


def test_a_server_that_asks_for_millions_of_scram_rounds_is_refused_unanswered(start_relayed):
    def inflate(data):
        if b",i=4096" not in data:
            return [data]
        return [message("R", data[5:].replace(b",i=4096", b",i=2000000000"))]

    pooler, _ = start_relayed(inflate)
    with pytest.raises(ServerError, match="iterations"):
        pooler.connect()
    assert pooler.connect(database="second").value("SELECT 1") == "1"


def replacing(marker, *pieces):
    """A tamper for the one read that holds the marker."""
    return lambda data: pieces if marker in data else [data]


@pytest.mark.parametrize("case", IN_REPLY)
def test_a_bad_reply_ends_its_client_and_its_server(start_relayed, case):
    pooler, _ = start_relayed(replacing(b"poison", IN_REPLY[case]), default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    pid = a.value("SELECT pg_backend_pid()")
    a.send(query("SELECT 'poison'"))
    assert "Z" not in [reply.kind for reply in a.until_closed()]
    assert b.value("SELECT pg_backend_pid()") != pid


@pytest.mark.parametrize("extra", [READY, message("D", b"\0\0")], ids=["ready", "row"])
def test_a_reply_too_many_reaches_no_other_client(start_relayed, extra):
    pooler, _ = start_relayed(
        replacing(b"poison", message("I") + READY + extra), default_pool_size=1
    )
    a, b = pooler.connect(), pooler.connect()
    pid = a.value("SELECT pg_backend_pid()")
    a.send(query("SELECT 'poison'"))
    a.until("ZE")
    pooler.wait_until_dropped({pid})
    assert b.outline(query("SELECT 1")) == "T D:1 C Z:I"


@pytest.mark.parametrize("marker", [b"poison", b"13MB"], ids=["to a client", "to the pooler"])
def test_a_huge_error_is_not_kept(start_relayed, marker):
    """The second is the answer to the pooler's own question about a setting."""
    text = [b"x" * (1 << 20)] * 64
    start = strings("SERROR", "VERROR", "CXX000") + b"M"
    error = [header("E", len(start) + (64 << 20) + 2), start, *text, b"\0\0", READY]
    pooler, _ = start_relayed(replacing(marker, *error))
    a, b = pooler.connect(), pooler.connect()
    with pooler.growing_less_than(16 << 20):
        a.send(query("SELECT 'poison'" if marker == b"poison" else "SET work_mem = '13MB'"))
        with contextlib.suppress(EOFError, ConnectionError):
            a.until("Z")
            a.ask(query("SELECT 1"))
    assert b.value("SHOW work_mem") == "4MB"


def test_a_server_lost_in_mid_row_leaves_the_client_no_false_row(start_relayed, backends):
    # So little is missing that an error message could complete the row.
    size = 100000
    poison = replacing(b"poison", header("D", size) + bytes(size - 10))
    pooler, _ = start_relayed(lambda data: [] if b"57P01" in data else poison(data))
    a = pooler.connect()
    a.send(query("SELECT 'poison'"))
    backends.wait_for(1, "query LIKE '%poison%' AND state = 'idle'")
    backends.terminate()
    assert "D" not in [reply.kind for reply in a.until_closed()]


def test_a_server_lost_in_mid_notice_leaves_no_client_out_of_step(start_relayed):
    pooler, relay = start_relayed(replacing(b"poison", message("I") + READY + header("N", 100)))
    client = pooler.connect()
    client.query("SELECT 1")
    client.ask(query("SELECT 'poison'"))
    relay.stop_sending()
    assert client.until_closed() == []


def test_a_server_that_dies_after_a_failed_replay_costs_at_most_one_client(start_relayed):
    fatal = message("E", strings("SFATAL", "VFATAL", "C57P01", "Mterminating connection", ""))
    pooler, _ = start_relayed(
        lambda data: [data + fatal if b"C42P01\0" in data else data], default_pool_size=1
    )
    a, b = pooler.connect(), pooler.connect()
    a.query("CREATE TABLE t (n int)")
    a.query("PREPARE p AS SELECT * FROM t")
    b.query("DROP TABLE t")
    a.send(query("EXECUTE p"))
    a.until("E")
    assert b.value("SELECT 1") == "1"
