"""Signals, reloads and shutdowns."""

import signal

import pytest

from support import wire
from support.client import ServerError
from support.process import wait_until

pytestmark = pytest.mark.threaded


def signal_and_wait(pooler, number, text):
    """Waits for one more line with this text."""
    before = pooler.log.count(text)
    pooler.send_signal(number)
    wait_until(lambda: pooler.log.count(text) > before, f"{text!r} in the log")


def hang_up(pooler, text="configuration reloaded"):
    pooler.write_config()
    signal_and_wait(pooler, signal.SIGHUP, text)


def begin_shutdown(pooler, number):
    pooler.send_signal(number)
    wait_until(lambda: not pooler.app().accepts(), "the TCP listener to close")


def settings_of(pooler):
    return {row["key"]: row["value"] for row in pooler.console("SHOW CONFIG")}


def test_hup_applies_the_files_and_keeps_the_clients(pooler):
    client = pooler.hold_server()
    pooler.settings["default_pool_size"] = 7
    pooler.passwords["admin"] = "changed"
    hang_up(pooler)
    assert settings_of(pooler)["default_pool_size"] == "7"
    assert client.value("SELECT 2") == "2"


@pytest.mark.parametrize("name, value", [("pool_mode", "wrong"), ("logfile", "/nonexistent/log")])
def test_a_failed_reload_changes_nothing(pooler, name, value):
    before = settings_of(pooler)
    pooler.settings |= {"default_pool_size": 7, name: value}
    pooler.passwords["app"] = "changed"
    del pooler.databases["app"]
    hang_up(pooler, "reload failed")
    assert value in pooler.log
    assert settings_of(pooler) == before
    assert pooler.connect(password="app-secret").value("SELECT 1") == "1"


@pytest.mark.parametrize("pool_mode, line", [("session", "reloaded"), ("wrong", "reload failed")])
def test_hup_reopens_the_log_whether_or_not_the_reload_succeeds(start_pooler, pool_mode, line):
    pooler = start_pooler(logfile="file.log")
    logfile = pooler.directory / "file.log"
    rotated = logfile.rename(pooler.directory / "file.log.1")
    pooler.settings["pool_mode"] = pool_mode
    hang_up(pooler, line)
    wait_until(lambda: line in logfile.read_text(), "the new file to be used")
    assert line not in rotated.read_text()


def test_usr1_holds_queries_until_usr2(pooler):
    client = pooler.connect()
    signal_and_wait(pooler, signal.SIGUSR2, "got SIGUSR2, but")
    signal_and_wait(pooler, signal.SIGUSR1, "got SIGUSR1, pausing all activity")
    signal_and_wait(pooler, signal.SIGUSR1, "got SIGUSR1, but already")
    client.send(wire.query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)
    pooler.send_signal(signal.SIGUSR2)
    assert [message.kind for message in client.until("Z")] == list("TDCZ")


def test_term_serves_its_clients_until_the_last_has_left(pooler):
    client = pooler.connect()
    begin_shutdown(pooler, signal.SIGTERM)
    local = str(pooler.directory)
    with pooler.endpoint("admin", host=local).connect() as console:
        with pytest.raises(ServerError, match="shutting down"):
            console.query("PAUSE")
        with pytest.raises(ServerError, match="shutting down"):
            pooler.connect(host=local)
        assert client.value("SELECT 1") == "1"
        client.close()
        assert pooler.wait() == 0


def test_int_lets_a_transaction_commit_and_waits_for_no_idle_client(pooler, superuser):
    pooler.connect()
    client = pooler.hold_server()
    begin_shutdown(pooler, signal.SIGINT)
    client.query("CREATE TABLE saved AS SELECT 1")
    client.query("COMMIT")
    assert pooler.wait() == 0
    assert superuser.value("TABLE saved") == "1"


@pytest.mark.parametrize("first", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_a_second_signal_ends_the_wait(pooler, first, second):
    pooler.hold_server()
    begin_shutdown(pooler, first)
    pooler.send_signal(second)
    assert pooler.wait() == 0
    assert f"got {second.name} while shutting down, fast exit" in pooler.log


def test_quit_exits_cleanly_with_clients_in_every_state(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    idle, waiting = pooler.connect(), pooler.connect()
    busy = pooler.hold_server()
    waiting.send(wire.query("SELECT 1"))
    pooler.wait_for_pools(cl_waiting=1)
    with pooler.app().open_socket(), pooler.endpoint("admin").connect() as console:
        pooler.send_signal(signal.SIGQUIT)
        assert pooler.wait() == 0
        for client in (idle, waiting, busy, console):
            assert "D" not in [message.kind for message in client.until_closed()]


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_a_fast_exit_is_clean_while_servers_pass_between_workers(start_pooler, mode):
    for _ in range(3):
        pooler = start_pooler(
            workers=4, default_pool_size=4, auth_type="trust", pool_mode=mode,
            server_reset_query="", read_batching="off")
        clients = [pooler.connect() for _ in range(40)]
        for client in clients:
            client.send(wire.query("SELECT pg_sleep(0.002)"))
        clients[0].until("Z")
        pooler.send_signal(signal.SIGQUIT)
        assert pooler.wait() == 0
