"""A cancel reaches its sender's query, running or queued, and never anyone else's."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.process import wait_until
from support.wire import PROTOCOL_3_0, PROTOCOL_3_2, SYNC, extended, parse, query, run

SLEEP = query("SELECT pg_sleep(60)")
LOCKED = query("SELECT 1 FROM pg_advisory_xact_lock(1)")


@pytest.fixture
def pooler(start_pooler):
    return start_pooler(default_pool_size=1)


@pytest.mark.threaded
@pytest.mark.parametrize("version", [PROTOCOL_3_0, PROTOCOL_3_2])
@pytest.mark.parametrize("mode", ["session", "transaction", "statement"])
def test_a_running_query_is_cancelled(start_pooler, backends, mode, version):
    a = start_pooler(pool_mode=mode).connect(version=version)
    for _ in range(3):
        a.send(SLEEP)
        backends.wait_until_blocked()
        a.cancel()
        assert a.outline() == "T E:57014 Z:I"
    assert a.value("SELECT 1") == "1"


def test_a_cancel_ends_only_the_running_group_of_a_pipeline(route, backends):
    a = route.connect()
    a.send(extended("SELECT pg_sleep(60)"), extended("SELECT 1"), SYNC, extended("SELECT 2"), SYNC)
    backends.wait_until_blocked()
    a.cancel()
    assert a.outline(ready=2) == "1 2 E:57014 Z:I 1 2 D:2 C Z:I"


def test_a_cancel_reaches_a_query_inside_a_transaction(route, backends):
    a = route.connect()
    a.send(query("BEGIN"), SLEEP)
    backends.wait_until_blocked()
    a.cancel()
    assert a.outline(query("ROLLBACK"), ready=3) == "C Z:T T E:57014 Z:E C Z:I"


@pytest.mark.threaded
@pytest.mark.parametrize(
    "insert",
    [
        query("INSERT INTO t VALUES (1)"),
        parse("s", "INSERT INTO t VALUES (1)") + run("s") + query("SELECT 'skipped'") + SYNC,
    ],
    ids=["simple", "extended"],
)
def test_a_queued_query_is_cancelled_at_once_and_never_runs(pooler, insert):
    b = pooler.connect()
    b.query("CREATE TABLE t (k int)")
    holder = pooler.hold_server()
    b.send(insert)
    pooler.wait_for_pools(cl_waiting=1)
    b.cancel()
    assert b.outline() == "E:57014 Z:I"
    holder.query("COMMIT")
    assert b.outline(parse("s", "SELECT count(*) FROM t"), run("s"), SYNC) == "1 2 D:0 C Z:I"


def test_what_is_pipelined_behind_a_cancelled_queued_query_still_runs(pooler):
    b, holder = pooler.connect(), pooler.hold_server()
    b.send(query("SELECT 1"), query("SELECT 2"))
    pooler.wait_for_pools(cl_waiting=1)
    b.cancel()
    assert b.outline() == "E:57014 Z:I"
    holder.query("COMMIT")
    assert b.outline() == "T D:2 C Z:I"


def test_other_keys_do_not_cancel_a_query(pooler, superuser, backends):
    idle, gone, a = pooler.connect(), pooler.connect(), pooler.connect()
    idle.query("SELECT 1")
    gone.query("SELECT 1")
    gone.close()
    superuser.query("SELECT pg_advisory_lock(1)")
    a.send(LOCKED)
    backends.wait_until_blocked()
    wrong_secret = a.key[:-1] + bytes([a.key[-1] ^ 0x80])
    for key in (idle.key, gone.key, wrong_secret, a.key[:4] + bytes(4), bytes(8)):
        a.cancel(key)
    superuser.query("SELECT pg_advisory_unlock(1)")
    assert a.outline() == "T D:1 C Z:I"
    assert idle.value("SELECT 2") == "2"


def test_the_start_of_a_long_key_does_not_cancel(pooler, superuser, backends):
    a = pooler.connect(version=PROTOCOL_3_2)
    superuser.query("SELECT pg_advisory_lock(1)")
    a.send(LOCKED)
    backends.wait_until_blocked()
    a.cancel(a.key[:8])
    superuser.query("SELECT pg_advisory_unlock(1)")
    assert a.outline() == "T D:1 C Z:I"


def test_a_cancel_gets_in_when_no_client_would(start_pooler, backends):
    a = start_pooler(max_client_conn=1, max_db_connections=1).connect()
    a.send(SLEEP)
    backends.wait_until_blocked()
    a.cancel()
    assert a.outline() == "T E:57014 Z:I"


@pytest.mark.threaded
def test_a_server_is_not_lent_while_a_cancel_is_on_its_way(start_relayed, superuser, backends):
    pooler, relay = start_relayed(default_pool_size=1)
    a, b = pooler.connect(), pooler.connect()
    superuser.query("SELECT pg_advisory_lock(1), pg_advisory_lock(2)")
    a.send(LOCKED)
    backends.wait_until_blocked()
    relay.gate.clear()
    connections = relay.accepted
    with ThreadPoolExecutor() as threads:
        cancel = threads.submit(a.cancel)
        wait_until(lambda: relay.accepted > connections, "the cancel to be forwarded")
        superuser.query("SELECT pg_advisory_unlock(1)")
        assert a.outline() == "T D:1 C Z:I"
        b.send(query("SELECT 2 FROM pg_advisory_xact_lock(2)"))
        pooler.wait_for_pools(cl_waiting=1)
        assert not cancel.done(), "the sender must not go on while its cancel can still land"
        relay.gate.set()
        cancel.result()
    backends.wait_until_blocked()
    superuser.query("SELECT pg_advisory_unlock(2)")
    assert b.outline() == "T D:2 C Z:I"


@pytest.mark.threaded
def test_cancels_that_race_with_their_queries_never_hit_a_neighbour(start_pooler):
    pooler = start_pooler(default_pool_size=2)
    nap = query("SELECT 1 FROM pg_sleep(0.002)")

    def cancel_each(client, rng):
        for _ in range(60):
            client.send(nap)
            time.sleep(rng.uniform(0, 0.005))
            client.cancel()
            assert client.outline().endswith(("C Z:I", "E:57014 Z:I"))
            assert client.outline(nap) == "T D:1 C Z:I"

    def stand_by(client):
        while not all(job.done() for job in cancellers):
            assert client.outline(nap) == "T D:1 C Z:I"

    # Different settings make the pooler talk to the server itself at each change of client.
    clients = [pooler.connect(application_name=f"client {n}") for n in range(4)]
    with ThreadPoolExecutor(4) as threads:
        cancellers = [threads.submit(cancel_each, clients[n], random.Random(n)) for n in (0, 1)]
        for job in cancellers + [threads.submit(stand_by, client) for client in clients[2:]]:
            job.result()
