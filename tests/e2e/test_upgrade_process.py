"""A live upgrade, as an operator sees it: commands, files, addresses, failures and strangers."""

import contextlib
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support import wire
from support.client import ServerError
from support.process import PATIENCE, UNPRIVILEGED, reserved_port, wait_until

HELLO, REFUSAL, OFFERED, READY, COMMIT = 0, 1, 6, 7, 11

needs_root = pytest.mark.skipif(not UNPRIVILEGED, reason="it takes two users")


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def rendezvous(pooler):
    """The abstract names of this pooler's own sockets."""
    links = set()
    for each in Path(f"/proc/{pooler.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.add(os.readlink(each))
    found = re.findall(r"(\d+) @(pgsluice-upgrade-\w+)", Path("/proc/net/unix").read_text())
    return [f"\0{name}" for inode, name in found if f"socket:[{inode}]" in links]


@contextlib.contextmanager
def as_nobody():
    os.seteuid(UNPRIVILEGED.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)


class Successor(socket.socket):
    """Plays the new process."""

    def __init__(self):
        super().__init__(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.settimeout(PATIENCE)

    def tell(self, kind, body=b"", version=1):
        self.send(struct.pack("!BBH", 0, kind, version) + body)

    def hello(self, oldest=1, newest=1):
        self.tell(HELLO, struct.pack("!IHH", os.getpid(), oldest, newest))

    def until(self, kind):
        while (packet := self.recv(1 << 16))[1:2] != bytes([kind]):
            assert packet, "it hung up"
        return packet


@pytest.fixture
def busy(start_pooler):
    """A pooler with clients that, in the end, must have noticed nothing."""
    pooler = start_pooler(default_pool_size=3, pidfile="pid")
    pid = pooler.pid
    idle, holder = pooler.connect(), pooler.hold_server()
    idle.query("SET work_mem = '7MB'")
    yield pooler
    assert pooler.pid == pid and (pooler.directory / "pid").read_text() == f"{pid}\n"
    assert idle.value("SHOW work_mem") == "7MB"
    for host in ("127.0.0.1", str(pooler.directory)):
        pooler.hold_server(host=host)
    assert pooler.take_over()
    holder.query("COMMIT")


@pytest.mark.parametrize("fault", ["setting", "address", "pidfile", "descriptors"])
def test_a_new_process_that_cannot_start_changes_nothing(busy, fault):
    good = dict(busy.settings)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy.settings |= {"setting": {"pool_mode": "wrong"},
                          "address": {"listen_port": taken.getsockname()[1]},
                          "pidfile": {"pidfile": "missing/pid"}}.get(fault, {})
        busy.write_config()
        limit = ["setpriv", "--bounding-set=-sys_resource"] if UNPRIVILEGED else []
        assert not busy.take_over([*limit, "prlimit", "-n50"] if fault == "descriptors" else [])
        if fault != "descriptors":
            with pytest.raises(ServerError, match="nothing has changed: the new process could not"):
                wait_until(lambda: not rendezvous(busy)[2:], "the old process to notice")
                busy.console("UPGRADE")
    busy.settings = good
    busy.write_config()
    busy.wait_for_log("the upgrade failed, so nothing has changed")


@pytest.mark.parametrize("last", ["call", "hello", "offer", "accounts", "silence", "nonsense"])
def test_a_new_process_may_die_or_hang_at_any_step(busy, last):
    with Successor() as successor:
        successor.connect(rendezvous(busy)[0])
        if last != "call":
            successor.hello()
        if last not in ("call", "hello"):
            successor.until(OFFERED)
            assert not busy.take_over()
            assert "another upgrade is under way" in busy.log
        if last in ("accounts", "silence", "nonsense"):
            successor.tell(READY, struct.pack("!I", 0))
            successor.until(COMMIT)
        if last == "nonsense":
            successor.send(b"\0nonsense")
        if last in ("silence", "nonsense"):
            successor.until(REFUSAL)
    busy.wait_for_log("the upgrade failed, so nothing has changed")


def test_another_format_is_refused_in_words(busy):
    with Successor() as successor:
        successor.connect(rendezvous(busy)[0])
        successor.hello(7, 9)
        assert b"reads hand-over formats 7 to 9, not format 1" in successor.until(REFUSAL)


@needs_root
def test_another_user_is_told_nothing(busy):
    name = rendezvous(busy)[0]
    with Successor() as stranger:
        with as_nobody():
            stranger.connect(name)
        packet, descriptors, *_ = socket.recv_fds(stranger, 1 << 16, 4)
        assert b"or root may take over" in packet and not descriptors
        assert stranger.recv(1) == b""


@needs_root
def test_an_impostor_is_not_taken_over_from(pooler, binary):
    name = rendezvous(pooler)[0]
    pooler.stop()
    with Successor() as impostor:
        impostor.bind(name)
        with as_nobody():
            impostor.listen()
        result = subprocess.run([binary, "-R", pooler.ini], capture_output=True, text=True,
                                timeout=PATIENCE)
        assert result.returncode == 1 and f"is user {UNPRIVILEGED.pw_uid}'s" in result.stderr
        with impostor.accept()[0] as caller:
            assert caller.recv(1) == b""


def test_addresses_and_files_follow_the_new_configuration(make_pooler):
    with reserved_port() as http_port, reserved_port() as other_port:
        pooler = make_pooler(pidfile="pid", http_port=http_port)
        pooler.start()
        client, first_port = pooler.connect(), pooler.port
        for changes in ({"unix_socket_mode": "0700"},
                        {"listen_port": other_port, "pidfile": "moved", "workers": 2}):
            pooler.settings |= changes
            pooler.write_config()
            assert pooler.take_over()
            assert pooler.retired[-1].wait(PATIENCE) == 0
            pooler.port = pooler.settings.get("listen_port", first_port)
            files = {each.name: each for each in pooler.directory.iterdir()
                     if each.name not in ("log", "pooler.ini", "userlist.txt")}
            assert files.pop(pooler.settings["pidfile"]).read_text() == f"{pooler.pid}\n"
            assert files.pop(f".s.PGSQL.{pooler.port}").stat().st_mode & 0o777 == 0o700
            assert not files
            for each in (client, pooler.connect(), pooler.connect(host=str(pooler.directory))):
                assert each.value("SELECT 2") == "2"
            with urllib.request.urlopen(f"http://127.0.0.1:{http_port}/readyz") as reply:
                assert reply.status == 200
        socket.create_server(("127.0.0.1", first_port)).close()


def test_entries_that_have_changed_act_as_at_a_reload(pooler, postgres):
    moved, removed = pooler.connect(), pooler.connect(database="second")
    assert moved.value("SELECT current_database()") == "app"
    pooler.databases = {"app": f"host=127.0.0.1 port={postgres.port} dbname=second"}
    pooler.write_config()
    assert pooler.take_over()
    assert removed.until_closed()[-1].fields()["M"] == "database removed"
    assert moved.value("SELECT current_database()") == "second"


def test_an_old_process_that_dies_gives_its_slots_back(start_pooler):
    pooler = start_pooler(default_pool_size=1)
    _, queued = pooler.hold_server(), pooler.connect()
    assert pooler.take_over()
    queued.send(wire.query("SELECT 2"))
    pooler.wait_for_pools(cl_waiting=1)
    old = pooler.retired.pop()
    old.kill()
    old.wait()
    assert wire.rows(queued.until("Z")) == [("2",)]


def test_an_old_process_finishes_its_transactions_if_the_new_one_dies(pooler):
    holder = pooler.hold_server()
    assert pooler.take_over()
    pooler.send_signal(signal.SIGKILL)
    pooler.wait()
    pooler.wait_for_log("lost the new process")
    holder.query("COMMIT")
    assert holder.until_closed()[-1].fields()["C"] == "57P01"
    assert pooler.retired[0].wait(PATIENCE) == 0


def test_upgrade_runs_the_installed_file_and_tells_systemd(make_pooler, binary, tmp_path):
    if "systemd: no" in subprocess.check_output([binary, "-V"], text=True):
        pytest.skip("built without libsystemd")
    pooler = make_pooler(pidfile="pid")
    pooler.binary = tmp_path / "installed"
    notices = []

    def install(program):
        pooler.binary.unlink(missing_ok=True)
        pooler.binary.symlink_to(program)

    def heard():
        """The next notice, and its sender."""
        text, ((*_, credentials),), *_ = manager.recvmsg(4096, 4096)
        notices.append((text.decode(), struct.unpack("iii", credentials)[0]))
        return notices[-1]

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(PATIENCE)
        install(binary)
        pooler.start(env={"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "2000000"},
                     wrapper=["sh", "-c", 'WATCHDOG_PID=$$ exec "$@"', "sh"])
        old, client = pooler.pid, pooler.connect()
        assert not pooler.take_over() and "use pgsluice ctl UPGRADE" in pooler.log
        install(shutil.which("false"))
        with pytest.raises(ServerError, match="exited before it had taken over"):
            pooler.console("UPGRADE")

        install(binary)
        subprocess.run([binary, "ctl", "-f", pooler.ini, "UPGRADE"], check=True, timeout=PATIENCE)
        new = int((pooler.directory / "pid").read_text())
        try:
            wait_until(lambda: heard() == (f"MAINPID={new}\nWATCHDOG=1", old), "the change")
            wait_until(lambda: heard() == ("WATCHDOG=1", new), "the watchdog to be fed")
            assert [sender for text, sender in notices if text == "READY=1"] == [old]
            assert pooler.wait() == 0
            assert client.value("SELECT 2") == "2"
        finally:
            os.kill(new, signal.SIGQUIT)
            wait_until(lambda: not is_running(new), "the new process to exit")
        assert "Sanitizer" not in pooler.log
