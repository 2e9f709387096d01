"""The process of a CheckedLoad. It takes requests and gives replies as lines of JSON.

One thread runs all clients, each of which is a generator. Logins block, and so have threads.
"""

import gc
import heapq
import json
import queue
import random
import selectors
import ssl
import sys
import time
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from . import crowd, wire
from .checked_load import (
    IDLE, IN_FLIGHT, LOGIN, QUEUED, READ, TABLE, TRANSACTION, WRITE, Answer, Failure, Plan,
)
from .client import Client, Endpoint, ServerError
from .process import PATIENCE

SETTING = "checked_load.owner"
TURNS_PER_SET = 10
TICK = 0.01  # seconds between looks at the logins
NO_SERVER_WAS_HAD = ("53S", "57P03")

# Yields a request, and is sent the replies up to ReadyForQuery.
Talk = Generator[bytes, list[wire.Message], None]


class Caller:
    def __init__(self, load: "Load", number: int, endpoint: Endpoint) -> None:
        self.load = load
        self.number = number
        self.endpoint = endpoint
        self.random = random.Random(number)
        self.begun = self.succeeded = 0
        self.sent = 0.0
        self.connection: Client | None = None
        self.talk: Talk | None = None
        self.input = b""
        self.replies: list[wire.Message] = []
        self.is_new = True
        self.owner = ""  # the value of SETTING
        self.status = "I"

    def log_in(self) -> Client:
        """On a thread of the logins."""
        self.sent = time.monotonic()
        return self.endpoint.connect()

    def adopt(self, login: "Future[Client]") -> None:
        try:
            self.connection = login.result()
        except ServerError as error:
            self.record(LOGIN, dict(error.fields), True)
        except (OSError, EOFError) as error:
            self.record(LOGIN, {"M": str(error)}, True)
        else:
            self.connection.socket.setblocking(False)
            self.load.selector.register(self.connection.socket, selectors.EVENT_READ, self)
            self.input, self.replies, self.is_new, self.status = b"", [], True, "I"
        self.load.rest(self)

    def sql(self, kind: str, token: str) -> str:
        shown = f"current_setting('{SETTING}')" if self.load.plan.sets else "''"
        if kind == READ:
            return f"SELECT {token}::text, {shown}"
        return f"INSERT INTO {TABLE} VALUES ({token}) RETURNING token, {shown}"

    def ask(self, request: bytes, expected: str) -> Talk:
        if (outline := wire.outline((yield request))) != expected:
            self.load.wrong.append(f"client {self.number}: {outline!r} for {expected!r}")

    def statement(self, kind: str, token: str, status: str) -> Talk:
        expected = f"D:{token},{self.owner} C Z:{status}"
        if self.load.plan.prepared:
            return self.ask(wire.run(kind, token) + wire.SYNC, f"2 {expected}")
        return self.ask(wire.query(self.sql(kind, f"'{token}'")), f"T {expected}")

    def set_up(self, token: str) -> Talk:
        """Begins again after an error, which leaves unknown how far it had come."""
        plan = self.load.plan
        if self.status != "I":
            yield from self.ask(wire.query("ROLLBACK"), "C Z:I")
        if plan.sets and (self.is_new or self.begun % TURNS_PER_SET == 0):
            yield from self.ask(wire.query(f"SET {SETTING} = 'of {token}'"), "C Z:I")
            self.owner = f"of {token}"
        if plan.prepared and self.is_new:
            for kind in {READ if each == READ else WRITE for each in plan.mix}:
                request = wire.close(kind) + wire.parse(kind, self.sql(kind, "$1")) + wire.SYNC
                yield from self.ask(request, "3 1 Z:I")
        self.is_new = False

    def turn(self) -> Talk:
        self.begun += 1
        token = f"{self.number}.{self.begun}"
        kind = self.random.choice(self.load.plan.mix)
        yield from self.set_up(token)
        if kind == TRANSACTION:
            yield from self.ask(wire.query("BEGIN"), "C Z:T")
            yield from self.statement(WRITE, token, "T")
        if kind == READ:
            yield from self.statement(READ, token, "I")
        else:
            self.load.in_doubt.add(token)
            yield from (self.statement(WRITE, token, "I") if kind == WRITE
                        else self.ask(wire.query("COMMIT"), "C Z:I"))
            self.load.in_doubt.remove(token)
            self.load.committed.append(token)
        self.succeeded += 1
        self.load.answers.append(Answer(kind, self.sent, time.monotonic()))

    def begin_turn(self) -> None:
        self.sent = time.monotonic()
        self.talk = self.turn()
        self.send(next(self.talk))

    def send(self, request: bytes) -> None:
        assert self.connection
        try:
            self.connection.socket.sendall(request)
        except OSError:
            self.read()  # which finds the reason

    def read(self) -> None:
        assert self.connection
        try:
            data = self.connection.socket.recv(1 << 16)
        except (BlockingIOError, ssl.SSLWantReadError):
            return
        except OSError:
            data = b""
        if not data:
            self.hang_up({"M": "the connection was closed"})
        self.input += data
        while self.connection and len(self.input) > max(
                4, size := int.from_bytes(self.input[1:5], "big")):
            message = wire.Message(chr(self.input[0]), self.input[5:size + 1])
            self.input = self.input[size + 1:]
            self.take(message)

    def take(self, message: wire.Message) -> None:
        if message.kind == "E" and message.fields()["S"] != "ERROR":
            self.hang_up(message.fields())
        elif message.kind in "NS":
            pass
        elif not self.talk:
            self.load.wrong.append(f"client {self.number}: {message} while idle")
        else:
            self.replies.append(message)
            if message.kind == "Z":
                self.status = message.body.decode()
                self.go_on(self.talk)

    def go_on(self, talk: Talk) -> None:
        replies, self.replies = self.replies, []
        if errors := wire.errors(replies):
            self.record(self.phase(errors[0]), errors[0], False)
        elif request := resume(talk, replies):
            self.send(request)
            return
        self.talk = None
        self.load.rest(self)

    def phase(self, error: dict[str, str]) -> str:
        if not self.talk:
            return IDLE
        return QUEUED if error.get("C", "").startswith(NO_SERVER_WAS_HAD) else IN_FLIGHT

    def record(self, phase: str, fields: dict[str, str], disconnected: bool) -> None:
        self.load.failures.append(Failure(
            self.number, phase, self.sent, time.monotonic(), fields.get("C", ""), fields["M"],
            disconnected))

    def hang_up(self, error: dict[str, str]) -> None:
        assert self.connection
        self.record(self.phase(error), error, True)
        self.load.selector.unregister(self.connection.socket)
        self.connection.close()
        self.connection = self.talk = None
        self.load.rest(self)


