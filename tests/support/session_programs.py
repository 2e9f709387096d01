"""Features of random programs that make and observe session state. See programs.py.

They stay clear of the known differences from a direct connection: a custom setting is read
through coalesce(), nothing follows the RESET of a startup value in its own Query or group, and
no function computes the name of a custom setting.

They expect the role `other`, which may become `app`.
"""

from . import wire
from .programs import NAMES, Author, Feature, Move

# Those that some client has among its startup parameters, and some that none has.
AT_STARTUP = ["work_mem", "TimeZone", "DateStyle", "application_name", "app.tenant", "search_path"]
NOT_AT_STARTUP = ["lock_timeout", "IntervalStyle", "app.user", "default_transaction_isolation"]

READ_SETTINGS = "SELECT current_user, session_user, " + ", ".join(
    f"coalesce(current_setting('{name}', true), '')"
    for name in [*AT_STARTUP, *NOT_AT_STARTUP, "default_transaction_read_only", "app.hidden"]
)


def _whole_query(author: Author, sql: str) -> str:
    # From PostgreSQL 18 a Query leaves a pipeline's transaction open, but not if it resets.
    if author.recorder.is_in_pipeline and ("RESET" in sql or "DEFAULT" in sql):
        author.send(wire.SYNC)
    return author.query(sql)


def _alone(author: Author, sql: str) -> str:
    """Sends it as a whole Query or as the end of a group. Returns the types of the replies."""
    if author.chance(0.6):
        return _whole_query(author, sql)
    author.parse("", sql)
    author.send(wire.bind(""))
    return author.send(wire.execute()) + author.send(wire.SYNC)


def _one_of(*statements: str) -> Move:
    def move(author: Author) -> None:
        _alone(author, author.rng.choice(statements).replace("{n}", str(author.number)))

    return move


def _query(sql: str) -> Move:
    def move(author: Author) -> None:
        _whole_query(author, sql)

    return move


def _discard_all(author: Author) -> None:
    if "C" in _alone(author, "DISCARD ALL"):
        for name in author.named():
            del author.prepared[name]


def _set_bound(author: Author) -> None:
    name = author.rng.choice(["app.tenant", "App.User", "lock_timeout", "application_name"])
    values = [name, f"9{author.number}{author.integer()}000", author.rng.choice("fft")]
    author.parse("", "SELECT set_config($1, $2, $3)", may_type=False)
    author.send(wire.bind("", values))
    author.send(wire.execute())
    author.end_group()


def _in_savepoint(author: Author) -> None:
    author.query("BEGIN")
    for sql in (author.statement(), "SAVEPOINT a", author.statement()):
        author.query(sql)
    author.query(author.rng.choice(["ROLLBACK TO a", "ROLLBACK TO a", "RELEASE a"]))


# What drivers' pools do between uses. It also keeps pins short.
CLEAN_UP = Feature(
    moves=[
        (2, _discard_all),
        (2, _query("SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL")),
        (4, _in_savepoint),
    ]
)


SETTINGS = Feature(
    moves=[
        (12, _one_of(READ_SETTINGS)),
        (4, _set_bound),
        (2, _one_of("RESET ALL")),
        (1, _one_of(*(f"SET LOCAL {name} TO DEFAULT" for name in AT_STARTUP))),
        (4, _one_of(*(f"RESET {name}" for name in AT_STARTUP))),
        (2, _one_of(*(f"SET {name} TO DEFAULT" for name in AT_STARTUP))),
    ],
    statements=[
        *[READ_SETTINGS] * 5,
        "SET work_mem = '1{n}MB'",
        "SET work_mem = 'bad'",
        "SET LOCAL work_mem = '2{n}MB'",
        "SET SESSION lock_timeout TO '1{n}min'",
        "RESET lock_timeout",
        "SET TIME ZONE 'Europe/Oslo'",
        "SET LOCAL TIME ZONE {n}",
        "set datestyle = sql, dmy",
        "SET IntervalStyle = iso_8601",
        "SET IntervalStyle TO DEFAULT",
        "SET application_name = 'client {n}'",
        "SET search_path = app, 'odd, {n}', public",
        "SET app.tenant = 'tenant {n}'",
        "SET app.tenant = ''",
        "SET LOCAL app.tenant = 'local {n}'",
        "/* a /* nested */ ; */ SET \"app\".\"user\" = E'it\\'s; {n}'",
        'RESET app."user"',
        "SELECT set_config('app.tenant', concat('{n}-', $1::int), false)",
        "SELECT set_config('app.tenant', concat('local ', $1::int), true)",
        "SELECT pg_catalog.set_config('app.user', $q${n};'$q$, $1::int > 5)",
        "UPDATE pg_settings SET setting = '7{n}00' WHERE name = 'work_mem'",
        "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
        "SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE, ISOLATION LEVEL READ COMMITTED",
        "SET TRANSACTION READ ONLY",
        "SHOW transaction_isolation",
    ],
)

