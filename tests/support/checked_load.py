"""A load of many clients in which every reply is checked and every commit is counted.

    with CheckedLoad(pooler.app(), clients=50, prepared=True) as load:
        load.wait_for_progress()
        ...                           # restart, fail over or upgrade something
        load.wait_for_progress()
    load.report.check(direct)         # the replies were right, and so is the table
    assert not load.report.failures

It runs in a process of its own (checked_clients.py), so that the caller cannot cause a pause.
Times are those of time.monotonic(). For commits to outlive a crash, the server needs
synchronous_commit = on.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from .client import Endpoint
from .process import PATIENCE, wait_until

TABLE = "checked_load"

# What a client does in one turn.
READ, WRITE, TRANSACTION = "read", "write", "transaction"

# Where a client was when it failed. QUEUED means that the pooler said that no server was had; to
# judge that from outside, compare Failure.sent with the time at which the server was gone.
LOGIN, IDLE, QUEUED, IN_FLIGHT = "login", "idle", "queued", "in flight"


@dataclass(frozen=True)
class Plan:
    clients: int = 20
    rate: float = 1000  # turns a second, of all clients together, while replies are prompt
    mix: tuple[str, ...] = (READ, READ, WRITE, TRANSACTION)  # READ alone needs no table
    tls_share: float = 0  # of the clients; they accept any certificate
    prepared: bool = False  # each client prepares its statements once, after login
    sets: bool = False  # each client changes a setting now and then, and every reply shows it
    silent: int = 0  # more clients, which have one turn at the start and one at the end


class Answer(NamedTuple):
    """A turn that succeeded."""

    kind: str
    sent: float
    ended: float


class Failure(NamedTuple):
    client: int
    phase: str
    sent: float  # when its turn or login began; for an idle client, its last turn
    ended: float
    sqlstate: str  # empty if the connection just closed
    message: str
    disconnected: bool  # then it logs in again


@dataclass(frozen=True)
class Report:
    answers: list[Answer]  # in the order in which they ended
    failures: list[Failure]
    wrong: list[str]  # replies that were not the request's
    committed: set[str]  # tokens whose commit was acknowledged
    in_doubt: set[str]  # and those whose commit was sent, with no word of the outcome

    def failed(self, *phases: str) -> list[Failure]:
        return [each for each in self.failures if each.phase in phases]

    @property
    def longest_pause(self) -> float:
        """Seconds that the slowest turn took."""
        return max(each.ended - each.sent for each in self.answers)

    def first_answer_after(self, moment: float, *kinds: str) -> float:
        """Seconds from `moment` until a turn, of one of these kinds if any, ended well."""
        return next(each.ended - moment for each in self.answers
                    if each.ended >= moment and (not kinds or each.kind in kinds))

    def check(self, server: Endpoint | None) -> None:
        """Asserts that replies were right, and that `server` has just the writes that it should."""
        assert self.answers, "nothing was answered"
        assert not self.wrong, f"{len(self.wrong)} wrong replies: {self.wrong[:5]}"
        if not server:
            assert not self.committed, "there are writes to check"
            return
        with server.connect() as client:
            rows = Counter(str(token) for token, in client.query(f"SELECT token FROM {TABLE}"))
        faults = {
            "acknowledged, but lost": self.committed - set(rows),
            "done twice": {token for token, count in rows.items() if count > 1},
            "done, but never committed": set(rows) - self.committed - self.in_doubt,
        }
        for fault, tokens in faults.items():
            assert not tokens, f"{len(tokens)} writes were {fault}: {sorted(tokens)[:5]}"


class CheckedLoad:
    """Runs inside a `with` block, which begins when all clients have logged in.

    The options are the fields of Plan. One that writes makes TABLE anew, through `endpoint`.
    """

    report: Report  # after the block

    def __init__(self, endpoint: Endpoint, **options: Any) -> None:
        self.endpoint = endpoint
        self.plan = Plan(**options)

    def __enter__(self) -> Self:
        if set(self.plan.mix) != {READ}:
            with self.endpoint.connect() as client:
                # No key, so that a write that is done twice shows.
                client.query(f"DROP TABLE IF EXISTS {TABLE}; CREATE TABLE {TABLE} (token text)")
        self._process = subprocess.Popen(
            [sys.executable, "-m", "support.checked_clients"], text=True,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        with contextlib.ExitStack() as stack:
            stack.callback(self._end)
            self._ask([asdict(replace(self.endpoint, tls=None)), asdict(self.plan)])
            stack.pop_all()
        return self

    def __exit__(self, problem: object, *_: object) -> None:
        try:
            if not problem:
                answers, failures, wrong, committed, in_doubt = self._ask("finish")
                self.report = Report(
                    [Answer(*each) for each in answers], [Failure(*each) for each in failures],
                    wrong, set(committed), set(in_doubt))
        finally:
            self._end()

    def _end(self) -> None:
        with self._process:
            self._process.kill()

    def _ask(self, request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise RuntimeError("the load has ended early")
        return json.loads(line)

    def wait_for_progress(self, turns: int = 2, timeout: float = PATIENCE) -> None:
        """Waits until each client but the silent ones has had so many more good turns."""
        before = self._ask("turns")
        wait_until(
            lambda: all(now >= then + turns for now, then in zip(self._ask("turns"), before)),
            "every client of the load to be answered", timeout)