def resume(talk: Talk, replies: list[wire.Message]) -> bytes | None:
    try:
        return talk.send(replies)
    except StopIteration:
        return None


class Load:
    def __init__(self, endpoint: Endpoint, plan: Plan) -> None:
        self.plan = plan
        self.answers: list[Answer] = []
        self.failures: list[Failure] = []
        self.wrong: list[str] = []
        self.committed: list[str] = []
        self.in_doubt: set[str] = set()
        self.selector = selectors.DefaultSelector()
        self.agenda: list[tuple[float, int]] = []
        self.resting: set[int] = set()
        self.logins = ThreadPoolExecutor(16)
        self.logged_in: queue.SimpleQueue[tuple[Caller, Future[Client]]] = queue.SimpleQueue()
        self.is_finishing = False
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        self.callers = [
            Caller(self, n, replace(endpoint, tls=tls)
                   if int((n + 1) * plan.tls_share) > int(n * plan.tls_share) else endpoint)
            for n in range(plan.clients + plan.silent)]

    def rest(self, caller: Caller) -> None:
        if caller.number in self.resting:
            return
        self.resting.add(caller.number)
        if caller.number < self.plan.clients or not caller.succeeded:
            pause = caller.random.uniform(0, 2 * self.plan.clients / self.plan.rate)
            heapq.heappush(self.agenda, (time.monotonic() + pause, caller.number))

    def wake(self, caller: Caller) -> None:
        self.resting.remove(caller.number)
        if caller.connection:
            caller.begin_turn()
        else:
            self.logins.submit(caller.log_in).add_done_callback(
                lambda login: self.logged_in.put((caller, login)))

    def step(self) -> bool:
        """True if our owner has asked something."""
        while not self.logged_in.empty():
            caller, login = self.logged_in.get()
            caller.adopt(login)
        now = time.monotonic()
        while self.agenda and self.agenda[0][0] <= now and not self.is_finishing:
            self.wake(self.callers[heapq.heappop(self.agenda)[1]])
        due = self.agenda[0][0] - now if self.agenda and not self.is_finishing else TICK
        ready = [key.data for key, _ in self.selector.select(min(due, TICK))]
        for each in ready:
            if each and each.connection:
                each.read()
        return None in ready

    def start(self) -> None:
        for caller, login in [(each, self.logins.submit(each.log_in)) for each in self.callers]:
            login.result()
            caller.adopt(login)
        self.agenda.clear()
        self.resting.clear()
        for caller in self.callers:  # anew, or all would be overdue at once
            self.rest(caller)

    def finish(self) -> None:
        """Lets the turns end that have begun, and gives each silent client its last."""
        self.is_finishing = True
        for caller in self.callers[self.plan.clients:]:
            if caller.number in self.resting and caller.connection:
                self.wake(caller)
        deadline = time.monotonic() + PATIENCE
        while len(self.resting) < len(self.callers) and time.monotonic() < deadline:
            self.step()
        self.wrong += [f"client {each.number}: no reply" for each in self.callers if each.talk]


def reply(value: object) -> None:
    print(json.dumps(value), flush=True)


def main() -> None:
    # A full collection, over all the answers so far, would pass for a pause of the pooler's.
    gc.set_threshold(700, 10, 10**9)
    crowd.make_room()
    endpoint, plan = json.loads(input())
    load = Load(Endpoint(**endpoint), Plan(**plan))
    load.start()
    load.selector.register(sys.stdin, selectors.EVENT_READ)
    reply("started")
    while True:
        if not load.step():
            continue
        if json.loads(input()) == "finish":
            break
        reply([each.succeeded for each in load.callers[:load.plan.clients]])
    load.finish()
    reply([load.answers, load.failures, load.wrong, load.committed, list(load.in_doubt)])


if __name__ == "__main__":
    main()
