"""Replication connections pass through, each on a server of its own."""

import subprocess

import pytest

from support import wire
from support.client import Client, ServerError
from support.postgres import program
from support.process import PATIENCE, wait_until


@pytest.fixture
def replicator(postgres):
    postgres.sql("ALTER ROLE app REPLICATION")
    yield
    postgres.sql("ALTER ROLE app NOREPLICATION")


def senders(superuser):
    return int(superuser.value("SELECT count(*) FROM pg_stat_replication"))


@pytest.mark.parametrize("value, kind", [("database", "logical"), ("yes", "physical")])
def test_it_has_its_parameters_and_a_server_that_is_never_reused(
    pooler, replicator, superuser, value, kind
):
    client = pooler.connect(replication=value, options="-c enable_seqscan=off")
    assert client.table("IDENTIFY_SYSTEM")[0]["dbname"] == ("app" if kind == "logical" else None)
    assert client.value("SHOW enable_seqscan") == "off"
    assert [row["replication"] for row in pooler.console("SHOW SERVERS")] == [kind]
    client.send(wire.TERMINATE)
    assert client.until_closed() == []
    wait_until(lambda: senders(superuser) == 0, "the server to close")
    assert pooler.connect().value("SHOW enable_seqscan") == "on"


@pytest.mark.parametrize("parameters", [
    {"options": "-c user=postgres"},
    {"USER": "postgres"},
    {"options": "--database=postgres"},
    {"options": "-c replication=false"},
    {"Options": "-c work_mem=1MB"},
])
def test_a_setting_cannot_change_what_the_server_is_logged_in_to(pooler, replicator, parameters):
    with pytest.raises(ServerError, match="unrecognized configuration parameter"):
        pooler.connect(replication="database", **parameters)


def test_it_counts_against_pool_size(start_pooler, replicator):
    pooler = start_pooler(default_pool_size=1)
    plain = pooler.connect()
    first = pooler.connect(replication="database")
    assert "closing because: evicted" in pooler.log
    with Client(pooler.app()) as second:
        second.start(replication="database")
        plain.send(wire.query("SELECT 1"))
        pooler.wait_for_pools(cl_waiting=1, sv_active=1)
        first.close()
        assert wire.outline(plain.until("Z")) == "T D:1 C Z:I"
        second.finish_login()
        assert second.table("IDENTIFY_SYSTEM")


def test_the_servers_refusal_reaches_the_client(pooler):
    with pytest.raises(ServerError, match="42501"):
        pooler.connect(replication="database")
    assert pooler.connect().value("SELECT 1") == "1"


def test_it_can_be_cancelled_and_is_ended_by_reconnect(start_pooler, replicator, superuser):
    pooler = start_pooler(transaction_timeout="1us")
    client = pooler.connect(replication="database")
    client.send(wire.query("SELECT pg_sleep(30)"))
    asleep = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    wait_until(lambda: superuser.query(asleep), "the statement to run")
    client.cancel()
    assert "user request" in wire.errors(client.until("Z"))[0]["M"]
    pooler.console("RECONNECT")
    assert wire.errors(client.until_closed())[0]["M"] == "database configuration changed"
    wait_until(lambda: senders(superuser) == 0, "the server to close")


def test_pg_basebackup_makes_a_backup_that_verifies(start_pooler, postgres, replicator, tmp_path):
    pooler = start_pooler({"replication": f"host=127.0.0.1 port={postgres.port}"})
    options = {"check": True, "env": pooler.app().env, "timeout": 3 * PATIENCE}
    # Before version 17 it asks for that name whatever it is given.
    source = f"--dbname={pooler.app(database='replication').uri}"
    subprocess.run([program("pg_basebackup"), source, "-Ncfast", f"-D{tmp_path}/copy"], **options)
    subprocess.run([program("pg_verifybackup"), "-q", tmp_path / "copy"], **options)
