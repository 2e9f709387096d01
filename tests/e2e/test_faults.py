"""Each allocation and system call of the real process fails in turn, and costs only those involved.

A scene is repeated, with one failure each time, until no place is left that has not had one. By
default a place is a line that allocates. PGSLUICE_FAULTS=callers adds system calls, and tells
places apart by their callers; PGSLUICE_FAULTS=libraries adds those inside OpenSSL, libevent, libpq,
Jansson and libc. Both take many minutes.
"""

import contextlib
import dataclasses
import http.client
import itertools
import json
import os
import re
import ssl

import pytest

from support import wire
from support.certificates import LOOPBACK_NAMES, Authority
from support.client import Peer, ServerError
from support.faults import CALLS, HICCUPS, MEMORY, Faults, build_library
from support.monitoring import WATCHER, WATCHER_PASSWORD, add_watcher, wait_for_monitor
from support.pooler import ADMIN, ADMIN_PASSWORD
from support.process import PATIENCE, scratch_directory, wait_until
from support.web import basic
from support.wire import SYNC, extended, parse, query, run

REACH = os.environ.get("PGSLUICE_FAULTS")
POOL_SIZE = 3
CAUSE = re.compile("out of memory|cannot allocate memory|malloc failure|memory allocation failure"
                   "|no buffer space|too many open files|temporarily unavailable|no memory",
                   re.IGNORECASE)
LEFT_BEHIND = """
SELECT current_setting('work_mem'), user, current_setting('application_name'),
    (SELECT count(*) FROM pg_listening_channels()),
    (SELECT count(*) FROM pg_cursors WHERE name > ''),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
    to_regclass('pg_temp.mine')"""
TABLES = """ADVICE BATCHING BUDGETS CLIENTS CONFIG DATABASES DNS_HOSTS FDS HAZARDS HOLDERS HOSTS
INCIDENTS LISTS MEM MONITOR PINS POOLS SERVERS SHAPES SOCKETS STATS TOP USERS WORKLOADS""".split()
TOKENS = itertools.count(1000)


class Refused(Exception):
    pass


HARMS = (Refused, ServerError, EOFError, ConnectionError, ssl.SSLError, http.client.HTTPException)


def hears(client, expected):
    """Anything else is wrong, unless it is right as far as an error."""
    for word in expected.split():
        while (reply := client.receive()).kind in "SN":
            pass
        if wire.outline([reply]) != word and reply.kind == "E":
            raise ServerError(reply.fields())
        assert wire.outline([reply]) == word


def says(client, request, expected):
    client.send(request)
    hears(client, expected)


class Stage:
    """A pooler, and a bystander in a transaction on one of its servers."""

    def __init__(self, pooler, faults, web, tls, superuser):
        self.pooler, self.faults, self.web, self.tls = pooler, faults, web, tls
        self.superuser = superuser
        self.clients = contextlib.ExitStack()

    def start(self):
        self.pooler.start(wrapper=self.faults.wrapper)
        self.meet_bystander()

    def meet_bystander(self):
        self.bystander = self.pooler.connect(application_name="bystander")
        self.bystander.ask(query("SET work_mem = '9MB'"), parse("s", "SELECT 9"), SYNC, ready=2)
        self.bystander.query("BEGIN; SELECT 1")

    def connect(self, *login, tls=None, **parameters):
        endpoint = dataclasses.replace(self.pooler.app(*login), tls=tls)
        try:
            return self.clients.enter_context(endpoint.connect(**parameters))
        except AssertionError as declined:
            raise Refused(declined) from declined

    def admin(self):
        return self.connect(ADMIN, None, "pgbouncer")

    def check_bystander(self):
        says(self.bystander, run("s") + SYNC + query("SHOW work_mem"), "2 D:9 C Z:T T D:9MB C Z:T")

    def check_pool(self):
        """Every other server can be had, is clean, and is counted."""
        with self.clients:
            for _ in range(POOL_SIZE - 1):
                client = self.connect()
                client.query("BEGIN")
                assert client.query(LEFT_BEHIND) == [("4MB", "app", "", "0", "0", "0", None)]
            admin = self.admin()

            def is_in_order():
                pools, budgets = admin.table("SHOW POOLS"), admin.table("SHOW BUDGETS")
                clients = sum(int(row["cl_active"]) + int(row["cl_waiting"]) for row in pools)
                used = sum(int(row["used"]) - int(row["monitors"] or 0)
                           for row in budgets if row["level"] == "host")
                return clients == POOL_SIZE + 1 and used == len(admin.table("SHOW SERVERS"))

            wait_until(is_in_order, "the accounts to be in order")

    def play(self, scene, kinds):
        """Returns what harm came of it."""
        with self.clients:
            steps = scene(self, next(TOKENS))
            next(steps)
            with self.faults.armed(kinds):
                try:
                    next(steps, None)
                    self.clients.close()
                except HARMS as harm:
                    return harm
        return None

    def fail_once(self, scene, kinds):
        """False if there was no place left."""
        logged = len(self.pooler.log)
        try:
            harm = self.play(scene, kinds)
            assert self.faults.has_fired or not harm
            self.check_bystander()
            if self.pooler.retired:
                self.bystander.close()
                assert self.pooler.retired.pop().wait(PATIENCE) == 0
                self.meet_bystander()
            self.check_pool()
            assert not harm or CAUSE.search(f"{harm} {self.pooler.log[logged:]}"), repr(harm)
        except Exception as error:
            error.add_note(f"in {scene.__name__}, {self.faults.describe()}")
            raise
        return self.faults.has_fired


