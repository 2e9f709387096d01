"""Open-loop loads, made by callers.c. Queries sleep, so capacity does not depend on the CPU."""

import contextlib
import signal
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from support.process import end, spawn

from . import metrics
from .loads import Round, conninfo
from .metrics import Figures

ATTEMPTS = 3
STEP = 0.5  # seconds between the samples of a timeline


class Request(NamedTuple):
    arrived: float
    ended: float
    answered: bool


@contextlib.contextmanager
def calling(this: Round, name: str, query_seconds: float, deadline: float,
            phases: Sequence[tuple[float, float]], attempts: int = ATTEMPTS
            ) -> Iterator[list[Request]]:
    """Phases are (seconds, requests a second). The list is filled when the block has ended."""
    requests: list[Request] = []
    output = this.directory / name
    process = spawn(
        [this.callers, f"{conninfo(this)} gssencmode=disable application_name={name}",
         f"SELECT pg_sleep({query_seconds})", str(deadline * 1000), str(attempts),
         *(str(number) for phase in phases for number in phase)],
        output, False, this.endpoint.env)
    try:
        yield requests
        if process.wait() != 0:
            raise RuntimeError(f"callers failed: {output.read_text()[-500:]}")
    finally:
        end(process, signal.SIGKILL)
    for arrived, ended, answered in map(str.split, output.read_text().splitlines()):
        requests.append(Request(float(arrived), float(ended), answered == "1"))


def goodput(requests: list[Request], start: float, stop: float) -> float:
    return sum(each.answered and start <= each.ended < stop for each in requests) / (stop - start)


def latency(requests: list[Request], start: float, stop: float, percentile: int) -> float:
    """In ms, over all attempts of those that arrived then; for a failure, until it gave up."""
    times = [each.ended - each.arrived for each in requests if start <= each.arrived < stop]
    return statistics.quantiles(times, n=100, method="inclusive")[percentile - 1] * 1e3


@dataclass(frozen=True)
class Surge:
    """Half of capacity, three times capacity, then half again. The first second warms up."""

    servers: int
    clients: int
    query_seconds: float = 0.05

    BEGINS, ENDS, LASTS = 2, 8, 13

    def measure(self, this: Round) -> Figures:
        capacity = self.servers / self.query_seconds
        phases = [(self.BEGINS, capacity / 2), (self.ENDS - self.BEGINS, capacity * 3),
                  (self.LASTS - self.ENDS, capacity / 2)]
        with calling(this, "web", self.query_seconds, 1, phases) as requests:
            pass
        steps = [number * STEP for number in range(int(1 / STEP), int(self.LASTS / STEP))]
        p90 = {at: latency(requests, at, at + STEP, 90) for at in steps}
        normal = 2 * latency(requests, 1, self.BEGINS, 90)
        slow_until = max([self.ENDS, *(at + STEP for at in steps if p90[at] > normal)])
        return {
            metrics.GOODPUT: goodput(requests, self.BEGINS, self.ENDS) / capacity * 100,
            metrics.SURGE_P50: statistics.median(
                (each.ended - each.arrived) * 1e3 for each in requests
                if each.answered and self.BEGINS <= each.arrived < self.ENDS),
            metrics.RECOVERY: slow_until - self.ENDS,
            **{metrics.sample(metrics.GOODPUT, at + STEP / 2):
               goodput(requests, at, at + STEP) / capacity * 100 for at in steps},
            **{metrics.sample(metrics.P90, at + STEP / 2): p90[at] for at in steps},
        }


@dataclass(frozen=True)
class JobFlood:
    """200 web requests a second of 10 ms each; after a while, 25 jobs a second of 2 s as well."""

    clients: int

    BEGINS, ENDS = 4, 9

    def measure(self, this: Round) -> Figures:
        with calling(this, "web", 0.01, 1, [(self.ENDS, 200)], attempts=1) as web:
            time.sleep(self.BEGINS)
            with calling(this, "jobs", 2, 4, [(self.ENDS - self.BEGINS, 25)], attempts=1) as jobs:
                pass
        quiet = latency(web, 1, self.BEGINS, 99)
        flooded = latency(web, self.BEGINS, self.ENDS, 99)
        return {
            metrics.QUIET_P99: quiet,
            metrics.STORMY_P99: flooded,
            metrics.P99_GROWTH: flooded / quiet,
            metrics.FAILED: sum(not each.answered for each in web),
            metrics.JOBS_DONE: sum(each.answered for each in jobs),
        }
