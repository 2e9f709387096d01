"""A login's rules hold however the client connects or spells its name."""

import contextlib
import signal
import socket
import ssl
import subprocess

import pytest

from support import wire
from support.certificates import Authority
from support.client import Client, Peer, ServerError
from support.directory import BASE, slapd
from support.process import scratch_directory, wait_until
from support.relay import Listener, MockServer

ADMIN_RULE = "host pgbouncer admin all scram-sha-256\n"
SPELLINGS = ["APP", "App", " app", "app  ", "\uff41pp"]


@pytest.fixture(scope="module")
def authority():
    with scratch_directory("pki-", unprivileged=False) as directory:
        yield Authority(directory, "ours")


@pytest.fixture(scope="module")
def by_ldap(authority):
    with slapd({"app": "typed", "Mary Ann": "typed"}, authority.issue("host")) as directory:
        yield ("host all all all ldap ldapserver=127.0.0.1 "
               f'ldapport={directory.port} ldapbasedn="{BASE}"')


@pytest.fixture
def forced(postgres):
    """Every client is `app` on the server, which so has no say about names."""
    return {"app": f"host=127.0.0.1 port={postgres.port} user=app password=app-secret"}


@pytest.fixture
def start(make_pooler):
    def start(rules, *arguments, workloads=None, **settings):
        pooler = make_pooler(*arguments, auth_type="hba", auth_hba_file="hba", **settings)
        (pooler.directory / "hba").write_text(f"{ADMIN_RULE}{rules}")
        pooler.workloads = workloads or {}
        pooler.write_config()
        pooler.start()
        return pooler

    return start


def outcome(pooler, *login, **more):
    """The user on the server, or why the login was refused."""
    try:
        with pooler.app(*login, **more).connect() as client:
            return client.value("SELECT session_user")
    except ServerError as error:
        return error.fields["M"]


def test_a_tcp_client_that_has_gone_before_its_turn_is_not_taken_for_a_local_one(start):
    pooler = start("local all all trust\nhost all all all reject")
    pooler.send_signal(signal.SIGSTOP)
    try:
        client = Client(pooler.app())
        client.start()
        client.reset()
    finally:
        pooler.send_signal(signal.SIGCONT)
    pooler.wait_for_log("login attempt: db=app")
    assert "app/app@127.0.0.1" in pooler.log
    pooler.wait_for_log("line 3 of auth_hba_file rejects it")


# Names


def test_no_spelling_that_ldap_takes_gets_round_a_rule(start, by_ldap, forced):
    open_to_all = start(by_ldap, forced)
    pooler = start(f'host all app,"Mary Ann" all reject\n{by_ldap}', forced)
    for name in [*SPELLINGS, "mary  ann"]:
        assert outcome(open_to_all, name, "typed") == "app"
        assert outcome(pooler, name, "typed") == "LDAP authentication failed"
    assert "another spelling" in pooler.log


@pytest.mark.parametrize("entries, name", [
    ({"users": {"App": "query_timeout=5"}}, "App"),
    ({"workloads": {"jobs": "user=ap* max_servers=1"}}, "app"),
])
def test_all_spellings_go_by_the_configured_one(start, by_ldap, forced, entries, name):
    pooler = start(by_ldap, forced, **entries)
    for typed in ["app", *SPELLINGS]:
        pooler.connect(typed, "typed")
    clients = pooler.console("SHOW CLIENTS")
    assert {each["user"] for each in clients if each["database"] == "app"} == {name}


def test_all_spellings_share_one_limit(start, by_ldap, forced):
    pooler = start(by_ldap, forced, max_user_client_connections=1)
    pooler.connect("aPP", "typed")
    for name in SPELLINGS:
        assert "max_user_client_connections" in outcome(pooler, name, "typed")
    assert outcome(pooler, "Mary Ann", "typed") == "app"


def test_a_name_keeps_its_capitals_for_a_server_or_a_workload(start, by_ldap, forced):
    assert '"App"' in outcome(start(by_ldap), "App", "typed")
    pooler = start(by_ldap, forced, workloads={"jobs": "user=Ap* max_servers=1"})
    pooler.connect("App", "typed")
    assert "App" in {each["user"] for each in pooler.console("SHOW CLIENTS")}


def test_auth_query_cannot_give_a_user_of_auth_file_another_password(start_pooler):
    pooler = start_pooler(auth_user="other", auth_query="SELECT lower($1), 'looked-up'")
    assert outcome(pooler, "APP", "looked-up") == "SASL authentication failed"
    assert outcome(pooler, "APP", "app-secret") == "app"


