"""Writes random programs of legal messages, recording PostgreSQL's replies as it goes.

A Feature brings tables, statements and moves, and a program draws on any set of features. To
cover more, add a Feature: its statements are then sent in every way that the others' moves know.

A statement must give the same replies on every run. So it uses only its client's own tables
({n} is the client's number), orders its rows, and has no error that constant folding of a
parameter would move from Execute to Bind.
"""

import dataclasses
import random
from collections.abc import Callable, Sequence

from . import wire
from .dialogue import Recorder, Step

INT4, INT8 = 23, 20
INT4PL, INT4DIV = 177, 154
NAMES = ["s1", "s2", "s3", "s4", "s5", "S 6"]
PORTALS = ["", "", "", "p1", "p2"]

Move = Callable[["Author"], None]


@dataclasses.dataclass(frozen=True)
class Feature:
    moves: Sequence[tuple[int, Move]] = ()  # with their weights
    statements: Sequence[str] = ()  # each may take an integer as $1
    schema: str = ""


class Author:
    """Writes one client's program."""

    def __init__(
        self, recorder: Recorder, features: Sequence[Feature], number: int, rng: random.Random
    ) -> None:
        self.recorder = recorder
        self.rng = rng
        self.number = number
        self.prepared: dict[str, str] = {}  # the session's statements: name to text
        self._moves = [move for feature in features for move in feature.moves]
        self._statements = [sql for feature in features for sql in feature.statements]

    def write(self, length: int) -> list[Step]:
        weights, moves = zip(*self._moves)
        while len(self.recorder.steps) < length:
            self.rng.choices(moves, weights)[0](self)
            self._move_on()
        self.send(wire.SYNC)
        self.query("COMMIT")
        self.query(f"SELECT * FROM t{self.number} ORDER BY k, v")
        return self.recorder.steps

    def _move_on(self) -> None:
        """Keeps skipped groups and transactions short, so that servers change hands often."""
        if self.recorder.skipping and self.chance(0.6):
            self.send(wire.SYNC)
        if not self.recorder.skipping and self.chance(
            {"I": 0, "T": 0.15, "E": 0.4}[self.recorder.status]
        ):
            self.query(self.rng.choice(["COMMIT", "ROLLBACK"]))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def statement(self) -> str:
        return self.rng.choice(self._statements).replace("{n}", str(self.number))

    def integer(self) -> str:
        return str(self.rng.randrange(12))

    def send(self, request: bytes) -> str:
        """Returns the types of the replies. Sees to the end of any COPY that it starts."""
        if request == wire.SYNC and self._would_break_postgres():
            self.recorder.send(wire.parse("filler", ""))
            self.recorder.send(wire.close("filler"))
        replies = self.recorder.send(request)
        while self.recorder.copying:
            _copy_in(self)
        return "".join(reply.kind for reply in replies)

    def _would_break_postgres(self) -> bool:
        """A Sync, that is. See test_a_sync_commits_a_pipeline_that_ended_in_a_query."""
        return self.recorder.is_in_pipeline and self.recorder.is_after_query

    def query(self, sql: str) -> str:
        replies = self.send(wire.query(sql.replace("$1", self.integer())))
        if replies:
            self.prepared.pop("", None)
        return replies

    def parse(self, name: str, sql: str, may_type: bool = True) -> None:
        is_typed = may_type and "$1" in sql and self.chance(0.5)
        types = [self.rng.choice([INT4, INT8])] if is_typed else []
        replies = self.send(wire.parse(name, sql, types))
        if "1" in replies:
            self.prepared[name] = sql
        elif replies and not name:
            self.prepared.pop("", None)

    def close(self, name: str) -> None:
        if self.send(wire.close(name)):
            self.prepared.pop(name, None)

    def run(self, name: str) -> None:
        """Binds and executes, in one of the ways that drivers do."""
        portal = self.rng.choice(PORTALS)
        value = self.rng.choices([self.integer(), None, "bad"], [20, 1, 1])
        values = value if "$1" in self.prepared.get(name, "") else []
        self.send(wire.bind(name, values, portal, result_formats=self.rng.choice([[], [], [1]])))
        if self.chance(0.4):
            self.send(wire.describe(portal, "P"))
        while "s" in self.send(wire.execute(portal, self.rng.choice([0, 0, 1, 3]))):
            if self.chance(0.3):
                break
        if portal and self.chance(0.8):
            self.send(wire.close(portal, "P"))

    def end_group(self) -> None:
        """Mostly a Sync. Otherwise the next move continues the group."""
        if self.chance(0.8):
            self.send(wire.SYNC if self.chance(0.85) else wire.FLUSH)

    def named(self) -> list[str]:
        return [name for name in self.prepared if name]


