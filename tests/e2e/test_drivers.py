"""Real drivers on their default settings, with more clients than the pool's two servers."""

import asyncio
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg
import psycopg
import pytest

from support.postgres import program
from support.process import PATIENCE

DRIVERS = Path(__file__).parent / "drivers"
JDBC_JAR = "/usr/share/java/postgresql.jar"
CLIENTS = 6
REPEATS = 12  # psycopg prepares a statement after five uses


@pytest.fixture
def app(pooler):
    return pooler.app()


def run(endpoint, *command, stdin=None, **env):
    done = subprocess.run(
        command, env=endpoint.env | env, input=stdin, capture_output=True, text=True, timeout=90
    )
    print(done.stderr)
    assert done.returncode == 0
    return done.stdout


def psql(endpoint, script, **env):
    return run(endpoint, program("psql"), "-XAtq", "-vON_ERROR_STOP=1", stdin=script, **env)


def test_psql_runs_a_script(app, tmp_path):
    (tmp_path / "in").write_bytes(bytes(range(256)) * 200)
    script = f"""
CREATE TABLE t (k int, v text);
COPY t FROM STDIN;
1\tone
2\ttwo
\\.
BEGIN; DELETE FROM t; ROLLBACK;
\\copy t TO STDOUT CSV
\\dt
SELECT k FROM t \\gdesc
\\lo_import {tmp_path}/in
\\lo_export :LASTOID {tmp_path}/out
"""
    assert psql(app, script).split() == ["1,one", "2,two", "public|t|table|app", "k|integer"]
    assert (tmp_path / "out").read_bytes() == (tmp_path / "in").read_bytes()


def test_psql_applies_pgoptions(app):
    assert psql(app, "SHOW statement_timeout", PGOPTIONS="-c statement_timeout=1s") == "1s\n"


def test_ctrl_c_ends_a_psql_query_that_is_still_queued(pooler):
    pooler.hold_server(), pooler.hold_server()
    command = [program("psql"), "-X", "-vVERBOSITY=sqlstate", "-c", "SELECT 1"]
    with subprocess.Popen(command, env=pooler.app().env, stderr=subprocess.PIPE) as process:
        try:
            pooler.wait_for_pools(cl_waiting=1)
            process.send_signal(signal.SIGINT)
            assert b"57014" in process.communicate(timeout=10)[1]
        finally:
            process.kill()


@pytest.mark.threaded
def test_pgbench_initialises_and_runs_in_every_mode(app, superuser):
    run(app, program("pgbench"), "-i")
    for mode in ("simple", "extended", "prepared"):
        # A thread for each client: pgbench blocks its whole thread while it prepares, which
        # with a small pool would stall the transactions that it is waiting for.
        report = run(app, program("pgbench"), "-n", "-M", mode, "-c8", "-j8", "-t25")
        assert "actually processed: 200/200" in report
    assert superuser.query(
        """SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts),
                  sum(delta) = (SELECT sum(bbalance) FROM pgbench_branches) FROM pgbench_history"""
    ) == [("600", "t", "t")]


def psycopg_work(app, number):
    with psycopg.connect(app.uri) as connection:
        for i in range(REPEATS):
            assert connection.execute(f"SELECT {number} + %s", [i]).fetchone() == (number + i,)
            connection.cursor().executemany("INSERT INTO t VALUES (%s)", [[number]] * 3)
            connection.commit()
        # After a rollback psycopg sends DEALLOCATE ALL, and prepares again.
        connection.execute("DELETE FROM t WHERE k = %s", [number])
        connection.rollback()
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write_row([number])
        with connection.cursor("portion") as cursor:
            return len(list(cursor.execute("SELECT * FROM t WHERE k = %s", [number])))


