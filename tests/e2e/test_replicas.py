"""Replica groups: balancing, the limit on lag, falling back, and workloads that ask for them."""

import pytest

from support.checked_load import READ, CheckedLoad
from support.client import ServerError
from support.process import wait_until
from support.standby import Standby, entry_for
from support.wire import query

PORT = "SELECT inet_server_port()"


def servers_at(pooler, *hosts):
    counts = {row["port"]: int(row["servers"]) for row in pooler.console("SHOW HOSTS")}
    return [counts[str(host.port)] for host in hosts]


def ports_of_transactions(clients):
    ports = [int(client.value(f"BEGIN; {PORT}")) for client in clients]
    for client in clients:
        client.query("COMMIT")
    return sorted(ports)


@pytest.mark.threaded
def test_a_group_is_balanced_falls_back_and_is_balanced_again(start_pooler, primary, standby):
    with Standby(primary) as other:
        hosts = primary, standby, other
        entry = entry_for(*hosts, target_session_attrs="prefer-standby")
        pooler = start_pooler({"app": entry}, default_pool_size=4, auth_type="plain")
        clients = [pooler.connect() for _ in range(4)]

        def wait_for_spread(*expected):
            ports = sorted(host.port for host in expected)
            wait_until(lambda: ports_of_transactions(clients) == ports, f"transactions at {ports}")

        wait_for_spread(standby, standby, other, other)
        assert servers_at(pooler, *hosts) == [0, 2, 2]
        standby.stop()
        other.stop()
        wait_until(lambda: servers_at(pooler, *hosts) == [0, 0, 0], "the losses")
        wait_for_spread(*[primary] * 4)
        with CheckedLoad(pooler.app(), clients=5, rate=200, mix=[READ], prepared=True) as load:
            standby.start()
            wait_for_spread(*[standby] * 4)
            other.start()
            wait_for_spread(standby, standby, other, other)
        load.report.check(None)
        assert not load.report.failures


def test_a_transaction_goes_to_the_host_that_runs_the_fewest(start_pooler, primary, standby):
    entry = entry_for(primary, standby, load_balance_hosts="least-busy")
    pooler = start_pooler({"app": entry}, workers=1)
    clients = [pooler.connect() for _ in range(4)]
    ports = {client: client.value(f"BEGIN; {PORT}") for client in clients}
    for client in sorted(clients, key=ports.get):  # so that the last two are on one host
        client.query("COMMIT")
    pooler.wait_for_pools(sv_idle=4)
    assert ports_of_transactions(clients[:2]) == sorted([primary.port, standby.port])


@pytest.mark.parametrize("monitor", [None, "app"], ids=["alone", "monitored"])
def test_a_standby_is_not_used_while_it_lags(start_pooler, primary, standby, monitor):
    limit = {"dbname": "app", "max_replica_lag": "300ms"}
    pooler = start_pooler({
        "app": entry_for(primary, standby, target_session_attrs="prefer-standby", **limit),
        "strict": entry_for(
            standby, target_session_attrs="standby", query_wait_timeout=0.5, **limit),
    }, monitor_user=monitor, monitor_interval="100ms")
    client = pooler.connect()
    wait_until(lambda: client.value(PORT) == str(standby.port), "the standby to be used")
    standby.sql("SELECT pg_wal_replay_pause()")
    primary.sql("DROP TABLE IF EXISTS lagging; CREATE TABLE lagging ()")
    wait_until(lambda: client.value(PORT) == str(primary.port), "the fallback")
    with pytest.raises(ServerError, match="query_wait_timeout"):
        pooler.connect(database="strict")
    assert "is more than max_replica_lag behind" in pooler.log
    standby.sql("SELECT pg_wal_replay_resume()")
    wait_until(lambda: client.value(PORT) == str(standby.port), "the standby to be used again")


def test_only_a_workload_that_asks_is_sent_to_the_replicas(make_pooler, primary, standby):
    pooler = make_pooler({
        "app": entry_for(primary, replicas="app_ro"),
        "app_ro": entry_for(standby, dbname="app", target_session_attrs="standby"),
        "plain": entry_for(primary, dbname="app"),
    })
    pooler.workloads = {"reports": "application_name=report* use_replicas=on"}
    pooler.write_config()
    pooler.start()
    report = pooler.connect(application_name="report-7")
    assert report.value(PORT) == str(standby.port)
    assert report.outline(query("CREATE TABLE refused ()")) == "E:25006 Z:I"
    web = pooler.connect(application_name="web")
    assert web.value(f"BEGIN READ ONLY; {PORT}; COMMIT") == str(primary.port)
    assert pooler.connect(database="plain", application_name="report").value(PORT) == str(
        primary.port)
