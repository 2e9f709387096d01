"""Opening servers, lists of hosts, and peers."""

import contextlib
import socket

import pytest

from support import wire
from support.client import Client, Peer
from support.process import wait_until
from support.relay import Listener


def server_addresses(pooler, count):
    for _ in range(count):
        pooler.hold_server()
    return sorted(row["addr"] for row in pooler.console("SHOW SERVERS") if row["link"])


@pytest.mark.parametrize(
    "balancing, expected",
    [("round-robin", ["127.0.0.1"] * 2 + ["unix"] * 2), ("disable", ["127.0.0.1"] * 4)],
)
def test_servers_are_spread_over_the_hosts_that_answer(start_pooler, postgres, balancing, expected):
    hosts = f"{postgres.directory}/dead,127.0.0.1,{postgres.directory}"
    entry = f"host={hosts} port={postgres.port} load_balance_hosts={balancing}"
    pooler = start_pooler({"app": entry}, default_pool_size=4)
    assert server_addresses(pooler, 4) == expected
    assert pooler.log.count("skipping host") == 1
    assert pooler.console("SHOW POOLS")[0]["load_balance_hosts"] == balancing


def test_a_host_that_hangs_is_left_for_the_next(start_pooler, postgres, tmp_path):
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(f"{tmp_path}/.s.PGSQL.{postgres.port}")
        mute.listen()
        entry = f"host={tmp_path},127.0.0.1 port={postgres.port}"
        pooler = start_pooler({"app": entry}, server_connect_timeout="1500ms")
        assert server_addresses(pooler, 3) == ["127.0.0.1"] * 3
    assert pooler.log.count("connect failed: connect timeout") == 1


@pytest.mark.parametrize("version", [wire.PROTOCOL_3_0, wire.PROTOCOL_3_2])
def test_a_cancel_reaches_its_client_through_a_peer(start_pooler, backends, version):
    owner = start_pooler(peer_id=258)
    other = start_pooler(peer_id=1)
    add_peers(other, f"258 = host={owner.directory} port={owner.port}")
    client = owner.connect(version=version)
    assert client.key[1:3] == b"\2\1"
    for pooler in (other, owner):
        client.send(wire.query("SELECT pg_sleep(30)"))
        backends.wait_until_blocked()
        pooler.connect().cancel(client.key)
        assert wire.outline(client.until("Z")) == "T E:57014 Z:I"
    assert [row["peer_id"] for row in other.console("SHOW PEERS")] == ["258"]


def add_peers(pooler, *lines):
    with pooler.ini.open("a") as ini:
        print("[peers]", *lines, sep="\n", file=ini)
    pooler.console("RELOAD")


def key_of_peer(number):
    return bytes([0, number, 0, 0, 0, 0, 0, 3])


def test_a_cancel_for_no_peer_goes_nowhere_and_not_for_ever(start_pooler):
    pooler = start_pooler(peer_id=1)
    add_peers(pooler, f"2 = host=127.0.0.1 port={pooler.port}")
    client = pooler.connect()
    client.cancel(key_of_peer(2))
    assert pooler.log.count("its TTL was exhausted") == 1
    client.cancel(key_of_peer(3))
    pooler.wait_for_log("could not find peer to forward request to")


class SlowPeer(Listener):
    def __init__(self):
        super().__init__()
        self.open = []

    def serve(self, sock):
        self.open.append(sock)
        while sock.recv(100):
            pass


def test_cancels_for_a_peer_take_turns(start_pooler):
    pooler = start_pooler(peer_id=1)
    with SlowPeer() as peer, contextlib.ExitStack() as stack:
        add_peers(pooler, f"2 = host=127.0.0.1 port={peer.port} pool_size=1")
        requesters = [stack.enter_context(Peer(pooler.app().open_socket())) for _ in range(3)]
        for requester in requesters:
            requester.send(wire.cancel_request(key_of_peer(2)))

        def has_waiting(count):
            (row,) = pooler.console("SHOW PEER_POOLS")
            counts = (row["cl_active_cancel_req"], row["cl_waiting_cancel_req"])
            return peer.open and counts == ("1", str(count))

        for waiting in (2, 1, 0):
            wait_until(lambda: has_waiting(waiting), f"{waiting} cancels to wait")
            peer.open.pop().shutdown(socket.SHUT_RDWR)
        assert [requester.until_closed() for requester in requesters] == [[]] * 3


def test_entries_for_one_database_can_all_open_their_first_servers_at_once(start_pooler, postgres):
    entry = f"host=127.0.0.1 port={postgres.port} dbname=app"
    pooler = start_pooler(dict.fromkeys("abcd", entry), auth_type="trust", server_connect_timeout=0)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(pooler.app(database=name))) for name in "abcd"]
        for client in clients:
            client.start()
        for client in clients:
            client.finish_login()
            assert client.value("SELECT 1") == "1"


def test_a_login_does_not_use_up_a_single_use_server(start_pooler):
    pooler = start_pooler(server_lifetime=0)
    client = pooler.connect()
    first = client.value("SELECT pg_backend_pid()")
    assert pooler.log.count("new connection to server") == 1
    assert client.value("SELECT pg_backend_pid()") != first
