"""/metrics against what the clients counted, and the files in etc/ that are built on it."""

import collections
import json
import re
import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import wire
from support.client import Client, ServerError
from support.process import reserved_port, wait_until
from support.relay import MockServer

ROOT = Path(__file__).resolve().parents[2]
APP = {"database": "app", "user": "app"}
OTHER = {"database": "(other)", "user": "(other)"}


def promtool(*arguments, text=None):
    run = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def wait_for(web, name, value, **labels):
    wait_until(lambda: web.metrics().sum(name, **labels) == value, f"{name} {labels} = {value}")


def causes(web, name):
    """Those that have occurred."""
    metrics = web.metrics()
    counts = {labels["cause"]: metrics.sum(name, cause=labels["cause"])
              for each, labels, _ in metrics.samples if each == name}
    return {cause: count for cause, count in counts.items() if count}


@pytest.fixture
def start(start_pooler, web):
    return lambda *arguments, **settings: start_pooler(*arguments, http_port=web.port, **settings)


@pytest.mark.threaded
def test_the_counters_agree_with_the_clients(start, web):
    pooler = start(default_pool_size=2)
    clients = [pooler.connect(user=user) for user in ["app"] * 10 + ["other"] * 2]
    rounds = 40

    def work(client):
        for _ in range(rounds):
            for sql in ("SELECT 1", "SELECT 1", "SELECT 1", "BEGIN", "SELECT 2", "COMMIT"):
                client.query(sql)

    with ThreadPoolExecutor(len(clients)) as threads:
        working = [threads.submit(work, client) for client in clients]
        seen = 0
        while not all(each.done() for each in working):
            seen, before = web.metrics().sum("pool_queries_total"), seen
            assert seen >= before
        assert [each.result() for each in working]
    wait_for(web, "pool_servers", 0, state="active")
    metrics = web.metrics()
    promtool("check", "metrics", text=metrics.text)
    assert metrics.sum("logins_total") == metrics.sum("clients") == len(clients)
    for user, count in (("app", 10), ("other", 2)):
        assert metrics.sum("pool_clients", user=user) == count
        assert metrics.sum("pool_queries_total", user=user) == count * rounds * 6
        assert metrics.sum("pool_transactions_total", user=user) == count * rounds * 4
        assert metrics.sum("pool_acquire_seconds_count", user=user) >= count * rounds * 4
        assert metrics.sum("pool_query_seconds_count", user=user) >= count * rounds * 5
    (stats,) = (row for row in pooler.console("SHOW STATS") if row["database"] == "app")
    assert round(metrics.sum("pool_wait_seconds_total") * 1e6) == int(stats["total_wait_time"])
    (batching,) = (row for row in pooler.console("SHOW BATCHING") if row["database"] == "app")
    assert metrics.sum("pool_batched_reads_total") == int(batching["batched_reads"])


def test_a_wait_a_hold_and_a_query_are_told_apart(start, web):
    pooler = start(default_pool_size=1)
    waiter = pooler.connect()
    holder = pooler.hold_server()
    waiter.send(wire.query("SELECT 1"))
    wait_until(lambda: web.metrics().sum("pool_longest_wait_seconds") > 0.25, "a long wait")
    metrics = web.metrics()
    for name in ("waiting_clients", "full", "size", "idle_in_transaction_servers"):
        assert metrics.sum(f"pool_{name}", **APP) == 1
    assert metrics.sum("pool_servers", state="active") == metrics.sum("pool_servers") == 1
    assert metrics.sum("pool_longest_hold_seconds") > 0.25
    assert metrics.sum("budget_used_servers", level="host") == 1
    holder.query("COMMIT")
    waiter.until("Z")
    wait_for(web, "pool_hold_seconds_count", 2)
    metrics = web.metrics()
    assert metrics.sum("pool_waits_total") == metrics.sum("pool_waits_total", **APP) >= 1
    assert metrics.sum("pool_acquire_seconds_count") == 2
    assert metrics.sum("pool_acquire_seconds_bucket", le="0.25") <= 1
    assert metrics.sum("pool_hold_seconds_bucket", le="0.25") <= 1
    assert metrics.sum("pool_query_seconds_count") == 3
    assert metrics.sum("pool_query_seconds_sum") < metrics.sum("pool_hold_seconds_sum") - 0.2
    assert metrics.sum("pool_connect_seconds_count") == 1
    assert metrics.sum("pool_full") == metrics.sum("pool_longest_hold_seconds") == 0


