"""A pooler process, pgsluice or PgBouncer, on a generated configuration."""

import contextlib
import functools
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from .client import Endpoint
from .process import PATIENCE, end, reserved_port, scratch_directory, spawn, wait_until

ADMIN = "admin"
ADMIN_PASSWORD = "admin-secret"
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")

Table = list[dict[str, str | None]]


@functools.cache
def is_pgbouncer(binary: Path) -> bool:
    """Goes by the usage text, since pgsluice's version string also names PgBouncer."""
    usage = subprocess.run([binary, "--help"], capture_output=True, text=True).stdout
    return "pgbouncer" in usage.lower() and "pgsluice" not in usage.lower()


class Pooler:
    """Runs inside a `with` block, whose end raises unless the process exits cleanly.

    `databases` and `users` are those sections of the ini, and `settings` is [pgbouncer], over
    defaults that make it listen on 127.0.0.1 and in `directory`, at `port`. A setting of None
    is left out. `passwords` is the auth file, to which the console user ADMIN is added.
    To change any of the four, edit the attribute and call reload().

    For other command lines, call prepare() in place of `with`, then start(arguments), and
    close() at the end.
    """

    port: int
    directory: Path

    def __init__(
        self,
        binary: str | Path,
        databases: Mapping[str, str],
        passwords: Mapping[str, str],
        settings: Mapping[str, object] | None = None,
        users: Mapping[str, str] | None = None,
    ) -> None:
        self.binary = Path(shutil.which(binary) or binary).absolute()
        self.is_pgbouncer = is_pgbouncer(self.binary)
        self.databases = dict(databases)
        self.passwords = {ADMIN: ADMIN_PASSWORD, **passwords}
        self.settings = dict(settings or {})
        self.users = dict(users or {})
        self.workloads: dict[str, str] = {}  # that section, which PgBouncer lacks
        self._process: subprocess.Popen[bytes] | None = None
        self.retired: list[subprocess.Popen[bytes]] = []  # that take_over() has replaced
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def prepare(self) -> None:
        """Takes a port and a directory, and writes the files."""
        self.port = self._cleanup.enter_context(reserved_port())
        self.directory = self._cleanup.enter_context(
            scratch_directory("pooler-", unprivileged=self.is_pgbouncer)
        )
        self.ini = self.directory / "pooler.ini"
        self.auth_file = self.directory / "userlist.txt"
        self.log_file = self.directory / "log"
        self.log_file.touch()
        self.write_config()

    def close(self) -> None:
        with self._cleanup:
            try:
                self.stop()
            finally:
                statuses = [end(old, signal.SIGQUIT) for old in self.retired]
            assert not any(statuses), f"old processes ended with {statuses}:\n{self.log[-20000:]}"

    def write_config(self) -> None:
        defaults = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": self.directory,
            "auth_type": "scram-sha-256",
            "auth_file": self.auth_file,
            "admin_users": ADMIN,
        }
        sections: dict[str, Mapping[str, object]] = {
            "databases": self.databases,
            "users": self.users,
            "pgbouncer": defaults | self.settings,
        }
        if self.workloads:
            sections["workloads"] = self.workloads
        with self.ini.open("w", encoding="utf-8") as ini:
            for section, entries in sections.items():
                print(f"[{section}]", file=ini)
                ini.writelines(f"{k} = {v}\n" for k, v in entries.items() if v is not None)
        with self.auth_file.open("w", encoding="utf-8") as auth_file:
            for entry in self.passwords.items():
                print(*('"' + part.replace('"', '""') + '"' for part in entry), file=auth_file)

    def start(
        self,
        arguments: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
        listening: str = "",
    ) -> None:
        """Returns once `port` accepts. `wrapper` is a command that execs, such as prlimit.

        The port is not tried until the log holds `listening`: a well-known one may be another's.
        """
        command = [*wrapper, str(self.binary), *(arguments or [str(self.ini)])]
        self._process = spawn(command, self.log_file, self.is_pgbouncer, env)
        wait_until(lambda: self._is_listening(listening), "the pooler to listen")

    def take_over(self, wrapper: Sequence[str] = ()) -> bool:
        """Runs a new process with -R, on the files as they are. False if that has exited."""
        assert self._process, "the pooler is not running"
        new = spawn([*wrapper, self.binary, "-R", self.ini], self.log_file, False)
        news = f"process {new.pid} has taken over"
        wait_until(lambda: news in self.log or new.poll() is not None, "the take-over")
        if news not in self.log:
            return False
        self.retired.append(self._process)
        self._process = new
        return True

    def _is_listening(self, announcement: str) -> bool:
        if not self.running:
            raise RuntimeError(f"the pooler exited with status {self.wait()}:\n{self.log}")
        return announcement in self.log and self.endpoint(ADMIN).accepts()

    def stop(self) -> None:
        """Ends it at once. Raises if it has crashed, or a sanitizer has reported."""
        if not self._process:
            return
        # PgBouncer before 1.23 has no handler for SIGQUIT, and later ones wait after SIGTERM.
        tolerated = -signal.SIGQUIT if self.is_pgbouncer else 0
        status = end(self._process, signal.SIGQUIT)
        self._process = None
        if status not in (0, tolerated) or SANITIZER_REPORT.search(self.log):
            raise AssertionError(f"unclean exit, status {status}:\n{self.log[-20000:]}")

    def wait(self) -> int:
        """Waits for it to exit by itself, and returns the status, which the caller judges."""
        assert self._process, "the pooler is not running"
        status = self._process.wait(PATIENCE)
        self._process = None
        assert not SANITIZER_REPORT.search(self.log), self.log[-20000:]
        return status

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        assert self._process, "the pooler is not running"
        return self._process.pid

    def send_signal(self, number: int) -> None:
        os.kill(self.pid, number)

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def wait_for_log(self, text: str) -> None:
        wait_until(lambda: text in self.log, f"{text!r} in the log")

    def memory(self, field: str = "VmRSS") -> int:
        """Bytes, by a field of /proc/PID/status. VmHWM is the peak of VmRSS."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024

    @property
    def is_sanitized(self) -> bool:
        """Then most of its memory is the sanitizer's."""
        return re.search(rb"__[at]san_init", self.binary.read_bytes()) is not None

    def cpu_seconds(self) -> float:
        """User and system time of all its threads."""
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def endpoint(
        self,
        user: str,
        password: str | None = None,
        database: str = "pgbouncer",
        host: str = "127.0.0.1",
    ) -> Endpoint:
        """The password defaults to the user's entry in the auth file."""
        password = self.passwords.get(user, "") if password is None else password
        return Endpoint(host, self.port, user, password, database)

    def console(self, command: str) -> Table:
        """Runs one command as ADMIN, on a connection of its own. Raises ServerError."""
        with self.endpoint(ADMIN).connect() as client:
            return client.table(command)

    def reload(self) -> None:
        self.write_config()
        self.console("RELOAD")

    def pool_count(self, *columns: str) -> int:
        """The sum of these columns of SHOW POOLS over every pool but the console's."""
        pools = [pool for pool in self.console("SHOW POOLS") if pool["database"] != "pgbouncer"]
        return sum(int(pool[column] or 0) for pool in pools for column in columns)

    def wait_for_pools(self, **counts: int) -> None:
        """For example wait_for_pools(cl_waiting=1)."""
        wait_until(
            lambda: all(self.pool_count(column) == count for column, count in counts.items()),
            f"SHOW POOLS to give {counts}",
        )
