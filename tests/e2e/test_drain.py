"""DRAIN: transactions finish, clients are closed between them, and the process exits."""

import signal

import pytest

from support import wire
from support.client import ServerError


def assert_dismissed(client):
    (last,) = client.until_closed()
    assert (last.fields()["S"], last.fields()["C"]) == ("FATAL", "57P01")


@pytest.mark.threaded
@pytest.mark.parametrize("pool_mode", ["transaction", "session"])
def test_each_client_is_closed_at_its_boundary(start_pooler, superuser, pool_mode):
    pooler = start_pooler(pool_mode=pool_mode, default_pool_size=1)
    writer, idle, queued = pooler.connect(), pooler.connect(), pooler.connect()
    writer.query("CREATE TABLE drained (n int)")
    writer.query("BEGIN; INSERT INTO drained VALUES (1)")
    queued.send(wire.query("INSERT INTO drained VALUES (2)"))
    pooler.wait_for_pools(cl_waiting=1)

    pooler.console("DRAIN")
    assert_dismissed(idle)
    assert not pooler.app().accepts()
    pooler.send_signal(signal.SIGTERM)
    pooler.wait_for_log("got SIGTERM while draining")
    writer.query("COMMIT")
    assert_dismissed(writer)
    assert [reply.kind for reply in queued.until("Z")] == ["C", "Z"]
    assert_dismissed(queued)
    assert pooler.wait() == 0
    assert superuser.value("SELECT sum(n) FROM drained") == "3"


def test_a_begin_that_no_server_has_seen_is_a_transaction(pooler):
    client, pinned = pooler.connect(), pooler.connect()
    pinned.query("CREATE TEMP TABLE mine ()")
    client.query("BEGIN")
    pooler.send_signal(signal.SIGPWR)
    assert_dismissed(pinned)
    assert client.value("SELECT 2") == "2"
    client.query("COMMIT")
    assert_dismissed(client)
    assert pooler.wait() == 0


def test_a_slow_reader_gets_all_of_its_replies(pooler):
    client = pooler.connect()
    client.send(wire.query("SELECT repeat('x', 100000) FROM generate_series(1, 200)"))
    assert client.receive().kind == "T"
    pooler.console("DRAIN")
    assert len(wire.rows(client.until("Z"))) == 200
    assert_dismissed(client)


def test_the_deadline_ends_a_transaction(start_pooler, backends):
    pooler = start_pooler(drain_timeout=0.1)
    client = pooler.hold_server()
    pooler.console("DRAIN")
    assert_dismissed(client)
    assert pooler.wait() == 0
    assert "drain_timeout has passed, closing 1 clients" in pooler.log
    backends.wait_for(0)


def test_clients_are_served_during_the_delay(start_pooler):
    pooler = start_pooler(drain_delay=3600)
    pooler.console("DRAIN")
    assert pooler.connect().value("SELECT 2") == "2"
    with pytest.raises(ServerError, match="shutting down"):
        pooler.console("PAUSE")


def test_a_client_is_closed_when_its_refused_request_ends(pooler):
    client = pooler.connect()
    pooler.console("PAUSE")
    client.send(wire.extended("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)
    client.cancel()
    assert wire.outline(client.until("E")) == "E:57014"
    idle = pooler.connect()
    pooler.console("DRAIN")
    assert_dismissed(idle)
    assert client.outline(wire.SYNC) == "Z:I"
    assert_dismissed(client)
    assert pooler.wait() == 0
    assert "drain_timeout" not in pooler.log
