"""One connection of a driver, beside what its session would hold on a direct connection."""

import contextlib
import itertools
import random
import time
from collections.abc import Iterator

from support import sample
from support.checked_clients import NO_SERVER_WAS_HAD

from .drivers import DriverError, Puppet
from .journal import Journal

CANCELLED = "57014"
# These say that nothing was committed.
REFUSALS = (CANCELLED, "23505", *NO_SERVER_WAS_HAD)

STATE = """concat_ws(' ', current_setting('application_name'), current_user,
    current_setting('lock_timeout'), nullif(current_setting('soak.owner', true), ''),
    to_regclass('pg_temp.scratch'))""".replace("\n   ", "")


class Killed(Exception):
    """The puppet was, on purpose."""


class Session:
    _serials = itertools.count(1)

    def __init__(self, puppet: Puppet, journal: Journal, dice: random.Random, client: str,
                 application: str) -> None:
        self.puppet = puppet
        self.journal = journal
        self.dice = dice
        self.application = application
        self.name = f"{client}-{next(self._serials)}"
        self.well_at = time.monotonic()
        self.fuse: int | None = None  # requests until the one during which it is killed
        self._tokens = itertools.count(1)
        self.is_pinned = self.has_scratch = self.listens = self.was_refused = False
        self.notified = 0
        self.last_heard: dict[str, int] = {}  # by sender
        self.forget_settings()

    def forget_settings(self) -> None:
        self.role, self.lock_timeout, self.owner = sample.USER, "0", ""

    @property
    def state(self) -> str:
        """The value of STATE."""
        parts = [self.application, self.role, self.lock_timeout, self.owner,
                 "scratch" if self.has_scratch else ""]
        return " ".join(filter(None, parts))

    def token(self) -> str:
        return f"{self.name}.{next(self._tokens)}"

    def request(self, *fields: str) -> list[str]:
        sent = time.monotonic()
        self.puppet.send(*fields)
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                time.sleep(self.dice.choice([0, 0.0005, 0.002, 0.02]))
                self.puppet.kill()
                raise Killed
        try:
            values = self.puppet.receive()
        except Exception as error:
            error.add_note(f"{self.name} asked {str(fields)[:200]}")
            raise
        if fields[0] != "heard":  # which asks no server
            self.well_at = sent
        return values

    def command(self, sql: str) -> None:
        self.expect([], self.request("simple", sql))

    def ask(self, sql: str, *values: str) -> list[str]:
        """By any of the three ways to send a statement."""
        way = self.dice.choice(["simple", "extended", "prepared"])
        if way == "simple":
            return self.request(way, sql.replace("?", "'{}'").format(*values))
        return self.request(way, sql, *values)

    def expect(self, expected: list[str], got: list[str]) -> None:
        assert got == expected, f"{self.name} got {str(got)[:300]} for {str(expected)[:300]}"

    @contextlib.contextmanager
    def failing(self, sqlstate: str) -> Iterator[None]:
        try:
            yield
        except DriverError as error:
            if error.sqlstate != sqlstate:
                raise
        else:
            raise AssertionError(f"{self.name} got no error {sqlstate}")

    @contextlib.contextmanager
    def committing(self, *tokens: str) -> Iterator[None]:
        """Around the request that commits these rows. Any other must never be in the table."""
        self.journal.in_doubt.update(tokens)
        try:
            yield
        except DriverError as error:
            if error.sqlstate.startswith(REFUSALS):
                self.journal.in_doubt.difference_update(tokens)
                self.journal.count("commits", "refused")
            raise
        self.journal.in_doubt.difference_update(tokens)
        self.journal.committed.update(tokens)
        self.journal.count("commits", "acknowledged")
