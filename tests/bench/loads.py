"""The kinds of load. Each drives one running pooler for some seconds and returns its figures."""

import contextlib
import os
import resource
import signal
import ssl
import statistics
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from support import sample, wire
from support.client import Client, Endpoint
from support.pooler import Pooler
from support.postgres import Postgres
from support.process import end, spawn

from . import metrics
from .metrics import Figures
from .scripts import generated_rows


@dataclass(frozen=True)
class Target:
    """What clients connect to. Without a pooler, the pooler's costs are zero."""

    endpoint: Endpoint
    pooler: Pooler | None

    def cpu_seconds(self) -> float:
        return self.pooler.cpu_seconds() if self.pooler else 0

    def memory(self) -> int:
        return self.pooler.memory() if self.pooler else 0


@dataclass(frozen=True)
class Round:
    postgres: Postgres
    target: Target
    seconds: int
    directory: Path  # empty, and removed afterwards
    tls: ssl.SSLContext | None  # for a client of ours, if the pooler requires TLS
    callers: str  # the program built from callers.c

    @property
    def endpoint(self) -> Endpoint:
        return replace(self.target.endpoint, tls=self.tls)


class Load(Protocol):
    @property
    def clients(self) -> int:
        """The most that are connected at once."""

    def measure(self, this: Round) -> Figures: ...


class Reading(NamedTuple):
    time: float  # since the epoch, as in pgbench's log
    cpu_seconds: float

    @classmethod
    def of(cls, target: Target) -> "Reading":
        return cls(time.time(), target.cpu_seconds())

    def since(self, start: "Reading") -> tuple[float, float]:
        return self.time - start.time, self.cpu_seconds - start.cpu_seconds


def conninfo(this: Round) -> str:
    """Left to itself, libpq would use TLS on a direct connection, since the server offers it."""
    return "sslmode=require" if this.tls else "sslmode=disable"


def tenant_names(count: int) -> list[str]:
    return [f"tenant_{number}" for number in range(count)]


def leave_idle(endpoint: Endpoint, connections: contextlib.ExitStack) -> None:
    client = endpoint.connect()
    connections.callback(client.reset)  # leaves no port in TIME_WAIT
    client.query("SELECT 1")


def transfer(size: int, start: Reading, target: Target) -> Figures:
    seconds, cpu_seconds = Reading.of(target).since(start)
    return {
        metrics.THROUGHPUT: size / 1e6 / seconds,
        metrics.CPU_PER_GB: cpu_seconds * 1e3 / (size / 1e9),
    }


