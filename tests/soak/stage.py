"""PostgreSQL, the pooler and its users, set up for a soak."""

import contextlib
import random
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from support import sample
from support.certificates import LOOPBACK_NAMES, Authority
from support.pooler import Pooler
from support.postgres import Postgres
from support.process import reserved_port, scratch_directory
from support.standby import DURABLE
from support.web import Web

from . import turns
from .actors import Actor, Application, Pgbench, Watcher
from .drivers import build_drivers
from .journal import SILENCE, Journal

SESSION_ENTRY = "sessions"
# The entry and application_name of each driver's clients. Each worker keeps accounts by name and
# statement, and with many names those would fill so slowly as to pass for a leak.
CLIENTS = [(SESSION_ENTRY, "red"), (sample.DATABASE, "green"), *[(sample.DATABASE, "blue")] * 2]
WORKERS = 4


@dataclass(frozen=True)
class Stage:
    postgres: Postgres
    pooler: Pooler
    journal: Journal
    applications: list[Application]
    actors: list[Actor]  # those too
    output: Path

    def note(self, text: str) -> None:
        with (self.output / "faults.log").open("a") as log:
            print(time.strftime("%T UTC", time.gmtime()), text, file=log)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """If the block fails, notes what the pooler's connections were doing."""
        try:
            yield
        except Exception:
            with contextlib.suppress(Exception):
                for table in "POOLS", "CLIENTS", "SERVERS", "PINS", "HOLDERS":
                    self.note("\n".join([table, *map(str, self.pooler.console(f"SHOW {table}"))]))
            raise


@contextlib.contextmanager
def set_up(binary: Path, output: Path, dice: random.Random) -> Iterator[Stage]:
    """Leaves the logs in `output`."""
    output.mkdir(parents=True, exist_ok=True)
    (output / "faults.log").write_text("")
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(scratch_directory("soak-", unprivileged=True))
        identity = Authority(directory, "soak").issue("localhost", LOOPBACK_NAMES)
        postgres = stack.enter_context(sample.database(1, DURABLE | identity.postgres_settings()))
        stack.callback(shutil.copy, postgres.directory / "log", output / "postgres.log")
        postgres.sql(f"CREATE ROLE {turns.ROLE} ROLE {sample.USER}")
        with sample.endpoint(postgres).connect() as owner:
            owner.query(turns.SCHEMA)

        web = Web(stack.enter_context(reserved_port()))
        pooler = sample.pooler(binary, postgres, {
            "workers": WORKERS, "default_pool_size": 6, "max_client_conn": 500,
            "query_wait_timeout": SILENCE / 2, "http_port": web.port, "stats_period": 5,
            "client_tls_sslmode": "allow", "server_tls_sslmode": "disable",
            **identity.settings("client")})
        pooler.databases[SESSION_ENTRY] = (
            f"{pooler.databases[sample.DATABASE]} dbname={sample.DATABASE}"
            " pool_mode=session pool_size=8")
        stack.enter_context(pooler)
        stack.callback(shutil.copy, pooler.log_file, output / "pgsluice.log")

        journal, endpoint = Journal(), sample.endpoint(pooler)
        applications = [
            Application(f"{driver.name}{n}", journal, dice, driver,
                        replace(endpoint, database=entry), name)
            for driver in build_drivers(directory) for n, (entry, name) in enumerate(CLIENTS)]
        actors = [*applications, Pgbench(journal, dice, endpoint, directory),
                  Watcher(journal, dice, pooler, web)]
        yield Stage(postgres, pooler, journal, applications, actors, output)
