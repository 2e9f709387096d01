"""A server goes away: only what is in flight fails, and nothing is ever run twice."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from support import wire
from support.process import wait_until
from support.wire import SYNC, errors, outline, query

INSERT = "INSERT INTO t VALUES (1)"
RECALLED = "its request will go to another"


@contextlib.contextmanager
def frozen(pid):
    def states():
        return {each.read_text().rpartition(")")[2].split()[0]
                for each in Path(f"/proc/{pid}/task").glob("*/stat")}

    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: states() == {"T"}, "the process to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


REQUESTS = {
    "query": (query(INSERT), "C Z:I"),
    "unnamed": (wire.extended(INSERT) + SYNC, "1 2 C Z:I"),
    "prepared": (wire.run("insert") + SYNC, "2 C Z:I"),
    "named": (wire.parse("new", INSERT) + wire.run("new") + SYNC, "1 2 C Z:I"),
    "pipeline": (query("BEGIN") + query(INSERT) + query("COMMIT"), "C Z:T C Z:T C Z:I"),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_request_that_is_given_to_a_dead_server_goes_to_another(
    start_pooler, backends, superuser, kind
):
    """The pooler wakes to find the request first, and the backend's end second."""
    request, expected = REQUESTS[kind]
    pooler = start_pooler(default_pool_size=1, workers=1)
    client = pooler.connect()
    client.query("CREATE TABLE t (n int); SET work_mem = '5MB'")
    client.ask(wire.parse("insert", INSERT), SYNC)
    pooler.wait_for_pools(sv_idle=1)
    with frozen(pooler.pid):
        client.send(request)
        backends.terminate()
    assert outline(client.until("Z", expected.count("Z"))) == expected
    assert RECALLED in pooler.log
    assert client.value("SHOW work_mem") == "5MB"
    assert superuser.value("SELECT count(*) FROM t") == "1"


def test_a_write_whose_reply_is_lost_is_not_run_again(start_relayed, superuser):
    def cut(data):
        if b"INSERT 0 1" in data:
            raise OSError
        return [data]

    pooler, _ = start_relayed(cut)
    client = pooler.connect()
    client.query("CREATE TABLE t (n int)")
    client.send(query(INSERT))
    assert errors(client.until_closed())[0]["S"] == "FATAL"
    assert pooler.connect().value("SELECT count(*) FROM t") == "1"
    assert RECALLED not in pooler.log