# A scene prepares, yields, and then does what may fail.


def logging_in(stage, token):
    stage.admin().query("RECONNECT second")
    yield
    client = stage.connect("other", None, "second", application_name=f"a{token}",
                           options="-c work_mem=5MB")
    says(client, query("SHOW work_mem"), "T D:5MB C Z:I")
    says(stage.connect("guest", "app-secret", "asked"), query("SELECT 1"), "T D:1 C Z:I")


def encrypting(stage, token):
    yield
    says(stage.connect(tls=stage.tls), extended("SELECT $1::text", "x" * 40000) + SYNC,
         f"1 2 D:{'x' * 40000} C Z:I")


def querying(stage, token):
    a, b = stage.connect(), stage.connect()
    yield
    says(a, query(f"SELECT {token} AS c{token}"), f"T D:{token} C Z:I")
    says(a, extended("SELECT $1::int", "7") + SYNC + query("SELECT 1/0"),
         "1 2 D:7 C Z:I E:22012 Z:I")
    says(a, parse("p", f"SELECT {token}") + wire.describe("p") + SYNC, "1 t T Z:I")
    says(a, query(f"PREPARE q AS SELECT -{token}"), "C Z:I")
    says(b, query("BEGIN") + query("SELECT 1"), "C Z:T T D:1 C Z:T")
    says(a, run("p") + SYNC + query("EXECUTE q"), f"2 D:{token} C Z:I T D:-{token} C Z:I")
    says(a, wire.close("p") + SYNC + query("DEALLOCATE q"), "3 Z:I C Z:I")
    says(a, extended("SELECT $1::text", "x" * 200000) + SYNC, f"1 2 D:{'x' * 200000} C Z:I")
    says(b, query("COMMIT"), "C Z:I")


def keeping_state(stage, token):
    a, b = stage.connect("other"), stage.connect()
    yield
    says(b, query(f"SET work_mem = {token}; SET application_name = b{token}"), "C C Z:I")
    says(b, extended("SELECT set_config('app.x', $1, false)", "y") + SYNC, "1 2 D:y C Z:I")
    says(stage.connect(), query("BEGIN; SHOW work_mem"), "C T D:4MB C Z:T")
    says(b, query("SELECT setting, current_setting('app.x') FROM pg_settings"
                  " WHERE name = 'work_mem'"), f"T D:{token},y C Z:I")
    says(b, query(f"CREATE TEMP TABLE mine AS SELECT pg_try_advisory_lock({token})"), "C Z:I")
    says(b, query("DECLARE c CURSOR WITH HOLD FOR TABLE mine") + query("FETCH c"),
         "C Z:I T D:t C Z:I")
    says(a, query("SET ROLE app") + query("SELECT user"), "C Z:I T D:app C Z:I")


def listening(stage, token):
    a, b = stage.connect(), stage.connect()
    yield
    says(a, query(f"LISTEN c{token}"), "C Z:I")
    for _ in range(2):
        says(b, query(f"NOTIFY c{token}"), "C Z:I")
        hears(a, "A")
        says(a, query("SELECT 1"), "T D:1 C Z:I")
    says(a, query("BEGIN") + query("UNLISTEN *") + query("ROLLBACK"), "C Z:T C Z:T C Z:I")
    says(b, query(f"LISTEN c{token}") + query(f"NOTIFY c{token}"), "C Z:I")
    hears(a, "A")


