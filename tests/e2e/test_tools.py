"""Tools that rely on session state run beside other traffic, and neither side notices."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg
import pytest

from support.postgres import program
from support.process import PATIENCE, wait_until

DRIVERS = Path(__file__).parent / "drivers"
JARS = ["postgresql", "HikariCP", "slf4j-api"]
OBSERVE = """SELECT count(*), current_setting('search_path'), current_setting('TimeZone'),
    current_setting('IntervalStyle'), current_setting('row_security'),
    current_setting('transaction_isolation'), current_setting('transaction_read_only'),
    current_setting('client_min_messages'), coalesce(current_setting('app.tenant', true), ''),
    (SELECT count(*) FROM pg_cursors),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
    FROM bystanding"""


@pytest.fixture
def app(start_pooler, direct):
    """A pool of 3, on whose servers other clients keep checking that they are as new."""
    with direct.connect() as client:
        client.query("CREATE SCHEMA tool; CREATE TABLE bystanding AS SELECT 1 AS k")
        as_new = client.query(OBSERVE)
    pooler = start_pooler(default_pool_size=3)
    done = threading.Event()

    def observe(client):
        while not done.wait(0.002):
            assert client.query(f"BEGIN; {OBSERVE}") == as_new
            client.query("COMMIT")

    with ThreadPoolExecutor(2) as threads:
        observers = [threads.submit(observe, pooler.connect()) for _ in range(2)]
        yield pooler.app()
        done.set()
    for observer in observers:
        observer.result()
    wait_until(lambda: not pooler.console("SHOW PINS"), "the pins to end")


def run(endpoint, *command):
    done = subprocess.run(command, env=endpoint.env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_pg_dump_and_pg_restore_bring_everything_back(app, direct, tmp_path):
    def dump(endpoint, *options):
        lines = run(endpoint, program("pg_dump"), "-n", "tool", *options).splitlines()
        return [line for line in lines if "restrict " not in line]  # a random key

    with app.connect() as client:
        client.query(
            """CREATE TYPE tool.mood AS ENUM ('calm');
               CREATE TABLE tool.t (id serial PRIMARY KEY, m tool.mood, i interval);
               CREATE TABLE tool.u (id int REFERENCES tool.t);
               CREATE FUNCTION tool.f() RETURNS int LANGUAGE sql AS 'SELECT max(id) FROM tool.t';
               CREATE VIEW tool.v AS SELECT tool.f();
               INSERT INTO tool.t (m, i) SELECT 'calm', g * interval '1h'
                   FROM generate_series(1, 500) g"""
        )
    original = dump(direct)
    assert dump(app) == original
    dump(app, "-Fd", "-j2", "-f", tmp_path / "dump")
    with app.connect() as client:
        client.query("DROP SCHEMA tool CASCADE")
    run(app, program("pg_restore"), "-j2", "-d", app.database, tmp_path / "dump")
    assert dump(direct) == original


def test_django_migrates(app):
    assert run(app, sys.executable, DRIVERS / "migrate.py").split() == ["45", "Asia/Tokyo"]


def test_rails_migrates(app):
    assert run(app, "/usr/bin/ruby", DRIVERS / "migrate.rb").split() == ["45", "iso_8601"]


def test_hikari_connections_keep_their_pools_settings(app):
    path = ":".join(f"/usr/share/java/{name}.jar" for name in JARS)
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", path]
    assert run(app, *java, DRIVERS / "Hikari.java").splitlines() == [
        "0:tool,on,serializable",
        "1:public,off,repeatable read",
    ]


def test_an_asyncpg_pool_resets_to_its_startup_values(app):
    async def use(pool, number):
        async with pool.acquire() as connection:
            assert await connection.fetchval("SHOW app.tenant") == "nobody"
            await connection.execute("SELECT set_config('app.tenant', $1, false)", str(number))
            if number % 5 == 0:
                assert await connection.fetchval("SELECT pg_try_advisory_lock($1)", number)
            return int(await connection.fetchval("SHOW app.tenant"))

    async def main():
        pool = await asyncpg.create_pool(app.uri, server_settings={"app.tenant": "nobody"})
        try:
            uses = asyncio.gather(*(use(pool, number) for number in range(100)))
            return await asyncio.wait_for(uses, PATIENCE)
        finally:
            pool.terminate()

    assert asyncio.run(main()) == list(range(100))
