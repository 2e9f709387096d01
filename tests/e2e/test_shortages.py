"""A lack of descriptors, and peers that would use them up."""

import contextlib
import os
import resource

import pytest

from support import wire
from support.client import Client
from support.faults import FULL_EPOLL, Faults, build_library
from support.process import wait_until

STARTUP = wire.startup({"user": "app", "database": "app"})


@contextlib.contextmanager
def without_descriptors(pooler):
    before = resource.prlimit(pooler.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pooler.pid, resource.RLIMIT_NOFILE, (3, before[1]))
    yield
    resource.prlimit(pooler.pid, resource.RLIMIT_NOFILE, before)


def descriptors(pooler):
    return len(os.listdir(f"/proc/{pooler.pid}/fd"))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_without_descriptors_newcomers_wait_and_the_rest_go_on(start_pooler, postgres, host):
    pooler = start_pooler({"app": f"host={host} port={postgres.port}"}, dns_max_ttl=0.001,
                          dns_nxdomain_ttl=60)
    holder, waiter = pooler.hold_server(), pooler.connect()
    with contextlib.ExitStack() as stack:
        with without_descriptors(pooler):
            newcomer = stack.enter_context(Client(pooler.app()))
            newcomer.start()
            waiter.send(wire.query("SELECT 2"))
            pooler.wait_for_log("for now: Too many open files")
            wait_until(lambda: pooler.log.count("Too many open files") > 1, "a server to fail")
            assert holder.value("SELECT 1") == "1"
        newcomer.finish_login()
        assert wire.outline(waiter.until("Z")) == "T D:2 C Z:I"
    assert pooler.log.count("cannot accept connections") == 1


def test_a_shortage_of_its_own_is_not_held_against_a_host(start_pooler, postgres):
    entry = f"host=127.0.0.1,{postgres.directory} port={postgres.port} load_balance_hosts=disable"
    pooler = start_pooler({"app": entry})
    _, waiter = pooler.hold_server(), pooler.connect()
    with pooler.endpoint("admin").connect() as admin, without_descriptors(pooler):
        waiter.send(wire.query("SELECT inet_server_addr()"))
        pooler.wait_for_log("Too many open files")
        assert "down" not in [row["state"] for row in admin.table("SHOW HOSTS")]
    assert wire.outline(waiter.until("Z")) == "T D:127.0.0.1 C Z:I"
    assert "skipping host" not in pooler.log


def test_an_http_socket_that_epoll_refuses_is_closed_once(make_pooler, binary, web, tmp_path):
    """A second close could hit a connection that another thread has just opened."""
    faults = Faults(build_library(tmp_path), tmp_path, binary)
    pooler = make_pooler(http_port=web.port)
    pooler.start(wrapper=faults.wrapper)
    assert web.get("/healthz").status == 200
    with faults.armed(FULL_EPOLL):
        for _ in range(3):
            with pytest.raises(ConnectionError):
                web.get("/healthz")
    assert web.get("/healthz").status == 200


@pytest.mark.threaded
@pytest.mark.parametrize("limit, workers", [(400, 2), (None, 2), (300, 16)],
                         ids=["few descriptors", "many", "few for many workers"])
def test_half_open_logins_keep_nobody_out(start_pooler, limit, workers):
    pooler = start_pooler(max_client_conn=5, workers=workers, log_connections=0,
                          log_disconnections=0)
    before = descriptors(pooler)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    if limit:
        resource.prlimit(pooler.pid, resource.RLIMIT_NOFILE, (limit, limit))
    bystander = pooler.hold_server()
    with contextlib.ExitStack() as stack:
        for n in range(2 * limit if limit else 2500):
            stack.enter_context(pooler.app().open_socket()).sendall(STARTUP[:(0, 5, None)[n % 3]])
        assert pooler.connect().value("SELECT 1") == bystander.value("SELECT 1")
        assert descriptors(pooler) < before + 2010
    assert "this is the oldest unfinished login" in pooler.log
