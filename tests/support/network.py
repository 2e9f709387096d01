"""Two network namespaces of our own, and a link between them that can be dropped in silence."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Self

CLONE_NEWNET = 0x40000000
NEAR, FAR = "192.0.2.1", "192.0.2.2"
FAR_HARDWARE, NOBODYS_HARDWARE = "02:00:00:00:00:02", "02:00:00:00:00:03"
CURRENT = Path("/proc/thread-self/ns/net")

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), "could not change the network namespace")


@contextlib.contextmanager
def _returning() -> Iterator[None]:
    with CURRENT.open() as home:
        try:
            yield
        finally:
            if os.fstat(home.fileno()).st_ino != CURRENT.stat().st_ino:
                _check(_libc.setns(home.fileno(), CLONE_NEWNET))


class Namespace:
    def __init__(self) -> None:
        with _returning():
            _check(_libc.unshare(CLONE_NEWNET))
            self.file = CURRENT.open()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """For this thread, and for the sockets and processes that it makes meanwhile."""
        with _returning():
            _check(_libc.setns(self.file.fileno(), CLONE_NEWNET))
            yield

    def ip(self, *commands: str) -> None:
        with self.entered():
            done = subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True,
                                  capture_output=True)
        if done.returncode != 0:
            raise OSError(f"ip failed: {done.stderr}")


class Network:
    """The `with` block runs in `near`. Entering it raises OSError without the privilege."""

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.near = Namespace()
            stack.callback(self.near.file.close)
            self.far = Namespace()
            stack.callback(self.far.file.close)
            self.near.ip(
                f"link add near type veth peer name far address {FAR_HARDWARE}"
                f" netns /proc/{os.getpid()}/fd/{self.far.file.fileno()}",
                f"address add {NEAR}/24 dev near", "link set near up", "link set lo up")
            self.far.ip("link set far up", "link set lo up")
            self.mend()
            stack.enter_context(self.near.entered())
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def drop(self) -> None:
        self.far.ip(f"address del {FAR}/24 dev far")

    def drop_outwards(self) -> None:
        """What `far` sends still arrives."""
        self._send_to(NOBODYS_HARDWARE)

    def mend(self) -> None:
        self._send_to(FAR_HARDWARE)
        self.far.ip(f"address replace {FAR}/24 dev far")

    def _send_to(self, hardware: str) -> None:
        """For good, since a neighbour that is not found would give an error."""
        self.near.ip(f"neighbour replace {FAR} lladdr {hardware} dev near nud permanent")
