"""The pooler's memory and descriptors, and whether they are flat."""

import os
import statistics
import time

from support import sample
from support.pooler import Pooler
from support.process import wait_until

from .stage import Stage

# Bytes by which the median RSS of a stretch's last third may exceed that of its first.
GROWTH = 2 << 20


def descriptors(pooler: Pooler) -> int:
    return len(os.listdir(f"/proc/{pooler.pid}/fd"))


def descriptors_at_rest(stage: Stage) -> int:
    """Once the clients have left, nothing of theirs may remain, here or on the server."""
    pooler = stage.pooler
    pooler.wait_for_pools(cl_active=0, cl_waiting=0, sv_active=0, sv_being_canceled=0)
    wait_until(lambda: not stage.postgres.sql(
        f"SELECT FROM pg_stat_activity WHERE usename = '{sample.USER}' AND state <> 'idle'"
        " UNION ALL SELECT FROM pg_locks WHERE locktype = 'advisory'"),
        "transactions and locks to end")

    def spare() -> int:
        (backends,), = stage.postgres.sql(
            f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{sample.USER}'")
        time.sleep(0.1)
        return descriptors(pooler) - int(backends or 0)

    # Servers come and go even now, so one reading may be off.
    return statistics.mode(spare() for _ in range(15))


class Gauges:
    """Readings of one process under load."""

    def __init__(self, pooler: Pooler) -> None:
        self.pooler = pooler
        self.rss: list[int] = []
        self.descriptors: list[int] = []

    def step(self) -> None:
        self.rss.append(self.pooler.memory())
        self.descriptors.append(descriptors(self.pooler))
        time.sleep(0.5)

    def check(self) -> None:
        rss, open_files = by_thirds(self.rss), by_thirds(self.descriptors)
        print("  Medians by thirds: RSS", *(f"{each >> 10:,}" for each in rss), "KiB; descriptors",
              *open_files)
        if self.pooler.is_sanitized:
            print("  RSS is mostly the sanitizer's, and is not judged.")
        else:
            assert rss[-1] - rss[0] <= GROWTH, f"RSS grew by more than {GROWTH >> 10:,} KiB"


def by_thirds(readings: list[int]) -> list[int]:
    size = len(readings) // 3
    return [statistics.median_low(readings[n * size:(n + 1) * size]) for n in range(3)]