def copying(stage, token):
    a = stage.connect()
    yield
    says(a, query("BEGIN; CREATE TABLE t (v text); COPY t FROM STDIN"), "C C G")
    says(a, wire.copy_data(b"x" * 999 + b"\n") * 300 + wire.COPY_DONE, "C Z:T")
    says(a, query("COPY t TO STDOUT; ROLLBACK"), f"H {'d ' * 300} c C C Z:I")


def queueing(stage, token):
    """The reads are batched. Each rider that is spared gets its own answer."""
    holders = [stage.connect() for _ in range(POOL_SIZE - 1)]
    riders = [stage.connect() for _ in range(5)]
    admin = stage.admin()
    yield
    for _ in range(2):
        for holder in holders:
            says(holder, query("BEGIN; SELECT 1"), "C T D:1 C Z:T")
        for place, rider in enumerate(riders):
            rider.send(extended("SELECT $1::int", str(place)) + SYNC if place % 2
                       else query(f"SELECT {place}"))
        admin.query("SHOW POOLS")
        for holder in holders:
            says(holder, query("COMMIT"), "C Z:I")
        for place, rider in enumerate(riders):
            hears(rider, f"{'1 2' if place % 2 else 'T'} D:{place} C Z:I")


def cancelling(stage, token):
    a = stage.connect()
    stage.superuser.query(f"BEGIN; SELECT pg_advisory_xact_lock({token})")
    a.send(query(f"SELECT pg_advisory_xact_lock({token})"))
    wait_until(lambda: stage.superuser.query("SELECT FROM pg_locks WHERE NOT granted"), "the wait")
    yield
    try:
        with Peer(a.endpoint.open_socket()) as peer:
            peer.send(wire.cancel_request(a.key))
            peer.until_closed()
    finally:
        stage.superuser.query("COMMIT")
    if a.until("EC")[-1].kind == "C":
        raise Refused("the query was not cancelled")
    says(a, query("SELECT 1"), "Z:I T D:1 C Z:I")


def administering(stage, token):
    admin = stage.admin()
    yield
    for table in TABLES:
        admin.query(f"SHOW {table}")
    admin.send(extended("SHOW VERSION"), SYNC)
    if errors := wire.errors(admin.until("Z")):
        raise ServerError(errors[0])


def reloading(stage, token):
    admin = stage.admin()
    stage.pooler.passwords["new"] = f"secret {token}"
    stage.pooler.users["other"] = f"max_user_connections={token}"
    stage.pooler.workloads["reports"] = f"application_name=r{token}"
    stage.pooler.write_config()
    yield
    admin.query("RELOAD")
    admin.query(f"SET max_client_conn = {token}")
    stage.faults.control.armed = 0
    assert {"name": "other", "max_user_connections": str(token)}.items() <= next(
        row for row in admin.table("SHOW USERS") if row["name"] == "other").items()
    stage.connect("new", None, "pgbouncer")


def browsing(stage, token):
    yield
    for path in ("/metrics", "/readyz", "/", "/api/pools", "/api/status"):
        reply = stage.web.get(path, basic(ADMIN, ADMIN_PASSWORD))
        if reply.status != 200:
            raise Refused(reply.text)
        assert not path.startswith("/api/") or json.loads(reply.text)
        assert path != "/metrics" or "pgsluice_" in reply.text and reply.text.endswith("\n")


def monitoring(stage, token):
    ask = f"SELECT pid FROM pg_stat_activity WHERE usename = '{WATCHER}' AND datname = 'postgres'"
    wait_for_monitor(stage.pooler, state="connected")
    (pid,), = wait_until(lambda: stage.superuser.query(ask), "the monitor")
    yield
    stage.superuser.query(f"SELECT pg_terminate_backend({pid})")
    wait_until(lambda: stage.superuser.query(f"{ask} AND pid <> {pid} AND query > ''"),
               "the monitor to return")


def upgrading(stage, token):
    a, b, c = stage.connect(), stage.connect(tls=stage.tls), stage.connect()
    a.ask(query(f"SET work_mem = {token}; LISTEN news"), parse("p", "SELECT 5"), SYNC, ready=2)
    c.query("CREATE TEMP TABLE mine AS SELECT 6")
    for client in (a, c):
        client.query("SELECT 1")
    yield
    if not stage.pooler.take_over(stage.faults.wrapper):
        raise Refused("the new process gave up")
    says(a, run("p") + SYNC + query("SELECT setting FROM pg_settings WHERE name = 'work_mem'"),
         f"2 D:5 C Z:I T D:{token} C Z:I")
    says(b, query("NOTIFY news"), "C Z:I")
    hears(a, "A")
    says(c, query("TABLE mine"), "T D:6 C Z:I")


