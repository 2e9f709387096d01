"""The command line, refusals to start, and the process's files and limits."""

import fcntl
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import wire
from support.client import Peer, sasl_initial_response
from support.process import PATIENCE, UNPRIVILEGED, environment, wait_until


@pytest.fixture
def run(binary):
    """Runs a command line that is expected to exit by itself."""
    return lambda *arguments: subprocess.run(
        [binary, *arguments], capture_output=True, text=True, timeout=PATIENCE, env=environment()
    )


@pytest.fixture
def refusal(run):
    def stderr_of(*arguments):
        result = run(*arguments)
        assert (result.returncode, result.stdout) == (1, ""), result.stderr
        assert "Sanitizer" not in result.stderr
        return result.stderr

    return stderr_of


@pytest.mark.parametrize(
    "option, pattern",
    [
        ("-V", r"PgBouncer 1\.25\.2 \(pgsluice [\d.]+\)\nlibevent 2.*\ntls: OpenSSL 3.*\nlibpq \d"),
        ("--help", r"(?s).*Usage:.*FILE\.ini"),
        ("--manual", r"(?s).*\.TH PGSLUICE\.INI 5.*pool_mode"),
    ],
)
def test_information_is_printed_without_a_file(run, option, pattern):
    result = run(option)
    assert result.returncode == 0
    assert re.match(pattern, result.stdout)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "give a configuration file"),
        (["a.ini", "b.ini"], "not more"),
        (["-qx", "a.ini"], "unknown option -x"),
        (["a.ini", "-u"], "-u needs a value"),
        (["--json", "a.ini"], "--json is not an option of the pooler"),
        (["check"], "give a configuration file"),
        (["check", "-d", "a.ini"], "--daemon is not an option of check"),
        (["check", "-U", "app", "a.ini"], "need --connect"),
        (["ctl", "--json"], "give a console command"),
        (["-q", "/nonexistent.ini"], "/nonexistent.ini"),
        (["--", "-nonexistent.ini"], "-nonexistent.ini"),
        (["--password=hunter2"], "unknown option --password"),
        (["postgre://app:hunter2@127.0.0.1/app"], "begins with postgresql://"),
        (["host=127.0.0.1 password=hunter2"], "begins with postgresql://"),
        (["postgresql://app:hunter2%zz@127.0.0.1/app"], "could not parse the URI"),
    ],
)
def test_a_bad_command_line_is_explained_without_its_password(refusal, arguments, message):
    stderr = refusal(*arguments)
    assert message in stderr
    assert "hunter2" not in stderr


def test_a_bad_setting_is_named_with_its_line_and_the_nearest_name(make_pooler, refusal):
    pooler = make_pooler(pool_mod="session")
    line = pooler.ini.read_text().splitlines().index("pool_mod = session") + 1
    expected = f'{pooler.ini}:{line}: unknown setting "pool_mod"; did you mean "pool_mode"?'
    assert expected in refusal(pooler.ini)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"listen_addr": None, "unix_socket_dir": ""}, "nowhere to listen"),
        ({"unix_socket_dir": "/nonexistent"}, "cannot listen on unix:/nonexistent/"),
        ({"unix_socket_group": "no-such-group"}, "no-such-group"),
        ({"logfile": "/nonexistent/log"}, "/nonexistent/log"),
        ({"pidfile": "/nonexistent/pid"}, "/nonexistent/pid"),
        ({"user": "no-such-user"}, 'cannot run as "no-such-user"'),
    ],
)
def test_a_setting_that_cannot_be_met_stops_the_start(make_pooler, refusal, settings, message):
    assert message in refusal(make_pooler(**settings).ini)


def with_pidfile(pooler):
    pidfile = pooler.settings["pidfile"] = pooler.directory / "pid"
    pooler.write_config()
    return pidfile


