"""Records what PostgreSQL answers to each message, and holds another connection to that.

A backend answers a sequence of messages in the same way however they are timed. So the
recording goes one message at a time, which tells the author of a program what state the session
is in, while the replay pipelines the same messages and cuts them anywhere.

Notifications may come later than they were recorded, and from another pid, but in the same order.
The replay waits for them before it goes on, as it may go on to UNLISTEN.

Each version of PostgreSQL has its own order for ParameterStatus, and 13 also reports values that
do not last. So what counts is their outcome by each ReadyForQuery, and that there are no more.
"""

import random
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import wire
from .client import Client
from .wire import Message

# The replies that can be the last one to each type of request. Other types get none.
LAST_REPLY = {
    "Q": "ZG",
    "F": "Z",
    "S": "Z",
    "P": "1E",
    "B": "2E",
    "C": "3E",
    "D": "TnE",
    "E": "CIsEG",
}
EXTENDED = "PBCDE"


class Step(NamedTuple):
    request: bytes
    replies: list[Message]
    flushed: bool  # a client may wait here for every reply so far


class Recorder:
    """Talks to a direct connection and keeps the `steps`."""

    def __init__(self, oracle: Client) -> None:
        self._oracle = oracle
        self.steps: list[Step] = []
        self.skipping = False  # until Sync, after an error
        self.copying = ""  # the type of the request whose COPY FROM STDIN is running
        self.is_in_pipeline = False  # since an Execute, with no Sync and no end of transaction
        self.is_after_query = False  # which left a transaction open, and nothing has run since
        self._flushed = True

    @property
    def status(self) -> str:
        return self._oracle.status

    def send(self, request: bytes) -> list[Message]:
        """Sends one message and returns its replies."""
        kind = chr(request[0])
        self._oracle.send(request, wire.FLUSH)
        self._flushed |= kind == "H"
        self.steps.append(Step(request, [], self._flushed))
        if self.copying:
            if kind in "cf":
                self.await_end_of_copy()
        elif kind in LAST_REPLY and (kind == "S" or not self.skipping):
            self._await_replies(kind)
        return self.steps[-1].replies

    def await_end_of_copy(self) -> None:
        """Call it after the message that makes a COPY fail before its CopyDone or CopyFail."""
        self._await_replies(self.copying)

    def _await_replies(self, kind: str) -> None:
        replies = [wire.masked(reply) for reply in self._oracle.until(LAST_REPLY[kind])]
        last = replies[-1].kind
        self.skipping = last == "E" and kind in EXTENDED
        self.copying = kind if last == "G" else ""
        if kind in "QFE":
            self.is_after_query = replies[-1] == Message("Z", b"T")
        self.is_in_pipeline |= kind == "E"
        self.is_in_pipeline &= kind != "S" and replies[-1] != Message("Z", b"I")
        self._flushed = last in "ZGE"
        step = self.steps.pop()
        self.steps.append(Step(step.request, step.replies + replies, self._flushed))


def cut(data: bytes, rng: random.Random) -> Iterator[bytes]:
    """The data in up to four pieces, with time between them for the reader to see each alone."""
    start = 0
    for end in sorted(rng.randint(0, len(data)) for _ in range(rng.choice([0, 0, 1, 3]))):
        yield data[start:end]
        time.sleep(0.0001)
        start = end
    yield data[start:]


class Difference(AssertionError):
    """The first reply that is not the recorded one, with the steps that led to it."""

    def __init__(self, steps: Sequence[Step], at: int, sent: int, want: object, got: object):
        lines = [f"step {at}, with steps up to {sent - 1} sent", f"want {want}", f"got  {got}"]
        for index in range(max(at - 25, 0), min(sent, at + 6)):
            request, replies, _ = steps[index]
            asked = Message(chr(request[0]), request[5:105])
            mark = ">" if index == at else " "
            lines.append(f"{mark}{index:4} {asked}  ->  {wire.outline(replies)[:100]}")
        super().__init__("\n".join(lines))