def _one_statement(author: Author) -> None:
    author.query(author.statement())


def _several_statements(author: Author) -> None:
    author.query("; ".join(author.statement() for _ in range(author.rng.randint(2, 4))))


def _begin(author: Author) -> None:
    author.query(author.rng.choice(["BEGIN", "begin;", "START TRANSACTION READ ONLY"]))


def _function_call(author: Author) -> None:
    oid = author.rng.choice([INT4PL, INT4PL, INT4DIV, 0])
    author.send(wire.function_call(oid, "6", author.rng.choice(["0", "2", None])))


def _long_query(author: Author) -> None:
    author.query(f"SELECT length('{'x' * author.rng.choice([3000, 20000, 150000])}')")


BASICS = Feature(
    moves=[(10, _one_statement), (4, _several_statements), (7, _begin), (1, _long_query)],
    statements=[
        "SELECT 1",
        "SELECT $1::int + 1 AS next, 'a;b'::text, NULL::int",
        "SELECT g FROM generate_series(1, $1::int) g",
        "SELECT 10 / (g - $1::int) FROM generate_series(1, 4) g",
        "SELECT repeat('x', 9000 * $1::int)",
        "SELECT * FROM t{n} ORDER BY k, v",
        "SELECT count(*) FROM t{n} WHERE k > $1",
        "SELECT current_setting('application_name'), to_timestamp(0), date '2001-02-03'",
        "SELECT announce($1::int)",
        f"SELECT 1 AS {'notice_while_parsing_' * 4}",
        "INSERT INTO t{n} VALUES ($1, 'inserted')",
        "INSERT INTO t{n} VALUES ($1::int + 100, 'returned') RETURNING *",
        "UPDATE t{n} SET v = 'updated' WHERE k = $1",
        "DELETE FROM t{n} WHERE k >= $1",
        "VACUUM (TRUNCATE false) t{n}",
        "SELECT 1 / 0",
        "SELECT * FROM missing",
        "SELEC 1",
        "",
        "-- nothing",
        "BEGIN",
        "COMMIT",
        "COMMIT AND CHAIN",
        "ROLLBACK",
        "SAVEPOINT a",
        "ROLLBACK TO a",
    ],
    # The constraint is checked at commit, so that errors also follow CommandComplete.
    schema="""
        CREATE TABLE t{n} (k int UNIQUE DEFERRABLE INITIALLY DEFERRED, v text);
        CREATE OR REPLACE FUNCTION announce(i int) RETURNS int LANGUAGE plpgsql
            AS 'BEGIN RAISE NOTICE ''got %'', i; RETURN i; END';
    """,
)

FUNCTION_CALLS = Feature(moves=[(3, _function_call)])


def _unnamed(author: Author) -> None:
    author.parse("", author.statement())
    if author.chance(0.3):
        author.send(wire.describe(""))
    author.run("")
    author.end_group()


def _sync(author: Author) -> None:
    author.send(wire.SYNC)


def _flush(author: Author) -> None:
    author.send(wire.FLUSH)


def _old_portal(author: Author) -> None:
    portal = author.rng.choice(PORTALS[-2:])
    requests = [wire.execute(portal, 2), wire.describe(portal, "P"), wire.close(portal, "P")]
    author.send(author.rng.choice(requests))
    author.end_group()


def _skipped_query(author: Author) -> None:
    author.parse("", "SELEC")
    author.rng.choice([_one_statement, _function_call])(author)


EXTENDED = Feature(
    moves=[(16, _unnamed), (2, _sync), (1, _flush), (1, _old_portal), (1, _skipped_query)]
)


def _prepare(author: Author, name: str) -> None:
    if name in author.named():
        author.close(name)
    author.parse(name, author.statement())
    if name in author.prepared and author.chance(0.5):
        author.send(wire.describe(name))
    author.end_group()


def _prepare_named(author: Author) -> None:
    _prepare(author, author.rng.choice(NAMES))


def _run_named(author: Author) -> None:
    if author.named() and author.recorder.status != "E":
        author.run(author.rng.choice(author.named()))
        author.end_group()


def _describe_named(author: Author) -> None:
    if author.named() and author.recorder.status != "E":
        author.send(wire.describe(author.rng.choice(author.named())))
        author.end_group()


def _close_named(author: Author) -> None:
    author.close(author.rng.choice(NAMES))
    author.end_group()