# The superuser's statements are refused to anyone else, which is compared too.
IDENTITIES = Feature(
    moves=[(4, _one_of("SELECT current_user, session_user, current_setting('is_superuser')"))],
    statements=[
        "SET ROLE app",
        "SET ROLE other",
        "SET LOCAL ROLE app",
        "SET ROLE NONE",
        "RESET ROLE",
        "SELECT set_config('role', 'app', false)",
        "SET SESSION AUTHORIZATION app",
        "SET LOCAL SESSION AUTHORIZATION app",
        "SET SESSION AUTHORIZATION DEFAULT",
        "RESET SESSION AUTHORIZATION",
        "SET track_io_timing = on",
        "SHOW track_io_timing",
    ],
)

# 95 5C is one character in SJIS, whose second byte is a backslash.
ENCODINGS = Feature(
    moves=[
        (4, _one_of("SET NAMES 'UTF8'", "SET NAMES 'LATIN1'", "SET client_encoding = SJIS")),
        (2, _query("SET app.tenant = 'é'")),
    ],
    statements=[
        "SELECT chr(233), current_setting('client_encoding')",
        "SET app.tenant = 'é{n}'",
        "SELECT length(set_config('app.user', chr(34920) || {n}, false))",
        "SELECT E'\udc95\\', set_config('app.tenant', 'wide {n}', false) -- '",
        "SELECT '\\', set_config('app.tenant', 'plain {n}', false) -- '",
        "SELECT '\\'', set_config('app.tenant', 'escaped {n}', false) -- '",
        "SET standard_conforming_strings = off",
        "SET standard_conforming_strings = on",
    ],
)

READ_TEMP = (
    "SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema() ORDER BY relname"
)
TEMP_OBJECTS = Feature(
    moves=[(4, _one_of(READ_TEMP)), (4, _one_of("DISCARD TEMP", "DROP TABLE scratch CASCADE"))],
    statements=[
        "CREATE TEMP TABLE scratch (k int)",
        "SELECT {n} AS k INTO TEMP scratch",
        "CREATE TEMP TABLE brief ON COMMIT DROP AS SELECT {n} AS k",
        "CREATE TEMP VIEW glance AS SELECT {n} AS k",
        "DROP VIEW glance",
        "INSERT INTO scratch VALUES ($1)",
        "SELECT k FROM scratch ORDER BY k",
        "SELECT k FROM glance",
    ],
)

READ_LOCKS = (
    "SELECT classid, objid, mode FROM pg_locks"
    " WHERE locktype = 'advisory' AND pid = pg_backend_pid() ORDER BY 1, 2, 3"
)
ADVISORY_LOCKS = Feature(
    moves=[(4, _one_of(READ_LOCKS)), (3, _one_of("SELECT pg_advisory_unlock_all()"))],
    statements=[
        "SELECT pg_advisory_lock({n}, $1::int % 2)",
        "SELECT pg_catalog.pg_try_advisory_lock_shared({n}, 2)",
        "SELECT pg_advisory_xact_lock({n}, 3)",
        "SELECT pg_advisory_lock({n}, 0), 1 / (g - 1) FROM generate_series(1, 1) g",
        *["SELECT pg_advisory_unlock({n}, $1::int % 2)"] * 2,
        "SELECT pg_advisory_unlock_shared({n}, 2)",
    ],
)

HELD_CURSORS = Feature(
    moves=[
        (3, _one_of("SELECT name FROM pg_cursors WHERE is_holdable ORDER BY name")),
        (5, _query("FETCH 2 FROM held")),
        (3, _one_of("CLOSE held")),
    ],
    statements=[
        *["DECLARE held CURSOR WITH HOLD FOR SELECT {n}, generate_series(1, 9)"] * 2,
        "DECLARE held CURSOR FOR SELECT {n}, 0",
        "MOVE 1 IN held",
    ],
)


