"""The kinds of load. Each drives one running pooler for some seconds and returns its figures."""

import contextlib
import resource
import ssl
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from support import sample
from support.pooler import Pooler
from support.postgres import Postgres

from . import metrics
from .metrics import Figures


@dataclass(frozen=True)
class Round:
    postgres: Postgres
    pooler: Pooler
    seconds: int
    directory: Path  # empty, and removed afterwards
    tls: ssl.SSLContext | None  # for a client of ours, if the pooler requires TLS


class Load(Protocol):
    def measure(self, this: Round) -> Figures: ...


class Reading(NamedTuple):
    time: float  # since the epoch, as in pgbench's log
    cpu_seconds: float

    @classmethod
    def of(cls, pooler: Pooler) -> "Reading":
        return cls(time.time(), pooler.cpu_seconds())

    def since(self, start: "Reading") -> tuple[float, float]:
        return self.time - start.time, self.cpu_seconds - start.cpu_seconds


@dataclass(frozen=True)
class Pgbench:
    """Clients in a closed loop. `script` is SQL, or @ and the name of a built-in script."""

    clients: int
    script: str = "@select-only"
    protocol: str = "simple"
    reconnect: bool = False
    writes: bool = False

    def measure(self, this: Round) -> Figures:
        if self.writes:
            # Otherwise each round would pay for the dead rows and dirty pages of the last.
            for command in ("TRUNCATE pgbench_history", "VACUUM", "CHECKPOINT"):
                this.postgres.sql(command, sample.DATABASE)
        start, end = self._run(this)
        latencies = [ms for finished, ms in self._transactions(this.directory)
                     if start.time < finished <= end.time]
        seconds, cpu_seconds = end.since(start)
        percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
        return {
            metrics.RATE: len(latencies) / seconds,
            metrics.P50: percentiles[49],
            metrics.P99: percentiles[98],
            metrics.CPU_PER_TRANSACTION: cpu_seconds / len(latencies) * 1e6,
        }

    def _arguments(self, this: Round) -> list[str]:
        if self.script.startswith("@"):
            script = f"--builtin={self.script[1:]}"
        else:
            (this.directory / "script.sql").write_text(self.script)
            script = f"--file={this.directory}/script.sql"
        return [
            script, f"--protocol={self.protocol}", *["--connect"] * self.reconnect, "--no-vacuum",
            f"--client={self.clients}", f"--jobs={sample.client_threads(self.clients)}",
            # A second to warm up, and one so that no client leaves while we measure.
            f"--time={this.seconds + 2}", "--progress=1",
            "--log", f"--log-prefix={this.directory}/log",
        ]

    def _run(self, this: Round) -> tuple[Reading, Reading]:
        """Progress lines begin a second after the last client has connected."""
        readings = []
        others = []
        with sample.running(sample.endpoint(this.pooler), "pgbench", *self._arguments(this)) as run:
            assert run.stdout
            for line in run.stdout:
                if line.startswith("progress:"):
                    readings.append(Reading.of(this.pooler))
                else:
                    others.append(line)
            del readings[this.seconds + 1:]
            if run.wait() != 0 or len(readings) < 2:
                sys.exit("pgbench failed, or had no time left after connecting:\n"
                         + "".join(others[-30:]) + this.pooler.log[-2000:])
        return readings[0], readings[-1]

    def _transactions(self, directory: Path) -> Iterator[tuple[float, float]]:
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

    def measure(self, this: Round) -> Figures:
        # pgbench logs in synchronously, so each needs a thread.
        with sample.running(
            sample.endpoint(this.pooler), "pgbench", "--select-only", "--connect", "--no-vacuum",
            f"--client={self.others}", f"--jobs={self.others}", f"--time={this.seconds + 2}",
        ):
            figures = self.steady.measure(this)
        del figures[metrics.CPU_PER_TRANSACTION]  # most of it is the others'
        return figures


@dataclass(frozen=True)
class Copy:
    """One psql copies 100 MB in rows of 100 bytes, again and again. The server stores nothing
    and reads no table, so that it limits the rate as little as it can."""

    inwards: bool

    ROWS = 1_000_000
    ROW_BYTES = 100

    def measure(self, this: Round) -> Figures:
        with sample.endpoint(this.postgres).connect() as owner:
            owner.query("CREATE TABLE IF NOT EXISTS sink (line text)")
        data = this.directory / "rows"
        data.write_bytes((b"x" * (self.ROW_BYTES - 1) + b"\n") * self.ROWS * self.inwards)
        self._copy(this, data)
        start = Reading.of(this.pooler)
        copied = 0
        while time.time() < start.time + this.seconds:
            self._copy(this, data)
            copied += self.ROWS * self.ROW_BYTES
        seconds, cpu_seconds = Reading.of(this.pooler).since(start)
        return {
            metrics.THROUGHPUT: copied / 1e6 / seconds,
            metrics.CPU_PER_GB: cpu_seconds * 1e3 / (copied / 1e9),
        }

    def _copy(self, this: Round, data: Path) -> None:
        rows = (f"SELECT repeat('x', {self.ROW_BYTES - 1}) "
                f"FROM (SELECT generate_series(1, {self.ROWS})) AS numbers")
        command = ("COPY sink FROM STDIN WHERE false" if self.inwards
                   else f"COPY ({rows}) TO STDOUT")
        with data.open() as source:
            sample.run(sample.endpoint(this.pooler), "psql", "--no-psqlrc", "--output=/dev/null",
                       f"--command={command}", stdin=source.fileno())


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
                    client = replace(sample.endpoint(this.pooler), tls=this.tls).connect()
                    connections.callback(client.reset)  # leaves no port in TIME_WAIT
                    client.query("SELECT 1")

            # The first few pay for what all share: a server, and each worker's buffers.
            connect(50)
            before = this.pooler.memory()
            connect(self.clients)
            start = Reading.of(this.pooler)
            time.sleep(this.seconds)
            seconds, cpu_seconds = Reading.of(this.pooler).since(start)
            grown = this.pooler.memory() - before
        return {
            metrics.RSS_PER_CLIENT: grown / self.clients,
            metrics.IDLE_CPU: cpu_seconds / seconds * 1e6,
        }
