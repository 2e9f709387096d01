"""State that a statement leaves, however well hidden, is its own client's and no other's."""

import re
from pathlib import Path

import pytest

from support import wire
from support.process import wait_until
from support.versions import since

SETTINGS = ["work_mem", "TimeZone", "default_transaction_read_only"]
CUSTOM = ["app.x", "session.user_id", "local.x"]
READ_STATE = f"""SELECT current_user, session_user,
    {", ".join(f"coalesce(current_setting('{name}', true), '')" for name in SETTINGS + CUSTOM)},
    coalesce(current_setting('pg_trgm.similarity_threshold', true), '') = '0.5',
    (SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
    (SELECT count(*) FROM pg_cursors)"""
STATE = [wire.query(sql) for sql in (READ_STATE, "EXECUTE p", "EXECUTE q", "EXECUTE transaction")]


def read_sections():
    sections = {}
    for line in Path(__file__).with_name("hazards.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            section = sections[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            section.append(line.split(" ", 1))
    return sections


SECTIONS = read_sections()
COMMON = SECTIONS.pop("common")
TITLES = [
    pytest.param(title, marks=[since(int(v)) for v in re.findall(r"\((\d+)\+\)", title)])
    for title in SECTIONS
]


@pytest.fixture
def privileged(postgres):
    """Makes `app` a superuser, and gives it a role to become."""
    postgres.sql("ALTER ROLE app SUPERUSER; CREATE ROLE reader")
    yield
    postgres.sql("DROP OWNED BY app, reader CASCADE; DROP ROLE reader", "app")
    postgres.sql("ALTER ROLE app NOSUPERUSER")


def load_schema(direct, section):
    with direct.connect() as client:
        client.query("DROP OWNED BY app CASCADE")
        client.query(";".join(sql for word, sql in COMMON + section if word == "schema"))


def state(client):
    return wire.outline(m for m in client.ask(*STATE, ready=len(STATE)) if m.kind != "A")


def errors_of(client, sql):
    return [error["C"] for error in wire.errors(client.ask(wire.query(sql)))]


def hazards(pooler, client):
    """The row of SHOW HAZARDS, once the list is current. It is kept up only while in use."""

    def current():
        client.query("SELECT count(*) FROM pg_am")
        rows = pooler.console("SHOW HAZARDS")
        return [row for row in rows if (row["database"], row["state"]) == ("app", "current")]

    return wait_until(current, "a current hazard list")[0]


def directly(direct, sql):
    with direct.connect() as client:
        assert not errors_of(client, sql), sql
        return state(client)


@pytest.mark.usefixtures("privileged")
@pytest.mark.parametrize("title", TITLES)
def test_state_stays_with_its_owner(start_pooler, direct, title):
    cases = [case for case in SECTIONS[title] if case[0] != "schema"]
    load_schema(direct, SECTIONS[title])
    clean = directly(direct, "")
    expected = [directly(direct, sql) for _, sql in cases]
    load_schema(direct, SECTIONS[title])
    pooler = start_pooler(default_pool_size=1)
    stranger = pooler.connect()
    for (word, sql), left in zip(cases, expected):
        # With a hazard list in place, the statement is not merely taken for unknown.
        hazards(pooler, stranger)
        with pooler.connect() as owner:
            assert not errors_of(owner, sql), sql
            owner.query("")  # answered once the pooler has read the state
            assert len(pooler.console("SHOW PINS")) == (word == "pins"), sql
            if word != "pins":
                assert state(stranger) == clean, sql
            assert state(owner) == (clean if word == "loses" else left), sql
        assert state(stranger) == clean, sql
        assert not stranger.query("SELECT pg_listening_channels()"), sql


@pytest.mark.parametrize("where", ["here", "directly"])
def test_a_function_that_becomes_a_hazard_is_noticed(start_pooler, direct, where):
    """DDL that bypasses the pooler is seen at once only if it brings a new function."""
    pooler = start_pooler(default_pool_size=1)
    owner, stranger = pooler.connect(), pooler.connect()
    owner.query("CREATE FUNCTION f() RETURNS text LANGUAGE sql AS 'SELECT 1'")
    assert owner.value("SELECT f()") == "1"
    name = "f" if where == "here" else "g"
    with (pooler.app() if where == "here" else direct).connect() as author:
        author.query(
            f"CREATE OR REPLACE FUNCTION {name}() RETURNS text LANGUAGE sql"
            " AS $$SELECT set_config('app.x', '1', false)$$"
        )
    hazards(pooler, stranger)
    owner.query(f"SELECT {name}()")
    assert not stranger.value("SELECT current_setting('app.x', true)")
    assert owner.value("SHOW app.x") == "1"


def test_state_that_an_older_list_missed_does_not_stay(start_pooler, direct):
    def define(body):
        with direct.connect() as author:
            author.query(f"CREATE OR REPLACE VIEW v AS SELECT {body} AS x")

    define("''")
    pooler = start_pooler(default_pool_size=1)
    owner, stranger = pooler.connect(), pooler.connect()
    clean = state(stranger)
    before = hazards(pooler, stranger)["hazardous"]
    define("set_config('app.x', '1', false) || pg_try_advisory_lock_shared(1)")
    owner.query("SELECT x FROM v")
    owner.close()
    wait_until(lambda: hazards(pooler, stranger)["hazardous"] != before, "a new list")
    assert state(stranger) == clean


@pytest.mark.parametrize("how", ["DO", "CALL"])
@pytest.mark.parametrize("body", [
    "DECLARE s text := {}; BEGIN EXECUTE s; END",
    "DECLARE s text; BEGIN s := {}; EXECUTE format(s); END",
    "DECLARE s text; BEGIN SELECT {} INTO s; EXECUTE s; END",
    "DECLARE r record; BEGIN FOR r IN SELECT {} AS s LOOP EXECUTE r.s; END LOOP; END",
])
def test_ddl_that_is_run_from_a_variable_is_noticed(start_pooler, how, body):
    ddl = "$s$CREATE OR REPLACE VIEW v AS SELECT set_config('app.x', '1', false) AS x$s$"
    code = f"$${body.format(ddl)}$$"
    pooler = start_pooler(default_pool_size=1)
    author, owner, stranger = (pooler.connect() for _ in range(3))
    author.query("CREATE VIEW v AS SELECT text '' AS x")
    author.query(f"CREATE PROCEDURE p() LANGUAGE plpgsql AS {code}")
    hazards(pooler, stranger)
    author.query(f"DO {code}" if how == "DO" else "CALL p()")
    owner.query("TABLE v")
    assert not stranger.value("SELECT current_setting('app.x', true)")
    assert owner.value("SHOW app.x") == "1"


def test_show_hazards_names_what_makes_a_whole_database_unknown(pooler):
    client = pooler.connect()
    assert not hazards(pooler, client)["queries_unknown"]
    client.query(
        """CREATE FUNCTION leak(int) RETURNS text LANGUAGE sql
               AS $$SELECT set_config('app.x', '1', false)$$;
           CREATE OPERATOR ### (rightarg = int, function = leak)"""
    )
    assert "###" in hazards(pooler, client)["queries_unknown"]
