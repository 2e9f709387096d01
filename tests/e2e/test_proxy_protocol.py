"""Clients behind a load balancer that speaks the PROXY protocol."""

import socket
import struct

import pytest

from support.client import Client, ServerError

LINE = b"PROXY TCP4 192.0.2.7 127.0.0.1 4321 6432\r\n"


def binary(address, command=0x21):
    family, code = (socket.AF_INET6, 0x21) if ":" in address else (socket.AF_INET, 0x11)
    body = socket.inet_pton(family, address) * 2 + struct.pack("!HH", 4321, 6432) + b"\4\0\1x"
    return b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH", command, code, len(body)) + body


def log_in(client, header):
    client.send(header)
    client.start()
    client.finish_login()


@pytest.mark.parametrize("header, address", [
    (LINE, "192.0.2.7"),
    (b"PROXY TCP6 2001:db8::7 ::1 4321 6432\r\n", "2001:db8::7"),
    (b"PROXY UNKNOWN\r\n", "127.0.0.1"),
    (binary("192.0.2.7"), "192.0.2.7"),
    (binary("2001:db8::7"), "2001:db8::7"),
    (binary("::ffff:192.0.2.7"), "192.0.2.7"),
    (binary("192.0.2.7", command=0x20), "127.0.0.1"),
])
def test_the_headers_address_is_the_clients(start_pooler, header, address):
    pooler = start_pooler(proxy_protocol_networks="192.0.2.1, 127.0.0.0/8")
    with Client(pooler.app()) as client:
        log_in(client, header)
        assert client.value("SELECT 1") == "1"
        with pooler.endpoint("admin", host=str(pooler.directory)).connect() as console:
            (row,) = [row for row in console.table("SHOW CLIENTS") if row["user"] == "app"]
    assert row["addr"] == address
    assert f"app/app@{f'[{address}]' if ':' in address else address}:{row['port']} " in pooler.log


@pytest.mark.parametrize("networks, header, message", [
    ("127.0.0.1", b"", "must begin with a PROXY header"),
    ("127.0.0.1", b"PROXY TCP4 nowhere\r\n", "malformed"),
    ("127.0.0.1", LINE + LINE, "only once"),
    ("127.0.0.2", LINE, "only from proxy_protocol_networks"),
    (None, binary("192.0.2.7"), "only from proxy_protocol_networks"),
])
def test_a_header_comes_from_the_listed_and_no_others(start_pooler, networks, header, message):
    pooler = start_pooler(proxy_protocol_networks=networks)
    with Client(pooler.app()) as client, pytest.raises(ServerError, match=message):
        client.send(header or b"\0\0\0\x08")
        client.finish_login()
    assert ("192.0.2.7" in pooler.log) == (header == LINE + LINE)
