"""TLS from clients and to servers."""

import contextlib
import dataclasses
import re
import shutil
import socket
import ssl
import subprocess
import time
import types

import psycopg
import pytest

from support import wire
from support.certificates import LOOPBACK_NAMES, RSA_KEY, Authority
from support.client import Client, Peer, ServerError, sasl_initial_response
from support.postgres import Postgres
from support.process import scratch_directory, wait_until
from support.relay import Listener, Relay

IS_ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
ROLES = ["app", "only_tls", "only_plain", "by_cert", "by_trust"]
PASSWORDS = {role: f"{role}-secret" for role in ROLES}
MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def pki():
    with scratch_directory("pki-", unprivileged=True) as directory:
        ours, other = Authority(directory, "ours"), Authority(directory, "other")
        yield types.SimpleNamespace(
            ours=ours, other=other,
            host=ours.issue("host", LOOPBACK_NAMES), user=ours.issue("by_cert"),
            other_host=other.issue("host", LOOPBACK_NAMES), other_user=other.issue("by_cert"))


@pytest.fixture(scope="module")
def secure(pki):
    """A PostgreSQL that offers TLS."""
    hba = ["hostnossl all only_tls all reject", "hostssl all only_plain all reject",
           "hostssl all by_cert all cert", "host all by_trust all trust"]
    settings = pki.host.postgres_settings() | {"ssl_ca_file": pki.ours.certificate}
    with Postgres(settings, hba) as server:
        for role, password in PASSWORDS.items():
            server.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
        server.sql("CREATE DATABASE app OWNER app")
        yield server


@pytest.fixture
def make(make_pooler, secure, pki):
    """A pooler with TLS on both sides. `keys` go in its database's entry."""
    def make(keys="", **settings):
        defaults = {"client_tls_sslmode": "allow", **pki.host.settings("client")}
        entry = f"host=127.0.0.1 port={secure.port} {keys}"
        return make_pooler({"app": entry}, PASSWORDS, **defaults | settings)

    return make


@pytest.fixture
def start(make):
    def start(*arguments, **settings):
        pooler = make(*arguments, **settings)
        pooler.start()
        return pooler

    return start


@pytest.fixture
def connect(pki):
    with contextlib.ExitStack() as stack:
        yield lambda pooler, context=None, **login: stack.enter_context(
            over_tls(pooler, context or pki.ours.client(), **login).connect())


def over_tls(pooler, context, **login):
    return dataclasses.replace(pooler.app(**login), tls=context)


def fails_to_reach_server(pooler, reason, user="app"):
    with Client(pooler.app(user)) as client:
        client.start()
        client.socket.settimeout(0.05)
        with contextlib.suppress(ServerError, TimeoutError):
            client.finish_login()
        assert not client.status
        pooler.wait_for_log(reason)


def fails_to_reload(pooler, reason):
    seen = len(pooler.log)
    with pytest.raises(ServerError, match="RELOAD failed"):
        pooler.reload()
    assert re.search(f"TLS setup failed: .*{reason}", pooler.log[seen:])