@dataclass(frozen=True)
class Pgbench:
    """Clients in a closed loop. `script` is SQL, or @ and the name of a built-in script, or
    several scripts with their weights. The variable `runs` starts at 0, for a script's own use."""

    clients: int
    script: str | Mapping[str, int] = "@select-only"
    protocol: str = "simple"
    reconnect: bool = False
    writes: bool = False
    warm_up_runs: int = 0  # for the average client, if a second is not enough

    LONGEST_WARM_UP = 30

    def measure(self, this: Round) -> Figures:
        if self.writes:
            # Otherwise each round would pay for the dead rows and dirty pages of the last.
            for command in ("TRUNCATE pgbench_history", "VACUUM", "CHECKPOINT"):
                this.postgres.sql(command, sample.DATABASE)
        start, stop = self._run(this)
        latencies = [ms for finished, ms in self.transactions(this.directory)
                     if start.time < finished <= stop.time]
        seconds, cpu_seconds = stop.since(start)
        percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
        return {
            metrics.RATE: len(latencies) / seconds,
            metrics.P50: percentiles[49],
            metrics.P99: percentiles[98],
            metrics.CPU_PER_TRANSACTION: cpu_seconds / len(latencies) * 1e6,
        }

    def _scripts(self, directory: Path) -> Iterator[str]:
        weights = {self.script: 1} if isinstance(self.script, str) else self.script
        for index, (script, weight) in enumerate(weights.items()):
            if script.startswith("@"):
                yield f"--builtin={script[1:]}@{weight}"
            else:
                (directory / f"{index}.sql").write_text(script)
                yield f"--file={directory}/{index}.sql@{weight}"

    def _arguments(self, this: Round) -> list[str]:
        return [
            *self._scripts(this.directory), f"--protocol={self.protocol}", "--define=runs=0",
            *["--connect"] * self.reconnect, "--no-vacuum",
            f"--client={self.clients}", f"--jobs={sample.client_threads(self.clients)}",
            f"--time={this.seconds + self.LONGEST_WARM_UP}", "--progress=1",
            "--log", f"--log-prefix={this.directory}/log", conninfo(this),
        ]

    def _is_warm(self, directory: Path) -> bool:
        """Each thread has a log, and one may be far behind another."""
        runs = self.warm_up_runs * self.clients / sample.client_threads(self.clients)
        return not runs or all(
            log.read_bytes().count(b"\n") >= runs for log in directory.glob("log.*"))

    def _run(self, this: Round) -> tuple[Reading, Reading]:
        """Progress lines begin a second after the last client has connected."""
        readings: list[Reading] = []
        others = []
        with sample.running(this.endpoint, "pgbench", *self._arguments(this)) as run:
            assert run.stdout
            for line in run.stdout:
                if not line.startswith("progress:"):
                    others.append(line)
                elif readings or self._is_warm(this.directory):
                    readings.append(Reading.of(this.target))
                    if len(readings) == this.seconds + 1:
                        run.send_signal(signal.SIGALRM)  # how pgbench learns that time is up
            if run.wait() != 0 or len(readings) <= this.seconds:
                sys.exit("pgbench failed, or never warmed up:\n" + "".join(others[:20]))
        return readings[0], readings[this.seconds]

    def transactions(self, directory: Path) -> Iterator[tuple[float, float]]:
        """When each finished, and how many milliseconds it took."""
        previous: dict[str, float] = {}
        for log in directory.glob("log.*"):
            for line in log.read_text().splitlines():
                client, _, latency, _, seconds, microseconds = line.split()
                finished = int(seconds) + int(microseconds) / 1e6
                if not self.reconnect:
                    yield finished, int(latency) / 1e3
                elif client in previous:
                    # pgbench's own figure leaves the login out.
                    yield finished, (finished - previous[client]) * 1e3
                previous[client] = finished


@dataclass(frozen=True)
class Storm:
    """What steady clients see while others do nothing but log in, read once and leave."""

    steady: Pgbench
    others: int

    @property
    def clients(self) -> int:
        return self.steady.clients + self.others

    def measure(self, this: Round) -> Figures:
        # pgbench logs in synchronously, so each needs a thread.
        with sample.running(
            this.endpoint, "pgbench", "--select-only", "--connect", "--no-vacuum",
            f"--client={self.others}", f"--jobs={self.others}", f"--time={this.seconds + 2}",
            conninfo(this),
        ):
            figures = self.steady.measure(this)
        del figures[metrics.CPU_PER_TRANSACTION]  # most of it is the others'
        return figures


@dataclass(frozen=True)
class LoginWaves:
    """The p99 of steady clients, first alone and then while waves of others log in and leave.

    The waves keep to a timetable, so a quicker pooler is not given more of them. Their client
    derives its SCRAM keys once; libpq would spend the cores on PBKDF2.
    """

    steady: Pgbench
    size: int
    per_second: int

    @property
    def clients(self) -> int:
        return self.steady.clients + self.size

    def measure(self, this: Round) -> Figures:
        quiet = self.steady.measure(this)[metrics.P99]
        (directory := this.directory / "stormy").mkdir()
        calm = threading.Event()
        with ThreadPoolExecutor() as threads:
            logins = threads.submit(self._storm, this.endpoint, calm)
            try:
                stormy = self.steady.measure(replace(this, directory=directory))[metrics.P99]
            finally:
                calm.set()
        return {
            metrics.QUIET_P99: quiet,
            metrics.STORMY_P99: stormy,
            metrics.P99_GROWTH: stormy / quiet,
            metrics.LOGINS: logins.result(),
        }

    def _storm(self, endpoint: Endpoint, calm: threading.Event) -> float:
        start = time.monotonic()
        waves = 0
        while not calm.wait(start + waves / self.per_second - time.monotonic()):
            with contextlib.ExitStack() as connections:
                wave = [connections.enter_context(Client(endpoint)) for _ in range(self.size)]
                for client in wave:
                    client.start()
                for client in wave:
                    client.finish_login()
                    client.send(wire.TERMINATE)
            waves += 1
        return waves * self.size / (time.monotonic() - start)