def _sql_prepare(author: Author) -> None:
    name, sql = author.rng.choice(NAMES), author.statement()
    if not sql.startswith(("SELECT", "INSERT", "UPDATE", "DELETE")) or " INTO TEMP" in sql:
        return
    replies = author.send(wire.query(f'PREPARE "{name}" AS {sql}'))
    if replies:
        author.prepared.pop("", None)
    if "C" in replies:
        author.prepared[name] = sql


SQL_PREPARE = Feature(moves=[(12, _sql_prepare)])


def _listen(author: Author) -> None:
    """In a transaction of its own."""
    forms = ["LISTEN a{n}", 'LISTEN "B {n}"', "DO $$BEGIN LISTEN hidden{n}; END$$"]
    author.send(wire.SYNC)
    if author.recorder.status == "I":
        _one_of(*forms)(author)


CHANNELS = Feature(
    moves=[(2, _listen), (6, _one_of("NOTIFY a{n}, 'alone'", 'NOTIFY "B {n}"'))],
    statements=[
        *["SELECT pg_notify('a{n}', $1::int::text)"] * 3,
        "NOTIFY \"B {n}\", 'it''s'",
        "NOTIFY hidden{n}",
        *["LISTEN a{n}"] * 2,
        'LISTEN "B {n}"',
        "DO $$BEGIN LISTEN hidden{n}; END$$",
        "UNLISTEN A{n}",
        "UNLISTEN *",
    ],
)

HIDDEN_STATE = Feature(
    moves=[(4, _one_of(READ_SETTINGS, READ_LOCKS, READ_TEMP))],
    statements=[
        "DO $$BEGIN SET app.hidden = 'block {n}'; END$$",
        "DO $$BEGIN EXECUTE 'SET work' || '_mem = 5{n}00'; END$$",
        "DO $$BEGIN SET app.hidden = 'undone'; RAISE 'no'; EXCEPTION WHEN OTHERS THEN END$$",
        "DO $$BEGIN PERFORM pg_advisory_lock({n}, 0); END$$",
        "DO $$BEGIN PREPARE hidden AS SELECT {n}; END$$",
        "DO $$BEGIN DEALLOCATE hidden; END$$",
        "SELECT hide('function {n}-' || $1::int)",
        "SELECT run('SET lock_timeout = 88{n}000')",
        "SELECT run('RESET lock_timeout')",
        "SELECT run('CREATE TEMP TABLE scratch (k int)')",
        "SELECT run('DECLARE held CURSOR WITH HOLD FOR SELECT {n}, 1')",
        "SELECT run('SELECT pg_advisory_unlock_all()')",
        "CALL commit_then_fail('procedure {n}')",
        "SELECT * FROM hiding{n}",
        "INSERT INTO triggering{n} VALUES ($1)",
        "INSERT INTO deferring{n} VALUES ($1)",
    ],
    schema="""
        CREATE OR REPLACE FUNCTION hide(v text) RETURNS text LANGUAGE sql
            AS $$SELECT set_config('app.hidden', v, false)$$;
        CREATE OR REPLACE FUNCTION run(q text) RETURNS void LANGUAGE plpgsql
            AS 'BEGIN EXECUTE q; END';
        CREATE OR REPLACE PROCEDURE commit_then_fail(v text) LANGUAGE plpgsql
            AS $$BEGIN PERFORM hide(v); COMMIT; PERFORM hide('lost'); RAISE 'no'; END$$;
        CREATE OR REPLACE FUNCTION on_row() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM hide(TG_TABLE_NAME || NEW.k); RETURN NEW; END';
        CREATE VIEW hiding{n} AS SELECT hide('view {n}');
        CREATE TABLE triggering{n} (k int);
        CREATE TRIGGER g BEFORE INSERT ON triggering{n} FOR EACH ROW EXECUTE FUNCTION on_row();
        CREATE TABLE deferring{n} (k int);
        CREATE CONSTRAINT TRIGGER g AFTER INSERT ON deferring{n} INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION on_row();
    """,
)
