"""The notify socket, the watchdog, socket activation and the units."""

import contextlib
import ctypes
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support.client import Client
from support.process import PATIENCE, end, environment, reserved_port, wait_until

pytestmark = pytest.mark.threaded

UNITS = Path(__file__).resolve().parents[2] / "systemd"
FED = {"WATCHDOG": "1"}
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


@pytest.fixture
def with_libsystemd(binary):
    if "systemd: no" in subprocess.check_output([binary, "-V"], text=True):
        pytest.skip("built without libsystemd")


class Manager:
    """systemd's end of the notify socket."""

    def __init__(self, sock):
        self.socket = sock
        self.env = {"NOTIFY_SOCKET": sock.getsockname()}

    def notice(self, timeout=PATIENCE):
        self.socket.settimeout(timeout)
        return dict(line.split("=", 1) for line in self.socket.recv(4096).decode().splitlines())

    def forget(self):
        with contextlib.suppress(BlockingIOError):
            while self.notice(0):
                pass


@pytest.fixture
def systemd(with_libsystemd, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.bind(str(tmp_path / "notify"))
        yield Manager(sock)


def test_systemd_hears_of_each_step(make_pooler, systemd):
    pooler = make_pooler()
    pooler.start(env=systemd.env)
    assert systemd.notice() == {"READY": "1"}
    for pool_mode in ("wrong", "session"):
        asked = time.monotonic_ns() // 1000
        pooler.settings["pool_mode"] = pool_mode
        pooler.write_config()
        pooler.send_signal(signal.SIGHUP)
        reloading, ready = systemd.notice(), systemd.notice()
        assert reloading["RELOADING"] == ready["READY"] == "1"
        assert asked <= int(reloading["MONOTONIC_USEC"]) <= time.monotonic_ns() // 1000
        assert ("failed" in ready["STATUS"]) == (pool_mode == "wrong")
    pooler.send_signal(signal.SIGTERM)
    assert systemd.notice() == {"STOPPING": "1"}
    assert systemd.notice() == {"STATUS": "waiting for clients to disconnect"}
    assert pooler.wait() == 0


@contextlib.contextmanager
def frozen(pooler, name):
    """Stops one thread, as a debugger would."""
    tasks = Path(f"/proc/{pooler.pid}/task").iterdir()
    thread = next(int(task.name) for task in tasks if (task / "comm").read_text() == f"{name}\n")
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(PTRACE_SEIZE, thread, None, None) < 0:
        pytest.skip("ptrace is not allowed here")
    try:
        assert ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
        os.waitpid(thread, WAIT_FOR_THREADS)
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


@pytest.mark.parametrize("worker", ["worker 0", "worker 2"])
def test_the_watchdog_is_fed_only_while_every_worker_turns(make_pooler, systemd, worker):
    pooler = make_pooler(workers=3)
    pooler.start(env=systemd.env | {"WATCHDOG_USEC": "200000"})
    assert [systemd.notice() for _ in range(3)] == [{"READY": "1"}, FED, FED]

    with frozen(pooler, worker):
        wait_until(lambda: f"{worker} is not answering" in pooler.log.split("answering again")[-1],
                   "the warning")
        systemd.forget()
        with pytest.raises(TimeoutError):
            for _ in range(2):  # A probe may have run just before the thread stopped.
                systemd.notice(timeout=0.4)
    assert systemd.notice() == FED
    assert pooler.connect().value("SELECT 1") == "1"


def test_the_watchdog_is_fed_during_a_pause_and_a_slow_shutdown(make_pooler, systemd):
    pooler = make_pooler()
    pooler.start(env=systemd.env | {"WATCHDOG_USEC": "100000"})
    pooler.hold_server()
    pooler.send_signal(signal.SIGINT)
    wait_until(lambda: "STATUS" in systemd.notice(), "the shutdown to begin")
    assert [systemd.notice(), systemd.notice()] == [FED, FED]


def test_systemds_own_activator_starts_it_on_the_first_connection(make_pooler, with_libsystemd):
    pooler = make_pooler(listen_addr="127.0.0.1", unix_socket_dir="/nonexistent")
    path = pooler.directory / f".s.PGSQL.{pooler.port}"
    pooler.start(wrapper=["systemd-socket-activate", "-l", path, "-l", f"127.0.0.1:{pooler.port}"])
    for host in ("127.0.0.1", str(pooler.directory)):
        assert pooler.connect(host=host).value("SELECT 1") == "1"
    pooler.reload()
    pooler.stop()
    assert path.is_socket()


def activate(pooler, sock, owner="$$"):
    script = f'LISTEN_PID={owner} LISTEN_FDS=1 exec "$@" 3<&0 </dev/null'
    with pooler.log_file.open("ab") as log:
        return subprocess.Popen(["sh", "-c", script, "sh", pooler.binary, pooler.ini],
                                stdin=sock, stderr=log, env=environment())


@contextlib.contextmanager
def activated(*arguments):
    process = activate(*arguments)
    try:
        yield
    finally:
        assert end(process, signal.SIGQUIT) == 0


def has_keepalive(client):
    """Whether the pooler's end of the connection has that timer running."""
    ports = client.socket.getpeername()[1], client.socket.getsockname()[1]
    pattern = r":%04X \w+:%04X 01 \S+ 02:" % ports
    return re.search(pattern, Path("/proc/net/tcp").read_text())


def test_a_client_that_connects_between_two_processes_is_served(make_pooler, with_libsystemd):
    pooler = make_pooler()
    with socket.create_server(("127.0.0.1", pooler.port)) as sock:
        for _ in range(2):
            with Client(pooler.app()) as early, activated(pooler, sock):
                early.start()
                early.finish_login()
                assert early.value("SELECT 1") == "1"
                wait_until(lambda: has_keepalive(early), "tcp_keepalive to apply")


def test_sockets_meant_for_another_process_are_left_alone(make_pooler, with_libsystemd):
    pooler = make_pooler()
    with reserved_port() as port, socket.create_server(("127.0.0.1", port)) as sock:
        with activated(pooler, sock, "1"):
            pooler.wait_for_log("process up")
            assert pooler.app().accepts()
            assert f"127.0.0.1:{port}" not in pooler.log


@pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_STREAM])
def test_a_socket_that_does_not_listen_stops_the_start(make_pooler, with_libsystemd, kind):
    pooler = make_pooler()
    with socket.socket(socket.AF_INET, kind) as sock:
        assert activate(pooler, sock).wait(PATIENCE) == 1
    assert "descriptor 3 from the service manager: expected a listening" in pooler.log


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def test_systemd_finds_no_fault_in_the_units(binary, tmp_path):
    copies = [tmp_path / "pgsluice.service", tmp_path / "pgsluice.socket"]
    for copy in copies:
        text = (UNITS / copy.name).read_text()
        copy.write_text(text.replace("/usr/local/bin/pgsluice", str(binary)))
    result = analyze("verify", "--man=no", *copies)
    assert result.returncode == 0, result.stderr
    assert "pgsluice" not in result.stdout + result.stderr


def test_the_service_is_well_confined():
    report = analyze("security", "--offline=true", UNITS / "pgsluice.service").stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) < 2.5
