"""Child processes, their ports and directories, and waiting for conditions."""

import contextlib
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Seconds before a wait gives up. Only failures take this long, so it is generous.
PATIENCE = 20.0

# PostgreSQL and PgBouncer refuse to run as root.
UNPRIVILEGED = pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def wait_until(probe: Callable[[], T], what: str, timeout: float = PATIENCE) -> T:
    """Polls until `probe` gives a true value, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


@contextlib.contextmanager
def claimed_port(port: int) -> Iterator[int]:
    """Keeps other callers off a loopback port until the block ends. OSError if it is taken."""
    with socket.socket(socket.AF_UNIX) as lock:
        lock.bind(f"\0pgsluice-port-{port}")
        socket.create_server(("127.0.0.1", port)).close()
        yield port


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """Claims any port below those of outgoing connections, so it stays free across a restart."""
    with contextlib.ExitStack() as stack:
        port = 0
        while not port:
            with contextlib.suppress(OSError):
                port = stack.enter_context(claimed_port(15000 + secrets.randbelow(17000)))
        yield port


@contextlib.contextmanager
def scratch_directory(prefix: str, unprivileged: bool) -> Iterator[Path]:
    """A private directory, removed at the end, that the child process can write."""
    path = Path(tempfile.mkdtemp(prefix=prefix))
    try:
        if unprivileged and UNPRIVILEGED:
            os.chown(path, UNPRIVILEGED.pw_uid, UNPRIVILEGED.pw_gid)
        yield path
    finally:
        shutil.rmtree(path)


def spawn(
    command: Sequence[str | Path],
    log: Path,
    unprivileged: bool,
    env: Mapping[str, str] | None = None,
) -> "subprocess.Popen[bytes]":
    """Starts a program in the log's directory, with its output appended to the log.

    Ctrl-C does not reach it, so that its owner can stop it in order. It gets SIGQUIT when the
    calling thread ends, so that a killed owner leaves nothing running.
    """
    prefix = ["setpriv", "--pdeathsig=QUIT"]
    if unprivileged and UNPRIVILEGED:
        prefix += [f"--reuid={UNPRIVILEGED.pw_uid}", f"--regid={UNPRIVILEGED.pw_gid}"]
        prefix += ["--clear-groups"]
    with log.open("ab") as output:
        return subprocess.Popen(
            [*prefix, *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env={**environment(), **(env or {})},
            start_new_session=True,
        )


def environment() -> dict[str, str]:
    """Our environment without the PG* variables, which could point a child at a real server."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")}


def end(process: "subprocess.Popen[bytes]", signal: int) -> int:
    """Sends the signal and returns the exit status. A process that stays is killed."""
    process.send_signal(signal)
    try:
        return process.wait(PATIENCE)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()
