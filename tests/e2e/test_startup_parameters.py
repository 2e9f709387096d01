"""Whatever a client sets at login applies to all of its queries, and to nobody else's."""

import pytest

from support.client import ServerError
from support.wire import SYNC, copy_data, copy_fail, extended, message, query

# Startup parameters, then the settings that they must give.
CASES = {
    "reported": (
        {"application_name": "shop", "timezone": "Asia/Tokyo", "DateStyle": "German"},
        {"application_name": "shop", "TimeZone": "Asia/Tokyo", "DateStyle": "German, DMY"},
    ),
    "unreported": (
        {"statement_timeout": "5000", "extra_float_digits": "2", "work_mem": "7MB"},
        {"statement_timeout": "5s", "extra_float_digits": "2", "work_mem": "7MB"},
    ),
    "list": ({"search_path": 'a, "B c",public'}, {"search_path": 'a, "B c",public'}),
    "empty": ({"search_path": ""}, {"search_path": ""}),
    "quotes": (
        {"application_name": "'); DROP x; --\\ $$"},
        {"application_name": "'); DROP x; --\\ $$"},
    ),
    "encoding": ({"client_encoding": "latin1"}, {"client_encoding": "LATIN1"}),
    "transaction defaults": (
        {"default_transaction_isolation": "serializable", "default_transaction_read_only": "on"},
        {"transaction_isolation": "serializable", "transaction_read_only": "on"},
    ),
    "options": (
        {"options": "-c lock_timeout=1s  -cwork_mem=7MB --statement-timeout=9s"},
        {"lock_timeout": "1s", "work_mem": "7MB", "statement_timeout": "9s"},
    ),
    "options with escapes": (
        {"options": r"-c search_path=a,\ b -c application_name=x\\y=z"},
        {"search_path": "a, b", "application_name": "x\\y=z"},
    ),
    "last option wins": ({"options": "-c work_mem=6MB -c WORK_MEM=7MB"}, {"work_mem": "7MB"}),
    "parameter beats option": (
        {"work_mem": "7MB", "options": "-c work_mem=6MB"},
        {"work_mem": "7MB"},
    ),
}


def shown(client, names):
    return {name: client.value(f"SHOW {name}") for name in names}


@pytest.mark.parametrize("case", CASES)
def test_settings_follow_their_client_and_reach_no_other(route, direct, case):
    parameters, want = CASES[case]
    with direct.connect() as plain, direct.connect(**parameters) as oracle:
        defaults = shown(plain, want)
    a, b = route.connect(**parameters), route.connect()
    assert (a.parameters, b.parameters) == (oracle.parameters, plain.parameters)
    for _ in range(2):
        assert shown(a, want) == want
        assert shown(b, want) == defaults
        route.displace()
    # Neither hears of the changes made on the server for the other.
    assert [client.outline(query("SELECT 1")) for client in (a, b)] == ["T D:1 C Z:I"] * 2


def test_a_custom_setting_follows_its_client(route):
    clients = {tenant: route.connect(**{"app.tenant": tenant}) for tenant in ("one", "zwölf")}
    clients[""] = route.connect()
    for _ in range(2):
        for tenant, client in clients.items():
            assert (client.value("SELECT current_setting('app.tenant', true)") or "") == tenant
        route.displace()


