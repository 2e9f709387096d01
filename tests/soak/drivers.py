"""The drivers, and the process of a puppet that works one."""

import contextlib
import select
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from support.client import Endpoint

from .journal import SILENCE

PUPPETS = Path(__file__).with_name("puppets")
JDBC_JAR = "/usr/share/java/postgresql.jar"


class Driver(NamedTuple):
    name: str
    command: list[str]
    can_copy: bool = True


def build_drivers(directory: Path) -> list[Driver]:
    subprocess.run(["javac", "-cp", JDBC_JAR, "-d", directory, PUPPETS / "Puppet.java"], check=True)
    return [
        Driver("psycopg", [sys.executable, "-m", "soak.puppets.with_psycopg"]),
        Driver("asyncpg", [sys.executable, "-m", "soak.puppets.with_asyncpg"]),
        Driver("node", ["node", str(PUPPETS / "node.js")], can_copy=False),
        Driver("jdbc", ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx128m",
                        "-XX:-UsePerfData", "-Djava.util.logging.config.file=/dev/null",
                        "-cp", f"{JDBC_JAR}:{directory}", "Puppet"]),
    ]


class DriverError(Exception):
    def __init__(self, sqlstate: str, message: str) -> None:
        super().__init__(f"[{sqlstate}] {message}")
        self.sqlstate = sqlstate


class Puppet:
    """Speaks the lines that puppets/__init__.py describes."""

    def __init__(self, driver: Driver, endpoint: Endpoint) -> None:
        self._process = subprocess.Popen(
            driver.command, env=endpoint.env, text=True, start_new_session=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, *fields: str) -> None:
        print("\t".join(fields), file=self._process.stdin, flush=True)

    def receive(self) -> list[str]:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], SILENCE)[0]:
            raise TimeoutError(f"no reply within {SILENCE:g} s")
        outcome, *fields = self._process.stdout.readline().rstrip("\n").split("\t")
        if outcome == "error":
            raise DriverError(*fields)
        assert outcome == "ok", "the driver's process has ended"
        return fields

    def kill(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()
