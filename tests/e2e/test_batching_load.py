"""Read batching in a pool that real drivers, or a crowd of unruly clients, keep saturated."""

import asyncio
import contextlib
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import psycopg
import pytest

from support.client import ServerError
from support.postgres import program
from support.process import PATIENCE, wait_until
from support.wire import SYNC, errors, extended, parse, query, rows, run

pytestmark = pytest.mark.threaded

CLIENTS = 24
DEEDS = {"read": 480, "write": 10, "err": 1, "cancel": 5, "vanish": 4}
READ = "SELECT $1::int / $2::int, v FROM t WHERE k = $3"


@pytest.fixture
def busy(start_pooler, direct):
    with direct.connect() as owner:
        owner.query(f"CREATE TABLE t AS SELECT k, 0 AS v FROM generate_series(0, {CLIENTS}) AS k")
    return start_pooler(default_pool_size=2, auth_type="plain", log_connections=0)


def batched_reads(pooler):
    return sum(int(row["batched_reads"]) for row in pooler.console("SHOW BATCHING"))


def repeat_until_batched(pooler, work):
    before = batched_reads(pooler)
    wait_until(lambda: work() or batched_reads(pooler) > before, "reads to be batched")


def test_pgbench_is_batched_in_every_mode(busy, tmp_path):
    script = tmp_path / "script"
    script.write_text(
        "\\set token random(1, 1000000000)\n"
        "SELECT :token::int AS echo FROM t WHERE k = 1 \\gset\n"
        "\\set fails_unless_equal 1 / (CASE WHEN :echo = :token THEN 1 ELSE 0 END)\n"
    )

    def bench():
        command = [program("pgbench"), "-n", "-M", mode, f"-c{CLIENTS}", "-t40", "-f", script]
        subprocess.run(command, env=busy.app().env, check=True, timeout=PATIENCE)

    for mode in "simple", "extended", "prepared":
        repeat_until_batched(busy, bench)


async def ask_asyncpg(uri, number):
    connection = await asyncpg.connect(uri)
    for token in range(number * 100, number * 100 + 20):
        assert tuple(await connection.fetchrow(READ, token, 1, number)) == (token, 0)
    await connection.close()


async def ask_psycopg(uri, number):
    async with await psycopg.AsyncConnection.connect(uri, autocommit=True) as connection:
        for token in range(number * 100, number * 100 + 20):
            cursor = await connection.execute("SELECT %s, v FROM t WHERE k = %s", [token, number])
            assert await cursor.fetchall() == [(token, 0)]


@pytest.mark.parametrize("ask", [ask_asyncpg, ask_psycopg])
def test_a_driver_is_batched(busy, ask):
    async def crowd():
        askers = (ask(busy.app().uri, number) for number in range(CLIENTS))
        await asyncio.wait_for(asyncio.gather(*askers), PATIENCE)

    repeat_until_batched(busy, lambda: asyncio.run(crowd()))


class Unruly:
    """Reads its own row with a token, and now and then writes it, errs, cancels or vanishes."""

    def __init__(self, number, seed):
        self.number = number
        self.random = random.Random(seed * CLIENTS + number)
        self.written = 0

    def request(self, *values):
        texts = [str(value) for value in values]
        simple = READ.replace("$1", texts[0]).replace("$2", texts[1]).replace("$3", texts[2])
        return self.random.choice(
            [query(simple), extended(READ, *texts) + SYNC, run("read", *texts) + SYNC]
        )

    def session(self, client, steps):
        client.ask(parse("read", READ), SYNC)
        for _ in range(steps):
            token = self.random.randrange(1 << 30)
            (deed,) = self.random.choices(list(DEEDS), DEEDS.values())
            if deed == "write":
                client.query(f"UPDATE t SET v = {self.written + 1} WHERE k = {self.number}")
                self.written += 1
            client.send(self.request(token, int(deed != "err"), self.number))
            if deed == "vanish":
                client.reset()
                return
            if deed == "cancel":
                client.cancel()
            replies = client.until("Z")
            assert client.status == "I"
            self.judge(replies, deed, token)

    def judge(self, replies, deed, token):
        failures = [error["C"] for error in errors(replies)]
        if deed == "err":
            assert failures == ["22012"]
        elif not (deed == "cancel" and failures == ["57014"]):
            assert not failures
            ((echo, value),) = rows(replies)
            assert int(echo) == token and int(value) >= self.written

    def live(self, endpoint, done, kills):
        """A killed backend takes with it a client that was running there alone."""
        losses = 0
        while not done.is_set():
            try:
                with endpoint.connect() as client:
                    self.session(client, 50)
            except (EOFError, ConnectionError, ServerError) as error:
                assert kills and getattr(error, "sqlstate", "57P01") in ("57P01", "08P01")
                losses += 1
        return losses


def test_every_reply_is_its_requests_own_amid_errors_cancels_and_kills(busy, backends):
    done, kills = threading.Event(), []
    threads = ThreadPoolExecutor(CLIENTS)
    lives = [threads.submit(Unruly(n, 1).live, busy.app(), done, kills) for n in range(CLIENTS)]
    try:
        for _ in range(6):
            goal = batched_reads(busy) + 100
            wait_until(
                lambda: batched_reads(busy) > goal or any(life.done() for life in lives),
                "more reads to be batched",
            )
            with contextlib.suppress(ValueError):
                kills.append(min(backends.pids(), key=int))
                backends.superuser.query(f"SELECT pg_terminate_backend({kills[-1]})")
    finally:
        done.set()
    assert sum(life.result(PATIENCE) for life in lives) <= len(kills)
    busy.wait_for_pools(sv_active=0, cl_waiting=0)
    backends.wait_for(0, "state <> 'idle'")