@dataclass(frozen=True)
class Starved:
    """Steady clients, while two busy loops for each core compete with everything."""

    steady: Pgbench

    @property
    def clients(self) -> int:
        return self.steady.clients

    def measure(self, this: Round) -> Figures:
        with contextlib.ExitStack() as loops:
            for _ in range(2 * len(os.sched_getaffinity(0))):
                loop = spawn(["sh", "-c", "while :; do :; done"], this.directory / "loops", False)
                loops.callback(end, loop, signal.SIGKILL)
            figures = self.steady.measure(this)
        return figures


@dataclass(frozen=True)
class ManyPools:
    """Each tenant role runs one query in its pool and stays. Then steady clients use another."""

    steady: Pgbench
    pools: int

    @property
    def clients(self) -> int:
        return self.steady.clients + self.pools

    def measure(self, this: Round) -> Figures:
        with contextlib.ExitStack() as connections:
            before, start = this.target.memory(), time.monotonic()
            for name in tenant_names(self.pools):
                leave_idle(replace(this.endpoint, user=name), connections)
            opening = {
                metrics.POOLS_OPENED: self.pools / (time.monotonic() - start),
                metrics.RSS_PER_POOL: (this.target.memory() - before) / self.pools,
            }
            figures = self.steady.measure(this)
        return figures | opening


@dataclass(frozen=True)
class HugeResult:
    """One result, in rows of 1,000 bytes. The client only counts it; libpq would keep it all."""

    rows: int

    clients = 1
    ROW_BYTES = 1000

    def measure(self, this: Round) -> Figures:
        ending = wire.message("C", wire.strings(f"SELECT {self.rows}")) + wire.message("Z", b"I")
        buffer = memoryview(bytearray(1 << 20))
        tail = b""
        with this.endpoint.connect() as client:
            client.query("SELECT 1")
            start = Reading.of(this.target)
            client.send(wire.query(generated_rows(self.rows, self.ROW_BYTES)))
            while tail != ending:
                if not (size := client.socket.recv_into(buffer)):
                    sys.exit(f"the result was cut short after {tail!r}")
                tail = (tail + buffer[:size][-len(ending):])[-len(ending):]
            return transfer(self.rows * self.ROW_BYTES, start, this.target)


@dataclass(frozen=True)
class Copy:
    """One psql copies 100 MB in rows of 100 bytes, again and again. The server stores nothing
    and reads no table, so that it limits the rate as little as it can."""

    inwards: bool

    clients = 1
    ROWS = 1_000_000
    ROW_BYTES = 100

    def measure(self, this: Round) -> Figures:
        with sample.endpoint(this.postgres).connect() as owner:
            owner.query("CREATE TABLE IF NOT EXISTS sink (line text)")
        data = this.directory / "rows"
        data.write_bytes((b"x" * (self.ROW_BYTES - 1) + b"\n") * self.ROWS * self.inwards)
        self._copy(this, data)
        start = Reading.of(this.target)
        copied = 0
        while time.time() < start.time + this.seconds:
            self._copy(this, data)
            copied += self.ROWS * self.ROW_BYTES
        return transfer(copied, start, this.target)

    def _copy(self, this: Round, data: Path) -> None:
        rows = generated_rows(self.ROWS, self.ROW_BYTES - 1)
        command = ("COPY sink FROM STDIN WHERE false" if self.inwards
                   else f"COPY ({rows}) TO STDOUT")
        with data.open() as source:
            sample.run(this.endpoint, "psql", "--no-psqlrc", "--output=/dev/null",
                       f"--command={command}", conninfo(this), stdin=source.fileno())


@dataclass(frozen=True)
class Idle:
    """Clients that have each run one query, and then stay silent."""

    clients: int

    def measure(self, this: Round) -> Figures:
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if limit < self.clients + 200:
            sys.exit(f"{self.clients} clients need more than {limit} descriptors (ulimit -Hn)")
        with contextlib.ExitStack() as connections:
            def connect(count: int) -> None:
                for _ in range(count):
                    leave_idle(this.endpoint, connections)

            # The first few pay for what all share: a server, and each worker's buffers.
            connect(50)
            before = this.target.memory()
            connect(self.clients)
            start = Reading.of(this.target)
            time.sleep(this.seconds)
            seconds, cpu_seconds = Reading.of(this.target).since(start)
            grown = this.target.memory() - before
        return {
            metrics.RSS_PER_CLIENT: grown / self.clients,
            metrics.IDLE_CPU: cpu_seconds / seconds * 1e6,
        }