def backends_sleeping(server):
    return len(server.sql("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))


# Clients


def test_both_hops_are_encrypted_and_the_console_and_log_say_how(start, connect):
    pooler = start(client_tls_ecdhcurve="prime256v1")
    client = connect(pooler)
    assert client.value(IS_ENCRYPTED) == "t"
    expected = f"TLSv1.3/{client.socket.cipher()[0]}/ECDH=prime256v1"
    console = connect(pooler, user="admin", database="pgbouncer")
    pooler.connect()
    assert sorted(row["tls"] for row in console.table("SHOW CLIENTS")) == ["", expected, expected]
    assert {row["tls"][:8] for row in console.table("SHOW SERVERS")} == {"TLSv1.3/"}
    assert f"login attempt: db=app user=app tls={expected} replication=no" in pooler.log


def test_require_refuses_plain_tcp_but_not_the_unix_socket(start, connect):
    pooler = start(client_tls_sslmode="require")
    with pytest.raises(ServerError, match="SSL required"):
        pooler.connect()
    assert connect(pooler).value("SELECT 1") == "1"
    with Client(pooler.app(host=str(pooler.directory))) as local:
        local.send(wire.SSL_REQUEST)
        assert local.read(1) == b"N"
        local.start()
        local.finish_login()


@pytest.mark.parametrize("mode", ["require", "verify-ca", "verify-full"])
def test_client_certificates_are_checked(start, connect, pki, mode):
    pooler = start(client_tls_sslmode=mode, client_tls_ca_file=pki.ours.certificate)
    assert connect(pooler, pki.ours.client(pki.user)).value("SELECT 1") == "1"
    assert "client certificate: CN=by_cert" in pooler.log
    with pytest.raises((OSError, EOFError)):
        connect(pooler, pki.ours.client(pki.other_user))
    pooler.wait_for_log("TLS handshake error: certificate verify failed: unable to get local")
    with contextlib.nullcontext() if mode == "require" else pytest.raises((OSError, EOFError)):
        connect(pooler)


def test_direct_tls_needs_postgresqls_alpn(start, pki):
    pooler = start()

    def log_in(*protocols):
        context = pki.ours.client()
        if protocols:
            context.set_alpn_protocols(protocols)
        with dataclasses.replace(over_tls(pooler, context), direct_tls=True).connect() as client:
            return client.socket.selected_alpn_protocol(), client.value("SELECT 1")

    assert log_in("h2", "postgresql") == ("postgresql", "1")
    with pytest.raises(ssl.SSLError, match="(?i)no.application.protocol"):
        log_in("h2")
    with pytest.raises((OSError, EOFError)):
        log_in()
    pooler.wait_for_log('needs the ALPN protocol "postgresql"')


def test_plain_bytes_behind_the_request_and_a_second_request_are_refused(start, pki):
    pooler = start()
    with Peer(pooler.app().open_socket()) as peer:
        peer.send(wire.SSL_REQUEST, wire.startup({"user": "app"}))
        assert "unencrypted data" in peer.receive().fields()["M"]
    for request in wire.SSL_REQUEST, wire.GSS_REQUEST:
        with Peer(over_tls(pooler, pki.ours.client()).open_socket()) as peer:
            peer.send(request)
            assert "already settled" in peer.receive().fields()["M"]


def test_a_handshake_that_is_garbled_dropped_or_stalled_costs_only_itself(start, connect, pki):
    pooler = start()
    bystander = connect(pooler)
    pooler.settings["client_login_timeout"] = "500ms"
    pooler.reload()
    hello = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        pki.ours.client().wrap_bio(ssl.MemoryBIO(), hello, False, "localhost").do_handshake()
    hello = hello.read()
    for _ in range(30):
        with Peer(pooler.app().open_socket()) as peer:
            peer.send(hello)
            peer.reset()
    for data in wire.startup({"user": "app"}), hello[:40]:
        with Peer(pooler.app().open_socket()) as peer:
            peer.send(wire.SSL_REQUEST)
            assert peer.read(1) == b"S"
            peer.send(data)
            assert peer.socket.recv(100)[:1] in (b"", b"\x15")  # an alert at most
    pooler.wait_for_log("client_login_timeout")
    assert bystander.value("SELECT 1") == "1"


def test_a_damaged_record_ends_the_connection(start, connect):
    pooler = start()
    client = connect(pooler)
    socket.socket.sendall(client.socket, b"\x17\x03\x03\x00\x20" + bytes(32))
    pooler.wait_for_log("closing because: TLS error: decryption failed or bad record mac")


def test_protocols_ciphers_and_curves_are_obeyed(start, connect, pki):
    pooler = start(client_tls_protocols="TLSv1.2 ; old",
                   client_tls_ecdhcurve="secp384r1:prime256v1",
                   client_tls_ciphers="ECDHE-ECDSA-CHACHA20-POLY1305",
                   server_tls13_ciphers="TLS_AES_128_GCM_SHA256")
    assert connect(pooler).value(IS_ENCRYPTED.replace("ssl F", "cipher F")) == (
        "TLS_AES_128_GCM_SHA256")
    assert "tls=TLSv1.2/ECDHE-ECDSA-CHACHA20-POLY1305/ECDH=secp384r1" in pooler.log
    pooler.settings["client_tls_protocols"] = "secure, !tlsv1.2"
    pooler.reload()
    old = pki.ours.client()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        connect(pooler, old)


def test_dheparams_decides_whether_dhe_is_offered(start, connect, pki):
    context = pki.ours.client()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.set_ciphers("DHE-RSA-AES128-GCM-SHA256")
    except ssl.SSLError:
        pytest.skip("this system's OpenSSL is configured without DHE")
    pooler = start(client_tls_ciphers="all",
                   **pki.ours.issue("rsa", LOOPBACK_NAMES, RSA_KEY).settings("client"))
    assert connect(pooler, context).value("SELECT 1") == "1"
    pooler.settings["client_tls_dheparams"] = "none"
    pooler.reload()
    with pytest.raises(ssl.SSLError):
        connect(pooler, context)


# Channel binding


def test_scram_is_bound_on_each_hop(start, pki):
    pooler = start("channel_binding=require")
    with psycopg.connect(pooler.app().uri, channel_binding="require", sslmode="verify-full",
                         sslrootcert=pki.ours.certificate) as connection:
        assert connection.execute(IS_ENCRYPTED).fetchone() == (True,)
    fails_to_reach_server(pooler, "channel_binding is require", user="by_trust")


def test_a_client_that_missed_the_offer_of_binding_is_refused(start, pki):
    with Client(over_tls(start(), pki.ours.client())) as client:
        client.start()
        assert client.receive().body[4:] == b"SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0"
        client.send(sasl_initial_response(b"y,,n=,r=x"))
        assert "negotiation error" in client.receive().fields()["M"]


# Data


def test_large_messages_pass_both_ways_and_a_slow_reader_costs_little(start, connect):
    pooler = start()
    client = connect(pooler)
    text = "".join(map(str, range(500_000)))
    assert client.value(f"SELECT '{text}'") == text
    with pooler.growing_less_than(8 * MEGABYTE):
        client.send(wire.query(f"SELECT repeat('x', {MEGABYTE}) FROM generate_series(1, 40)"),
                    wire.message("X", b""))
        time.sleep(0.2)  # not a wait for anything: it only makes this reader slow
        assert [len(row[0]) for row in wire.rows(client.until("Z"))] == [MEGABYTE] * 40


def test_no_record_to_a_client_is_larger_than_libpq_takes_in_one_read(start, connect):
    client = connect(start())
    client.send(wire.query(f"SELECT repeat('x', {MEGABYTE})"), wire.TERMINATE)
    # A read gives one record at most.
    sizes = [len(data) for data in iter(lambda: client.socket.recv(MEGABYTE), b"")]
    assert sum(sizes) > MEGABYTE and max(sizes) == 8192


def test_records_may_arrive_in_any_pieces(make, secure, pki):
    def shred(data):
        return [data[at:at + 7] for at in range(0, len(data), 7)]

    pooler = make()
    with Relay(secure.endpoint(), shred) as relay:
        pooler.databases["app"] = f"host=127.0.0.1 port={relay.port} sslmode=require"
        pooler.write_config()
        pooler.start()
        assert pooler.connect().value("SELECT repeat('ab', 20000)") == "ab" * 20000


def test_a_waiting_clients_requests_are_kept_and_its_hang_up_is_seen(start, connect):
    pooler = start(default_pool_size=1)
    holder, stays, leaves = pooler.hold_server(), connect(pooler), connect(pooler)
    stays.send(*(wire.query(f"SELECT {n} -- {'x' * 500}") for n in range(100)))
    leaves.send(wire.query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=2)
    socket.socket.shutdown(leaves.socket, socket.SHUT_WR)
    pooler.wait_for_pools(cl_waiting=1)
    holder.query("COMMIT")
    assert wire.rows(stays.until("Z", 100)) == [(str(n),) for n in range(100)]


def test_close_notify_alone_ends_a_client_and_is_answered(start, connect):
    pooler = start()
    connect(pooler).socket.unwrap()
    pooler.wait_for_pools(cl_active=0)


def test_the_console_gets_what_came_with_the_login(start, pki):
    pooler = start(auth_type="trust")
    with Client(over_tls(pooler, pki.ours.client(), user="admin", database="pgbouncer")) as client:
        client.send(wire.startup({"user": "admin", "database": "pgbouncer"}),
                    wire.query("SHOW VERSION") * 300)
        assert len(wire.rows(client.until("Z", 301))) == 300


def test_a_cancel_travels_inside_tls_on_both_hops(make, secure, connect):
    pooler = make()
    first_bytes = []

    def note(data):
        first_bytes.append(data[:1])
        return [data]

    with Relay(secure.endpoint(), note) as relay:
        pooler.databases["app"] = f"host=127.0.0.1 port={relay.port}"
        pooler.write_config()
        pooler.start()
        client = connect(pooler)
        client.send(wire.query("SELECT pg_sleep(60)"))
        wait_until(lambda: backends_sleeping(secure) == 1, "the query to run")
        first_bytes.clear()
        with client.endpoint.open_socket() as canceller:
            canceller.suppress_ragged_eofs = False  # libpq too wants a close_notify
            canceller.sendall(wire.cancel_request(client.key))
            assert canceller.recv(1) == b""
        assert first_bytes[:2] == [b"S", b"\x16"]
        assert client.until("E")[-1].fields()["C"] == "57014"


# Servers


@pytest.mark.parametrize("mode, user, is_encrypted", [
    ("disable", "app", "f"), ("allow", "app", "f"), ("allow", "only_tls", "t"),
    ("prefer", "app", "t"), ("prefer", "only_plain", "f"), ("require", "app", "t"),
])
def test_each_sslmode_reaches_the_server_as_libpq_would(start, mode, user, is_encrypted):
    assert start(server_tls_sslmode=mode).connect(user).value(IS_ENCRYPTED) == is_encrypted


def test_only_prefer_goes_on_without_tls_after_a_failed_handshake(start):
    pooler = start(server_tls_protocols="tlsv1.2", server_tls_ciphers="AES128-SHA")
    assert pooler.connect().value(IS_ENCRYPTED) == "f"
    assert "trying again without TLS: TLS handshake error" in pooler.log
    pooler.settings["server_tls_sslmode"] = "require"
    pooler.reload()
    fails_to_reach_server(pooler, "connect failed: TLS handshake error")


def test_require_never_goes_on_without_tls(start, start_pooler):
    fails_to_reach_server(start_pooler(server_tls_sslmode="require"), "server refused SSL")
    fails_to_reach_server(start(server_tls_sslmode="require"), "pg_hba.conf rejects", "only_plain")


@pytest.mark.parametrize("keys, authority, failure", [
    ("sslmode=verify-full", "ours", None),
    ("sslmode=verify-full host=localhost", "ours", None),
    ("sslmode=verify-ca tls_name=db.test", "ours", None),
    ("sslmode=verify-full tls_name=db.test", "ours", 'hostname mismatch (it is not for "db.test")'),
    ("sslmode=verify-full tls_name=127.0.0.2", "ours", "hostname mismatch"),
    ("sslmode=verify-ca", "other", "certificate verify failed"),
    ("sslmode=require", "other", None),
    ("sslmode=require sslrootcert={other}", "ours", "certificate verify failed"),
    ("sslrootcert=system", "ours", "certificate verify failed"),
])
def test_the_servers_certificate_is_checked(start, pki, keys, authority, failure):
    pooler = start(keys.format(other=pki.other.certificate),
                   server_tls_ca_file=getattr(pki, authority).certificate)
    if failure:
        fails_to_reach_server(pooler, failure)
    else:
        assert pooler.connect().value(IS_ENCRYPTED) == "t"


def test_a_uri_gives_its_tls_parameters_and_our_certificate_logs_in(start_pooler, secure, pki):
    uri = (f"postgresql://by_cert@localhost:{secure.port}/app?hostaddr=127.0.0.1"
           f"&sslmode=verify-full&sslrootcert={pki.ours.certificate}"
           f"&sslcert={pki.user.certificate}&sslkey={pki.user.key}")
    client = start_pooler({"app": uri}).connect()
    assert client.value(IS_ENCRYPTED.replace("ssl F", "client_dn F")) == "/CN=by_cert"


class Answerer(Listener):
    """Gives `answer` to an SSLRequest, and notes the server name of any handshake."""

    def __init__(self, answer, identity):
        super().__init__()
        self.answer = answer
        self.names = []
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(*identity)
        self.context.sni_callback = lambda _, name, __: self.names.append(name)

    def serve(self, sock):
        with sock, contextlib.suppress(OSError):
            sock.recv(8)
            sock.sendall(self.answer)
            self.context.wrap_socket(sock, server_side=True).close()


@pytest.mark.parametrize("host, name", [("localhost", "localhost"), ("127.0.0.1", None)])
def test_a_name_is_sent_as_sni_and_an_address_is_not(start, pki, host, name):
    with Answerer(b"S", pki.host) as server:
        start(f"host={host} port={server.port} user=app min_pool_size=1 sslmode=require")
        wait_until(lambda: server.names, "a handshake")
        assert server.names[0] == name


@pytest.mark.parametrize("answer, reason", [
    (b"S" + wire.message("R", bytes(4)), "received unencrypted data after SSL response"),
    (wire.message("E", b"Mforged\0\0"), "answered the SSL request with an error"),
    (b"H", "bad sslreq answer"),
])
def test_nothing_that_comes_before_the_handshake_is_believed(start, pki, answer, reason):
    with Answerer(answer, pki.host) as server:
        pooler = start(f"port={server.port}")
        fails_to_reach_server(pooler, reason)
        assert "forged" not in pooler.log


# Loading and reloading


def test_a_reload_changes_the_certificate_all_or_nothing_and_drops_nobody(make, connect, pki):
    pooler = make(client_tls_cert_file="own.crt", client_tls_key_file="own.key")

    def install(certificate, key):
        shutil.copy(certificate, pooler.directory / "own.crt")
        shutil.copy(key, pooler.directory / "own.key")

    install(*pki.host)
    pooler.start()
    client = connect(pooler)
    backend = client.value("SELECT pg_backend_pid()")
    install(pki.other_host.certificate, pki.host.key)
    fails_to_reload(pooler, "is not that of the first certificate")
    assert connect(pooler).value("SELECT 1") == "1"
    install(*pki.other_host)
    pooler.reload()
    assert connect(pooler, pki.other.client()).value("SELECT 1") == "1"
    assert client.value("SELECT pg_backend_pid()") == backend


def test_only_a_change_of_server_settings_or_files_replaces_servers(make, pki):
    pooler = make(server_tls_sslmode="verify-full", server_tls_ca_file="ca.crt")
    authorities = pooler.directory / "ca.crt"
    authorities.write_text(pki.ours.certificate.read_text())
    pooler.start()
    client = pooler.connect()
    backends = [client.value("SELECT pg_backend_pid()")]

    def reload_replaces():
        pooler.reload()
        backends.append(client.value("SELECT pg_backend_pid()"))
        return backends[-1] != backends[-2]

    assert not reload_replaces()
    authorities.write_text(pki.other.certificate.read_text() + pki.ours.certificate.read_text())
    assert reload_replaces()
    pooler.settings["server_tls_sslmode"] = "require"
    assert reload_replaces()


def test_pem_files_may_have_a_bom_and_crlf(make, connect, pki):
    pooler = make(client_tls_cert_file="own.crt", client_tls_key_file="own.key")
    for source, name in zip(pki.host, ["own.crt", "own.key"]):
        (pooler.directory / name).write_text(source.read_text(), "utf-8-sig", newline="\r\n")
    pooler.start()
    assert connect(pooler).value("SELECT 1") == "1"


def test_each_bad_setting_or_file_is_named(start, pki):
    pooler = start()
    good = pooler.settings
    locked = pooler.directory / "locked.key"
    subprocess.run(["openssl", "pkey", "-in", pki.host.key, "-out", locked, "-aes128",
                    "-passout", "pass:word"], check=True)
    for name, value, reason in [
        ("client_tls_key_file", None, "needs client_tls_cert_file and client_tls_key_file"),
        ("client_tls_key_file", "absent", 'key file .*absent": No such file or directory'),
        ("client_tls_key_file", locked, "is encrypted"),
        ("client_tls_key_file", pki.host.certificate, "holds no private key"),
        ("client_tls_cert_file", pki.host.key, "holds no usable certificate"),
        ("client_tls_ca_file", pooler.directory, "not a regular file"),
        ("client_tls_sslmode", "verify-full", "requires client_tls_ca_file"),
        ("client_tls_protocols", "tlsv1.4", 'unknown protocol "tlsv1.4"'),
        ("client_tls_ciphers", "nonsense", "failed to set the ciphers"),
        ("client_tls13_ciphers", "nonsense", "failed to set the TLSv1.3 cipher suites"),
        ("client_tls_ecdhcurve", "nonsense", "unknown or repeated curve"),
        ("server_tls_ca_file", pooler.ini, "server_tls settings: .* no usable CA certificate"),
        ("server_tls_cert_file", pki.user.certificate, "one is missing"),
    ]:
        pooler.settings = good | {name: value}
        fails_to_reload(pooler, reason)
