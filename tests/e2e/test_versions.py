"""What PostgreSQL 16 and later have added. `make e2e POSTGRES=18` runs them all."""

import subprocess

import pytest

from support.postgres import program
from support.versions import since
from support.wire import COPY_DONE, SYNC, copy_data, extended, function_call, query

INT4PL = 177


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param([query("SELECT 1")], id="query"),
        pytest.param([query("SELECT 1"), query("SELECT 2")], id="two queries"),
        pytest.param([function_call(INT4PL, "1", "2")], id="function call"),
    ],
)
def test_a_sync_commits_a_pipeline_that_ended_in_a_query(start_pooler, ending):
    """By itself PostgreSQL 18 says that it has, and then fails the backend's next statement."""
    pooler = start_pooler(default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    a.query("CREATE TABLE t (k int)")
    b.query("SELECT FROM t")
    replies = a.outline(extended("INSERT INTO t VALUES (1)"), *ending, SYNC, ready=len(ending) + 1)
    assert replies.endswith("Z:I") and "E:" not in replies
    assert b.value("SELECT count(*) FROM t") == "1"


def test_it_does_so_after_a_copy_that_ignored_a_sync(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    a.query("CREATE TABLE t (k int)")
    b.query("SELECT FROM t")
    copy = extended("COPY t FROM STDIN") + SYNC + copy_data(b"1\n") + COPY_DONE
    replies = a.outline(copy, query("SELECT 1"), SYNC, ready=2)
    assert replies.endswith("Z:I") and "E:" not in replies
    assert b.value("SELECT count(*) FROM t") == "1"


@since(17)
def test_transaction_timeout_is_the_clients_own(route):
    a, b = route.connect(), route.connect()
    a.query("SET transaction_timeout = '1h'")
    assert b.value("SHOW transaction_timeout") == "0"
    route.displace()
    assert a.value("SHOW transaction_timeout") == "1h"


@since(17)
def test_transaction_timeout_does_not_end_the_reading_of_the_catalogs(start_pooler, superuser):
    """The lock holds the reading up until its own lock_timeout, which is the longer."""
    pooler = start_pooler(default_pool_size=1)
    superuser.query("BEGIN; LOCK pg_catalog.pg_foreign_table")
    pooler.connect(transaction_timeout="200ms").query("SELECT 1")
    pooler.wait_for_log("could not read the catalogs")
    assert "lock timeout" in pooler.log and "transaction timeout" not in pooler.log


@since(18)
def test_search_path_is_reported_to_its_own_client(route):
    a, b = route.connect(search_path="a"), route.connect()
    default = b.parameters["search_path"]
    assert a.parameters["search_path"] == "a"
    a.query("SET search_path = changed")
    assert b.outline(query("SELECT 1")) == "T D:1 C Z:I"
    route.displace()
    assert a.outline(query("SELECT 1")) == "T D:1 C Z:I"
    assert (a.parameters["search_path"], b.parameters["search_path"]) == ("changed", default)
    a.query("RESET search_path")
    assert a.parameters["search_path"] == "a"


@since(18)
def test_libpq_may_insist_on_protocol_3_2(pooler):
    command = [program("psql"), "-XAt", "min_protocol_version=3.2", r"-c\conninfo", "-cSELECT 7"]
    lines = subprocess.check_output(command, env=pooler.app().env, text=True).splitlines()
    assert "Protocol Version|3.2" in lines and lines[-1] == "7"


@pytest.mark.parametrize(
    "sql",
    [
        pytest.param(
            "MERGE INTO t USING (SELECT 1) s ON false WHEN NOT MATCHED THEN INSERT (k) VALUES (1)",
            marks=since(15),
        ),
        pytest.param("SELECT pg_input_is_valid('1', 'checked')", marks=since(16)),
        pytest.param(
            "WITH m AS (MERGE INTO t USING (SELECT 1) s ON false WHEN NOT MATCHED BY TARGET"
            " THEN INSERT VALUES (1) RETURNING merge_action()) SELECT FROM m",
            marks=since(17),
        ),
        pytest.param(
            "MERGE INTO v USING (SELECT 1) s ON false WHEN NOT MATCHED THEN INSERT VALUES (1)",
            marks=since(17),
        ),
        pytest.param("SELECT JSON_VALUE(jsonb '1', '$' RETURNING checked)", marks=since(17)),
        "SELECT * FROM grouped",
        pytest.param("INSERT INTO t VALUES (1) RETURNING WITH (NEW AS n) n.k", marks=since(18)),
    ],
)
def test_state_made_through_newer_syntax_stays_with_its_client(direct, start_pooler, sql):
    schema = """CREATE FUNCTION mark() RETURNS bool LANGUAGE sql
            AS $$SELECT set_config('app.mark', 'set', false) IS NOT NULL$$;
        CREATE TABLE t (k int CHECK (mark())); CREATE VIEW v AS TABLE t;
        CREATE VIEW grouped AS SELECT mark() GROUP BY 1;"""
    if "checked" in sql:
        schema += "CREATE DOMAIN checked AS int CHECK (mark())"
    with direct.connect() as client:
        client.query(schema)
    pooler = start_pooler(default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    read = "SELECT coalesce(current_setting('app.mark', true), '')"
    assert a.value(read) == b.value(read) == ""
    a.query(sql)
    assert b.value(read) == ""
    assert a.value(read) == "set"


@since(18)
def test_a_virtual_column_cannot_hide_a_users_function(direct):
    """So the hazard list need not count its expression when the table is read."""
    with direct.connect() as client:
        client.query("CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN 1")
        create = "CREATE TABLE t (k int, v int GENERATED ALWAYS AS (f(k)) VIRTUAL)"
        assert client.outline(query(create)) == "E:0A000 Z:I"
