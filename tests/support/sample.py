"""What the demo and the benchmark share: pgbench's tables, a pooler before them, tidy exits."""

import contextlib
import os
import resource
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from .client import Endpoint
from .pooler import Pooler
from .postgres import Postgres, program

USER = "app"
DATABASE = "shop"
PASSWORD = secrets.token_hex(6)
POOL_SIZE = 20
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def prepare_process() -> None:
    """Any request to stop becomes one KeyboardInterrupt, so that clean-up runs undisturbed.

    Children inherit the most descriptors that we may have.
    """
    def interrupt(*_: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in STOP_SIGNALS:
        signal.signal(number, interrupt)
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def endpoint(server: Postgres | Pooler) -> Endpoint:
    return server.endpoint(USER, PASSWORD, DATABASE)


def client_threads(clients: int) -> int:
    return min(clients, len(os.sched_getaffinity(0)))


@contextlib.contextmanager
def running(
    target: Endpoint, name: str, *arguments: str | Path, stdin: int = subprocess.DEVNULL
) -> Iterator["subprocess.Popen[str]"]:
    """Runs a PostgreSQL client program, whose output is `stdout`. Exits if the program fails.

    The end of the block waits for the program, or kills it if the block raised.
    """
    with subprocess.Popen(
        [program(name), *arguments], env=target.env | {"LC_ALL": "C"}, text=True,
        stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True,
    ) as process:
        try:
            yield process
            assert process.stdout
            output = process.stdout.read()
        except BaseException:
            process.kill()
            raise
    if process.returncode != 0:
        sys.exit(f"{name} failed with status {process.returncode}:\n{output[-2000:]}")


def run(target: Endpoint, name: str, *arguments: str | Path,
        stdin: int = subprocess.DEVNULL) -> None:
    with running(target, name, *arguments, stdin=stdin):
        pass


@contextlib.contextmanager
def database(scale: int, settings: Mapping[str, object] | None = None) -> Iterator[Postgres]:
    with Postgres(settings) as postgres:
        postgres.sql(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        postgres.sql(f"CREATE DATABASE {DATABASE} OWNER {USER}")
        run(endpoint(postgres), "pgbench", "--initialize", "--quiet", f"--scale={scale}")
        yield postgres


def pooler(binary: str | Path, postgres: Postgres, settings: Mapping[str, object]) -> Pooler:
    """Transaction mode. The auth file holds the server's SCRAM secret, unless nobody is asked
    for a password: then there is no key to pass through, and it holds the password itself."""
    ((secret,),) = postgres.sql(f"SELECT rolpassword FROM pg_authid WHERE rolname = '{USER}'")
    return Pooler(
        binary,
        databases={DATABASE: f"host=127.0.0.1 port={postgres.port}"},
        passwords={USER: PASSWORD if settings.get("auth_type") == "trust" else str(secret)},
        settings={"pool_mode": "transaction", "default_pool_size": POOL_SIZE, **settings},
    )
