"""Logins of clients to the pooler, and of the pooler to servers."""

import contextlib

import psycopg
import pytest

from support import wire
from support.client import AUTH_MD5, AUTH_OK, AUTH_PLAIN, AUTH_SASL, Client, ServerError
from support.passwords import md5_secret, scram_attributes, scram_secret
from support.process import claimed_port

PASSWORD = "it's a \"secret\""
SCRAM = scram_secret(PASSWORD, b"sixteen bytes ok")
# SASLprep makes "IX password" of it.
UNPREPARED = "\u2168\u00a0pass\u00adword"


def secret(kind, user):
    return {"plain": PASSWORD, "md5": md5_secret(user, PASSWORD), "scram": SCRAM}[kind]


@pytest.fixture(scope="module", autouse=True)
def roles(cluster):
    """The server asks each by_METHOD for that method, and every other role for SCRAM."""
    secrets = {
        "by_trust": SCRAM,
        "by_password": SCRAM,
        "by_md5": secret("md5", "by_md5"),
        "by_scram": SCRAM,
        "unicode": UNPREPARED,
    }
    for role, stored in secrets.items():
        cluster.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{stored}'")
    yield
    cluster.sql(f"DROP ROLE {', '.join(secrets)}")


@pytest.fixture
def server(postgres):
    return f"host=127.0.0.1 port={postgres.port}"


@pytest.fixture
def forced(server):
    """[databases] in which every client becomes `app` on the server."""
    return {"app": f"{server} user=app password=app-secret"}


def refusal(endpoint, **parameters):
    """The error that ends a login, and what came before it."""
    with Client(endpoint) as client:
        client.start(**parameters)
        with pytest.raises(ServerError) as caught:
            client.finish_login()
        assert caught.value.fields["S"] == "FATAL"
        assert client.until_closed() == []
        return caught.value, client


@pytest.mark.threaded
@pytest.mark.parametrize(
    "auth_type, kind, asked",
    [
        ("plain", "plain", AUTH_PLAIN),
        ("plain", "md5", AUTH_PLAIN),
        ("plain", "scram", AUTH_PLAIN),
        ("md5", "plain", AUTH_MD5),
        ("md5", "md5", AUTH_MD5),
        ("md5", "scram", AUTH_SASL),
        ("scram-sha-256", "plain", AUTH_SASL),
        ("scram-sha-256", "scram", AUTH_SASL),
    ],
)
def test_a_client_needs_its_password(start_pooler, forced, auth_type, kind, asked):
    stored = secret(kind, "ann")
    pooler = start_pooler(forced, {"ann": stored}, auth_type=auth_type, verbose=1)
    client = pooler.connect("ann", PASSWORD)
    assert client.auth_requests[0] == asked
    assert client.value("SELECT current_user") == "app"
    for wrong in {"wrong", PASSWORD[:-1], PASSWORD + "x", stored} - {PASSWORD}:
        error, attempt = refusal(pooler.app("ann", wrong))
        assert "authentication failed" in str(error)
        assert AUTH_OK not in attempt.auth_requests
    assert not any(text in pooler.log for text in (PASSWORD, stored, "app-secret"))


def test_trust_asks_for_nothing_but_wants_a_known_user(start_pooler, forced):
    pooler = start_pooler(forced, {"ann": ""}, auth_type="trust")
    assert pooler.connect("ann").auth_requests == [AUTH_OK]
    assert "authentication failed" in str(refusal(pooler.app("stranger"))[0])


@pytest.mark.parametrize("auth_type", ["plain", "md5", "scram-sha-256"])
def test_an_empty_secret_lets_nobody_in(start_pooler, forced, auth_type):
    pooler = start_pooler(forced, {"ann": ""}, auth_type=auth_type)
    assert AUTH_OK not in refusal(pooler.app("ann", ""))[1].auth_requests


def test_an_md5_secret_cannot_pass_scram(start_pooler, forced):
    pooler = start_pooler(forced, {"ann": secret("md5", "ann")})
    assert AUTH_OK not in refusal(pooler.app("ann", PASSWORD))[1].auth_requests


