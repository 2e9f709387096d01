"""What a client does in one turn, whatever its driver. Each reply carries its request's token."""

import time
from collections.abc import Callable

from support.checked_load import TABLE

from .drivers import DriverError
from .journal import SILENCE
from .puppets import GAVE_UP
from .session import CANCELLED, STATE, Session

ROLE = "deputy"
FACTS = 1000
CHANNEL = "soak"

SCHEMA = f"""
    ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {ROLE};
    CREATE TABLE facts AS SELECT k, k * 7 AS v FROM generate_series(1, {FACTS}) k;
    ALTER TABLE facts ADD PRIMARY KEY (k);
    CREATE TABLE clashes (token text UNIQUE DEFERRABLE INITIALLY DEFERRED);
    CREATE FUNCTION claim(owner text) RETURNS text LANGUAGE plpgsql
        AS $$ BEGIN RETURN set_config('soak.owner', owner, false); END $$;
"""
LOCKS = ("SELECT objid::text FROM pg_locks"
         " WHERE locktype = 'advisory' AND pid = pg_backend_pid() AND ?::text <> ''")


def read(session: Session) -> None:
    """One that may ride in a batch. It has more texts than a server keeps prepared."""
    token, key = session.token(), session.dice.randint(1, FACTS)
    addend = int(session.dice.paretovariate(0.5))
    sql = f"SELECT ?::text, (v + {addend})::text FROM facts WHERE k = ?::text::int"
    session.expect([token, str(key * 7 + addend)], session.ask(sql, token, str(key)))


def look_at_state(session: Session) -> None:
    token = session.token()
    session.expect([token, session.state], session.ask(f"SELECT ?::text, {STATE}", token))


def echo_much(session: Session) -> None:
    text, rows = session.token() * session.dice.randint(1, 3000), session.dice.randint(1, 8)
    sql = "SELECT ?::text FROM generate_series(1, ?::text::int)"
    session.expect([text] * rows, session.ask(sql, text, str(rows)))


def insert(session: Session, token: str) -> None:
    sql = f"INSERT INTO {TABLE} VALUES (?) RETURNING token, {STATE}"
    session.expect([token, session.state], session.ask(sql, token))


def write(session: Session) -> None:
    with session.committing(token := session.token()):
        insert(session, token)


def transaction(session: Session) -> None:
    kept, undone = session.token(), session.token()
    session.command("BEGIN")
    insert(session, kept)
    time.sleep(session.dice.choice([0, 0, 0.02]))
    if session.dice.random() < 0.3:
        session.command("SAVEPOINT point")
        insert(session, undone)
        session.command(f"SET soak.owner = '{undone}'")
        session.command("ROLLBACK TO point")
    with session.committing(kept):
        session.command("COMMIT")


def fail_to_commit(session: Session) -> None:
    token = session.token()
    session.command("BEGIN")
    insert(session, token)
    session.command(f"SET soak.owner = '{token}'")
    if session.dice.random() < 0.5:
        session.command(f"INSERT INTO clashes VALUES ('{token}'), ('{token}')")
        with session.failing("23505"), session.committing(token):
            session.command("COMMIT")
    else:
        with session.failing("22012"):
            session.ask("SELECT (1 / ?::text::int)::text", "0")
        session.command("ROLLBACK")
    look_at_state(session)


def change_settings(session: Session) -> None:
    token = session.token()
    match session.dice.randrange(6):
        case 0:
            session.command(f"SET soak.owner = '{token}'")
            session.owner = token
        case 1 | 2 as way:
            call = "claim(?)" if way == 1 else "set_config('soak.owner', ?, false)"
            session.expect([token], session.ask(f"SELECT {call}", token))
            session.owner = token
        case 3:
            timeout = f"{session.dice.randrange(100_001, 999_999, 2)}ms"
            session.command(f"SET lock_timeout = '{timeout}'")
            session.lock_timeout = timeout
        case 4:
            session.command(f"SET ROLE {ROLE}")
            session.role = ROLE
        case 5:
            session.command("RESET ROLE; RESET soak.owner; RESET lock_timeout")
            session.forget_settings()
    look_at_state(session)