NAMED = Feature(
    moves=[(14, _prepare_named), (30, _run_named), (3, _describe_named), (2, _close_named)]
)


def _reuse_unnamed(author: Author) -> None:
    if "" not in author.prepared:
        _prepare(author, "")
    elif author.recorder.status != "E":
        author.run("")
        author.end_group()


UNNAMED_ACROSS_SYNCS = Feature(moves=[(14, _reuse_unnamed)])


def _any_name(author: Author) -> None:
    """Whether or not the name exists, and whether or not the transaction has failed."""
    name = author.rng.choice(["", "never", *NAMES])
    uses: list[Callable[[], object]] = [
        lambda: author.parse(name, author.statement()),
        lambda: author.run(name),
        lambda: author.close(name),
        lambda: author.send(wire.describe(name)),
        lambda: author.send(wire.bind(name, ["1", "2", "3"])),
    ]
    author.rng.choice(uses)()
    author.end_group()


def _after_failure(author: Author) -> None:
    author.query("BEGIN; SELECT 1 / 0")
    _any_name(author)


MISUSE = Feature(moves=[(14, _any_name), (4, _after_failure)])


def _deallocate(author: Author) -> None:
    name = author.rng.choice([*author.named(), author.rng.choice(NAMES), "ALL"])
    replies = author.query("DEALLOCATE ALL" if name == "ALL" else f'DEALLOCATE "{name}"')
    if "C" in replies:
        for gone in NAMES if name == "ALL" else [name]:
            author.prepared.pop(gone, None)


def _execute(author: Author) -> None:
    name = author.rng.choice([*author.named(), "never"])
    sql = author.prepared.get(name, "SELECT")
    # Only what PREPARE would take: EXECUTE of a SAVEPOINT, for one, ends the backend.
    if sql.startswith(("SELECT", "INSERT", "UPDATE", "DELETE")):
        author.query(f'EXECUTE "{name}"' + ("($1)" if "$1" in sql else ""))


NAMES_IN_SQL = Feature(moves=[(5, _deallocate), (3, _execute)])


def _change_shape(author: Author) -> None:
    change = author.rng.choice(["ADD IF NOT EXISTS b int DEFAULT 2", "DROP IF EXISTS b"])
    author.query(f"ALTER TABLE shape{author.number} {change}")


SCHEMA_CHANGES = Feature(
    moves=[(5, _change_shape)],
    statements=["SELECT * FROM shape{n}"] * 6 + ["SELECT b FROM shape{n}"] * 2,
    schema="CREATE TABLE shape{n} AS SELECT 1 AS a;",
)


def _copy_in(author: Author) -> None:
    """Sends the data, and goes on sending after a failure as a real client would."""
    recorder, rng = author.recorder, author.rng
    is_extended = recorder.copying == "E"
    # Only the table that refuses every COPY has one column.
    if recorder.steps[-1].replies[-1].body[1:3] == b"\0\1":
        recorder.await_end_of_copy()
    if is_extended and author.chance(0.7):
        recorder.send(wire.SYNC)  # as libpq does
    for _ in range(rng.randrange(4)):
        is_bad = author.chance(0.1)
        line = f"{'bad' if is_bad else rng.randrange(200, 900)}\tcopied\n".encode()
        split = rng.randrange(len(line))
        recorder.send(wire.copy_data(line[:split]))
        recorder.send(wire.copy_data(line[split:]))
        if is_bad and recorder.copying:
            recorder.await_end_of_copy()
        if author.chance(0.1):
            recorder.send(rng.choice([wire.FLUSH, wire.SYNC]))
    recorder.send(wire.copy_fail("changed my mind") if author.chance(0.2) else wire.COPY_DONE)


def _stray_copy_message(author: Author) -> None:
    author.send(author.rng.choice([wire.copy_data(b"1\tx\n"), wire.COPY_DONE, wire.copy_fail("")]))


COPY = Feature(
    moves=[(2, _stray_copy_message)],
    statements=[
        *["COPY t{n} FROM STDIN"] * 5,
        *["COPY refuses{n} FROM STDIN"] * 2,
        "COPY missing FROM STDIN",
        "COPY (SELECT * FROM t{n} ORDER BY k, v) TO STDOUT",
        "COPY (SELECT 6 / (3 - g) FROM generate_series(1, 5) g) TO STDOUT",
    ],
    schema="""
        CREATE TABLE refuses{n} (k int);
        CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RAISE ''refused''; END';
        CREATE TRIGGER refuse BEFORE INSERT ON refuses{n} EXECUTE FUNCTION refuse();
    """,
)