def test_a_port_in_use_stops_the_start_and_leaves_no_files(make_pooler, refusal):
    pooler = make_pooler()
    with_pidfile(pooler)
    before = set(pooler.directory.iterdir())
    with socket.create_server(("127.0.0.1", pooler.port)):
        assert f"cannot listen on 127.0.0.1:{pooler.port}" in refusal(pooler.ini)
    assert set(pooler.directory.iterdir()) == before


def test_a_second_instance_is_refused_and_harms_nothing(make_pooler, refusal):
    pooler = make_pooler(so_reuseport=1)
    pidfile = with_pidfile(pooler)
    pooler.start()
    assert f"process {pooler.pid} is still running" in refusal(pooler.ini)

    del pooler.settings["pidfile"]
    pooler.write_config()
    assert "in use" in refusal(pooler.ini)
    assert pidfile.read_text() == f"{pooler.pid}\n"
    assert pooler.app(host=str(pooler.directory)).accepts()


@pytest.mark.parametrize("absent", [[], ["pidfile"], ["pidfile", "unix_socket_dir"]])
def test_reboot_starts_plainly_or_takes_over(make_pooler, absent):
    pooler = make_pooler()
    with_pidfile(pooler)
    pooler.settings |= dict.fromkeys(absent, "")
    pooler.write_config()
    pooler.start(["-R", str(pooler.ini)])
    assert pooler.take_over()
    assert pooler.connect().value("SELECT 1") == "1"


def test_a_daemon_is_serving_when_its_command_returns(make_pooler, run):
    pooler = make_pooler()
    pooler.settings["logfile"] = pooler.log_file
    pidfile = with_pidfile(pooler)
    # This returns only once the daemon has let go of the output pipes too.
    result = run("-d", pooler.ini)
    pid = int(pidfile.read_text())
    try:
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
        assert os.getsid(pid) == pid
        assert f"[{pid}] LOG process up" in pooler.log
        assert pooler.connect().value("SELECT 1") == "1"
    finally:
        os.kill(pid, signal.SIGQUIT)
        wait_until(lambda: not pidfile.exists(), "the daemon to exit")


def test_a_daemon_that_cannot_start_says_why_and_fails_its_command(make_pooler, refusal):
    pooler = make_pooler()
    assert "-d needs pidfile" in refusal("-d", pooler.ini)
    pidfile = with_pidfile(pooler)
    with socket.create_server(("127.0.0.1", pooler.port)):
        assert "cannot listen on" in refusal("-d", pooler.ini)
    assert not pidfile.exists()


def test_what_a_crash_leaves_is_replaced_and_an_exit_leaves_nothing(make_pooler):
    pooler = make_pooler()
    pidfile = with_pidfile(pooler)
    before = set(pooler.directory.iterdir())
    pooler.start()
    pooler.send_signal(signal.SIGKILL)
    pooler.wait()

    pooler.start()
    assert pidfile.read_text() == f"{pooler.pid}\n"
    assert pooler.app(host=str(pooler.directory)).accepts()
    pooler.stop()
    assert set(pooler.directory.iterdir()) == before


def test_a_file_that_is_no_pidfile_is_kept(make_pooler, refusal):
    pooler = make_pooler()
    pidfile = with_pidfile(pooler)
    pidfile.write_text("precious")
    assert "other than a process id" in refusal(pooler.ini)
    assert pidfile.read_text() == "precious"


def test_quiet_may_follow_the_file_and_leaves_the_start_up_lines_to_the_logfile(make_pooler):
    pooler = make_pooler(logfile="file.log")
    pooler.start([str(pooler.ini), "-q"])
    logfile = pooler.directory / "file.log"
    wait_until(lambda: "LOG process up: PgBouncer" in logfile.read_text(), "the last line")
    for line in (f"127.0.0.1:{pooler.port}", f"unix:{pooler.directory}/.s.PGSQL.{pooler.port}"):
        assert f"[{pooler.pid}] LOG listening on {line}\n" in logfile.read_text()
    assert ("running as root" in logfile.read_text()) == (os.geteuid() == 0)
    assert pooler.log == ""


