"""The HTTP port: health, passwords, the console's tables as JSON, and its bounds."""

import contextlib
import signal
import socket
import subprocess

import pytest

from support.passwords import md5_secret, scram_secret
from support.pooler import ADMIN, ADMIN_PASSWORD
from support.process import PATIENCE, wait_until
from support.web import basic

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
MOST_CONNECTIONS = 64
PASSWORD = "pass:wörd"
SLOW_SECRET = scram_secret(PASSWORD, b"0123456789abcdef", 100_000)


def dial(web):
    return socket.create_connection(("127.0.0.1", web.port), PATIENCE)


def read_to_end(sock):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while data := sock.recv(1 << 16):
            received += data
    return received


def test_it_is_off_unless_configured_and_then_on_loopback(start_pooler, web):
    assert "HTTP" not in start_pooler().log
    pooler = start_pooler(http_port=web.port)
    assert web.get("/healthz").text == "ok\n"
    assert pooler.log.count("serving HTTP on") == 1
    assert f"serving HTTP on 127.0.0.1:{web.port}" in pooler.log


def test_a_port_in_use_stops_the_start(start_pooler, make_pooler, web):
    start_pooler(http_port=web.port)
    second = make_pooler(http_port=web.port)
    run = subprocess.run([second.binary, second.ini], capture_output=True, text=True)
    assert run.returncode == 1
    assert "http_port" in run.stderr and "in use" in run.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_shutdown_is_not_ready_but_still_healthy(start_pooler, web, stop):
    pooler = start_pooler(http_port=web.port)
    pooler.console("PAUSE")
    assert web.get("/readyz").status == 200
    pooler.console("RESUME")
    holder = pooler.hold_server()
    pooler.send_signal(stop)
    wait_until(lambda: web.get("/readyz").status == 503, "/readyz to fail")
    assert web.get("/healthz").status == 200
    with dial(web):
        holder.close()
        assert pooler.wait() == 0


@pytest.mark.threaded
def test_each_kind_of_secret_admits_its_password_alone(start_pooler, web):
    secrets = {"plain": PASSWORD, "hashed": md5_secret("hashed", PASSWORD),
               "salted": scram_secret(PASSWORD, b"0123456789abcdef")}
    pooler = start_pooler(passwords=secrets, stats_users=",".join(secrets), http_port=web.port)
    for user, secret in secrets.items():
        assert web.get("/api/pools", basic(user, PASSWORD)).status == 200
        for wrong in {"", "wrong", PASSWORD + "\0", secret} - {PASSWORD}:
            assert web.get("/api/pools", basic(user, wrong)).status == 401
    assert "HTTP login failed: user=salted" in pooler.log
    assert PASSWORD not in pooler.log


@pytest.mark.parametrize("auth_type", ["trust", "any", "scram-sha-256"])
def test_every_refusal_looks_the_same(start_pooler, web, auth_type):
    start_pooler({"app": "host=127.0.0.1 user=app"}, {"app": "secret", "empty": ""},
                 stats_users="empty, absent", auth_type=auth_type, http_port=web.port)
    attempts = [{}, basic("app", "secret"), basic("nobody", "secret"), basic("empty", ""),
                basic("absent", "x"), basic(ADMIN, "wrong"), basic("x" * 500, "x"),
                basic("pgbouncer", "x"), {"Authorization": "Basic !"},
                {"Authorization": "Basic YWRtaW4="}, {"Authorization": "Bearer x"}]
    replies = [web.get(path, headers) for headers in attempts
               for path in ("/api/pools", "/api/missing")]
    seen = {(reply.status, reply.text, reply.headers["WWW-Authenticate"]) for reply in replies}
    assert len(seen) == 1 and replies[0].status == 401