@pytest.mark.threaded
def test_psycopg_works(app):
    with psycopg.connect(app.uri) as connection:
        connection.execute("CREATE TABLE t (k int)")
    # No `with`, which would wait for a stuck thread; stopping the pooler ends that.
    threads = ThreadPoolExecutor(CLIENTS)
    counts = list(threads.map(psycopg_work, [app] * CLIENTS, range(CLIENTS), timeout=PATIENCE))
    assert counts == [REPEATS * 3 + 1] * CLIENTS


def test_psycopg_can_evict_statements_from_its_own_cache(route):
    with psycopg.connect(route.endpoint.uri, autocommit=True) as connection:
        for n in range(connection.prepared_max + 5):
            assert connection.execute(f"SELECT {n}", prepare=True).fetchone() == (n,)


def test_a_psycopg_pipeline_recovers_from_an_error(route):
    with psycopg.connect(route.endpoint.uri, autocommit=True) as connection:
        connection.execute("CREATE TABLE t (k int PRIMARY KEY)")
        with pytest.raises(psycopg.errors.UniqueViolation), connection.pipeline():
            for k in (1, 2, 1, 3):
                connection.execute("INSERT INTO t VALUES (%s)", [k])
        route.displace()
        assert connection.execute("SELECT count(*) FROM t").fetchone() == (0,)


async def asyncpg_work(pool, number):
    for i in range(REPEATS):
        assert await pool.fetchval(f"SELECT {number} + $1::int", i) == number + i
        # The driver looks up a type that it does not know, in the middle of preparing.
        assert await pool.fetchval("SELECT $1::mood[]", ["calm"]) == ["calm"]
        await pool.executemany("INSERT INTO t VALUES ($1)", [[number]] * 3)
    await pool.copy_records_to_table("t", records=[[number]])
    async with pool.acquire() as connection, connection.transaction():
        rows = connection.cursor("SELECT * FROM t WHERE k = $1", number, prefetch=5)
        return len([row async for row in rows])


@pytest.mark.threaded
def test_asyncpg_works(app):
    async def main():
        pool = await asyncpg.create_pool(app.uri)
        try:
            await pool.execute("CREATE TABLE t (k int); CREATE TYPE mood AS ENUM ('calm')")
            tasks = [asyncio.create_task(asyncpg_work(pool, n)) for n in range(CLIENTS)]
            await asyncio.wait(tasks, timeout=PATIENCE)
            return [task.result() for task in tasks]
        finally:
            pool.terminate()  # close() would wait for a stuck connection

    assert asyncio.run(main()) == [REPEATS * 3 + 1] * CLIENTS


@pytest.mark.parametrize("displaced", [False, True])
def test_asyncpg_recovers_from_a_schema_change(route, displaced):
    async def main():
        connection = await asyncpg.connect(route.endpoint.uri)
        await connection.execute("CREATE TABLE t AS SELECT 1 AS a")
        assert tuple(await connection.fetchrow("SELECT * FROM t")) == (1,)
        route.connect().query("ALTER TABLE t ALTER a TYPE text, ADD b int DEFAULT 2")
        if displaced:
            route.displace()
        assert tuple(await connection.fetchrow("SELECT * FROM t")) == ("1", 2)
        await connection.close()

    asyncio.run(main())


def test_jdbc_works(app):
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", JDBC_JAR]
    assert run(app, *java, DRIVERS / "Jdbc.java").split() == [
        "batches",
        "cursor",
        "copy",
        "large-object",
        "schema-change",
        "most-parameters",
        "current-schema",
    ]


def test_node_postgres_works(app):
    assert run(app, "node", DRIVERS / "node.js") == "60\n"


def test_one_pgbench_thread_prepares_for_more_clients_than_servers(start_pooler):
    app = start_pooler(default_pool_size=4).app()
    if ") 13." in run(app, program("pgbench"), "--version"):
        pytest.skip("this pgbench blocks its thread to prepare a whole script before BEGIN")
    run(app, program("pgbench"), "-i")
    assert "processed: 200/200" in run(app, program("pgbench"), "-Mprepared", "-c10", "-t20")