SERVING = [querying, keeping_state, listening, copying, queueing, cancelling, encrypting]
RUNNING = [logging_in, administering, reloading, browsing]


@pytest.fixture(scope="module")
def props():
    with scratch_directory("faults-", unprivileged=True) as directory:
        authority = Authority(directory, "ours")
        yield build_library(directory), authority.client(), authority.issue("host", LOOPBACK_NAMES)


@pytest.fixture
def make_stage(make_pooler, postgres, superuser, binary, props, web, tmp_path):
    def make(scenes):
        library, tls, identity = props
        server = f"host=127.0.0.1 port={postgres.port}"
        add_watcher(postgres)
        pooler = make_pooler(
            {"app": server, "second": f"host=localhost port={postgres.port}",
             "asked": f"{server} dbname=second user=app auth_user=app"},
            {"app": "app-secret", "other": "other-secret", WATCHER: WATCHER_PASSWORD},
            default_pool_size=POOL_SIZE, server_login_retry=0.01, stats_users="new",
            auth_type="scram-sha-256" if logging_in in scenes else "plain",
            auth_query="SELECT $1::text, 'app-secret'", http_port=web.port,
            client_tls_sslmode="allow", **identity.settings("client"))
        if monitoring in scenes:
            pooler.settings |= {"monitor_user": WATCHER, "monitor_interval": "20ms"}
        if REACH:
            # After some failures, libevent and libpq wait for these.
            pooler.settings |= {"http_timeout": 3, "server_connect_timeout": 3}
        pooler.write_config()
        stage = Stage(pooler, Faults(library, tmp_path, binary), web, tls, superuser)
        stage.start()
        return stage

    return make


EVERY_SCENE = [*SERVING, *RUNNING, monitoring, upgrading]


@pytest.mark.timeout(0 if REACH else 120)
@pytest.mark.parametrize("scenes", [[one] for one in EVERY_SCENE] if REACH else [SERVING, RUNNING],
                         ids=lambda scenes: scenes[0].__name__)
def test_a_failure_costs_only_those_involved_and_is_explained(make_stage, scenes):
    stage = make_stage(scenes)
    stage.faults.control.own_depth = 4 if REACH == "callers" else 1
    stage.faults.control.library_depth = 3 if REACH == "libraries" else 0
    failures = 0
    for scene in scenes:
        while stage.fail_once(scene, MEMORY | CALLS if REACH else MEMORY):
            failures += 1
    print(f"{failures} calls have failed")
    assert failures > 0


@pytest.mark.parametrize("kinds", [MEMORY, CALLS], ids=["memory", "calls"])
def test_a_server_that_is_lost_to_a_shortage_counts_until_its_backend_ends(
    make_stage, superuser, backends, kinds
):
    stage = make_stage([])
    stage.faults.control.own_depth = 8
    deaf_to_cancels = """DO $$BEGIN LOOP BEGIN PERFORM pg_advisory_xact_lock(1); EXIT;
        EXCEPTION WHEN query_canceled THEN END; END LOOP; END$$"""

    def used():
        return sum(int(row["used"]) for row in stage.pooler.console("SHOW BUDGETS")
                   if row["level"] == "host")

    while not re.search("S-.*closing because: (out of memory|connection failed)", stage.pooler.log):
        with stage.pooler.connect() as client:
            superuser.query("SELECT pg_advisory_lock(1)")
            client.query("BEGIN; SELECT 1")
            client.send(query(deaf_to_cancels))
            backends.wait_until_blocked()
            with stage.faults.armed(kinds):
                client.send(query("SELECT 1"))
                wait_until(lambda: stage.faults.has_fired, "a failure")
            assert used() >= backends.count()
        assert used() >= backends.count()
        superuser.query("SELECT pg_advisory_unlock(1)")
        wait_until(lambda: used() == backends.count(), "the slot to be given back")


def test_a_call_to_take_over_that_cannot_be_accepted_at_first_is_taken_later(make_stage):
    stage = make_stage([])
    stage.faults.control.own_depth = 1
    with stage.faults.armed(CALLS):
        assert stage.pooler.take_over()
    assert "cannot take a call from pgsluice -R" in stage.pooler.log
    stage.check_bystander()


def test_short_and_interrupted_reads_and_writes_cost_nothing(make_stage):
    stage = make_stage([])
    for scene in [*SERVING, *RUNNING, upgrading]:
        assert stage.play(scene, HICCUPS) is None
        assert stage.faults.has_fired
        stage.check_bystander()
