"""Several instances in front of one PostgreSQL: their shares, and each other's cancel requests."""

import contextlib
import signal
import time

import pytest

from support import wire
from support.checked_load import CheckedLoad
from support.client import ServerError
from support.monitoring import (
    WATCHER, WATCHER_PASSWORD, add_watcher, share, wait_for_monitor, wait_for_shares,
)
from support.postgres import Postgres
from support.process import wait_until
from support.relay import Listener

BUDGET = 87  # of the shared cluster


@pytest.fixture
def start_instance(start_pooler, postgres):
    add_watcher(postgres)

    def start(databases=None, password=WATCHER_PASSWORD, **settings):
        settings = {"monitor_user": WATCHER, "monitor_interval": "100ms", "instances": "auto",
                    **settings}
        return start_pooler(databases, {"app": "app-secret", WATCHER: password}, **settings)

    return start


def cancel_through(pooler, client, backends):
    client.send(wire.query("SELECT pg_sleep(30)"))
    backends.wait_until_blocked()
    pooler.connect().cancel(client.key)
    assert wire.outline(client.until("Z")) == "T E:57014 Z:I"


@pytest.mark.threaded
def test_shares_follow_instances_that_come_and_go(start_instance):
    """With no headroom asked for, the first has all but what a newcomer needs to be seen."""
    with Postgres({"max_connections": 17}) as small, contextlib.ExitStack() as clients:
        add_watcher(small)
        small.sql("CREATE ROLE app LOGIN PASSWORD 'app-secret'")
        small.sql("CREATE DATABASE app OWNER app")

        def start():
            return start_instance({"app": f"host=127.0.0.1 port={small.port}"}, host_headroom=0)

        first = start()
        holders = [clients.enter_context(first.hold_server()) for _ in range(11)]
        assert share(first) == (12, 12)
        for holder in holders:
            holder.query("COMMIT")
        with CheckedLoad(first.app(), clients=20, rate=300) as load:
            second = start()
            wait_for_shares([first, second], 6)
            third = start()
            wait_for_shares([first, second, third], 4)
            for each in (second, third):
                for _ in range(3):
                    each.hold_server()
            third.send_signal(signal.SIGKILL)
            third.wait()
            second.stop()
            wait_for_shares([first], 12)
            load.wait_for_progress()
        load.report.check(small.endpoint("app", "app-secret", "app"))
        assert not load.report.failures
        assert "too many clients" not in small.log and "slots are reserved" not in small.log


def test_a_share_stays_while_the_others_reconnect(start_instance, backends):
    poolers = [start_instance(monitor_interval=interval) for interval in ("20ms", "100ms")]
    wait_for_shares(poolers, BUDGET // 2)
    seen = len(poolers[0].log)
    backends.terminate()
    for pooler in poolers:
        wait_until(lambda: pooler.log.count("monitor: connected") == 2, "the monitor to be back")
    wait_for_shares(poolers, BUDGET // 2)
    assert "has a budget" not in poolers[0].log[seen:]


@pytest.mark.threaded
def test_a_cancel_sent_to_any_instance_finds_its_query(start_instance, backends):
    poolers = [start_instance(), start_instance(listen_addr="::1,127.0.0.1", instances=3),
               start_instance(peer_id=7)]
    for pooler in poolers:
        wait_for_monitor(pooler, instances="3")
    for owner in poolers:
        client = owner.connect()
        for pooler in poolers:
            cancel_through(pooler, client, backends)


def test_an_instance_stays_the_same_one_through_an_upgrade(start_instance, backends):
    upgraded, other = start_instance(), start_instance()
    wait_for_monitor(other, instances="2")
    wait_for_shares([upgraded, other], BUDGET // 2)
    client, seen = upgraded.hold_server(), len(other.log)
    upgraded.settings["unix_socket_dir"] = ""
    upgraded.write_config()
    for _ in range(2):
        assert upgraded.take_over()
        assert share(upgraded)[0] == BUDGET // 2
        wait_for_monitor(upgraded, instances="2")
    client.query("COMMIT")
    cancel_through(other, client, backends)
    assert "has a budget" not in other.log[seen:]

    # It may only be in an upgrade of its own.
    stopped = time.monotonic()
    other.stop()
    assert upgraded.take_over()
    wait_for_monitor(upgraded, instances="1")
    assert time.monotonic() - stopped >= 2


def test_a_client_from_before_the_monitor_can_still_cancel(start_instance, backends):
    pooler = start_instance(monitor_user=None, instances=None)
    early = pooler.connect()
    pooler.settings |= {"monitor_user": WATCHER, "instances": "auto"}
    pooler.reload()
    for client in (early, pooler.connect()):
        cancel_through(pooler, client, backends)


class Door(Listener):
    def __init__(self):
        super().__init__()
        self.requests = []

    def serve(self, sock):
        self.requests.append(sock.recv(100))
        sock.close()


def test_only_the_monitors_role_can_be_an_instance(start_instance, postgres):
    def show_badge(user, password, peer_id, where):
        name = f"pgsluice 00000000{peer_id:04x} {where}"
        return stack.enter_context(
            postgres.endpoint(user, password, "postgres").connect(application_name=name))

    with Door() as door, contextlib.ExitStack() as stack:
        show_badge("app", "app-secret", 2, f"127.0.0.1:{door.port}")
        show_badge(WATCHER, WATCHER_PASSWORD, 3, f"localhost:{door.port}")
        for _ in range(2):  # as in a live upgrade
            show_badge(WATCHER, WATCHER_PASSWORD, 4, f"127.0.0.1:{door.port}")
        pooler = start_instance()
        wait_for_shares([pooler], BUDGET // 2)
        client = pooler.connect()
        for peer_id in (2, 3, 4):
            client.cancel(bytes([0, peer_id, 0, 0, 0, 0, 0, 3]))
        assert door.requests == [wire.cancel_request(bytes([0, 4, 0, 0, 0, 0, 0, 2]))]


def test_an_instance_shows_the_address_that_it_is_given(start_instance):
    row = wait_for_monitor(start_instance(instance_address="::1", instance_port=7), role="primary")
    assert row["application_name"].endswith(f" {1:032}:7")


def test_an_instance_whose_monitor_is_kept_out_still_serves(start_instance):
    pooler = start_instance(password="wrong")
    for _ in range(4):
        pooler.hold_server()
    assert "cannot count the instances" in pooler.log


def test_auto_needs_a_monitor(pooler):
    pooler.settings["instances"] = "auto"
    with pytest.raises(ServerError):
        pooler.reload()
    pooler.wait_for_log("instances = auto needs monitor_user")
