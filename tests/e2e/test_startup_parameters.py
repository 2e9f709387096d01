"""Whatever a client sets at login applies to all of its queries, and to nobody else's."""

import pytest

from support.client import ServerError
from support.wire import SYNC, extended, query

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
