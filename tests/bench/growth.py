"""What a client can make grow, at a usual size, ten times that, and a large one.

PYTHONPATH=tests python3 -m bench.growth build/pgsluice [KIND...]

Each size has a pooler of its own, under a memory cap, and is run twice. The pooler's CPU time and
growth are of the first run. What the second adds is memory that the first did not give back.
"""

import contextlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

from support import sample, wire
from support.client import Client, ServerError
from support.postgres import Postgres

MB = 1 << 20
MEMORY_CAP = 256 * MB
PIPELINE = 1000
SETTINGS = {"auth_type": "trust", "max_client_conn": 2000, "client_login_timeout": 0,
            "query_wait_timeout": 0, "listen_backlog": 4096}

Grower = Callable[[Client, range], None]
KINDS: dict[str, tuple[Grower, tuple[int, ...]]] = {}


def sizes(*counts: int) -> Callable[[Grower], Grower]:
    def register(grow: Grower) -> Grower:
        KINDS[grow.__name__] = grow, counts
        return grow

    return register


def pipeline(client: Client, requests: Iterable[bytes]) -> None:
    rest = iter(requests)
    while some := list(islice(rest, PIPELINE)):
        assert not wire.errors(client.ask(*some, wire.SYNC))


def one_by_one(client: Client, sql: str, numbers: range) -> None:
    for number in numbers:
        client.query(sql.format(number))


@sizes(1000, 10_000, 100_000)
def statements(client: Client, numbers: range) -> None:
    pipeline(client, (wire.parse(f"s{n}", f"SELECT {n}") for n in numbers))


@sizes(6, 60, 200)
def megabyte_statements(client: Client, numbers: range) -> None:
    for n in numbers:
        pipeline(client, [wire.parse(f"s{n}", f"SELECT {n} /*{'x' * MB}*/")])


@sizes(300, 3000)
def sql_statements(client: Client, numbers: range) -> None:
    one_by_one(client, "PREPARE s{0} AS SELECT {0}", numbers)


@sizes(1000, 10_000, 100_000)
def portals(client: Client, numbers: range) -> None:
    client.query("BEGIN")
    pipeline(client, (wire.parse("", f"SET my.s = {n}") + wire.bind("", portal=f"p{n}")
                      + wire.close(f"p{n}", "P") for n in numbers))


@sizes(10, 100, 1000)
def settings(client: Client, numbers: range) -> None:
    one_by_one(client, "SET my.s{0} = {0}", numbers)


@sizes(500, 5000, 100_000)
def sets_in_one_text(client: Client, numbers: range) -> None:
    client.query("".join(f"SET m.s{n % 5000}=1;" for n in numbers))


@sizes(100, 1000, 10_000)
def channels(client: Client, numbers: range) -> None:
    one_by_one(client, "LISTEN c{0}", numbers)


@sizes(10, 100, 1000)
def unlistens(client: Client, numbers: range) -> None:
    client.query("".join(f"LISTEN c{n};" for n in numbers))
    one_by_one(client, "UNLISTEN c{0}", numbers)


@sizes(1000, 10_000, 100_000)
def shapes(client: Client, numbers: range) -> None:
    pipeline(client, (wire.extended(f"SELECT 1 AS c{n}") for n in numbers))


@sizes(500, 5000)
def application_names(client: Client, numbers: range) -> None:
    for n in numbers:
        with client.endpoint.connect(application_name=f"a{n}") as other:
            other.query("SELECT 1")


@sizes(200, 2000)
def start_up_sets(client: Client, numbers: range) -> None:
    for n in numbers:
        client.endpoint.connect(options=f"-c my.s={n:05000}").close()


@sizes(50, 500)
def mistyped_databases(client: Client, numbers: range) -> None:
    for n in numbers:
        with contextlib.suppress(ServerError):
            replace(client.endpoint, database=f"typo{n}").connect().close()


@sizes(100, 1000)
def queued_pools(client: Client, numbers: range) -> None:
    """They all want their first server at once, and the host has room for about 90."""
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(Client(replace(client.endpoint, database=f"tenant{n}")))
                 for n in numbers]
        for each in crowd:
            each.socket.settimeout(None)
            each.start()
        for each in crowd:
            each.finish_login()


@sizes(500, 5000)
def failed_logins(client: Client, numbers: range) -> None:
    for n in numbers:
        with contextlib.suppress(ServerError):
            replace(client.endpoint, user=f"stranger{n}").connect().close()


@sizes(500, 5000)
def cancels(client: Client, numbers: range) -> None:
    for n in numbers:
        client.cancel(n.to_bytes(8, "big"))


@sizes(1000, 10_000)
def catalog_functions(client: Client, numbers: range) -> None:
    """Each can change a setting, so the hazard list has them all."""
    client.query(f"""DO $$BEGIN FOR n IN {numbers[0]}..{numbers[-1]} LOOP
        EXECUTE format('CREATE FUNCTION f%s() RETURNS text LANGUAGE sql AS %L',
                       n, 'SELECT set_config(''my.s'', ''1'', false)');
        END LOOP; END$$""")
    one_by_one(client, "SELECT f{0}()", numbers[:2])


def measure(binary: str, postgres: Postgres, grow: Grower, count: int) -> str:
    pooler = sample.pooler(binary, postgres, SETTINGS)
    alias = f" dbname={sample.DATABASE}" if grow is queued_pools else ""
    pooler.databases["*"] = pooler.databases[sample.DATABASE] + alias
    with contextlib.closing(pooler):
        pooler.prepare()
        pooler.start(wrapper=["prlimit", f"--data={MEMORY_CAP}"])
        with sample.endpoint(pooler).connect() as client:
            client.query(f"DROP OWNED BY {sample.USER}")
            client.query("SELECT 1")
        peaks, times = [pooler.memory("VmHWM")], [pooler.cpu_seconds()]
        for first in (0, count):
            with sample.endpoint(pooler).connect() as client:
                grow(client, range(first, first + count))
                client.query("SELECT 1")
            peaks.append(pooler.memory("VmHWM"))
            times.append(pooler.cpu_seconds())
    return (f"{count:8,} {(times[1] - times[0]) * 1e6 / count:11.1f}"
            f" {(peaks[1] - peaks[0]) / MB:10.1f} {(peaks[2] - peaks[1]) / MB:10.1f}")


def main(binary: str, *wanted: str) -> None:
    sample.prepare_process()
    print(f"{'kind':20} {'count':>8} {'CPU us each':>11} {'peak MiB':>10} {'again MiB':>10}")
    with sample.database(1, {"max_locks_per_transaction": 1000}) as postgres:
        for name in wanted or KINDS:
            grow, counts = KINDS[name]
            for count in counts:
                print(f"{name:20} {measure(binary, postgres, grow, count)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
