"""hba rules, and logins by certificate, peer, PAM and LDAP."""

import contextlib
import dataclasses
import getpass
import socket
import subprocess
import types

import pytest

from support import wire
from support.certificates import LOOPBACK_NAMES, Authority
from support.client import AUTH_MD5, AUTH_OK, AUTH_PLAIN, AUTH_SASL, Client, ServerError
from support.directory import BASE, slapd
from support.passwords import md5_secret, scram_secret
from support.process import PATIENCE, scratch_directory

ADMIN_RULE = "host pgbouncer admin all scram-sha-256\n"
SERVER = "ldapserver=127.0.0.1 ldapport={port}"
SEARCH = f'{SERVER} ldapbasedn="{BASE}"'


@pytest.fixture(scope="module")
def pki():
    with scratch_directory("pki-", unprivileged=False) as directory:
        ours = Authority(directory, "ours")
        yield types.SimpleNamespace(
            ours=ours, host=ours.issue("host", LOOPBACK_NAMES), app=ours.issue("app"),
            alice=ours.issue("alice"))


@pytest.fixture(scope="module")
def ldap(pki):
    with slapd({"app": "app-secret", "other": "other-secret"}, pki.host) as directory:
        yield directory._asdict()


@pytest.fixture
def make(make_pooler, pki):
    def make(rules=None, maps="", **settings):
        defaults = {"client_tls_sslmode": "allow", "client_tls_ca_file": pki.ours.certificate}
        if rules:
            defaults |= {"auth_type": "hba", "auth_hba_file": "hba", "auth_ident_file": "ident"}
        pooler = make_pooler(**pki.host.settings("client") | defaults | settings)
        (pooler.directory / "hba").write_text(f"{ADMIN_RULE}{rules}")
        (pooler.directory / "ident").write_text(maps)
        return pooler

    return make


@pytest.fixture
def start(make, pki):
    def start(*arguments, **settings):
        pooler = make(*arguments, **settings)
        pooler.start(env={"LDAPTLS_CACERT": str(pki.ours.certificate)})
        return pooler

    return start


def outcome(endpoint, tls=None):
    """The user on the server, or why the login was refused."""
    try:
        with dataclasses.replace(endpoint, tls=tls).connect() as client:
            return client.value("SELECT session_user")
    except ServerError as error:
        return error.fields["M"]


def test_the_first_matching_rule_chooses_the_method(start, pki):
    pooler = start("local all app trust\nhostssl app app all password\n"
                   "host app app 127.0.0.0/8 md5\nhost app other all reject\n"
                   "host all other all scram-sha-256")
    assert pooler.connect(host=str(pooler.directory)).auth_requests == [AUTH_OK]
    with dataclasses.replace(pooler.app(), tls=pki.ours.client()).connect() as client:
        assert client.auth_requests[0] == AUTH_PLAIN
    assert pooler.connect().auth_requests[0] == AUTH_MD5
    assert pooler.connect("other", database="second").auth_requests[0] == AUTH_SASL
    assert outcome(pooler.app("other")) == "login rejected"
    assert outcome(pooler.app(database="second")) == "no authentication method is found"


def test_a_bad_rule_fails_the_reload_and_changes_nothing(start):
    pooler = start("host all app all md5")
    (pooler.directory / "hba").write_text(f"{ADMIN_RULE}host all app all reject\nhost all +g")
    with pytest.raises(ServerError, match="RELOAD failed"):
        pooler.reload()
    assert 'hba:3: "+g"' in pooler.log
    assert outcome(pooler.app()) == "app"


def test_rules_and_the_console_see_a_proxied_address(start):
    pooler = start("host all all 192.0.2.0/24 md5", proxy_protocol_networks="127.0.0.1",
                   stats_users="app")
    with Client(pooler.app(database="pgbouncer")) as client:
        client.send(b"PROXY TCP4 192.0.2.7 127.0.0.1 1 2\r\n")
        client.start()
        client.finish_login()
        assert [row["addr"] for row in client.table("SHOW CLIENTS")] == ["192.0.2.7"]


