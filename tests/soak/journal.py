"""What every thread of a soak writes down, and the judgement of errors by the faults of their time.

No error is tolerated as such. Each needs a fault that was under way, and that is documented to
do that harm to that client.
"""

import contextlib
import enum
import math
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from support.checked_clients import NO_SERVER_WAS_HAD

# Seconds from the end of a fault in which the pooler may still be finding out.
AFTERMATH = 1.0
# Seconds after which a request counts as never answered.
SILENCE = 60.0

CONNECTION_ENDED = ("", "08000", "08001", "08003", "08006", "57P01", "57P02")
# These share 08P01 with violations of the protocol.
DISCONNECTIONS = ("server conn crashed?", "admin forced disconnect")


class Harm(enum.Flag):
    NONE = 0
    REFUSAL = enum.auto()  # no server was had in time
    LISTENER_LOST = enum.auto()
    CLIENT_LOST = enum.auto()
    CONSOLE_LOST = enum.auto()
    OUTAGE = REFUSAL | LISTENER_LOST | CLIENT_LOST


def harm_of(sqlstate: str, message: str, listens: bool = False) -> Harm:
    """NONE is for an error that no fault explains. libpq gives no SQLSTATE at a login."""
    if sqlstate.startswith(NO_SERVER_WAS_HAD) or "query_wait_timeout" in message:
        return Harm.REFUSAL
    if sqlstate in CONNECTION_ENDED or any(text in message for text in DISCONNECTIONS):
        return Harm.LISTENER_LOST if listens else Harm.CLIENT_LOST
    return Harm.NONE


class Mishap(NamedTuple):
    client: str
    harm: Harm
    since: float  # when the client was last known to be well
    noticed: float
    message: str


@dataclass
class Excuse:
    harm: Harm
    client: str | None  # None is any
    start: float
    end: float = math.inf

    def covers(self, mishap: Mishap) -> bool:
        return (bool(mishap.harm & self.harm) and self.client in (None, mishap.client)
                and self.start <= mishap.noticed and mishap.since <= self.end + AFTERMATH)


class Journal:
    def __init__(self) -> None:
        self.wrong: list[str] = []
        self.committed: set[str] = set()
        self.in_doubt: set[str] = set()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._excuses: list[Excuse] = []
        self._lock = threading.Lock()

    def count(self, who: str, what: str, number: int = 1) -> None:
        with self._lock:
            self._counts[who, what] += number

    def counts(self) -> Counter[tuple[str, str]]:
        with self._lock:
            return self._counts.copy()

    def complain(self, text: str, moment: float | None = None) -> None:
        """With the time of day, by which to find it in the logs."""
        ago = time.monotonic() - moment if moment else 0
        self.wrong.append(f"{time.strftime('%T', time.gmtime(time.time() - ago))} UTC {text}")

    @contextlib.contextmanager
    def excusing(self, harm: Harm, client: str | None = None) -> Iterator[None]:
        self._excuses.append(excuse := Excuse(harm, client, time.monotonic()))
        try:
            yield
        finally:
            excuse.end = time.monotonic()

    def judge(self, mishap: Mishap) -> None:
        if any(excuse.covers(mishap) for excuse in reversed(self._excuses)):
            self.count("errors that a fault explains", str(mishap.harm.name).lower())
        else:
            self.complain(f"{mishap.client}: no fault explains {mishap.message}", mishap.noticed)

    def check(self) -> None:
        assert not self.wrong, "\n".join(["what went wrong, in order:", *self.wrong[:20]])

    @contextlib.contextmanager
    def repeating(self, *steps: Callable[[], None]) -> Iterator[None]:
        """Calls each over and over on a thread of its own, until the block ends."""
        def repeat(step: Callable[[], None]) -> None:
            try:
                while not ending.is_set():
                    step()
            except Exception:
                self.complain(traceback.format_exc())

        ending = threading.Event()
        threads = [threading.Thread(target=repeat, args=[step], daemon=True) for step in steps]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            ending.set()
        for thread in threads:
            thread.join()