def _ends_idle(step: Step) -> bool:
    return step.replies[-1:] == [Message("Z", b"I")]


def _bursts(steps: Sequence[Step], rng: random.Random) -> Iterator[range]:
    """Runs of steps to send without waiting; their usual length changes as the program goes."""
    start = 0
    eagerness = 1.0
    is_notified = False
    for index, step in enumerate(steps, 1):
        is_notified |= any(reply.kind == "A" for reply in step.replies)
        must_wait = index == len(steps) or (is_notified and _ends_idle(step))
        is_notified &= not must_wait
        if must_wait or (step.flushed and rng.random() < eagerness):
            yield range(start, index)
            start = index
            eagerness = rng.choice([1.0, 1.0, 0.5, 0.15])


def _next_message(client: Client) -> Message | str:
    try:
        return wire.masked(client.receive())
    except (EOFError, OSError) as error:
        return repr(error)


class _Notifications:
    """Those of a recording that have yet to come."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._due = deque(
            (index, reply)
            for index, step in enumerate(steps)
            for reply in step.replies
            if reply.kind == "A"
        )

    def has_any_before(self, index: int) -> bool:
        return bool(self._due) and self._due[0][0] < index

    def take(self, got: Message | str, at: int, sent: int) -> None:
        index, want = self._due.popleft() if self._due else (at, None)
        if got != want or index >= sent:
            raise Difference(self._steps, min(index, at), sent, want, got)


class _Parameters:
    """What the recording has reported, and what the client has been told."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._want = dict(client.parameters)
        self._due = 0  # reports that may still come before the next ReadyForQuery

    def expect(self, report: Message) -> None:
        name, value, _ = report.body.decode(errors="replace").split("\0")
        self._want[name] = value
        self._due += 1

    def take(self) -> None:
        self._due -= 1

    def difference_at_ready(self) -> tuple[object, object] | None:
        due, self._due = self._due, 0
        want, got = self._want.items(), self._client.parameters.items()
        if want != got:
            return dict(want - got), dict(got - want)
        return ("no more ParameterStatus", f"{-due} more") if due < 0 else None


def _agree(want: Message, got: Message | str) -> bool:
    """A Bind that is miscounted and also in a failed transaction may be refused for either."""
    if isinstance(got, Message) and got.kind == "E" and got.fields()["C"] == "25P02":
        return want == got or b"\0Mbind message supplies" in want.body
    return want == got


def replay(client: Client, steps: Sequence[Step], rng: random.Random) -> None:
    """Raises Difference unless the client gets exactly the recorded replies."""
    notifications = _Notifications(steps)
    parameters = _Parameters(client)
    ahead = 0  # bytes of this burst that went out with the one before
    for burst in _bursts(steps, rng):
        data = b"".join(steps[index].request for index in burst)[ahead:]
        following = steps[burst.stop].request if burst.stop < len(steps) else b""
        ahead = rng.randrange(len(following)) if following and rng.random() < 0.1 else 0
        try:
            for piece in cut(data + following[:ahead], rng):
                client.send(piece)
        except ConnectionError:
            pass  # the replies will show how far it got, and why
        for index in burst:
            for want in (reply for reply in steps[index].replies if reply.kind != "A"):
                if want.kind == "S":
                    parameters.expect(want)
                    continue
                while isinstance(got := _next_message(client), Message) and got.kind in "AS":
                    if got.kind == "A":
                        notifications.take(got, index, burst.stop)
                    else:
                        parameters.take()
                if not _agree(want, got):
                    raise Difference(steps, index, burst.stop, want, got)
                if want.kind == "Z" and (difference := parameters.difference_at_ready()):
                    raise Difference(steps, index, burst.stop, *difference)
        while _ends_idle(steps[burst[-1]]) and notifications.has_any_before(burst.stop):
            notifications.take(_next_message(client), burst.stop - 1, burst.stop)
    client.send(wire.TERMINATE)
    if extra := client.until_closed():
        raise Difference(steps, len(steps) - 1, len(steps), "nothing more", extra)