@pytest.mark.skipif(not UNPRIVILEGED, reason="only root can change its user")
def test_the_user_option_overrides_the_file_and_drops_root_for_good(make_pooler):
    pooler = make_pooler(user="root")
    pidfile = with_pidfile(pooler)
    uid, gid = UNPRIVILEGED.pw_uid, UNPRIVILEGED.pw_gid
    os.chown(pooler.directory, uid, gid)
    # LeakSanitizer cannot inspect a process that has changed its user.
    pooler.start(["-u", UNPRIVILEGED.pw_name, str(pooler.ini)], {"ASAN_OPTIONS": "detect_leaks=0"})
    status = Path(f"/proc/{pooler.pid}/status").read_text()
    ids = dict(re.findall(r"^(Uid|Gid|Groups):(.*)", status, re.MULTILINE))
    assert set(ids["Uid"].split()) == {str(uid)}
    assert set(ids["Gid"].split() + ids["Groups"].split()) == {str(gid)}
    assert pidfile.stat().st_uid == uid
    assert "running as root" not in pooler.log


def descriptor_limit(soft, hard):
    """A wrapper under which not even root can raise the hard limit."""
    powerless = ["setpriv", "--bounding-set=-sys_resource"] if UNPRIVILEGED else []
    return ["prlimit", f"--nofile={soft}:{hard}", *powerless]


@pytest.mark.parametrize("clients, warns", [(500, False), (5000, True)])
def test_the_descriptor_limit_is_raised_or_the_log_says_why_not(make_pooler, clients, warns):
    pooler = make_pooler(max_client_conn=clients)
    pooler.start(wrapper=descriptor_limit(128, 1024))
    limits = Path(f"/proc/{pooler.pid}/limits").read_text()
    assert re.search(r"Max open files +1024 +1024", limits)
    assert ("cannot raise the file descriptor limit from 1024" in pooler.log) == warns


def test_the_estimate_of_descriptors_counts_each_workers_own(make_pooler):
    spare = []
    for workers in 1, 16:
        pooler = make_pooler(workers=workers)
        pooler.start()
        expected = int(re.search(r"max expected fd use: (\d+)", pooler.log)[1])
        spare.append(expected - len(os.listdir(f"/proc/{pooler.pid}/fd")))

    # Less than one for each worker, as either may have a file open just now.
    assert spare[0] - spare[1] < 15


def salt_shown_for(pooler, user):
    with pooler.app(user).open_socket() as sock:
        peer = Peer(sock)
        peer.send(wire.startup({"user": user, "database": "app"}))
        peer.receive()
        peer.send(sasl_initial_response(b"n,,n=,r=nonce"))
        return re.search(rb",s=([^,]+)", peer.receive().body)[1]


def test_an_unknown_user_is_shown_the_same_salt_after_a_restart(pooler):
    salt = salt_shown_for(pooler, "stranger")
    pooler.stop()
    pooler.start()
    assert salt_shown_for(pooler, "stranger") == salt != salt_shown_for(pooler, "another")


@pytest.mark.parametrize(
    "uri, shown",
    [
        ("postgresql://app:hunter2@127.0.0.1:1/app", "postgresql://app:xxxxxxx@127.0.0.1:1/app"),
        ("postgres://127.0.0.1/app?password=hunter2", "postgres://127.0.0.1/app?xxxxxxxxxxxxxxxx"),
    ],
)
def test_ps_does_not_show_the_password_of_a_uri(binary, uri, shown):
    # A full pipe holds it at its first log line, before it listens.
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    command = [binary, "-u", "no-such-user", uri]
    with subprocess.Popen(command, stderr=writer, env=environment()) as process:
        os.close(writer)
        with open(reader, "rb") as log:
            cmdline = Path(f"/proc/{process.pid}/cmdline")
            wait_until(lambda: cmdline.read_text().endswith(f"\0{shown}\0"), "the wiped URI")
            assert b"hunter2" not in log.read()