def test_a_session_is_no_long_hold_but_a_pin_is(start, web):
    pooler = start(users={"other": "pool_mode=session"})
    pooler.connect(user="other").query("SELECT 1")
    pooler.connect().query("CREATE TEMP TABLE kept ()")
    wait_for(web, "pool_pinned_servers", 1, **APP)
    assert web.metrics().sum("pool_longest_hold_seconds", **APP) > 0
    assert web.metrics().sum("pool_longest_hold_seconds", user="other") == 0


def test_an_open_portal_is_idle_in_transaction_as_in_show_holders(start, web):
    pooler = start()
    client = pooler.connect()
    client.send(wire.extended("SELECT 1"), wire.FLUSH)
    client.until("C")
    wait_for(web, "pool_idle_in_transaction_servers", 1, **APP)
    assert [row["state"] for row in pooler.console("SHOW HOLDERS")] == ["idle in transaction"]
    client.send(wire.SYNC)
    wait_for(web, "pool_idle_in_transaction_servers", 0, **APP)


@pytest.mark.parametrize(("setting", "sql"), [
    ("query_timeout", "SELECT pg_sleep(60)"),
    ("transaction_timeout", "BEGIN; SELECT pg_sleep(60)"),
    ("transaction_timeout", "BEGIN; SELECT 1"),
    ("idle_transaction_timeout", "BEGIN; SELECT 1"),
    ("client_idle_timeout", "SELECT 1"),
])
def test_a_time_out_counts_once_under_its_setting(start, web, setting, sql):
    pooler = start()
    client = pooler.connect()
    pooler.console(f"SET {setting} = '100ms'")
    client.send(wire.query(sql))
    client.until("Z") if setting == "query_timeout" else client.until_closed()
    assert causes(web, "pool_timeouts_total") == {setting: 1}


def test_refusals_agree_with_the_errors_that_clients_got(start, web):
    pooler = start(default_pool_size=1, max_waiting_clients=1, pinning="refuse")
    first, second = pooler.connect(), pooler.connect()
    with pytest.raises(ServerError):
        first.query("CREATE TEMP TABLE kept ()")
    pooler.hold_server()
    first.send(wire.query("SELECT 1"))
    wait_for(web, "pool_waiting_clients", 1)
    for _ in range(3):
        with pytest.raises(ServerError, match="max_waiting_clients"):
            second.query("SELECT 1")
    pooler.console("SET query_wait_timeout = '10ms'")
    assert "query_wait_timeout" in wire.errors(first.until("Z"))[0]["M"]
    assert causes(web, "pool_refusals_total") == {"max_waiting_clients": 3, "pinning": 1}
    assert causes(web, "pool_timeouts_total") == {"query_wait_timeout": 1}


def test_shed_requests_are_counted_as_overload(start, web):
    pooler = start(default_pool_size=1)
    clients = {client.socket: client for client in (pooler.connect() for _ in range(40))}
    pooler.console("SET query_wait_timeout = '300ms'")
    request = wire.query("SELECT pg_sleep(0.02)")
    codes = collections.Counter()
    for client in clients.values():
        client.send(request)

    def finish(client):
        codes.update(error["C"] for error in wire.errors(client.until("Z")))

    def retry_until_shed():
        for ready in select.select(list(clients), [], [], 1)[0]:
            finish(clients[ready])
            clients[ready].send(request)
        return codes["53S02"]

    wait_until(retry_until_shed, "a refusal")
    for client in clients.values():
        finish(client)
    assert causes(web, "pool_refusals_total") == {"overload": codes["53S02"]}
    assert web.metrics().sum("pool_timeouts_total") == codes["53S01"]


def test_a_login_during_a_shutdown_is_counted(start, web):
    pooler = start(tcp_defer_accept=0)
    pooler.hold_server()
    with Client(pooler.app()) as late:
        pooler.connect()  # `late` has been accepted by then
        pooler.send_signal(signal.SIGINT)
        wait_for(web, "ready", 0)
        late.start()
        with pytest.raises(ServerError, match="shutting down"):
            late.finish_login()
    assert causes(web, "login_refusals_total") == {"shutdown": 1}


@pytest.mark.parametrize(("cause", "greeting"), [
    ("server_connect_timeout", b""),
    ("no_room", wire.message("E", b"SFATAL\0C53300\0Msorry, too many clients already\0\0")),
], ids=["silent", "full"])
def test_a_silent_server_and_a_full_one_are_told_apart(start, web, cause, greeting):
    with MockServer(greeting) as mock:
        pooler = start({"app": f"host=127.0.0.1 port={mock.port}"}, auth_type="trust",
                       server_connect_timeout=60 if greeting else 0.1)
        with Client(pooler.app()) as client:
            client.start()
            found = wait_until(lambda: causes(web, "pool_connect_failures_total"), "a failure")
    assert list(found) == [cause]


