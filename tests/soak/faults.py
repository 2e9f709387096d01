"""The faults, each with the harm that it may do, and the dealer who picks the next."""

import contextlib
import random
import signal
import threading
import time
from collections.abc import Callable, Sequence

from support import sample
from support.client import ServerError
from support.process import wait_until

from .journal import Harm
from .stage import Stage

Fault = Callable[[Stage, random.Random], None]

REST = 2.0  # a dealer's mean, in seconds between faults

CHOICES: dict[str, list[object]] = {
    "default_pool_size": [4, 6, 10],
    "min_pool_size": [0, 2],
    "max_prepared_statements": [5, 200],
    "server_lifetime": [3, 3600],
    "server_idle_timeout": [1, 600],
    "server_tls_sslmode": ["disable", "require"],
    "read_batching": ["on", "on", "off"],
    "defer_begin": ["on", "on", "off"],
}

# Held by a fault that needs the pooler to stay the same process, or its file to stay as it is.
operator = threading.Lock()


def kill_backends(stage: Stage, dice: random.Random) -> None:
    """Busy ones first."""
    with stage.journal.excusing(Harm.OUTAGE):
        pids = wait_until(lambda: ",".join(str(pid) for pid, _ in stage.postgres.sql(
            "SELECT pid, pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity"
            f" WHERE usename = '{sample.USER}' ORDER BY state = 'idle', random()"
            f" LIMIT {dice.randint(1, 4)}) victims")), "a backend to kill")
        wait_until(
            lambda: not stage.postgres.sql(f"SELECT FROM pg_stat_activity WHERE pid IN ({pids})"),
            "the backends to end")


def restart_postgres(stage: Stage, dice: random.Random, how: int = signal.SIGINT) -> None:
    with stage.journal.excusing(Harm.OUTAGE):
        stage.postgres.stop(how)
        time.sleep(dice.uniform(0, 1))
        stage.postgres.start()


def crash_postgres(stage: Stage, dice: random.Random) -> None:
    restart_postgres(stage, dice, signal.SIGQUIT)


def doom_client(stage: Stage, dice: random.Random) -> None:
    """Its process is killed during one of its next requests."""
    dice.choice(stage.applications).is_doomed = True


def drop_client(stage: Stage, dice: random.Random) -> None:
    names = {each.application for each in stage.applications}
    with operator:
        victim = dice.choice(wait_until(lambda: [
            row for row in stage.pooler.console("SHOW CLIENTS")
            if row["application_name"] in names], "a client to drop"))
        # It may have left meanwhile.
        with (stage.journal.excusing(Harm.OUTAGE, victim["application_name"]),
              contextlib.suppress(ServerError)):
            stage.pooler.console(f"KILL_CLIENT {victim['id']}")


def reload(stage: Stage, dice: random.Random) -> None:
    with operator:
        chosen = {name: dice.choice(CHOICES[name]) for name in dice.sample(list(CHOICES), 3)}
        stage.pooler.settings |= chosen
        replaces_servers = "server_tls_sslmode" in chosen
        with stage.journal.excusing(Harm.LISTENER_LOST if replaces_servers else Harm.NONE):
            stage.pooler.reload()


def reload_bad_file(stage: Stage, _: random.Random) -> None:
    with operator:
        stage.pooler.ini.write_text(stage.pooler.ini.read_text() + "pool_mode = wrong\n")
        try:
            stage.pooler.console("RELOAD")
        except ServerError:
            stage.pooler.write_config()
        else:
            raise AssertionError("a bad file was reloaded")


def reconnect(stage: Stage, _: random.Random) -> None:
    with operator, stage.journal.excusing(Harm.LISTENER_LOST):
        stage.pooler.console("RECONNECT")


def hold_up(stage: Stage, seconds: float) -> None:
    """Only the entry in transaction mode, since a client of the other never lets go."""
    stage.pooler.console(f"PAUSE {sample.DATABASE}")
    time.sleep(seconds)
    stage.pooler.console(f"RESUME {sample.DATABASE}")


def pause(stage: Stage, dice: random.Random) -> None:
    with operator:
        hold_up(stage, dice.uniform(0, 0.5))


def pause_too_long(stage: Stage, _: random.Random) -> None:
    with operator, stage.journal.excusing(Harm.REFUSAL):
        stage.pooler.console("SET query_wait_timeout = 0.2")
        hold_up(stage, 0.5)
        stage.pooler.reload()


def upgrade(stage: Stage, dice: random.Random) -> None:
    with operator:
        stage.pooler.settings["workers"] = dice.randint(1, 4)
        stage.pooler.write_config()
        assert stage.pooler.take_over(), "the upgrade failed"


def restart_pooler(stage: Stage, _: random.Random) -> None:
    with operator, stage.journal.excusing(Harm.OUTAGE | Harm.CONSOLE_LOST):
        stage.pooler.stop()
        wait_until(lambda: all(old.poll() is not None for old in stage.pooler.retired),
                   "the old processes to end")
        stage.pooler.start()


# Those that start processes must be dealt by the main thread, which their children die with.
TO_SERVERS: list[Fault] = [restart_postgres, crash_postgres, *[kill_backends] * 2,
                           *[doom_client] * 4]
TO_PROCESS: list[Fault] = [*[upgrade] * 5, restart_pooler, kill_backends, crash_postgres]
BY_CONSOLE: list[Fault] = [*[reload] * 3, reload_bad_file, reconnect, *[pause] * 2, pause_too_long,
                           drop_client]
# Those that clients count, since only they know whether it came to pass.
BY_CLIENTS = ["cancel", "kill_client"]


class Dealer:
    """Deals a shuffled deck to its end before it shuffles again, so that no kind is missed."""

    def __init__(self, stage: Stage, deck: Sequence[Fault], dice: random.Random) -> None:
        self.stage = stage
        self.deck = deck
        self.dice = random.Random(dice.random())
        self.hand: list[Fault] = []
        self.dealt = 0

    def step(self) -> None:
        time.sleep(self.dice.uniform(0, 2 * REST))
        self.hand = self.hand or self.dice.sample(self.deck, len(self.deck))
        fault = self.hand.pop()
        self.stage.note(fault.__name__)
        fault(self.stage, random.Random(self.dice.random()))
        self.stage.journal.count("faults", fault.__name__)
        self.dealt += 1