def test_pam_is_given_no_remote_host_for_a_local_client(start_pooler, tmp_path):
    script, service = tmp_path / "check", tmp_path / "service"
    script.write_text('[ -z "${PAM_RHOST+set}" ]')
    service.write_text(f"auth required pam_exec.so quiet /bin/sh {script}\n"
                       "account required pam_permit.so\n")
    pooler = start_pooler(auth_type="pam", auth_pam_service=service)
    assert outcome(pooler, host=str(pooler.directory)) == "app"
    assert outcome(pooler) == "PAM authentication failed"


# Servers


class TlsServer(Listener):
    """Notes whether a start-up packet reaches it."""

    def __init__(self, context):
        super().__init__()
        self.context = context
        self.was_trusted = False

    def serve(self, sock):
        with sock, contextlib.suppress(OSError):
            sock.recv(len(wire.SSL_REQUEST))
            sock.sendall(b"S")
            with self.context.wrap_socket(sock, server_side=True) as secure:
                self.was_trusted |= b"user" in secure.recv(1000)


def is_trusted(start_pooler, context, **settings):
    with TlsServer(context) as server:
        entry = f"host=127.0.0.1 port={server.port} user=app min_pool_size=1 sslmode=verify-full"
        pooler = start_pooler({"app": entry}, **settings)
        wait_until(lambda: server.was_trusted or "TLS handshake error" in pooler.log, "a verdict")
        return server.was_trusted


def test_no_list_of_ciphers_lets_a_server_go_without_a_certificate(start_pooler):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("aNULL:@SECLEVEL=0")
    assert not is_trusted(start_pooler, context, server_tls_ciphers="HIGH:@SECLEVEL=0")


@pytest.mark.parametrize("name, others, expected", [
    ("127.0.0.1", "", True),
    ("127.0.0.1", "DNS:db.test", True),
    ("127.0.0.1", "IP:192.0.2.1", False),
    ("db.test", "IP:192.0.2.1,DNS:127.0.0.1", True),
    ("db.test", "DNS:db.test", False),
])
def test_an_address_matches_a_certificate_as_in_libpq(
        start_pooler, authority, name, others, expected):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue(name, others))
    with TlsServer(context) as server:
        uri = (f"postgresql://app@127.0.0.1:{server.port}/app?gssencmode=disable"
               f"&sslmode=verify-full&sslrootcert={authority.certificate}")
        subprocess.run(["psql", uri], capture_output=True, stdin=subprocess.DEVNULL)
        assert server.was_trusted == expected
    assert is_trusted(start_pooler, context, server_tls_ca_file=authority.certificate) == expected


def test_clients_wait_for_a_server_that_could_not_fork(start_pooler, postgres):
    """The postmaster says so in protocol 2, whose errors have no length."""
    cause = "could not fork new process for connection: Cannot allocate memory"
    with MockServer(f"E{cause}\n\0".encode()) as mock:
        pooler = start_pooler({"app": f"host=127.0.0.1 port={mock.port}"}, auth_type="trust",
                              server_tls_sslmode="disable")
        with Client(pooler.app()) as client:
            client.start()
            wait_until(lambda: mock.accepted > 1 or "pooler error" in pooler.log, "a second try")
            assert cause in pooler.log
            pooler.databases["app"] = f"host=127.0.0.1 port={postgres.port}"
            pooler.reload()
            client.finish_login()
            assert client.value("SELECT 1") == "1"


# The process


def test_an_upgrade_that_would_end_a_systemd_unit_is_refused(make_pooler):
    """Under Type=simple, the unit ends with its first process."""
    pooler = make_pooler()
    pooler.start(wrapper=["sh", "-c", 'SYSTEMD_EXEC_PID=$$ exec "$@"', "sh"])
    assert not pooler.take_over()
    with pytest.raises(ServerError, match="Type=notify"):
        pooler.console("UPGRADE")
    assert outcome(pooler) == "app"


def test_a_page_from_elsewhere_cannot_read_the_metrics_on_loopback(start_pooler, web):
    """Its own name may come to resolve to 127.0.0.1, but stays in the Host header."""
    def status(host, path="/metrics"):
        return web.get(path, {"Host": host}).status

    pooler = start_pooler(http_port=web.port)
    for host in ["127.0.0.1", f"[::1]:{web.port}", "LocalHost:1", "a.localhost", "db1"]:
        assert status(host) == 200
    for host in ["a.example", f"a.example:{web.port}", "127.0.0.1.example", "localhost.example"]:
        assert status(host) == 403
    assert "http_hosts" in web.get("/metrics", {"Host": "a.example"}).text
    assert (status("a.example", "/readyz"), status("a.example", "/api/pools")) == (200, 401)
    pooler.settings["http_hosts"] = "a.example"
    pooler.reload()
    assert (status("A.example:443"), status("b.example")) == (200, 403)


def test_a_silent_connection_is_accepted_in_the_end(start_pooler):
    pooler = start_pooler(client_login_timeout=0.1)
    with Peer(socket.create_connection(("127.0.0.1", pooler.port))):
        pooler.wait_for_log("client_login_timeout")
