"""Live upgrades in a row, under a checked load."""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from support.checked_load import CheckedLoad
from support.pooler import Pooler
from support.process import PATIENCE, wait_until

from .loads import Round
from .metrics import Figures

# Seconds from one upgrade to the next, and of the load alone before the first.
INTERVAL = 0.7
CALM = 3


def spare_descriptors(pooler: Pooler) -> int:
    """Those that are neither a server's nor a client's, once the clients have left."""
    wait_until(lambda: pooler.pool_count("cl_active", "cl_waiting") == 0, "the clients to leave")
    with pooler.endpoint("admin").connect() as console:
        return len(os.listdir(f"/proc/{pooler.pid}/fd")) - len(console.table("SHOW SERVERS"))


def try_broken_upgrades(pooler: Pooler) -> None:
    with contextlib.ExitStack() as stack:
        stack.callback(pooler.ini.write_text, pooler.ini.read_text())
        stack.callback(setattr, pooler, "binary", pooler.binary)
        pooler.ini.write_text(pooler.ini.read_text() + "pool_mode = wrong\n")
        assert not pooler.take_over()
        pooler.binary = Path("/bin/false")
        assert not pooler.take_over()


@dataclass(frozen=True)
class Upgrades:
    """Half of the clients use TLS. All prepare statements, change settings, read and write.
    A pause is the time that one turn of a client takes: a query, or a whole transaction."""

    count: int
    clients: int
    rate: int

    def measure(self, this: Round) -> Figures:
        pooler = this.target.pooler
        assert pooler
        descriptors = spare_descriptors(pooler)
        with CheckedLoad(this.endpoint, clients=self.clients, rate=self.rate, tls_share=0.5,
                         prepared=True, sets=True) as load:
            load.wait_for_progress()
            calm = time.monotonic()
            time.sleep(CALM)
            first = time.monotonic()
            try_broken_upgrades(pooler)
            for _ in range(self.count):
                assert pooler.take_over()
                time.sleep(INTERVAL)
            load.wait_for_progress()
            processes = 1 + sum(old.poll() is None for old in pooler.retired)
        report = load.report
        report.check(this.endpoint)
        for old in pooler.retired:
            old.wait(PATIENCE)

        def longest_pause(start: float, stop: float) -> float:
            return 1e3 * max(each.ended - each.sent for each in report.answers
                             if start <= each.sent and each.ended <= stop)

        return {
            "errors": len(report.failures),
            "disconnects": sum(failure.disconnected for failure in report.failures),
            "descriptors leaked": spare_descriptors(pooler) - descriptors,
            "processes left": processes,
            "longest pause ms": longest_pause(first, time.monotonic()),
            "same, no upgrade": longest_pause(calm, first),
            "commits checked": len(report.committed),
        }
