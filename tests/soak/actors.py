"""The users of the pooler. Each one's step() is called over and over, on a thread of its own."""

import http.client
import random
import re
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from support import wire
from support.client import Endpoint, ServerError
from support.pooler import ADMIN, ADMIN_PASSWORD, Pooler
from support.postgres import program
from support.web import Web

from . import turns
from .drivers import Driver, DriverError, Puppet
from .journal import SILENCE, Harm, Journal, Mishap, harm_of
from .session import Killed, Session

REST = 0.15  # a client's mean, in seconds between turns
TURNS_PER_LOGIN = 500


class Actor:
    def __init__(self, name: str, journal: Journal, dice: random.Random) -> None:
        self.name = name
        self.journal = journal
        self.dice = random.Random(dice.random())
        self.progress = 0

    def duties(self) -> list[tuple[str, str]]:
        """What the journal must have counted by the end."""
        raise NotImplementedError

    def step(self) -> None:
        raise NotImplementedError

    def leave(self) -> None:
        """Closes whatever it keeps between steps."""


class Application(Actor):
    """One connection of a driver at a time."""

    def __init__(self, name: str, journal: Journal, dice: random.Random, driver: Driver,
                 endpoint: Endpoint, application: str) -> None:
        super().__init__(name, journal, dice)
        self.application = application  # its application_name, which others share
        self.driver = driver
        self.endpoint = endpoint
        self.turns = [turn for turn, weight in turns.WEIGHTS.items() for _ in range(weight)
                      if turn is not turns.copy or driver.can_copy]
        self.puppet: Puppet | None = None
        self.session: Session | None = None
        self.is_doomed = False

    def duties(self) -> list[tuple[str, str]]:
        return [(self.driver.name, turn.__name__) for turn in self.turns]

    def step(self) -> None:
        time.sleep(self.dice.uniform(0, 2 * REST))
        self.puppet = self.puppet or Puppet(self.driver, self.endpoint)
        session = self.session or Session(
            self.puppet, self.journal, self.dice, self.name, self.application)
        try:
            if not self.session:
                sslmode = self.dice.choice(["disable", "require"])
                session.request("connect", self.application, sslmode)
                self.session = session
            self.take_turn(session, self.dice.choice(self.turns))
        except Killed:
            self.journal.count("faults", "kill_client")
            self.puppet = self.session = None
        except DriverError as error:
            harm = harm_of(error.sqlstate, str(error), session.listens)
            self.journal.judge(Mishap(self.application, harm, session.well_at, time.monotonic(),
                                      "; ".join([str(error), *error.__notes__])))
            if harm != Harm.REFUSAL or session.is_pinned:
                self.session = None
            session.was_refused = True

    def take_turn(self, session: Session, turn: Callable[[Session], None]) -> None:
        if self.is_doomed:
            session.fuse, self.is_doomed = self.dice.randrange(4), False
        if session.was_refused:
            session.command("ROLLBACK")
            session.was_refused = False
        turn(session)
        self.journal.count(self.driver.name, turn.__name__)
        self.progress += 1
        if self.dice.randrange(TURNS_PER_LOGIN) == 0:
            self.session = None

    def leave(self) -> None:
        if self.puppet:
            self.puppet.kill()
        self.puppet = self.session = None


class Pgbench(Actor):
    """Bursts of reads from more clients than there are servers, which makes batches."""

    MODES = ("simple", "extended", "prepared")
    READS = 8
    # The division ends the client, with a message of its own.
    CHECK = "\\if {}\n\\set wrong 1 / 0\n\\endif\n"
    READ = (f"\\set k random(1, {turns.FACTS})\n\\set token random(1, 1000000000)\n"
            "SELECT :token::int AS echo, v FROM facts WHERE k = :k \\gset\n"
            + CHECK.format(":echo != :token or :v != :k * 7"))
    LEAKS = ("SELECT (current_user = session_user AND current_setting('lock_timeout') = '0'"
             " AND coalesce(current_setting('soak.owner', true), '') = ''"
             " AND to_regclass('pg_temp.scratch') IS NULL)::int AS clean \\gset\n"
             + CHECK.format(":clean != 1"))

    def __init__(self, journal: Journal, dice: random.Random, endpoint: Endpoint,
                 directory: Path) -> None:
        super().__init__("pgbench", journal, dice)
        self.endpoint = endpoint
        self.unprepared = 0  # statements that it will run, though their Parse was refused
        self.script = directory / "reads.sql"
        self.script.write_text(self.READ * self.READS + self.LEAKS + "\\sleep 500 ms\n")

    def duties(self) -> list[tuple[str, str]]:
        return [(self.name, mode) for mode in self.MODES]

    def step(self) -> None:
        mode = self.MODES[self.progress % len(self.MODES)]
        env = {"LC_ALL": "C", "PGSSLMODE": self.dice.choice(["disable", "require"])}
        command = [str(program("pgbench")), "--no-vacuum", "--client=24", "--transactions=8",
                   f"--protocol={mode}", f"--file={self.script}",
                   f"--random-seed={self.dice.randrange(2**31)}"]
        began, self.unprepared = time.monotonic(), 0
        with subprocess.Popen(command, env=self.endpoint.env | env, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              start_new_session=True) as process:
            watchdog = threading.Timer(SILENCE, process.kill)
            watchdog.daemon = True
            watchdog.start()
            for line in process.stdout or []:
                self.take(line.strip(), mode, began)
            watchdog.cancel()
        assert process.returncode >= 0, f"pgbench did not end within {SILENCE:g} s"
        time.sleep(0.2)

    def take(self, line: str, mode: str, began: float) -> None:
        if (done := re.search(r"actually processed: (\d+)", line)) and int(done[1]):
            self.journal.count(self.name, mode, int(done[1]) * self.READS)
            self.progress += 1
        elif self.unprepared and re.search("prepared statement .* does not exist", line):
            self.unprepared -= 1
        elif "error:" in line and not re.search("Run was aborted|could not create conn", line):
            assert "meta-command" not in line, f"pgbench got a wrong reply: {line}"
            self.unprepared += "error: ERROR:" in line
            # It prints no SQLSTATE.
            harm = harm_of("unknown" if "ERROR:" in line else "", line)
            self.journal.judge(Mishap(self.name, harm, began, time.monotonic(), line))


class Watcher(Actor):
    """Reads every table of the console, the metrics and the status page's data."""

    def __init__(self, journal: Journal, dice: random.Random, pooler: Pooler, web: Web) -> None:
        super().__init__("watcher", journal, dice)
        self.endpoint = pooler.endpoint(ADMIN)
        self.web = web

    def duties(self) -> list[tuple[str, str]]:
        return [(self.name, "console"), (self.name, "http")]

    def step(self) -> None:
        began = time.monotonic()
        try:
            with self.endpoint.connect() as console:
                usage = console.ask(wire.query("SHOW HELP"))[0].fields()["D"]
                for command in re.findall(r"SHOW \w+", usage):
                    console.table(command)
                    self.journal.count(self.name, "console")
                    time.sleep(0.03)
            assert self.web.metrics().samples, "there are no metrics"
            self.web.table("pools", ADMIN, ADMIN_PASSWORD)
            self.journal.count(self.name, "http", 2)
            self.progress += 1
        except (OSError, EOFError, ServerError, http.client.HTTPException) as error:
            self.journal.judge(
                Mishap(self.name, Harm.CONSOLE_LOST, began, time.monotonic(), repr(error)))
            time.sleep(0.2)
