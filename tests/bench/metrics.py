"""What is measured."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str
    more_is_better: bool = False


RATE = Metric("transactions/s", more_is_better=True)
P50 = Metric("p50 ms")
P99 = Metric("p99 ms")
CPU_PER_TRANSACTION = Metric("CPU us/transaction")
THROUGHPUT = Metric("MB/s", more_is_better=True)
CPU_PER_GB = Metric("CPU ms/GB")
RSS_PER_CLIENT = Metric("RSS bytes/client")
IDLE_CPU = Metric("idle CPU us/s")

Figures = dict[Metric, float]
