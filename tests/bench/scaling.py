"""Instances that come and go in front of one PostgreSQL, each under a checked load."""

import contextlib
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from support import sample
from support.checked_load import CheckedLoad
from support.monitoring import WATCHER, WATCHER_PASSWORD, add_watcher, share
from support.pooler import Pooler
from support.postgres import Postgres
from support.process import wait_until

from . import metrics
from .loads import Round
from .metrics import Figures

MAX_CONNECTIONS = 60
BUDGET = 51  # less 3 reserved, and 6 of headroom


class Instance:
    """It wants more servers than any share, and has a database of its own for its writes."""

    def __init__(self, binary: Path, postgres: Postgres, number: int) -> None:
        database = f"shop_{number}"
        postgres.sql(f"CREATE DATABASE {database} OWNER {sample.USER}")
        self.direct = postgres.endpoint(sample.USER, sample.PASSWORD, database)
        self.pooler = Pooler(
            binary, {sample.DATABASE: f"host=127.0.0.1 port={postgres.port} dbname={database}"},
            {sample.USER: sample.PASSWORD, WATCHER: WATCHER_PASSWORD},
            {"pool_mode": "transaction", "auth_type": "trust", "instances": "auto",
             "monitor_user": WATCHER, "default_pool_size": BUDGET, "min_pool_size": BUDGET})
        self.stack = contextlib.ExitStack()

    def start(self, clients: int) -> None:
        self.stack.enter_context(self.pooler)
        self.load = self.stack.enter_context(CheckedLoad(
            sample.endpoint(self.pooler), clients=clients, rate=200, prepared=True, sets=True))

    def leave(self, kill: bool) -> float:
        """When it did. Only a client of one that is killed may see an error, and only then."""
        self.load.wait_for_progress()
        killed_at = time.monotonic()
        if kill:
            self.pooler.send_signal(signal.SIGKILL)
            self.pooler.wait()
        self.stack.close()
        early = [each for each in self.load.report.failures if not kill or each.ended < killed_at]
        assert not early, f"{len(early)} clients saw errors: {early[:3]}"
        return killed_at if kill else time.monotonic()


def settle(instances: list[Instance], since: float) -> float:
    """Seconds until each has exactly its share open."""
    part = BUDGET // len(instances)
    wait_until(lambda: all(share(each.pooler) == (part, part) for each in instances),
               f"{len(instances)} instances to have {part} connections each")
    return time.monotonic() - since


@dataclass(frozen=True)
class Scaling:
    """From 1 instance to `most` and back. The second to go is killed."""

    most: int
    clients: int  # of each

    def measure(self, this: Round) -> Figures:
        assert this.target.pooler
        with contextlib.ExitStack() as stack:
            postgres = stack.enter_context(Postgres({"max_connections": MAX_CONNECTIONS}))
            postgres.sql(f"CREATE ROLE {sample.USER} LOGIN PASSWORD '{sample.PASSWORD}'")
            add_watcher(postgres)
            fleet = [Instance(this.target.pooler.binary, postgres, n) for n in range(self.most)]
            joins, leaves = [], []
            for count, instance in enumerate(fleet, 1):
                since = time.monotonic()
                stack.push(instance.stack)
                instance.start(self.clients)
                joins.append(settle(fleet[:count], since))
            for count in range(self.most - 1, 0, -1):
                leaves.append(settle(fleet[:count], fleet[count].leave(count == self.most - 2)))
            fleet[0].leave(kill=False)
            reports = [each.load.report for each in fleet]
            for report, instance in zip(reports, fleet):
                report.check(instance.direct)
            refusals = sum(map(postgres.log.count, ("too many clients", "slots are reserved")))
        return {
            metrics.JOIN_SETTLED: max(joins[1:]),
            metrics.STOP_SETTLED: max(leaves[:1] + leaves[2:]),
            metrics.KILL_SETTLED: leaves[1],
            metrics.LOGINS_REFUSED: refusals,
            metrics.COMMITS_CHECKED: sum(len(each.committed) for each in reports),
        }