def test_refused_logins_are_counted_without_their_names(start, web):
    pooler = start(max_client_conn=2, max_user_client_connections=1)
    pooler.console("DISABLE second")
    pooler.connect()
    for login in ({"password": "wrong"}, {"user": "stranger", "password": "x"},
                  {"database": "missing"}, {"database": "second"}, {}):
        with pytest.raises(ServerError):
            pooler.connect(**login)
        wait_for(web, "clients", 1)
    pooler.connect(user="other")
    with pytest.raises(ServerError):
        pooler.connect()
    pooler.console("SET client_login_timeout = '50ms'")
    with Client(pooler.app()) as silent:
        silent.until_closed()
    assert causes(web, "login_refusals_total") == {
        "authentication": 2, "no_such_database": 1, "disabled": 1, "client_limit": 1,
        "max_client_conn": 1, "client_login_timeout": 1}
    assert not re.search("stranger|missing", web.metrics().text)


def test_a_server_that_cannot_be_opened_shows_why(start, web, postgres):
    with reserved_port() as closed:
        pooler = start({"gone": f"host=127.0.0.1 port={closed}",
                        "absent": f"host=127.0.0.1 port={postgres.port}"})
        with pytest.raises(ServerError):
            pooler.connect(database="absent")
        assert causes(web, "pool_refusals_total") == {"server_login": 1}
        with Client(pooler.app(database="gone")) as client, ThreadPoolExecutor() as threads:
            client.start()
            threads.submit(client.finish_login)
            wait_until(lambda: len(causes(web, "pool_connect_failures_total")) == 2, "a failure")
            metrics = web.metrics()
            pooler.stop()
    assert metrics.sum("pool_connect_failures_total", database="gone", cause="unreachable") > 0
    assert metrics.sum("pool_connect_failures_total", database="absent", cause="refused") > 0


def test_counters_outlive_their_pool(start, web):
    pooler = start()
    for total in (1, 2):
        pooler.connect().query("SELECT 1")
        entry = pooler.databases.pop("app")
        pooler.reload()
        wait_for(web, "pools", 0)
        assert web.metrics().sum("pool_queries_total", **APP) == total
        pooler.databases["app"] = entry
        pooler.reload()


def test_pools_beyond_the_limit_are_summed(start, web, postgres):
    pooler = start({"*": f"host=127.0.0.1 port={postgres.port}"}, metrics_max_pools=2)
    for number in range(3):
        with pytest.raises(ServerError):
            pooler.connect(database=f"typo{number}")
    for database in ("app", "second"):
        for user in ("app", "other"):
            pooler.connect(user, database=database).query("SELECT 1")
    metrics = web.metrics()
    assert metrics.label_values("database") == {"app", "(other)"}
    assert metrics.sum("pool_queries_total", **OTHER) == metrics.sum("pool_clients", **OTHER) == 2
    assert metrics.sum("pool_queries_total") == 4


def test_any_name_makes_a_valid_label_of_its_own(start, web, postgres):
    pooler = start({"*": f"host=127.0.0.1 port={postgres.port} dbname=app user=app"},
                   auth_type="any", max_db_connections=1)
    labels = {b'a"\\\n} 1': 'a"\\\n} 1', "żó%".encode(): "żó%", b"a\xff": "a%FF",
              b"a\xfe": "a%FE", b"a%FF": "a%25FF"}
    for name in labels:
        with Client(pooler.app()) as client:
            packet = wire.startup({"user": "app", "database": "?" * len(name)})
            client.send(packet.replace(b"?" * len(name), name))
            client.finish_login()
    metrics = web.metrics()
    promtool("check", "metrics", text=metrics.text)
    assert metrics.label_values("database") == {*labels.values(), "(other)"}
    assert metrics.label_values("name") > set(labels.values())


def test_the_alert_rules_pass_their_tests():
    promtool("test", "rules", ROOT / "etc/prometheus-alerts.test.yml")


def test_the_dashboard_and_the_alerts_use_metrics_that_exist(start, web, tmp_path):
    start().connect()
    dashboard = json.loads((ROOT / "etc/grafana-dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    rules = [{"record": "panel", "expr": query.replace("$__rate_interval", "1m"),
              "labels": {"number": str(number)}} for number, query in enumerate(queries)]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml")
    texts = [json.dumps(dashboard), (ROOT / "etc/prometheus-alerts.yml").read_text()]
    used = set(re.findall(r"pgsluice_(\w+)", " ".join(texts)))
    assert used and used <= {name for name, _, _ in web.metrics().samples}