def use_temporary_table(session: Session) -> None:
    token = session.token()
    session.command(f"CREATE TEMP TABLE scratch AS SELECT '{token}'::text AS token")
    session.is_pinned = session.has_scratch = True
    time.sleep(0.02)
    look_at_state(session)
    session.expect([token], session.ask("SELECT token FROM scratch WHERE ?::text <> ''", token))
    session.command("DROP TABLE scratch")
    session.is_pinned = session.has_scratch = False


def hold_advisory_lock(session: Session) -> None:
    key = str(session.dice.randrange(1, 2**31))
    session.expect([], session.ask(LOCKS, key))
    session.expect([""], session.ask("SELECT pg_advisory_lock(?::text::bigint)::text", key))
    session.is_pinned = True
    time.sleep(0.02)
    session.expect([key], session.ask(LOCKS, key))
    session.expect(["true"], session.ask("SELECT pg_advisory_unlock(?::text::bigint)::text", key))
    session.is_pinned = False


def copy(session: Session) -> None:
    token, count = session.token(), session.dice.choices([1, 20, 3000], [50, 50, 1])[0]
    rows = [f"{token}.{n}" for n in range(count)]
    with session.committing(*rows):
        session.request("copy_in", TABLE, *rows)
    query = f"SELECT '{token}.' || n FROM generate_series(0, {count - 1}) n"
    session.expect(rows, session.request("copy_out", query))


def hear(session: Session) -> None:
    """Each sender numbers its notifications, so one that is lost, doubled or late shows."""
    for payload in session.request("heard"):
        assert session.listens, f"{session.name} heard {payload}, and does not listen"
        sender, number = payload.split()
        expected = session.last_heard.get(sender, int(number) - 1) + 1
        session.expect([f"{sender} {expected}"], [payload])
        session.last_heard[sender] = expected


def notify(session: Session) -> None:
    session.command(f"NOTIFY {CHANNEL}, '{session.name} {session.notified + 1}'")
    session.notified += 1
    deadline = time.monotonic() + SILENCE
    hear(session)
    while session.listens and session.last_heard.get(session.name) != session.notified:
        assert time.monotonic() < deadline, f"{session.name} never heard its own notification"
        time.sleep(0.005)
        read(session)  # some drivers read only while they await a reply
        hear(session)


def listen(session: Session) -> None:
    """Begins or ends it."""
    if session.listens:
        session.command(f"UNLISTEN {CHANNEL}")
        hear(session)
        session.listens = False
    else:
        session.last_heard.clear()
        session.listens = True
        try:
            session.command(f"LISTEN {CHANNEL}")
        except DriverError:
            session.is_pinned = True  # so that it starts afresh
            raise
    notify(session)


def cancel(session: Session) -> None:
    """Often just as the write ends and its server goes to another client, who must not be hit."""
    token, ms = session.token(), session.dice.randint(2, 20)
    sleep = session.dice.choice([ms, ms, 200]) / 1e3
    sql = f"INSERT INTO {TABLE} SELECT ?::text FROM pg_sleep(?::text::float8) RETURNING token"
    try:
        with session.committing(token):
            session.expect([token], session.request("cancel", str(ms), sql, token, str(sleep)))
    except DriverError as error:
        if error.sqlstate not in (CANCELLED, GAVE_UP):
            raise
        if error.sqlstate == CANCELLED:
            session.journal.count("faults", "cancel")


WEIGHTS: dict[Callable[[Session], None], int] = {
    read: 30, look_at_state: 15, echo_much: 2, write: 10, transaction: 10, fail_to_commit: 4,
    change_settings: 8, use_temporary_table: 1, hold_advisory_lock: 2, copy: 3, notify: 4,
    listen: 2, cancel: 4,
}