def test_a_reload_changes_who_may_enter_at_once(start_pooler, web):
    pooler = start_pooler(passwords={"watch": scram_secret("old", b"salt")}, stats_users="watch",
                          http_port=web.port)
    assert web.get("/api/pools", basic("watch", "old")).status == 200
    pooler.passwords["watch"] = scram_secret("new", b"salt")
    pooler.reload()
    assert web.get("/api/pools", basic("watch", "old")).status == 401
    assert web.get("/api/pools", basic("watch", "new")).status == 200
    pooler.settings["stats_users"] = None
    pooler.reload()
    assert web.get("/api/pools", basic("watch", "new")).status == 401


def test_the_hba_rules_of_the_console_hold(start_pooler, web, tmp_path):
    rules = tmp_path / "hba"
    rules.write_text("host all barred all reject\nhost all admin,barred all scram-sha-256\n")
    start_pooler(passwords={"barred": "x", "unlisted": "x"}, stats_users="barred, unlisted",
                 auth_type="hba", auth_hba_file=rules, http_port=web.port)
    assert web.get("/api/pools", basic(ADMIN, ADMIN_PASSWORD)).status == 200
    for user in ("barred", "unlisted"):
        assert web.get("/api/pools", basic(user, "x")).status == 401


def test_a_right_password_is_derived_once(start_pooler, web):
    pooler = start_pooler(passwords={"watch": SLOW_SECRET}, stats_users="watch", http_port=web.port)

    def cost_of(requests):
        before = pooler.cpu_seconds()
        for _ in range(requests):
            web.table("version", "watch", PASSWORD)
        return pooler.cpu_seconds() - before

    assert 2 * cost_of(1) > cost_of(10)


@pytest.mark.threaded
def test_it_can_stop_while_keys_are_being_derived(start_pooler, web):
    pooler = start_pooler(passwords={"watch": SLOW_SECRET}, stats_users="watch", http_port=web.port)
    with contextlib.ExitStack() as stack:
        for _ in range(6):
            connection = stack.enter_context(contextlib.closing(web.connect()))
            connection.request("GET", "/api/pools", headers=basic("watch", "wrong"))
        assert web.get("/healthz").status == 200
        pooler.stop()


def test_the_tables_are_those_of_the_console(start_pooler, web):
    pooler = start_pooler(http_port=web.port, stats_users="other")
    name = '<b>"\\'
    pooler.hold_server(application_name=name)
    with pooler.endpoint("other").connect() as console:
        for table in ("pools", "databases", "config", "budgets", "batching"):
            rows = web.table(table, "other", "other-secret")
            as_text = [{key: value if value is None else str(value) for key, value in row.items()}
                       for row in rows]
            assert as_text == console.table(f"SHOW {table}")
    (server,) = web.table("servers", "other", "other-secret")
    assert server["application_name"] == name and isinstance(server["port"], int)
    assert web.table("pins", "other", "other-secret") == []
    for hidden in ("fds", "help", "", "pools/x"):
        assert web.get(f"/api/{hidden}", basic(ADMIN, ADMIN_PASSWORD)).status == 404


def test_other_methods_and_paths_are_refused(start_pooler, web):
    start_pooler(http_port=web.port)
    assert web.get("/healthz?probe=1").status == 200
    assert web.get("/healthzz").status == 404
    assert web.get("/healthz", method="POST").status == 405
    with dial(web) as sock:
        sock.sendall(HEALTH.replace(b"GET", b"HEAD") + HEALTH + b"nonsense\r\n\r\n")
        received = read_to_end(sock)
    assert received.count(b"200 OK") == 2 and received.count(b"ok\n") == 1
    assert b"400 Bad Request" in received


def status_of(web, request):
    with dial(web) as sock, sock.makefile("rb") as replies:
        sock.sendall(request)
        return int(replies.readline().split()[1])