def test_a_role_given_at_login_stays_with_its_client(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    a, b = pooler.connect("other", options="-c role=app"), pooler.connect("other")
    for _ in range(2):
        assert [client.value("SELECT current_user") for client in (a, b)] == ["app", "other"]


def test_text_is_converted_for_each_clients_encoding(route):
    latin, utf8 = route.connect(client_encoding="LATIN1"), route.connect()
    for client, encoded in [(latin, b"\xe9"), (utf8, b"\xc3\xa9")] * 2:
        assert client.ask(query("SELECT chr(233)"))[1].body[6:] == encoded


def test_settings_outlast_a_first_statement_that_fails(route):
    a = route.connect(work_mem="7MB")
    for failing in (query("SELECT 1 / 0"), extended("SELECT 1 / 0") + SYNC):
        route.connect().query("SELECT 1")
        replies = a.outline(failing, query("SHOW work_mem"), ready=2)
        assert replies.endswith("E:22012 Z:I T D:7MB C Z:I")


def test_a_transaction_can_still_choose_its_isolation(route):
    a = route.connect(work_mem="7MB")
    route.connect().query("SELECT 1")
    assert a.value("BEGIN ISOLATION LEVEL SERIALIZABLE; SHOW work_mem") == "7MB"


@pytest.mark.parametrize("reset", ["RESET ALL", "DISCARD ALL"])
def test_a_reset_returns_to_the_startup_values(route, reset):
    a = route.connect(work_mem="7MB", TimeZone="Asia/Tokyo")
    a.query(reset)
    assert a.parameters["TimeZone"] == "Asia/Tokyo"
    assert shown(a, ["work_mem", "TimeZone"]) == {"work_mem": "7MB", "TimeZone": "Asia/Tokyo"}


@pytest.mark.parametrize(
    "parameters, sqlstate, words",
    [
        ({"no_such_setting": "1"}, "42704", "no_such_setting"),
        ({"work_mem": "much"}, "22023", "much"),
        ({"options": "-c TimeZone=Nowhere/Land"}, "22023", "Nowhere/Land"),
        ({"log_statement": "all"}, "42501", "log_statement"),
        ({"shared_buffers": "1GB"}, "55P02", "shared_buffers"),
    ],
)
def test_a_bad_parameter_fails_the_login_with_the_servers_error(route, parameters, sqlstate, words):
    for _ in range(2):
        with pytest.raises(ServerError, match=f"FATAL {sqlstate}.*{words}"):
            route.connect(application_name="refused", **parameters)
    assert route.connect().value("SHOW application_name") == ""


@pytest.mark.parametrize("options", ["-c", "-c work_mem", "stray"])
def test_malformed_options_fail_the_login(route, options):
    with pytest.raises(ServerError, match="FATAL"):
        route.connect(options=options)


def test_session_mode_applies_them_too(start_pooler):
    pooler = start_pooler(pool_mode="session", default_pool_size=1)
    for parameters, want in [({"work_mem": "7MB"}, "7MB")] * 2 + [({}, "4MB")]:
        with pooler.connect(**parameters) as client:
            assert client.value("SHOW work_mem") == want


def test_ignored_parameters_are_dropped(start_pooler):
    pooler = start_pooler(ignore_startup_parameters="no_such_setting")
    assert pooler.connect(no_such_setting="1").value("SELECT 1") == "1"


@pytest.mark.parametrize("mode", ["session", "transaction", "pinned"])
def test_a_reset_behind_a_rollback_returns_to_the_startup_value(start_pooler, mode):
    pooler = start_pooler(pool_mode="session" if mode == "session" else "transaction")
    a = pooler.connect(search_path="tenant")
    if mode == "pinned":
        a.query("CREATE TEMP TABLE t ()")
    a.query("BEGIN")
    a.query("ROLLBACK; RESET ALL")
    assert a.value("SHOW search_path") == "tenant"


@pytest.mark.parametrize(
    "sql",
    [
        "BEGIN; RESET ALL; COMMIT; SELECT 1 / 0",
        "BEGIN; SAVEPOINT s; ROLLBACK TO s; RESET search_path; END",
    ],
)
def test_a_reset_among_other_statements_returns_to_the_startup_value(route, sql):
    a = route.connect(search_path="tenant")
    a.ask(query(sql))
    assert a.value("SHOW search_path") == "tenant"


@pytest.mark.parametrize("mode", ["session", "transaction"])
@pytest.mark.parametrize("name", ["search_path", "app.tenant"])
def test_the_server_judges_whether_a_reset_held(start_pooler, mode, name):
    pooler = start_pooler(pool_mode=mode)
    for texts, want in [
        (["BEGIN; RESET ALL; COMMIT; BEGIN; ROLLBACK"], "tenant"),
        (["BEGIN; RESET ALL; SAVEPOINT s; ROLLBACK TO s; COMMIT"], "tenant"),
        (["BEGIN; RESET ALL; COMMIT; SELECT 1 / 0"], "tenant"),
        (["BEGIN; RESET ALL; COMMIT; BEGIN", "ROLLBACK"], "tenant"),
        (["BEGIN; RESET ALL; SAVEPOINT s; SELECT 1 / 0", "ROLLBACK TO s"], "tenant"),
        (["BEGIN; RESET @; ROLLBACK; SET work_mem = 999"], "own"),
        (["BEGIN; RESET @; SET LOCAL @ = brief"], "brief"),
        (["BEGIN; RESET @; SET LOCAL @ = brief", "COMMIT"], "tenant"),
        (["BEGIN; SAVEPOINT s; SET LOCAL @ TO DEFAULT", "COMMIT"], "own"),
        (["SELECT set_config('@', NULL, false) WHERE false"], "own"),
        (["RESET ALL; DO $$BEGIN EXECUTE 'SE' || 'T @ = hidden'; END$$"], "hidden"),
        (["RESET ALL; DO $$BEGIN EXECUTE 'SE' || 'T LOCAL @ = hidden'; END$$"], "tenant"),
    ]:
        with pooler.connect(**{name: "tenant"}) as a:
            a.query(f"SET {name} = own")
            requests = [query(text.replace("@", name)) for text in [*texts, "SHOW @"]]
            replies = a.outline(*requests, ready=len(requests))
            assert f"D:{want} " in replies, texts


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_what_follows_a_reset_counts_only_if_it_ran(start_pooler, mode):
    a = start_pooler(pool_mode=mode).connect(search_path="tenant", **{"app.tenant": "7"})
    a.query("RESET search_path; SELECT set_config('search_path', 'x', false) WHERE false")
    assert a.value("SHOW search_path") == "tenant"
    a.query("""RESET ALL; SET search_path = "$user", public; SET app.tenant = ''; SELECT now()""")
    assert a.value("SHOW search_path") == '"$user", public'
    assert a.value("SHOW app.tenant") == ""
    a.ask(query("RESET ALL; SELECT missing()"))
    assert a.value("SHOW search_path") == '"$user", public'
    assert a.value("SHOW app.tenant") == ""


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_a_reset_outlasts_a_copy_that_fails_behind_it(start_pooler, mode):
    a = start_pooler(pool_mode=mode).connect(search_path="tenant")
    text = "RESET ALL; COMMIT; CREATE TEMP TABLE t (n int); COPY t FROM STDIN"
    for ending in (copy_fail("no"), copy_data(b"x\n") + message("c")):
        replies = a.outline(query(text), ending, query("SHOW search_path"), ready=2)
        assert replies.endswith("Z:I T D:tenant C Z:I")


def test_the_reset_queries_of_drivers_do_not_pay_for_a_scan(start_pooler, direct):
    a = start_pooler(pool_mode="session").connect(search_path="tenant")
    last = f"SELECT query FROM pg_stat_activity WHERE pid = {a.value('SELECT pg_backend_pid()')}"
    with direct.connect() as observer:
        for text in [
            "DISCARD ALL",
            "RESET ROLE; RESET ALL",
            "SET SESSION AUTHORIZATION DEFAULT; RESET search_path; RESET work_mem",
            "SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;",
            "SET SESSION AUTHORIZATION DEFAULT;RESET ALL;CLOSE ALL;UNLISTEN *;"
            "SELECT pg_advisory_unlock_all();DISCARD SEQUENCES;DISCARD TEMP",
        ]:
            a.query(text)
            assert observer.value(last).endswith("$3) IS NULL"), text
