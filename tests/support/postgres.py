"""A throwaway PostgreSQL cluster."""

import contextlib
import os
import secrets
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from . import wire
from .client import Endpoint, ServerError
from .process import end, reserved_port, scratch_directory, spawn, wait_until

SUPERUSER = "postgres"

DEFAULT_SETTINGS: dict[str, object] = {
    "listen_addresses": "127.0.0.1,::1",
    "password_encryption": "scram-sha-256",
    "fsync": "off",
    "full_page_writes": "off",
    "synchronous_commit": "off",
    "timezone": "UTC",
}


def program(name: str) -> Path:
    """A PostgreSQL program: from PG_BINDIR, or else from where pg_config says they are."""
    directory = os.environ.get("PG_BINDIR") or subprocess.check_output(
        ["pg_config", "--bindir"], text=True
    )
    return Path(directory.strip(), name).absolute()


class Postgres:
    """Runs inside a `with` block, which then removes every trace of it.

    It listens on 127.0.0.1, ::1 and a socket in `directory`, all at `port`. Logins need
    SCRAM, unless a line of `hba` says otherwise; only the superuser on the socket needs
    nothing. Under root, it runs as nobody.
    """

    port: int
    directory: Path

    def __init__(
        self, settings: Mapping[str, object] | None = None, hba: Sequence[str] = ()
    ) -> None:
        self.settings = {**DEFAULT_SETTINGS, **(settings or {})}  # read by each start()
        self.password = secrets.token_hex(8)  # the superuser's
        self._hba = hba
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.port = stack.enter_context(reserved_port())
            self.directory = stack.enter_context(scratch_directory("postgres-", unprivileged=True))
            self._initdb()
            stack.callback(self.stop, signal.SIGQUIT)
            self.start()
            self.sql(f"ALTER ROLE {SUPERUSER} PASSWORD '{self.password}'")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _spawn(self, name: str, *arguments: str) -> "subprocess.Popen[bytes]":
        command = [str(program(name)), "-D", "data", *arguments]
        return spawn(command, self.directory / "log", unprivileged=True)

    def _initdb(self) -> None:
        options = ["--no-sync", "--auth=reject", "--encoding=UTF8", "--locale=C"]
        with self._spawn("initdb", "-U", SUPERUSER, *options) as initdb:
            if initdb.wait() != 0:
                raise RuntimeError(f"initdb failed:\n{self.log}")
        rules = [
            f"local all {SUPERUSER} trust",
            *self._hba,
            "local all all scram-sha-256",
            "host all all all scram-sha-256",
        ]
        (self.directory / "data/pg_hba.conf").write_text("\n".join(rules) + "\n")

    def start(self) -> None:
        """Returns once it takes logins."""
        settings = {**self.settings, "port": self.port, "unix_socket_directories": self.directory}
        self._process = self._spawn("postgres", *(f"--{k}={v}" for k, v in settings.items()))
        wait_until(self._is_ready, "PostgreSQL to start", timeout=60)

    def _is_ready(self) -> bool:
        if self._process is None or self._process.poll() is not None:
            raise RuntimeError(f"PostgreSQL exited:\n{self.log}")
        with contextlib.suppress(OSError, EOFError, ServerError):
            return bool(self.sql("SELECT 1"))
        return False

    def stop(self, how: int = signal.SIGINT) -> None:
        """SIGINT is a fast shutdown, SIGQUIT a crash."""
        if self._process:
            end(self._process, how)
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    @property
    def pid(self) -> int:
        assert self._process, "PostgreSQL is not running"
        return self._process.pid

    @property
    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    def endpoint(
        self,
        user: str = SUPERUSER,
        password: str | None = None,
        database: str = "postgres",
        host: str = "127.0.0.1",
    ) -> Endpoint:
        password = self.password if password is None else password
        return Endpoint(host, self.port, user, password, database)

    def sql(self, text: str, database: str = "postgres") -> list[wire.Row]:
        """Runs one Query as the superuser, on a connection of its own."""
        with self.endpoint(database=database, host=str(self.directory)).connect() as client:
            return client.query(text)