def test_another_spelling_does_not_get_round_a_rule(start):
    pooler = start("host all app all reject\nhost all all all password", auth_user="other",
                   auth_query="SELECT lower($1), 'app-secret'")
    assert outcome(pooler.app("APP", "app-secret")) == "password authentication failed"
    assert "another hba rule" in pooler.log


def test_auth_query_runs_as_auth_user_beside_a_forced_user(start, postgres):
    entry = f"host=127.0.0.1 port={postgres.port} user=app password=app-secret auth_user=other"
    pooler = start(databases={"app": entry}, auth_query="SELECT $1, session_user")
    assert outcome(pooler.app("guest", "other")) == "app"
    pooler.reload()
    assert outcome(pooler.app("guest", "other")) == "app"


@pytest.mark.parametrize("rule, admitted", [
    (None, {"app"}),
    ("cert map=names", {"alice"}),
    ("cert map=names clientname=DN", {"app"}),
    ("md5 clientcert=verify-ca", {"app", "alice"}),
    ("md5 clientcert=verify-full", {"app"}),
])
def test_a_certificate_must_name_its_user(start, pki, rule, admitted):
    maps = "names alice app\nnames CN=app all"
    pooler = start(f"hostssl all all all {rule}", maps) if rule else start(auth_type="cert")
    for name, identity in {"app": pki.app, "alice": pki.alice, "nobody": None}.items():
        expected = "app" if name in admitted else "certificate authentication failed"
        assert outcome(pooler.app(), pki.ours.client(identity)) == expected
    assert "failed" in outcome(pooler.app("unknown", "x"), pki.ours.client(pki.app))
    assert outcome(pooler.app()) != "app"


def test_peer_goes_by_the_system_account(start):
    me = getpass.getuser()
    pooler = start("local app all peer map=m\nlocal all all peer", f"m {me} app\nm {me} unknown")
    host = str(pooler.directory)
    assert outcome(pooler.app(password="", host=host)) == "app"
    for login in ({"user": "other"}, {"user": "unknown"}, {"database": "second"}):
        assert outcome(pooler.app(host=host, **login)) == "unix socket login rejected"


@pytest.mark.threaded
@pytest.mark.parametrize("by_rule", [False, True])
def test_pam_judges_the_password_and_the_account(start, tmp_path, by_rule):
    script, service = tmp_path / "check", tmp_path / "service"
    script.write_text('[ "$(tr -d "\\0")@$PAM_RHOST" = "$PAM_USER-secret@127.0.0.1" ]')
    service.write_text(f"auth required pam_exec.so expose_authtok quiet /bin/sh {script}\n"
                       "account required pam_succeed_if.so quiet user != other\n")
    if by_rule:
        pooler = start(f"host all all all pam pamservice={service}", passwords={})
    else:
        pooler = start(auth_type="pam", auth_pam_service=service, passwords={})
    assert outcome(pooler.app("app", "app-secret")) == "app"
    assert outcome(pooler.app("app", "wrong")) == "PAM authentication failed"
    assert outcome(pooler.app("other", "other-secret")) == "PAM authentication failed"


@pytest.mark.parametrize("options", [
    f'{SERVER} ldapprefix="uid=" ldapsuffix=",{BASE}"',
    f'{SEARCH} ldapbinddn="uid=other,{BASE}" ldapbindpasswd=other-secret',
    f'{SEARCH} ldapsearchfilter="(|(uid=$username)(host=$username))" ldaptls=1',
    f'ldapurl="ldaps://127.0.0.1:{{tls_port}}/{BASE}?uid?sub"',
    f'ldapserver="127.0.0.1:{{closed}} 127.0.0.1" ldapport={{port}} ldapbasedn="{BASE}"',
])
def test_ldap_judges_the_password_which_then_opens_servers(start, ldap, options):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        options = options.format(closed=closed.getsockname()[1], **ldap)
        pooler = start(f"host all all all ldap {options}", passwords={})
        assert outcome(pooler.app("app", "app-secret")) == "app"
        for user, password in [("app", "wrong"), ("unknown", "x"), ("ap*", "app-secret")]:
            assert outcome(pooler.app(user, password)) == "LDAP authentication failed"
    assert outcome(pooler.app("app", "")) == "empty password returned by client"
    assert "-secret" not in pooler.log


