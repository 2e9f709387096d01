"""Each fault is staged beside innocent clients, and the advice must put it first."""

import contextlib
import itertools
import json
import select
import subprocess
import threading
import time

import pytest

from support.client import ServerError
from support.process import reserved_port, wait_until
from support.wire import query

COLUMNS = ["rank", "severity", "finding", "database", "user", "application", "summary", "evidence",
           "cure"]
BRIEF = "SELECT pg_sleep(0.005)"
MONITORED = pytest.mark.parametrize("monitor_user", [None, "other"])


class Stage:
    """A pooler, and clients that each repeat something on a thread of their own."""

    def __init__(self, pooler):
        self.pooler = pooler
        self.casts = {}
        if pooler.settings.get("monitor_user"):
            wait_until(lambda: pooler.console("SHOW MONITOR")[0]["role"], "the monitor")

    def cast(self, name, count, *steps, **login):
        """A step is SQL, a pause in seconds, or a function of the client."""
        over, threads, clients = self.casts.setdefault(name, (threading.Event(), [], []))

        def act(client):
            with contextlib.suppress(OSError, EOFError, ValueError):
                while not over.is_set():
                    for step in steps:
                        perform(client, step)

        def perform(client, step):
            if isinstance(step, str):
                with contextlib.suppress(ServerError):
                    client.query(step)
            elif callable(step):
                step(client)
            else:
                over.wait(step)

        joining = [self.pooler.connect(application_name=name, **login) for _ in range(count)]
        clients += joining
        for client in joining:
            threads.append(threading.Thread(target=act, args=[client], daemon=True))
            threads[-1].start()

    def web(self, count=3, **login):
        self.cast("web", count, BRIEF, 0.02, **login)

    def dismiss(self, name):
        """They finish what they have begun."""
        self.casts[name][0].set()

    def close(self):
        for over, _, _ in self.casts.values():
            over.set()
        self.pooler.stop()
        for _, threads, _ in self.casts.values():
            for thread in threads:
                thread.join()

    def advice(self):
        return self.pooler.console("SHOW ADVICE")

    def finds(self, finding, application, severity="critical"):
        """Waits until that comes first, and returns its row."""
        seen = []

        def look():
            rows = self.advice()
            if [row["summary"] for row in rows] not in seen[-1:]:
                seen.append([row["summary"] for row in rows])
                print(*rows, sep="\n")
            time.sleep(0.1)
            first = rows[0]
            wanted = finding, application, severity
            return (first["finding"], first["application"], first["severity"]) == wanted and first

        return wait_until(look, f"{finding} of {application} to come first")

    def recovers(self):
        return self.finds("healthy", None, "ok")

    def stays_healthy(self, is_over):
        while not is_over():
            (row,) = self.advice()
            assert row["finding"] == "healthy", row
            time.sleep(0.1)


