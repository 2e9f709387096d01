"""Workloads: who belongs to which, and what each may have of a pool."""

import pytest

from support.client import ServerError


@pytest.fixture
def start(make_pooler, postgres):
    """start({NAME: KEYS}, SETTING=...). Every user of `app` shares one pool."""

    def start(workloads, **settings):
        pooler = make_pooler({"app": f"host=127.0.0.1 port={postgres.port} user=app"}, **settings)
        pooler.workloads = workloads
        pooler.write_config()
        pooler.start()
        return pooler

    return start


def is_cut_short(client):
    try:
        client.query("SELECT pg_sleep(0.4)")
    except ServerError as error:
        assert "query timeout" in str(error)
        return True
    return False


def test_a_workload_has_its_own_time_outs_and_follows_application_name(start):
    pooler = start({"web": "application_name='web-*, my shop' query_timeout=150ms"})
    client = pooler.connect(application_name="web-7")
    assert is_cut_short(client)
    client.query("SET application_name = 'psql'")
    assert not is_cut_short(client)
    client.query("SELECT set_config('application_name', 'my shop', false)")
    assert is_cut_short(client)


def test_a_reload_moves_connected_clients_between_workloads(start):
    pooler = start({})
    client = pooler.connect("other")
    pooler.workloads = {"others": "user=other query_timeout=150ms"}
    pooler.reload()
    assert is_cut_short(client)
    assert not is_cut_short(pooler.connect("app"))