def test_ldap_options_may_be_global_and_their_password_is_not_shown(start, ldap):
    options = f'{SEARCH} ldapbinddn="uid=app,{BASE}" ldapbindpasswd=app-secret'.format(**ldap)
    pooler = start(auth_type="ldap", auth_ldap_options=options, stats_users="other")
    console = pooler.connect("other", database="pgbouncer")
    assert "app-secret" not in str(console.query("SHOW CONFIG"))


@pytest.mark.parametrize("options", [
    f"{SEARCH} ldaptls=1", f'ldapurl="ldaps://127.0.0.1:{{tls_port}}/{BASE}?uid?sub"',
])
def test_ldap_refuses_a_server_that_it_does_not_trust(make, start, pki, ldap, options):
    rule = f"host all all all ldap {options}"
    without_authority = make(rule.format(**ldap))
    without_authority.start()
    with slapd({"app": "app-secret"}, pki.alice) as misnamed:
        for pooler in (without_authority, start(rule.format(**misnamed._asdict()))):
            assert outcome(pooler.app()) == "LDAP authentication failed"
            assert "LDAP over TLS" in pooler.log


@pytest.mark.threaded
def test_a_silent_directory_holds_up_only_its_own_logins(start):
    with socket.create_server(("127.0.0.1", 0)) as silent, contextlib.ExitStack() as stack:
        silent.settimeout(PATIENCE)
        options = SEARCH.format(port=silent.getsockname()[1])
        pooler = start(f"host all other all ldap {options}\nhost all all all scram-sha-256")
        for _ in range(8):
            client = stack.enter_context(Client(pooler.app("other")))
            client.start()
            client.receive()
            client.send(wire.message("p", wire.strings("other-secret")))
        stack.enter_context(silent.accept()[0])
        assert outcome(pooler.app()) == "app"


def test_a_tls_handshake_that_stalls_is_given_up(start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"ldaps://127.0.0.1:{silent.getsockname()[1]}/o=x"
        pooler = start(auth_type="ldap", auth_ldap_options=f"ldapurl={url}")
        assert outcome(pooler.app()) == "LDAP authentication failed"
    assert pooler.cpu_seconds() < 2


@pytest.mark.parametrize("settings, warning", [
    ({"passwords": {"old": md5_secret("old", "x")}}, '"old": an md5 secret cannot check'),
    ({"passwords": {"u": scram_secret("x", b"salt")}, "auth_user": "u"},
     'role "u" has only a SCRAM secret'),
    ({"passwords": {"u": scram_secret("x", b"salt")}, "auth_type": "trust"}, "never asks for"),
    ({"auth_user": "app", "auth_dbname": "absent"}, '"absent" is not in [databases]'),
    ({"auth_hba_file": "absent"}, "auth_hba_file has no effect"),
])
def test_a_mix_that_keeps_some_out_is_named_at_load(start, settings, warning):
    assert warning in start(**settings).log


@pytest.mark.parametrize("settings, error", [
    ({"auth_type": "cert", "client_tls_ca_file": None}, "need client_tls_ca_file"),
    ({"auth_type": "ldap"}, "auth_ldap_options: LDAP needs ldapserver"),
    ({"auth_dbname": "pgbouncer"}, "cannot use the reserved"),
    ({"databases": {"app": "password_file=absent"}}, "password_file needs user or auth_user"),
])
def test_a_mix_that_cannot_work_is_refused_at_load(make, settings, error):
    pooler = make(**settings)
    ended = subprocess.run([pooler.binary, pooler.ini], capture_output=True, timeout=PATIENCE)
    assert ended.returncode == 1 and error in ended.stderr.decode()