@pytest.mark.parametrize("auth_type", ["plain", "md5", "scram-sha-256"])
def test_an_unknown_user_fails_like_a_wrong_password(start_pooler, auth_type):
    pooler = start_pooler(auth_type=auth_type)
    known_error, known = refusal(pooler.app("app", "wrong"))
    error, unknown = refusal(pooler.app("stranger", "wrong"))
    assert unknown.auth_requests == known.auth_requests
    assert str(error).replace("stranger", "app") == str(known_error)


@pytest.mark.threaded
def test_salts_do_not_show_which_users_exist(pooler):
    def salt(user):
        challenge = refusal(pooler.app(user, "wrong"))[1].greeting[1]
        return scram_attributes(challenge.body[4:])["s"]

    salts = [{salt(user) for _ in range(5)} for user in ("app", "stranger", "nobody")]
    assert [len(seen) for seen in salts] == [1, 1, 1]
    assert len(set.union(*salts)) == 3


@pytest.mark.threaded
@pytest.mark.parametrize(
    "role, kind",
    [
        ("by_trust", "plain"),
        ("by_trust", "scram"),
        ("by_password", "plain"),
        ("by_md5", "plain"),
        ("by_md5", "md5"),
        ("by_scram", "plain"),
        ("by_scram", "scram"),
    ],
)
def test_the_pooler_logs_in_with_what_the_auth_file_holds(start_pooler, backends, role, kind):
    pooler = start_pooler(passwords={role: secret(kind, role)}, auth_type="md5")
    client = pooler.connect(role, PASSWORD)
    assert client.value("SELECT current_user") == role
    # A later server opens without another client login.
    pooler.wait_for_pools(sv_active=0)
    pooler.wait_until_dropped(backends.terminate())
    assert client.value("SELECT current_user") == role


@pytest.mark.parametrize(
    "role, stored",
    [
        ("by_scram", scram_secret(PASSWORD, b"a different salt")),
        ("by_scram", secret("md5", "by_scram")),
        ("by_password", SCRAM),
    ],
    ids=["other salt", "md5 for scram", "scram for plain"],
)
def test_a_secret_that_the_server_cannot_take_fails_at_once(start_pooler, role, stored):
    pooler = start_pooler(passwords={role: stored}, auth_type="md5")
    error, _ = refusal(pooler.app(role, PASSWORD))
    assert error.sqlstate in ("08P01", "28P01")
    assert "timeout" not in str(error)


def test_a_password_goes_through_saslprep_on_both_sides(start_pooler):
    pooler = start_pooler(passwords={"unicode": UNPREPARED})
    with psycopg.connect(pooler.app("unicode").uri) as connection:
        assert connection.execute("SELECT current_user").fetchone() == ("unicode",)


@pytest.mark.parametrize(
    "entry, sqlstate",
    [("dbname=missing", "3D000"), ("user=app password=wrong", "28P01")],
)
def test_the_servers_refusal_reaches_the_client(start_pooler, server, entry, sqlstate):
    pooler = start_pooler({"app": server, "broken": f"{server} {entry}"})
    for _ in range(2):
        assert refusal(pooler.app(database="broken"))[0].sqlstate == sqlstate
    assert pooler.connect().value("SELECT 1") == "1"


def test_an_unknown_database_is_named_only_after_the_password(pooler):
    assert "no such database: nope" in str(refusal(pooler.app(database="nope"))[0])
    assert "authentication failed" in str(refusal(pooler.app("app", "wrong", "nope"))[0])


def test_database_entries_choose_the_real_database(start_pooler, server):
    pooler = start_pooler({"alias": f"{server} dbname=second", "*": server})
    for asked, real in [("alias", "second"), ("second", "second"), ("", "app")]:
        assert pooler.connect(database=asked).value("SELECT current_database()") == real
    assert refusal(pooler.app(database="mistyped"))[0].sqlstate == "3D000"


