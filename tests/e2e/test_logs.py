"""The forms of the log: text, JSON, the journal's and syslog's. And when it cannot be written."""

import contextlib
import datetime
import json
import os
import re
import resource
import socket
import subprocess

import pytest

from support import wire
from support.client import Peer
from support.process import PATIENCE, wait_until

AS_JOURNAL = ["sh", "-c", 'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$@"', "sh"]


def knock(pooler, user):
    """Begins a login under a name given in bytes, and leaves."""
    packet = wire.startup({"user": "?" * len(user), "database": "app"})
    with Peer(pooler.app().open_socket()) as peer:
        peer.send(packet.replace(b"?" * len(user), user))
        peer.receive()


@pytest.mark.parametrize("flags, verbose, is_noisy", [
    (["-v"], 0, False), (["-v", "--verbose"], 0, True), (["-vv"], 1, True), ([], 2, True)])
def test_the_second_level_of_verbosity_adds_noise(make_pooler, flags, verbose, is_noisy):
    pooler = make_pooler(verbose=verbose)
    pooler.start([*flags, str(pooler.ini)])
    pooler.connect()
    assert ("] NOISE accepted descriptor" in pooler.log) == is_noisy


def test_every_json_line_parses_whatever_a_client_is_called(start_pooler):
    pooler = start_pooler(log_json="on")
    names = {'Zoë "q" \\'.encode(): 'Zoë "q" \\', b"a\nb": "a\\x0ab", b"caf\xe9": "caf\\xe9"}
    for name in names:
        knock(pooler, name)
    pid = pooler.pid
    pooler.stop()

    entries = [json.loads(line) for line in pooler.log_file.read_text().splitlines()]
    for entry in entries:
        assert list(entry) == ["time", "pid", "level", "message"]
        assert entry["pid"] == pid
        age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(entry["time"])
        assert abs(age) < datetime.timedelta(minutes=5)
    for shown in names.values():
        assert any(shown in entry["message"] for entry in entries)


def test_a_reload_changes_the_form(pooler):
    pooler.settings["log_json"] = 1
    pooler.reload()
    assert '"level":"LOG","message":"configuration reloaded"}\n' in pooler.log


def test_the_journal_gets_a_priority_and_the_file_a_whole_line(make_pooler):
    pooler = make_pooler(logfile="file.log", pkt_buf=4096)
    pooler.start(wrapper=AS_JOURNAL)
    pooler.connect()
    assert f"<6>listening on 127.0.0.1:{pooler.port}" in pooler.log.splitlines()
    assert re.search(r"^<4>.*pkt_buf", pooler.log, re.MULTILINE)
    assert f"[{pooler.pid}] LOG listening on" in (pooler.directory / "file.log").read_text()


def test_a_journal_that_is_not_our_stderr_changes_nothing(make_pooler):
    pooler = make_pooler()
    pooler.start(env={"JOURNAL_STREAM": "8:12345"})
    pooler.wait_for_log(f"[{pooler.pid}] LOG listening on")


@pytest.fixture
def syslogd(tmp_path):
    """A socket, and a wrapper under which that is /dev/log."""
    wrapper = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" /dev && exec "$@"', tmp_path]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
        pytest.skip("mount namespaces are not allowed here")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.bind(str(tmp_path / "log"))
        sock.settimeout(PATIENCE)
        yield sock, wrapper


def next_with(sock, text):
    while text not in (message := sock.recv(65536).decode()):
        pass
    return message


def test_syslog_gets_the_message_alone_under_the_ident_and_facility_in_force(make_pooler, syslogd):
    sock, wrapper = syslogd
    pooler = make_pooler(syslog=1, log_connections=0, log_disconnections=0)
    pooler.start(wrapper=wrapper)
    assert re.match(rf"<30>.* pgbouncer\[{pooler.pid}\]: process up", next_with(sock, "process up"))

    pooler.settings |= {"syslog_ident": "pool %s", "syslog_facility": "Local3"}
    pooler.reload()
    assert re.fullmatch(r"<158>.* pool %s\[\d+\]: configuration reloaded",
                        next_with(sock, "reloaded"))


def flood(pooler):
    """Has it log more than a pipe and the pooler hold between them."""
    while pooler.log_file.stat().st_size < 1200000:
        knock(pooler, b"\1" * 127)


def serves_and_reloads(pooler):
    pooler.reload()
    return pooler.connect().value("SELECT 1") == "1"


@pytest.fixture
def fifo(tmp_path):
    """Its path, and a function that returns all that it has been given so far."""
    path = tmp_path / "fifo"
    os.mkfifo(path)
    given = bytearray()

    def read():
        while data := reader.read():
            given.extend(data)
        return given.decode()

    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        yield path, read


@pytest.mark.threaded
@pytest.mark.parametrize("target", ["logfile", "standard error"])
def test_a_pipe_that_is_not_read_costs_only_its_own_lines(make_pooler, fifo, target):
    path, read = fifo
    pooler = make_pooler(logfile=path if target == "logfile" else "log")
    pooler.start(wrapper=[] if target == "logfile" else ["sh", "-c", 'exec "$@" 2>"$0"', path])
    flood(pooler)
    assert serves_and_reloads(pooler)
    assert f"lines for {target} are being lost: its reader is not keeping up" in pooler.log

    notice = rf"WARNING (\d+) lines for {target} were lost: its reader is not keeping up\n"
    wait_until(lambda: re.search(notice, read()) or pooler.reload(), "word of the loss")
    pooler.stop()
    lost = sum(map(int, re.findall(notice, read())))
    assert len(re.findall("(?m)^(?!.* lost: ).+", pooler.log)) == lost + len(
        re.findall("(?m)^(?!.* lost: ).+", read()))


def test_a_pipe_that_is_not_read_does_not_keep_it_from_exiting(start_pooler, fifo):
    pooler = start_pooler(logfile=fifo[0])
    flood(pooler)
    pooler.console("SHUTDOWN WAIT_FOR_SERVERS")
    assert pooler.wait() == 0


def test_a_syslog_that_is_not_read_stalls_nobody(make_pooler, syslogd):
    pooler = make_pooler(syslog=1)
    pooler.start(wrapper=syslogd[1])
    flood(pooler)
    assert serves_and_reloads(pooler)
    assert "lines for syslog are being lost" in pooler.log


def test_a_full_disk_costs_only_lines_and_the_log_says_how_many(make_pooler):
    pooler = make_pooler(logfile="file.log")
    file = pooler.directory / "file.log"
    file.write_text("earlier\n" * 10000)
    pooler.start()
    with contextlib.ExitStack() as stack:
        before = resource.prlimit(pooler.pid, resource.RLIMIT_FSIZE)
        stack.callback(resource.prlimit, pooler.pid, resource.RLIMIT_FSIZE, before)
        resource.prlimit(pooler.pid, resource.RLIMIT_FSIZE, (file.stat().st_size + 4, before[1]))
        assert serves_and_reloads(pooler)
        assert pooler.log.count("lines for logfile are being lost: File too large") == 1
    pooler.reload()
    assert re.search(r"\n\d{4}\n[^\n]* WARNING \d+ lines for logfile were lost: File too large\n",
                     file.read_text())