def after(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() >= end


@pytest.fixture
def start_stage(start_pooler):
    with contextlib.ExitStack() as stack:

        def start(default_pool_size=4, **settings):
            stage = Stage(start_pooler(default_pool_size=default_pool_size, **settings))
            stack.callback(stage.close)
            return stage

        yield start


@pytest.fixture
def accounts(direct):
    with direct.connect() as client:
        client.query("CREATE TABLE accounts AS SELECT generate_series(1, 9) id, 0 balance")


def doctor(pooler, *arguments):
    command = [pooler.binary, "doctor", "-f", pooler.ini, "-U", "admin", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=20)


@pytest.mark.threaded
def test_a_leak_is_reported_by_the_doctor_and_remembered_afterwards(start_stage):
    stage = start_stage()
    stage.web()
    leaks = [stage.pooler.hold_server(application_name="billing") for _ in range(4)]

    row = stage.finds("leaked connections", "billing")
    assert list(row) == COLUMNS
    assert (row["rank"], row["database"], row["user"]) == ("1", "app", "app")
    assert "4 of 4 servers" in row["summary"] and '"begin; select ?"' in row["evidence"]

    report = doctor(stage.pooler)
    assert report.returncode == 4
    assert report.stdout.startswith(
        "1. leaked connections (critical): database app, user app, application billing\n")
    assert "pool too small" not in report.stdout and "KILL_CLIENT" in report.stdout
    assert max(map(len, report.stdout.splitlines())) <= 100
    as_json = json.loads(doctor(stage.pooler, "--json").stdout)
    assert not as_json["healthy"] and as_json["findings"][0]["application"] == "billing"

    for leak in leaks:
        leak.close()
    stage.pooler.wait_for_log("has recovered")
    assert "The last incident (exhaustion, app/app)" in stage.recovers()["evidence"]
    report = doctor(stage.pooler)
    assert report.returncode == 0 and report.stdout.startswith("All is well.")
    assert "Over now: exhaustion in app/app" in report.stdout and '"billing"' in report.stdout


def test_idle_sessions_are_a_leak_in_session_mode(start_stage):
    stage = start_stage(pool_mode="session")
    stage.web(1)
    for _ in range(3):
        stage.pooler.connect(application_name="billing").query("SELECT 1")
    stage.web(2)
    assert "pool_mode = transaction" in stage.finds("leaked connections", "billing")["cure"]


def test_a_transaction_held_open_across_an_outside_call(start_stage):
    stage = start_stage()
    stage.web()
    stage.cast("checkout", 5, "BEGIN", "SELECT 1", "SELECT 2, 2 /*route='%2Fpay'*/", 0.4, "COMMIT")
    row = stage.finds("transactions held open", "checkout")
    assert "(route=/pay)" in row["evidence"]
    stage.dismiss("checkout")
    stage.recovers()


def test_an_n_plus_one_query(start_stage):
    stage = start_stage()
    stage.web()
    stage.cast("catalog", 6, "BEGIN", *["SELECT pg_sleep(0.01), 1"] * 30, "COMMIT")
    assert "pg_sleep" in stage.finds("chatty transactions", "catalog")["evidence"]


@MONITORED
def test_the_holder_of_a_lock_is_blamed_and_not_its_waiters(start_stage, accounts, monitor_user):
    stage = start_stage(monitor_user=monitor_user)
    stage.web()
    holder = stage.pooler.connect(application_name="migration")
    holder.query("BEGIN; UPDATE accounts SET balance = 1")
    stage.cast("api", 4, "UPDATE accounts SET balance = balance + 1 WHERE id = 1", 0.1)
    row = stage.finds("lock waits", "migration")
    assert ("probably" in row["summary"]) == (monitor_user is None)
    assert '"api" has waited' in row["evidence"]
    assert "api" not in [row["application"] for row in stage.advice()]


def test_a_blocker_outside_the_pooler_is_named(start_stage, accounts, direct):
    stage = start_stage(monitor_user="other")
    stage.web()
    with direct.connect(application_name="psql") as outsider:
        outsider.query("BEGIN; LOCK accounts")
        stage.cast("api", 4, "SELECT * FROM accounts", 0.1)
        pid = outsider.value("SELECT pg_backend_pid()")
        assert f"pg_terminate_backend({pid})" in stage.finds("lock waits", "psql")["cure"]


def test_deadlocks(start_stage, accounts):
    stage = start_stage(8)
    stage.web()
    for ids in (1, 2), (2, 1):
        first, second = (f"UPDATE accounts SET balance = 1 WHERE id = {n}" for n in ids)
        stage.cast("transfers", 1, "BEGIN", first, "SELECT pg_sleep(0.1)", second, "COMMIT")
    assert "update accounts" in stage.finds("deadlocks", "transfers", "warning")["evidence"]


def test_a_slow_query(start_stage):
    stage = start_stage()
    stage.web()
    stage.cast("reports", 4, "SELECT count(*) FROM pg_sleep(3)")
    assert "from pg_sleep(?)" in stage.finds("slow query", "reports")["evidence"]


def test_jobs_crowding_out_the_web_until_they_are_capped(start_stage):
    stage = start_stage()
    stage.web()
    stage.cast("mailer", 12, "SELECT pg_sleep(0.3)")
    row = stage.finds("jobs crowding out", "mailer")
    assert '"web" has to wait' in row["summary"] and "max_servers=2" in row["cure"]
    stage.pooler.workloads["jobs"] = "application_name=mailer max_servers=2 priority=low"
    stage.pooler.reload()
    wait_until(lambda: "Held back by max_servers" in stage.advice()[0]["evidence"], "the cure")


def test_pins(start_stage):
    stage = start_stage()
    stage.web()
    for n in range(4):
        stage.pooler.connect(application_name="scheduler").query(f"SELECT pg_advisory_lock({n})")
    assert "advisory lock" in stage.finds("pinned clients", "scheduler")["evidence"]


def test_a_pool_that_is_too_small_until_it_has_the_size_advised(start_stage):
    stage = start_stage(3)
    stage.web(2, database="second")
    stage.cast("shop", 9, "SELECT pg_sleep(0.1)")
    row = stage.finds("pool too small", "shop")
    assert row["database"] == "app" and "Little's law" in row["evidence"]
    assert "waiting for the pool" in row["evidence"]
    size = int(row["cure"].split()[3].rstrip(","))
    assert 6 <= size <= 12
    stage.pooler.console(f"SET default_pool_size = {size}")
    stage.recovers()


def test_a_pool_that_is_too_large(start_stage):
    """The lock stands for a server with one CPU."""
    stage = start_stage(20)
    work = "SELECT work()"
    with stage.pooler.connect(application_name="search") as alone:
        alone.query("CREATE FUNCTION work() RETURNS void LANGUAGE sql AS "
                    "'SELECT pg_advisory_xact_lock(1); SELECT pg_sleep(0.03)'")
        for _ in range(20):
            alone.query(work)
    stage.web(1)
    stage.cast("search", 14, work)
    row = stage.finds("pool too large", "search", "warning")
    assert int(row["cure"].split()[4].rstrip(",")) <= 7


def test_pools_that_sum_past_the_budget(start_stage):
    stage = start_stage(5, max_host_connections=4)
    stage.cast("shop", 5, "SELECT pg_sleep(0.1)")
    stage.cast("blog", 1, "SELECT pg_sleep(0.1)", database="second")
    row = stage.finds("pools exceed budget", "shop")
    assert "may have 10 servers, but it allows 4" in row["summary"]
    assert "max_host_connections" in row["cure"]


def test_listeners_that_fill_the_budget(start_stage):
    stage = start_stage(5, max_host_connections=3)
    for login in ({"user": "other"}, {"database": "second"}):
        stage.pooler.connect(**login).query("LISTEN news")
    stage.cast("shop", 5, "SELECT pg_sleep(0.1)")
    row = stage.finds("pools exceed budget", None)
    assert "allows 3, and shared LISTEN connections take 2" in row["summary"]


def test_a_leak_in_another_pool_is_blamed_for_a_shared_limit(start_stage):
    stage = start_stage(5, max_user_connections=3)
    stage.pooler.connect().query("SELECT 1")
    for _ in range(3):
        stage.pooler.hold_server(database="second", application_name="billing")
    stage.web()
    assert stage.finds("leaked connections", "billing")["database"] == "second"


def test_a_storm_of_retries_after_refusals(start_stage):
    stage = start_stage(2)
    stage.pooler.connect()
    stage.pooler.console("SET query_wait_timeout = 0.1")
    stage.cast("web", 2, BRIEF, 0.3)
    stage.cast("mobile", 12, "SELECT pg_sleep(0.2)")
    assert "were refused" in stage.finds("retry storm", "mobile")["evidence"]


def test_a_storm_of_callers_that_hang_up(start_stage):
    stage = start_stage(2, auth_type="trust")

    def call(_):
        with stage.pooler.app().connect(application_name="mobile") as client:
            client.send(query("SELECT pg_sleep(0.2)"))
            select.select([client.socket], [], [], 0.3)

    stage.cast("web", 2, BRIEF, 0.3)
    stage.cast("mobile", 12, call)
    stage.finds("retry storm", "mobile")


def test_a_pause_and_a_server_that_is_down_are_not_called_healthy(start_stage):
    stage = start_stage()
    stage.web()
    stage.pooler.console("PAUSE app")
    stage.finds("paused", None)
    with reserved_port() as port:
        stage.pooler.databases["app"] = f"host=127.0.0.1 port={port}"
        stage.pooler.reload()
        stage.pooler.console("RESUME app")
        assert "refused" in stage.finds("cannot connect", None)["evidence"]


def test_a_healthy_load_and_a_short_burst_give_no_finding(start_stage):
    stage = start_stage(8)
    stage.web()
    stage.cast("shop", 2, "BEGIN", BRIEF, "SELECT 1", "COMMIT", 0.05)
    burst = [stage.pooler.connect(application_name="burst") for _ in range(24)]
    stage.stays_healthy(after(1.5))
    for client in burst:
        client.send(query("SELECT pg_sleep(0.2)"))
    stage.stays_healthy(after(2.5))
    (row,) = stage.advice()
    assert "Most time goes to waiting for the" in row["summary"]
    assert (row["database"], row["user"], row["application"], row["cure"]) == (None,) * 4


def test_quick_reads_on_a_saturated_pool_give_no_finding(start_stage):
    stage = start_stage(1)
    numbers = itertools.count()
    stage.cast("web", 4, lambda client: client.query(f"SELECT {next(numbers)} + 1"))
    stage.stays_healthy(after(3.5))
    assert next(numbers) > 100


def test_the_doctor_fails_as_ctl_does(pooler):
    assert doctor(pooler).stdout.startswith("All is well. Nothing has run")
    assert doctor(pooler, "SHOW").returncode == 1
    refused = doctor(pooler, "-U", "app")
    assert (refused.returncode, refused.stdout) == (2, "")
