"""Fixtures of the end-to-end tests.

PGSLUICE names the binary (default build/pgsluice) and PGSLUICE_WORKERS its `workers`.
Each pytest process has one PostgreSQL. In it, the roles `app` and `other` (password
"ROLE-secret") share the databases `app` and `second`; each test finds `app` empty.
"""

import contextlib
import os
from pathlib import Path

import pytest

from support.pooler import Pooler
from support.postgres import Postgres
from support.process import reserved_port, wait_until
from support.relay import Relay
from support.standby import Standby, new_primary
from support.web import Web

ROOT = Path(__file__).resolve().parents[2]
PASSWORDS = {"app": "app-secret", "other": "other-secret"}
CLIENT_BACKENDS = "pg_stat_activity WHERE backend_type = 'client backend' AND usename <> 'postgres'"


class AppPooler(Pooler):
    """A Pooler that knows the test database, and closes the clients that it hands out."""

    def app(self, user="app", password=None, database="app", host="127.0.0.1"):
        return self.endpoint(user, password, database, host)

    def connect(self, user="app", password=None, database="app", host="127.0.0.1", **parameters):
        client = self.app(user, password, database, host).connect(**parameters)
        return self._cleanup.enter_context(client)

    def hold_server(self, **login):
        """A client in an open transaction."""
        client = self.connect(**login)
        client.query("BEGIN; SELECT 1")
        return client

    def wait_until_dropped(self, pids):
        """Waits until it has let go of these backends."""
        wait_until(
            lambda: not pids & {server["remote_pid"] for server in self.console("SHOW SERVERS")},
            f"the pooler to drop backends {pids}",
        )

    @contextlib.contextmanager
    def growing_less_than(self, size):
        """Checks the peak of its memory during the block."""
        before = self.memory("VmHWM")
        yield
        assert self.is_sanitized or self.memory("VmHWM") - before < size


class Backends:
    """What PostgreSQL itself says of the backends that serve the tests' roles."""

    def __init__(self, superuser):
        self.superuser = superuser

    def pids(self, condition="true"):
        rows = self.superuser.query(f"SELECT pid FROM {CLIENT_BACKENDS} AND ({condition})")
        return {pid for pid, in rows}

    def count(self, condition="true"):
        return len(self.pids(condition))

    def wait_for(self, count, condition="true"):
        wait_until(lambda: self.count(condition) == count, f"{count} backends with {condition}")

    def wait_until_blocked(self, count=1):
        self.wait_for(count, "wait_event_type = 'Lock' OR wait_event = 'PgSleep'")

    def terminate(self):
        """Ends them all, and returns their pids."""
        pids = self.pids()
        self.superuser.query(f"SELECT pg_terminate_backend(pid) FROM {CLIENT_BACKENDS}")
        wait_until(lambda: not pids & self.pids(), "the backends to end")
        return pids


class Route:
    """Hands out clients that, through a pooler, share a single server.

    The pool has two, but a transaction always holds one of them.
    """

    def __init__(self, endpoint, stack):
        self.endpoint = endpoint
        self._stack = stack
        self._holder = self._hold_server()

    def connect(self, **parameters):
        return self._stack.enter_context(self.endpoint.connect(**parameters))

    def _hold_server(self):
        holder = self.connect()
        holder.query("BEGIN; SELECT 1")
        return holder

    def displace(self):
        """Swaps the two servers. It hangs unless the clients have let go of theirs."""
        previous, self._holder = self._holder, self._hold_server()
        previous.query("COMMIT")
        previous.close()


@pytest.fixture(scope="session")
def binary():
    return Path(os.environ.get("PGSLUICE", ROOT / "build/pgsluice")).absolute()


@pytest.fixture(scope="session")
def cluster():
    hba = [f"host all by_{method} all {method}" for method in ("trust", "password", "md5")]
    hba.append("host replication app all scram-sha-256")
    # Tests provoke errors by the thousand, some of many megabytes.
    settings = {"autovacuum": "off", "jit": "off", "log_min_messages": "fatal"}
    with Postgres(settings, hba) as server:
        for role, password in PASSWORDS.items():
            server.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
        server.sql("GRANT app TO other")
        for database in ("app", "second"):
            server.sql(f"CREATE DATABASE {database} OWNER app")
        yield server


