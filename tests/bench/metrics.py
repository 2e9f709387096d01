"""What is measured. A metric is its name, in reports and in JSON."""

RATE = "transactions/s"
P50 = "p50 ms"
P99 = "p99 ms"
CPU_PER_TRANSACTION = "CPU us/transaction"
THROUGHPUT = "MB/s"
CPU_PER_GB = "CPU ms/GB"
RSS_PER_CLIENT = "RSS bytes/client"
IDLE_CPU = "idle CPU us/s"
QUIET_P99 = "quiet p99 ms"
STORMY_P99 = "stormy p99 ms"
P99_GROWTH = "stormy / quiet p99"
LOGINS = "logins/s"
POOLS_OPENED = "pools opened/s"
RSS_PER_POOL = "RSS bytes/pool"
GOODPUT = "goodput % capacity"
SURGE_P50 = "answered p50 ms"
RECOVERY = "s to normal latency"
P90 = "p90 ms"
FAILED = "web requests failed"
JOBS_DONE = "jobs done"
JOIN_SETTLED = "s to settle: start"
STOP_SETTLED = "s to settle: stop"
KILL_SETTLED = "s to settle: kill"
LOGINS_REFUSED = "servers refused"
RESUMED = "ms to resume writes"
NOTICED = "ms to last error"
FAILED_IN_FLIGHT = "failed in flight"
FAILED_OTHERS = "other errors"
COMMITS_CHECKED = "commits checked"

MORE_IS_BETTER = {GOODPUT, JOBS_DONE, RATE, THROUGHPUT, LOGINS, POOLS_OPENED, COMMITS_CHECKED}
OF_THE_POOLER = {CPU_PER_TRANSACTION, CPU_PER_GB, RSS_PER_CLIENT, IDLE_CPU, RSS_PER_POOL}

Figures = dict[str, float]

AT = " at second "


def sample(metric: str, seconds: float) -> str:
    """The name of a point on a timeline, which is drawn and not tabulated."""
    return f"{metric}{AT}{seconds}"


def samples(figures: Figures, metric: str) -> list[tuple[float, float]]:
    return [(float(name.partition(AT)[2]), value) for name, value in figures.items()
            if name.startswith(metric + AT)]