def test_a_request_may_have_8_kib_of_headers_and_of_body(start_pooler, web):
    start_pooler(http_port=web.port)
    line = b"GET /healthz HTTP/1.1"
    for excess, status in ((0, 200), (1, 400)):
        header = b"X: ".ljust(8192 - len(line) + excess, b"x")
        assert status_of(web, line + b"\r\n" + header + b"\r\n\r\n") == status
        path = b"/healthz?".ljust(8192 - len(b"GET  HTTP/1.1") + excess, b"x")
        assert status_of(web, b"GET " + path + b" HTTP/1.1\r\n\r\n") == status
    sized = line + b"\r\nContent-Length: %d\r\n\r\n"
    assert status_of(web, sized % 8192 + bytes(8192)) == 200
    assert status_of(web, sized % 8193) == 413
    chunked = line + b"\r\nTransfer-Encoding: chunked\r\n\r\n2000\r\n" + bytes(8192) + b"\r\n"
    assert status_of(web, chunked + b"0\r\n\r\n") == 200
    assert status_of(web, chunked + b"1\r\n") == 413


def test_a_request_that_expects_to_continue_gets_its_whole_reply(start_pooler, web):
    start_pooler(http_port=web.port)
    with contextlib.closing(web.connect()) as connection:
        connection.putrequest("GET", "/api/version")
        headers = {"Expect": "100-continue", "Content-Length": "1", **basic(ADMIN, ADMIN_PASSWORD)}
        for name, value in headers.items():
            connection.putheader(name, value)
        connection.endheaders()
        assert b"100 Continue" in connection.sock.recv(100, socket.MSG_PEEK)
        connection.send(b"x")
        assert b"pgsluice" in connection.getresponse().read()


def test_a_caller_that_has_finished_sending_gets_every_reply_whole(start_pooler, web):
    start_pooler({f"d{i}": "host=127.0.0.1" for i in range(200)}, http_port=web.port)
    request = "GET /api/databases HTTP/1.1\r\nAuthorization: {Authorization}\r\n\r\n"
    body = web.get("/api/databases", basic(ADMIN, ADMIN_PASSWORD)).text.encode()
    assert len(body) > 32 << 10
    with dial(web) as sock:
        sock.sendall(request.format(**basic(ADMIN, ADMIN_PASSWORD)).encode() * 2)
        sock.shutdown(socket.SHUT_WR)
        assert read_to_end(sock).count(body) == 2


def test_a_request_that_trickles_in_is_cut_off(start_pooler, web):
    start_pooler(http_port=web.port, http_timeout="200ms")
    with dial(web) as silent, dial(web) as slow:
        slow.sendall(b"GET /healthz HTTP/1.1\r\nX: ")

        def is_cut_off():
            try:
                slow.send(b"x")
            except OSError:
                return True

        wait_until(is_cut_off, "the connection to close")
        assert read_to_end(silent) == b""


def test_endless_input_is_not_kept(start_pooler, web):
    pooler = start_pooler(http_port=web.port, http_timeout=0)
    chunked = b"GET /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert status_of(web, chunked + b"0" * (65536 - 4) + b"\r\n\r\n") == 200
    with dial(web) as sock:
        sock.sendall(chunked + b"0" * 65537)
        assert read_to_end(sock) == b""
    with pooler.growing_less_than(4 << 20), dial(web) as sock, pytest.raises(ConnectionError):
        sock.sendall(chunked)
        for _ in range(20_000):
            sock.sendall(b"1" * 4096)
    assert web.get("/healthz").status == 200


def test_requests_wait_while_their_caller_reads_no_replies(start_pooler, web):
    pooler = start_pooler(http_port=web.port, http_timeout="200ms")
    requests = HEALTH.replace(b"healthz", b"metrics") * 100
    with pooler.growing_less_than(4 << 20), dial(web) as sock, pytest.raises(ConnectionError):
        for _ in range(20_000):
            sock.sendall(requests)
    assert web.get("/healthz").status == 200


def test_idle_connections_make_way_for_new_ones(start_pooler, web):
    start_pooler(http_port=web.port, http_timeout=0)
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(dial(web)) for _ in range(MOST_CONNECTIONS + 20)]
        assert web.get("/healthz").status == 200
        assert all(read_to_end(sock) == b"" for sock in idle[:21])
        idle[21].sendall(HEALTH)
        assert b"200 OK" in idle[21].recv(1000)
