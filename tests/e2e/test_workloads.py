"""Workloads: who belongs to which, and what each may have of a pool."""

import select
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wire
from support.client import ServerError
from support.process import wait_until


@pytest.fixture
def start(make_pooler, postgres):
    """start({NAME: KEYS}, SETTING=...). Every user of `app` shares one pool."""

    def start(workloads, **settings):
        pooler = make_pooler({"app": f"host=127.0.0.1 port={postgres.port} user=app"}, **settings)
        pooler.workloads = workloads
        pooler.write_config()
        pooler.start()
        # So that no short time-out runs while the first server logs in.
        pooler.connect().query("SELECT 1")
        return pooler

    return start


def is_cut_short(client):
    try:
        client.query("SELECT pg_sleep(0.8)")
    except ServerError as error:
        assert "query timeout" in str(error)
        return True
    return False


def test_a_workload_has_its_own_time_outs_and_follows_application_name(start):
    pooler = start({"web": "application_name='web-*, my shop' query_timeout=400ms"})
    client = pooler.connect(application_name="web-7")
    assert is_cut_short(client)
    client.query("SET application_name = 'psql'")
    assert not is_cut_short(client)
    client.query("SELECT set_config('application_name', 'my shop', false)")
    assert is_cut_short(client)


def test_a_reload_moves_connected_clients_between_workloads(start):
    pooler = start({})
    client = pooler.connect("other")
    pooler.workloads = {"others": "user=other query_timeout=400ms"}
    pooler.reload()
    assert is_cut_short(client)
    assert not is_cut_short(pooler.connect("app"))


def row_of(pooler, workload):
    (row,) = (row for row in pooler.console("SHOW WORKLOADS") if row["workload"] == workload)
    return row


def ask_and_wait(pooler, count, sql="SELECT 1", **login):
    clients = [pooler.connect(**login) for _ in range(count)]
    for client in clients:
        waiting = pooler.pool_count("cl_waiting")
        client.send(wire.query(sql))
        pooler.wait_for_pools(cl_waiting=waiting + 1)
    return clients


def test_a_capped_workload_leaves_the_rest_of_the_pool_to_others(start, backends):
    pooler = start({"jobs": "user=other max_servers=1"}, default_pool_size=3)
    job = pooler.hold_server(user="other")
    queued = ask_and_wait(pooler, 2, user="other")
    assert backends.count() == 1
    pooler.hold_server()
    assert pooler.connect().value("SELECT 1") == "1"
    row = row_of(pooler, "jobs")
    assert (row["sv_active"], row["cl_waiting"], row["cl_capped"]) == ("1", "2", "2")
    job.query("COMMIT")
    assert not any(wire.errors(client.until("Z")) for client in queued)


def test_a_cap_follows_application_name_and_a_reload_lifts_it(start):
    pooler = start({"jobs": "application_name=cron max_servers=1"})
    pooler.hold_server(application_name="cron")
    client = pooler.connect()
    client.query("SET application_name = 'cron'")
    client.send(wire.query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)
    pooler.workloads = {}
    pooler.reload()
    assert not wire.errors(client.until("Z"))


def test_a_batch_takes_no_rider_past_its_cap(start):
    pooler = start({"jobs": "user=other max_servers=1"}, default_pool_size=2, workers=1)
    pooler.hold_server(user="other")
    webs = [pooler.connect() for _ in range(4)]

    def crowd():
        holder = pooler.hold_server()
        for web in webs:
            web.send(wire.query("SELECT 1"))
        holder.query("COMMIT")
        holder.close()
        for web in webs:
            web.until("Z")
        return int(pooler.console("SHOW BATCHING")[0]["batches"])

    wait_until(crowd, "a batch")
    batches = crowd()
    ask_and_wait(pooler, 2, user="other")
    wait_until(lambda: crowd() > batches, "another batch")
    assert row_of(pooler, "jobs")["cl_capped"] == "2"


def test_a_full_queue_refuses_at_once_and_a_refused_begin_never_autocommits(start, superuser):
    pooler = start({}, default_pool_size=1, max_waiting_clients=1)
    late = pooler.connect()
    late.query("CREATE TABLE t (k int)")
    holder = pooler.hold_server()
    (first,) = ask_and_wait(pooler, 1)
    (error,) = wire.errors(late.ask(wire.query("BEGIN; INSERT INTO t VALUES (1)")))
    assert (error["S"], error["C"]) == ("ERROR", "53S03")
    holder.query("COMMIT")
    assert not wire.errors(first.until("Z"))
    assert wire.errors(late.ask(wire.query("INSERT INTO t VALUES (2)")))
    late.query("ROLLBACK")
    assert late.value("SELECT count(*) FROM t") == "0"
    assert row_of(pooler, "default")["refused"] == "1"


def test_a_standing_queue_is_shed_with_an_error_that_keeps_the_connection(start):
    pooler = start({}, default_pool_size=1)
    clients = {client.socket: client for client in (pooler.connect() for _ in range(40))}
    pooler.console("SET query_wait_timeout = '300ms'")
    codes = set()
    request = wire.query("SELECT pg_sleep(0.02)")
    for client in clients.values():
        client.send(request)

    def retry_until_shed():
        for ready in select.select(list(clients), [], [], 1)[0]:
            codes.update((e["S"], e["C"]) for e in wire.errors(clients[ready].until("Z")))
            clients[ready].send(request)
        return ("ERROR", "53S02") in codes

    wait_until(retry_until_shed, "a refusal")
    for client in clients.values():
        client.until("Z")
    assert codes <= {("ERROR", "53S01"), ("ERROR", "53S02")}
    assert all(client.value("SELECT 1") == "1" for client in clients.values())


@pytest.mark.parametrize("workloads, complaint", [
    ({"web": "max_servers=2"}, "needs a user or an application_name"),
    ({"web": "user=a priority=urgent"}, "bad value for priority"),
    ({"Default": "user=a"}, "reserved"),
    ({f"w{number}": "user=a" for number in range(16)}, "at most 15 workloads"),
])
def test_a_bad_workload_is_refused_with_its_cause(start, workloads, complaint):
    pooler = start({})
    pooler.workloads = workloads
    with pytest.raises(ServerError):
        pooler.reload()
    assert complaint in pooler.log


@pytest.mark.parametrize("name, workload", [("ab-x-cd", "first"), ("abcd", "first"),
                                            ("abcde", "second"), ("b", "default")])
def test_the_first_match_counts_whatever_host_is_added(start, name, workload):
    pooler = start({"nobody": "user=other application_name=*",
                    "first": "user=a* application_name=z,ab*cd", "second": "application_name=a*"},
                   application_name_add_host=1)
    pooler.hold_server(application_name=name)
    assert row_of(pooler, workload)["sv_active"] == "1"


@pytest.mark.threaded
def test_a_cap_is_exact_across_workers(start):
    pooler = start({"jobs": "application_name=job max_servers=2 priority=low"},
                   default_pool_size=4, workers=4)
    at_once = """SELECT count(*), pg_sleep(0.005) FROM pg_stat_activity
                 WHERE application_name = 'job' AND wait_event = 'PgSleep'"""

    def work(client):
        return max(int(client.query(at_once)[0][0]) for _ in range(20))

    clients = [pooler.connect(application_name=name) for name in ["job"] * 12 + ["web"] * 4]
    with ThreadPoolExecutor(len(clients)) as threads:
        assert 1 <= max(threads.map(work, clients)) <= 2