@pytest.fixture
def postgres(cluster):
    """The shared cluster. A test that stops it must start it again."""
    yield cluster
    with cluster.endpoint(database="app", host=str(cluster.directory)).connect() as superuser:
        Backends(superuser).terminate()
        superuser.query("DROP OWNED BY app, other; GRANT ALL ON DATABASE app, second TO app")


@pytest.fixture
def superuser(postgres):
    """A direct connection to the database `app`, which `backends` does not count."""
    with postgres.endpoint(database="app", host=str(postgres.directory)).connect() as client:
        yield client


@pytest.fixture
def backends(superuser):
    return Backends(superuser)


@pytest.fixture
def server_limit(postgres):
    """server_limit("ROLE app", 2) has PostgreSQL itself judge that there never is a third."""
    limited = []
    refusals = postgres.log.count("too many connections")

    def limit(what, count):
        limited.append(what)
        postgres.sql(f"ALTER {what} CONNECTION LIMIT {count}")

    yield limit
    for what in limited:
        postgres.sql(f"ALTER {what} CONNECTION LIMIT -1")
    assert postgres.log.count("too many connections") == refusals


@pytest.fixture
def direct(postgres):
    """The Endpoint of the role `app` without a pooler."""
    return postgres.endpoint("app", PASSWORDS["app"], "app")


@pytest.fixture
def make_pooler(binary, postgres):
    """Like start_pooler, but only writes the files: the test calls start()."""
    with contextlib.ExitStack() as stack:

        def make(databases=None, passwords=PASSWORDS, users=None, **settings):
            if databases is None:
                databases = dict.fromkeys(["app", "second"], f"host=127.0.0.1 port={postgres.port}")
            pooler = AppPooler(binary, databases, passwords, {"pool_mode": "transaction"}, users)
            if not pooler.is_pgbouncer:
                pooler.settings["workers"] = os.environ.get("PGSLUICE_WORKERS")
            pooler.settings |= settings
            stack.callback(pooler.close)
            pooler.prepare()
            # pytest shows this only for a test that failed.
            stack.callback(lambda: print(f"The pooler's log:\n{pooler.log[-6000:]}"))
            return pooler

        yield make


@pytest.fixture
def start_pooler(make_pooler):
    """start_pooler(databases=, passwords=, users=, SETTING=...), in transaction mode by default."""

    def start(*arguments, **settings):
        pooler = make_pooler(*arguments, **settings)
        pooler.start()
        return pooler

    return start


@pytest.fixture
def pooler(start_pooler):
    """Transaction mode over a pool of 2."""
    return start_pooler(default_pool_size=2)


@pytest.fixture
def start_relayed(start_pooler, direct):
    """Like start_pooler, with a Relay in front of the server. Returns both."""
    with contextlib.ExitStack() as stack:

        def start(*tamper, **settings):
            relay = stack.enter_context(Relay(direct, *tamper))
            databases = {
                "app": f"host=127.0.0.1 port={relay.port}",
                "second": f"host=127.0.0.1 port={direct.port}",
            }
            return start_pooler(databases, **settings), relay

        yield start


@pytest.fixture
def web():
    """Give its port to a pooler as http_port."""
    with reserved_port() as port:
        yield Web(port)


@pytest.fixture
def make_route(postgres):
    with contextlib.ExitStack() as stack:
        yield lambda endpoint: Route(endpoint, stack)


@pytest.fixture(params=[pytest.param("direct", marks=pytest.mark.direct), "pooled"])
def route(request, direct, start_pooler, make_route):
    """Runs a test twice: the direct run proves that what it expects is PostgreSQL's answer."""
    if request.param == "direct":
        return make_route(direct)
    return make_route(start_pooler(default_pool_size=2, max_prepared_statements=4).app())


@pytest.fixture(scope="session")
def primary_cluster():
    with new_primary("app", PASSWORDS["app"], "app") as server:
        yield server


@pytest.fixture
def primary(primary_cluster):
    """A second cluster, which a test may stop, and change by ALTER SYSTEM."""
    yield primary_cluster
    if not primary_cluster.endpoint().accepts():
        primary_cluster.stop()
        primary_cluster.start()
    primary_cluster.sql("ALTER SYSTEM RESET ALL")
    primary_cluster.sql("SELECT pg_reload_conf()")


@pytest.fixture
def standby(primary):
    with Standby(primary) as server:
        yield server
