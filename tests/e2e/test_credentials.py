"""Long secrets, password files, and what a failed login gives away."""

import contextlib
import struct

import pytest

from support.client import AUTH_MD5, AUTH_SASL, Client, ServerError
from support.passwords import md5_secret, scram_secret

TOKEN = "t" * 65536


@pytest.fixture
def forced(postgres):
    return {"app": f"host=127.0.0.1 port={postgres.port} user=app password=app-secret"}


@pytest.mark.parametrize("auth_type", ["plain", "md5", "scram-sha-256"])
def test_a_secret_may_have_64_kb(start_pooler, forced, auth_type):
    pooler = start_pooler(forced, {"long": TOKEN}, auth_type=auth_type)
    assert pooler.connect("long").value("SELECT 1") == "1"
    with pytest.raises(ServerError, match="authentication failed"):
        pooler.connect("long", TOKEN[1:] + "x")


def test_stalled_long_passwords_give_way(start_pooler, forced):
    pooler = start_pooler(forced, {"long": TOKEN}, auth_type="plain", workers=1,
                          max_client_conn=1000)
    with contextlib.ExitStack() as stack, pooler.growing_less_than(12 << 20):
        for _ in range(400):
            client = stack.enter_context(Client(pooler.app("long")))
            client.start()
            client.receive()
            client.send(b"p", struct.pack("!I", 4 + 65537), TOKEN.encode())
        assert pooler.connect("long").value("SELECT 1") == "1"
    assert "too many logins with long passwords" in pooler.log


@pytest.mark.parametrize("secret, request_", [
    (scram_secret("right", b"sixteen bytes ok", 5000), AUTH_SASL),
    (md5_secret("known", "right"), AUTH_MD5),
])
def test_an_unknown_user_is_asked_as_the_known_ones_are(make_pooler, forced, secret, request_):
    pooler = make_pooler(forced, auth_type="md5")
    pooler.passwords = {"known": secret}
    pooler.write_config()
    pooler.start()

    def attempt(user):
        with Client(pooler.app(user, "wrong")) as client:
            client.start()
            with pytest.raises(ServerError) as caught:
                client.finish_login()
            shapes = [(len(each.body), each.body.partition(b",i=")[2]) for each in client.greeting]
            return client.auth_requests[0], shapes, caught.value.fields

    assert attempt("unknown") == attempt("known")
    assert attempt("unknown")[0] == request_


def test_a_password_file_is_read_for_each_new_server(make_pooler, postgres):
    server = f"host=127.0.0.1 port={postgres.port}"
    pooler = make_pooler({"app": f"{server} user=other password_file=password"})
    file = pooler.directory / "password"
    file.write_bytes(b"\xef\xbb\xbfother-secret\r\n")
    pooler.start()
    pooler.hold_server()
    try:
        postgres.sql("ALTER ROLE other PASSWORD ' #rotated'")
        file.write_text(" #rotated\n")
        assert pooler.hold_server().value("SELECT session_user") == "other"
    finally:
        postgres.sql("ALTER ROLE other PASSWORD 'other-secret'")

    file.write_text("")
    waiting = pooler.connect()
    waiting.send(b"Q\0\0\0\x0dSELECT 1\0")
    pooler.wait_for_log('password_file "password": the file is empty')
    file.write_text("other-secret")
    assert "D" in [message.kind for message in waiting.until("Z")]


@pytest.mark.parametrize("given, start", [
    ({}, "app"), ({"application_name": "shop"}, "shop"), ({"application_name": "n" * 70}, "n" * 45),
])
def test_application_name_gains_the_address(start_pooler, given, start):
    client = start_pooler(application_name_add_host=1).connect(**given)
    name = f"{start} - 127.0.0.1:{client.socket.getsockname()[1]}"
    assert client.parameters["application_name"] == client.value("SHOW application_name") == name
