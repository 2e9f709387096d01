"""Reports that are read in slices stay whole while clients and pools come and go."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import crowd

STAYING = 300
DATABASES = 150


@pytest.mark.threaded
def test_whoever_stays_is_listed_once(start_pooler, postgres, web):
    crowd.make_room()
    entry = f"host=127.0.0.1 port={postgres.port} dbname=app"
    names = [f"db{number:03}" for number in range(DATABASES)]
    # A forced user's warm pool exists without a login, and the cap keeps it from being filled.
    databases = dict.fromkeys(names, f"{entry} user=other min_pool_size=1") | {"*": entry}
    pooler = start_pooler(databases, users={"other": "max_user_connections=1"},
                          http_port=web.port, **crowd.SETTINGS)
    leaving = []
    for number in range(STAYING):
        pooler.connect(application_name=f"stays {number}")
        leaving.append(pooler.connect())

    def churn():
        for number, client in enumerate(leaving):
            client.close()
            if number % 30 == 0:
                pooler.app(database=f"auto{number}").connect().close()

    with ThreadPoolExecutor() as threads:
        churning = threads.submit(churn)
        is_last = False
        while not is_last:
            is_last = churning.done()
            listed = [row["application_name"] for row in pooler.console("SHOW CLIENTS")]
            assert sorted(name for name in listed if name.startswith("stays")) == sorted(
                f"stays {number}" for number in range(STAYING))
            for table in ("POOLS", "STATS", "WORKLOADS"):
                listed = [row["database"] for row in pooler.console(f"SHOW {table}")]
                assert sorted(name for name in listed if name.startswith("db")) == names
            assert web.metrics().sum("pool_clients") >= STAYING
        churning.result()
