"""Runs pgsluice and PgBouncer on the same ini in alternating rounds, and compares them."""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from support import sample
from support.certificates import LOOPBACK_NAMES, RSA_KEY, Authority, Identity
from support.postgres import Postgres
from support.process import scratch_directory

from . import report
from .loads import Round
from .metrics import Figures
from .workloads import SCALE, SERVER_SETTINGS, SETTINGS, TLS_SETTINGS, WORKLOADS, Workload


@dataclass(frozen=True)
class Contender:
    name: str
    binary: str
    settings: Mapping[str, object] = field(default_factory=dict)  # its own, asked for by name


@dataclass(frozen=True)
class Stage:
    """What every round shares."""

    postgres: Postgres
    authority: Authority
    identity: Identity  # the server's, and each pooler's


@contextlib.contextmanager
def set_stage() -> Iterator[Stage]:
    with scratch_directory("bench-", unprivileged=True) as directory:
        authority = Authority(directory, "bench", RSA_KEY)
        identity = authority.issue("host", LOOPBACK_NAMES, RSA_KEY)
        with sample.database(SCALE, SERVER_SETTINGS | identity.postgres_settings()) as postgres:
            yield Stage(postgres, authority, identity)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name.strip(), value.strip()


def executable(text: str) -> str:
    if path := shutil.which(os.path.expanduser(text)):
        return path
    raise argparse.ArgumentTypeError(f"{text} is not an executable file")


def workload(name: str) -> Workload:
    for row in WORKLOADS:
        if row.name == name:
            return row
    raise argparse.ArgumentTypeError(
        f"{name} is not one of {', '.join(row.name for row in WORKLOADS)}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="workloads:\n" + "\n".join(f"  {row.name:12}{row.summary}" for row in WORKLOADS))
    add = parser.add_argument
    add("workloads", metavar="WORKLOAD", nargs="*", type=workload, default=WORKLOADS,
        help="default: all")
    add("--rounds", type=positive, default=4, help="for each pooler (default: %(default)s)")
    add("--seconds", type=positive, default=3, help="measured in a round (default: %(default)s)")
    add("--pgsluice", metavar="PATH", type=executable,
        default=os.environ.get("PGSLUICE", "build/pgsluice"), help="default: %(default)s")
    add("--peer", metavar="PATH", type=executable, default="/usr/sbin/pgbouncer",
        help="PgBouncer (default: %(default)s)")
    add("--set", metavar="NAME=VALUE", type=setting, action="append", default=[],
        help="a setting for pgsluice alone, such as workers=2")
    return parser.parse_intermixed_args()


def pgbouncer_version(binary: str) -> tuple[int, ...]:
    found = re.match(r"PgBouncer \D*(\d+(\.\d+)+)",
                     subprocess.run([binary, "-V"], capture_output=True, text=True).stdout)
    if not found:
        sys.exit(f"{binary} -V does not say that it is PgBouncer")
    return tuple(map(int, found[1].split(".")))


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def introduce(postgres: Postgres, contender: Contender) -> str:
    """Names the number of workers too, since pgsluice's default follows the machine."""
    with sample.pooler(contender.binary, postgres, contender.settings) as pooler:
        config = {row["key"]: row["value"] for row in pooler.console("SHOW CONFIG")}
    shown: dict[str, object] = {"workers": config.get("workers", 1), **contender.settings}
    return f"{contender.name}: {contender.binary}, " + ", ".join(
        f"{name} = {value}" for name, value in shown.items())


def describe(postgres: Postgres, contenders: list[Contender], options: argparse.Namespace) -> str:
    ((version,),) = postgres.sql("SHOW server_version")
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return "\n".join([
        *(introduce(postgres, each) for each in contenders),
        f"PostgreSQL {version}, pgbench scale {SCALE}, fsync off; transaction mode, "
        f"pool of {sample.POOL_SIZE}",
        f"Client, pooler and server share {len(os.sched_getaffinity(0))} cores of "
        f"{models[0] if models else os.uname().machine} over loopback TCP; "
        f"load average {os.getloadavg()[0]:.1f}",
        f"Rounds: {options.rounds} of {options.seconds} s for each pooler",
    ])


def run_round(stage: Stage, row: Workload, contender: Contender, seconds: int) -> Figures:
    encryption = {**TLS_SETTINGS, **stage.identity.settings("client")} if row.tls else {}
    settings = {**SETTINGS, **encryption, **row.settings, **contender.settings}
    tls = stage.authority.client() if row.tls else None
    with (
        sample.pooler(contender.binary, stage.postgres, settings) as pooler,
        tempfile.TemporaryDirectory(prefix="bench-") as directory,
    ):
        return row.load.measure(Round(stage.postgres, pooler, seconds, Path(directory), tls))


def run_rounds(
    stage: Stage, row: Workload, contenders: list[Contender], options: argparse.Namespace
) -> list[list[Figures]]:
    """In the order A B B A, so that neither a drift nor going first favours one."""
    results: list[list[Figures]] = [[] for _ in contenders]
    turns = list(zip(contenders, results))
    for _ in range(options.rounds):
        for contender, rounds in turns:
            rounds.append(run_round(stage, row, contender, options.seconds))
        turns.reverse()
    return results


def main() -> None:
    options = parse_options()
    sample.prepare_process()
    version = pgbouncer_version(options.peer)
    contenders = [Contender("pgsluice", options.pgsluice, dict(options.set)),
                  Contender(f"PgBouncer {dotted(version)}", options.peer)]
    with set_stage() as stage:
        # Writes out the new tables and sets their hint bits now, not in the first round.
        for command in ("VACUUM FREEZE", "CHECKPOINT"):
            stage.postgres.sql(command, sample.DATABASE)
        print(describe(stage.postgres, contenders, options))
        print(report.heading([each.name for each in contenders]))
        for row in options.workloads:
            print(f"\n{row.name}: {row.summary}", flush=True)
            if version < row.oldest_pgbouncer:
                print(f"  Skipped: it needs PgBouncer {dotted(row.oldest_pgbouncer)} or later "
                      "(make bench PEER=path).")
            else:
                print(report.rows(run_rounds(stage, row, contenders, options)), flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("\nInterrupted; nothing is left running.")
