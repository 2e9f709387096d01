"""Users who are looked up in PostgreSQL."""

import concurrent.futures
import contextlib

import pytest

from support.client import AUTH_SASL, Client, ServerError

LOOKER = {"looker": "looker-secret"}


@pytest.fixture
def role(postgres):
    """The role `guest`, whom no auth file lists, and `looker`, who may look it up."""
    postgres.sql("CREATE ROLE looker LOGIN SUPERUSER PASSWORD 'looker-secret';"
                 "CREATE ROLE guest LOGIN PASSWORD 'guest-secret'")
    yield lambda change: postgres.sql(f"ALTER ROLE guest {change}")
    postgres.sql("DROP ROLE looker, guest")


@pytest.fixture
def server(postgres):
    return f"host=127.0.0.1 port={postgres.port}"


@pytest.fixture
def start(role, start_pooler):
    def start(databases=None, passwords=LOOKER, **settings):
        return start_pooler(databases, passwords, **{"auth_user": "looker"} | settings)

    return start


def guest(pooler, password="guest-secret", **more):
    return pooler.connect("guest", password, **more)


def refusal(pooler, user="guest", password="guest-secret", database="app"):
    """The requests for a password, and the error."""
    with Client(pooler.app(user, password, database)) as client:
        client.start()
        with pytest.raises(ServerError) as caught:
            client.finish_login()
        return client.auth_requests, caught.value.fields["M"]


@pytest.mark.parametrize("auth_type", ["scram-sha-256", "md5", "plain"])
def test_the_secret_that_is_found_opens_the_users_own_servers(start, auth_type):
    pooler = start(auth_type=auth_type)
    assert guest(pooler).value("SELECT session_user") == "guest"
    assert refusal(pooler, "nobody") == refusal(pooler, password="wrong")
    assert "no such user" in pooler.log


@pytest.mark.parametrize("change", ["VALID UNTIL '2000-01-01'", "NOLOGIN", "PASSWORD NULL"])
def test_revocation_holds_while_servers_are_warm(start, role, change):
    pooler = start(auth_type="md5")
    guest(pooler).query("SELECT 1")
    role(change)
    requests, message = refusal(pooler)
    assert (requests[0], message) == (AUTH_SASL, "SASL authentication failed")


def test_a_new_password_serves_new_servers(start, role):
    pooler = start()
    old = pooler.hold_server(user="guest", password="guest-secret")
    role("PASSWORD 'new'")
    assert refusal(pooler)[1] == "SASL authentication failed"
    pid = "SELECT pg_backend_pid()"
    assert guest(pooler, "new").value(pid) != old.value(pid)


@pytest.mark.threaded
def test_many_logins_share_one_server(start):
    pooler = start(default_pool_size=1, min_pool_size=1)

    def log_in(_):
        with pooler.app("guest", "guest-secret").connect() as client:
            return client.value("SELECT session_user")

    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        assert set(threads.map(log_in, range(100))) == {"guest"}


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_no_clients_settings_reach_the_query(start, mode):
    query = ("SELECT rolname, rolpassword FROM pg_authid WHERE rolname = $1"
             " AND current_setting('search_path') NOT LIKE '%odd%' AND current_user = 'looker'")
    pooler = start(auth_query=query, default_pool_size=1, pool_mode=mode, server_reset_query="")
    with pooler.app("looker").connect(options="-c search_path=odd") as other:
        other.query("SET ROLE app")
    assert guest(pooler, search_path="odd").value("SHOW search_path") == "odd"


def test_an_entry_overrides_the_global_settings(start, server):
    query = "SELECT lower($1), ''plain'' WHERE current_database() = ''second''"
    keys = f"user=app password=app-secret auth_user=looker auth_dbname=second auth_query='{query}'"
    pooler = start({"app": f"{server} {keys}", "second": server},
                   auth_user=None, auth_query="SELECT 1/0")
    pooler.connect("ANYONE", "plain")
    assert "anyone" in {row["user"] for row in pooler.console("SHOW CLIENTS")}
    assert refusal(pooler, database="second")[1] == "SASL authentication failed"


def test_the_console_looks_users_up_in_auth_dbname(start):
    pooler = start(auth_dbname="app", stats_users="guest")
    assert guest(pooler, database="pgbouncer").query("SHOW VERSION")
    assert refusal(pooler, database="absent")[1] == "no such database: absent"


def test_a_mistyped_database_fails_at_once(start, server):
    pooler = start({"*": server})
    assert refusal(pooler, database="ap") == ([], 'database "ap" does not exist')
    assert guest(pooler).value("SELECT 1") == "1"


@pytest.mark.parametrize("settings, cause", [
    ({"passwords": {"looker": "wrong"}}, 'password authentication failed for user "looker"'),
    ({"auth_dbname": "absent"}, 'authentication database "absent" is not configured'),
    ({"auth_query": "SELECT * FROM absent WHERE a = $1"}, '"absent" does not exist'),
    ({"auth_query": "SELECT $1"}, "expected 2 columns"),
    ({"auth_query": "SELECT NULL, $1"}, "the first column must be a user name"),
    ({"auth_query": "VALUES ($1, 'a'), ($1, 'b')"}, "several different rows"),
    ({"auth_query": "SELECT $1, repeat('x', 65537)"}, "at most 64 KB"),
    ({"auth_query": "SELECT $1, pg_terminate_backend(pg_backend_pid())"}, "was lost"),
])
def test_a_broken_look_up_tells_the_log_alone_why(start, settings, cause):
    pooler = start(**settings)
    assert refusal(pooler) == ([], "bouncer config error")
    assert cause in pooler.log


def test_a_client_may_leave_during_its_look_up(start, superuser, backends):
    query = ("SELECT rolname, rolpassword FROM pg_authid, pg_advisory_xact_lock(7)"
             " WHERE rolname = $1")
    pooler = start(auth_query=query, default_pool_size=1)
    superuser.query("SELECT pg_advisory_lock(7)")
    with contextlib.closing(Client(pooler.app("app", "app-secret"))) as first:
        first.start()
        backends.wait_until_blocked()
    pooler.wait_for_log("client unexpected eof")
    superuser.query("SELECT pg_advisory_unlock(7)")
    assert guest(pooler).value("SELECT session_user") == "guest"
