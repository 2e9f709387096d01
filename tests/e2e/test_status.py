"""What the status page is sent. test_browser.py has the page itself."""

from pathlib import Path

import pytest

from support import wire
from support.pooler import ADMIN, ADMIN_PASSWORD
from support.process import wait_until
from support.web import basic

FILES = Path(__file__).resolve().parents[2] / "src/admin/page"
LOGIN = basic(ADMIN, ADMIN_PASSWORD)
MOST_ROWS = 10


def status_of(web):
    return web.table("status", ADMIN, ADMIN_PASSWORD)


def test_every_file_is_built_in_and_needs_the_password(start_pooler, web):
    start_pooler(http_port=web.port)
    files = {f"/page/{file.name}": file for file in FILES.iterdir()} | {"/": FILES / "index.html"}
    for path, file in files.items():
        reply = web.get(path, LOGIN)
        assert (reply.status, reply.text) == (200, file.read_text(encoding="utf-8"))
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    for path in [*files, "/api/status"]:
        assert web.get(path).status == 401
        assert web.get(path, basic("app", "app-secret")).status == 401
    for path in ("/page/missing.js", "/page/main", "/page/../status.c", "/api/statuses"):
        assert web.get(path, LOGIN).status == 404


@pytest.mark.threaded
def test_of_many_rows_those_in_trouble_are_sent(start_pooler, postgres, web):
    names = [f"tenant{number:02}" for number in range(MOST_ROWS + 5)]
    entry = f"host=127.0.0.1 port={postgres.port} dbname=app max_db_connections=1"
    pooler = start_pooler(dict.fromkeys(names, entry), http_port=web.port, auth_type="plain",
                          pool_mode="session", default_pool_size=1)
    for name in names[:-1]:
        pooler.connect(database=name).query("SELECT 1")
    waiter = pooler.connect(database=names[-1])
    pooler.hold_server(database=names[-1], application_name="youngest")
    waiter.send(wire.query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)

    status = status_of(web)
    for table in ("pools", "holders", "applications", "shapes", "budgets"):
        assert len(status[table]["rows"]) == MOST_ROWS < status[table]["count"], table
    assert status["pools"]["count"] == status["holders"]["count"] == len(names)
    assert [pool["database"] for pool in status["pools"]["rows"]] == [names[-1], *names[:9]]
    assert status["budgets"]["rows"][0]["database"] == names[-1]
    assert status["holders"]["rows"][0]["application_name"] == "youngest"
    assert [host["port"] for host in status["hosts"]["rows"]] == [postgres.port]
    now = {name: values[-1] for name, values in status["timeline"].items()}
    assert (now["active"], now["idle_in_transaction"], now["waiting"]) == (len(names), 1, 1)
    assert now["pool_size"] == len(names) and now["oldest_wait_ms"] > 0


def test_a_point_covers_the_time_since_the_one_before(start_pooler, web):
    pooler = start_pooler(http_port=web.port, default_pool_size=1)
    waiter = pooler.connect()
    waiter.query("SELECT 1")
    assert status_of(web)["timeline"]["transactions_per_s"] == [None]

    def next_point():
        points = len(status_of(web)["timeline"]["age_ms"])
        wait_until(lambda: len(status_of(web)["timeline"]["age_ms"]) > points, "a new point")
        return status_of(web)["timeline"]

    holder = pooler.hold_server()
    waiter.send(wire.query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)
    waited = next_point()["oldest_wait_ms"][-1]
    holder.query("COMMIT")
    waiter.until("Z")
    next_point()
    timeline = next_point()

    # A percentile is within its bucket, and a bucket within a third.
    assert max(filter(None, timeline["wait_p99_ms"])) >= waited * 0.75 > 0
    assert (timeline["wait_p99_ms"][-1], timeline["transactions_per_s"][-1]) == (None, 0)
    ages = timeline["age_ms"]
    steps = [(before - after) / 1000 for before, after in zip(ages, ages[1:])]
    assert min(steps) > 0.99, "however often it is asked, it reads once a second"
    done = sum(rate * step for rate, step in zip(timeline["transactions_per_s"][1:], steps))
    assert round(done) == 2