@pytest.mark.threaded
@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost", "socket"])
def test_every_kind_of_address_works_on_both_sides(start_pooler, postgres, host):
    is_socket = host == "socket"
    pooler = start_pooler(
        {"app": f"host={postgres.directory if is_socket else host} port={postgres.port}"},
        listen_addr="127.0.0.1, ::1",
    )
    client = pooler.connect(host=str(pooler.directory) if is_socket else host)
    want = {"socket": [None], "localhost": ["127.0.0.1", "::1"]}.get(host, [host])
    assert client.value("SELECT inet_client_addr()") in want


@pytest.mark.parametrize(
    "requests", [[wire.SSL_REQUEST], [wire.GSS_REQUEST], [wire.GSS_REQUEST, wire.SSL_REQUEST]]
)
def test_encryption_is_declined_and_the_login_goes_on(pooler, requests):
    with Client(pooler.app()) as client:
        for request in requests:
            client.send(request)
            assert client.read(1) == b"N"
        client.start()
        client.finish_login()
        assert client.value("SELECT 1") == "1"


def test_a_login_may_arrive_a_byte_at_a_time(pooler):
    class Trickling(Client):
        def send(self, *data):
            for byte in b"".join(data):
                super().send(bytes([byte]))

    with Trickling(pooler.app()) as client:
        client.start()
        client.finish_login()
        assert client.value("SELECT 1") == "1"


def test_a_query_may_follow_the_startup_packet_unasked(start_pooler):
    with Client(start_pooler(auth_type="trust").app()) as client:
        client.send(wire.startup({"user": "app"}), wire.query("SELECT 1"))
        client.finish_login()
        assert client.outline() == "T D:1 C Z:I"


@pytest.mark.parametrize(
    "version, options, offered",
    [
        (wire.PROTOCOL_3_0, [], None),
        (wire.PROTOCOL_3_2, [], None),
        (0x30009, [], wire.PROTOCOL_3_2),
        (wire.PROTOCOL_3_0, ["_pq_.a", "_pq_.b"], wire.PROTOCOL_3_0),
        (wire.PROTOCOL_3_2, ["_pq_.a"], wire.PROTOCOL_3_2),
    ],
)
def test_the_protocol_is_negotiated_only_when_it_must_be(pooler, version, options, offered):
    client = pooler.connect(version=version, **dict.fromkeys(options, "on"))
    if offered:
        counts = offered.to_bytes(4, "big") + len(options).to_bytes(4, "big")
        assert client.greeting[0] == ("v", counts + wire.strings(*options))
    else:
        assert client.greeting[0].kind == "R"
    secret_size = len(client.key) - 4
    assert secret_size == 4 if version == wire.PROTOCOL_3_0 else 4 < secret_size <= 256
    assert client.value("SELECT 1") == "1"


@pytest.mark.parametrize("value", ["true", "on", "1", "database"])
def test_replication_is_refused(pooler, value):
    error = refusal(pooler.app(), replication=value)[0]
    assert error.sqlstate == "42501"
    assert "walsender" in str(error).lower().replace(" ", "")


def test_replication_off_is_an_ordinary_session(pooler):
    assert pooler.connect(replication="false").value("SELECT 1") == "1"


def test_a_uri_is_all_that_it_needs(make_pooler, direct):
    with contextlib.ExitStack() as stack:
        try:
            port = stack.enter_context(claimed_port(6432))
        except OSError:
            pytest.skip("port 6432 is taken")
        without_password = direct.uri.replace(f":{direct.password}", "")
        for uri, env in [(direct.uri, {}), (without_password, {"PGPASSWORD": direct.password})]:
            pooler = make_pooler()
            pooler.port = port
            pooler.start([uri], env, listening=f"listening on 127.0.0.1:{port}")
            clients = [pooler.connect() for _ in range(30)]
            # More clients than any default pool has servers: this is transaction mode.
            assert {client.value("SELECT current_user") for client in clients} == {"app"}
            assert "authentication failed" in str(refusal(pooler.app(password="wrong"))[0])
            assert direct.password not in pooler.log
            pooler.stop()
